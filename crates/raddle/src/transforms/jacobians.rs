//! Whole Jacobians: a derivative in each direction, batched.

use super::staging::{own, staged};
use crate::engine::record::{Problem, Site, first_error, site};
use crate::tree::{failed_like, with_arrays};
use crate::{Array, Tree, arange, jvp, vjp, vmap, vmap_axes};
use raddle_base::Size;

/// How [`jacobian`] works.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Column by column, which suits few inputs.
    Forward,
    /// Row by row, which suits few outputs.
    Reverse,
}

/// Where the cells of each array of `tree` start among them all, and their number.
fn starts(tree: &impl Tree) -> (Vec<Size>, Size) {
    let mut total = Size::ZERO;
    let start = |array: &&Array| {
        total = &total + array.size();
        &total - array.size()
    };
    (tree.arrays().iter().map(start).collect(), total)
}

/// The tree like `tree` that is 1 in the cell with this number, and 0 in all others.
fn direction<T: Tree>(tree: &T, number: &Array, site: Site) -> T {
    let one_hot = |(array, start): (&Array, Size)| match array.dtype().is_float() {
        true => (arange(array.size()).reshape(array.shape()) + start)
            .equal(number)
            .astype(array.dtype()),
        false => Array::failed(
            Problem::dtype(format!("a Jacobian is of real floats, not {}", array.dtype()))
                .error(site),
        ),
    };
    own(site, || with_arrays(tree, tree.arrays().into_iter().zip(starts(tree).0).map(one_hot)))
}

/// The value of `function` at `input`, whatever else it gives, and the derivatives: for each array of the
/// value, a tree like `input` whose arrays have the value's axes in front of their own.
#[track_caller]
pub fn jacobian<T: Tree, R: Tree, Extra: Tree>(
    function: impl Fn(&T) -> (R, Extra),
    input: &T,
    mode: Mode,
) -> ((R, Extra), Vec<T>) {
    let site = site("jacobian");
    let function = |input: &T| {
        let (value, extra) = function(input);
        (value, extra.map_arrays(Array::stop_gradient))
    };
    staged(site, || {
        let (both, blocks): (_, Vec<T>) = match mode {
            Mode::Forward => {
                struct AfterTheFirstHalf;
                impl super::vmap::MappedAxes for AfterTheFirstHalf {
                    fn for_arrays(&self, count: usize) -> Vec<Option<isize>> {
                        (0..count).map(|position| (position >= count / 2).then_some(-1)).collect()
                    }
                }
                let column = |number: &Array| {
                    let direction = direction(input, number, site);
                    own(site, || jvp(function, input, &direction))
                };
                let (starts, total) = starts(input);
                let (both, columns) =
                    own(site, || vmap_axes(column, 0, AfterTheFirstHalf)(&arange(total)));
                let blocks = |(columns, value): (&Array, &Array)| {
                    let block = |(own, start): (&Array, &Size)| {
                        columns
                            .narrow(-1, start, own.size())
                            .reshape([value.shape(), own.shape()].concat())
                    };
                    with_arrays(input, input.arrays().into_iter().zip(&starts).map(block))
                };
                let blocks = own(site, || {
                    columns.0.arrays().into_iter().zip(both.0.arrays()).map(blocks).collect()
                });
                (both, blocks)
            }
            Mode::Reverse => {
                let mut extra = None;
                let (value, pullback) = own(site, || {
                    let only_value = |input: &T| {
                        let both = function(input);
                        extra = Some(both.1);
                        both.0
                    };
                    vjp(only_value, input)
                });
                let (starts, total) = starts(&value);
                let rows = own(site, || {
                    vmap(|number: &Array| pullback.call(&direction(&value, number, site)))(&arange(
                        total,
                    ))
                });
                let blocks = |(value, start): (&Array, &Size)| {
                    rows.zip_map(input, |rows, own| {
                        rows.narrow(0, start, value.size())
                            .reshape([value.shape(), own.shape()].concat())
                    })
                };
                let blocks =
                    own(site, || value.arrays().into_iter().zip(&starts).map(blocks).collect());
                ((value, extra.expect("`vjp` calls its function")), blocks)
            }
        };
        match first_error(&both) {
            Ok(()) => (both, blocks),
            Err(error) => failed_like(&(both, blocks), &error),
        }
    })
}

#[track_caller]
fn of_one_array<T: Tree>(
    function: impl Fn(&T) -> Array,
    mode: Mode,
    name: &'static str,
) -> impl Fn(&T) -> T {
    let site = site(name);
    move |input| own(site, || jacobian(|x| (function(x), ()), input, mode)).1.remove(0)
}

/// The Jacobian of a function that gives one array, in forward mode: a tree like the input, whose arrays
/// have the result's axes in front of their own.
///
/// ```
/// use raddle::{Array, jacfwd};
///
/// let slopes = jacfwd(|x: &Array| x * x.get(0))(&Array::from_slice(&[2.0, 3.0], [2]));
/// assert_eq!(slopes.to_vec::<f64>()?, [4.0, 0.0, 3.0, 2.0]);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn jacfwd<T: Tree>(function: impl Fn(&T) -> Array) -> impl Fn(&T) -> T {
    of_one_array(function, Mode::Forward, "jacfwd")
}

/// As [`jacfwd`], in reverse mode.
#[track_caller]
pub fn jacrev<T: Tree>(function: impl Fn(&T) -> Array) -> impl Fn(&T) -> T {
    of_one_array(function, Mode::Reverse, "jacrev")
}

/// The second derivatives of a function of one array: the result's axes, and then the input's twice.
#[track_caller]
pub fn hessian(function: impl Fn(&Array) -> Array) -> impl Fn(&Array) -> Array {
    of_one_array(of_one_array(function, Mode::Reverse, "hessian"), Mode::Forward, "hessian")
}
