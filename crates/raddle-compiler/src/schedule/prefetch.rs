//! Overlaps a chain's reading with its arithmetic.
//!
//! The first nest of a chain waits for memory while the others, working in cache, leave it idle. So the
//! last nest that reads a large array again also asks for the same cells of the next band.

use super::cost::DISTANT_BYTES;
use super::{Arrays, Group, Schedule, StorageId, Tiling};
use crate::Machine;
use crate::nest::{Access, Nest, loaded_terms};

pub fn prefetch(schedule: &mut Schedule, machine: &Machine) {
    for group in &mut schedule.groups {
        for (position, hint) in hints(group, &schedule.arrays, machine) {
            group.works[position].nest.hints.push(hint);
        }
    }
}

/// The hints for `group`, each with the position of the nest that gives it.
fn hints(group: &Group, arrays: &Arrays, machine: &Machine) -> Vec<(usize, Access)> {
    let Some(axis) = group.axes.last() else { return Vec::new() };
    let is_distant =
        |storage: StorageId| arrays.storages[storage.0].bytes >= machine.vast(DISTANT_BYTES);
    let effects = || group.works.iter().flat_map(|work| arrays.effects(work));
    let mut inputs: Vec<_> = effects().map(|effect| effect.0).filter(|&x| is_distant(x)).collect();
    inputs.sort_unstable();
    inputs.dedup();
    inputs.retain(|&input| effects().all(|effect| effect != (input, true)));

    let hint = |input: StorageId| {
        let readers = group.works.iter().enumerate().filter_map(|(position, work)| {
            let load = work.nest.loads().find(|load| arrays.storage(load.array) == input)?;
            Some((position, &work.nest, load))
        });
        let walks_it_once = |(_, nest, load): &(usize, &Nest, &Access)| {
            (0..nest.extents.len()).all(|x| load.index.iter().any(|index| index.uses(x)))
                && loaded_terms(&load.index).next().is_none()
                && Tiling::find(nest, arrays).is_none()
        };
        let (position, _, load) = readers.skip(1).filter(walks_it_once).last()?;
        let mut hint = load.clone();
        for index in &mut hint.index {
            index.offset = &index.offset + index.coefficient(axis.iterators[position]) * axis.rows;
        }
        Some((position, hint))
    };
    inputs.into_iter().filter_map(hint).collect()
}
