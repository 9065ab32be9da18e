//! Batching: a function of one element applied to many.

use super::loops::{row_of, with_one_length};
use super::staging::{arrays_of, filled, name_of, own, require_settled, staged};
use crate::engine::record::{Problem, site};
use crate::engine::trace::{self, Nesting};
use crate::ops::Checked;
use crate::ops::axes::resolve;
use crate::ops::shapes::{broadcast, require_at_most};
use crate::ops::views::move_axes;
use crate::tree::{failed_like, with_arrays};
use crate::{Array, Tree};
use raddle_base::Size;

/// Which axis of each array of a tree holds the elements, if any: one axis for all, or a list with an
/// entry for each array.
pub trait MappedAxes {
    /// The entries for a tree of `count` arrays.
    fn for_arrays(&self, count: usize) -> Vec<Option<isize>>;
}

impl MappedAxes for isize {
    fn for_arrays(&self, count: usize) -> Vec<Option<isize>> {
        vec![Some(*self); count]
    }
}

impl<const N: usize> MappedAxes for [Option<isize>; N] {
    fn for_arrays(&self, _: usize) -> Vec<Option<isize>> {
        self.to_vec()
    }
}

impl MappedAxes for Vec<Option<isize>> {
    fn for_arrays(&self, _: usize) -> Vec<Option<isize>> {
        self.clone()
    }
}

fn entries(axes: &impl MappedAxes, count: usize, name: &str) -> Checked<Vec<Option<isize>>> {
    let entries = axes.for_arrays(count);
    let misfit = Problem::value(format!("{name} has {} entries for {count} arrays", entries.len()));
    (entries.len() == count).then_some(entries).ok_or(misfit)
}

/// The number of elements, and each array with its elements first unless it is shared by all.
fn batches(input: &impl Tree, in_axes: &impl MappedAxes) -> Checked<(Size, Vec<Option<Array>>)> {
    let arrays = arrays_of(input)?;
    let front = |(array, axis): (&Array, Option<isize>)| {
        axis.map(|x| move_axes(array, resolve(x, array.ndim())?, 1, 0)).transpose()
    };
    let mapped = arrays.iter().zip(entries(in_axes, arrays.len(), "`in_axes`")?).map(front);
    with_one_length(&mapped.collect::<Checked<Vec<_>>>()?, None)
}

/// Applies `function` to each row of its input's arrays, and stacks the results. It is traced once, on one
/// row, and may do anything: each row takes its own branches and makes its own number of trips. What the
/// rows share, it captures.
///
/// ```
/// use raddle::{Array, vmap, while_loop};
///
/// let halvings = vmap(|x: &Array| {
///     let start = (x.clone(), Array::scalar(0));
///     while_loop(|(x, _)| x.greater(1), |(x, count)| (x / 2, count + 1), start).1
/// });
/// assert_eq!(halvings(&Array::from_slice(&[1.0, 8.0, 100.0], [3])).to_vec::<i32>()?, [0, 3, 7]);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn vmap<T: Tree, R: Tree>(function: impl Fn(&T) -> R) -> impl Fn(&T) -> R {
    vmap_axes(function, 0, 0)
}

/// As [`vmap`], along any axes. An input without one is shared by all elements, and a result without one
/// must be the same for all.
///
/// ```
/// use raddle::{Array, arange, vmap_axes};
///
/// let scaled = vmap_axes(|(column, scale): &(Array, Array)| column * scale, [Some(1), None], -1);
/// assert_eq!(scaled(&(arange(4).reshape([2, 2]), arange(2))).to_vec::<i64>()?, [0, 0, 2, 3]);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn vmap_axes<T: Tree, R: Tree>(
    function: impl Fn(&T) -> R,
    in_axes: impl MappedAxes,
    out_axes: impl MappedAxes,
) -> impl Fn(&T) -> R {
    let site = site("vmap");
    move |input| {
        staged(site, || {
            let (extent, batches) = match own(site, || batches(input, &in_axes)) {
                Ok(found) => found,
                Err(problem) => {
                    let error = problem.error(site);
                    return failed_like(&function(&failed_like(input, &error)), &error);
                }
            };
            let (body, result) = trace::region(Nesting::Body, site.source, || {
                let index = trace::loop_index(&extent, site.source);
                let element = |(batch, shared): (&Option<Array>, &Array)| {
                    batch.as_ref().map_or(shared.clone(), |x| row_of(x, &index))
                };
                let result = function(&own(site, || {
                    with_arrays(input, batches.iter().zip(input.arrays()).map(element))
                }));
                (arrays_of(&result), result)
            });
            let stacks = own(site, || {
                let (mut body, named) = (body?, result.named());
                let out_axes = entries(&out_axes, named.len(), "`out_axes`")?;
                named.iter().try_for_each(|(path, array)| {
                    require_settled(array, || name_of("the result", path))
                })?;
                let (lifted, found) = trace::with_active(|trace| {
                    let (graph, results) = (&mut trace.graph, body.results.clone());
                    let may_be_empty = extent.least(graph) <= 0;
                    let lift = |(result, axis): (_, &Option<_>)| {
                        let is_wanted = may_be_empty && axis.is_none();
                        (is_wanted && graph.lift_result(&mut body, result)).then_some(result)
                    };
                    let lifted: Vec<_> = results.into_iter().zip(&out_axes).map(lift).collect();
                    (lifted, raddle_transform::add_map(graph, body, &extent, site.source))
                });
                let stack = |(position, (value, varies)): (usize, (_, bool))| {
                    let ((path, like), axis): (&(String, &Array), Option<isize>) =
                        (&named[position], out_axes[position]);
                    let array = trace::array_like(lifted[position].unwrap_or(value), like);
                    match axis {
                        None if varies => Err(Problem::value(format!(
                            "{} differs between elements, so it needs an axis",
                            name_of("the result", path)
                        ))),
                        None if lifted[position].is_some() => Ok(array),
                        None => require_at_most(&Size::ONE, &extent, || {
                            "this result without an axis cannot be computed apart from the elements, so it needs an element".into()
                        })
                        .map(|()| array),
                        Some(axis) => {
                            let shape = [std::slice::from_ref(&extent), like.shape()].concat();
                            move_axes(
                                &broadcast(&array, &shape)?,
                                0,
                                1,
                                resolve(axis, shape.len())?,
                            )
                        }
                    }
                };
                found.into_iter().enumerate().map(stack).collect()
            });
            filled(&result, stacks, site)
        })
    }
}
