//! Binary search, and the interpolation that rests on it.

use super::Checked;
use super::bounds::checked_indices;
use super::gather::gather_along;
use super::promote::{cast, convert, inexact_type, result_type};
use super::shapes::{agree, constant_like, fill, greatest, require_at_most};
use super::shapes::{require_vector, with_extents};
use crate::engine::complex::require_real;
use crate::engine::record::build;
use crate::engine::sizes;
use crate::{Array, Size, select};

/// Where [`Array::searchsorted`] puts a value among the elements that equal it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Side {
    /// Before them.
    #[default]
    Left,
    /// After them.
    Right,
}

/// Whether `x` comes before `y` in the order of [`Array::sort`], or part by part if complex.
fn precedes(x: &Array, y: &Array) -> Array {
    if result_type([x, y]).is_complex() {
        let (first, second) = (x.real(), y.real());
        return precedes(&first, &second) | first.equal(second) & precedes(&x.imag(), &y.imag());
    }
    x.less(y) | (y.is_nan() & !x.is_nan())
}

/// The cells of the vector `x` at `positions`, which are not negative. One beyond the end gives
/// some other value, even if there are no cells.
pub fn gather_clamped(x: &Array, positions: &Array) -> Checked {
    let x = match sizes::at_most(&Size::ONE, &x.size()) {
        true => x.clone(),
        false => x.pad(&[(0, 1)], Array::scalar(false)).checked()?,
    };
    gather_along(&x, 0, &positions.minimum(x.size() - 1).checked()?)
}

/// How many cells of the vector `sorted` belong before each of `values`. The search settles one bit
/// of the answer at a time, so every value takes the same steps, and none leaves `0..=length`.
pub fn search(sorted: &Array, values: &Array, side: Side) -> Checked {
    let length = sorted.size();
    let bits = i64::BITS - greatest(&length).leading_zeros();
    (0..bits).rev().try_fold(fill(0i64.into(), values.shape())?, |count, bit| {
        let probe = &count + constant_like(&count, (1i64 << bit) - 1);
        let cell = gather_clamped(sorted, &probe)?;
        let before = match side {
            Side::Left => precedes(&cell, values),
            Side::Right => !precedes(values, &cell),
        };
        select(before & probe.less(&length), &probe + constant_like(&count, 1), &count).checked()
    })
}

fn interpolate(x: &Array, knots: &Array, values: &Array, outside: [Option<Array>; 2]) -> Checked {
    require_vector(knots, "the knots")?;
    require_vector(values, "the values")?;
    let count = agree(&knots.size(), &values.size(), || "{0} knots have {1} values".into())?;
    require_at_most(&Size::ONE, &count, || "there are no knots".into())?;
    let (real, dtype) = (inexact_type([x, knots]), inexact_type([x, knots, values]));
    let (x, knots) = (cast(x, real)?, cast(knots, real)?);
    let values = cast(values, dtype)?;

    let passed = search(&knots, &x, Side::Right)?;
    let ends = [(&passed - 1).maximum(0), passed.clone()];
    let [start, stop] = [gather_clamped(&knots, &ends[0])?, gather_clamped(&knots, &ends[1])?];
    let [low, high] = [gather_clamped(&values, &ends[0])?, gather_clamped(&values, &ends[1])?];
    // Beyond the knots both ends are one knot. Neither branch may then divide by 0, or have an
    // infinite factor, for the derivative's sake.
    let flat = start.equal(&stop) | x.equal(&start) & !(&high - &low).is_finite();
    let fraction = select(&flat, 0, &x - &start) / select(&flat, 1, &stop - &start);
    let line = &low + select(&flat | low.equal(&high), 0, &high - &low) * fraction;
    let mut result = select(x.is_nan(), &x, line);
    for (beyond, value) in [x.less(start), x.greater(stop)].into_iter().zip(outside) {
        if let Some(value) = value {
            result = select(beyond, convert(&value, dtype)?, result);
        }
    }
    cast(&result, dtype)
}

impl Array {
    /// For each of `values`, the `i64` position at which inserting it keeps this vector sorted as by
    /// [`Array::sort`].
    ///
    /// ```
    /// use raddle::{Array, Side, arange};
    ///
    /// let sorted = Array::from_slice(&[0, 2, 2], [3]);
    /// assert_eq!(sorted.searchsorted(arange(4), Side::Left).to_vec::<i64>()?, [0, 1, 1, 3]);
    /// assert_eq!(sorted.searchsorted(arange(4), Side::Right).to_vec::<i64>()?, [1, 1, 3, 3]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn searchsorted(&self, values: impl Into<Array>, side: Side) -> Array {
        let values = values.into();
        build("searchsorted", [self, &values], || {
            require_vector(self, "the sorted array")?;
            require_real(result_type([self, &values]))?;
            search(self, &values, side)
        })
    }

    /// As [`Array::searchsorted`], in a vector that the positions `sorter` put in order.
    #[track_caller]
    pub fn searchsorted_by(&self, values: impl Into<Array>, side: Side, sorter: &Array) -> Array {
        let values = values.into();
        build("searchsorted", [self, &values, sorter], || {
            require_vector(self, "the searched array")?;
            require_vector(sorter, "the sorter")?;
            require_real(result_type([self, &values]))?;
            let template = || "the sorter has {0} positions for {1} cells".into();
            let length = agree(&sorter.size(), &self.size(), template)?;
            let sorter = with_extents(sorter, [length.clone()].into_iter().collect())?;
            let order = checked_indices(&sorter, 0, &self.size(), &length)?;
            search(&gather_along(self, 0, &order)?, &values, side)
        })
    }

    /// At each element, the function that takes `values` at the ascending `knots`, is linear between
    /// them, and is constant beyond them. Integers give `f64`.
    ///
    /// ```
    /// use raddle::Array;
    ///
    /// let (knots, values) = (Array::from_slice(&[1, 3], [2]), Array::from_slice(&[10, 20], [2]));
    /// assert_eq!(raddle::arange(5).interp(&knots, &values).to_vec::<f64>()?, [10., 10., 15., 20., 20.]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn interp(&self, knots: &Array, values: &Array) -> Array {
        self.interp_or(knots, values, None, None)
    }

    /// As [`Array::interp`], with other results for elements `below` or `above` all the knots.
    #[track_caller]
    pub fn interp_or(
        &self,
        knots: &Array,
        values: &Array,
        below: Option<&Array>,
        above: Option<&Array>,
    ) -> Array {
        build("interp", [self, knots, values].into_iter().chain(below).chain(above), || {
            interpolate(self, knots, values, [below.cloned(), above.cloned()])
        })
    }
}
