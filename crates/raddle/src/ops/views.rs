//! Views: other arrangements of the same cells, which cost nothing by themselves.

use super::axes::{IntoAxes, resolve};
use super::shapes::{
    agree, arrange, broadcast, equal_parts, greatest, part, require_at_most, require_matrices,
    spread, stepped_part, user_count, user_shape, user_size, view, with_extents,
};
use super::{Checked, apply, build_several};
use crate::engine::record::{Problem, build, try_build};
use crate::engine::sizes;
use crate::{Array, IntoShape};
use raddle_base::{Affine, ErrorKind, MAX_ELEMENTS, MAX_RANK, Result, Shape, Size};
use raddle_graph::Op;

/// The most arrays that one operation gives.
const MOST_PARTS: usize = 1 << 24;

/// Fails if `count` arrays are too many to give.
pub fn limit_parts(count: usize) -> Checked<()> {
    let message = || format!("{count} parts are more than the limit, {MOST_PARTS}");
    if count <= MOST_PARTS { Ok(()) } else { Err(Problem::Fresh(ErrorKind::Limit, message())) }
}

/// The extent that makes `given` hold as many cells as `shape`, if any does.
fn missing_extent(shape: &[Size], given: &[Size]) -> Checked<Size> {
    // Extents that both have cancel, even where polynomial division would not see it.
    let (mut cells, mut divisor) = (Shape::from(shape), Size::ONE);
    for extent in given {
        match cells.iter().position(|other| other == extent) {
            Some(position) => drop(cells.remove(position)),
            None => divisor = divisor * extent,
        }
    }
    let cells = Size::product(&cells);
    match (cells.divide_exactly(&divisor), divisor.known()) {
        (Some(quotient), _) => Ok(quotient),
        (None, Some(divisor)) => sizes::floor_divide(&cells, divisor),
        (None, None) => {
            let quotient = Array::from(&cells).floor_divide(divisor);
            sizes::atom(&quotient, Size::ZERO, greatest(&cells).into())
        }
    }
}

fn reshape(x: &Array, wanted: Shape) -> Checked {
    let mismatch = || format!("the shape {:?} cannot become {wanted:?}", x.shape());
    let mut shape = user_shape(wanted.iter().filter(|&extent| *extent != -1).cloned().collect())?;
    if let Some(axis) = wanted.iter().position(|extent| *extent == -1) {
        if shape.len() + 1 < wanted.len() || shape.contains(&Size::ZERO) {
            return Err(Problem::shape(format!("{}: -1 could be any extent", mismatch())));
        }
        shape.insert(axis, missing_extent(x.shape(), &shape)?);
    }
    let long_axes = |shape: &[Size]| (0..shape.len()).filter(|&axis| shape[axis] != 1).collect();
    let (from, to): (Vec<_>, Vec<_>) = (long_axes(x.shape()), long_axes(&shape));
    if from.iter().map(|&axis| &x.shape()[axis]).eq(to.iter().map(|&axis| &shape[axis])) {
        let mut index = vec![Affine::default(); x.ndim()];
        from.into_iter().zip(to).for_each(|(from, to)| index[from] = Affine::variable(to));
        return view(x, index, shape);
    }
    let count = Size::product(&shape);
    if count == x.size() {
        return apply(Op::Reshape(shape), &[x]);
    }
    agree(&x.size(), &count, || format!("{}: {{0}} elements are not {{1}}", mismatch()))?;
    reshape(&with_extents(&reshape(x, [x.size()].into_shape())?, [count].into_shape())?, shape)
}

/// `x` with the `count` axes from `from` on moved so that the first is at `to`.
pub fn move_axes(x: &Array, from: usize, count: usize, to: usize) -> Checked {
    let mut order: Vec<_> = (0..from).chain(from + count..x.ndim()).collect();
    order.splice(to..to, from..from + count);
    arrange(x, &order)
}

/// A window that slides along one axis.
pub struct Sliding {
    pub axis: usize,
    pub length: Size,
    pub step: usize,
    pub dilation: usize,
}

/// `x` with each window's axis counting its places, and a new last axis for the cells of each.
pub fn slide(x: &Array, windows: &[Sliding]) -> Checked {
    let (mut index, mut shape) = (Affine::identity(x.ndim()), Shape::from(x.shape()));
    for &Sliding { axis, ref length, step, dilation } in windows {
        let length = user_count(length, 1, "a window's length")?;
        if step == 0 || dilation == 0 {
            let message = format!("the step {step} and the dilation {dilation} must be positive");
            return Err(Problem::value(message));
        }
        let span = user_size((&length - 1) * dilation + 1)?;
        let template = || {
            format!("a window spans {{0}} cells, and axis {axis} of {:?} has only {{1}}", x.shape())
        };
        require_at_most(&span, &shape[axis], template)?;
        // A longer stride than the axis is never taken, and could overflow in an address.
        let [step, dilation] =
            [step, dilation].map(|x| x.min(greatest(&shape[axis]) as usize) as i64);
        index[axis] = Affine::default().plus_term(axis, step).plus_term(shape.len(), dilation);
        shape[axis] = sizes::floor_divide(&(&shape[axis] - span), step)? + 1;
        shape.push(length);
    }
    view(x, index, user_shape(shape)?)
}

impl Array {
    /// The same elements in row-major order under another shape, in which one extent may be -1 for
    /// "as many as it takes".
    ///
    /// ```
    /// let x = raddle::arange(6).reshape([2, -1]);
    /// assert_eq!(x.transpose().to_vec::<i64>()?, [0, 3, 1, 4, 2, 5]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn reshape(&self, shape: impl IntoShape) -> Array {
        build("reshape", [self], || reshape(self, shape.into_shape()))
    }

    /// The elements in row-major order, along one axis.
    #[track_caller]
    pub fn flatten(&self) -> Array {
        build("flatten", [self], || reshape(self, self.size().into_shape()))
    }

    /// The array whose axis `i` is this one's axis `order[i]`.
    #[track_caller]
    pub fn permute(&self, order: impl IntoAxes) -> Array {
        build("permute", [self], || match order.into_axes().ordered(self.ndim())? {
            order if order.len() == self.ndim() => arrange(self, &order),
            order => {
                let shape = self.shape();
                Err(Problem::shape(format!("{order:?} is not an order of all axes of {shape:?}")))
            }
        })
    }

    /// The array with its axes in reverse order.
    #[track_caller]
    pub fn transpose(&self) -> Array {
        build("transpose", [self], || arrange(self, &(0..self.ndim()).rev().collect::<Vec<_>>()))
    }

    /// The array with two axes exchanged.
    #[track_caller]
    pub fn swap_axes(&self, first: isize, second: isize) -> Array {
        build("swap_axes", [self], || {
            let mut order: Vec<_> = (0..self.ndim()).collect();
            order.swap(resolve(first, self.ndim())?, resolve(second, self.ndim())?);
            arrange(self, &order)
        })
    }

    /// The array with axis `from` at position `to`, and the others in their order.
    #[track_caller]
    pub fn move_axis(&self, from: isize, to: isize) -> Array {
        build("move_axis", [self], || {
            move_axes(self, resolve(from, self.ndim())?, 1, resolve(to, self.ndim())?)
        })
    }

    /// Each matrix in the last two axes, transposed.
    #[track_caller]
    pub fn mt(&self) -> Array {
        build("mt", [self], || Ok(self.swap_axes(-2, -1)))
    }

    /// The array with new axes of extent 1, at these positions of the result.
    #[track_caller]
    pub fn expand_dims(&self, axes: impl IntoAxes) -> Array {
        build("expand_dims", [self], || {
            let axes = axes.into_axes();
            let added =
                axes.axes.as_ref().ok_or_else(|| Problem::shape("`..` names no new axis"))?;
            let rank = self.ndim() + added.len();
            if rank > MAX_RANK {
                let message = format!("{rank} axes are more than the limit, {MAX_RANK}");
                return Err(Problem::Fresh(ErrorKind::Limit, message));
            }
            let (added, mut shape) = (axes.set(rank)?, Shape::from(self.shape()));
            added.iter().for_each(|axis| shape.insert(axis, Size::ONE));
            spread(self, added.others(rank), shape)
        })
    }

    /// The array without these axes, which must have extent 1. `..` drops every one that has.
    #[track_caller]
    pub fn squeeze(&self, axes: impl IntoAxes) -> Array {
        build("squeeze", [self], || {
            let (axes, shape) = (axes.into_axes(), self.shape());
            let dropped = match axes.axes {
                Some(_) => axes.set(shape.len())?,
                None => (0..shape.len()).filter(|&axis| shape[axis] == 1).collect(),
            };
            for axis in dropped.iter() {
                let template = || format!("axis {axis} of {shape:?} has extent {{0}}, not 1");
                agree(&shape[axis], &Size::ONE, template)?;
            }
            arrange(self, &dropped.others(shape.len()).collect::<Vec<_>>())
        })
    }

    /// The array repeated along new leading axes, and along its axes of extent 1, to fill `shape`.
    #[track_caller]
    pub fn broadcast_to(&self, shape: impl IntoShape) -> Array {
        build("broadcast_to", [self], || broadcast(self, &user_shape(shape.into_shape())?))
    }

    /// The array with these axes running backwards.
    #[track_caller]
    pub fn flip(&self, axes: impl IntoAxes) -> Array {
        build("flip", [self], || {
            axes.into_axes().set(self.ndim())?.iter().try_fold(self.clone(), |x, axis| {
                let extent = &self.shape()[axis];
                stepped_part(&x, axis, extent - 1, -1, extent.clone())
            })
        })
    }

    /// The diagonal that is `offset` above the main one, of each matrix in the last two axes.
    #[track_caller]
    pub fn diagonal(&self, offset: isize) -> Array {
        build("diagonal", [self], || {
            let [rows, columns] = require_matrices(self)?;
            let batch = &self.shape()[..self.ndim() - 2];
            let offset = (offset as i64).clamp(-MAX_ELEMENTS, MAX_ELEMENTS);
            let row = sizes::clamp(&(-offset).into(), &Size::ZERO, rows)?;
            let column = sizes::clamp(&offset.into(), &Size::ZERO, columns)?;
            let length = sizes::clamp(&(rows - &row), &Size::ZERO, &(columns - &column))?;
            let mut index = Affine::identity(batch.len());
            index.extend([row, column].map(|x| Affine::constant(x).plus_term(batch.len(), 1)));
            view(self, index, batch.iter().cloned().chain([length]).collect())
        })
    }

    /// Sliding windows along `axis`, which now counts them; a new last axis runs over each. They
    /// start `step` cells apart, and each takes `length` cells that are `dilation` apart.
    ///
    /// ```
    /// let windows = raddle::arange(5).windows(0, 3, 2, 1);
    /// assert_eq!(windows.to_vec::<i64>()?, [0, 1, 2, 2, 3, 4]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn windows(
        &self,
        axis: isize,
        length: impl Into<Size>,
        step: usize,
        dilation: usize,
    ) -> Array {
        build("windows", [self], || {
            let axis = resolve(axis, self.ndim())?;
            slide(self, &[Sliding { axis, length: length.into(), step, dilation }])
        })
    }

    /// `N` equal parts along `axis`.
    ///
    /// ```
    /// let [first, _, last] = raddle::arange(6).split(0);
    /// assert_eq!((first + last).to_vec::<i64>()?, [4, 6]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn split<const N: usize>(&self, axis: isize) -> [Array; N] {
        build_several("split", [self], || {
            let parts = self.split_n(N, axis)?;
            Ok(std::array::from_fn(|position| parts[position].clone()))
        })
    }

    /// `count` equal parts along `axis`.
    #[track_caller]
    pub fn split_n(&self, count: usize, axis: isize) -> Result<Vec<Array>> {
        try_build("split_n", [self], || {
            let axis = resolve(axis, self.ndim())?;
            limit_parts(count)?;
            let length = equal_parts(&self.shape()[axis], count, "cells", "parts")?;
            (0..count)
                .map(|position| part(self, axis, &length * position, length.clone()))
                .collect()
        })
    }

    /// The parts along `axis` before, between and after `positions`, which are slice bounds.
    #[track_caller]
    pub fn split_at(&self, positions: impl IntoShape, axis: isize) -> Result<Vec<Array>> {
        try_build("split_at", [self], || {
            let axis = resolve(axis, self.ndim())?;
            let mut bounds = positions.into_shape();
            bounds.insert(0, Size::ZERO);
            bounds.push(self.shape()[axis].clone());
            let between = |pair: &[Size]| self.get_along(axis, (&pair[0]..&pair[1]).into());
            bounds.windows(2).map(between).collect()
        })
    }

    /// The array at each position of `axis`, whose extent must be known.
    #[track_caller]
    pub fn unstack(&self, axis: isize) -> Result<Vec<Array>> {
        try_build("unstack", [self], || {
            let axis = resolve(axis, self.ndim())?;
            let unknown = || Problem::shape(format!("axis {axis} has a run-time extent"));
            let count = self.shape()[axis].known().ok_or_else(unknown)? as usize;
            limit_parts(count)?;
            (0..count).map(|position| self.get_along(axis, position.into())).collect()
        })
    }
}
