//! Checks that buffers which share memory overwrite none of each other's bytes too soon.

use super::{State, fault, follow};
use crate::plan::{Home, Plan, banded_buffers, exchanges};
use crate::schedule::sharing::Touch;
use crate::schedule::{Arrays, Group, Schedule, StorageId};
use raddle_base::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};

/// Which buffers' bytes are still in one region of memory.
#[derive(Clone, Default)]
struct Occupancy {
    /// The buffer that was written last at each offset, and where it ends.
    occupants: BTreeMap<usize, (usize, StorageId)>,
    /// The buffers that have lost their contents.
    evicted: FxHashSet<StorageId>,
    /// The buffers that have handed their contents over in an exchange.
    spent: FxHashSet<StorageId>,
}

impl State for Occupancy {
    fn join(&mut self, other: Occupancy) {
        self.evicted.extend(other.evicted);
        self.spent.extend(other.spent);
        other
            .occupants
            .into_iter()
            .for_each(|(start, occupant)| _ = self.occupants.entry(start).or_insert(occupant));
    }
}

impl Occupancy {
    /// Takes out the last occupant of any of these bytes.
    fn take(&mut self, start: usize, bytes: usize) -> Option<(usize, (usize, StorageId))> {
        let (&at, _) =
            self.occupants.range(..start + bytes).next_back().filter(|x| x.1.0 > start)?;
        self.occupants.remove_entry(&at)
    }

    fn write(&mut self, storage: StorageId, start: usize, bytes: usize) {
        while let Some((_, (_, other))) = self.take(start, bytes) {
            self.evicted.extend((other != storage).then_some(other));
        }
        self.occupants.insert(start, (start + bytes, storage));
    }
}

/// Checks that the bands of `group` keep to their own cells, and its buffers in scratch to their own bytes.
fn check_bands(group: &Group, plan: &Plan, arrays: &Arrays) -> Result<()> {
    let (banded, mut scratch) = (banded_buffers(group, arrays), Occupancy::default());
    let is_private =
        |storage: StorageId, _: &[Touch]| matches!(plan.homes[storage.0], Home::Scratch(_));
    if let Some(work) = group.first_race(is_private, arrays) {
        return Err(fault(work, "shares cells with another band"));
    }
    for work in &group.works {
        if work.guards.iter().any(|&guard| {
            group.works.iter().any(|x| {
                x.nest.outputs().any(|x| arrays.storage(x.target.array) == arrays.storage(guard))
            })
        }) {
            return Err(fault(work, "has a guard that a band writes"));
        }
        for (storage, writes) in arrays.effects(work) {
            if let (Home::Scratch(offset), true) = (&plan.homes[storage.0], writes) {
                let band = banded
                    .get(&storage)
                    .ok_or_else(|| fault(work, "has no band of a buffer in scratch"))?;
                scratch.write(storage, *offset, band.bytes);
            }
        }
        if arrays.effects(work).any(|effect| scratch.evicted.contains(&effect.0)) {
            return Err(fault(work, "uses scratch that another buffer has taken"));
        }
    }
    Ok(())
}

fn are_side_by_side(storages: BTreeSet<StorageId>, plan: &Plan, arrays: &Arrays) -> bool {
    let mut arena = Occupancy::default();
    for storage in storages {
        match (&plan.homes[storage.0], arrays.storages[storage.0].bytes) {
            (Home::Arena(offset), bytes @ 1..) => arena.write(storage, *offset, bytes),
            (Home::Scratch(_) | Home::Private(_), _) => return false,
            _ => {}
        }
    }
    arena.evicted.is_empty()
}

/// Buffers that are exchanged may be in any of each other's homes, so they count as one: the first of them.
type Rings = FxHashMap<StorageId, Vec<StorageId>>;

fn members(rings: &Rings, storage: StorageId) -> impl Iterator<Item = StorageId> {
    let ring = rings.get(&storage);
    ring.into_iter().flatten().copied().chain(ring.is_none().then_some(storage))
}

/// Checks that no buffer is read after another has been given its bytes.
pub fn check_plan(schedule: &Schedule, plan: &Plan) -> Result<()> {
    let (arrays, groups) = (&schedule.arrays, &schedule.groups);
    groups
        .iter()
        .filter(|group| !group.axes.is_empty())
        .try_for_each(|group| check_bands(group, plan, arrays))?;
    let mut rings = Rings::default();
    for pair in exchanges(schedule) {
        let joined: BTreeSet<_> =
            pair.into_iter().flat_map(|x| members(&rings, StorageId(x))).collect();
        rings.extend(joined.iter().map(|&member| (member, joined.iter().copied().collect())));
    }
    let own = |position: usize| groups[position].works.iter().flat_map(|work| arrays.effects(work));
    let leader = |storage: StorageId| rings.get(&storage).map_or(storage, |ring| ring[0]);
    let effects = |position| own(position).map(|(x, writes)| (leader(x), writes));
    let (heads, mut lives): (Vec<_>, _) =
        (groups.iter().map(|group| &group.works[0]).collect(), FxHashMap::default());
    for position in 0..groups.len() {
        effects(position)
            .for_each(|(storage, _)| lives.entry(storage).or_insert([position; 2])[1] = position);
    }
    let ends: FxHashMap<_, _> =
        schedule.constructs().into_iter().map(|x| (x.first, x.last)).collect();
    // The start and the bytes of each home that a buffer may be in, as if a thread's own memory came after the arena.
    let places = |storage: StorageId| {
        members(&rings, storage).filter_map(|x| {
            match (&plan.homes[x.0], arrays.storages[x.0].bytes) {
                (&Home::Arena(offset), bytes @ 1..) => Some((offset, bytes)),
                (&Home::Private(offset), bytes @ 1..) => {
                    Some((plan.arena_bytes.saturating_add(offset), bytes))
                }
                _ => None,
            }
        })
    };
    let part = |head: usize, arena: &mut Occupancy| {
        let mut part = Occupancy::default();
        for (storage, _) in (head..ends[&head]).flat_map(own) {
            part.evicted.extend(arena.evicted.take(&leader(storage)));
            part.spent.extend(arena.spent.take(&storage));
            for (start, bytes) in places(storage) {
                part.occupants.extend(std::iter::from_fn(|| arena.take(start, bytes)));
            }
        }
        part
    };
    let step = |position: usize, arena: &mut Occupancy| {
        // A buffer that lives inside a loop starts afresh on each trip.
        if let Some(repeat) = heads[position].as_repeat() {
            if repeat.sweep.is_some()
                && !are_side_by_side(
                    (position..ends[&position]).flat_map(own).map(|x| x.0).collect(),
                    plan,
                    arrays,
                )
            {
                return Err(fault(heads[position], "sweeps buffers that share memory"));
            }
            let is_local = |storage: &StorageId| {
                lives[storage][0] >= position && lives[storage][1] < ends[&position]
            };
            let touched = (position..ends[&position]).flat_map(effects).map(|effect| effect.0);
            for storage in touched.filter(is_local) {
                arena.evicted.remove(&storage);
                for (start, _) in places(storage) {
                    arena.occupants.extract_if(start..=start, |_, x| x.1 == storage).for_each(drop);
                }
            }
        }
        for (storage, _) in effects(position).filter(|effect| effect.1) {
            for member in members(&rings, storage) {
                match (&plan.homes[member.0], arrays.storages[member.0].bytes) {
                    (Home::Scratch(_), _) if lives[&storage] != [position; 2] => {
                        return Err(fault(
                            heads[position],
                            "leaves in scratch what another pass uses",
                        ));
                    }
                    (Home::Arena(offset), bytes)
                        if offset.saturating_add(bytes) > plan.arena_bytes =>
                    {
                        return Err(fault(heads[position], "writes beyond the arena"));
                    }
                    _ => {}
                }
            }
            places(storage).for_each(|(start, bytes)| arena.write(storage, start, bytes));
        }
        let mut is_lost = effects(position).any(|effect| arena.evicted.contains(&effect.0));
        if let Some([source, target]) = heads[position].as_swap() {
            arena.spent.remove(&arrays.storage(target));
            is_lost |= !arena.spent.insert(arrays.storage(source));
        } else {
            own(position)
                .filter(|effect| effect.1)
                .for_each(|effect| _ = arena.spent.remove(&effect.0));
            is_lost |= own(position).any(|effect| arena.spent.contains(&effect.0));
        }
        if is_lost {
            Err(fault(heads[position], "uses a buffer that has lost its contents"))
        } else {
            Ok(())
        }
    };
    follow(&heads, (0, true), &mut Occupancy::default(), (&step, &part)).map(drop)
}
