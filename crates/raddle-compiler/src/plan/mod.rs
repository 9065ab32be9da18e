//! The memory plan: where each buffer lives.

mod alternate;
mod borders;
mod check;
mod donate;
mod maps;
mod pack;
pub mod reservations;
mod short_circuit;
mod survey;

pub use alternate::alternate;
pub use borders::hoist_borders;
pub use check::{check_lowering, check_plan};
pub use donate::reuse_buffers;
pub use short_circuit::short_circuit;

use crate::nest::Access;
use crate::schedule::sharing::{Touch, Window};
use crate::schedule::{Arrays, Construct, Group, Schedule, StorageId, loops_around};
use pack::{Lifetime, pack};
use raddle_base::Shape;
use raddle_kernel::{ALIGNMENT, Destination, Input};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// A buffer whose share of a band is larger than this gains nothing from being private to a thread.
const LARGEST_SCRATCH: usize = 4 << 20;
/// On a CPU, a buffer of run-time size gets room for its upper bound, unless that is more than this.
pub const LARGEST_PADDED: usize = 4 << 20;
/// See [`raddle_kernel::Service::Reserve`].
pub const SLOT_BYTES: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub enum Home {
    /// Nothing touches it.
    Nowhere,
    /// One of the entry's arguments points to it.
    Argument(usize),
    /// At this offset in the arena.
    Arena(usize),
    /// Only one band of it exists at a time, at this offset in the thread's scratch.
    Scratch(usize),
    /// It lives inside one of [`Plan::maps`], at this offset in the thread's scratch.
    Private(usize),
    /// In memory that is reserved when its size is known.
    Reserved,
}

/// An offset in the arena or, for a buffer that lives inside the map that starts at a step, in scratch.
#[derive(Clone, Copy)]
pub struct Slot {
    pub offset: usize,
    pub map: Option<usize>,
}

pub struct Plan {
    /// For each buffer.
    pub homes: Vec<Home>,
    /// For each buffer that is reserved or exchanged, the slot that says where it is now. Its home is where
    /// it starts.
    pub slots: BTreeMap<StorageId, Slot>,
    /// The first steps of the loops whose trips are shared out among the threads.
    pub maps: Vec<usize>,
    /// The scratch that their buffers take. That of the groups inside them follows it.
    pub private_bytes: usize,
    pub inputs: Vec<Input>,
    pub results: Vec<Destination>,
    /// The position of the arena among the entry's arguments.
    pub arena_argument: usize,
    pub arena_bytes: usize,
    /// For each group, the scratch that its buffers take.
    pub scratch_bytes: Vec<usize>,
}

/// The shape of one band of the array that the nest at `position` of `group` touches by `access`.
pub fn band_shape(group: &Group, position: usize, access: &Access, arrays: &Arrays) -> Shape {
    let mut shape = arrays[access.array].shape.clone();
    for axis in &group.axes {
        let window = Window::of(access, axis.iterators[position], arrays);
        let along = window.expect("a buffer in scratch keeps every band axis").axis;
        shape[along] = &shape[along] - &axis.extent + axis.rows;
    }
    shape
}

/// The buffers of which each band of `group` could have its own part, with the nests that touch them first and
/// last and the bytes of that part.
pub(crate) fn banded_buffers(group: &Group, arrays: &Arrays) -> FxHashMap<StorageId, Lifetime> {
    let banded =
        group.touches(arrays).into_iter().filter(|x| group.is_self_contained(&x.1, arrays));
    let lifetime = |touches: Vec<Touch>| {
        let (first, access, _) = touches[0];
        let cells = arrays.capacity(&band_shape(group, first, access, arrays));
        Lifetime {
            first,
            last: touches[touches.len() - 1].0,
            bytes: cells.saturating_mul(arrays[access.array].dtype.bytes()),
        }
    };
    banded.map(|(storage, touches)| (storage, lifetime(touches))).collect()
}

/// The pairs of buffers that are exchanged.
fn exchanges(schedule: &Schedule) -> impl Iterator<Item = [usize; 2]> {
    let pairs = schedule.works().filter_map(|work| work.as_swap());
    pairs.map(|pair| pair.map(|array| schedule.arrays.storage(array).0))
}

/// For each buffer that is touched, the first and the last group during which it holds a value.
fn own_lifetimes(schedule: &Schedule) -> Vec<Option<Lifetime>> {
    let arrays = &schedule.arrays;
    let mut lifetimes = vec![None; arrays.storages.len()];
    for (position, group) in schedule.groups.iter().enumerate() {
        for (storage, _) in group.works.iter().flat_map(|work| arrays.effects(work)) {
            let bytes = arrays.storages[storage.0].bytes;
            lifetimes[storage.0]
                .get_or_insert(Lifetime { first: position, last: position, bytes })
                .last = position;
        }
    }
    // What lives both inside a loop and outside it lives through all of it.
    let loops_around = loops_around(schedule.constructs(), schedule.groups.len());
    for (storage, (lifetime, holds_result)) in
        lifetimes.iter_mut().zip(arrays.holds_result()).enumerate()
    {
        let Some(Lifetime { first, last, .. }) = lifetime else { continue };
        let (own, is_seen) = ([*first, *last], holds_result || storage < arrays.inputs);
        for repeat in own.iter().flat_map(|&end| &loops_around[end]) {
            let is_swept = schedule.repeat_at(repeat.first).is_some_and(|x| x.sweep.is_some());
            if is_seen || is_swept || own[0] < repeat.first || repeat.last < own[1] {
                (*first, *last) = (repeat.first.min(*first), repeat.last.max(*last));
            }
        }
    }
    lifetimes
}

/// For each buffer that is touched, the first and the last group during which its memory is in use.
fn lifetimes(schedule: &Schedule) -> Vec<Option<Lifetime>> {
    let mut lifetimes = own_lifetimes(schedule);
    // Either buffer of an exchange may come to hold what the other does, in any of its loops.
    let (pairs, mut grew) = (exchanges(schedule).collect::<Vec<_>>(), true);
    while std::mem::take(&mut grew) {
        for &[one, other] in &pairs {
            let (Some(x), Some(y)) = (lifetimes[one], lifetimes[other]) else { continue };
            let both = Lifetime {
                first: x.first.min(y.first),
                last: x.last.max(y.last),
                bytes: x.bytes.max(y.bytes),
            };
            grew |= x != y;
            (lifetimes[one], lifetimes[other]) = (Some(both), Some(both));
        }
    }
    lifetimes
}

pub fn plan(schedule: &Schedule, largest_padded: usize) -> Plan {
    let arrays = &schedule.arrays;
    let mut homes = vec![Home::Nowhere; arrays.storages.len()];
    let length =
        |input| if arrays.is_elastic(StorageId(input)) { 0 } else { arrays.storages[input].bytes };
    let mut inputs: Vec<_> =
        (0..arrays.inputs).map(|x| Input { bytes: length(x), written: false }).collect();
    (0..inputs.len()).for_each(|input| homes[input] = Home::Argument(input));
    for (storage, writes) in schedule.works().flat_map(|work| arrays.effects(work)) {
        inputs.get_mut(storage.0).into_iter().for_each(|input| input.written |= writes);
    }

    let (mut results, mut fresh, mut earlier) = (Vec::new(), 0, FxHashMap::default());
    for storage in arrays.results.iter().map(|&result| arrays.storage(result).0) {
        let first = *earlier.entry(storage).or_insert(results.len());
        results.push(match homes[storage] {
            _ if first < results.len() => Destination::Result(first),
            Home::Argument(input) => Destination::Input(input),
            _ if arrays.is_elastic(StorageId(storage)) => {
                homes[storage] = Home::Reserved;
                Destination::Delivered
            }
            _ => {
                (homes[storage], fresh) = (Home::Argument(inputs.len() + fresh), fresh + 1);
                Destination::Fresh(arrays.storages[storage].bytes)
            }
        });
    }

    let lifetimes = lifetimes(schedule);
    let mut scratch_bytes = Vec::new();
    for group in &schedule.groups {
        let mut private: Vec<_> = match group.axes.is_empty() {
            true => Vec::new(),
            false => banded_buffers(group, arrays).into_iter().collect(),
        };
        private.retain(|(storage, band)| {
            let is_local = lifetimes[storage.0].is_some_and(|whole| whole.first == whole.last);
            is_local
                && homes[storage.0] == Home::Nowhere
                && (band.bytes <= LARGEST_SCRATCH || group.has_halo(band.first))
        });
        private.sort_unstable_by_key(|(storage, _)| *storage);
        scratch_bytes
            .push(pack(private, |storage, offset| homes[storage.0] = Home::Scratch(offset)));
    }
    // Buffers that are exchanged must all be reserved or none.
    let mut slotted: BTreeSet<_> = exchanges(schedule).flatten().collect();
    for (storage, home) in homes.iter_mut().enumerate().filter(|x| lifetimes[x.0].is_some()) {
        let is_large =
            arrays.storages[storage].bytes > largest_padded || slotted.contains(&storage);
        if *home == Home::Nowhere && is_large && arrays.is_elastic(StorageId(storage)) {
            *home = Home::Reserved;
        }
    }
    slotted.extend((0..homes.len()).filter(|&storage| homes[storage] == Home::Reserved));

    let (holds_result, mut touches) = (arrays.holds_result(), vec![[usize::MAX, 0]; homes.len()]);
    for (position, group) in schedule.groups.iter().enumerate() {
        for (storage, _) in group.works.iter().flat_map(|work| arrays.effects(work)) {
            touches[storage.0] = [touches[storage.0][0].min(position), position];
        }
    }
    let is_private = |storage: StorageId, map: Construct| {
        let is_index =
            schedule.repeat_at(map.first).is_some_and(|x| arrays.storage(x.index) == storage);
        let [first, last] = touches[storage.0];
        storage.0 >= arrays.inputs
            && !holds_result[storage.0]
            && (is_index || map.first < first && first <= last && last < map.last)
    };
    let maps = maps::parallel_maps(schedule, is_private);
    let map_of = |storage: usize| {
        maps.iter().find(|&&map| is_private(StorageId(storage), map)).map(|map| map.first)
    };
    let mut slots = BTreeMap::new();
    let [arena_bytes, private_bytes] = [false, true].map(|is_private| {
        let own: Vec<_> =
            slotted.iter().filter(|&&storage| map_of(storage).is_some() == is_private).collect();
        slots.extend(
            own.iter()
                .enumerate()
                .map(|(at, &&x)| (StorageId(x), Slot { offset: at * SLOT_BYTES, map: map_of(x) })),
        );
        let start = (own.len() * SLOT_BYTES).next_multiple_of(ALIGNMENT);
        let homeless = (0..homes.len())
            .filter(|&x| homes[x] == Home::Nowhere && map_of(x).is_some() == is_private);
        let homeless =
            homeless.filter_map(|storage| Some((storage, lifetimes[storage]?))).collect();
        let home = if is_private { Home::Private } else { Home::Arena };
        pack(homeless, |storage, offset| homes[storage] = home(start + offset))
            .saturating_add(start)
    });
    Plan {
        homes,
        slots,
        maps: maps.iter().map(|map| map.first).collect(),
        private_bytes,
        arena_argument: inputs.len() + fresh,
        inputs,
        results,
        arena_bytes,
        scratch_bytes,
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (storage, home) in self.homes.iter().enumerate().filter(|x| *x.1 != Home::Nowhere) {
            writeln!(formatter, "buffer {storage}: {home:?}")?;
        }
        writeln!(formatter, "arena {} bytes\nresults {:?}", self.arena_bytes, self.results)
    }
}
