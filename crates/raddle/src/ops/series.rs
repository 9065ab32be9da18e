//! Sums and products in a chosen type, and differences.

use super::Checked;
use super::axes::{IntoAxes, resolve};
use super::reduce::{combiner_for, scan, summable};
use super::shapes::{greatest, part};
use crate::Array;
use crate::engine::record::build;
use crate::engine::sizes;
use raddle_base::{Combiner, DType, Size};

/// Runs a sum or product of `x` in `dtype`. Integers go through 64 bits, and wrap to the same result.
fn within(x: &Array, dtype: Option<DType>, combine: impl FnOnce(&Array) -> Array) -> Checked {
    match dtype {
        Some(dtype) => combine(&x.astype(dtype)).astype(dtype),
        None => combine(x),
    }
    .checked()
}

/// A running sum or product in `dtype`, which starts with `initial` if there is one.
fn running(
    x: &Array,
    (axis, combiner): (isize, Combiner),
    dtype: Option<DType>,
    initial: Option<i64>,
) -> Checked {
    let x = dtype.map_or_else(|| summable(x), |dtype| x.astype(dtype).checked())?;
    let running = scan(&x, axis, combiner_for(combiner, x.dtype()))?;
    let Some(initial) = initial else { return Ok(running) };
    let mut widths = vec![(0, 0); running.ndim()];
    widths[resolve(axis, running.ndim())?].0 = 1;
    Ok(running.pad(&widths, initial))
}

fn difference(x: &Array, axis: usize) -> Checked {
    let extent = &x.shape()[axis];
    let start = sizes::clamp(&Size::ONE, &Size::ZERO, extent)?;
    let length = extent - &start;
    let (later, earlier) =
        (part(x, axis, start, length.clone())?, part(x, axis, Size::ZERO, length)?);
    if x.dtype() == DType::Bool { later ^ earlier } else { later - earlier }.checked()
}

impl Array {
    /// As [`Array::sum`], of the elements converted to `dtype`, which the result has too.
    #[track_caller]
    pub fn sum_as(&self, axes: impl IntoAxes, dtype: impl Into<Option<DType>>) -> Array {
        build("sum", [self], || within(self, dtype.into(), |x| x.sum(axes)))
    }

    /// As [`Array::prod`], of the elements converted to `dtype`, which the result has too.
    #[track_caller]
    pub fn prod_as(&self, axes: impl IntoAxes, dtype: impl Into<Option<DType>>) -> Array {
        build("prod", [self], || within(self, dtype.into(), |x| x.prod(axes)))
    }

    /// As [`Array::cumsum`], in `dtype` if one is given, and after a 0 if `include_initial`.
    #[track_caller]
    pub fn cumulative_sum(
        &self,
        axis: isize,
        dtype: Option<DType>,
        include_initial: bool,
    ) -> Array {
        build("cumulative_sum", [self], || {
            running(self, (axis, Combiner::Add), dtype, include_initial.then_some(0))
        })
    }

    /// As [`Array::cumprod`], in `dtype` if one is given, and after a 1 if `include_initial`.
    #[track_caller]
    pub fn cumulative_prod(
        &self,
        axis: isize,
        dtype: Option<DType>,
        include_initial: bool,
    ) -> Array {
        build("cumulative_prod", [self], || {
            running(self, (axis, Combiner::Multiply), dtype, include_initial.then_some(1))
        })
    }

    /// The sum of each [`Array::diagonal`].
    #[track_caller]
    pub fn trace(&self, offset: isize) -> Array {
        self.trace_as(offset, None)
    }

    /// As [`Array::trace`], summed as by [`Array::sum_as`].
    #[track_caller]
    pub fn trace_as(&self, offset: isize, dtype: impl Into<Option<DType>>) -> Array {
        build("trace", [self], || Ok(self.diagonal(offset).sum_as(-1, dtype)))
    }

    /// Each cell along `axis` less the one before it, `order` times over. For bools, whether the two
    /// differ.
    ///
    /// ```
    /// assert_eq!(raddle::arange(5).square().diff(2, 0).to_vec::<i64>()?, [2, 2, 2]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn diff(&self, order: usize, axis: isize) -> Array {
        build("diff", [self], || {
            let axis = resolve(axis, self.ndim())?;
            let order = order.min(greatest(&self.shape()[axis]) as usize);
            (0..order).try_fold(self.clone(), |x, _| difference(&x, axis))
        })
    }
}
