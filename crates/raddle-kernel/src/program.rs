//! A whole compiled program, and what its code expects of the runtime.

use crate::{Function, FunctionId};
use raddle_base::{CheckMessage, Routine};
use std::sync::Arc;

/// What the compiler needs to know of the machine. Rounding may depend on it, so it is fixed for
/// each back end rather than measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// The width of a vector register.
    pub vector_bytes: usize,
    /// How many vector registers there are.
    pub vector_registers: usize,
    /// Whether any access can be masked, which allows [`Op::Gather`](crate::Op::Gather) and a
    /// [count](crate::Place::count) of narrow lanes.
    pub has_masks: bool,
}

impl Target {
    /// x86-64 with AVX2, FMA and F16C. The C back end and the interpreter use it by default.
    pub const AVX2: Target = Target { vector_bytes: 32, vector_registers: 16, has_masks: false };
    /// x86-64 with AVX-512.
    pub const AVX512: Target = Target { vector_bytes: 64, vector_registers: 32, has_masks: true };
    /// AArch64 with NEON.
    pub const NEON: Target = Target { vector_bytes: 16, vector_registers: 32, has_masks: false };
}

/// The alignment of the arena, of each thread's scratch and of every fresh result.
pub const ALIGNMENT: usize = 64;

/// A compiled [`Function`]: it takes the address of its arguments and the thread's context.
pub type Entry = unsafe extern "C" fn(arguments: *const i64, context: *mut Context);

/// Runs `task(arguments, _)` `count` times, on any threads, each time with a context that has its
/// own [`Context::task`] and scratch, and returns when all have finished. The failure of the lowest
/// task that failed is left in `context`, and the tasks' streaming stores are fenced. A negative `count`
/// stands for as many tasks, which are too short to share with other threads.
pub type Parallel =
    unsafe extern "C" fn(context: *mut Context, task: Entry, arguments: *const i64, count: i64);

/// The first check that failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Failure {
    /// One more than its position in [`Program::checks`], the code of a [`Service`] that failed, or 0.
    pub check: i64,
    /// The values for its message.
    pub values: [i64; 2],
}

/// What generated code knows of the thread that runs it.
#[derive(Debug)]
#[repr(C)]
pub struct Context {
    /// Which task of a parallel call this is.
    pub task: i64,
    /// [`Program::scratch_bytes`] of memory that only this thread uses.
    pub scratch: *mut u8,
    /// The same number as [`Program::scratch_bytes`].
    pub scratch_bytes: usize,
    /// Where a check records that it failed.
    pub failure: Failure,
    /// The way into the thread pool.
    pub parallel: Parallel,
    /// The way back into Rust; see [`FunctionId::EXTERNAL`].
    pub external: Entry,
    /// What the runtime needs to answer that.
    pub services: *const (),
}

/// What a program can ask of the runtime, by giving [`FunctionId::EXTERNAL`] one of these codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// Fails if the call is to stop. Long loops ask now and then.
    Poll = -1,
    /// Takes the address of a *slot*, a count and that many factors. A slot is two words that start as zeros: the
    /// address of a buffer and its bytes. Afterwards it has at least the factors' product of bytes, and
    /// if it had to grow, what it held is lost.
    Reserve = -2,
    /// Takes the address of a slot's buffer and how many bytes it holds, and makes those the next
    /// [`Destination::Delivered`] result.
    Deliver = -3,
    /// Takes the address of a slot's buffer, or 0, and frees that.
    Release = -4,
    /// Takes -1 as a kernel starts on a band, and the kernel's number as it ends. Then come the band's points, and
    /// 0 if it is the first of its run.
    Time = -5,
}

impl Service {
    /// The service with this code.
    pub fn of(code: i64) -> Option<Service> {
        [Service::Poll, Service::Reserve, Service::Deliver, Service::Release, Service::Time]
            .into_iter()
            .find(|&x| x as i64 == code)
    }
}

/// A Rust routine that the program calls.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct External {
    pub routine: Arc<dyn Routine>,
    pub operand_bytes: Vec<usize>,
    pub result_bytes: Vec<usize>,
    /// See [`Routine::working_bytes`].
    pub working_bytes: usize,
    /// The position in [`Program::checks`] of what to say if it fails.
    pub check: usize,
}

/// Where a result is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// In a new buffer of this many bytes.
    Fresh(usize),
    /// In a buffer whose size is known only at run time; see [`Service::Deliver`].
    Delivered,
    /// In the buffer of this input.
    Input(usize),
    /// In the buffer of this earlier result.
    Result(usize),
}

/// What a program asks of one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Input {
    /// The length of its buffer, or 0 if other inputs give that.
    pub bytes: usize,
    /// Whether the program writes to it, which it does only if it was donated.
    pub written: bool,
}

/// Functions that together compute results from inputs.
///
/// The entry's arguments are the addresses of the inputs, then of the [`Destination::Fresh`]
/// results, then of the arena.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Program {
    /// A function calls only those before it. The last is the entry.
    pub functions: Vec<Function>,
    pub inputs: Vec<Input>,
    pub results: Vec<Destination>,
    /// Temporary memory that all threads share.
    pub arena_bytes: usize,
    /// Temporary memory for each thread.
    pub scratch_bytes: usize,
    pub checks: Vec<CheckMessage>,
    pub externals: Vec<External>,
}

impl Program {
    /// The function that runs the program.
    pub fn entry(&self) -> FunctionId {
        FunctionId(self.functions.len() as u32 - 1)
    }
}
