//! What the transforms share: a trace to run in, and results that fit the types expected of them.

use crate::engine::record::{Problem, Site, at_site};
use crate::engine::routine::run_once;
use crate::engine::sizes;
use crate::engine::trace::{self, Literals, Trace};
use crate::ops::Checked;
use crate::ops::promote::{convert, result_type};
use crate::ops::shapes::{agree, with_extents};
use crate::tree::{failed_like, same_structure, with_arrays};
use crate::{Array, Tree};
use raddle_base::{DType, Size};

pub fn fresh_trace() -> Trace {
    Trace::new(Literals::Parameters)
}

/// Runs `body` in the active trace or, if there is none, in `outside` as a program of its own.
/// Gives the result, and that trace as it then stood if `keep` asks for it.
pub fn staged_in<R: Tree>(
    site: Site,
    outside: impl FnOnce() -> Trace,
    keep: bool,
    body: impl FnOnce() -> R,
) -> (R, Option<Trace>) {
    if trace::is_active() {
        return (at_site(None, body), None);
    }
    let (traced, trace) = outside().run(body);
    let kept = keep.then(|| trace.clone());
    match run_once(trace, &traced.arrays(), site) {
        Ok(arrays) => (with_arrays(&traced, arrays), kept),
        Err(error) => (failed_like(&traced, &error), kept),
    }
}

/// Runs `body` in the active trace or, if there is none, as a program of its own.
pub fn staged<R: Tree>(site: Site, body: impl FnOnce() -> R) -> R {
    staged_in(site, fresh_trace, false, body).0
}

/// Builds `body`'s operations as parts of the one at `site`.
pub fn own<R>(site: Site, body: impl FnOnce() -> R) -> R {
    at_site(Some(site), body)
}

/// The structure of `template` around `arrays`, or with the problem in every array.
pub fn filled<R: Tree>(template: &R, arrays: Checked<Vec<Array>>, site: Site) -> R {
    match arrays {
        Ok(arrays) => with_arrays(template, arrays),
        Err(problem) => failed_like(template, &problem.error(site)),
    }
}

/// The arrays of `tree`, unless one carries an error.
pub fn arrays_of(tree: &impl Tree) -> Checked<Vec<Array>> {
    tree.arrays().into_iter().map(|array| array.clone().checked()).collect()
}

/// Fails unless `second` has the structure of `first`. `what` names the two.
pub fn require_alike<T: Tree>(first: &T, second: &T, what: &str) -> Checked<()> {
    same_structure(first, second, "")
        .map_err(|error| Problem::shape(format!("{what} differ: {}", error.message())))
}

/// How a message names the array at `path` of a tree called `whole`.
pub fn name_of(whole: &str, path: &str) -> String {
    if path.is_empty() { whole.into() } else { format!("`{path}` of {whole}") }
}

/// The element type that two arrays can both have, if at most a weak one has to change.
pub fn common_dtype(first: &Array, second: &Array) -> Option<DType> {
    let dtype = result_type([first, second]);
    [first, second].iter().all(|x| x.dtype() == dtype || x.is_weak()).then_some(dtype)
}

/// `x` with this element type and shape. Run-time extents are checked, and `misfit` says what is wrong
/// with any others.
pub fn fitted(x: &Array, dtype: DType, shape: &[Size], misfit: impl Fn() -> String) -> Checked {
    let differ = |(own, wanted): (&Size, &Size)| (own - wanted).known().is_some_and(|x| x != 0);
    if x.ndim() != shape.len() || x.shape().iter().zip(shape).any(differ) {
        return Err(Problem::shape(misfit()));
    }
    for (own, wanted) in x.shape().iter().zip(shape) {
        agree(own, wanted, || {
            format!("{}, with an extent of {{0}} for {{1}}", misfit().replace('{', "{{"))
        })?;
    }
    with_extents(&convert(x, dtype)?, shape.into())
}

/// Fails if `array`, which a region that has ended gave, has a shape known only inside it.
pub fn require_settled(array: &Array, name: impl Fn() -> String) -> Checked<()> {
    array.shape().iter().try_for_each(sizes::check).map_err(|_| {
        Problem::shape(format!(
            "{} has a shape that differs from run to run, {:?}; pad it, or if it is a window at a traced position, reshape it to its width",
            name(),
            array.0.kind
        ))
    })
}
