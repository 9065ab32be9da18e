//! The members of a mesh as the processes of MPI's world.
//!
//! Before each collective and at the end of each call, the ranks take a *roll call*: one small all-reduce of what
//! each is about to do. One that has failed, has exited or is in another program answers that same roll call, so
//! the others get an error and never wait in a collective that it will not join.

use super::{Link, linked};
use mpi::collective::SystemOperation;
use mpi::datatype::{Partition, PartitionMut};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence, Root};
use raddle_base::shard::{Delivery, Message};
use raddle_base::{DType, Error, ErrorKind, Result};
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Mutex, OnceLock, PoisonError};

/// The step of a rank that is exiting, and the last of each call.
const EXIT: u64 = 0;
const END: usize = usize::MAX;
const KINDS: [ErrorKind; 8] = {
    use ErrorKind::*;
    [Backend, Shape, Type, Index, Value, Limit, File, Interrupted]
};

struct World {
    /// Our own, so that our messages never meet those of other code.
    communicator: SimpleCommunicator,
    /// What is sent and what arrives, kept from one collective to the next.
    buffers: [Vec<u64>; 2],
    /// If raddle has started MPI, it ends it too.
    universe: Option<mpi::environment::Universe>,
    process: u32,
}

// SAFETY: MPI is started for calls from any one thread at a time, and the world is behind a lock.
unsafe impl Send for World {}

static WORLD: OnceLock<Mutex<World>> = OnceLock::new();

/// This process's rank, and how many there are. It starts MPI, unless the program has.
pub fn world() -> Result<(usize, usize)> {
    static PLACE: OnceLock<(usize, usize)> = OnceLock::new();
    if mpi::environment::is_finalized() {
        return Err(Error::new(ErrorKind::Backend, "Mesh", "MPI has ended"));
    }
    let place = *PLACE.get_or_init(|| {
        let universe =
            mpi::initialize_with_threading(mpi::Threading::Serialized).map(|started| started.0);
        let communicator = SimpleCommunicator::world().duplicate();
        let place = (communicator.rank() as usize, communicator.size() as usize);
        WORLD.get_or_init(|| {
            Mutex::new(World {
                communicator,
                buffers: Default::default(),
                universe,
                process: std::process::id(),
            })
        });
        // SAFETY: the handler takes no argument, and raddle is never unloaded.
        unsafe { libc::atexit(finish) };
        place
    });
    let problem = "MPI was started without support for threads; start it with MPI_THREAD_SERIALIZED, or leave that to raddle";
    (mpi::environment::threading_support() >= mpi::Threading::Serialized)
        .then_some(place)
        .ok_or_else(|| Error::new(ErrorKind::Backend, "Mesh", problem))
}

extern "C" fn finish() {
    let Some(Ok(mut world)) = WORLD.get().map(Mutex::try_lock) else { return };
    if world.process == std::process::id()
        && world.universe.is_some()
        && !mpi::environment::is_finalized()
    {
        while world.roll_call(EXIT, None).is_err() {}
        world.universe = None;
    }
}

/// The first `bytes` of `buffer`, which grows to hold them, as numbers.
fn numbers<T: Equivalence + Copy>(buffer: &mut Vec<u64>, bytes: usize) -> &mut [T] {
    buffer.resize(buffer.len().max(bytes.div_ceil(8)), 0);
    // SAFETY: it is long enough and aligned for any of the numbers, for which all bits are valid.
    unsafe { std::slice::from_raw_parts_mut(buffer.as_mut_ptr().cast(), bytes / size_of::<T>()) }
}

/// The bytes for each of `count` ranks, and where those start when they lie in the ranks' order.
fn partition(ranks: &[usize], lengths: impl Iterator<Item = usize>, count: usize) -> [Vec<i32>; 2] {
    let mut counts = vec![0; count];
    ranks.iter().zip(lengths).for_each(|(&rank, length)| counts[rank] += length as i32);
    let starts = counts
        .iter()
        .scan(0, |start, count| Some(std::mem::replace(start, *start + count)))
        .collect();
    [counts, starts]
}

impl World {
    /// Fails unless every rank is at `step` and none has a failure of its `own`.
    fn roll_call(&mut self, step: u64, own: Option<&Error>) -> Result<()> {
        // The lowest rank has the greatest mark.
        let mark =
            |holds: bool| if holds { (u64::MAX >> 1) - self.communicator.rank() as u64 } else { 0 };
        let (answer, mut all) =
            ([step >> 1, !step >> 1, mark(own.is_some()), mark(step == EXIT)], [0; 4]);
        self.communicator.all_reduce_into(
            &answer.map(|x| x as i64)[..],
            &mut all[..],
            SystemOperation::max(),
        );
        let [greatest, least, failed, exited] = all.map(|x: i64| x as u64);
        let rank = |mark: u64| ((u64::MAX >> 1) - mark) as i32;
        if failed != 0 {
            let kind = own
                .and_then(|error| KINDS.iter().position(|&kind| kind == error.kind()))
                .unwrap_or(0);
            let mut text = own.map(|error| error.to_string().into_bytes()).unwrap_or_default();
            let (root, mut head) =
                (self.communicator.process_at_rank(rank(failed)), [kind as u64, text.len() as u64]);
            root.broadcast_into(&mut head[..]);
            text.resize(head[1] as usize, 0);
            root.broadcast_into(&mut text[..]);
            let problem =
                format!("rank {} failed: {}", rank(failed), String::from_utf8_lossy(&text));
            return Err(own
                .cloned()
                .unwrap_or_else(|| Error::new(KINDS[head[0] as usize], "call", problem)));
        }
        let problem = match greatest == (u64::MAX >> 1) - least {
            true => return Ok(()),
            false if exited != 0 => format!("rank {} has exited, and will not take part", rank(exited)),
            false => "the ranks disagree on the program, on its shapes or on a value that all must share. Each must \
                      make the same calls, and read the same values, even if only one prints them"
                .into(),
        };
        Err(Error::new(ErrorKind::Value, "call", problem))
    }

    fn deliver(&mut self, message: &Message, operands: &[&[u8]], results: &mut [&mut [u8]]) {
        let (count, rank) = (self.communicator.size() as usize, self.communicator.rank() as usize);
        let [sent, arrived] = &mut self.buffers;
        let [counts, mut starts] =
            partition(&message.targets, operands.iter().map(|x| x.len()), count);
        let [mut coming, mut places] =
            partition(&message.sources, results.iter().map(|x| x.len()), count);
        let mut bytes = [&counts, &coming].map(|counts| counts.iter().sum::<i32>() as usize);
        let only = message.targets.first().filter(|_| message.delivery == Delivery::Alike);
        if let Delivery::SummedFor(_, block) = message.delivery {
            (starts, bytes) =
                ((0..count).map(|rank| (rank * block) as i32).collect(), [block * count, block]);
            numbers::<u8>(sent, bytes[0]).fill(0);
        } else if message.delivery == Delivery::Alike {
            // A rank gets its own part too, after the others.
            (coming[rank], places[rank]) = (only.map_or(0, |&peer| counts[peer]), bytes[1] as i32);
            (starts, bytes) =
                (vec![0; count], [coming[rank] as usize, bytes[1] + coming[rank] as usize]);
        }
        let (packed, mut ends) = (numbers::<u8>(sent, bytes[0]), starts.clone());
        for (target, part) in
            message.targets.iter().zip(operands).filter(|x| only.is_none_or(|only| only == x.0))
        {
            packed[ends[*target] as usize..][..part.len()].copy_from_slice(part);
            ends[*target] += part.len() as i32;
        }
        fn sum<T: Equivalence + Copy>(
            world: &SimpleCommunicator,
            [sent, arrived]: [&mut Vec<u64>; 2],
            bytes: [usize; 2],
            is_scattered: bool,
        ) {
            let (sent, arrived) = (&*numbers::<T>(sent, bytes[0]), numbers::<T>(arrived, bytes[1]));
            match is_scattered {
                true => world.reduce_scatter_block_into(sent, arrived, SystemOperation::sum()),
                false => world.all_reduce_into(sent, arrived, SystemOperation::sum()),
            }
        }
        match message.delivery {
            Delivery::Each => {
                let mut arrived =
                    PartitionMut::new(numbers::<u8>(arrived, bytes[1]), &coming[..], &places[..]);
                self.communicator.all_to_all_varcount_into(
                    &Partition::new(&*packed, &counts[..], &starts[..]),
                    &mut arrived,
                );
            }
            Delivery::Alike => {
                let mut arrived =
                    PartitionMut::new(numbers::<u8>(arrived, bytes[1]), &coming[..], &places[..]);
                self.communicator.all_gather_varcount_into(&*packed, &mut arrived);
            }
            Delivery::Summed(dtype) | Delivery::SummedFor(dtype, _) => {
                let sum = match dtype {
                    DType::F32 => sum::<f32>,
                    DType::F64 => sum::<f64>,
                    // These wrap, whatever their signs.
                    _ if dtype.bytes() == 4 => sum::<u32>,
                    _ => sum::<u64>,
                };
                sum(
                    &self.communicator,
                    [sent, arrived],
                    bytes,
                    message.delivery != Delivery::Summed(dtype),
                );
                places.fill(0);
            }
        }
        let arrived = numbers::<u8>(arrived, bytes[1]);
        for (&source, result) in message.sources.iter().zip(results) {
            result.copy_from_slice(&arrived[places[source] as usize..][..result.len()]);
            places[source] += result.len() as i32;
        }
    }
}

/// One call: what it is, the world for its length, and why a collective was not held.
struct Call {
    signature: u64,
    world: RefCell<std::sync::MutexGuard<'static, World>>,
    refusal: RefCell<Option<Error>>,
}

impl Call {
    fn roll_call(&self, number: usize, own: Option<&Error>) -> Result<()> {
        let step =
            std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, (self.signature, number));
        self.world.borrow_mut().roll_call(step | 2, own)
    }
}

impl Link for Rc<Call> {
    fn deliver(&self, message: &Message, operands: &[&[u8]], results: &mut [&mut [u8]]) -> bool {
        let bytes: usize =
            operands.iter().map(|x| x.len()).chain(results.iter().map(|x| x.len())).sum();
        let padded = if let Delivery::SummedFor(_, block) = message.delivery {
            block * self.world.borrow().communicator.size() as usize
        } else {
            0
        };
        let too_large = || {
            Error::new(
                ErrorKind::Limit,
                "call",
                "a rank cannot send and receive more than 2 GiB in one collective",
            )
        };
        let refusal = self
            .roll_call(
                message.number,
                (bytes.max(padded) > i32::MAX as usize).then(too_large).as_ref(),
            )
            .err();
        if refusal.is_none() {
            self.world.borrow_mut().deliver(message, operands, results);
        }
        self.refusal.replace(refusal);
        self.refusal.borrow().is_none()
    }
}

/// See [`Mesh::together`](super::Mesh::together).
pub fn together<R>(signature: u64, body: impl FnOnce() -> Result<R>) -> Result<R> {
    let misuse = |problem| Err(Error::new(ErrorKind::Backend, "call", problem));
    if super::LINK.with_borrow(Option::is_some) {
        return misuse("a callback cannot use the mesh of processes that it is called on");
    }
    let world = WORLD
        .get()
        .expect("a mesh of processes has started MPI")
        .lock()
        .unwrap_or_else(PoisonError::into_inner);
    if world.process != std::process::id() || mpi::environment::is_finalized() {
        return misuse("MPI has ended, or this is a fork of one of its processes");
    }
    let call = Rc::new(Call { signature, world: RefCell::new(world), refusal: RefCell::new(None) });
    let outcome = linked(call.clone(), body);
    // After a refusal every rank has left the call, and there is no one to tell.
    call.refusal
        .take()
        .map_or_else(|| call.roll_call(END, outcome.as_ref().err()), Err)
        .and(outcome)
}
