//! Arguments from Python, and results for it.

use crate::errors::{checked, raise};
use crate::handle::Handle;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyList, PyTuple};
use raddle::binding::{adrift, released};
use raddle::{Array, AxisList, Complex, DType, Size};
use std::path::PathBuf;

pub type Object<'py> = Bound<'py, PyAny>;

/// A type that an argument converts to.
pub trait FromPython: Sized {
    /// Whether an array, given for a list of these, holds the items rather than being one.
    const IS_ELEMENT: bool = false;

    fn from_python(object: &Object<'_>) -> PyResult<Self>;
}

/// A type that converts to a result.
pub trait IntoPython {
    fn into_python(self, py: Python<'_>) -> PyResult<Object<'_>>;
}

/// The value of one of raddle's arrays, or a Python number as a weak scalar.
#[inline]
pub fn plain_array(object: &Object<'_>) -> Option<Array> {
    if let Ok(handle) = object.cast_exact::<Handle>() {
        Some(handle.get().value())
    } else if let Ok(number) = object.cast_exact::<PyFloat>() {
        Some(number.value().into())
    } else if object.is_exact_instance_of::<PyInt>() {
        let whole = object.extract::<i64>().map(Array::from);
        let whole = whole.or_else(|_| object.extract::<u64>().map(Array::from));
        whole.or_else(|_| object.extract::<f64>().map(Array::from)).ok()
    } else if let Ok(number) = object.cast_exact::<PyComplex>() {
        Some(Complex::new(number.real(), number.imag()).into())
    } else {
        object.cast_exact::<PyBool>().ok().map(|truth| truth.is_true().into())
    }
}

impl FromPython for Array {
    #[inline]
    fn from_python(object: &Object<'_>) -> PyResult<Array> {
        static AS_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        if let Some(array) = plain_array(object) {
            return Ok(array);
        }
        let converted =
            AS_ARRAY.import(object.py(), "raddle._creation", "asarray")?.call1((object,));
        Ok(adrift(converted?.cast_exact::<Handle>()?.get().value()))
    }
}

/// Python's element types, in the order of [`DType::ALL`].
fn dtypes(py: Python<'_>) -> PyResult<&[Py<PyAny>]> {
    static DTYPES: PyOnceLock<Vec<Py<PyAny>>> = PyOnceLock::new();
    let all = DTYPES.get_or_try_init(py, || {
        let by_name = py.import("raddle._dtypes")?.getattr("BY_RUST_NAME")?;
        DType::ALL
            .iter()
            .map(|dtype| Ok(by_name.get_item(dtype.to_string())?.unbind()))
            .collect::<PyResult<_>>()
    });
    Ok(all?)
}

impl FromPython for DType {
    fn from_python(object: &Object<'_>) -> PyResult<DType> {
        static AS_DTYPE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let all = dtypes(object.py())?;
        let find = |wanted: &Object<'_>| all.iter().zip(DType::ALL).find(|x| x.0.is(wanted));
        let found = match find(object) {
            None => find(
                &AS_DTYPE.import(object.py(), "raddle._dtypes", "as_dtype")?.call1((object,))?,
            ),
            found => found,
        };
        found.map(|x| x.1).ok_or_else(|| PyTypeError::new_err(format!("{object} is not supported")))
    }
}

impl IntoPython for DType {
    fn into_python(self, py: Python<'_>) -> PyResult<Object<'_>> {
        let position = DType::ALL.iter().position(|&dtype| dtype == self);
        Ok(dtypes(py)?[position.expect("the list has every type")].bind(py).clone())
    }
}

impl FromPython for Size {
    const IS_ELEMENT: bool = true;

    fn from_python(object: &Object<'_>) -> PyResult<Size> {
        match object.cast_exact::<Handle>().map(Bound::get) {
            Ok(Handle { extent: Some(extent), .. }) => Ok(extent.clone()),
            Ok(handle) => handle.value().to_size().map_err(raise),
            Err(_) => Ok(object.extract::<i64>()?.into()),
        }
    }
}

impl IntoPython for Size {
    fn into_python(self, py: Python<'_>) -> PyResult<Object<'_>> {
        if let Some(known) = self.known() {
            return known.into_bound_py_any(py);
        }
        let mut handle = Handle::new(checked(Array::from(&self))?);
        handle.extent = Some(self);
        handle.into_bound_py_any(py)
    }
}

/// `None`, one axis or several.
impl FromPython for AxisList {
    fn from_python(object: &Object<'_>) -> PyResult<AxisList> {
        Ok(AxisList { axes: FromPython::from_python(object)?, keep: false })
    }
}

impl<T: FromPython> FromPython for Option<T> {
    fn from_python(object: &Object<'_>) -> PyResult<Option<T>> {
        (!object.is_none()).then(|| T::from_python(object)).transpose()
    }
}

/// A tuple or a list, or one item alone.
impl<T: FromPython> FromPython for Vec<T> {
    fn from_python(object: &Object<'_>) -> PyResult<Vec<T>> {
        let is_list = object.is_instance_of::<PyTuple>()
            || object.is_instance_of::<PyList>()
            || T::IS_ELEMENT && !object.is_instance_of::<PyInt>() && object.len().is_ok();
        match is_list {
            true => object.try_iter()?.map(|item| T::from_python(&item?)).collect(),
            false => Ok(vec![T::from_python(object)?]),
        }
    }
}

/// A pair, or one value for both.
impl<T: FromPython + Clone> FromPython for (T, T) {
    fn from_python(object: &Object<'_>) -> PyResult<(T, T)> {
        match &Vec::<T>::from_python(object)?[..] {
            [both] => Ok((both.clone(), both.clone())),
            [first, second] => Ok((first.clone(), second.clone())),
            _ => Err(PyValueError::new_err(format!("{object} is not a pair"))),
        }
    }
}

impl FromPython for bool {
    fn from_python(object: &Object<'_>) -> PyResult<bool> {
        object.is_truthy()
    }
}

/// Converts each of some strings to a variant of an enum.
macro_rules! choices {
    ($kind:ident: $($text:literal => $variant:ident),*) => {
        impl $crate::convert::FromPython for $kind {
            fn from_python(object: &$crate::convert::Object<'_>) -> pyo3::PyResult<$kind> {
                match pyo3::types::PyAnyMethods::extract::<&str>(object) {
                    $(Ok($text) => Ok($kind::$variant),)*
                    _ => Err(pyo3::exceptions::PyValueError::new_err(format!(
                        "{object:?} is not one of {:?}", [$($text),*]
                    ))),
                }
            }
        }
    };
}
pub(crate) use choices;

macro_rules! as_in_pyo3 {
    ($($kind:ty),*) => {$(
        impl FromPython for $kind {
            fn from_python(object: &Object<'_>) -> PyResult<$kind> {
                object.extract()
            }
        }
    )*};
}
as_in_pyo3!(isize, usize, i64, u64, f64, String, PathBuf);

macro_rules! given_by_pyo3 {
    ($($kind:ty),*) => {$(
        impl IntoPython for $kind {
            #[inline]
            fn into_python(self, py: Python<'_>) -> PyResult<Object<'_>> {
                self.into_bound_py_any(py)
            }
        }
    )*};
}
given_by_pyo3!(String, Handle);

impl IntoPython for () {
    fn into_python(self, py: Python<'_>) -> PyResult<Object<'_>> {
        Ok(py.None().into_bound(py))
    }
}

impl IntoPython for Array {
    #[inline]
    fn into_python(self, py: Python<'_>) -> PyResult<Object<'_>> {
        Handle::new(released(checked(self)?)).into_python(py)
    }
}

/// The result of a function that makes an array; see [`Handle::created`].
pub struct Created(pub Array);

impl IntoPython for Created {
    fn into_python(self, py: Python<'_>) -> PyResult<Object<'_>> {
        Handle::created(released(checked(self.0)?)).into_python(py)
    }
}

impl<T: IntoPython> IntoPython for raddle::Result<T> {
    fn into_python(self, py: Python<'_>) -> PyResult<Object<'_>> {
        self.map_err(raise)?.into_python(py)
    }
}

/// A tuple.
impl<T: IntoPython> IntoPython for Vec<T> {
    fn into_python(self, py: Python<'_>) -> PyResult<Object<'_>> {
        let items: PyResult<Vec<_>> = self.into_iter().map(|item| item.into_python(py)).collect();
        Ok(PyTuple::new(py, items?)?.into_any())
    }
}

impl<A: IntoPython, B: IntoPython> IntoPython for (A, B) {
    fn into_python(self, py: Python<'_>) -> PyResult<Object<'_>> {
        (self.0.into_python(py)?, self.1.into_python(py)?).into_bound_py_any(py)
    }
}
