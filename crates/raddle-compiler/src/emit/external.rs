//! Stages that call a Rust routine on each item of a batch.

use super::evaluate::Evaluation;
use super::kernel::Kernel;
use crate::nest::Expression;
use raddle_kernel::{Builder, FunctionId, Values};

pub fn emit(builder: &mut Builder, kernel: &Kernel) {
    let (nest, body) = (kernel.nest, &kernel.nest.body);
    let Expression::External(external, operands) = body.expression(nest.stores[0].value) else {
        unreachable!("an external nest stores the results of its call");
    };
    let loads = operands.iter().map(|&operand| match body.expression(operand) {
        Expression::Load(access) => access,
        _ => unreachable!("a routine's operands are stored"),
    });
    let items: Vec<_> = loads.chain(nest.stores.iter().map(|store| &store.target)).collect();
    let batch: Vec<_> = (0..nest.extents.len()).map(|iterator| kernel.whole(iterator)).collect();
    kernel.loops(builder, &batch, &kernel.origin(), &[], &mut |builder, point, _| {
        let mut arguments = vec![builder.index(*external as i64)];
        for item in &items {
            let address = Evaluation::new(kernel, point).first_address(builder, item, 0);
            arguments.push(builder.address_value(address));
        }
        builder.call(FunctionId::EXTERNAL, arguments, None);
        Values::new()
    });
}
