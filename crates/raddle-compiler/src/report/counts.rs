//! Counts the operations and the bytes of a nest, with run-time sizes at their greatest.

use crate::nest::{Expression, Nest, Operator, Term, iterators_of, loaded_terms};
use crate::schedule::{Arrays, Tiling};
use crate::script::Statement;
use raddle_base::ScalarOp;
use raddle_graph::counted_trips;
use std::collections::BTreeMap;

pub(super) fn touched_bytes(nest: &Nest, arrays: &Arrays) -> u64 {
    let (dependencies, mut cells) = (nest.body.dependencies(), BTreeMap::new());
    for (access, writes) in nest.accesses() {
        let extents: Vec<_> = iterators_of(&access.index, &dependencies)
            .iter()
            .map(|x| nest.extents[x].clone())
            .collect();
        let (array, sum) =
            (&arrays[access.array], cells.entry((access.array.0, writes)).or_insert(0usize));
        // What a script touches follows its own loops.
        let own = if nest.script.is_empty() { arrays.capacity(&extents) } else { usize::MAX };
        *sum = sum.saturating_add(own).min(arrays.capacity(&array.shape));
    }
    cells
        .into_iter()
        .map(|((array, _), cells)| cells.saturating_mul(arrays.arrays[array].dtype.bytes()) as u64)
        .fold(0, u64::saturating_add)
}

pub(super) fn is_copy(nest: &Nest) -> bool {
    let is_plain_load =
        |(expression, _): &(Expression, _)| matches!(expression, Expression::Load(_));
    nest.reductions.is_empty()
        && nest.script.is_empty()
        && nest.body.0.iter().all(is_plain_load)
        && nest.accesses().all(|(access, _)| loaded_terms(&access.index).next().is_none())
}

fn flops_of(nest: &Nest, term: Term) -> u64 {
    match &nest.body.0[term.0] {
        (Expression::Apply(ScalarOp::MultiplyAdd, _), _) => 2,
        (Expression::Apply(ScalarOp::Unary(_) | ScalarOp::Binary(_), _), dtype) => {
            dtype.is_float().into()
        }
        _ => 0,
    }
}

fn script_flops(nest: &Nest, statements: &[Statement]) -> u64 {
    let own = |statement: &Statement| match statement {
        Statement::Evaluate(term) => flops_of(nest, *term),
        Statement::Choose(choice) => {
            choice.blocks.iter().map(|x| script_flops(nest, x)).max().unwrap_or(0)
        }
        Statement::Repeat(repetition) => {
            let trips = match repetition.trips.map(|trips| nest.body.expression(trips)) {
                Some(Expression::Constant(trips)) => counted_trips(trips.bits() as i64),
                _ => 1,
            };
            script_flops(nest, &repetition.body).saturating_mul(trips)
        }
        _ => 0,
    };
    statements.iter().map(own).fold(0, u64::saturating_add)
}

pub(super) fn flops(nest: &Nest, arrays: &Arrays) -> u64 {
    let points = arrays.capacity(&nest.extents) as u64;
    if !nest.script.is_empty() {
        return script_flops(nest, &nest.script).saturating_mul(points);
    }
    let combines = nest.reductions.iter().filter(|reduction| {
        !matches!(reduction.operator, Operator::Custom { .. })
            && nest.body.dtype(reduction.outputs[0].value).is_float()
    });
    // The operands of a tiled nest are computed as they are packed, and not at each point.
    let dependencies = Tiling::find(nest, arrays).map(|_| nest.body.dependencies());
    let own = |term: usize| {
        let extents =
            dependencies.as_ref().map(|all| all[term].iter().map(|x| nest.extents[x].clone()));
        let points =
            extents.map_or(points, |extents| arrays.capacity(&extents.collect::<Vec<_>>()) as u64);
        flops_of(nest, Term(term)).saturating_mul(points)
    };
    (0..nest.body.0.len())
        .map(own)
        .fold(points.saturating_mul(combines.count() as u64), u64::saturating_add)
}
