//! The ways to name axes.

use super::Checked;
use crate::engine::record::Problem;
use raddle_graph::Axes;
use smallvec::SmallVec;
use std::ops::RangeFull;

/// Some axes: `..` for all, one integer, or an array, slice or vector of them. Negative ones count
/// from the end, and `None` is all. A reduction also takes them inside [`Keep`].
pub trait IntoAxes {
    /// The axes, not yet checked against an array.
    fn into_axes(self) -> AxisList;
}

/// Axes as the user named them. A binding that learns them at run time fills this in itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AxisList {
    /// The axes, or `None` for all.
    pub axes: Option<Vec<isize>>,
    /// Whether a reduction keeps them, with extent 1.
    pub keep: bool,
}

/// Axes that a reduction keeps, with extent 1, so that its result broadcasts against its input.
#[derive(Clone, Copy, Debug)]
pub struct Keep<A>(pub A);

/// An integer that can name an axis.
pub trait Axis: Copy {
    /// The axis. One beyond `isize` saturates, and so is out of range.
    fn into_axis(self) -> isize;
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Axis for $integer {
            fn into_axis(self) -> isize {
                isize::try_from(self).unwrap_or(isize::MAX)
            }
        }

        impl IntoAxes for $integer {
            fn into_axes(self) -> AxisList {
                [self].into_axes()
            }
        }
    )*};
}
integers!(i32, i64, isize, usize);

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        impl<T: Axis, $($generics)*> IntoAxes for $list {
            fn into_axes(self) -> AxisList {
                AxisList { axes: Some(self.iter().map(|x| x.into_axis()).collect()), keep: false }
            }
        }
    )*};
}
lists!([const N: usize] [T; N], [const N: usize] &[T; N], [] &[T], [] Vec<T>, [] &Vec<T>);

impl IntoAxes for RangeFull {
    fn into_axes(self) -> AxisList {
        AxisList::default()
    }
}

impl IntoAxes for AxisList {
    fn into_axes(self) -> AxisList {
        self
    }
}

impl<A: IntoAxes> IntoAxes for Option<A> {
    fn into_axes(self) -> AxisList {
        self.map(A::into_axes).unwrap_or_default()
    }
}

impl<A: IntoAxes> IntoAxes for Keep<A> {
    fn into_axes(self) -> AxisList {
        AxisList { keep: true, ..self.0.into_axes() }
    }
}

/// The position of `axis` among `rank` axes.
pub fn resolve(axis: isize, rank: usize) -> Checked<usize> {
    match if axis < 0 { axis + rank as isize } else { axis } as usize {
        position if position < rank => Ok(position),
        _ => Err(Problem::shape(format!("there is no axis {axis} in an array of rank {rank}"))),
    }
}

impl AxisList {
    /// The positions among `rank` axes, in the order given. None may come twice.
    pub(crate) fn ordered(&self, rank: usize) -> Checked<SmallVec<usize, 8>> {
        let Some(axes) = &self.axes else { return Ok((0..rank).collect()) };
        let mut positions = SmallVec::new();
        for &axis in axes {
            let position = resolve(axis, rank)?;
            if positions.contains(&position) {
                return Err(Problem::shape(format!("{axes:?} names axis {position} twice")));
            }
            positions.push(position);
        }
        Ok(positions)
    }

    /// The positions among the `rank` axes of an array, as a set.
    pub(crate) fn set(&self, rank: usize) -> Checked<Axes> {
        Ok(self.ordered(rank)?.into_iter().collect())
    }
}
