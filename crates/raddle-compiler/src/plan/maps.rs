//! Finds the loops whose trips are shared out among the threads. Each thread then has its own copy of the
//! buffers that live inside the loop.

use crate::schedule::{Construct, Repeat, Schedule, StorageId};
use raddle_base::{Affine, Size};
use rustc_hash::FxHashMap;

/// With fewer trips, the threads are better used inside each.
const FEWEST_TRIPS: i64 = 8;
const FEWEST_POINTS: f64 = 100e3;
const MOST_PRIVATE_BYTES: usize = 16 << 20;

/// The outermost such loops. `is_private` says whether a buffer lives inside one.
pub fn parallel_maps(
    schedule: &Schedule,
    is_private: impl Fn(StorageId, Construct) -> bool,
) -> Vec<Construct> {
    let (arrays, mut found) = (&schedule.arrays, Vec::<Construct>::new());
    for map in schedule.constructs().into_iter().rev() {
        let Some(Repeat { trips, atom, is_map: true, .. }) = schedule.repeat_at(map.first) else {
            continue;
        };
        let works =
            || schedule.groups[map.first + 1..map.last].iter().flat_map(|group| &group.works);
        let points = |work: &crate::schedule::Work| {
            if work.is_barrier() || !work.nest.script.is_empty() {
                1e3
            } else {
                20.0 + arrays.capacity(&work.nest.extents) as f64
            }
        };
        if found.iter().any(|outer| outer.first < map.first && map.last < outer.last)
            || trips.greatest(arrays) < FEWEST_TRIPS
            || works().map(points).sum::<f64>() * (trips.greatest(arrays) as f64) < FEWEST_POINTS
        {
            continue;
        }
        // For each buffer: whether the loop writes it, and the stride of the axis that every access indexes by the trip.
        let mut shared: FxHashMap<StorageId, (bool, Option<Size>)> = FxHashMap::default();
        let own_row = Affine::constant(Size::from(*atom));
        for (access, writes) in works().flat_map(|work| work.nest.accesses()) {
            let shape = &arrays[access.array].shape;
            let axis = access
                .index
                .iter()
                .zip(shape)
                .position(|(index, extent)| *index == own_row && extent == trips);
            let stride = axis.map(|axis| Size::product(&shape[axis + 1..]));
            let entry =
                shared.entry(arrays.storage(access.array)).or_insert((false, stride.clone()));
            *entry = (entry.0 || writes, stride.filter(|x| Some(x) == entry.1.as_ref()));
        }
        let bytes = |&storage: &StorageId| {
            if is_private(storage, map) && !arrays.is_elastic(storage) {
                arrays.storages[storage.0].bytes
            } else {
                0
            }
        };
        let exchanges_only_its_own = works().all(|work| {
            work.control.is_none() || arrays.effects(work).all(|x| !x.1 || is_private(x.0, map))
        });
        if shared.iter().all(|(&storage, (is_written, stride))| {
            !is_written || stride.is_some() || is_private(storage, map)
        }) && shared.keys().map(bytes).fold(0, usize::saturating_add) <= MOST_PRIVATE_BYTES
            && exchanges_only_its_own
        {
            found.push(map);
        }
    }
    found
}
