//! Positions from the user, brought within an axis or refused.

use super::index::{Position, Slice};
use super::promote::{cast, require_integer};
use super::shapes::{greatest, user_count, user_size};
use super::{Checked, guard};
use crate::engine::record::{Problem, build, try_build};
use crate::engine::sizes::{self, at_most};
use crate::{Array, select};
use raddle_base::{Comparison, DType, ErrorKind, Kind, Result, Size};
use std::ops::RangeInclusive;

/// The value of a size, as a weak integer.
impl From<&Size> for Array {
    #[track_caller]
    fn from(size: &Size) -> Array {
        match size.known() {
            Some(value) => value.into(),
            None => build("from", [], || Ok(sizes::to_array(size))),
        }
    }
}

/// The value of a size, as a weak integer.
impl From<Size> for Array {
    #[track_caller]
    fn from(size: Size) -> Array {
        Array::from(&size)
    }
}

/// `position`, counted from the start of an axis where it is negative.
fn wrap(position: &Array, extent: &Size) -> Checked {
    let wide = cast(position, DType::I64)?;
    match position.dtype().kind() {
        Kind::Signed => select(wide.less(0), &wide + extent, &wide).checked(),
        _ => Ok(wide),
    }
}

/// Whether each of the integers `index` is within `extent`, from either end.
fn is_within(index: &Array, extent: &Size) -> Checked {
    // One unsigned comparison tests both ends.
    let (shifted, span) = match index.dtype().kind() {
        Kind::Signed => (cast(index, DType::I64)? + extent, extent * 2),
        _ => (index.clone(), extent.clone()),
    };
    cast(&shifted, DType::U64)?.less(cast(&span.into(), DType::U64)?).checked()
}

fn out_of_range(axis: usize) -> String {
    format!("index {{0}} is out of range for axis {axis} of extent {{1}}")
}

/// The integers `indices` as `i64` positions that are within `extent` whatever their values: reading
/// one that was not fails. `used` is the number of cells that they select.
pub fn checked_indices(indices: &Array, axis: usize, extent: &Size, used: &Size) -> Checked {
    require_integer(indices.dtype(), "indices")?;
    if !at_most(&Size::ONE, extent) {
        // A failed check stands for position 0, which has to exist.
        let (used, extent) = (Array::from(used), Array::from(extent));
        let template = format!("axis {axis} is empty, so no index is in range");
        let holds = used.equal(0) | extent.greater(0);
        sizes::require(&holds, ErrorKind::Index, template, [&used, &extent])?;
    }
    let reach = i64::try_from(indices.dtype().integer_range().1);
    if reach.is_ok_and(|reach| at_most(&reach.into(), &(extent - 1))) {
        return wrap(indices, extent);
    }
    let holds = is_within(indices, extent)?;
    let checked = guard(indices, &holds, &extent.into(), ErrorKind::Index, out_of_range(axis))?;
    if indices.dtype().kind() == Kind::Signed { wrap(&checked, extent) } else { Ok(checked) }
}

/// `position` as a size, if it was computed from sizes.
fn symbolic(position: &Position) -> Position {
    match position {
        Position::Array(array) => {
            sizes::recover(array).map_or_else(|| array.into(), Position::Size)
        }
        size => size.clone(),
    }
}

/// One index as a position within `extent`. It wraps once, and then fails.
pub fn checked_position(index: &Position, axis: usize, extent: &Size) -> Checked<Size> {
    let last = extent - 1;
    let index = match &symbolic(index) {
        Position::Array(index) => index.clone(),
        Position::Size(index) => {
            let candidates = [user_size(index)?, index + extent];
            let is_inside = |x: &Size| at_most(&Size::ZERO, x) && at_most(x, &last);
            match candidates.into_iter().find(is_inside) {
                Some(position) => return Ok(position),
                None => index.into(),
            }
        }
    };
    require_integer(index.dtype(), "indices")?;
    let holds = is_within(&index, extent)?;
    sizes::require(&holds, ErrorKind::Index, out_of_range(axis), [&index, &extent.into()])?;
    if greatest(extent) == 0 {
        return Err(Problem::index(format!("axis {axis} is empty, so no index is in range")));
    }
    sizes::atom(&wrap(&index, extent)?, Size::ZERO, last)
}

/// `position`, which must be within `lower..=upper`. In `template` it is `{0}`, and `upper` is `{1}`.
fn checked_between(
    position: &Position,
    [lower, upper]: [Size; 2],
    kind: ErrorKind,
    template: String,
) -> Checked<Size> {
    let value = match &symbolic(position) {
        Position::Size(size) if at_most(&lower, size) && at_most(size, &upper) => {
            return user_size(size);
        }
        Position::Size(size) => user_size(size)?.into(),
        Position::Array(array) => array.clone(),
    };
    if value.ndim() != 0 || !value.dtype().is_integer() {
        return Err(Problem::dtype(format!("a position is one integer, not {:?}", value.0.kind)));
    }
    let holds = (value.greater_equal(&lower) & value.less_equal(&upper)).checked()?;
    sizes::require(&holds, kind, template, [&value, &Array::from(&upper)])?;
    sizes::atom(&cast(&value, DType::I64)?, lower, upper)
}

/// The start of a window of `length` cells that lies wholly within `extent`.
pub fn checked_window(
    start: &Position,
    length: &Size,
    axis: usize,
    extent: &Size,
) -> Checked<Size> {
    let length = user_count(length, 0, "a window's length")?;
    let template = || format!("{{0}} cells do not fit in axis {axis} of extent {{1}}");
    sizes::require_sizes(Comparison::LessEqual, [&length, extent], ErrorKind::Index, template)?;
    let template =
        format!("a window of {length} cells of axis {axis} starts within 0..={{1}}, not at {{0}}");
    checked_between(start, [Size::ZERO, extent - length], ErrorKind::Index, template)
}

/// A slice's bound counted from the start of the axis, and not yet clamped.
fn slice_bound(bound: &Position, extent: &Size) -> Checked<Size> {
    let bound = match bound {
        Position::Size(size) => user_size(size)?,
        Position::Array(array) => sizes::from_array(array)?,
    };
    if at_most(&Size::ZERO, &bound) {
        Ok(bound)
    } else if greatest(&bound) < 0 {
        Ok(bound + extent)
    } else {
        let (lower, upper) = (-greatest(&-&bound), greatest(&bound).max(greatest(extent)));
        sizes::atom(&wrap(&bound.into(), extent)?, lower.into(), upper.into())
    }
}

/// The first position, the step and the length of `slice` on an axis of `extent`.
pub fn checked_slice(slice: &Slice, extent: &Size) -> Checked<(Size, i64, Size)> {
    let direction = slice.step.signum() as i64;
    if direction == 0 {
        return Err(Problem::value("a slice's step cannot be 0"));
    }
    // A longer stride than the axis is never taken, and could overflow in an address.
    let stride = slice.step.unsigned_abs().min(greatest(extent).max(1) as usize) as i64;
    let (low, high) = match direction {
        1 => (Size::ZERO, extent.clone()),
        _ => (Size::from(-1), extent - 1),
    };
    let start = match &slice.start {
        Some(start) => sizes::clamp(&slice_bound(start, extent)?, &low, &high)?,
        None => if direction > 0 { &low } else { &high }.clone(),
    };
    let stop = slice.stop.as_ref().map(|stop| slice_bound(stop, extent)).transpose()?;
    let mut distance = match stop.map(|stop| stop + direction * i64::from(slice.inclusive)) {
        Some(stop) if direction > 0 => sizes::clamp(&stop, &start, &high)? - &start,
        Some(stop) => &start - sizes::clamp(&stop, &low, &start)?,
        None if direction > 0 => high - &start,
        None => &start - low,
    };
    // However it is clamped, a window is no longer than it was written, and needs no more room.
    let written = match [&slice.start, &slice.stop].map(|end| end.as_ref().map(symbolic)) {
        [Some(Position::Size(first)), Some(Position::Size(last))] => (last - first).known(),
        [Some(Position::Array(first)), Some(Position::Array(last))] => {
            sizes::step_between(&first, &last)
        }
        _ => None,
    };
    if let Some(written) = written
        .filter(|x| direction > 0 && !slice.inclusive && (0..greatest(&distance)).contains(x))
    {
        distance =
            sizes::atom(&sizes::to_array(&distance).minimum(written), Size::ZERO, written.into())?;
    }
    Ok((start, stride * direction, sizes::floor_divide(&(distance + (stride - 1)), stride)?))
}

impl Array {
    /// This integer scalar as a [`Size`]: a run-time one if it is traced, and otherwise its value.
    /// Buffers are as large as their shapes can be, so an extent needs [`Array::to_size_in`].
    #[track_caller]
    pub fn to_size(&self) -> Result<Size> {
        try_build("to_size", [self], || sizes::from_array(self))
    }

    /// As [`Array::to_size`], with a range that every call checks. The range bounds buffers, and
    /// lets indexing do without clamps and checks.
    ///
    /// ```
    /// use raddle::{Array, arange, jit};
    ///
    /// let triangle = jit(|n: &Array| match n.to_size_in(0..=100) {
    ///     Ok(n) => arange(n + 1).sum(..),
    ///     Err(error) => Array::failed(error),
    /// });
    /// assert_eq!(triangle.call(4)?.item::<i64>()?, 10);
    /// assert!(triangle.call(101).is_err());
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn to_size_in(&self, range: RangeInclusive<impl Into<Size>>) -> Result<Size> {
        try_build("to_size_in", [self], || {
            let (lower, upper) = range.into_inner();
            let (lower, upper) = (user_size(lower)?, user_size(upper)?);
            if greatest(&(&upper - &lower)) < 0 {
                return Err(Problem::value(format!("the range {lower}..={upper} is empty")));
            }
            let template = format!("{{0}} is not within the declared range {lower}..={{1}}");
            checked_between(&self.into(), [lower, upper], ErrorKind::Value, template)
        })
    }
}
