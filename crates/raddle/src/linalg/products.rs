//! Products, and the standard's names for what [`Array`] has as methods.

use super::inv;
use crate::engine::record::build;
use crate::ops::shapes::{agree, require_matrices, require_vector};
use crate::{Array, DType, Ellipsis, IntoAxes, Size, eye, stack};

/// The cross products of the vectors of three cells along `axis`. The other axes broadcast.
#[track_caller]
pub fn cross(x: &Array, y: &Array, axis: isize) -> Array {
    build("cross", [x, y], || {
        let [x, y] = [x, y].map(|x| x.move_axis(axis, -1).checked());
        let (x, y) = (x?, y?);
        for extent in [x.dim(-1), y.dim(-1)] {
            agree(&extent, &Size::from(3), || "the vectors have {0} cells, not 3".into())?;
        }
        let term = |i: usize, j: usize| x.get((Ellipsis, i % 3)) * y.get((Ellipsis, j % 3));
        Ok(stack(&[0, 1, 2].map(|at| term(at + 1, at + 2) - term(at + 2, at + 1)), axis))
    })
}

/// Each square matrix to an integer power, by repeated squaring. A negative power inverts it first.
#[track_caller]
pub fn matrix_power(x: &Array, exponent: i64) -> Array {
    build("matrix_power", [x], || {
        let [rows, columns] = require_matrices(x)?;
        let order = agree(rows, columns, || "matrices of {0} by {1} are not square".into())?;
        let Some(top) = exponent.unsigned_abs().checked_ilog2() else {
            return Ok(eye(order, x.dtype()).broadcast_to(x.shape()));
        };
        let base = if exponent < 0 { inv(x) } else { x.clone() };
        Ok((0..top).rev().fold(base.clone(), |power, bit| {
            let square = power.matmul(&power);
            if exponent.unsigned_abs() >> bit & 1 == 1 { square.matmul(&base) } else { square }
        }))
    })
}

/// [`Array::outer`], of two vectors only.
#[track_caller]
pub fn outer(x: &Array, y: &Array) -> Array {
    build("outer", [x, y], || {
        [x, y].into_iter().try_for_each(|x| require_vector(x, "each operand"))?;
        Ok(x.outer(y))
    })
}

/// [`Array::diagonal`].
#[track_caller]
pub fn diagonal(x: &Array, offset: isize) -> Array {
    x.diagonal(offset)
}

/// [`Array::matmul`].
#[track_caller]
pub fn matmul(x: &Array, y: &Array) -> Array {
    x.matmul(y)
}

/// [`Array::mt`].
#[track_caller]
pub fn matrix_transpose(x: &Array) -> Array {
    x.mt()
}

/// [`Array::tensordot`].
#[track_caller]
pub fn tensordot(x: &Array, y: &Array, axes: impl IntoAxes, other_axes: impl IntoAxes) -> Array {
    x.tensordot(y, axes, other_axes)
}

/// [`Array::trace_as`].
#[track_caller]
pub fn trace(x: &Array, offset: isize, dtype: impl Into<Option<DType>>) -> Array {
    x.trace_as(offset, dtype)
}

/// [`Array::vecdot`].
#[track_caller]
pub fn vecdot(x: &Array, y: &Array, axis: isize) -> Array {
    x.vecdot(y, axis)
}
