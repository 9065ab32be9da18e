//! The memory plan: where each buffer lives.

mod donate;
mod pack;

pub use donate::reuse_donations;

use crate::nest::Access;
use crate::schedule::{Arrays, Group, Schedule, StorageId, band_key};
use pack::{Lifetime, pack};
use raddle_base::{Shape, Size};
use raddle_kernel::{Destination, Input};
use rustc_hash::FxHashMap;
use std::fmt;

/// A buffer whose share of a band is larger than this gains nothing from being private to a thread.
const LARGEST_SCRATCH: usize = 4 << 20;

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
}

pub struct Plan {
    /// For each buffer.
    pub homes: Vec<Home>,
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
        let along = access.axis_of(axis.iterators[position]);
        shape[along.expect("a buffer in scratch keeps every band axis")] = Size::from(axis.rows);
    }
    shape
}

/// The buffers of which each band of `group` touches its own part and no other, with the nests that
/// touch them first and last and the bytes of that part.
pub(crate) fn banded_buffers(group: &Group, arrays: &Arrays) -> FxHashMap<StorageId, Lifetime> {
    let mut found = FxHashMap::default();
    for (position, work) in group.works.iter().enumerate() {
        for (access, _) in work.nest.accesses() {
            let keys: Option<Vec<_>> = group
                .axes
                .iter()
                .map(|x| band_key(access, x.iterators[position], &x.extent, arrays))
                .collect();
            let entry = found.entry(arrays.storage(access.array)).or_insert_with(|| {
                let shape = keys.as_ref().map(|_| band_shape(group, position, access, arrays));
                let bytes = arrays.capacity(&shape.unwrap_or_default())
                    * arrays[access.array].dtype.bytes();
                (keys.clone(), Lifetime { first: position, last: position, bytes })
            });
            entry.0.take_if(|shared| Some(&*shared) != keys.as_ref());
            entry.1.last = position;
        }
    }
    found
        .into_iter()
        .filter_map(|(storage, (keys, lifetime))| keys.map(|_| (storage, lifetime)))
        .collect()
}

/// For each buffer that is touched, the first and the last group that touches it.
fn lifetimes(schedule: &Schedule) -> Vec<Option<Lifetime>> {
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
    lifetimes
}

pub fn plan(schedule: &Schedule) -> Plan {
    let arrays = &schedule.arrays;
    let mut homes = vec![Home::Nowhere; arrays.storages.len()];
    let mut inputs: Vec<_> = arrays.storages[..arrays.inputs]
        .iter()
        .map(|x| Input { bytes: x.bytes, written: false })
        .collect();
    (0..inputs.len()).for_each(|input| homes[input] = Home::Argument(input));
    for (storage, writes) in schedule.works().flat_map(|work| arrays.effects(work)) {
        inputs.get_mut(storage.0).into_iter().for_each(|input| input.written |= writes);
    }

    let (mut results, mut fresh) = (Vec::new(), Vec::new());
    for storage in arrays.results.iter().map(|&result| arrays.storage(result).0) {
        results.push(match homes[storage] {
            Home::Argument(input) if input < inputs.len() => Destination::Input(input),
            Home::Argument(argument) => Destination::Result(fresh[argument - inputs.len()]),
            _ => {
                homes[storage] = Home::Argument(inputs.len() + fresh.len());
                fresh.push(results.len());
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
            is_local && homes[storage.0] == Home::Nowhere && band.bytes <= LARGEST_SCRATCH
        });
        private.sort_unstable_by_key(|(storage, _)| *storage);
        scratch_bytes
            .push(pack(private, |storage, offset| homes[storage.0] = Home::Scratch(offset)));
    }
    let shared = (0..homes.len()).filter(|&storage| homes[storage] == Home::Nowhere);
    let shared = shared.filter_map(|storage| Some((storage, lifetimes[storage]?))).collect();
    let arena_bytes = pack(shared, |storage, offset| homes[storage] = Home::Arena(offset));
    Plan {
        homes,
        arena_argument: inputs.len() + fresh.len(),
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
