//! Updates an array where it lies, if nothing reads the old cells afterwards.

use super::{Group, Schedule, StorageId, Work};

/// Removes the nests that carry an update's base over, wherever the result can take its buffer.
pub fn update_in_place(schedule: &mut Schedule) {
    let works = schedule.take_works();
    let arrays = &mut schedule.arrays;
    let mut last_use = vec![0; arrays.storages.len()];
    for (position, work) in works.iter().enumerate() {
        arrays.effects(work).for_each(|(storage, _)| last_use[storage.0] = position);
    }
    let holds_result = arrays.holds_result();
    let mut homes: Vec<_> = (0..last_use.len()).map(StorageId).collect();
    for (position, work) in works.iter().enumerate() {
        let Some(base) = work.carries else { continue };
        let target = &work.nest.stores[0].target;
        let (old, new) = (arrays.storage(base), arrays.storage(target.array));
        // The update itself follows the last nest that carries its base.
        let Some(update) = works.get(position + 1).filter(|next| next.carries.is_none()) else {
            continue;
        };
        let is_the_update =
            update.nest.stores.first().is_some_and(|x| x.target.array == target.array);
        let reads_only_its_own_cells = |Work { nest, guards, .. }: &Work| {
            let written = arrays.address(&nest.stores[0].target);
            let mut reads = nest.loads().filter(|load| arrays.storage(load.array) == old);
            guards.iter().all(|&guard| arrays.storage(guard) != old)
                && reads.all(|load| nest.serial.is_empty() && arrays.address(load) == written)
        };
        if is_the_update
            && arrays.storages[old.0].writable
            && !holds_result[old.0]
            && last_use[old.0] <= position + 1
            && reads_only_its_own_cells(update)
        {
            homes[new.0] = homes[old.0];
        }
    }
    arrays.relocate(|storage| homes[storage.0]);
    let is_needless = |work: &Work| {
        work.carries
            .is_some_and(|x| arrays.storage(x) == arrays.storage(work.nest.stores[0].target.array))
    };
    schedule.groups = works.into_iter().filter(|work| !is_needless(work)).map(Group::of).collect();
}
