//! The array's properties and operators. `python/raddle/_methods.py` adds its other methods.

// PyO3's generated code trips this lint when it expands inside another macro.
#![allow(unsafe_op_in_unsafe_fn)]

use crate::buffer;
use crate::convert::{FromPython, IntoPython, Object};
use crate::errors::{checked, raise};
use crate::handle::{Handle, Link};
use crate::index::Key;
use crate::site::located;
use crate::threads::compute;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::{PyComplex, PyInt};
use pyo3::{IntoPyObjectExt, ffi};
use raddle::{Array, Complex, DType};
use std::ffi::c_int;

type Operator = fn(&Array, Array) -> Array;

impl Handle {
    fn unary<'py>(
        &self,
        py: Python<'py>,
        name: &'static str,
        operator: fn(&Array) -> Array,
    ) -> PyResult<Object<'py>> {
        located(py, name, false, || operator(&self.value())).into_python(py)
    }

    fn binary<'py>(
        &self,
        other: &Object<'py>,
        name: &'static str,
        operator: Operator,
    ) -> PyResult<Object<'py>> {
        let py = other.py();
        match Array::from_python(other) {
            Ok(other) => {
                located(py, name, false, || operator(&self.value(), other)).into_python(py)
            }
            Err(error) if error.is_instance_of::<PyTypeError>(py) => {
                Ok(py.NotImplemented().into_bound(py))
            }
            Err(error) => Err(error),
        }
    }

    /// The computed value, which Python wants for `purpose`.
    fn concrete(&self, py: Python<'_>, purpose: &str) -> PyResult<Array> {
        let value = self.value();
        if self._is_being_traced() {
            return Err(PyTypeError::new_err(format!(
                "a traced array has no value yet, so it cannot be used {purpose}. Choose with \
                 `raddle.where(condition, x, y)` or `cond`, repeat with `fori_loop` or `while_loop`, \
                 list the argument that it comes from in `static_argnums`, or return it and read \
                 it outside"
            )));
        }
        compute(py, &value).map(|()| value)
    }

    fn number<'py>(&self, py: Python<'py>, purpose: &str) -> PyResult<Object<'py>> {
        let value = self.concrete(py, purpose)?;
        match value.dtype() {
            DType::Bool => value.item::<bool>().map_err(raise)?.into_bound_py_any(py),
            DType::U64 => value.item::<u64>().map_err(raise)?.into_bound_py_any(py),
            dtype if dtype.is_integer() => {
                value.item::<i64>().map_err(raise)?.into_bound_py_any(py)
            }
            dtype if dtype.is_complex() => {
                let Complex { re, im } = value.item::<Complex<f64>>().map_err(raise)?;
                Ok(PyComplex::from_doubles(py, re, im).into_any())
            }
            _ => value.item::<f64>().map_err(raise)?.into_bound_py_any(py),
        }
    }
}

/// Adds each binary operator and its reflection to the methods, which PyO3 takes in one block.
macro_rules! methods {
    ($($forward:ident $reflected:ident $name:ident;)* { $($rest:tt)* }) => {
        #[pymethods]
        impl Handle {
            $(
                fn $forward<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
                    self.binary(other, stringify!($name), |x, y| x.$name(y))
                }

                fn $reflected<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
                    self.binary(other, stringify!($name), |x, y| Array::$name(&y, x))
                }
            )*
            $($rest)*
        }
    };
}

methods! {
    __add__ __radd__ add;
    __sub__ __rsub__ subtract;
    __mul__ __rmul__ multiply;
    __truediv__ __rtruediv__ divide;
    __floordiv__ __rfloordiv__ floor_divide;
    __mod__ __rmod__ remainder;
    __matmul__ __rmatmul__ matmul;
    __and__ __rand__ bitwise_and;
    __or__ __ror__ bitwise_or;
    __xor__ __rxor__ bitwise_xor;
    __lshift__ __rlshift__ shift_left;
    __rshift__ __rrshift__ shift_right;
    {
        fn __pow__<'py>(&self, other: &Object<'py>, modulus: &Object<'py>) -> PyResult<Object<'py>> {
            match modulus.is_none() {
                true => self.binary(other, "pow", |x, y| raddle::binding::power(x, &y)),
                false => Err(PyTypeError::new_err("pow: arrays take no modulus")),
            }
        }

        fn __rpow__<'py>(&self, other: &Object<'py>, _modulus: &Object<'py>) -> PyResult<Object<'py>> {
            self.binary(other, "pow", |x, y| raddle::binding::power(&y, x))
        }

        fn __richcmp__<'py>(&self, other: &Object<'py>, comparison: CompareOp) -> PyResult<Object<'py>> {
            match comparison {
                CompareOp::Eq => self.binary(other, "equal", |x, y| x.equal(y)),
                CompareOp::Ne => self.binary(other, "not_equal", |x, y| x.not_equal(y)),
                CompareOp::Lt => self.binary(other, "less", |x, y| x.less(y)),
                CompareOp::Le => self.binary(other, "less_equal", |x, y| x.less_equal(y)),
                CompareOp::Gt => self.binary(other, "greater", |x, y| x.greater(y)),
                CompareOp::Ge => self.binary(other, "greater_equal", |x, y| x.greater_equal(y)),
            }
        }

        fn __neg__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            self.unary(py, "negative", Array::negative)
        }

        fn __pos__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            self.value().into_python(py)
        }

        fn __abs__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            self.unary(py, "abs", Array::abs)
        }

        fn __invert__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            self.unary(py, "bitwise_invert", Array::bitwise_not)
        }

        /// The type of the elements.
        #[getter]
        fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            checked(self.value())?.dtype().into_python(py)
        }

        /// The extent of each axis. Under `jit`, one that is known only at run time is a traced integer.
        #[getter]
        fn shape<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            located(py, "shape", false, || checked(self.value())?.shape().to_vec().into_python(py))
        }

        /// The number of axes.
        #[getter]
        fn ndim(&self) -> PyResult<usize> {
            Ok(checked(self.value())?.ndim())
        }

        /// The number of elements.
        #[getter]
        fn size<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            located(py, "size", false, || checked(self.value())?.size().into_python(py))
        }

        /// Whether it came from Python numbers alone, and so takes the type of whatever it meets.
        #[getter]
        fn weak_type(&self) -> bool {
            self.value().is_weak()
        }

        #[getter]
        fn _is_traced(&self) -> bool {
            self.value().is_traced()
        }

        /// Whether a transform is tracing it now, so that it has no elements yet.
        #[getter]
        fn _is_being_traced(&self) -> bool {
            self.value().is_traced() && raddle::binding::is_tracing()
        }

        #[getter]
        fn _is_scalar(&self) -> bool {
            self.is_scalar
        }

        fn __len__(&self) -> PyResult<usize> {
            match checked(self.value())?.shape().first().map(raddle::Size::known) {
                Some(Some(length)) => Ok(length as usize),
                Some(None) => Err(PyTypeError::new_err("the length is traced; use `x.shape[0]`")),
                None => Err(PyTypeError::new_err("an array with no axes has no length")),
            }
        }

        fn __getitem__<'py>(this: &Bound<'py, Self>, key: &Object<'py>) -> PyResult<Object<'py>> {
            let (py, key, value) = (this.py(), Key::from_python(key)?, this.get().value());
            located(py, "index", key.fails_late(), || match key.gives_view(value.ndim()) {
                true => Handle::view(this, Link::Slice(key.0))?.into_python(py),
                false => value.get(key.0).into_python(py),
            })
        }

        fn __setitem__(&self, key: &Object<'_>, values: &Object<'_>) -> PyResult<()> {
            let (py, key, values) = (key.py(), Key::from_python(key)?, Array::from_python(values)?);
            let fails_late = key.fails_late();
            located(py, "assign", fails_late, || {
                let updated = checked(self.value().at(key.0).set(values))?;
                // A bad index must be found while the old value is still there.
                if fails_late && !updated.is_traced() {
                    compute(py, &updated)?;
                }
                self.assign(py, updated)
            })
        }

        /// Takes the result of an in-place operator, which has this array's type.
        fn _assign(&self, py: Python<'_>, result: &Handle) -> PyResult<()> {
            let (old, new) = (self.value(), result.value());
            match old.shape() == new.shape() {
                true => located(py, "assign", false, || self.assign(py, new.astype(old.dtype()))),
                false => Err(PyValueError::new_err(format!(
                    "a result of shape {:?} cannot replace an array of shape {:?}", new.shape(), old.shape()
                ))),
            }
        }

        /// The only element, as a Python number.
        fn item<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            self.number(py, "as a Python number")
        }

        fn __bool__(&self, py: Python<'_>) -> PyResult<bool> {
            if checked(self.value())?.size().known().is_some_and(|count| count != 1) {
                return Err(PyValueError::new_err(
                    "only an array with one element is true or false; use `any` or `all`",
                ));
            }
            self.number(py, "in `if`, `while`, `and`, `or` or `not`, nor by Python's `max` or `min`")?.is_truthy()
        }

        fn __float__(&self, py: Python<'_>) -> PyResult<f64> {
            self.number(py, "as a Python float, nor by `math`, whose functions raddle has too")?.extract()
        }

        fn __int__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            py.get_type::<PyInt>().call1((self.number(py, "as a Python int")?,))
        }

        fn __index__<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            let value = checked(self.value())?;
            match value.ndim() == 0 && value.dtype().is_integer() {
                true => self.number(py, "as a Python int"),
                false => Err(PyTypeError::new_err("only an integer array with no axes is an index")),
            }
        }

        unsafe fn __getbuffer__(this: Bound<'_, Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
            // SAFETY: Python passes a place for one description, which has no owner on failure.
            unsafe {
                (*view).obj = std::ptr::null_mut();
                view.write(buffer::lend(this, flags)?);
            }
            Ok(())
        }

        unsafe fn __releasebuffer__(&self, view: *mut ffi::Py_buffer) {
            // SAFETY: Python releases each description that `__getbuffer__` filled once.
            unsafe { buffer::release(&*view) }
        }
    }
}
