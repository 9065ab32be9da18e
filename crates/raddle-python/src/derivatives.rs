//! Derivatives of functions from a list of arrays to a list of arrays.

use crate::convert::{FromPython, IntoPython, Object};
use crate::handle::{Handle, in_new_scope};
use crate::site::located;
use pyo3::prelude::*;
use raddle::{Array, Error, ErrorKind};
use std::cell::Cell;

type Arrays = Vec<Array>;

/// Runs `transform` on a Python function. If that raises, the transform sees a failed array, and
/// the exception is raised here.
fn transformed<R>(
    function: &Object<'_>,
    name: &'static str,
    transform: impl FnOnce(&dyn Fn(&Arrays) -> Arrays) -> R,
) -> PyResult<R> {
    let raised = Cell::new(None);
    let call = |inputs: &Arrays| {
        let inputs: Vec<_> = inputs.iter().cloned().map(Handle::argument).collect();
        in_new_scope(|| Arrays::from_python(&function.call1((inputs,))?)).unwrap_or_else(|error| {
            raised.set(Some(error));
            vec![Array::failed(Error::new(ErrorKind::Value, name, "the function raised"))]
        })
    };
    let result = located(function.py(), name, false, || transform(&call));
    raised.take().map_or(Ok(result), Err)
}

/// The results of `function`, and the gradients of the first of them.
#[pyfunction]
pub fn value_and_grad<'py>(function: &Object<'py>, inputs: &Object<'py>) -> PyResult<Object<'py>> {
    let inputs = Arrays::from_python(inputs)?;
    let ((value, extra), gradients) = transformed(function, "grad", |function| {
        raddle::value_and_grad_with(|inputs| {
            let mut results = function(inputs);
            (results.remove(0), results)
        })(&inputs)
    })?;
    ([vec![value], extra].concat(), gradients).into_python(function.py())
}

/// The results of `function`, and their derivatives along `tangents`.
#[pyfunction]
pub fn jvp<'py>(
    function: &Object<'py>,
    inputs: &Object<'py>,
    tangents: &Object<'py>,
) -> PyResult<Object<'py>> {
    let (inputs, tangents) = (Arrays::from_python(inputs)?, Arrays::from_python(tangents)?);
    transformed(function, "jvp", |function| raddle::jvp(function, &inputs, &tangents))?
        .into_python(function.py())
}

/// Takes the cotangents of a function's results to those of its inputs.
#[pyclass(frozen, module = "raddle._core")]
pub struct Pullback(raddle::Pullback<Arrays, Arrays>);

#[pymethods]
impl Pullback {
    fn __call__<'py>(&self, cotangents: &Object<'py>) -> PyResult<Object<'py>> {
        self.0.call(&Arrays::from_python(cotangents)?).into_python(cotangents.py())
    }
}

/// The results of `function`, and its pullback.
#[pyfunction]
pub fn vjp<'py>(function: &Object<'py>, inputs: &Object<'py>) -> PyResult<(Object<'py>, Pullback)> {
    let inputs = Arrays::from_python(inputs)?;
    let (results, pullback) =
        transformed(function, "vjp", |function| raddle::vjp(function, &inputs))?;
    Ok((results.into_python(function.py())?, Pullback(pullback)))
}
