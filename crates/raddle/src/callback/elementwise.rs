//! Callbacks on scalars.

use super::closures::ScalarFunction;
use super::routine::{Body, Foreign, Identity, Partials, arguments, holding};
use crate::engine::record::build;
use crate::{Array, DType, broadcast_arrays};
use std::sync::Arc;

/// A function of scalars, applied to each element of arrays that are broadcast together. A loop's index is one.
#[derive(Clone)]
pub struct Elementwise {
    identity: Identity,
    body: Body,
    parameters: Vec<DType>,
    result: DType,
    partials: Option<Partials>,
    cycles: f64,
}

impl Elementwise {
    /// Takes a function of one to six elements that gives an element, or a `Result` of one. Errors call it `name`.
    ///
    /// Each callback compiles its own code, so make it once and not on every trip of a Rust loop.
    pub fn new<Signature, F: ScalarFunction<Signature>>(name: &str, function: F) -> Elementwise {
        let (parameters, result) = F::dtypes();
        let body: Body = Arc::new(move |operands, results| function.invoke(operands, results[0]));
        Elementwise::from_body(name, body, parameters, result)
    }

    pub(super) fn from_body(
        name: &str,
        body: Body,
        parameters: Vec<DType>,
        result: DType,
    ) -> Elementwise {
        Elementwise {
            identity: Identity::new(name),
            body,
            parameters,
            result,
            partials: None,
            cycles: 100.0,
        }
    }

    /// The same function with derivatives, in both modes and to any order. From the operands and the result,
    /// `partials` gives the derivative by each operand, element by element. Those by integers are ignored.
    #[must_use]
    pub fn with_derivative(
        self,
        partials: impl Fn(&[Array], &Array) -> Vec<Array> + Send + Sync + 'static,
    ) -> Elementwise {
        Elementwise {
            identity: Identity::new(&self.identity.name),
            partials: Some(Arc::new(partials)),
            ..self
        }
    }

    /// Says about how many cycles one call takes, which decides when threads share the elements. The default is 100.
    #[must_use]
    pub fn with_cycles(self, cycles: u32) -> Elementwise {
        Elementwise { identity: Identity::new(&self.identity.name), cycles: cycles.into(), ..self }
    }

    /// Keeps `owner`, such as the library that a C function is in, for as long as any code calls this.
    #[must_use]
    pub fn holding(self, owner: impl Send + Sync + 'static) -> Elementwise {
        Elementwise { body: holding(self.body, owner), ..self }
    }

    /// Applies the function. Operands are converted to the types that it takes, but a float never to an integer.
    #[track_caller]
    pub fn call(&self, operands: &[&Array]) -> Array {
        build("callback", operands.iter().copied(), || {
            let Elementwise { identity, body, parameters, result, partials, cycles } = self.clone();
            let operands = broadcast_arrays(&arguments(&identity.name, operands, &parameters)?)?;
            let shape = operands.first().map_or(&[][..], Array::shape);
            let routine = Foreign {
                identity,
                body,
                partials,
                cycles,
                operands: parameters,
                results: vec![result],
            };
            Ok(routine.call(&operands, shape.len(), &[shape])?.remove(0))
        })
    }
}
