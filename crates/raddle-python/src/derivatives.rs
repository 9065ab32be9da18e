//! Derivatives of functions from a list of arrays to a list of arrays.

use crate::callback::{Arrays, Role, call, transformed};
use crate::convert::{FromPython, IntoPython, Object};
use crate::errors::raise_deferred;
use pyo3::prelude::*;
use raddle::{Array, Mode};

fn traced<'a>(function: &'a Object<'_>) -> impl Fn(&Arrays) -> Arrays + 'a {
    |inputs| call(function, [(inputs, Role::Argument)])
}

/// The results of `function`, and the gradients of the first of them.
#[pyfunction]
pub fn value_and_grad<'py>(function: &Object<'py>, inputs: &Object<'py>) -> PyResult<Object<'py>> {
    let inputs = Arrays::from_python(inputs)?;
    let ((value, extra), gradients) = transformed(function.py(), "grad", || {
        raddle::value_and_grad_with(|inputs| {
            let mut results = traced(function)(inputs);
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
    transformed(function.py(), "jvp", || raddle::jvp(traced(function), &inputs, &tangents))?
        .into_python(function.py())
}

/// Takes the cotangents of a function's results to those of its inputs.
#[pyclass(frozen, module = "raddle._core")]
pub struct Pullback(raddle::Pullback<Arrays, Arrays>);

#[pymethods]
impl Pullback {
    fn __call__<'py>(&self, cotangents: &Object<'py>) -> PyResult<Object<'py>> {
        let found = self.0.call(&Arrays::from_python(cotangents)?);
        raise_deferred().and_then(|()| found.into_python(cotangents.py()))
    }
}

/// The results of `function`, and its pullback.
#[pyfunction]
pub fn vjp<'py>(function: &Object<'py>, inputs: &Object<'py>) -> PyResult<(Object<'py>, Pullback)> {
    let inputs = Arrays::from_python(inputs)?;
    let (results, pullback) =
        transformed(function.py(), "vjp", || raddle::vjp(traced(function), &inputs))?;
    Ok((results.into_python(function.py())?, Pullback(pullback)))
}

/// The results of `function`, and for each of those that `count` then says are values, its derivative by
/// each input.
#[pyfunction]
pub fn jacobian<'py>(
    function: &Object<'py>,
    inputs: &Object<'py>,
    count: &Object<'py>,
    reverse: bool,
) -> PyResult<Object<'py>> {
    let (inputs, mode) =
        (Arrays::from_python(inputs)?, if reverse { Mode::Reverse } else { Mode::Forward });
    let split = |inputs: &Arrays| {
        let mut values = traced(function)(inputs);
        let count = count.call0().and_then(|count| count.extract()).unwrap_or(usize::MAX);
        let extra = values.split_off(values.len().min(count));
        (values, extra)
    };
    let ((values, extra), blocks) =
        transformed(function.py(), "jacobian", || raddle::jacobian(split, &inputs, mode))?;
    ([values, extra].concat(), blocks).into_python(function.py())
}

/// The results of `function`, which captures its inputs, and which reverse mode computes again.
#[pyfunction]
pub fn checkpoint<'py>(function: &Object<'py>) -> PyResult<Object<'py>> {
    let body = |_: &Arrays| call(function, []);
    transformed(function.py(), "checkpoint", || raddle::checkpoint(body)(&Arrays::new()))?
        .into_python(function.py())
}

/// The results of `function`, whose derivatives `rule` gives from the inputs and their tangents or, in
/// `reverse`, from the inputs and the results' cotangents.
#[pyfunction]
pub fn custom<'py>(
    function: &Object<'py>,
    rule: Py<PyAny>,
    inputs: &Object<'py>,
    reverse: bool,
) -> PyResult<Object<'py>> {
    let (py, inputs) = (function.py(), Arrays::from_python(inputs)?);
    let rule = move |inputs: &Vec<Array>, seeds: &Vec<Array>| {
        Python::attach(|py| {
            call(rule.bind(py), [(inputs, Role::Argument), (seeds, Role::Argument)])
        })
    };
    let results = match reverse {
        true => {
            transformed(py, "custom_vjp", || raddle::custom_vjp(traced(function), rule)(&inputs))
        }
        false => {
            transformed(py, "custom_jvp", || raddle::custom_jvp(traced(function), rule)(&inputs))
        }
    };
    results?.into_python(py)
}
