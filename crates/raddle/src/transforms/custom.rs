//! Functions that say how they are differentiated.

use super::staging::{arrays_of, filled, fitted, name_of, own, require_alike, require_settled};
use crate::engine::complex;
use crate::engine::record::{Problem, Site, at_site, site};
use crate::engine::trace::{self, Nesting};
use crate::ops::Checked;
use crate::tree::with_arrays;
use crate::{Array, Tree};
use raddle_base::Result;
use raddle_graph::{Call, CustomRule, Graph, Op, Type, Value};
use std::sync::Arc;

/// Makes a call's rule, given its result.
type RuleFor<'a, R> = &'a dyn Fn(&R) -> Arc<dyn CustomRule>;

/// Traces `function` on `input` as a call, which without a rule is a checkpoint.
fn call<T: Tree, R: Tree>(
    site: Site,
    function: impl FnOnce(&T) -> R,
    input: &T,
    rule: Option<RuleFor<R>>,
) -> R {
    if !trace::is_active() || arrays_of(input).is_err() {
        return at_site(None, || function(input));
    }
    let inputs = if rule.is_some() { input.arrays() } else { Vec::new() };
    let (body, result) = trace::region(Nesting::Body, site.source, || {
        let parameter = |x: &Array| {
            if rule.is_some() {
                trace::parameter(&x.0.kind, x.is_weak(), site.source)
            } else {
                x.clone()
            }
        };
        let input = input.map_arrays(parameter);
        let result = at_site(None, || function(&input));
        (arrays_of(&result), result)
    });
    let results = body.and_then(|body| {
        result
            .named()
            .iter()
            .try_for_each(|(path, array)| require_settled(array, || name_of("the result", path)))?;
        let (op, operands) = (
            Op::Call(Box::new(Call { body, rule: rule.map(|rule| rule(&result)) })),
            trace::values(inputs, site.source)?,
        );
        let values = trace::with_active(|trace| {
            let call = trace.graph.add(op, &operands, site.source);
            trace.graph.results_of(call)
        });
        Ok(values
            .into_iter()
            .zip(result.arrays())
            .map(|(value, like)| trace::array_like(value, like))
            .collect())
    });
    filled(&result, results, site)
}

/// The same function, of which reverse mode stores only the inputs and computes the rest again.
///
/// A long loop inside it, or one whose body calls it, is differentiated in chunks, so T trips take memory
/// in proportion to √T.
///
/// ```
/// use raddle::{Array, checkpoint, fori_loop, grad};
///
/// let relax = checkpoint(|x: &Array| fori_loop(0, 100_000, |_, x: Array| x.sin(), x.clone()));
/// assert!(grad(relax)(&Array::scalar(0.0)).item::<f64>()? == 1.0);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn checkpoint<T: Tree, R: Tree>(function: impl Fn(&T) -> R) -> impl Fn(&T) -> R {
    let site = site("checkpoint");
    move |input| call(site, &function, input, None)
}

/// A rule on trees. `Seeds` and `Found` are the inputs and the results, one way round or the other.
struct TreeRule<T, Seeds, Found, F> {
    rule: Arc<F>,
    /// Trees of the right structures, types and weakness.
    templates: (T, Seeds, Found),
    is_reverse: bool,
    site: Site,
}

impl<T, Seeds, Found, F> CustomRule for TreeRule<T, Seeds, Found, F>
where
    T: Tree + Send + Sync,
    Seeds: Tree + Send + Sync,
    Found: Tree + Send + Sync,
    F: Fn(&T, &Seeds) -> Found + Send + Sync,
{
    fn is_reverse(&self) -> bool {
        self.is_reverse
    }

    fn apply(
        &self,
        graph: &mut Graph,
        inputs: &[Value],
        seeds: &[Value],
        kinds: &[Type],
    ) -> Result<Vec<Value>> {
        fn tree<T: Tree>(template: &T, values: &[Value]) -> T {
            with_arrays(
                template,
                values.iter().zip(template.arrays()).map(|(&x, like)| trace::array_like(x, like)),
            )
        }
        let (site, wanted) = (self.site, &self.templates.2);
        // Users see the plain transpose of a complex function, and the graph has the adjoint.
        let conjugate = |x: &Array| {
            if self.is_reverse && x.dtype().is_complex() {
                own(site, || x.conj())
            } else {
                x.clone()
            }
        };
        let traced = || -> Checked<_> {
            let (input, seeds) = (
                tree(&self.templates.0, inputs),
                tree(&self.templates.1, seeds).map_arrays(conjugate),
            );
            let found = (self.rule)(&input, &seeds);
            let arrays = arrays_of(&found)?;
            require_alike(
                wanted,
                &found,
                "the values and the derivatives that the rule gives for them",
            )?;
            let fit = |((found, (path, like)), kind): ((Array, (String, &Array)), &Type)| {
                let kind = complex::kind_like(kind, like.dtype());
                let misfit = || {
                    format!(
                        "the rule gives {:?} as the derivative of {}, which is {kind:?}",
                        found.0.kind,
                        name_of("its value", &path)
                    )
                };
                match kind.dtype.is_inexact() {
                    true => fitted(&conjugate(&found), kind.dtype, &kind.shape, misfit).map(Some),
                    false => crate::zeros(&kind.shape, kind.dtype).checked().map(Some),
                }
            };
            own(site, || arrays.into_iter().zip(wanted.named()).zip(kinds).map(fit).collect())
        };
        let found = trace::within(graph, traced, site.source)
            .map_err(|problem: Problem| problem.error(site))?;
        Ok(found.into_iter().flatten().collect())
    }
}

fn copy<T: Tree>(tree: &T) -> T {
    tree.map_arrays(Array::clone)
}

/// The same function, whose derivatives in both modes come from `rule`. That takes an input and its
/// tangent and gives the result's tangent, and must be plainly linear in the tangent for reverse mode. Whatever is differentiated,
/// and whatever traced value the rule uses, must be passed in rather than captured.
///
/// ```
/// use raddle::{Array, custom_jvp, grad};
///
/// let softplus = custom_jvp(|x: &Array| x.exp().log1p(), |x: &Array, tangent: &Array| tangent / (1 + (-x).exp()));
/// assert_eq!(grad(softplus)(&Array::scalar(1000.0)).item::<f64>()?, 1.0);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn custom_jvp<T, R>(
    function: impl Fn(&T) -> R,
    rule: impl Fn(&T, &T) -> R + Send + Sync + 'static,
) -> impl Fn(&T) -> R
where
    T: Tree + Send + Sync + 'static,
    R: Tree + Send + Sync + 'static,
{
    let (site, rule) = (site("custom_jvp"), Arc::new(rule));
    move |input| {
        let rule = |result: &R| {
            Arc::new(TreeRule {
                rule: rule.clone(),
                templates: (copy(input), copy(input), copy(result)),
                is_reverse: false,
                site,
            }) as _
        };
        call(site, &function, input, Some(&rule))
    }
}

/// As [`custom_jvp`], where `rule` takes an input and the result's cotangent and gives the input's. Forward
/// mode is an error unless it is plainly linear in that. It may compute again whatever it needs of the function: work that is the same is done once.
///
/// ```
/// use raddle::{Array, custom_vjp, grad};
///
/// let clipped = custom_vjp(Array::clone, |_: &Array, cotangent: &Array| cotangent.clip(-1, 1));
/// assert_eq!(grad(|x: &Array| 5 * clipped(x))(&Array::scalar(2.0)).item::<f64>()?, 1.0);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn custom_vjp<T, R>(
    function: impl Fn(&T) -> R,
    rule: impl Fn(&T, &R) -> T + Send + Sync + 'static,
) -> impl Fn(&T) -> R
where
    T: Tree + Send + Sync + 'static,
    R: Tree + Send + Sync + 'static,
{
    let (site, rule) = (site("custom_vjp"), Arc::new(rule));
    move |input| {
        let rule = |result: &R| {
            Arc::new(TreeRule {
                rule: rule.clone(),
                templates: (copy(input), copy(result), copy(input)),
                is_reverse: true,
                site,
            }) as _
        };
        call(site, &function, input, Some(&rule))
    }
}
