//! Arrays put together from others, or from copies of themselves.

use super::axes::resolve;
use super::gather::gather_along;
use super::promote::{convert, result_type};
use super::shapes::{agree, broadcast, iota, part, require_at_most, spread, stepped_part};
use super::shapes::{user_count, user_shape, user_size, with_extents};
use super::{Checked, apply};
use crate::engine::record::{Problem, build};
use crate::engine::sizes;
use crate::{Array, IntoShape};
use raddle_base::{Affine, Shape, Size};
use raddle_graph::Op;
use std::borrow::Borrow;

/// `parts` in one type and with the same extents, except along `free`.
fn alike(parts: &[&Array], free: Option<usize>) -> Checked<Vec<Array>> {
    let first = parts[0].shape();
    let mut shape = Shape::from(first);
    for part in parts {
        let mismatch = || format!("the shapes {first:?} and {:?} do not join", part.shape());
        if part.ndim() != shape.len() {
            return Err(Problem::shape(format!("{}: their ranks differ", mismatch())));
        }
        for axis in (0..shape.len()).filter(|&axis| Some(axis) != free) {
            let template = || format!("{}: axis {axis} has {{0}} and {{1}}", mismatch());
            shape[axis] = agree(&shape[axis], &part.shape()[axis], template)?;
        }
    }
    let dtype = result_type(parts.iter().copied());
    let conform = |part: &&Array| {
        free.inspect(|&axis| shape[axis] = part.shape()[axis].clone());
        with_extents(&convert(part, dtype)?, shape.clone())
    };
    parts.iter().map(conform).collect()
}

/// Concatenates parts that are [`alike`].
fn join(parts: &[Array], axis: usize) -> Checked {
    match &parts.iter().filter(|part| part.shape()[axis] != 0).collect::<Vec<_>>()[..] {
        [] => Ok(parts[0].clone()),
        &[only] => Ok(only.clone()),
        parts => apply(Op::Concatenate { axis }, parts),
    }
}

fn rank_of_first(parts: &[&Array]) -> Checked<usize> {
    parts.first().map(|first| first.ndim()).ok_or_else(|| Problem::value("there are no arrays"))
}

/// The arrays one after another along `axis`. Their other extents must agree.
///
/// ```
/// let (x, y) = (raddle::arange(2), raddle::arange(3));
/// assert_eq!(raddle::concatenate(&[&x, &y], 0).to_vec::<i64>()?, [0, 1, 0, 1, 2]);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn concatenate(arrays: &[impl Borrow<Array>], axis: isize) -> Array {
    let parts: Vec<_> = arrays.iter().map(Borrow::borrow).collect();
    build("concatenate", parts.iter().copied(), || {
        let axis = resolve(axis, rank_of_first(&parts)?)?;
        join(&alike(&parts, Some(axis))?, axis)
    })
}

/// Arrays of one shape side by side along a new axis, which is `axis` of the result.
#[track_caller]
pub fn stack(arrays: &[impl Borrow<Array>], axis: isize) -> Array {
    let parts: Vec<_> = arrays.iter().map(Borrow::borrow).collect();
    build("stack", parts.iter().copied(), || {
        let axis = resolve(axis, rank_of_first(&parts)? + 1)?;
        let parts = alike(&parts, None)?.into_iter().map(|part| part.expand_dims(axis).checked());
        join(&parts.collect::<Checked<Vec<_>>>()?, axis)
    })
}

/// What [`Array::pad`] puts in the new cells. A scalar converts to a `Constant`.
#[derive(Clone, Debug)]
pub enum Padding {
    /// One value.
    Constant(Array),
    /// The nearest cell: `a a | a b c | c c`.
    Edge,
    /// The mirror image about the nearest cell: `c b | a b c | b a`.
    Reflect,
    /// The cells of the far end: `b c | a b c | a b`.
    Wrap,
}

impl<T: Into<Array>> From<T> for Padding {
    fn from(value: T) -> Padding {
        Padding::Constant(value.into())
    }
}

/// Pads one axis with its own cells.
fn extend(x: &Array, axis: usize, [before, after]: &[Size; 2], padding: &Padding) -> Checked {
    if *before == 0 && *after == 0 {
        return Ok(x.clone());
    }
    let extent = &x.shape()[axis];
    require_at_most(&Size::ONE, extent, || format!("axis {axis} has no cells to pad with"))?;
    let within = |room: &Size| sizes::at_most(before, room) && sizes::at_most(after, room);
    let places = || iota(Affine::constant(-before).plus_term(0, 1), &[before + extent + after]);
    let (starts, step) = match padding {
        Padding::Wrap if within(extent) => ([extent - before, Size::ZERO], 1),
        Padding::Reflect if within(&(extent - 1)) => ([before.clone(), extent - 2], -1),
        Padding::Wrap => return gather_along(x, axis, &(places()? % extent)),
        Padding::Reflect => {
            let period = Array::from(extent * 2 - 2);
            let phase = places()? % &period;
            return gather_along(x, axis, &phase.minimum(period - &phase));
        }
        Padding::Edge | Padding::Constant(_) => ([Size::ZERO, extent - 1], 0),
    };
    let [first, last] = starts;
    let first = stepped_part(x, axis, first, step, before.clone())?;
    join(&[first, x.clone(), stepped_part(x, axis, last, step, after.clone())?], axis)
}

/// Merges `count` copies into `axis`: of each cell if `cellwise`, and otherwise of the whole axis.
fn copies(x: &Array, axis: usize, count: Size, cellwise: bool) -> Checked {
    let count = user_count(count, 0, "the number of copies")?;
    if count == 1 {
        return Ok(x.clone());
    }
    let (mut apart, mut merged) = (Shape::from(x.shape()), Shape::from(x.shape()));
    let added = axis + usize::from(cellwise);
    merged[axis] = &merged[axis] * &count;
    apart.insert(added, count);
    let kept = (0..=x.ndim()).filter(|&position| position != added);
    spread(x, kept, user_shape(apart)?)?.reshape(merged).checked()
}

impl Array {
    /// The array with new cells before and after each axis. `widths` has a pair for each axis, or
    /// one for all.
    ///
    /// ```
    /// use raddle::{Padding, arange};
    ///
    /// assert_eq!(arange(3).pad(&[(1, 2)], 9).to_vec::<i64>()?, [9, 0, 1, 2, 9, 9]);
    /// assert_eq!(arange(3).pad(&[(1, 2)], Padding::Reflect).to_vec::<i64>()?, [1, 0, 1, 2, 1, 0]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn pad<W: Into<Size> + Clone>(
        &self,
        widths: &[(W, W)],
        padding: impl Into<Padding>,
    ) -> Array {
        let padding = padding.into();
        let value = if let Padding::Constant(value) = &padding { Some(value) } else { None };
        build("pad", [self].into_iter().chain(value), || {
            if widths.len() != 1 && widths.len() != self.ndim() {
                let (count, shape) = (widths.len(), self.shape());
                return Err(Problem::shape(format!(
                    "{count} pairs of widths do not fit {shape:?}"
                )));
            }
            let width = |width: &W| user_count(width.clone(), 0, "a width");
            let pairs = widths.iter().cycle().take(self.ndim());
            let widths: Vec<_> =
                pairs.map(|pair| Ok([width(&pair.0)?, width(&pair.1)?])).collect::<Checked<_>>()?;
            let padded = self.shape().iter().zip(&widths).map(|(x, pair)| x + &pair[0] + &pair[1]);
            let shape = user_shape(padded.collect())?;
            let mut axes = widths.iter().enumerate();
            match value {
                None => {
                    axes.try_fold(self.clone(), |x, (axis, pair)| extend(&x, axis, pair, &padding))
                }
                Some(_) if self.shape() == &shape[..] => Ok(self.clone()),
                Some(value) => {
                    let base = broadcast(&convert(value, self.dtype())?, &shape)?;
                    let index =
                        axes.map(|(axis, pair)| Affine::constant(&pair[0]).plus_term(axis, 1));
                    apply(Op::Update { index: index.collect(), add: false }, &[&base, self])
                }
            }
        })
    }

    /// The array with its cells moved `shift` places along `axis`. Those that leave at one end come
    /// back at the other.
    #[track_caller]
    pub fn roll(&self, shift: impl Into<Size>, axis: isize) -> Array {
        build("roll", [self], || {
            let axis = resolve(axis, self.ndim())?;
            let extent = &self.shape()[axis];
            let shift = (Array::from(user_size(shift)?) % extent).checked()?;
            let shift = sizes::atom(&shift, Size::ZERO, extent.clone())?;
            let rest = extent - &shift;
            join(
                &[part(self, axis, rest.clone(), shift)?, part(self, axis, Size::ZERO, rest)?],
                axis,
            )
        })
    }

    /// The whole array repeated `counts[i]` times along each of its last axes. More counts than axes
    /// add leading axes.
    #[track_caller]
    pub fn tile(&self, counts: impl IntoShape) -> Array {
        build("tile", [self], || {
            let counts = counts.into_shape();
            let added = counts.len().saturating_sub(self.ndim());
            let x = self.expand_dims((0..added).collect::<Vec<_>>()).checked()?;
            let mut axes = (x.ndim() - counts.len()..).zip(counts);
            axes.try_fold(x, |x, (axis, count)| copies(&x, axis, count, false))
        })
    }

    /// Each cell repeated `count` times in a row along `axis`.
    #[track_caller]
    pub fn repeat(&self, count: impl Into<Size>, axis: isize) -> Array {
        build("repeat", [self], || copies(self, resolve(axis, self.ndim())?, count.into(), true))
    }
}
