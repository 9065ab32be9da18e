//! What goes between square brackets.

use crate::convert::{FromPython, Object};
use crate::handle::Handle;
use pyo3::exceptions::{PyIndexError, PyOverflowError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyInt, PyList, PyRange, PySlice, PyTuple};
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

fn is_integer(array: &Array) -> bool {
    array.ndim() == 0 && array.dtype().is_integer()
}

fn is_position(item: &Index) -> bool {
    match item {
        Index::Array(array) => is_integer(array),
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

/// The `int` that `object` stands for.
fn integer<'py>(object: &Object<'py>) -> PyResult<Object<'py>> {
    object.call_method0(intern!(object.py(), "__index__"))
}

/// An integer. One that `i64` cannot hold is as good as its greatest, in a slice.
fn saturated(object: &Object<'_>) -> PyResult<i64> {
    match object.extract::<i64>() {
        Err(error) if error.is_instance_of::<PyOverflowError>(object.py()) => {
            Ok(if integer(object)?.lt(0)? { -i64::MAX } else { i64::MAX })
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

fn refuse(object: &Object<'_>, why: &str) -> PyErr {
    PyIndexError::new_err(format!("cannot index with {object:?}: {why}"))
}

fn position(object: &Object<'_>) -> PyResult<Index> {
    object.extract::<i64>().map(Index::from).map_err(|_| refuse(object, "it is out of range"))
}

fn item(object: &Object<'_>) -> PyResult<Index> {
    let py = object.py();
    if object.is_instance_of::<PyInt>() && !object.is_instance_of::<PyBool>() {
        position(object)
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
        array_item(object)
    }
}

/// An item that is none of Python's own: an array, a sequence, or another library's integer.
fn array_item(object: &Object<'_>) -> PyResult<Index> {
    let unfit =
        || refuse(object, "use integers, slices, `...`, None, or arrays of integers or bools");
    let Ok(array) = Array::from_python(object) else {
        return position(&integer(object).map_err(|_| unfit())?);
    };
    let has_no_type = || {
        object.is_instance_of::<PyList>()
            || object.is_instance_of::<PyTuple>()
            || object.is_instance_of::<PyRange>()
    };
    match array.dtype() {
        _ if object.is_instance_of::<PyBytes>() => Err(unfit()),
        // Unlike an array, a position is checked at once.
        _ if is_integer(&array) && !object.is_exact_instance_of::<Handle>() => position(object),
        dtype if dtype.is_integer() || dtype == DType::Bool || array.error().is_some() => {
            Ok(array.into())
        }
        _ if array.size() == 0 && has_no_type() => Ok(array.astype(DType::I64).into()),
        _ => Err(unfit()),
    }
}
