//! What rests on order: descending sorts, binary search, and interpolation.

use super::axes::resolve;
use super::bounds::checked_indices;
use super::gather::{gather_along, gather_lines};
use super::promote::{cast, convert, result_type};
use super::shapes::{agree, constant_like, fill, greatest, part, require_at_most, user_count};
use super::shapes::{counting_type, iota, require_vector, with_extents};
use super::views::move_axes;
use super::{Checked, build_several};
use crate::engine::complex::require_real;
use crate::engine::record::build;
use crate::engine::sizes;
use crate::{Array, select};
use raddle_base::{Affine, DType, MAX_RANK, Shape, Size};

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
    let inside = (chosen.astype(DType::I64).expand_dims(-1) * block + crate::arange(block))
        .reshape(with(&[count * block]));
    let rest = iota(Affine::constant(whole).plus_term(last, 1), &with(&[(length - whole).into()]))?;
    let candidates = crate::concatenate(&[inside, rest], -1).checked()?;
    gather_lines(
        &candidates,
        last,
        &greatest_positions(&gather_lines(x, last, &candidates)?, count)?,
    )
}

fn interpolate(x: &Array, knots: &Array, values: &Array, outside: [Option<Array>; 2]) -> Checked {
    require_vector(knots, "the knots")?;
    require_vector(values, "the values")?;
    let count = agree(&knots.size(), &values.size(), || "{0} knots have {1} values".into())?;
    require_at_most(&Size::ONE, &count, || "there are no knots".into())?;
    let inexact =
        |dtype: DType| if dtype.is_integer() || dtype == DType::Bool { DType::F64 } else { dtype };
    let (real, dtype) =
        (inexact(result_type([x, knots])), inexact(result_type([x, knots, values])));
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
