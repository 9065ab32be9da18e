//! The emulator's memory, which remembers who touched each byte last.
//!
//! A clock ticks at each barrier and each block. Blocks run one after another, so an access is ordered before
//! the present one only if it came before this launch, from this thread, or before a barrier that joins the two.

use super::{Reach, Space};
use std::ops::Range;

/// An address holds an allocation's number above this many bits.
const OFFSET_BITS: u32 = 36;
/// An allocation starts halfway through its addresses, so that an underrun still names it.
const ORIGIN: u64 = 1 << (OFFSET_BITS - 1);
/// Each byte has a history many times its size, so no more than this is allocated at once.
const CAPACITY: usize = 1 << 28;

/// Who made an access: a thread's number, or one of these.
type Actor = u16;
/// Several threads of the warp whose number is added.
const WARP: Actor = 1 << 12;
const SEVERAL: Actor = Actor::MAX - 2;
pub(super) const ATOMIC: Actor = Actor::MAX - 1;
/// An atomic update of the record, which other threads may read meanwhile.
pub(super) const FAILURE: Actor = Actor::MAX;

/// A time above an actor. Time 0 means never.
#[derive(Clone, Copy, Default)]
struct Stamp(u64);

impl Stamp {
    fn time(self) -> u64 {
        self.0 >> 16
    }

    fn actor(self) -> Actor {
        self.0 as Actor
    }
}

struct Allocation {
    space: Space,
    bytes: Vec<u8>,
    /// The last write of each byte, and the reads since that may still race.
    history: Vec<[Stamp; 2]>,
}

/// When the launch and the block began, when the latest barriers were, and the threads in a warp.
#[derive(Clone, Copy, Default)]
struct Clock {
    now: u64,
    launch: u64,
    block: u64,
    block_barrier: u64,
    warp: Actor,
}

impl Clock {
    fn stamp(&self, actor: Actor) -> Stamp {
        Stamp(self.now << 16 | u64::from(actor))
    }

    fn is_in_warp_of(&self, actor: Actor, thread: Actor) -> bool {
        let own = thread / self.warp;
        thread < WARP && (actor == WARP + own || actor < WARP && actor / self.warp == own)
    }

    /// Whether `earlier` is over before anything that the block does from now on.
    fn is_settled(&self, earlier: Stamp) -> bool {
        earlier.time() < self.launch || (self.block..self.block_barrier).contains(&earlier.time())
    }

    fn races(&self, earlier: Stamp, thread: Actor) -> bool {
        let is_ordered = earlier.actor() == thread
            || earlier.time() < self.now && self.is_in_warp_of(earlier.actor(), thread);
        !self.is_settled(earlier) && (earlier.time() < self.block || !is_ordered)
    }
}

/// The memory of an emulated GPU. Each access fails with a message if it would be undefined on a real one.
pub struct EmulatedMemory {
    /// Addresses are not used twice.
    allocations: rustc_hash::FxHashMap<u64, Allocation>,
    allocated: u64,
    held_bytes: usize,
    clock: Clock,
}

impl Default for EmulatedMemory {
    fn default() -> Self {
        let clock = Clock { now: 1, warp: 1, ..Clock::default() };
        EmulatedMemory { allocations: Default::default(), allocated: 0, held_bytes: 0, clock }
    }
}

impl EmulatedMemory {
    /// The address of new global memory, unless too much is in use.
    pub fn allocate(&mut self, bytes: usize) -> Option<u64> {
        (bytes <= CAPACITY.saturating_sub(self.held_bytes)).then(|| self.add(Space::Global, bytes))
    }

    pub(super) fn add(&mut self, space: Space, length: usize) -> u64 {
        let (bytes, history) = (vec![0; length], vec![Default::default(); length]);
        (self.allocated, self.held_bytes) = (self.allocated + 1, self.held_bytes + length);
        self.allocations.insert(self.allocated, Allocation { space, bytes, history });
        (self.allocated << OFFSET_BITS) + ORIGIN
    }

    /// Frees the allocation at `address`.
    pub fn free(&mut self, address: u64) {
        let freed = self.allocations.remove(&(address >> OFFSET_BITS));
        self.held_bytes -= freed.map_or(0, |allocation| allocation.bytes.len());
    }

    fn find(
        &mut self,
        address: u64,
        length: usize,
    ) -> Result<(&mut Allocation, Range<usize>), String> {
        let found = self.allocations.get_mut(&(address >> OFFSET_BITS));
        let allocation = found.ok_or_else(|| format!("{address:#x} is outside every buffer"))?;
        let start = (address % (1 << OFFSET_BITS)) as i64 - ORIGIN as i64;
        let (end, size) = (start + length as i64, allocation.bytes.len());
        match start < 0 || end > size as i64 {
            true => Err(format!("bytes {start}..{end} are outside a buffer of {size}")),
            false => Ok((allocation, start as usize..end as usize)),
        }
    }

    /// Writes from the host.
    pub fn upload(&mut self, address: u64, bytes: &[u8]) -> Result<(), String> {
        let (allocation, range) = self.find(address, bytes.len())?;
        allocation.bytes[range.clone()].copy_from_slice(bytes);
        allocation.history[range].fill([Stamp(1 << 16), Stamp::default()]);
        Ok(())
    }

    /// Reads from the host, whether or not anything was written there.
    pub fn download(&mut self, address: u64, length: usize) -> Result<&[u8], String> {
        self.find(address, length).map(|(allocation, range)| &allocation.bytes[range])
    }

    pub(super) fn start_launch(&mut self, warp: i64) {
        self.clock.now += 1;
        (self.clock.launch, self.clock.warp) = (self.clock.now, warp as Actor);
    }

    pub(super) fn start_block(&mut self) {
        self.barrier(Reach::Block);
        self.clock.block = self.clock.now;
    }

    pub(super) fn barrier(&mut self, reach: Reach) {
        self.clock.now += 1;
        if reach == Reach::Block {
            self.clock.block_barrier = self.clock.now;
        }
    }

    fn locate(
        &mut self,
        (address, space): (u64, Space),
        length: usize,
    ) -> Result<(&mut Allocation, Range<usize>), String> {
        let (allocation, range) = self.find(address, length)?;
        if allocation.space != space {
            return Err(format!("{:?} memory is taken for {space:?}", allocation.space));
        } else if space != Space::Table && !range.start.is_multiple_of(length) {
            return Err(format!("bytes {range:?} are misaligned"));
        }
        Ok((allocation, range))
    }

    pub(super) fn read(
        &mut self,
        thread: Actor,
        place: (u64, Space),
        length: usize,
        invariant: bool,
    ) -> Result<&[u8], String> {
        let clock = self.clock;
        let (allocation, range) = self.locate(place, length)?;
        for [written, read] in &mut allocation.history[range.clone()] {
            if written.time() == 0 {
                return Err(format!("it reads bytes {range:?}, which nothing wrote"));
            } else if invariant && written.time() >= clock.launch {
                return Err(format!("bytes {range:?} are invariant, but the kernel wrote them"));
            } else if written.actor() != FAILURE && clock.races(*written, thread) {
                return Err(format!(
                    "data race: it reads bytes {range:?}, which another thread writes"
                ));
            }
            *read = match () {
                // As if by an earlier block, so that any write in this launch races with it.
                _ if invariant => Stamp(clock.launch << 16),
                _ if (clock.launch..clock.block).contains(&read.time()) => *read,
                _ if !clock.races(*read, thread) => clock.stamp(thread),
                _ if clock.is_in_warp_of(read.actor(), thread) => {
                    clock.stamp(WARP + thread / clock.warp)
                }
                _ => clock.stamp(SEVERAL),
            };
        }
        Ok(&allocation.bytes[range])
    }

    /// The bytes at `place`, which the caller must overwrite.
    pub(super) fn write(
        &mut self,
        thread: Actor,
        place: (u64, Space),
        length: usize,
    ) -> Result<&mut [u8], String> {
        let clock = self.clock;
        let (allocation, range) = self.locate(place, length)?;
        for [written, read] in &mut allocation.history[range.clone()] {
            if clock.races(*written, thread) || clock.races(*read, thread) {
                return Err(format!(
                    "data race: it writes bytes {range:?}, which another thread touches"
                ));
            }
            *written = clock.stamp(thread);
        }
        Ok(&mut allocation.bytes[range])
    }

    /// Replaces the integer at `place`, as an [`ATOMIC`] or a [`FAILURE`].
    pub(super) fn update(
        &mut self,
        [thread, kind]: [Actor; 2],
        place: (u64, Space),
        length: usize,
        update: impl FnOnce(u64) -> u64,
    ) -> Result<(), String> {
        let clock = self.clock;
        let (allocation, range) = self.locate(place, length)?;
        for [written, read] in &mut allocation.history[range.clone()] {
            if kind == ATOMIC && clock.races(*read, thread) {
                return Err(format!(
                    "data race: it updates bytes {range:?}, which another thread reads"
                ));
            } else if written.time() == 0
                || written.actor() != kind && clock.races(*written, thread)
            {
                return Err(format!("it updates bytes {range:?} before they are surely written"));
            }
            *written = clock.stamp(kind);
        }
        let bytes = &mut allocation.bytes[range];
        let new = update(crate::interpreter::extend(bytes, crate::Memory::Lane));
        bytes.copy_from_slice(&new.to_le_bytes()[..length]);
        Ok(())
    }
}
