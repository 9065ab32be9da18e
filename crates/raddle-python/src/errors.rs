//! raddle's errors as Python's exceptions.

use crate::site::is_python;
use pyo3::exceptions::{PyIndexError, PyMemoryError, PyOSError, PyOverflowError};
use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use raddle::{Array, Error, ErrorKind};
use std::cell::Cell;

pyo3::import_exception!(numpy.exceptions, AxisError);

thread_local! {
    /// What Python code raised while raddle was calling it.
    static DEFERRED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Keeps `exception` until the error that stands for it reaches Python. The first one stays.
pub fn defer(exception: PyErr) -> Error {
    DEFERRED.set(DEFERRED.take().or(Some(exception)));
    Error::new(ErrorKind::Value, "call", "a Python function raised")
}

/// Raises what has been [deferred](defer), if anything.
pub fn raise_deferred() -> PyResult<()> {
    DEFERRED.take().map_or(Ok(()), Err)
}

/// Advice that names Rust's functions, and what it is in Python.
const ADVICE: [(&str, &str); 5] = [
    (
        "declare the ranges of its run-time extents",
        "list the integers that it comes from in `static_argnums`, or bound them with `within`",
    ),
    ("`select`", "`where`"),
    ("`to_size_in`", "`within`"),
    ("to `bincount_to`", "as `length=`"),
    ("to `repeat_each_to`", "as `total_repeat_length=`"),
];

/// The exception that NumPy would raise.
#[cold]
pub fn raise(error: Error) -> PyErr {
    if let Some(exception) = DEFERRED.take() {
        return exception;
    }
    if let Some(exception) = error.reason().and_then(|cause| cause.downcast_ref::<PyErr>()) {
        return Python::attach(|py| exception.clone_ref(py));
    }
    let mut text = ADVICE.iter().fold(error.to_string(), |text, pair| text.replace(pair.0, pair.1));
    // The traceback has the line of an error that is raised at once.
    if !is_python(error.line()) {
        text.truncate(text.rfind(" (at ").unwrap_or(text.len()));
    }
    let says = |words| error.message().contains(words);
    match error.kind() {
        ErrorKind::Shape if says("there is no axis") => AxisError::new_err(text),
        ErrorKind::Value if says("the integer") && says("fit") => PyOverflowError::new_err(text),
        ErrorKind::Limit if says("bytes") => PyMemoryError::new_err(text),
        ErrorKind::Shape | ErrorKind::Value | ErrorKind::Limit => PyValueError::new_err(text),
        ErrorKind::Type | ErrorKind::Trace => PyTypeError::new_err(text),
        ErrorKind::Index => PyIndexError::new_err(text),
        ErrorKind::File => PyOSError::new_err(text),
        _ => PyRuntimeError::new_err(text),
    }
}

/// `array`, unless it carries an error.
#[inline]
pub fn checked(array: Array) -> PyResult<Array> {
    array.error().map_or(Ok(array), |error| Err(raise(error)))
}

/// An exception, where raddle needs a type that its own errors convert to.
pub struct Raised(pub PyErr);

impl From<Error> for Raised {
    fn from(error: Error) -> Raised {
        Raised(raise(error))
    }
}
