//! The way from generated code back into Rust: routines, buffers of run-time size, and interruption.

use crate::Buffer;
use crate::memory::Promise;
use crate::timeline::Timeline;
use raddle_base::Outcome;
use raddle_kernel::{Causes, Context, External, Failure, Service};
use smallvec::SmallVec;
use std::panic::catch_unwind;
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
    pub causes: Causes,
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
                let stops =
                    crate::mesh::is_interrupted() || catch_unwind(should_stop).unwrap_or(true);
                self.is_stopped.store(stops, Relaxed);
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
            // SAFETY: only generated code and `deliver` read it, and only what has been written.
            let allocate = |bytes: i64| unsafe { Buffer::uninitialised(bytes as usize) };
            let roomy = allocate(bytes.max(held.saturating_mul(2)));
            let buffer = roomy.or_else(|_| allocate(bytes)).map_err(|_| bytes)?;
            (*address, *held) = (buffer.address() as i64, buffer.length() as i64);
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
                let room = Promise::new(external.working_bytes);
                if let (&Err(bytes), 0) = (&room, context.failure.check) {
                    context.failure =
                        Failure { check: Service::Reserve as i64, values: [bytes, 0] };
                }
                if let Err(cause) = run(external, rest, context.failure.check == 0) {
                    context.failure = services.causes.record(external, cause);
                }
                return;
            }
        }
    };
    if let (Err(value), 0) = (outcome, context.failure.check) {
        context.failure = Failure { check: code, values: [value, 0] };
    }
}

/// Runs the routine, which fails if it panics. Unless it `is_wanted` it only zeroes the results, so that a
/// pass that has failed can finish.
///
/// # Safety
/// `addresses` must be those of its operands and results, and nothing else may be using the results.
pub(crate) unsafe fn run(external: &External, addresses: *const i64, is_wanted: bool) -> Outcome {
    let (mut operands, mut results) = (SmallVec::<_, 6>::new(), SmallVec::<_, 4>::new());
    // SAFETY: by this function's contract. The results are zeroed before they are borrowed.
    unsafe {
        // An empty array may have no address.
        let address = |position: usize| (*addresses.add(position)).max(1) as *mut u8;
        for &bytes in &external.operand_bytes {
            operands.push(std::slice::from_raw_parts(address(operands.len()), bytes));
        }
        for &bytes in &external.result_bytes {
            let start = address(operands.len() + results.len());
            start.write_bytes(0, bytes);
            results.push(std::slice::from_raw_parts_mut(start, bytes));
        }
    }
    if !is_wanted {
        return Ok(());
    }
    // The routine may call another program, which sets this for itself.
    let threads = crate::pool::THREADS.get();
    let outcome = external.routine.attempt(&operands, &mut results);
    crate::pool::THREADS.set(threads);
    outcome
}
