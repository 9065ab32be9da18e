//! What goes between square brackets.

use crate::convert::{FromPython, Object};
use crate::handle::Handle;
use pyo3::exceptions::{PyIndexError, PyOverflowError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyInt, PyList, PySlice, PyTuple};
use raddle::{Array, DType, Index, Position, Slice};

/// A whole index.
pub struct Key(pub Vec<Index>);

impl FromPython for Key {
    fn from_python(object: &Object<'_>) -> PyResult<Key> {
        match object.cast::<PyTuple>() {
            Ok(items) => items.iter_borrowed().map(|x| item(&x)).collect::<PyResult<_>>().map(Key),
            Err(_) => Ok(Key(vec![item(object)?])),
        }
    }
}

fn is_position(item: &Index) -> bool {
    match item {
        Index::Array(array) => array.ndim() == 0 && array.dtype().is_integer(),
        other => matches!(other, Index::At(_)),
    }
}

impl Key {
    /// Whether NumPy gives a view of an array with `rank` axes, and not a copy or a scalar.
    pub fn gives_view(&self, rank: usize) -> bool {
        let is_basic = |item: &Index| is_position(item) || !matches!(item, Index::Array(_));
        self.0.iter().all(is_basic) && !(self.0.len() == rank && self.0.iter().all(is_position))
    }

    /// Whether a position may turn out to be out of range when the program runs.
    pub fn fails_late(&self) -> bool {
        self.0.iter().any(|item| matches!(item, Index::Array(_)))
    }
}

/// An integer. One that `i64` cannot hold is as good as its greatest, in a slice.
fn saturated(object: &Object<'_>) -> PyResult<i64> {
    match object.extract::<i64>() {
        Err(error) if error.is_instance_of::<PyOverflowError>(object.py()) => {
            Ok(if object.lt(0)? { -i64::MAX } else { i64::MAX })
        }
        result => result,
    }
}

fn bound(object: Object<'_>) -> PyResult<Option<Position>> {
    Ok(Some(match object.cast_exact::<Handle>().map(Bound::get) {
        _ if object.is_none() => return Ok(None),
        Ok(Handle { extent: Some(extent), .. }) => extent.into(),
        Ok(handle) => handle.value().into(),
        Err(_) => saturated(&object)?.into(),
    }))
}

fn item(object: &Object<'_>) -> PyResult<Index> {
    let py = object.py();
    let refuse = |why: &str| PyIndexError::new_err(format!("cannot index with {object:?}: {why}"));
    if object.is_instance_of::<PyInt>() && !object.is_instance_of::<PyBool>() {
        object.extract::<i64>().map(Index::from).map_err(|_| refuse("it is out of range"))
    } else if object.is_instance_of::<PySlice>() {
        let step = object.getattr(intern!(py, "step"))?;
        Ok(Index::Slice(Slice {
            start: bound(object.getattr(intern!(py, "start"))?)?,
            stop: bound(object.getattr(intern!(py, "stop"))?)?,
            inclusive: false,
            step: if step.is_none() { 1 } else { saturated(&step)? as isize },
        }))
    } else if object.is_none() {
        Ok(Index::NewAxis)
    } else if object.is(py.Ellipsis()) {
        Ok(Index::Ellipsis)
    } else {
        let allowed = "use integers, slices, `...`, None, or arrays of integers or bools";
        let array = Array::from_python(object).map_err(|_| refuse(allowed))?;
        let is_fit = array.dtype().is_integer() || array.dtype() == DType::Bool;
        match is_fit || array.error().is_some() {
            true => Ok(array.into()),
            false if array.size() == 0 && object.is_instance_of::<PyList>() => {
                Ok(array.astype(DType::I64).into())
            }
            false => Err(refuse(allowed)),
        }
    }
}
