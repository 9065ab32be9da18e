//! What a binding to another language needs, beside [`flat`](crate::flat) compilation.

use crate::array::State;
use crate::engine::compute::compute;
use crate::engine::record::{Problem, Site, at_site, build, primitive, try_build};
use crate::engine::{place, sizes, trace};
use crate::ops::shapes::require_at_most;
use crate::{Array, DType, Device, IntoShape, Result, Settings, Source};
use raddle_base::{Affine, Kind, Size};
use raddle_graph::Op;
use raddle_runtime::Buffer;
use raddle_runtime::gpu::Gpu;
pub use raddle_runtime::set_interruption;
use std::sync::{Arc, OnceLock};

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
    Settings::current().is_ok_and(Settings::profiles)
}

/// Whether reading `array` would compute nothing.
#[inline]
pub fn is_computed(array: &Array) -> bool {
    array.buffer().is_some() || array.as_literal().is_some()
}

/// As [`evaluate`](crate::evaluate), without waiting for a GPU.
#[track_caller]
pub fn start_computing(arrays: &[Array]) -> Result<()> {
    compute(&arrays.iter().collect::<Vec<_>>(), Source::caller())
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
    Array::new(array.0.kind.clone(), array.is_weak(), State::Stored(buffer.clone()))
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

/// An array's memory on a GPU, lent to another library.
pub struct GpuLoan {
    buffer: Arc<Buffer>,
}

impl GpuLoan {
    /// Computes `array`, which must be on a GPU, and waits for it. With `copies`, the loan is of a copy.
    #[track_caller]
    pub fn new(array: &Array, copies: bool) -> Result<GpuLoan> {
        let device = array.device();
        let mut buffer = try_build("lend", [array], || array.buffer_on(device))?;
        if copies {
            buffer = buffer.copy_to(device)?.into();
        }
        device.wait().map(|()| GpuLoan { buffer })
    }

    /// Where it is, on the device.
    pub fn address(&self) -> u64 {
        self.buffer.on_gpu().map_or(0, |memory| memory.address())
    }
}

impl Drop for GpuLoan {
    /// The borrower's kernels may still be reading it, and raddle's queue knows nothing of them.
    fn drop(&mut self) {
        let _ = Gpu::open(self.buffer.device()).and_then(Gpu::finish_all);
    }
}

/// Copies an array of `shape` from a GPU's memory, with `strides` elements between neighbours.
///
/// # Safety
/// All that lies between its first and its last element in memory must be on `device`.
#[track_caller]
pub unsafe fn copy_from_gpu(
    device: Device,
    address: u64,
    dtype: DType,
    (shape, strides): (&[i64], &[i64]),
) -> Array {
    build("from_dlpack", [], || {
        sizes::check_limits(&shape.into_shape())?;
        let reaches = || {
            shape
                .iter()
                .zip(strides)
                .map(|(extent, stride)| (extent - 1).max(0).saturating_mul(*stride))
        };
        let (back, span) =
            (-reaches().filter(|&x| x < 0).sum::<i64>(), 1 + reaches().map(i64::abs).sum::<i64>());
        let (span, bytes) = (if shape.contains(&0) { 0 } else { span }, dtype.bytes() as i64);
        // SAFETY: by this function's contract.
        let buffer = unsafe {
            Buffer::copy_from_gpu(
                device,
                address.wrapping_sub((back * bytes) as u64),
                (span * bytes) as usize,
            )
        };
        let flat = Array::from_buffer(buffer.map_err(Problem::of)?, dtype, span.into_shape())?
            .settled(Some(device));
        let cell = (0..)
            .zip(strides)
            .fold(Affine::constant(back), |cell, (axis, &x)| cell.plus_term(axis, x));
        Ok(primitive(Op::View { index: vec![cell], shape: shape.into_shape() }, &[&flat]))
    })
}

/// As [`Array::pow`], except that an integer to a negative power is an error, as in NumPy.
#[track_caller]
pub fn power(base: &Array, exponent: &Array) -> Array {
    const REFUSAL: &str = "an integer has no negative powers; make the base a float";
    build("pow", [base, exponent], || {
        let power = base.pow(exponent).checked()?;
        if [&power, exponent].iter().all(|x| x.dtype().kind() == Kind::Signed) {
            // The bounds of a size often prove it.
            match exponent.ndim() {
                0 => require_at_most(&Size::ZERO, &exponent.to_size()?, || REFUSAL.into())?,
                _ => crate::debug::check(&exponent.greater_equal(0), REFUSAL)?,
            }
        }
        Ok(power)
    })
}
