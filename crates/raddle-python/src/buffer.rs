//! Elements in and out, by Python's buffer protocol.

use crate::convert::{Created, FromPython, IntoPython, Object};
use crate::errors::raise;
use crate::handle::Handle;
use crate::threads::compute;
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use raddle::{Array, DType};
use std::borrow::Cow;
use std::ffi::{CStr, c_int, c_long};
use std::ptr::null_mut;

/// Copies a row-major buffer whose elements have the type `dtype`.
#[pyfunction]
pub fn from_buffer<'py>(
    source: &Object<'py>,
    shape: Vec<usize>,
    dtype: &Object<'py>,
) -> PyResult<Object<'py>> {
    let (dtype, buffer) = (DType::from_python(dtype)?, PyUntypedBuffer::get(source)?);
    let bytes: &[u8] = match buffer.len_bytes() {
        0 => &[],
        _ if !buffer.is_c_contiguous() => {
            return Err(PyBufferError::new_err("the buffer has gaps"));
        }
        // SAFETY: a contiguous buffer has this many bytes, and stays alive until it is dropped.
        length => unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast(), length) },
    };
    Created(raddle::binding::from_bytes(bytes, shape, dtype)).into_python(source.py())
}

/// The `struct` module's name for `dtype`.
fn format(dtype: DType) -> Option<&'static CStr> {
    let is_long = size_of::<c_long>() == 8;
    Some(match dtype {
        DType::Bool => c"?",
        DType::I8 => c"b",
        DType::I16 => c"h",
        DType::I32 => c"i",
        DType::I64 if is_long => c"l",
        DType::I64 => c"q",
        DType::U8 => c"B",
        DType::U16 => c"H",
        DType::U32 => c"I",
        DType::U64 if is_long => c"L",
        DType::U64 => c"Q",
        DType::F16 => c"e",
        DType::F32 => c"f",
        DType::F64 => c"d",
        DType::Complex64 => c"Zf",
        DType::Complex128 => c"Zd",
        DType::BF16 => return None,
    })
}

/// What a lent buffer points into. While it holds the value, no call can reuse that memory.
struct Loan {
    _value: Array,
    _scalar: Vec<u8>,
    shape: Vec<isize>,
    strides: Vec<isize>,
}

/// Describes the current value's elements, which may only be read.
pub fn lend(handle: Bound<'_, Handle>, flags: c_int) -> PyResult<ffi::Py_buffer> {
    let (value, wants) = (handle.get().value(), |flag| flags & flag == flag);
    let refuse = |why: &'static str| Err(PyBufferError::new_err(why));
    let Some(format) = format(value.dtype()) else {
        return refuse("buffers have no format for this element type");
    };
    if wants(ffi::PyBUF_WRITABLE) || wants(ffi::PyBUF_F_CONTIGUOUS) && value.ndim() > 1 {
        return refuse("an array's memory is row-major and read-only");
    }
    compute(handle.py(), &value)?;
    let shape: Vec<_> = value.extents().map_err(raise)?.into_iter().map(|x| x as isize).collect();
    let width = value.dtype().bytes() as isize;
    let stride = |axis: usize| width * shape[axis + 1..].iter().product::<isize>();
    let strides = (0..shape.len()).map(stride).collect();
    let bytes = value.to_bytes().map_err(raise)?;
    let (address, length) = (bytes.as_ptr(), bytes.len());
    let scalar = if let Cow::Owned(bytes) = bytes { bytes } else { Vec::new() };
    let mut loan = Box::new(Loan { _value: value, _scalar: scalar, shape, strides });
    let mut view = ffi::Py_buffer::new();
    (view.buf, view.len, view.readonly) = (address.cast_mut().cast(), length as isize, 1);
    view.itemsize = width;
    view.ndim = if wants(ffi::PyBUF_ND) { loan.shape.len() as c_int } else { 1 };
    view.format = if wants(ffi::PyBUF_FORMAT) { format.as_ptr().cast_mut() } else { null_mut() };
    let list = |flag, list: &mut [isize]| match wants(flag) && !list.is_empty() {
        true => list.as_mut_ptr(),
        false => null_mut(),
    };
    view.shape = list(ffi::PyBUF_ND, &mut loan.shape);
    view.strides = list(ffi::PyBUF_STRIDES, &mut loan.strides);
    (view.internal, view.obj) = (Box::into_raw(loan).cast(), handle.into_ptr());
    Ok(view)
}

/// Ends a loan.
///
/// # Safety
/// `view` must come from [`lend`], and be released only once.
pub unsafe fn release(view: &ffi::Py_buffer) {
    // SAFETY: `lend` put a boxed loan there.
    drop(unsafe { Box::from_raw(view.internal.cast::<Loan>()) });
}
