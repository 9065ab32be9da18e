//! Meshes, and arrays on them. A mesh is a device, and so has a name.

use crate::convert::{Created, FromPython, IntoPython, Object};
use crate::errors::{defer, raise};
use crate::site::located;
use crate::threads::detached;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use raddle::{Array, Device, Mesh, Sharding};

pub fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("has_mpi", cfg!(feature = "mpi"))?;
    module.add_function(wrap_pyfunction!(from_parts, module)?)?;
    module.add_function(wrap_pyfunction!(make_mesh, module)?)?;
    module.add_function(wrap_pyfunction!(members, module)?)?;
    module.add_function(wrap_pyfunction!(parts, module)?)?;
    module.add_function(wrap_pyfunction!(shard, module)?)?;
    module.add_function(wrap_pyfunction!(sharding, module)?)
}

fn mesh_of(name: &Object<'_>) -> PyResult<Mesh> {
    Mesh::of(Device::from_python(name)?)
        .ok_or_else(|| PyTypeError::new_err(format!("{name} is not a mesh")))
}

/// Of these devices, or of all processes with the one device that is given.
#[pyfunction]
fn make_mesh(devices: &Object<'_>, is_world: bool) -> PyResult<String> {
    let (py, devices) = (devices.py(), Vec::<Device>::from_python(devices)?);
    let mesh =
        detached(py, || if is_world { Mesh::world(devices[0]) } else { Mesh::new(&devices) });
    mesh.map(|mesh| mesh.to_string()).map_err(raise)
}

/// This process's devices and rank, and the size.
#[pyfunction]
fn members(mesh: &Object<'_>) -> PyResult<(Vec<String>, usize, usize)> {
    mesh_of(mesh).map(|mesh| {
        (mesh.devices().iter().map(Device::to_string).collect(), mesh.rank(), mesh.size())
    })
}

#[pyfunction]
fn shard<'py>(
    x: &Object<'py>,
    mesh: &Object<'py>,
    axis: Option<isize>,
    lengths: Option<Vec<usize>>,
) -> PyResult<Object<'py>> {
    let (py, x, sharding) =
        (x.py(), Array::from_python(x)?, Sharding { mesh: mesh_of(mesh)?, axis, lengths });
    Created(located(py, "shard", false, || detached(py, || x.shard(&sharding)))).into_python(py)
}

#[pyfunction]
fn from_parts<'py>(
    shape: Vec<usize>,
    mesh: &Object<'py>,
    axis: isize,
    lengths: Option<Vec<usize>>,
    part: Py<PyAny>,
) -> PyResult<Object<'py>> {
    let (py, sharding) = (mesh.py(), Sharding { mesh: mesh_of(mesh)?, axis: Some(axis), lengths });
    let part = |rows: std::ops::Range<usize>| {
        let made =
            Python::attach(|py| Array::from_python(&part.bind(py).call1((rows.start, rows.end))?));
        made.unwrap_or_else(|exception| Array::failed(defer(exception)))
    };
    Created(located(py, "from_parts", false, || {
        detached(py, || Array::from_parts(shape, &sharding, part))
    }))
    .into_python(py)
}

/// The mesh, the axis and the lengths.
type Described = (String, Option<isize>, Option<Vec<usize>>);

#[pyfunction]
fn sharding(x: &Object<'_>) -> PyResult<Option<Described>> {
    let (py, x) = (x.py(), Array::from_python(x)?);
    Ok(detached(py, || x.sharding())
        .map_err(raise)?
        .map(|x| (x.mesh.to_string(), x.axis, x.lengths)))
}

#[pyfunction]
fn parts<'py>(x: &Object<'py>) -> PyResult<Object<'py>> {
    let (py, x) = (x.py(), Array::from_python(x)?);
    detached(py, || x.parts()).into_python(py)
}
