//! Python functions that a transform traces. They take and give flat lists of arrays.

use crate::convert::{FromPython, Object};
use crate::errors::{defer, raise, raise_deferred};
use crate::handle::{Handle, in_new_scope};
use crate::site::located;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use raddle::Array;

pub type Arrays = Vec<Array>;

/// What a function may do with a list of arrays.
#[derive(Clone, Copy)]
pub enum Role {
    /// Only read them.
    Argument,
    /// Assign to them too.
    Carry,
}

/// Calls `function` with one list for each of `lists`. If it raises, it gives a failed array, and
/// [`transformed`] raises the exception.
pub fn call<const N: usize>(function: &Object<'_>, lists: [(&Arrays, Role); N]) -> Arrays {
    let attempt = || {
        raise_deferred()?;
        lists
            .iter()
            .flat_map(|list| list.0)
            .find_map(Array::error)
            .map_or(Ok(()), |error| Err(raise(error)))?;
        let handles = |(arrays, role): (&Arrays, Role)| -> Vec<_> {
            arrays
                .iter()
                .cloned()
                .map(if let Role::Carry = role { Handle::carry } else { Handle::argument })
                .collect()
        };
        Arrays::from_python(&function.call1(PyTuple::new(function.py(), lists.map(handles))?)?)
    };
    in_new_scope(attempt).unwrap_or_else(|exception| vec![Array::failed(defer(exception))])
}

/// Runs `transform`, and raises whatever a function that it traced did.
pub fn transformed<R>(
    py: Python<'_>,
    name: &'static str,
    transform: impl FnOnce() -> R,
) -> PyResult<R> {
    let result = located(py, name, true, transform);
    raise_deferred().map(|()| result)
}
