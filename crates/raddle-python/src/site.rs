//! The user's line, for errors found at run time and for reports.

use pyo3::prelude::*;
use pyo3::types::PyString;
use pyo3::{ffi, intern};
use raddle::Source;
use raddle::binding::{as_operation, is_profiling, is_tracing};
use rustc_hash::FxHashSet;
use std::sync::{LazyLock, Mutex, PoisonError};

const NOWHERE: Source = Source { file: "<python>", line: 0 };

/// Whether `source` is a line of the user's program.
pub fn is_python(source: Source) -> bool {
    source != NOWHERE && !source.file.ends_with(".rs")
}

/// Runs `body` as `operation`. Finding the line takes longer than most operations do, so it is done
/// only under a trace or a profile, or if the operation `fails_late`: when its program runs.
#[inline]
pub fn located<R>(
    py: Python<'_>,
    operation: &'static str,
    fails_late: bool,
    body: impl FnOnce() -> R,
) -> R {
    let source = if fails_late || is_tracing() || is_profiling() { users_line(py) } else { None };
    as_operation(operation, source.unwrap_or(NOWHERE), body)
}

/// The line that the innermost frame outside this package is at.
fn users_line(py: Python<'_>) -> Option<Source> {
    // SAFETY: the thread is attached, and this gives a borrowed frame or null.
    let mut frame = unsafe { Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetFrame().cast()) }?;
    let is_ours = |frame: &Bound<'_, PyAny>| {
        let module = frame.getattr(intern!(py, "f_globals"))?.get_item(intern!(py, "__name__"))?;
        PyResult::Ok(module.extract::<&str>()?.starts_with("raddle."))
    };
    while is_ours(&frame).unwrap_or(false) {
        frame = frame.getattr(intern!(py, "f_back")).ok()?;
    }
    let file =
        frame.getattr(intern!(py, "f_code")).ok()?.getattr(intern!(py, "co_filename")).ok()?;
    let line = frame.getattr(intern!(py, "f_lineno")).ok()?.extract().ok()?;
    Some(Source { file: interned(file.cast::<PyString>().ok()?.to_str().ok()?), line })
}

fn interned(file: &str) -> &'static str {
    static FILES: LazyLock<Mutex<FxHashSet<&'static str>>> = LazyLock::new(Mutex::default);
    let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
    files.get(file).copied().unwrap_or_else(|| {
        let file = &*String::leak(file.into());
        files.insert(file);
        file
    })
}
