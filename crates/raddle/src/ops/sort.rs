//! Lines in order, and their greatest elements.

use super::axes::resolve;
use super::gather::gather_lines;
use super::shapes::{counting_type, iota, part, require_at_most, user_count};
use super::views::move_axes;
use super::{Checked, apply, build_several};
use crate::engine::complex::require_real;
use crate::engine::record::{build, with_weakness};
use crate::{Array, arange, concatenate};
use raddle_base::{Affine, DType, MAX_RANK, Shape, Size};
use raddle_graph::Op;

fn argsort(x: &Array, axis: usize) -> Checked {
    let last = x.ndim() - 1;
    let order = apply(Op::ArgSort, &[&move_axes(x, axis, 1, last)?])?;
    move_axes(&with_weakness(order, false), last, 1, axis)
}

/// Reversing both the input and the output of a stable sort keeps equal elements in their order.
fn argsort_descending(x: &Array, axis: isize) -> Checked {
    (Array::from(x.dim(axis) - 1) - x.flip(axis).argsort(axis).flip(axis)).checked()
}

/// The positions of the `count` greatest cells of each line along the last axis. In a long line they lie in
/// the `count` blocks with the greatest maxima, or after the last whole block, so little needs sorting.
fn greatest_positions(x: &Array, count: &Size) -> Checked {
    let last = x.ndim() - 1;
    let block = x.shape()[last].known().zip(count.known().filter(|&count| count > 0));
    let block = block.map(|(length, count)| (length, (length / count).isqrt().min(64)));
    let Some((length, block @ 4..)) = block.filter(|_| x.ndim() < MAX_RANK) else {
        return part(&argsort_descending(x, -1)?, last, Size::ZERO, count.clone());
    };
    let (block, lines) = (1i64 << block.ilog2(), &x.shape()[..last]);
    let with = |extents: &[Size]| Shape::from([lines, extents].concat());
    let whole = length / block * block;
    let blocks = part(x, last, Size::ZERO, whole.into())?
        .reshape(with(&[(length / block).into(), block.into()]));
    // In ascending order, so that the earlier of two equal cells still wins.
    let chosen =
        greatest_positions(&blocks.max(-1), count)?.astype(counting_type(&length.into())).sort(-1);
    let inside = (chosen.astype(DType::I64).expand_dims(-1) * block + arange(block))
        .reshape(with(&[count * block]));
    let rest = iota(Affine::constant(whole).plus_term(last, 1), &with(&[(length - whole).into()]))?;
    let candidates = concatenate(&[inside, rest], -1).checked()?;
    gather_lines(
        &candidates,
        last,
        &greatest_positions(&gather_lines(x, last, &candidates)?, count)?,
    )
}

impl Array {
    /// The `i64` positions that put each line along `axis` in ascending order. Equal elements keep
    /// their order, and NaN comes last.
    #[track_caller]
    pub fn argsort(&self, axis: isize) -> Array {
        build("argsort", [self], || argsort(self, resolve(axis, self.ndim())?))
    }

    /// Each line along `axis` in ascending order, with -0 before +0 and NaN last.
    #[track_caller]
    pub fn sort(&self, axis: isize) -> Array {
        build("sort", [self], || {
            let axis = resolve(axis, self.ndim())?;
            let last = self.ndim() - 1;
            move_axes(&apply(Op::Sort, &[&move_axes(self, axis, 1, last)?])?, last, 1, axis)
        })
    }

    /// The `i64` positions that put each line along `axis` in descending order. Equal elements keep
    /// their order, and NaN comes first.
    #[track_caller]
    pub fn argsort_descending(&self, axis: isize) -> Array {
        build("argsort_descending", [self], || argsort_descending(self, axis))
    }

    /// Each line along `axis` in descending order, with NaN first.
    #[track_caller]
    pub fn sort_descending(&self, axis: isize) -> Array {
        build("sort_descending", [self], || Ok(self.sort(axis).flip(axis)))
    }

    /// The `count` greatest elements of each line along `axis`, and their positions, in the order of
    /// [`Array::argsort_descending`].
    ///
    /// ```
    /// let (values, positions) = raddle::Array::from_slice(&[3, 9, 1, 9], [4]).top_k(3, 0);
    /// assert_eq!(values.to_vec::<i32>()?, [9, 9, 3]);
    /// assert_eq!(positions.to_vec::<i64>()?, [1, 3, 0]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn top_k(&self, count: impl Into<Size>, axis: isize) -> (Array, Array) {
        let found = build_several("top_k", [self], || {
            let along = resolve(axis, self.ndim())?;
            let count = user_count(count, 0, "the count")?;
            let template = || format!("{{0}} cells are more than axis {along} has, {{1}}");
            require_at_most(&count, &self.shape()[along], template)?;
            require_real(self.dtype())?;
            let (last, lines) = (self.ndim() - 1, self.stop_gradient().checked()?);
            let positions = greatest_positions(&move_axes(&lines, along, 1, last)?, &count)?;
            let positions = move_axes(&positions, last, 1, along)?;
            Ok([gather_lines(self, along, &positions)?, positions])
        });
        found.into()
    }
}
