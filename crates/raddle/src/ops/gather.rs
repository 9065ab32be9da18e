//! Indexing along one axis.

use super::axes::resolve;
use super::bounds::checked_indices;
use super::promote::{cast, require_integer};
use super::shapes::{broadcast, common_shape, counting_type, iota, user_count};
use super::views::move_axes;
use super::{Checked, apply};
use crate::Array;
use crate::engine::record::{Problem, build};
use raddle_base::{Affine, DType, Shape, Size};
use raddle_graph::Op;

/// The cells of `axis` at `positions`, which are `i64` and in range.
pub fn gather_along(x: &Array, axis: usize, positions: &Array) -> Checked {
    let gathered = apply(Op::Gather, &[&move_axes(x, axis, 1, 0)?, positions])?;
    move_axes(&gathered, 0, positions.ndim(), axis)
}

/// As [`gather_along`], where each line along `axis` has positions of its own.
pub fn gather_lines(x: &Array, axis: usize, positions: &Array) -> Checked {
    let along = |other| match other == axis {
        true => Ok(positions.clone()),
        false => iota(Affine::variable(other), positions.shape()),
    };
    let indices: Vec<_> = (0..x.ndim()).map(along).collect::<Checked<_>>()?;
    apply(Op::Gather, &[x].into_iter().chain(&indices).collect::<Vec<_>>())
}

/// Whether each of `labels` is each of the numbers below `classes`, along a new last axis. The
/// labels must fit the type that counts the classes.
pub fn matches_class(labels: &Array, classes: Size) -> Checked {
    let dtype = counting_type(&classes);
    let classes = cast(&iota(Affine::variable(0), &[classes])?, dtype)?;
    cast(labels, dtype)?.expand_dims(-1).equal(classes).checked()
}

impl Array {
    /// The cells of `axis` at the integers `indices`, whose axes take its place.
    #[track_caller]
    pub fn take(&self, indices: impl Into<Array>, axis: isize) -> Array {
        let indices = indices.into();
        build("take", [self, &indices], || {
            require_integer(indices.dtype(), "indices")?;
            self.get_along(resolve(axis, self.ndim())?, (&indices).into())
        })
    }

    /// From each line along `axis`, the cells at the same line of `indices`. The two arrays have as
    /// many axes, and their other extents broadcast.
    ///
    /// ```
    /// let x = raddle::Array::from_slice(&[1, 7, 9, 3], [2, 2]);
    /// assert_eq!(x.take_along_axis(x.argmax(raddle::Keep(1)), 1).to_vec::<i32>()?, [7, 9]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn take_along_axis(&self, indices: impl Into<Array>, axis: isize) -> Array {
        let indices = indices.into();
        build("take_along_axis", [self, &indices], || {
            let axis = resolve(axis, self.ndim())?;
            let (own, given) = (self.shape(), indices.shape());
            if own.len() != given.len() {
                let message = format!("the indices {given:?} and the array {own:?} differ in rank");
                return Err(Problem::shape(message));
            }
            let mut lines = Shape::from(own);
            lines[axis] = Size::ONE;
            let mut shape = common_shape(&lines, given)?;
            let positions = checked_indices(&indices, axis, &own[axis], &Size::product(&shape))?;
            let positions = broadcast(&positions, &shape)?;
            shape[axis] = own[axis].clone();
            gather_lines(&broadcast(self, &shape)?, axis, &positions)
        })
    }

    /// For each integer, a new last axis of `classes` cells with 1 at that position and 0 elsewhere.
    /// An integer outside `0..classes` gives only zeros.
    #[track_caller]
    pub fn one_hot(&self, classes: impl Into<Size>, dtype: DType) -> Array {
        build("one_hot", [self], || {
            require_integer(self.dtype(), "labels")?;
            let classes = user_count(classes, 0, "the number of classes")?;
            cast(&matches_class(&cast(self, DType::I64)?.clip(-1, &classes), classes)?, dtype)
        })
    }
}
