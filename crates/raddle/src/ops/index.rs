//! The ways to write an index.

use crate::Array;
use raddle_base::Size;
use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

/// A place along an axis: an integer, a [`Size`] or an integer array with no axes.
#[derive(Clone, Debug)]
pub enum Position {
    /// A number or a run-time size.
    Size(Size),
    /// An integer scalar, which may be traced.
    Array(Array),
}

/// Every `step`th cell from `start` up to `stop`, as in Python: negative bounds count from the end,
/// and bounds beyond the axis are clamped to it. Any Rust range converts to one.
///
/// ```
/// use raddle::{Slice, arange};
///
/// assert_eq!(arange(6).get(Slice::from(1..).step(2)).to_vec::<i64>()?, [1, 3, 5]);
/// assert_eq!(arange(6).get(Slice::new(-2, 0).step(-2)).to_vec::<i64>()?, [4, 2]);
/// # Ok::<(), raddle::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Slice {
    /// The first cell, or `None` for the end that the steps lead away from.
    pub start: Option<Position>,
    /// Where to stop, or `None` to go as far as the axis does.
    pub stop: Option<Position>,
    /// Whether the cell at `stop` is taken too.
    pub inclusive: bool,
    /// How far apart the cells are: negative to go backwards, and never 0.
    pub step: isize,
}

impl Slice {
    /// `start..stop`, where the two may have different types or seem to be in the wrong order.
    pub fn new(start: impl Into<Position>, stop: impl Into<Position>) -> Slice {
        Slice { start: Some(start.into()), stop: Some(stop.into()), ..Slice::from(..) }
    }

    /// The same bounds with another step.
    #[must_use]
    pub fn step(self, step: isize) -> Slice {
        Slice { step, ..self }
    }
}

/// One item of an index; see [`Array::get`]. Integers, sizes, ranges and arrays convert to it.
#[derive(Clone, Debug)]
pub enum Index {
    /// One position of an axis, which is dropped.
    At(Size),
    /// Positions as an integer array, or a bool mask over as many axes as it has.
    Array(Array),
    /// A range of an axis.
    Slice(Slice),
    /// So many cells from a position on, all of which must exist. Unlike a slice, its length does
    /// not depend on the position, and a negative position is an error.
    Window(Position, Size),
    /// A new axis of extent 1.
    NewAxis,
    /// All of each axis that the other items leave.
    Ellipsis,
}

impl Position {
    fn array(&self) -> Option<&Array> {
        if let Position::Array(array) = self { Some(array) } else { None }
    }
}

impl Index {
    /// The arrays that it holds.
    pub(crate) fn arrays(&self) -> impl Iterator<Item = &Array> {
        let arrays = match self {
            Index::Array(array) => [Some(array), None],
            Index::Slice(slice) => [&slice.start, &slice.stop].map(|end| end.as_ref()?.array()),
            Index::Window(start, _) => [start.array(), None],
            Index::At(_) | Index::NewAxis | Index::Ellipsis => [None, None],
        };
        arrays.into_iter().flatten()
    }
}

macro_rules! positions {
    ($position:ident, $index:ident: $($kind:ty),*) => {$(
        impl From<$kind> for Position {
            fn from(value: $kind) -> Position {
                Position::$position(value.into())
            }
        }

        impl From<$kind> for Index {
            fn from(value: $kind) -> Index {
                Index::$index(value.into())
            }
        }
    )*};
}
positions!(Size, At: i32, i64, isize, u32, usize, Size, &Size);
positions!(Array, Array: Array, &Array);

macro_rules! ranges {
    ($([$($bound:ident)?] $kind:ty, $range:pat => $slice:expr;)*) => {$(
        impl<$($bound: Into<Position>)?> From<$kind> for Slice {
            fn from($range: $kind) -> Slice {
                $slice
            }
        }

        impl<$($bound: Into<Position>)?> From<$kind> for Index {
            fn from(range: $kind) -> Index {
                Index::Slice(range.into())
            }
        }
    )*};
}

ranges! {
    [] RangeFull, _ => Slice { start: None, stop: None, inclusive: false, step: 1 };
    [T] Range<T>, range => Slice::new(range.start, range.end);
    [T] RangeFrom<T>, range => Slice { start: Some(range.start.into()), ..Slice::from(..) };
    [T] RangeTo<T>, range => Slice { stop: Some(range.end.into()), ..Slice::from(..) };
    [T] RangeToInclusive<T>, range => Slice { inclusive: true, ..Slice::from(..range.end) };
    [T] RangeInclusive<T>, range => {
        let (start, stop) = range.into_inner();
        Slice { inclusive: true, ..Slice::new(start, stop) }
    };
}

impl From<Slice> for Index {
    fn from(slice: Slice) -> Index {
        Index::Slice(slice)
    }
}

/// A whole index: one item, a tuple of items, or a vector of [`Index`].
pub trait IntoIndex {
    /// The items.
    fn into_index(self) -> Vec<Index>;
}

impl<T: Into<Index>> IntoIndex for T {
    fn into_index(self) -> Vec<Index> {
        vec![self.into()]
    }
}

impl IntoIndex for Vec<Index> {
    fn into_index(self) -> Vec<Index> {
        self
    }
}

macro_rules! tuples {
    ($(($($kind:ident $position:tt),*))*) => {$(
        impl<$($kind: Into<Index>),*> IntoIndex for ($($kind,)*) {
            fn into_index(self) -> Vec<Index> {
                vec![$(self.$position.into()),*]
            }
        }
    )*};
}

tuples! {
    ()
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}
