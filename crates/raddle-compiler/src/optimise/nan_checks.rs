//! For debugging: makes the first operation that gives a NaN fail.

use raddle_base::{
    BinaryOp, CheckMessage, Combiner, Comparison, DType, ErrorKind, ScalarOp, Source, UnaryOp,
};
use raddle_graph::{Graph, Op, Rewriter, Type, Value};
use std::sync::Arc;

fn has_nan(graph: &mut Graph, x: Value, source: Source) -> Value {
    let cells = graph.add(Op::Scalar(ScalarOp::Compare(Comparison::NotEqual)), &[x, x], source);
    let axes = (0..graph[x].kind.rank()).collect();
    graph.add(Op::Reduce { axes, combiner: Combiner::Maximum }, &[cells], source)
}

/// Adds a check after each operation that computes floats. A NaN that an operand had already passes:
/// in the same cell for an operation on cells, and otherwise anywhere.
pub fn check_for_nans(graph: &Graph) -> Graph {
    let in_operators: Vec<_> =
        (graph.nodes().iter().filter(|node| matches!(node.op, Op::Fold { .. })))
            .flat_map(|node| &node.op.regions()[0].nodes)
            .collect();
    Rewriter::run(graph, |rewriter, old, node| {
        let (source, name, mut operands) = (node.source, node.op.name(), node.operands.clone());
        let is_cell_by_cell = matches!(node.op, Op::Scalar(_));
        let computes = is_cell_by_cell
            || matches!(
                node.op,
                Op::Reduce { .. } | Op::Scan { .. } | Op::Contract(_) | Op::Result { .. }
            )
            || matches!(node.op, Op::Scatter(Some(_)) | Op::Update { add: true, .. });
        let (value, new) = (rewriter.keep(node), &mut rewriter.new);
        if !computes || !new[value].kind.dtype.is_float() || in_operators.contains(&&old) {
            return value;
        }
        if let Op::Result { .. } = new[value].op {
            operands = new[operands[0]].operands.clone();
        }
        operands.retain(|&x| new[x].kind.dtype.is_float());
        let nans = |new: &mut Graph, x: Value| match is_cell_by_cell {
            true => new.add(Op::Scalar(ScalarOp::Compare(Comparison::NotEqual)), &[x, x], source),
            false => has_nan(new, x, source),
        };
        let made = nans(new, value);
        let mut is_fine = new.add(Op::Scalar(ScalarOp::Unary(UnaryOp::Not)), &[made], source);
        for operand in operands {
            let given = nans(new, operand);
            is_fine =
                new.add(Op::Scalar(ScalarOp::Binary(BinaryOp::Or)), &[is_fine, given], source);
        }
        let axes = (0..new[is_fine].kind.rank()).collect();
        let holds = new.add(Op::Reduce { axes, combiner: Combiner::Minimum }, &[is_fine], source);
        let template = format!("`{name}` gave NaN, here or in the derivative of this line");
        let message = CheckMessage {
            kind: ErrorKind::Value,
            operation: "NaN check",
            template,
            unsigned: false,
            line: source,
        };
        let zero = new.fill(&Type::new(DType::I64, &[]), 0.0, source);
        new.add(Op::Require(Arc::new(message)), &[holds, zero, zero], source);
        value
    })
}
