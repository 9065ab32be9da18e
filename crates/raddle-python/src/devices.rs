//! Devices, which Python knows by their names.

use crate::convert::{Created, FromPython, IntoPython, Object};
use crate::errors::raise;
use crate::handle::Handle;
use crate::site::located;
use crate::threads::detached;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use raddle::{Array, Device, Settings};

pub fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(default_device, module)?)?;
    module.add_function(wrap_pyfunction!(device_of, module)?)?;
    module.add_function(wrap_pyfunction!(devices, module)?)?;
    module.add_function(wrap_pyfunction!(make_on, module)?)?;
    module.add_function(wrap_pyfunction!(open_device, module)?)?;
    module.add_function(wrap_pyfunction!(set_default_device, module)?)?;
    module.add_function(wrap_pyfunction!(to_device, module)?)
}

impl FromPython for Device {
    fn from_python(object: &Object<'_>) -> PyResult<Device> {
        let device: Device = object.str()?.to_str()?.parse().map_err(raise)?;
        if device.kind == raddle::DeviceKind::Cuda {
            object.py().import("raddle._nvidia")?.call_method0("load")?;
        }
        device.open().map(|()| device).map_err(raise)
    }
}

#[pyfunction]
fn default_device() -> PyResult<String> {
    Ok(Settings::current().map_err(raise)?.device().to_string())
}

/// For this thread.
#[pyfunction]
fn set_default_device(device: &Object<'_>) -> PyResult<()> {
    Settings::current().map_err(raise)?.with_device(Device::from_python(device)?).make_current();
    Ok(())
}

/// Gives the device's usual name.
#[pyfunction]
fn open_device(device: &Object<'_>) -> PyResult<String> {
    Device::from_python(device).map(|device| device.to_string())
}

#[pyfunction]
fn devices(py: Python<'_>) -> Vec<String> {
    detached(py, Device::all).iter().map(Device::to_string).collect()
}

#[pyfunction]
fn device_of(x: &Handle) -> String {
    x.value().device().to_string()
}

#[pyfunction]
fn to_device<'py>(x: &Object<'py>, device: &Object<'py>) -> PyResult<Object<'py>> {
    let (py, x, device) = (x.py(), Array::from_python(x)?, Device::from_python(device)?);
    // A trace is this thread's, and so is the line, which `detached` leaves alone.
    Created(located(py, "to_device", false, || detached(py, || x.to_device(device))))
        .into_python(py)
}

/// `make(*arguments)`, made on `device` if it can be, and otherwise moved there.
#[pyfunction]
fn make_on<'py>(
    device: &Object<'py>,
    make: &Object<'py>,
    arguments: &Bound<'py, PyTuple>,
) -> PyResult<Object<'py>> {
    let settings = Settings::current().map_err(raise)?.with_device(Device::from_python(device)?);
    let made = settings.scope(|| make.call1(arguments))?;
    let value = made.cast_exact::<Handle>()?.get().value();
    if value.device() == settings.device() && !value.is_traced() {
        Ok(made)
    } else {
        to_device(&made, device)
    }
}
