//! Compiled branches.

use super::staging::{
    arrays_of, common_dtype, filled, fitted, name_of, own, require_alike, require_settled, staged,
};
use crate::engine::record::{Problem, Site, site, with_weakness};
use crate::engine::trace::{self, Nesting};
use crate::ops::Checked;
use crate::ops::promote::{cast, require_integer};
use crate::tree::failed_like;
use crate::{Array, Tree};
use raddle_base::DType;
use raddle_graph::Region;

/// Brings the results of `arms` to one type each, and adds the branch.
fn join<R: Tree>(
    selector: Checked,
    arms: &[R],
    regions: Vec<Checked<Region>>,
    site: Site,
) -> Checked<Vec<Array>> {
    let (selector, regions) = (selector?, regions.into_iter().collect::<Checked<Vec<_>>>()?);
    arms.iter().try_for_each(|arm| require_alike(&arms[0], arm, "the results of the branches"))?;
    let results: Vec<_> = arms.iter().map(Tree::arrays).collect();
    let misfit = |at: usize, first: &Array, second: &Array| {
        let name = name_of("the result", &arms[0].named()[at].0);
        format!("one branch gives {name} as {:?}, and another as {:?}", first.0.kind, second.0.kind)
    };
    // For each result: an arm's that has the common element type, and one's whose shape is known outside.
    let mut models = Vec::new();
    for at in 0..results[0].len() {
        let mut typed = results[0][at];
        for other in results.iter().map(|arm| arm[at]) {
            let dtype = common_dtype(typed, other)
                .ok_or_else(|| Problem::dtype(misfit(at, typed, other)))?;
            typed = if other.dtype() == dtype && (typed.dtype() != dtype || typed.is_weak()) {
                other
            } else {
                typed
            };
        }
        let is_settled = |array: &Array| {
            require_settled(array, || name_of("the result", &arms[0].named()[at].0))
        };
        let shaped = results
            .iter()
            .map(|arm| arm[at])
            .find(|array| is_settled(array).is_ok())
            .unwrap_or(typed);
        is_settled(shaped)?;
        models.push((typed, shaped, results.iter().all(|arm| arm[at].is_weak())));
    }
    let fit = |(region, own): (&Region, &Vec<&Array>)| {
        let fit =
            |(at, (own, &(typed, shaped, _))): (usize, (&&Array, &(&Array, &Array, bool)))| {
                fitted(own, typed.dtype(), shaped.shape(), || misfit(at, shaped, own))
            };
        trace::region(Nesting::Sequel(region), site.source, || {
            (own.iter().zip(&models).enumerate().map(fit).collect(), ())
        })
        .0
    };
    let regions = regions.iter().zip(&results).map(fit).collect::<Checked<_>>()?;
    let selector = trace::values([&selector], site.source)?[0];
    let values = trace::with_active(|trace| trace.graph.add_branch(selector, regions, site.source));
    let array = |(value, &(typed, _, weak))| with_weakness(trace::array_like(value, typed), weak);
    Ok(values.into_iter().zip(&models).map(array).collect())
}

fn choose<R: Tree>(
    site: Site,
    selector: impl FnOnce() -> Checked,
    count: usize,
    mut arm: impl FnMut(usize) -> R,
) -> R {
    staged(site, || {
        let selector = own(site, selector);
        let trace = |position| {
            trace::region(Nesting::Body, site.source, || {
                let result = arm(position);
                (arrays_of(&result), result)
            })
        };
        let (regions, arms): (Vec<_>, Vec<_>) = (0..count).map(trace).unzip();
        filled(&arms[0], own(site, || join(selector, &arms, regions, site)), site)
    })
}

fn require_scalar(selector: &Array, what: &str) -> Checked<()> {
    match selector.clone().checked()?.ndim() {
        0 => Ok(()),
        _ => Err(Problem::shape(format!(
            "the {what} must be one value, not {:?}; `select` chooses cell by cell",
            selector.0.kind
        ))),
    }
}

/// What `then` gives if `condition` is true or not zero, and otherwise what `otherwise` gives.
///
/// Both are traced, and must give the same shapes and types. Only one runs, so the other raises nothing
/// and adds nothing to a derivative, under [`vmap`](crate::vmap) too.
///
/// ```
/// use raddle::{Array, cond, grad};
///
/// let root = |x: &Array| cond(&x.greater(0), || x.sqrt(), || -x);
/// assert_eq!(grad(root)(&Array::scalar(-4.0)).item::<f64>()?, -1.0);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn cond<R: Tree>(
    condition: &Array,
    then: impl FnOnce() -> R,
    otherwise: impl FnOnce() -> R,
) -> R {
    let selector =
        || require_scalar(condition, "condition").and_then(|()| cast(condition, DType::Bool));
    let (mut then, mut otherwise) = (Some(then), Some(otherwise));
    choose(site("cond"), selector, 2, |position| {
        let result = if position == 0 {
            otherwise.take().map(|arm| arm())
        } else {
            then.take().map(|arm| arm())
        };
        result.expect("each arm is traced once")
    })
}

/// What `arm` gives for the number `index`, which is brought within `0..count`. As with [`cond`], each
/// number is traced and one runs.
///
/// ```
/// use raddle::{Array, switch};
///
/// let x = Array::scalar(3.0);
/// assert_eq!(switch(&Array::from(7), 3, |power| x.pow(power)).item::<f64>()?, 9.0);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn switch<R: Tree>(index: &Array, count: usize, mut arm: impl FnMut(usize) -> R) -> R {
    const MOST_ARMS: usize = 1024;
    let site = site("switch");
    if !(1..=MOST_ARMS).contains(&count) {
        return failed_like(
            &arm(0),
            &Problem::value(format!("there must be 1 to {MOST_ARMS} branches, not {count}"))
                .error(site),
        );
    }
    let selector = || {
        require_scalar(index, "index")
            .and_then(|()| require_integer(index.dtype(), "the index"))?;
        let (_, greatest) = index.dtype().integer_range();
        cast(&index.clip(0, greatest.min(count as i128 - 1) as i64), DType::I32)
    };
    choose(site, selector, count, arm)
}
