//! Profiles. `raddle.profile` puts a `with` block around these.

use crate::errors::raise;
use pyo3::prelude::*;
use std::path::PathBuf;

/// Times the kernels that this thread calls, until it finishes.
#[pyclass(module = "raddle._core")]
pub struct Profiler(Option<raddle::Profiler>);

#[pymethods]
impl Profiler {
    #[new]
    fn new() -> PyResult<Profiler> {
        raddle::Profiler::start().map(|profiler| Profiler(Some(profiler))).map_err(raise)
    }

    /// Stops, and puts what has run into `profile`.
    fn finish(&mut self, profile: &mut Profile) {
        profile.0 = self.0.take().map(raddle::Profiler::finish).unwrap_or_default();
    }
}

/// The time, bandwidth and arithmetic rate of each kernel. Printed, it lists them slowest first.
#[pyclass(module = "raddle")]
#[derive(Default)]
pub struct Profile(raddle::Profile);

/// What one kernel did.
#[pyclass(frozen, get_all, module = "raddle")]
pub struct KernelProfile {
    /// Its source lines, each with the operations from there.
    lines: Vec<String>,
    /// How often it ran.
    runs: u64,
    /// Its share of the time on the clock.
    seconds: f64,
    /// The most threads that shared one run.
    threads: usize,
    /// Its floating-point operations.
    flops: u64,
    /// The bytes of the cells that it read and wrote, wherever they were cached.
    bytes: u64,
}

#[pymethods]
impl KernelProfile {
    fn __repr__(&self) -> String {
        let KernelProfile { lines, runs, seconds, threads, flops, bytes } = self;
        format!(
            "KernelProfile(lines={lines:?}, runs={runs}, seconds={seconds:.3e}, threads={threads}, flops={flops}, bytes={bytes})"
        )
    }
}

#[pymethods]
impl Profile {
    #[new]
    fn new() -> Profile {
        Profile::default()
    }

    /// The kernels that ran, slowest first.
    #[getter]
    fn kernels(&self) -> Vec<KernelProfile> {
        let convert = |kernel: &raddle::KernelProfile| {
            let raddle::KernelProfile { lines, runs, threads, flops, bytes, .. } = kernel.clone();
            KernelProfile { lines, runs, seconds: kernel.seconds(), threads, flops, bytes }
        };
        self.0.kernels().into_iter().map(convert).collect()
    }

    /// Writes a timeline of the first 262,144 bands of kernels, in the JSON trace format that Perfetto opens.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        crate::site::located(py, "save", true, || self.0.save(path)).map_err(raise)
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}
