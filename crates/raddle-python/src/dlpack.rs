//! Arrays on a GPU in and out, by DLPack. Those in main memory go through NumPy.

use crate::convert::{Created, IntoPython, Object};
use crate::errors::{checked, raise};
use crate::handle::Handle;
use crate::threads::detached;
use dlpark::ffi::{
    DLDataType, DLDataTypeCode, DLDevice, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned,
};
use dlpark::metadata::Dynamic;
use dlpark::{Managed, ManagedTensorBase};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use raddle::binding::{GpuLoan, copy_from_gpu};
use raddle::{DType, Device, DeviceKind};

/// An OpenCL tensor is a `cl_mem`, which raddle's memory is not.
const KINDS: [(DeviceKind, DLDeviceType); 2] =
    [(DeviceKind::Cuda, DLDeviceType::CUDA), (DeviceKind::Emulator, DLDeviceType::EXTDEV)];

pub fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(dlpack_device, module)?)?;
    module.add_function(wrap_pyfunction!(from_capsule, module)?)?;
    module.add_function(wrap_pyfunction!(to_capsule, module)?)
}

fn refusal(cause: impl ToString) -> PyErr {
    PyBufferError::new_err(cause.to_string())
}

fn data_type(dtype: DType) -> DLDataType {
    let code = match dtype {
        DType::Bool => DLDataTypeCode::BOOL,
        DType::BF16 => DLDataTypeCode::BFLOAT,
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => DLDataTypeCode::UINT,
        _ if dtype.is_integer() => DLDataTypeCode::INT,
        _ if dtype.is_complex() => DLDataTypeCode::COMPLEX,
        _ => DLDataTypeCode::FLOAT,
    };
    DLDataType { code, bits: (8 * dtype.bytes()) as u8, lanes: 1 }
}

/// Where DLPack finds the array: on its GPU, or else in main memory.
#[pyfunction]
fn dlpack_device(x: &Handle) -> (u32, i32) {
    let Device { kind, index } = x.value().device();
    KINDS.iter().find(|x| x.0 == kind).map_or((DLDeviceType::CPU.0, 0), |x| (x.1.0, index.into()))
}

fn managed<M: ManagedTensorBase>(
    x: &Handle,
    loan: GpuLoan,
    shape: Vec<i64>,
) -> PyResult<Managed<M>> {
    let (strides, address) =
        (dlpark::tensor::compact_strides(&shape).map_err(refusal)?, loan.address());
    let (mut tensor, (kind, device_id)) = (
        Dynamic::new(shape, strides).initialize_as::<M>(Box::new(loan)).map_err(refusal)?,
        dlpack_device(x),
    );
    tensor
        .set_data(address as _)
        .set_dtype(data_type(x.value().dtype()))
        .set_device(DLDevice { device_type: DLDeviceType(kind), device_id });
    // SAFETY: the tensor owns the loan, whose memory holds a row-major array of this shape and type.
    Ok(unsafe { tensor.finish() })
}

/// The array is complete when this returns, so the consumer's stream needs no ordering.
#[pyfunction]
fn to_capsule<'py>(
    py: Python<'py>,
    x: &Handle,
    is_versioned: bool,
    copies: bool,
) -> PyResult<Object<'py>> {
    let value = checked(x.value())?;
    let shape = value.extents().map_err(raise)?.into_iter().map(|extent| extent as i64).collect();
    let loan = detached(py, || GpuLoan::new(&value, copies)).map_err(raise)?;
    match is_versioned {
        true => managed::<DLManagedTensorVersioned>(x, loan, shape)?.into_bound_py_any(py),
        false => managed::<DLManagedTensor>(x, loan, shape)?.into_bound_py_any(py),
    }
}

/// A copy, on the same GPU, of anything there that has `__dlpack__`.
#[pyfunction]
fn from_capsule<'py>(x: &Object<'py>) -> PyResult<Object<'py>> {
    let capsule = x.call_method0("__dlpack__")?;
    let imported = dlpark::python::from_dlpack(capsule.as_borrowed(), None, None)?;
    let tensor = imported.validate().map_err(refusal)?;
    let (DLDevice { device_type, device_id }, own) = (tensor.device(), tensor.dtype());
    let kind = KINDS
        .iter()
        .find(|x| x.1 == device_type)
        .ok_or_else(|| refusal("from_dlpack: raddle has no such device"))?
        .0;
    let is_same = |&dtype: &DType| matches!(data_type(dtype), x if (x.code, x.bits, x.lanes) == (own.code, own.bits, own.lanes));
    let dtype = DType::ALL
        .into_iter()
        .find(is_same)
        .ok_or_else(|| refusal("from_dlpack: raddle has no such element type"))?;
    let (device, address) =
        (Device { kind, index: device_id as u16 }, tensor.data_ptr() as u64 + tensor.byte_offset());
    let (shape, strides) = (tensor.shape(), tensor.strides_or_compact().map_err(refusal)?);
    // SAFETY: the producer vouches for its tensor, which stays alive until this returns.
    Created(detached(x.py(), || unsafe {
        copy_from_gpu(device, address, dtype, (shape, &strides))
    }))
    .into_python(x.py())
}
