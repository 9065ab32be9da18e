//! The thread pool.
//!
//! A parallel call deals its tasks out in one contiguous range per thread, so that a thread meets
//! the same rows in successive calls. A thread works from the front of its own range, then takes
//! from the backs of the others. The call ends when its *tasks* have finished, so it never waits for
//! a worker that is asleep, descheduled or, after a fork, gone.

use crate::fork::{Expendable, generation};
use crate::memory::Allocation;
use crate::services::Services;
use raddle_kernel::{Context, Entry, Failure};
use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Mutex, PoisonError};
use std::thread::Thread;
use std::time::{Duration, Instant};

/// The most threads that one call may use.
pub const MAX_THREADS: usize = 256;

/// How long a worker looks for more work before it sleeps. Waking one takes tens of microseconds.
const PATIENCE: Duration = Duration::from_micros(500);

thread_local! {
    /// How many threads the program that this thread is running may use.
    pub(crate) static THREADS: Cell<usize> = const { Cell::new(1) };
    /// 0 in any thread but a worker.
    pub(crate) static SEAT: Cell<usize> = const { Cell::new(0) };
}

#[repr(align(128))]
struct Padded<T>(T);

struct Seat {
    /// The unclaimed tasks: the first in the low half, one past the last in the high half.
    tasks: AtomicU64,
    asleep: AtomicBool,
}

struct Job {
    task: Entry,
    arguments: *const i64,
    /// Each thread's scratch, `scratch_bytes` apart; the caller has its own.
    scratch: *mut u8,
    scratch_bytes: usize,
    services: *const (),
    unfinished: Padded<AtomicUsize>,
    /// The lowest task that failed, and how.
    failure: Mutex<Option<(i64, Failure)>>,
}

static SEATS: [Padded<Seat>; MAX_THREADS] =
    [const { Padded(Seat { tasks: AtomicU64::new(0), asleep: AtomicBool::new(false) }) };
        MAX_THREADS];
static JOB: AtomicPtr<Job> = AtomicPtr::new(std::ptr::null_mut());
/// How many seats the latest job was dealt to.
static WIDTH: AtomicUsize = AtomicUsize::new(0);
/// The workers of seats 1 and up. Whoever holds the lock has the pool.
static CREW: Expendable<Crew> = Expendable::new(Crew::NONE, || Crew::NONE);

struct Crew {
    workers: Vec<Thread>,
    /// That of the process which has the workers.
    generation: u32,
    /// Grown on demand and kept, so that it stays in the workers' caches.
    scratch: Option<(Allocation, usize)>,
}

impl Crew {
    const NONE: Crew = Crew { workers: Vec::new(), generation: 0, scratch: None };

    /// Readies up to `width` threads, the caller included, and gives their number and the workers'
    /// scratch. Threads and memory that the system refuses only make the call narrower.
    fn ready(&mut self, width: usize, scratch_bytes: usize) -> Option<(usize, *mut u8)> {
        if self.generation != generation() {
            // The parent may have been in the middle of a job, whose tasks new workers must not find.
            SEATS.iter().for_each(|seat| seat.0.tasks.store(0, Relaxed));
            (self.workers, self.generation) = (Vec::new(), generation());
        }
        for seat in self.workers.len() + 1..width {
            let builder = std::thread::Builder::new().name(format!("raddle-{seat}"));
            let Ok(worker) = builder.spawn(move || work(seat)) else { break };
            self.workers.push(worker.thread().clone());
        }
        let needed = scratch_bytes * self.workers.len();
        if self.scratch.as_ref().is_none_or(|scratch| scratch.1 < needed) {
            self.scratch = Some((Allocation::new(needed).ok()?, needed));
        }
        Some((width.min(self.workers.len() + 1), self.scratch.as_ref()?.0.address()))
    }
}

/// Takes tasks from the front or the back of a seat's range. It takes several while many are left,
/// because each atomic operation waits for the stores before it to leave the core.
fn claim(seat: usize, from_front: bool) -> Option<Range<u64>> {
    let split = |range: u64| {
        let (first, end) = (range & 0xffff_ffff, range >> 32);
        let share = end.checked_sub(first).filter(|&left| left > 0)?.div_ceil(8);
        Some(match from_front {
            true => (range + share, first..first + share),
            false => (range - (share << 32), end - share..end),
        })
    };
    let range = SEATS[seat].0.tasks.try_update(Acquire, Relaxed, |range| Some(split(range)?.0));
    Some(split(range.ok()?)?.1)
}

/// Makes this thread's streaming stores visible before whatever it stores next. Only x86 makes
/// any: on Arm they are plain stores, which the release that ends a task orders.
fn fence_streaming_stores() {
    // SAFETY: every x86-64 processor has SSE.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

/// Runs tasks of the current job until none is left. `own` is the caller's scratch.
///
/// # Safety
/// A worker must have claimed `first` from its own seat, which shows that the job counts on it.
unsafe fn take_part(seat: usize, first: Option<Range<u64>>, own: Option<*mut u8>) {
    // SAFETY: the job outlives its unfinished tasks. The caller of `parallel` owns it, and a worker
    // holds a task that it reports as finished only at the end.
    let job = unsafe { &*JOB.load(Acquire) };
    let width = WIDTH.load(Relaxed);
    let scratch = own.unwrap_or_else(|| job.scratch.wrapping_add((seat - 1) * job.scratch_bytes));
    let others = (1..width).map(|step| ((seat + step) % width, false));
    let sources = std::iter::once((seat, true)).chain(others);
    let claimed = sources.flat_map(|(seat, front)| std::iter::from_fn(move || claim(seat, front)));
    let mut finished = 0;
    for task in first.into_iter().chain(claimed).flatten().map(|task| task as i64) {
        let mut context =
            Context { task, services: job.services, ..context(scratch, job.scratch_bytes) };
        // SAFETY: the caller of `parallel` vouches for the task, and the scratch is this thread's.
        unsafe { (job.task)(job.arguments, &mut context) };
        if context.failure.check != 0 {
            let mut lowest = job.failure.lock().unwrap_or_else(PoisonError::into_inner);
            if lowest.is_none_or(|(earlier, _)| task < earlier) {
                *lowest = Some((task, context.failure));
            }
        }
        finished += 1;
    }
    fence_streaming_stores();
    job.unfinished.0.fetch_sub(finished, Release);
}

/// Spins, and now and then lets another thread have the core. False once patience has run out.
fn wait(spins: &mut u32, since: &mut Option<Instant>) -> bool {
    *spins = spins.wrapping_add(1);
    std::hint::spin_loop();
    if !spins.is_multiple_of(512) {
        return true;
    }
    std::thread::yield_now();
    since.get_or_insert_with(Instant::now).elapsed() < PATIENCE
}

fn work(seat: usize) {
    SEAT.set(seat);
    let Seat { tasks, asleep } = &SEATS[seat].0;
    let (mut spins, mut since) = (0, None);
    loop {
        if let Some(first) = claim(seat, true) {
            // SAFETY: `first` was just claimed from this worker's seat.
            unsafe { take_part(seat, Some(first), None) };
            (spins, since) = (0, None);
        } else if !wait(&mut spins, &mut since) {
            asleep.store(true, SeqCst);
            let range = tasks.load(SeqCst);
            if range & 0xffff_ffff >= range >> 32 {
                std::thread::park();
            }
            asleep.store(false, Relaxed);
            since = None;
        }
    }
}

/// A context with no failure.
#[inline]
pub(crate) fn context(scratch: *mut u8, scratch_bytes: usize) -> Context {
    Context {
        task: 0,
        scratch,
        scratch_bytes,
        failure: Failure::default(),
        parallel,
        external: crate::services::call,
        services: std::ptr::null(),
    }
}

/// See [`raddle_kernel::Parallel`].
///
/// # Safety
/// `context` must be the running program's, `count` must fit in 32 bits, and the tasks must be safe
/// to run at the same time.
unsafe extern "C" fn parallel(
    context: *mut Context,
    task: Entry,
    arguments: *const i64,
    count: i64,
) {
    // SAFETY: generated code does not touch its context during this call.
    let context = unsafe { &mut *context };
    let (width, count) = (THREADS.get().min(MAX_THREADS).min(count.max(0) as usize), count.abs());
    // If another call has the pool, the cores are busy already.
    let mut crew = (width > 1).then(|| CREW.try_lock()).flatten();
    let ready = crew.as_mut().and_then(|crew| crew.ready(width, context.scratch_bytes));
    let (Some(crew), Some((width, scratch))) = (crew, ready) else {
        // In ascending order, the first failure to be recorded is the lowest.
        for index in 0..count {
            context.task = index;
            // SAFETY: the caller vouches for the task.
            unsafe { task(arguments, context) };
        }
        return fence_streaming_stores();
    };
    let job = Job {
        task,
        arguments,
        scratch,
        scratch_bytes: context.scratch_bytes,
        services: context.services,
        unfinished: Padded(AtomicUsize::new(count as usize)),
        failure: Mutex::new(None),
    };
    JOB.store(std::ptr::from_ref(&job).cast_mut(), Release);
    WIDTH.store(width, Relaxed);
    let boundary = |seat: usize| (count as u64 * seat as u64).div_ceil(width as u64);
    for (seat, Padded(Seat { tasks, .. })) in SEATS[..width].iter().enumerate() {
        tasks.store(boundary(seat) | boundary(seat + 1) << 32, SeqCst);
    }
    let sleepers = SEATS[1..width].iter().zip(&crew.workers).filter(|x| x.0.0.asleep.load(SeqCst));
    sleepers.for_each(|(_, worker)| worker.unpark());
    // SAFETY: this is the job's owner.
    unsafe { take_part(0, None, Some(context.scratch)) };
    let (mut spins, mut since) = (0, None);
    while job.unfinished.0.load(Acquire) != 0 {
        // Only this thread can learn that the workers' loops are to stop.
        // SAFETY: a context's services are null or those of the running call.
        let services = unsafe { job.services.cast::<Services>().as_ref() };
        if let (false, Some(services)) = (wait(&mut spins, &mut since), services) {
            services.poll();
        }
    }
    if let Some((_, failure)) = *job.failure.lock().unwrap_or_else(PoisonError::into_inner) {
        context.failure = failure;
    }
}

/// Runs `body` on each number below `count`, on up to `threads` threads. A panic ends only its own run.
pub(crate) fn for_each(count: usize, threads: usize, body: &(dyn Fn(usize) + Sync)) {
    unsafe extern "C" fn task(body: *const i64, context: *mut Context) {
        // SAFETY: `for_each` passes the address of its `body`, and the pool a valid context.
        let (body, number) = unsafe { (*body.cast::<&(dyn Fn(usize) + Sync)>(), (*context).task) };
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| body(number as usize))).ok();
    }
    THREADS.set(threads);
    let (mut context, count) =
        (context(std::ptr::null_mut(), 0), u32::try_from(count).expect("a count of functions"));
    // SAFETY: `body` may be shared between threads, and uses no scratch.
    unsafe { parallel(&mut context, task, std::ptr::from_ref(&body).cast(), count.into()) };
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts its run, and fails in every seventh task from the tenth on.
    unsafe extern "C" fn count_runs(arguments: *const i64, context: *mut Context) {
        // SAFETY: the test passes a counter for each task, and the pool a valid context.
        let (runs, context) = unsafe { (&*arguments.cast::<[AtomicU64; 100]>(), &mut *context) };
        runs[context.task as usize].fetch_add(1, Relaxed);
        if context.task >= 10 && context.task % 7 == 3 && context.failure.check == 0 {
            context.failure = Failure { check: 1, values: [context.task, 0] };
        }
    }

    #[test]
    fn each_task_runs_once_and_the_lowest_failure_wins() {
        let caller = |threads| {
            THREADS.set(threads);
            for count in (0..=100).cycle().take(2000) {
                let runs = [const { AtomicU64::new(0) }; 100];
                let mut context = context(std::ptr::null_mut(), 0);
                // SAFETY: the tasks touch only atomics, and no scratch.
                unsafe { parallel(&mut context, count_runs, runs.as_ptr().cast(), count) };
                assert!(
                    (0..).zip(&runs).all(|(task, x)| x.load(Relaxed) == u64::from(task < count))
                );
                assert_eq!(context.failure.values[0], if count > 10 { 10 } else { 0 });
            }
        };
        std::thread::scope(|scope| {
            [1, 2, 5].map(|threads| scope.spawn(move || caller(threads))).len()
        });
    }
}
