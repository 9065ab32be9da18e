//! The way from generated code back into Rust: routines, buffers of run-time size, and interruption.

use crate::Buffer;
use crate::timeline::Timeline;
use raddle_kernel::{Context, External, Failure, Service};
use smallvec::SmallVec;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// How often a long call asks whether it should stop.
const POLLING_PERIOD: Duration = Duration::from_millis(50);

static SHOULD_STOP: OnceLock<fn() -> bool> = OnceLock::new();

/// Has a call with a long loop ask `should_stop` several times a second, on the thread that made the
/// call. The first one stays.
pub fn set_interruption(should_stop: fn() -> bool) {
    SHOULD_STOP.get_or_init(|| should_stop);
}

/// What the threads of one call share.
#[derive(Default)]
pub(crate) struct Services<'a> {
    pub externals: &'a [External],
    /// The buffers that slots hold, and then those that were delivered.
    pub buffers: Mutex<[Vec<Buffer>; 2]>,
    pub timeline: Mutex<Option<Box<Timeline>>>,
    is_stopped: AtomicBool,
    /// Set by the caller's first poll, so that a short call never reads the clock.
    asked: Mutex<Option<Instant>>,
}

impl<'a> Services<'a> {
    #[inline]
    pub fn new(externals: &'a [External]) -> Services<'a> {
        Services { externals, ..Services::default() }
    }

    /// Whether the call is to stop.
    pub fn poll(&self) -> bool {
        if let Some(should_stop) = SHOULD_STOP.get().filter(|_| crate::pool::SEAT.get() == 0) {
            let mut asked = self.asked.lock().unwrap_or_else(PoisonError::into_inner);
            if !self.is_stopped.load(Relaxed)
                && asked.get_or_insert_with(Instant::now).elapsed() >= POLLING_PERIOD
            {
                self.is_stopped.store(catch_unwind(should_stop).unwrap_or(true), Relaxed);
                *asked = None;
            }
        }
        self.is_stopped.load(Relaxed)
    }

    fn release(&self, address: i64) {
        let [reserved, _] = &mut *self.buffers.lock().unwrap_or_else(PoisonError::into_inner);
        reserved.retain(|buffer| buffer.address() as i64 != address);
    }

    /// Gives the bytes that could not be had, if any.
    fn reserve(&self, [address, held]: &mut [i64; 2], factors: &[i64]) -> Result<(), i64> {
        let bytes = factors.iter().fold(1i64, |product, &x| product.saturating_mul(x));
        if bytes > *held {
            self.release(*address);
            // Doubling keeps a buffer that grows on every trip from being allocated on every trip.
            let roomy = bytes.max(held.saturating_mul(2));
            // SAFETY: only generated code and `deliver` read it, and only what has been written.
            let buffer = unsafe { Buffer::uninitialised(roomy as usize) }.map_err(|_| bytes)?;
            (*address, *held) = (buffer.address() as i64, roomy);
            self.buffers.lock().unwrap_or_else(PoisonError::into_inner)[0].push(buffer);
        }
        Ok(())
    }

    /// # Safety
    /// `bytes` at `address` must have been written.
    unsafe fn deliver(&self, address: i64, bytes: i64) -> Result<(), i64> {
        let [reserved, delivered] =
            &mut *self.buffers.lock().unwrap_or_else(PoisonError::into_inner);
        let is_it =
            |buffer: &Buffer| buffer.address() as i64 == address && buffer.length() as i64 == bytes;
        delivered.push(match reserved.iter().position(is_it) {
            Some(position) => reserved.swap_remove(position),
            None if bytes == 0 => Buffer::copy_of(&[]).map_err(|_| bytes)?,
            // SAFETY: by this function's contract.
            None => Buffer::copy_of(unsafe {
                std::slice::from_raw_parts(address as *const u8, bytes as usize)
            })
            .map_err(|_| bytes)?,
        });
        Ok(())
    }
}

/// See [`raddle_kernel::FunctionId::EXTERNAL`].
///
/// # Safety
/// The context's services must be a [`Services`], and the arguments what the code that they start with
/// asks for.
pub(crate) unsafe extern "C" fn call(arguments: *const i64, context: *mut Context) {
    // SAFETY: by this function's contract.
    let (context, code, outcome) = unsafe {
        let (context, code, rest) = (&mut *context, *arguments, arguments.add(1));
        let services = &*context.services.cast::<Services>();
        match Service::of(code) {
            Some(Service::Poll) => (context, code, if services.poll() { Err(0) } else { Ok(()) }),
            Some(Service::Reserve) => {
                let factors = std::slice::from_raw_parts(rest.add(2), *rest.add(1) as usize);
                (context, code, services.reserve(&mut *(*rest as *mut [i64; 2]), factors))
            }
            Some(Service::Release) => {
                services.release(*rest);
                (context, code, Ok(()))
            }
            Some(Service::Time) => {
                if let Some(span) = Timeline::mark(*rest) {
                    services
                        .timeline
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .get_or_insert_default()
                        .add(span, *rest.add(1) as u64, *rest.add(2) == 0);
                }
                (context, code, Ok(()))
            }
            Some(Service::Deliver) => (context, code, services.deliver(*rest, *rest.add(1))),
            None => {
                let external = &services.externals[code as usize];
                (context, external.check as i64 + 1, run(external, rest).then_some(()).ok_or(0))
            }
        }
    };
    if let (Err(value), 0) = (outcome, context.failure.check) {
        context.failure = Failure { check: code, values: [value, 0] };
    }
}

/// Gives whether the routine succeeded, which it has not if it panics.
///
/// # Safety
/// `addresses` must be those of its operands and results, and nothing else may be using the results.
pub(crate) unsafe fn run(external: &External, addresses: *const i64) -> bool {
    // SAFETY: by this function's contract. The results are zeroed before they are borrowed.
    let (operands, mut results) = unsafe {
        let mut addresses = (0..).map(|position| *addresses.add(position) as *mut u8);
        let operand = |(&bytes, start): (&usize, *mut u8)| {
            std::slice::from_raw_parts(start.cast_const(), bytes)
        };
        let operands: SmallVec<[_; 4]> =
            external.operand_bytes.iter().zip(&mut addresses).map(operand).collect();
        let result = |(&bytes, start): (&usize, *mut u8)| {
            start.write_bytes(0, bytes);
            std::slice::from_raw_parts_mut(start, bytes)
        };
        (
            operands,
            external.result_bytes.iter().zip(addresses).map(result).collect::<SmallVec<[_; 4]>>(),
        )
    };
    catch_unwind(AssertUnwindSafe(|| external.routine.run(&operands, &mut results)))
        .unwrap_or(false)
}
