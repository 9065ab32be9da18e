//! What a binding to another language needs, beside [`flat`](crate::flat) compilation.

use crate::engine::record::{Problem, Site, at_site, build};
use crate::engine::{place, trace};
use crate::{Array, DType, IntoShape, Source};
use raddle_runtime::Buffer;
pub use raddle_runtime::set_interruption;
use std::sync::OnceLock;

/// Runs `body` as one operation called `operation`. Errors and reports name that and `source`, a
/// line of the other language's program, in place of Rust's.
#[inline]
pub fn as_operation<R>(operation: &'static str, source: Source, body: impl FnOnce() -> R) -> R {
    at_site(Some(Site { operation, source }), body)
}

/// Calls its argument once, on the same thread.
pub type Wrapper = fn(&mut (dyn FnMut() + Send));

static WRAPPER: OnceLock<Wrapper> = OnceLock::new();

/// Has `wrapper` called around each program that runs as soon as it is built, as factorisations and
/// derivatives outside `jit` do, so that it can release an interpreter's lock. The first one stays.
pub fn wrap_immediate_programs(wrapper: Wrapper) {
    WRAPPER.get_or_init(|| wrapper);
}

/// Runs `body`, which calls none of the user's code, inside the binding's wrapper.
pub(crate) fn unattended<R: Send>(body: impl FnOnce() -> R + Send) -> R {
    let Some(wrapper) = WRAPPER.get() else { return body() };
    let (mut body, mut result) = (Some(body), None);
    wrapper(&mut || result = body.take().map(|body| body()));
    result.expect("a wrapper calls its argument once")
}

/// Whether a transform is tracing this thread's operations.
#[inline]
pub fn is_tracing() -> bool {
    trace::is_active()
}

/// Whether this thread is taking a profile.
#[inline]
pub fn is_profiling() -> bool {
    crate::Settings::current().is_ok_and(crate::Settings::profiles)
}

/// Whether reading `array` would compute nothing.
#[inline]
pub fn is_computed(array: &Array) -> bool {
    array.buffer().is_some() || array.as_literal().is_some()
}

/// As [`evaluate`](crate::evaluate), without waiting for a GPU.
#[track_caller]
pub fn start_computing(arrays: &[Array]) -> crate::Result<()> {
    crate::engine::compute::compute(&arrays.iter().collect::<Vec<_>>(), Source::caller())
}

/// Whether reading `array` would neither compute nor wait.
#[inline]
pub fn is_ready(array: &Array) -> bool {
    array.buffer().map_or(array.as_literal().is_some(), |buffer| buffer.is_near())
}

/// `array` as the result of an operation: on the default device, unless its operands have decided otherwise.
#[inline]
pub fn released(array: Array) -> Array {
    array.released()
}

/// `array`, made from the other language's own data, as an operand that goes wherever it is used.
pub fn adrift(array: Array) -> Array {
    let Some(buffer) = array.buffer() else { return array };
    Array::new(array.0.kind.clone(), array.is_weak(), crate::array::State::Stored(buffer.clone()))
}

/// Copies row-major, little-endian elements, which must fill `shape` exactly.
#[track_caller]
pub fn from_bytes(bytes: &[u8], shape: impl IntoShape, dtype: DType) -> Array {
    build("from_bytes", [], || {
        Array::from_buffer(
            Buffer::copy_onto(place::default_for_data(), bytes).map_err(Problem::of)?,
            dtype,
            shape.into_shape(),
        )
    })
}
