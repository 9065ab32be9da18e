//! The accumulators of a stage's reductions: one value for each output, in order.
//!
//! A bool is carried as the integer that it is stored as, because masks cannot be shuffled or stored.

use super::evaluate::{Evaluation, apply, combine};
use crate::nest::{Expression, Form, Nest, Operator, Reduction, Store, Term};
use raddle_base::{Combiner, DType, Scalar, ScalarOp};
use raddle_kernel::{Builder, Value, Values, arithmetic};

fn carried(builder: &mut Builder, dtype: DType, value: Value) -> Value {
    if dtype == DType::Bool { arithmetic::encode(builder, dtype, value) } else { value }
}

/// The register form of an accumulator.
pub fn released(builder: &mut Builder, dtype: DType, value: Value) -> Value {
    if dtype == DType::Bool { arithmetic::decode(builder, dtype, value) } else { value }
}

/// The accumulators before any point.
pub fn neutral(builder: &mut Builder, nest: &Nest, lanes: u8) -> Values {
    let of_reduction = |reduction: &Reduction| -> Vec<Scalar> {
        let dtype = nest.body.dtype(reduction.outputs[0].value);
        match &reduction.operator {
            Operator::Builtin(combiner) if nest.form == Form::Scan => {
                vec![combiner.identity(dtype)]
            }
            Operator::Builtin(combiner) => vec![combiner.neutral(dtype)],
            Operator::SumOfProducts => vec![Combiner::Add.neutral(dtype)],
            Operator::Custom { neutral, .. } => neutral.clone(),
        }
    };
    let constant = |scalar: Scalar| {
        let value = arithmetic::constant(builder, scalar, lanes);
        carried(builder, scalar.dtype(), value)
    };
    nest.reductions.iter().flat_map(of_reduction).map(constant).collect()
}

/// One reduction's accumulators, combined with values in register form: a point's, or other accumulators.
fn operate(
    builder: &mut Builder,
    nest: &Nest,
    (reduction, is_point): (&Reduction, bool),
    so_far: &[Value],
    next: &[Value],
) -> Values {
    let dtypes: Vec<_> =
        reduction.outputs.iter().map(|output| nest.body.dtype(output.value)).collect();
    let lanes = builder.kind(so_far[0]).lanes;
    let mut operands: Values =
        so_far.iter().zip(&dtypes).map(|(&x, &dtype)| released(builder, dtype, x)).collect();
    operands.extend(next);
    let mut builtin = |combiner: Combiner| {
        [apply(builder, combiner.operation(), &[dtypes[0]; 2], &operands)][..].into()
    };
    let results: Values = match &reduction.operator {
        Operator::Builtin(combiner) => builtin(*combiner),
        Operator::SumOfProducts => builtin(Combiner::Add),
        Operator::Custom { body, results, .. } => {
            let given = |(expression, _): &(Expression, _)| match expression {
                Expression::Operand(position) => Some(operands[*position]),
                _ => None,
            };
            let mut values: Vec<_> = body.0.iter().map(given).collect();
            let first = if is_point { results.len() - dtypes.len() } else { 0 };
            results[first..][..dtypes.len()]
                .iter()
                .map(|&result| combine(builder, body, &mut values, result))
                .collect()
        }
    };
    let carry = |(result, dtype)| {
        let result = builder.splat(result, lanes);
        carried(builder, dtype, result)
    };
    results.into_iter().zip(dtypes).map(carry).collect()
}

/// Splits accumulators by reduction.
fn by_reduction<'a>(
    nest: &'a Nest,
    mut values: &'a [Value],
) -> impl Iterator<Item = (&'a Reduction, &'a [Value])> {
    nest.reductions.iter().map(move |reduction| {
        let own;
        (own, values) = values.split_at(reduction.outputs.len());
        (reduction, own)
    })
}

/// Takes one more point into the accumulators. `term` gives the values there.
pub fn advance(
    builder: &mut Builder,
    nest: &Nest,
    so_far: &[Value],
    term: &mut dyn FnMut(&mut Builder, Term) -> Value,
) -> Values {
    let mut next = Values::new();
    for (reduction, own) in by_reduction(nest, so_far) {
        let first = reduction.outputs[0].value;
        match (&reduction.operator, nest.body.expression(first)) {
            (Operator::SumOfProducts, Expression::Apply(_, factors)) => {
                let operands = [term(builder, factors[0]), term(builder, factors[1]), own[0]];
                next.push(apply(
                    builder,
                    ScalarOp::MultiplyAdd,
                    &[nest.body.dtype(first); 3],
                    &operands,
                ));
            }
            _ => {
                let values: Values =
                    reduction.outputs.iter().map(|output| term(builder, output.value)).collect();
                next.extend(operate(builder, nest, (reduction, true), own, &values));
            }
        }
    }
    next
}

/// Combines two sets of accumulators.
pub fn merge(builder: &mut Builder, nest: &Nest, first: &[Value], second: &[Value]) -> Values {
    let release = |(&value, output): (&Value, &Store)| {
        released(builder, nest.body.dtype(output.value), value)
    };
    let second: Values = second.iter().zip(nest.reduced_outputs()).map(release).collect();
    let pairs = by_reduction(nest, first).zip(by_reduction(nest, &second));
    pairs
        .flat_map(|((reduction, first), (_, second))| {
            operate(builder, nest, (reduction, false), first, second)
        })
        .collect()
}

/// Writes accumulators to their outputs.
pub fn write(builder: &mut Builder, evaluation: &mut Evaluation, values: &[Value]) {
    let nest = evaluation.kernel.nest;
    for (output, &value) in nest.reduced_outputs().zip(values) {
        let value = released(builder, nest.body.dtype(output.value), value);
        evaluation.store(builder, &output.target, value, false);
    }
}
