//! Derivatives of functions on trees.

use super::staging::{fresh_trace, own, staged, staged_in};
use crate::engine::complex;
use crate::engine::record::{Problem, Site, first_error, site};
use crate::engine::trace::{self, Trace};
use crate::ops::promote::cast;
use crate::tree::{failed_like, same_structure, with_arrays};
use crate::{Array, Tree};
use raddle_base::Result;
use raddle_graph::{Graph, Op, Value};

/// A call of a function, with its inputs marked so that it can be differentiated.
struct Marked<T, R> {
    input: T,
    output: R,
    site: Site,
}

impl<T: Tree, R: Tree> Marked<T, R> {
    fn call(function: impl FnOnce(&T) -> R, input: &T, site: Site) -> Marked<T, R> {
        let mark = |(name, array): (String, &Array)| {
            let marked = match array.error() {
                None if !array.dtype().is_inexact() => {
                    let name =
                        if name.is_empty() { "the input".into() } else { format!("`{name}`") };
                    Err(Problem::dtype(format!(
                        "{name} is {}, and only floats have derivatives",
                        array.dtype()
                    )))
                }
                _ => trace::add(Op::Mark, &[array], array.is_weak(), site.source)
                    .map(|marked| complex::like(marked, array.dtype())),
            };
            marked.unwrap_or_else(|problem| failed_like(array, &problem.error(site)))
        };
        let input = with_arrays(input, input.named().into_iter().map(mark));
        Marked { output: function(&input), input, site }
    }

    /// Pairs the float arrays of `primal` with their seeds, cast to the same type.
    fn seeds<S: Tree>(&self, primal: &S, seeds: &S) -> Result<Vec<(Value, Value)>, Problem> {
        same_structure(primal, seeds, self.site.operation).map_err(Problem::of)?;
        first_error(seeds)?;
        let pairs = primal.arrays().into_iter().zip(seeds.arrays());
        let pair = |(primal, seed): (&Array, &Array)| {
            if seed.shape() != primal.shape() || !(seed.is_weak() || seed.dtype() == primal.dtype())
            {
                let (primal, seed) = (&primal.0.kind, &seed.0.kind);
                return Err(Problem::shape(format!(
                    "a value is {primal:?}, but its derivative is {seed:?}"
                )));
            }
            let seed = own(self.site, || cast(seed, primal.dtype()))?;
            trace::with_active(|trace| {
                Ok((trace.value(primal, self.site.source)?, trace.value(&seed, self.site.source)?))
            })
        };
        pairs.filter(|pair| pair.0.dtype().is_inexact()).map(pair).collect()
    }

    /// The derivatives that `transform` appends for the arrays of `targets`, from `seeds` for those
    /// of `primal`.
    fn derive<S: Tree, D: Tree>(
        &self,
        (primal, seeds): (&S, &S),
        targets: &D,
        transform: impl FnOnce(&mut Graph, &[(Value, Value)], &[Value]) -> Result<Vec<Option<Value>>>,
    ) -> D {
        let attempt = || -> Result<Vec<Array>, Problem> {
            first_error(&self.input).and(first_error(&self.output))?;
            let (seeds, source) = (self.seeds(primal, seeds)?, self.site.source);
            let values = trace::values(targets.arrays(), source)?;
            let derivatives = trace::transform(|graph| transform(graph, &seeds, &values))?;
            let array = |(derivative, target): (Option<Value>, &Array)| {
                let zeros = |trace: &mut Trace| {
                    trace.graph.fill(&complex::stored_kind(&target.0.kind), 0.0, source)
                };
                trace::array_like(derivative.unwrap_or_else(|| trace::with_active(zeros)), target)
            };
            Ok(derivatives.into_iter().zip(targets.arrays()).map(array).collect())
        };
        match attempt() {
            Ok(arrays) => with_arrays(targets, arrays),
            Err(problem) => failed_like(targets, &problem.error(self.site)),
        }
    }

    fn pull_back(&self, cotangent: &R) -> T {
        // The transpose over pairs of reals is the adjoint. Conjugating on both sides gives the
        // plain transpose, so that a holomorphic function pulls back by its derivative.
        let conjugate = |x: &Array| match x.dtype().is_complex() && x.error().is_none() {
            true => own(self.site, || x.conj()),
            false => x.clone(),
        };
        let seeds = (&self.output, &cotangent.map_arrays(conjugate));
        let adjoint = self.derive(seeds, &self.input, |graph, seeds, inputs| {
            raddle_transform::vjp(graph, inputs, seeds)
        });
        adjoint.map_arrays(conjugate)
    }
}

/// The value of `function` at `input`, and its derivative along `tangent`: forward mode.
///
/// ```
/// use raddle::{Array, jvp};
///
/// let (value, slope) = jvp(|x: &Array| x * x, &Array::scalar(3.0), &Array::scalar(1.0));
/// assert_eq!((value.item::<f64>()?, slope.item::<f64>()?), (9.0, 6.0));
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn jvp<T: Tree, R: Tree>(function: impl FnOnce(&T) -> R, input: &T, tangent: &T) -> (R, R) {
    let site = site("jvp");
    let both = || {
        // The tangents enter the graph before the inputs do, so that a loop can take both.
        let prepare = |(primal, seed): (&Array, &Array)| {
            let is_convertible =
                seed.is_weak() && primal.dtype().is_inexact() && primal.error().is_none();
            let seed = if is_convertible {
                own(site, || seed.astype(primal.dtype()))
            } else {
                seed.clone()
            };
            trace::values([&seed], site.source)
                .map_or(seed.clone(), |values| trace::array_like(values[0], &seed))
        };
        let tangent = match same_structure(input, tangent, site.operation) {
            Ok(()) => {
                with_arrays(tangent, input.arrays().into_iter().zip(tangent.arrays()).map(prepare))
            }
            Err(_) => tangent.map_arrays(Array::clone),
        };
        let marked = Marked::call(function, input, site);
        let tangent =
            marked.derive((&marked.input, &tangent), &marked.output, raddle_transform::jvp);
        (marked.output, tangent)
    };
    staged(site, both)
}

/// Takes a cotangent of a function's result back to one of its input; see [`vjp`].
pub struct Pullback<T, R> {
    marked: Marked<T, R>,
    /// The trace to go on with, if the call was not inside a transform.
    suspended: Option<Trace>,
}

impl<T: Tree, R: Tree> Pullback<T, R> {
    /// The cotangent of the input. Outside `jit` each call computes the function again.
    pub fn call(&self, cotangent: &R) -> T {
        let resume = || self.suspended.clone().unwrap_or_else(fresh_trace);
        staged_in(self.marked.site, resume, false, || self.marked.pull_back(cotangent)).0
    }
}

/// The value of `function` at `input`, and its [`Pullback`]: reverse mode. A pullback made inside a
/// transform is used inside it, and one made outside is used outside.
///
/// ```
/// use raddle::{Array, vjp};
///
/// let x = Array::from_slice(&[1.0, 2.0], [2]);
/// let (_, pullback) = vjp(|x: &Array| x * x, &x);
/// assert_eq!(pullback.call(&x).to_vec::<f64>()?, [2.0, 8.0]);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn vjp<T: Tree, R: Tree>(function: impl FnOnce(&T) -> R, input: &T) -> (R, Pullback<T, R>) {
    let site = site("vjp");
    let mut marked = None;
    let (output, suspended) = staged_in(site, fresh_trace, true, || {
        marked.insert(Marked::call(function, input, site)).output.map_arrays(Array::clone)
    });
    (output, Pullback { marked: marked.expect("`staged` runs its body"), suspended })
}

fn gradient<T: Tree, Extra: Tree>(
    function: impl FnOnce(&T) -> (Array, Extra),
    input: &T,
    site: Site,
) -> ((Array, Extra), T) {
    let Marked { input, output: (mut value, extra), .. } = Marked::call(function, input, site);
    if value.error().is_none() && (value.ndim() != 0 || !value.dtype().is_float()) {
        let problem = format!("the function must give one float, not {:?}", value.0.kind);
        value = Array::failed(Problem::dtype(problem).error(site));
    }
    let marked = Marked { input, output: value, site };
    let gradient = marked.pull_back(&Array::from(1.0));
    ((marked.output, extra), gradient)
}

/// The gradient of a function that gives one float, as a tree shaped like its input. To
/// differentiate with respect to several things, take them as a tuple; capture the rest.
///
/// ```
/// use raddle::{Array, grad};
///
/// let curvature = grad(grad(|x: &Array| x * x * x));
/// assert_eq!(curvature(&Array::scalar(2.0)).item::<f64>()?, 12.0);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn grad<T: Tree>(function: impl Fn(&T) -> Array) -> impl Fn(&T) -> T {
    let site = site("grad");
    move |input| staged(site, || gradient(|x| (function(x), ()), input, site).1)
}

/// As [`grad`], and gives the function's value first.
#[track_caller]
pub fn value_and_grad<T: Tree>(function: impl Fn(&T) -> Array) -> impl Fn(&T) -> (Array, T) {
    let both = value_and_grad_with(move |input| (function(input), ()));
    move |input| {
        let ((value, ()), gradient) = both(input);
        (value, gradient)
    }
}

/// As [`value_and_grad`], for a function that also gives something that is not differentiated.
#[track_caller]
pub fn value_and_grad_with<T: Tree, Extra: Tree>(
    function: impl Fn(&T) -> (Array, Extra),
) -> impl Fn(&T) -> ((Array, Extra), T) {
    let site = site("value_and_grad");
    move |input| staged(site, || gradient(&function, input, site))
}
