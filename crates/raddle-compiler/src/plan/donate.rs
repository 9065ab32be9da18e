//! Builds results in the buffers of donated inputs, and other arrays over those that they are computed from.

use super::check::{Placements, check_sharing};
use super::{exchanges, lifetimes, own_lifetimes};
use crate::nest::Form;
use crate::schedule::{Arrays, Group, Schedule, StorageId};
use raddle_base::Result;
use rustc_hash::{FxHashMap, FxHashSet};

pub fn reuse_buffers(schedule: &mut Schedule) -> Result<()> {
    let before: Vec<_> = schedule.arrays.arrays.iter().map(|array| array.storage.0).collect();
    share_spares(schedule);
    reuse_donations(schedule);
    overwrite_operands(schedule);
    if schedule.arrays.arrays.iter().map(|array| &array.storage.0).eq(&before) {
        return Ok(());
    }
    check_sharing(
        &schedule.works().collect::<Vec<_>>(),
        &before,
        &Placements::default(),
        &schedule.arrays,
    )
}

/// Lets loops that alternate one carry in turn use the same second buffer. A carry can end up in any that it has
/// been exchanged with, so with one for each loop they would all stay alive.
fn share_spares(schedule: &mut Schedule) {
    if exchanges(schedule).nth(1).is_none() {
        return;
    }
    let (arrays, lifetimes) = (&schedule.arrays, own_lifetimes(schedule));
    let (holds_result, mut spares) = (arrays.holds_result(), FxHashMap::default());
    let mut homes: Vec<_> = (0..holds_result.len()).map(StorageId).collect();
    let mut counts = vec![0; homes.len()];
    exchanges(schedule).flatten().for_each(|storage| counts[storage] += 1);
    for [source, carry] in exchanges(schedule) {
        let is_spare = source >= arrays.inputs
            && counts[source] == 1
            && !holds_result[source]
            && !arrays.is_elastic(StorageId(source));
        let Some(own) = lifetimes[source].filter(|_| is_spare) else { continue };
        let (spare, last) = spares.entry((carry, own.bytes)).or_insert((source, own.last));
        if *last < own.first {
            (homes[source], *last) = (StorageId(*spare), own.last);
        }
    }
    schedule.arrays.relocate(|storage| homes[storage.0]);
}

/// Moves each large temporary array into one that dies as it is written.
fn overwrite_operands(schedule: &mut Schedule) {
    const LEAST_BYTES: usize = 16 << 10;
    let (arrays, lifetimes) = (&schedule.arrays, lifetimes(schedule));
    let (holds_result, exchanged) =
        (arrays.holds_result(), exchanges(schedule).flatten().collect::<FxHashSet<_>>());
    let mut homes: Vec<_> = (0..holds_result.len()).map(StorageId).collect();
    for (position, group) in schedule.groups.iter().enumerate() {
        let mut touched: Vec<_> =
            group.works.iter().flat_map(|work| arrays.effects(work)).map(|x| x.0).collect();
        touched.retain(|&x| {
            let own = &arrays.storages[x.0];
            own.bytes >= LEAST_BYTES
                && own.writable
                && !holds_result[x.0]
                && !exchanged.contains(&x.0)
                && !arrays.is_elastic(x)
        });
        touched.sort_unstable();
        touched.dedup();
        let ends = |x: &StorageId| {
            lifetimes[x.0]
                .map(|life| (life.first == position && x.0 >= arrays.inputs, life.last == position))
        };
        let mut dying: Vec<_> =
            touched.iter().copied().filter(|x| ends(x) == Some((false, true))).collect();
        for born in touched.into_iter().filter(|x| ends(x) == Some((true, false))) {
            let fits = |&old: &StorageId| {
                arrays.storages[old.0].bytes == arrays.storages[born.0].bytes
                    && is_overwritten_behind_its_reads(group, old, born, arrays)
            };
            if let Some(old) = dying.iter().position(fits) {
                homes[born.0] = homes[dying.remove(old).0];
            }
        }
    }
    schedule.arrays.relocate(|storage| homes[storage.0]);
}

/// Moves each result into a donated input of its size that is dead by the time it is written.
fn reuse_donations(schedule: &mut Schedule) {
    let (arrays, lifetimes) = (&schedule.arrays, lifetimes(schedule));
    let holds_result = arrays.holds_result();
    // Spare inputs by size, those that die last at the end.
    let mut spare: FxHashMap<usize, Vec<StorageId>> = FxHashMap::default();
    let mut inputs: Vec<_> =
        (0..arrays.inputs).filter(|&x| arrays.storages[x].writable && !holds_result[x]).collect();
    inputs.sort_by_key(|&input| lifetimes[input].map(|lifetime| lifetime.last));
    inputs
        .into_iter()
        .for_each(|x| spare.entry(arrays.storages[x].bytes).or_default().push(StorageId(x)));

    let mut homes: Vec<_> = (0..holds_result.len()).map(StorageId).collect();
    let exchanged: FxHashSet<_> = exchanges(schedule).flatten().collect();
    let is_settled =
        |storage| !exchanged.contains(&storage) && !arrays.is_elastic(StorageId(storage));
    spare.values_mut().for_each(|inputs| inputs.retain(|input| is_settled(input.0)));
    let results = (arrays.inputs..homes.len()).filter(|&x| holds_result[x] && is_settled(x));
    let mut results: Vec<_> =
        results.filter_map(|storage| Some((lifetimes[storage]?, storage))).collect();
    results.sort_by_key(|(lifetime, _)| lifetime.first);
    for (born, result) in results {
        let Some(candidates) = spare.get_mut(&born.bytes) else { continue };
        let dies = |input: &StorageId| lifetimes[input.0].map(|lifetime| lifetime.last);
        let in_time = candidates.partition_point(|input| dies(input) <= Some(born.first));
        let fits = |input: &StorageId| {
            dies(input) < Some(born.first)
                || is_overwritten_behind_its_reads(
                    &schedule.groups[born.first],
                    *input,
                    StorageId(result),
                    arrays,
                )
        };
        if let Some(position) = candidates[..in_time].iter().rposition(fits) {
            homes[result] = candidates.remove(position);
        }
    }
    schedule.arrays.relocate(|storage| homes[storage.0]);
}

/// Whether `group` has read each cell of `input` by the time it writes the same bytes of `result`.
fn is_overwritten_behind_its_reads(
    group: &Group,
    input: StorageId,
    result: StorageId,
    arrays: &Arrays,
) -> bool {
    let touching = |storage| {
        let touches = move |work| arrays.effects(work).any(|effect| effect.0 == storage);
        group
            .works
            .iter()
            .enumerate()
            .filter(move |(_, work)| touches(work))
            .map(|(position, _)| position)
    };
    let (Some(last_read), Some(first_write)) =
        (touching(input).next_back(), touching(result).next())
    else {
        return false;
    };
    let accesses = |position: usize, storage| {
        group.works[position]
            .nest
            .accesses()
            .filter(move |(x, _)| arrays.storage(x.array) == storage)
    };
    let (Some((read, _)), Some((write, _))) =
        (accesses(last_read, input).next(), accesses(first_write, result).next())
    else {
        return false;
    };
    // Each band must overwrite only the part of the input that it alone reads.
    let touches = group.touches(arrays);
    let shares_bands = arrays[read.array].dtype.bytes() == arrays[write.array].dtype.bytes()
        && [input, result]
            .iter()
            .flat_map(|storage| &touches[storage])
            .all(|&touch| group.keeps_bands(touch, (first_write, write, true), arrays));
    let nest = &group.works[first_write].nest;
    let is_cell_for_cell = || {
        let cell = arrays.address(write);
        nest.form == Form::Plain
            && nest.serial.is_empty()
            && nest.stores.iter().any(|store| store.target == *write)
            && accesses(first_write, result).count() == 1
            && accesses(last_read, input).all(|(x, writes)| !writes && arrays.address(x) == cell)
    };
    let is_guard =
        group.works.iter().flat_map(|work| &work.guards).any(|&x| arrays.storage(x) == input);
    shares_bands
        && !is_guard
        && (last_read < first_write || last_read == first_write && is_cell_for_cell())
}
