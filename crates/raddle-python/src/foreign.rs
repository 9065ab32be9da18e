//! Python and C functions that compiled code calls. `raddle._callbacks` checks a C function's signature.

use crate::callback::{Arrays, Role, call, transformed};
use crate::convert::{FromPython, IntoPython, Object};
use crate::errors::raise;
use crate::handle::Handle;
use crate::threads::attached;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use raddle::callback::{self, CFunction};
use raddle::{Array, DType};

/// A function from a list of arrays to a list of arrays.
#[pyclass(frozen, module = "raddle._core")]
pub struct Callback(callback::Callback);

#[pymethods]
impl Callback {
    /// With an `address`, `function` is the object that keeps a C function there.
    #[new]
    #[pyo3(signature = (name, function, address = None))]
    fn new(name: &str, function: Py<PyAny>, address: Option<usize>) -> PyResult<Callback> {
        let Some(address) = address else {
            return Ok(Callback(callback::Callback::on_arrays(name, move |arrays| {
                let handles: Vec<_> = arrays.iter().cloned().map(Handle::new).collect();
                attached(|py| Arrays::from_python(&function.bind(py).call1((handles,))?))
            })));
        };
        // SAFETY: this gives `None` for null, and the user vouches for any other address.
        let pointer = unsafe { std::mem::transmute::<usize, Option<CFunction>>(address) };
        let pointer =
            pointer.ok_or_else(|| PyValueError::new_err("the function pointer is null"))?;
        // SAFETY: the user vouches for the function, and its owner lives as long as any code that calls it.
        Ok(Callback(unsafe { callback::Callback::from_c(name, pointer) }.holding(function)))
    }

    fn __call__<'py>(&self, operands: &Object<'py>, like: &Object<'py>) -> PyResult<Object<'py>> {
        let (py, operands, like) =
            (like.py(), Arrays::from_python(operands)?, Arrays::from_python(like)?);
        let operands: Vec<_> = operands.iter().collect();
        transformed(py, "pure_callback", || self.0.call(&operands, &like))?.into_python(py)
    }
}

/// A C function of scalars.
#[pyclass(frozen, module = "raddle._core")]
pub struct Elementwise(callback::Elementwise);

#[pymethods]
impl Elementwise {
    /// `dtypes` are those of the result and then of the parameters. `owner` keeps the function at `address`.
    #[new]
    fn new(
        name: &str,
        owner: Py<PyAny>,
        address: usize,
        dtypes: &Object<'_>,
        partials: Option<Py<PyAny>>,
    ) -> PyResult<Elementwise> {
        let dtypes = Vec::<DType>::from_python(dtypes)?;
        let (&result, parameters) =
            dtypes.split_first().ok_or_else(|| PyValueError::new_err("there is no result"))?;
        let pointer = std::ptr::with_exposed_provenance(address);
        // SAFETY: the user vouches for the function, and its owner lives as long as any code that calls it.
        let function = unsafe { callback::Elementwise::from_c(name, pointer, parameters, result) };
        let function = function.map_err(raise)?.holding(owner);
        let Some(partials) = partials else { return Ok(Elementwise(function)) };
        Ok(Elementwise(function.with_derivative(move |operands, _| {
            Python::attach(|py| call(partials.bind(py), [(&operands.to_vec(), Role::Argument)]))
        })))
    }

    fn __call__<'py>(&self, operands: &Object<'py>) -> PyResult<Object<'py>> {
        let (py, operands) = (operands.py(), Arrays::from_python(operands)?);
        let operands: Vec<&Array> = operands.iter().collect();
        transformed(py, "c_function", || self.0.call(&operands))?.into_python(py)
    }
}
