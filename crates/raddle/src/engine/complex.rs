//! Complex arrays, which never reach the graph.
//!
//! The buffer or the graph value of a complex array is that of its *pairs*: the real array with one
//! more axis, of the real and the imaginary part. A primitive on complex arrays is expanded here into
//! real ones, so the compiler and the derivatives know nothing of it.

use super::record::{Problem, reinterpret, with_weakness};
use super::trace;
use crate::Array;
use crate::array::State;
use crate::ops::complex::{self, products};
use crate::ops::{Checked, apply};
use raddle_base::{Affine, Combiner, DType, Scalar, ScalarOp, Shape, Size, Source};
use raddle_graph::{Graph, Op, Type, Value};

fn extended(shape: &[Size], extent: i64) -> Shape {
    shape.iter().cloned().chain([extent.into()]).collect()
}

/// The type that the graph has for an array of type `kind`.
pub fn stored_kind(kind: &Type) -> Type {
    match kind.dtype.is_complex() {
        true => Type { dtype: kind.dtype.real_part(), shape: extended(&kind.shape, 2) },
        false => kind.clone(),
    }
}

/// Undoes [`stored_kind`], for an array whose elements are `dtype`.
#[inline]
pub fn kind_like(stored: &Type, dtype: DType) -> Type {
    match dtype.is_complex() {
        true => Type::new(dtype, &stored.shape[..stored.rank() - 1]),
        false => stored.clone(),
    }
}

/// The array of `dtype` that `stored`, which has a [`stored_kind`], holds.
pub fn like(stored: Array, dtype: DType) -> Array {
    if dtype.is_complex() { from_pairs(stored) } else { stored }
}

/// The pairs of a complex array. A real array is left as it is.
pub fn as_pairs(z: &Array) -> Checked {
    match z.as_literal() {
        _ if !z.dtype().is_complex() => z.clone().checked(),
        Some(value) => interleave(&value.parts().map(|part| Array::literal(part, z.is_weak()))),
        None => reinterpret(z.clone(), stored_kind(&z.0.kind), z.is_weak()).checked(),
    }
}

/// The complex array with these pairs, which are `f32` or `f64` with a last extent of 2.
pub fn from_pairs(pairs: Array) -> Array {
    if pairs.error().is_some() {
        return pairs;
    }
    let (kind, weak) = (kind_like(&pairs.0.kind, pairs.dtype().to_complex()), pairs.is_weak());
    reinterpret(pairs, kind, weak)
}

/// The view that gives an array of this shape a last axis of extent 1.
fn as_column(shape: &[Size]) -> Op {
    Op::View { index: Affine::identity(shape.len()), shape: extended(shape, 1) }
}

fn interleave(parts: &[Array; 2]) -> Checked {
    let [real, imaginary] = parts.each_ref().map(|part| apply(as_column(part.shape()), &[part]));
    apply(Op::Concatenate { axis: parts[0].ndim() }, &[&real?, &imaginary?])
}

/// The complex array with these parts, which have one shape and are both `f32` or both `f64`.
pub fn join(parts: [Array; 2]) -> Checked {
    match parts.each_ref().map(Array::as_literal) {
        [Some(real), Some(imaginary)] => {
            Ok(Array::scalar(Scalar::from_parts(real.dtype().to_complex(), [real, imaginary])))
        }
        _ => Ok(from_pairs(interleave(&parts)?)),
    }
}

/// The real and the imaginary part of a complex array. Neither is weak.
pub fn split(z: &Array) -> Checked<[Array; 2]> {
    if let Some(parts) = z.as_literal().map(|z| z.parts().map(Array::scalar)).or_else(|| joined(z))
    {
        return Ok(parts);
    }
    let pairs = with_weakness(as_pairs(z)?, false);
    let part = |position: i64| {
        let mut index = Affine::identity(z.ndim());
        index.push(Affine::constant(position));
        apply(Op::View { index, shape: z.shape().into() }, &[&pairs])
    };
    Ok([part(0)?, part(1)?])
}

/// The parts that a traced array was joined from. The compiler would find them too, but only after
/// reverse mode had turned each view of the pairs into an update, which does not fuse.
fn joined(z: &Array) -> Option<[Array; 2]> {
    let State::Traced(scope, value, _) = z.0.state else { return None };
    trace::check_scope(scope).ok()?;
    trace::with_active(|trace| {
        let node = &trace.graph[value];
        let part = |position: usize| {
            let column = &trace.graph[node.operands[position]];
            let part = *column.operands.first()?;
            (column.op == as_column(z.shape()) && trace.graph[part].kind.shape[..] == *z.shape())
                .then(|| trace.array(part, false))
        };
        (node.op == Op::Concatenate { axis: z.ndim() }).then_some(())?;
        Some([part(0)?, part(1)?])
    })
}

/// Adds a scalar constant of any type to `graph`.
pub fn constant(graph: &mut Graph, value: Scalar, source: Source) -> Value {
    let mut fill = |value, shape| graph.add(Op::Fill { value, shape }, &[], source);
    if !value.dtype().is_complex() {
        return fill(value, Shape::new());
    }
    let parts = value.parts().map(|part| fill(part, extended(&[], 1)));
    graph.add(Op::Concatenate { axis: 0 }, &parts, source)
}

/// The complaint of an operation that takes only real numbers.
pub fn only_real(dtype: DType) -> Problem {
    Problem::dtype(format!("not defined on {dtype}; take `real`, `imag` or `abs` first"))
}

/// Fails if `dtype` is complex.
pub fn require_real(dtype: DType) -> Checked<()> {
    if dtype.is_complex() { Err(only_real(dtype)) } else { Ok(()) }
}

/// Whether an operand or the result of a primitive is complex.
#[inline]
pub fn is_involved(op: &Op, operands: &[&Array]) -> bool {
    match op {
        Op::Fill { value, .. } => value.dtype().is_complex(),
        Op::Scalar(ScalarOp::Cast(to) | ScalarOp::Bitcast(to)) if to.is_complex() => true,
        _ => operands.iter().any(|operand| operand.dtype().is_complex()),
    }
}

/// Applies a primitive that [`is_involved`] with complex numbers, as real ones.
pub fn expand(op: Op, operands: &[&Array]) -> Checked {
    let on_pairs = match op {
        Op::Fill { value, shape } => {
            let fill = |value| apply(Op::Fill { value, shape: shape.clone() }, &[]);
            let [real, imaginary] = value.parts().map(fill);
            return join([real?, imaginary?]);
        }
        Op::Scalar(op) => return complex::scalar(op, operands),
        Op::Reduce { combiner: Combiner::Add, .. } => {
            // Part by part, the sum fuses with what computes its terms.
            let [real, imaginary] = split(operands[0])?.map(|part| apply(op.clone(), &[&part]));
            return join([real?, imaginary?]);
        }
        Op::Contract(_) => {
            let ([a, b], [c, d]) = (split(operands[0])?, split(operands[1])?);
            let product = |x, y| apply(op.clone(), &[x, y]);
            return join([
                product(&a, &c)? - product(&b, &d)?,
                product(&a, &d)? + product(&b, &c)?,
            ]);
        }
        Op::Reduce { axes, combiner: Combiner::Multiply } => {
            return axes.iter().enumerate().try_fold(operands[0].clone(), |z, (gone, axis)| {
                products::product(&z, axis - gone)
            });
        }
        Op::Scan { axis, combiner: Combiner::Multiply, reverse } => {
            return products::running_product(operands[0], axis, reverse);
        }
        Op::Scatter(Some(Combiner::Multiply)) => {
            return products::multiply_at(operands[0], operands[1], &operands[2..]);
        }
        Op::View { mut index, shape } => {
            index.push(Affine::variable(shape.len()));
            Op::View { index, shape: extended(&shape, 2) }
        }
        Op::Update { mut index, add } => {
            index.push(Affine::variable(operands[1].ndim()));
            Op::Update { index, add }
        }
        Op::Reshape(shape) => Op::Reshape(extended(&shape, 2)),
        Op::Concatenate { .. }
        | Op::Gather
        | Op::Scatter(None | Some(Combiner::Add))
        | Op::Scan { combiner: Combiner::Add, .. }
        | Op::Mark
        | Op::StopGradient
        | Op::Materialize => op,
        _ => return Err(only_real(crate::result_type(operands.iter().copied()))),
    };
    let pairs: Vec<_> = operands.iter().map(|&z| as_pairs(z)).collect::<Checked<_>>()?;
    Ok(from_pairs(apply(on_pairs, &pairs.iter().collect::<Vec<_>>())?))
}
