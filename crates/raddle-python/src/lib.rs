//! The extension module `raddle._core`. It converts arguments and results, and gives arrays the
//! identity that Python's assignment needs. Signatures and docstrings are in `python/raddle`.

mod array;
mod buffer;
mod callback;
mod control;
mod convert;
mod derivatives;
mod devices;
mod dlpack;
mod errors;
mod export;
mod foreign;
mod handle;
mod index;
mod jit;
mod linear;
mod networks;
mod operations;
mod profile;
mod shards;
mod site;
mod table;
mod threads;
mod tree;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    threads::watch_for_forks();
    raddle::binding::wrap_immediate_programs(|body| {
        Python::attach(|py| threads::detached(py, body))
    });
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<handle::Handle>()?;
    module.add_class::<foreign::Callback>()?;
    module.add_class::<foreign::Elementwise>()?;
    module.add_class::<jit::Jit>()?;
    module.add_class::<jit::Compiled>()?;
    module.add_class::<jit::Report>()?;
    module.add_class::<profile::KernelProfile>()?;
    module.add_class::<profile::Profile>()?;
    module.add_class::<profile::Profiler>()?;
    module.add_class::<tree::Structure>()?;
    module.add_function(wrap_pyfunction!(buffer::from_buffer, module)?)?;
    control::add_to(module)?;
    devices::add_to(module)?;
    dlpack::add_to(module)?;
    shards::add_to(module)?;
    module.add_function(wrap_pyfunction!(derivatives::checkpoint, module)?)?;
    module.add_function(wrap_pyfunction!(derivatives::custom, module)?)?;
    module.add_function(wrap_pyfunction!(derivatives::jacobian, module)?)?;
    module.add_function(wrap_pyfunction!(derivatives::jvp, module)?)?;
    module.add_function(wrap_pyfunction!(derivatives::value_and_grad, module)?)?;
    module.add_function(wrap_pyfunction!(derivatives::vjp, module)?)?;
    module.add_function(wrap_pyfunction!(threads::block_until_ready, module)?)?;
    module.add_function(wrap_pyfunction!(tree::flatten, module)?)?;
    let tables = operations::TABLES.iter().chain(linear::TABLES).chain(networks::TABLES);
    tables.copied().flatten().try_for_each(|entry| entry.add_to(module))
}
