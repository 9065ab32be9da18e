//! Shapes: checking the user's, making two agree, and the views and fills that take one.

use super::{Checked, apply};
use crate::Array;
use crate::engine::record::{Problem, primitive, try_build};
use crate::engine::sizes;
use raddle_base::{
    Affine, Comparison, DType, ErrorKind, MAX_ELEMENTS, Result, Scalar, Shape, Size,
};
use raddle_graph::Op;

/// A size from the user. It belongs to this trace, and a program can compute it without overflow.
pub fn user_size(size: impl Into<Size>) -> Checked<Size> {
    let size = size.into();
    sizes::check(&size)?;
    let coefficients = || size.terms().into_iter().map(|term| term.coefficient.saturating_abs());
    let reach = || coefficients().fold(greatest(&size).max(greatest(&-&size)), i64::max);
    if size.known().is_none() && reach() > 1 << 60 {
        let message = format!("the size {size} may pass 2^60; declare a range with `to_size_in`");
        return Err(Problem::Fresh(ErrorKind::Limit, message));
    }
    Ok(size)
}

/// As [`user_size`], for `what`, which cannot be less than `least`.
pub fn user_count(size: impl Into<Size>, least: i64, what: &str) -> Checked<Size> {
    let size = user_size(size)?;
    require_at_most(&least.into(), &size, || format!("{what} must be at least {{0}}, not {{1}}"))?;
    Ok(size)
}

/// A shape that an array can have.
pub fn user_shape(shape: Shape) -> Checked<Shape> {
    for extent in &shape {
        let template = || format!("the shape {shape:?} has the negative extent {{1}}");
        require_at_most(&Size::ZERO, &user_size(extent)?, template)?;
    }
    sizes::check_limits(&shape).map(|()| shape)
}

/// A number that `size` never rises above.
pub fn greatest(size: &Size) -> i64 {
    size.greatest(&sizes::Current)
}

/// Requires `first <= second`, now or at run time. They are `{0}` and `{1}` in the message.
pub fn require_at_most(
    first: &Size,
    second: &Size,
    template: impl FnOnce() -> String,
) -> Checked<()> {
    sizes::require_sizes(Comparison::LessEqual, [first, second], ErrorKind::Shape, template)
}

/// Fails unless `x`, which is `what`, has one axis.
pub fn require_vector(x: &Array, what: &str) -> Checked<()> {
    let problem = || Problem::shape(format!("{what} must be a vector, not {:?}", x.shape()));
    (x.ndim() == 1).then_some(()).ok_or_else(problem)
}

/// The rows and the columns of the matrices in the last two axes of `x`.
pub fn require_matrices(x: &Array) -> Checked<[&Size; 2]> {
    let problem = || Problem::shape(format!("the shape {:?} has no matrices", x.shape()));
    x.shape().last_chunk().map(<[Size; 2]>::each_ref).ok_or_else(problem)
}

/// Requires two extents to be equal, and gives the one to go on with: the known one, if any.
pub fn agree(first: &Size, second: &Size, template: impl FnOnce() -> String) -> Checked<Size> {
    if first != second {
        sizes::require_sizes(Comparison::Equal, [first, second], ErrorKind::Shape, template)?;
    }
    Ok(if second.known().is_some() { second } else { first }.clone())
}

/// The size of each of `count` equal `parts` of `total` `things`, which must divide.
pub fn equal_parts(total: &Size, count: usize, things: &str, parts: &str) -> Checked<Size> {
    let template = || format!("{{0}} {things} do not split into {count} equal {parts}");
    let each = match i64::try_from(count) {
        Ok(count @ 1..=MAX_ELEMENTS) => sizes::floor_divide(total, count)?,
        _ => return Err(Problem::value(format!("there cannot be {count} {parts}"))),
    };
    agree(total, &(&each * count), template)?;
    Ok(each)
}

/// `result[i] = x[index(i)]`, where the caller has made sure that `index` is in range.
pub fn view(x: &Array, index: Vec<Affine>, shape: Shape) -> Checked {
    let in_place = |(axis, expression): (usize, &Affine)| {
        expression.as_variable() == Some(axis)
            || shape[axis] == 1 && *expression == Affine::default()
    };
    match x.shape() == &shape[..] && index.iter().enumerate().all(in_place) {
        true => x.clone().checked(),
        false => apply(Op::View { index, shape }, &[x]),
    }
}

/// `x` under extents that have been required to equal its own.
pub fn with_extents(x: &Array, shape: Shape) -> Checked {
    view(x, Affine::identity(shape.len()), shape)
}

/// `length` cells of `axis` from `start` on, which the caller has made sure are there.
pub fn part(x: &Array, axis: usize, start: Size, length: Size) -> Checked {
    stepped_part(x, axis, start, 1, length)
}

/// As [`part`], `step` cells apart.
pub fn stepped_part(x: &Array, axis: usize, start: Size, step: i64, length: Size) -> Checked {
    let (mut index, mut shape) = (Affine::identity(x.ndim()), Shape::from(x.shape()));
    (index[axis], shape[axis]) = (Affine::constant(start).plus_term(axis, step), length);
    view(x, index, shape)
}

/// `x` with its axes in this order. An axis that is left out must have extent 1.
pub fn arrange(x: &Array, order: &[usize]) -> Checked {
    let mut index = vec![Affine::default(); x.ndim()];
    for (position, &axis) in order.iter().enumerate() {
        index[axis] = Affine::variable(position);
    }
    view(x, index, order.iter().map(|&axis| x.shape()[axis].clone()).collect())
}

/// `x` with its axes at `positions` of `shape`, and repeated along the others.
pub fn spread(x: &Array, positions: impl Iterator<Item = usize>, shape: Shape) -> Checked {
    view(x, positions.map(Affine::variable).collect(), shape)
}

/// The shape that two shapes broadcast to. Only a literal 1 stretches.
pub fn common_shape(first: &[Size], second: &[Size]) -> Checked<Shape> {
    let (long, short) = if first.len() >= second.len() { (first, second) } else { (second, first) };
    let mut shape = Shape::from(long);
    for (extent, other) in shape[long.len() - short.len()..].iter_mut().zip(short) {
        let template =
            || format!("the shapes {first:?} and {second:?} do not broadcast: {{0}} is not {{1}}");
        if *extent == 1 {
            *extent = other.clone();
        } else if *other != 1 {
            *extent = agree(extent, other, template)?;
        }
    }
    Ok(shape)
}

/// The shape that all of `arrays` broadcast to.
pub fn shape_of_all<'a>(arrays: impl IntoIterator<Item = &'a Array>) -> Checked<Shape> {
    arrays.into_iter().try_fold(Shape::new(), |shape, array| common_shape(&shape, array.shape()))
}

/// `x` stretched to `shape`.
pub fn broadcast(x: &Array, shape: &[Size]) -> Checked {
    if x.shape() == shape {
        return x.clone().checked();
    }
    let mismatch = || format!("the shape {:?} does not broadcast to {shape:?}", x.shape());
    let first = shape.len().checked_sub(x.ndim()).ok_or_else(|| Problem::shape(mismatch()))?;
    let mut index = Vec::with_capacity(x.ndim());
    for (axis, extent) in (first..).zip(x.shape()) {
        if *extent == 1 {
            index.push(Affine::default());
        } else {
            agree(extent, &shape[axis], || format!("{}: {{0}} is not {{1}}", mismatch()))?;
            index.push(Affine::variable(axis));
        }
    }
    view(x, index, shape.into())
}

/// A constant of the operation itself in every cell. A value from the user is broadcast instead, so
/// that outside `jit` it is no part of the program.
pub fn fill(value: Scalar, shape: &[Size]) -> Checked {
    apply(Op::Fill { value, shape: shape.into() }, &[])
}

/// As [`fill`], in the shape and the type of `x`.
pub fn constant_like(x: &Array, value: impl Into<Scalar>) -> Array {
    primitive(Op::Fill { value: value.into().cast(x.dtype()), shape: x.shape().into() }, &[])
}

/// An `i64` in every cell that is affine in the cell's index.
pub fn iota(value: Affine, shape: &[Size]) -> Checked {
    apply(Op::Iota { value, shape: shape.into() }, &[])
}

/// Each cell's position in the row-major order of `axes` alone.
pub fn positions(axes: &[usize], shape: &[Size]) -> Checked {
    let step =
        |so_far: Affine, &axis: &usize| Affine::variable(axis).plus_scaled(&so_far, &shape[axis]);
    iota(axes.iter().fold(Affine::default(), step), shape)
}

/// The narrower of `I32` and `I64` that holds `count`: narrow integers fill more vector lanes.
pub fn counting_type(count: &Size) -> DType {
    if greatest(count) <= i32::MAX.into() { DType::I32 } else { DType::I64 }
}

/// The shape that all of `shapes` broadcast to.
#[track_caller]
pub fn broadcast_shapes(shapes: &[&[Size]]) -> Result<Vec<Size>> {
    try_build("broadcast_shapes", [], || {
        let widen = |all: Shape, &next: &&[Size]| common_shape(&all, &user_shape(next.into())?);
        Ok(shapes.iter().try_fold(Shape::new(), widen)?.into_vec())
    })
}
