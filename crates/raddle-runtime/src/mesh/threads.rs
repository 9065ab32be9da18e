//! The members of one process, each on a thread. A member copies what is meant for it straight from the sender's
//! buffers into its own, where its next kernel combines it.

use super::{Link, linked};
use raddle_base::shard::Message;
use raddle_base::{Error, ErrorKind, Result};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Acquire, Ordering::Release};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

/// How often a member looks for the others before it sleeps.
const SPINS: usize = 4000;

/// What a member is sending: its message's number, and each part's target, address and length.
type Offer = (usize, Vec<(usize, usize, usize)>);

struct State {
    offers: Vec<Offer>,
    arrived: usize,
    /// The member that was the first to end. No meeting can be whole after that.
    gone: Option<usize>,
}

struct Table {
    state: Mutex<State>,
    /// How many meetings there have been.
    meetings: AtomicUsize,
    changed: Condvar,
    is_interrupted: AtomicBool,
}

impl Table {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for all members, and gives false if one never will come.
    fn meet(&self) -> bool {
        let (mut state, number) = (self.state(), self.meetings.load(Acquire));
        state.arrived += 1;
        if state.arrived == state.offers.len() && state.gone.is_none() {
            state.arrived = 0;
            self.meetings.store(number + 1, Release);
            self.changed.notify_all();
            return true;
        }
        drop(state);
        let is_over = || self.meetings.load(Acquire) != number;
        (0..SPINS).take_while(|_| !is_over()).for_each(|_| std::hint::spin_loop());
        drop(self.changed.wait_while(self.state(), |state| !is_over() && state.gone.is_none()));
        is_over()
    }
}

struct Seat(Arc<Table>, usize);

impl Link for Seat {
    fn deliver(&self, message: &Message, operands: &[&[u8]], results: &mut [&mut [u8]]) -> bool {
        let Seat(table, rank) = self;
        let parts =
            message.targets.iter().zip(operands).map(|(&to, x)| (to, x.as_ptr() as usize, x.len()));
        table.state().offers[*rank] = (message.number, parts.collect());
        if !table.meet() {
            return false;
        }
        let offers = table.state().offers.clone();
        let mut parts: Vec<_> =
            offers.iter().map(|offer| offer.1.iter().filter(|part| part.0 == *rank)).collect();
        let receive = |(&source, result): (&usize, &mut &mut [u8])| {
            let part = parts[source].next().filter(|part| part.2 == result.len());
            part.map(|&(_, address, length)| {
                // SAFETY: these are an operand's bytes. Every member is between the two meetings, where none can leave,
                // and its operands are only read.
                result.copy_from_slice(unsafe { std::slice::from_raw_parts(address as _, length) })
            })
            .is_some()
        };
        let is_whole = offers.iter().all(|offer| offer.0 == message.number)
            && message.sources.iter().zip(results).all(receive);
        table.meet() && is_whole
    }

    fn is_interrupted(&self) -> bool {
        self.0.is_interrupted.load(Acquire)
    }
}

/// See [`Mesh::together`](super::Mesh::together). The first member runs on the calling thread.
pub fn together<I: Send, R: Send>(
    inputs: Vec<I>,
    body: impl Fn(I) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let state = State { offers: vec![Offer::default(); inputs.len()], arrived: 0, gone: None };
    let table = Arc::new(Table {
        state: Mutex::new(state),
        meetings: AtomicUsize::new(0),
        changed: Condvar::new(),
        is_interrupted: AtomicBool::new(false),
    });
    let leave = |rank: usize| {
        table.state().gone.get_or_insert(rank);
        table.changed.notify_all();
    };
    let member = |rank: usize, input: I| {
        let outcome =
            catch_unwind(AssertUnwindSafe(|| linked(Seat(table.clone(), rank), || body(input))));
        if matches!(&outcome, Ok(Err(error)) if error.kind() == ErrorKind::Interrupted) {
            table.is_interrupted.store(true, Release);
        }
        leave(rank);
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    };
    let outcomes: Vec<_> = std::thread::scope(|scope| {
        let (mut inputs, member) = (inputs.into_iter().enumerate(), &member);
        let first = inputs.next();
        let spawn = |(rank, input)| {
            std::thread::Builder::new()
                .spawn_scoped(scope, move || member(rank, input))
                .inspect_err(|_| leave(rank))
        };
        let others: Vec<_> = inputs.map(spawn).collect();
        let join = |thread: std::io::Result<std::thread::ScopedJoinHandle<_>>| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
            Err(cause) => Err(Error::new(
                ErrorKind::Limit,
                "call",
                format!("no thread for a device: {cause}"),
            )),
        };
        let first = first.map(|(rank, input)| member(rank, input));
        first.into_iter().chain(others.into_iter().map(join)).collect()
    });
    // Those that were only left waiting fail too, with less to say.
    let is_cause = |error: &&Error| error.kind() != ErrorKind::Backend;
    let errors = || outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
    let first = table.state().gone.and_then(|rank| outcomes[rank].as_ref().err());
    errors().find(is_cause).or(first).cloned().map_or(Ok(()), Err)?;
    outcomes.into_iter().collect()
}
