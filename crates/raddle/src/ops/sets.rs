//! Operations whose result's size depends on the elements, and their relatives.
//!
//! Where the operand's size bounds the result's, a traced operand gives a run-time size. Where
//! nothing does, a second form of the operation takes the size from the caller.

use super::axes::{IntoAxes, resolve};
use super::gather::gather_along;
use super::promote::{cast, require_integer};
use super::reduce::reduce;
use super::search::{Side, gather_clamped, search};
use super::shapes::{
    agree, broadcast, fill, part, positions, require_vector, user_count, user_shape,
};
use super::{Checked, apply, build_several, guard};
use crate::engine::record::{Problem, build, try_build};
use crate::engine::sizes;
use crate::{Array, IntoShape, Tree, zeros};
use raddle_base::{Combiner, DType, ErrorKind, Result, Scalar, Size};
use raddle_graph::Op;
use raddle_runtime::Buffer;

/// The distinct elements of an array; see [`Array::unique_all`]. Positions and counts are `i64`.
#[derive(Clone, Tree)]
pub struct Unique {
    /// The distinct elements in ascending order.
    pub values: Array,
    /// Where each first occurs in the flattened array.
    pub indices: Array,
    /// For each cell of the array, and in its shape, the position of its element in `values`.
    pub inverse_indices: Array,
    /// How often each occurs.
    pub counts: Array,
}

/// The numbers below `count`, which is a valid extent.
fn numbers(count: &Size) -> Checked {
    positions(&[0], std::slice::from_ref(count))
}

/// A vector of `length` zeros with `values` put at `slots`, which are in range.
fn place(values: &Array, slots: &Array, length: Size) -> Checked {
    apply(Op::Scatter(None), &[&fill(0i64.into(), &[length])?, values, slots])
}

/// The row-major positions of the true cells of `mask`.
fn flat_positions(mask: &Array) -> Checked {
    if !mask.is_traced() {
        // Reading the mask makes the count a plain number, even inside a trace.
        let cells = mask.to_bytes()?;
        let count = cells.iter().filter(|&&cell| cell != 0).count();
        let mut buffer = Buffer::zeroed(count * size_of::<i64>()).map_err(Problem::of)?;
        let (slots, _) = buffer.bytes_mut().expect("a new buffer can be written").as_chunks_mut();
        let found = (0i64..).zip(cells.iter()).filter(|&(_, &cell)| cell != 0);
        slots
            .iter_mut()
            .zip(found)
            .for_each(|(slot, (position, _))| *slot = position.to_le_bytes());
        return Ok(
            Array::from_buffer(buffer, DType::I64, count.into_shape())?.settled(mask.place())
        );
    }
    let (mask, length) = (mask.flatten().checked()?, mask.size());
    let count = sizes::atom(&mask.sum(..).checked()?, Size::ZERO, length.clone())?;
    // Each true cell goes to its rank from 1, and the false ones all go to slot 0.
    let slots = (mask.cumsum(0) * &mask).checked()?;
    part(&place(&numbers(&length)?, &slots, length + 1)?, 0, Size::ONE, count)
}

/// For each axis of `mask`, the positions of its true cells. A scalar counts as one cell of one axis.
pub fn true_positions(mask: &Array) -> Checked<Vec<Array>> {
    let (mut rest, mut found) = (flat_positions(mask)?, Vec::new());
    for extent in mask.shape().iter().skip(1).rev() {
        found.push((&rest % extent).checked()?);
        rest = rest.floor_divide(extent).checked()?;
    }
    Ok(found.into_iter().chain([rest]).rev().collect())
}

fn unique(x: &Array) -> Checked<[Array; 4]> {
    let (flat, length) = (x.flatten().checked()?, x.size());
    let order = grouping_order(&flat)?;
    let (sorted, ranks) = (gather_along(&flat, 0, &order)?, numbers(&length)?);
    let previous = gather_along(&sorted, 0, &(&ranks - 1).maximum(0).checked()?)?;
    let is_first = (ranks.equal(0) | sorted.not_equal(previous)).checked()?;
    let starts = flat_positions(&is_first)?;
    let indices = gather_along(&order, 0, &starts)?;
    let inverse = place(&(is_first.cumsum(0) - 1).checked()?, &order, length.clone())?;
    let counts = starts.pad(&[(0, 1)], &length).diff(1, 0);
    Ok([gather_along(&flat, 0, &indices)?, indices, inverse.reshape(x.shape()), counts])
}

/// Folds the integers `x`, which decide a size, on the host. `other` names the form to use instead
/// if they are traced.
fn read_size(x: &Array, other: &str, combine: fn(i128, i128) -> i128) -> Checked<i64> {
    if x.is_traced() {
        let message = format!(
            "traced values put no bound on the result's size; give the size to `{other}`, \
             or compute this outside the transform"
        );
        return Err(Problem::Fresh(ErrorKind::Trace, message));
    }
    let read = |cell| Scalar::read(x.dtype(), cell).to_integer().max(0);
    let bytes = x.to_bytes()?;
    let size = bytes.chunks_exact(x.dtype().bytes()).map(read).fold(0, combine);
    Ok(size.min(i128::from(i64::MAX / 2)) as i64)
}

fn repeat_each(x: &Array, counts: &Array, axis: isize, total: Option<Size>) -> Checked {
    require_integer(counts.dtype(), "counts")?;
    let axis = resolve(axis, x.ndim())?;
    let extent = &x.shape()[axis];
    let each = broadcast(&cast(counts, DType::I64)?, std::slice::from_ref(extent))?;
    let total = match total {
        Some(total) => total,
        None => {
            let sum = read_size(counts, "repeat_each_to", |sum, count| sum + count)?;
            if counts.size() == 1 { extent * sum } else { sum.into() }
        }
    };
    let total = user_shape(total.into_shape())?.remove(0);
    let least = reduce(&each, [0].into_iter().collect(), Combiner::Minimum)?;
    let template = "the count {0} is negative".into();
    sizes::require(&least.greater_equal(0), ErrorKind::Value, template, [&least, &least])?;
    let (sum, wanted) = (each.sum(..).checked()?, Array::from(&total));
    let template = "the counts add up to {0}, not {1}".into();
    sizes::require(&sum.equal(&wanted), ErrorKind::Value, template, [&sum, &wanted])?;
    // The last running sum is the total, so every result cell finds a cell of the axis, unless the
    // sums have wrapped.
    let sources = search(&each.cumsum(0).checked()?, &numbers(&total)?, Side::Right)?;
    gather_along(x, axis, &sources.minimum(extent - 1).checked()?)
}

fn bincount(x: &Array, weights: Option<&Array>, length: Size) -> Checked {
    require_vector(x, "the values")?;
    require_integer(x.dtype(), "the values")?;
    let bound = Array::from(&length).checked()?;
    let holds = (x.greater_equal(0) & x.less(&bound)).checked()?;
    let template = "the value {0} is not within 0..{1}".into();
    let bins = guard(x, &holds, &bound, ErrorKind::Value, template)?;
    let Some(weights) = weights else { return Ok(zeros(length, DType::I64).at(bins).add(1)) };
    require_vector(weights, "the weights")?;
    agree(&x.size(), &weights.size(), || "{0} values have {1} weights".into())?;
    Ok(zeros(length, weights.dtype().promote(DType::F64)).at(bins).add(weights))
}

/// The positions that stably sort a vector. Complex numbers go by their real parts first.
fn grouping_order(x: &Array) -> Checked {
    if !x.dtype().is_complex() {
        return x.argsort(0).checked();
    }
    let order = x.imag().argsort(0).checked()?;
    gather_along(&order, 0, &gather_along(&x.real(), 0, &order)?.argsort(0).checked()?)
}

impl Array {
    /// For each axis, the `i64` positions of the elements that are not zero, in row-major order. If
    /// the array is traced, their number is a run-time size.
    ///
    /// ```
    /// let found = raddle::Array::from_slice(&[0, 7, 5, 0], [2, 2]).nonzero()?;
    /// assert_eq!([found[0].to_vec::<i64>()?, found[1].to_vec::<i64>()?], [[0, 1], [1, 0]]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn nonzero(&self) -> Result<Vec<Array>> {
        try_build("nonzero", [self], || match self.ndim() {
            0 => Err(Problem::shape("a scalar has no positions")),
            _ => true_positions(&cast(self, DType::Bool)?),
        })
    }

    /// How many elements over `axes` are not zero, as `i64`.
    #[track_caller]
    pub fn count_nonzero(&self, axes: impl IntoAxes) -> Array {
        build("count_nonzero", [self], || Ok(self.astype(DType::Bool).sum(axes)))
    }

    /// The distinct elements, where they are and how often they occur. Every NaN is distinct, and
    /// the two zeros are not. Under a transform their number is a run-time size.
    ///
    /// ```
    /// let unique = raddle::Array::from_slice(&[7, 2, 7], [3]).unique_all();
    /// assert_eq!(unique.values.to_vec::<i32>()?, [2, 7]);
    /// assert_eq!(unique.counts.to_vec::<i64>()?, [1, 2]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn unique_all(&self) -> Unique {
        let [values, indices, inverse_indices, counts] =
            build_several("unique", [self], || unique(self));
        Unique { values, indices, inverse_indices, counts }
    }

    /// The `values` of [`Array::unique_all`].
    #[track_caller]
    pub fn unique_values(&self) -> Array {
        self.unique_all().values
    }

    /// The `values` and `counts` of [`Array::unique_all`].
    #[track_caller]
    pub fn unique_counts(&self) -> (Array, Array) {
        let Unique { values, counts, .. } = self.unique_all();
        (values, counts)
    }

    /// The `values` and `inverse_indices` of [`Array::unique_all`].
    #[track_caller]
    pub fn unique_inverse(&self) -> (Array, Array) {
        let Unique { values, inverse_indices, .. } = self.unique_all();
        (values, inverse_indices)
    }

    /// Whether each element equals one of `candidates`. NaN equals none.
    #[track_caller]
    pub fn isin(&self, candidates: impl Into<Array>) -> Array {
        let candidates = candidates.into();
        build("isin", [self, &candidates], || {
            if candidates.ndim() == 0 {
                return Ok(self.equal(&candidates));
            }
            let flat = candidates.flatten().checked()?;
            let sorted = gather_along(&flat, 0, &grouping_order(&flat)?)?;
            let position = search(&sorted, self, Side::Left)?;
            Ok(position.less(sorted.size()) & gather_clamped(&sorted, &position)?.equal(self))
        })
    }

    /// Each cell along `axis` repeated as often as its own count says; one count serves all. The
    /// counts decide the length, so for traced ones use [`Array::repeat_each_to`].
    ///
    /// ```
    /// let counts = raddle::Array::from_slice(&[2, 0, 1], [3]);
    /// assert_eq!(raddle::arange(3).repeat_each(&counts, 0).to_vec::<i64>()?, [0, 0, 2]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn repeat_each(&self, counts: &Array, axis: isize) -> Array {
        build("repeat_each", [self, counts], || repeat_each(self, counts, axis, None))
    }

    /// As [`Array::repeat_each`], for counts that must add up to `total`. That may be a run-time
    /// size, such as `counts.sum(..).to_size_in(0..=1000)?`.
    #[track_caller]
    pub fn repeat_each_to(&self, counts: &Array, axis: isize, total: impl Into<Size>) -> Array {
        let total = Some(total.into());
        build("repeat_each_to", [self, counts], || repeat_each(self, counts, axis, total))
    }

    /// How often each number from 0 to the greatest occurs in this vector of integers, as `i64`, or
    /// the sum of its `weights`, as `f64`. The result has at least `least_length` cells. The
    /// elements decide its length, so for traced ones use [`Array::bincount_to`].
    #[track_caller]
    pub fn bincount(&self, weights: Option<&Array>, least_length: usize) -> Array {
        build("bincount", [self].into_iter().chain(weights), || {
            require_integer(self.dtype(), "the values")?;
            let needed = read_size(self, "bincount_to", |length, value| length.max(value + 1))?;
            bincount(self, weights, least_length.max(needed as usize).into())
        })
    }

    /// As [`Array::bincount`], with exactly `length` cells. An element beyond them is an error.
    #[track_caller]
    pub fn bincount_to(&self, weights: Option<&Array>, length: impl Into<Size>) -> Array {
        build("bincount_to", [self].into_iter().chain(weights), || {
            bincount(self, weights, user_count(length, 0, "the length")?)
        })
    }
}
