//! Callbacks on whole arrays.

use super::closures::{Returned, SliceFunction};
use super::routine::{Body, Foreign, Identity, arguments, complaint, converted, holding};
use crate::array::State;
use crate::engine::record::{Problem, try_build};
use crate::ops::Checked;
use crate::tree::{failed_like, with_arrays};
use crate::{Array, DType, Tree};
use raddle_base::Cause;
use raddle_graph::Type;
use raddle_runtime::Buffer;
use std::sync::Arc;

type OnArrays = dyn Fn(&[Array]) -> Result<Vec<Array>, Cause> + Send + Sync;

#[derive(Clone)]
pub(super) enum Form {
    /// With the types of the operands and of the results, if it insists on them.
    Bytes(Body, Option<[Vec<DType>; 2]>),
    Arrays(Arc<OnArrays>),
}

/// A function from arrays of known shapes to others. Under [`vmap`](crate::vmap) it is called for each element.
/// [`custom_jvp`](crate::custom_jvp) or [`custom_vjp`](crate::custom_vjp) gives it a derivative.
///
/// Each callback compiles its own code, so make it once and not on every trip of a Rust loop.
///
/// ```
/// use raddle::callback::Callback;
/// use raddle::{Array, jit};
///
/// let reverse = Callback::on_slices("reverse", |x: &[i64], result: &mut [i64]| {
///     result.copy_from_slice(x);
///     result.reverse();
/// });
/// let mirrored = jit(|x: &Array| x + reverse.call(&[x], x));
/// assert_eq!(mirrored.call(&raddle::arange(3))?.to_vec::<i64>()?, [2, 2, 2]);
/// # Ok::<(), raddle::Error>(())
/// ```
#[derive(Clone)]
pub struct Callback {
    identity: Identity,
    form: Form,
    owners: Arc<dyn Send + Sync>,
}

impl Callback {
    pub(super) fn new(name: &str, form: Form) -> Callback {
        Callback { identity: Identity::new(name), form, owners: Arc::new(()) }
    }

    /// Takes a function of one to four row-major slices, and then one to three mutable ones for its results, which
    /// start as zeros. It returns `()` or a `Result` of that. Errors call it `name`.
    pub fn on_slices<Signature, F: SliceFunction<Signature>>(name: &str, function: F) -> Callback {
        let body: Body = Arc::new(move |operands, results| function.invoke(operands, results));
        Callback::new(name, Form::Bytes(body, Some(F::dtypes())))
    }

    /// Takes a function of any number of arrays, which gives a `Vec` of them or a `Result` of that. All are copied.
    pub fn on_arrays<R: Returned<Value = Vec<Array>>>(
        name: &str,
        function: impl Fn(&[Array]) -> R + Send + Sync + 'static,
    ) -> Callback {
        let form = Form::Arrays(Arc::new(move |operands| function(operands).into_result()));
        Callback::new(name, form)
    }

    /// Keeps `owner`, such as the library that a C function is in, for as long as any code calls this.
    #[must_use]
    pub fn holding(self, owner: impl Send + Sync + 'static) -> Callback {
        Callback { owners: Arc::new((self.owners, owner)), ..self }
    }

    /// Calls the function. Its results have the structure, shapes and types of `like`, whose elements are not read.
    #[track_caller]
    pub fn call<R: Tree>(&self, operands: &[&Array], like: &R) -> R {
        let wanted = like.arrays();
        let results = try_build("callback", operands.iter().copied(), || {
            let kinds = wanted.iter().map(|&x| Ok(x.clone().checked()?.0.kind.clone()));
            self.results(operands, kinds.collect::<Checked<_>>()?)
        });
        match results {
            Ok(results) => with_arrays(like, results.into_iter().map(Array::released)),
            Err(error) => failed_like(like, &error),
        }
    }

    fn results(&self, operands: &[&Array], kinds: Vec<Type>) -> Checked<Vec<Array>> {
        const LEAST_CYCLES: f64 = 10_000.0;
        let (name, results): (_, Vec<_>) =
            (&self.identity.name, kinds.iter().map(|x| x.dtype).collect());
        let operands = match &self.form {
            Form::Bytes(_, Some([_, given])) if *given != results => {
                let [given, wanted] = [given, &results]
                    .map(|x| x.iter().map(DType::to_string).collect::<Vec<_>>().join(", "));
                return Err(Problem::dtype(format!("`{name}` gives ({given}), not ({wanted})")));
            }
            Form::Bytes(_, Some([parameters, _])) => arguments(name, operands, parameters)?,
            _ => operands.iter().map(|&x| x.clone()).collect(),
        };
        let given: Vec<_> = operands.iter().map(|x| x.0.kind.clone()).collect();
        let mut cycles = LEAST_CYCLES;
        for kind in given.iter().chain(&kinds) {
            let unknown = || {
                Problem::shape(format!(
                    "`{name}` needs known shapes, not {kind:?}; pad the array, and pass its length"
                ))
            };
            cycles += kind.count().known().ok_or_else(unknown)? as f64;
        }
        if kinds.is_empty() {
            return Ok(Vec::new());
        }
        let body = match self.form.clone() {
            Form::Bytes(body, _) => body,
            Form::Arrays(function) => on_bytes(function, given, kinds.clone()),
        };
        let body = holding(body, self.owners.clone());
        let (identity, dtypes) =
            (self.identity.clone(), operands.iter().map(Array::dtype).collect());
        let routine = Foreign { identity, body, partials: None, cycles, operands: dtypes, results };
        routine.call(&operands, 0, &kinds.iter().map(|kind| &kind.shape[..]).collect::<Vec<_>>())
    }
}

fn on_bytes(function: Arc<OnArrays>, given: Vec<Type>, wanted: Vec<Type>) -> Body {
    let cause = |error: crate::Error| Arc::new(error) as Cause;
    Arc::new(move |operands, results| {
        let array = |(kind, bytes): (&Type, &&[u8])| {
            let buffer = Buffer::copy_of(bytes).map_err(cause)?;
            Ok(Array::new(kind.clone(), false, State::Stored(Arc::new(buffer))))
        };
        let found =
            function(&given.iter().zip(operands).map(array).collect::<Result<Vec<_>, Cause>>()?)?;
        if found.len() != wanted.len() {
            return Err(complaint(format!("it gave {} arrays, not {}", found.len(), wanted.len())));
        }
        for (position, (kind, found)) in wanted.iter().zip(found).enumerate() {
            let found = converted(&found, kind.dtype, || format!("result {position}")).map_err(
                |problem| match problem {
                    Problem::Fresh(_, message) => complaint(message),
                    Problem::Carried(error) => cause(error),
                },
            )?;
            if found.shape() != &kind.shape[..] {
                let (own, shape) = (found.shape(), &kind.shape);
                return Err(complaint(format!(
                    "result {position} has the shape {own:?}, not {shape:?}"
                )));
            }
            results[position].copy_from_slice(&found.to_bytes().map_err(cause)?);
        }
        Ok(())
    })
}
