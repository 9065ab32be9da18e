//! Gives an array with short rows a transposed copy, if it is read many times over by nests that could then
//! lay their vectors along its long axis: positions in three dimensions, or a data matrix with few features.

use super::{Arrays, Group, Purpose, Schedule, StorageId, Tiling, Work, constructs};
use super::{Control, Repeat};
use crate::nest::{Access, ArrayId, Form, Nest, loaded_terms};
use rustc_hash::FxHashMap;

const LONGEST_SHORT: i64 = 12;
const SHORTEST_LONG: i64 = 16;
/// How often each cell must be read for the copy to pay.
const READS: f64 = 8.0;

/// Whether `nest` would be better off if the last two axes of what `load` reads changed places.
fn would_gain(nest: &Nest, load: &Access, arrays: &Arrays) -> bool {
    let ([.., long, short], [.., row, column]) = (&arrays[load.array].shape[..], &load.index[..])
    else {
        return false;
    };
    let Some(along) = row.as_variable().filter(|_| loaded_terms(&load.index).next().is_none())
    else {
        return false;
    };
    // An output with the same short rows would be no better off.
    let has_short_rows = |target: &Access| {
        column.terms().iter().all(|x| target.index.iter().any(|index| index.uses(x.0)))
            && !column.terms().is_empty()
            && target.index.iter().any(|index| index.uses(along))
    };
    short.known().is_some_and(|short| (2..=LONGEST_SHORT).contains(&short))
        && long.greatest(arrays) >= SHORTEST_LONG
        && !nest.outputs().any(|output| has_short_rows(&output.target))
}

fn turned(mut access: Access, array: ArrayId) -> Access {
    let rank = access.index.len();
    access.index.swap(rank - 2, rank - 1);
    Access { array, ..access }
}

pub fn relayout(schedule: &mut Schedule) {
    let (mut works, arrays) = (schedule.take_works(), &mut schedule.arrays);
    let mut loops_around = vec![Vec::new(); works.len()];
    for repeat in constructs(works.iter()).into_iter().filter(|x| x.repeats) {
        loops_around[repeat.first..=repeat.last].iter_mut().for_each(|loops| loops.push(repeat));
    }
    let mut writes: FxHashMap<StorageId, Vec<usize>> = FxHashMap::default();
    for (position, work) in works.iter().enumerate() {
        arrays
            .effects(work)
            .filter(|x| x.1)
            .for_each(|x| writes.entry(x.0).or_default().push(position));
    }
    // The copies to make before each position, and of which arrays.
    let mut copies: FxHashMap<usize, Vec<(ArrayId, ArrayId, Work)>> = FxHashMap::default();
    for position in 0..works.len() {
        let nest = &works[position].nest;
        if nest.form != Form::Plain
            || !nest.serial.is_empty()
            || !nest.loads().any(|x| would_gain(nest, x, arrays))
            || Tiling::find(nest, arrays).is_some()
        {
            continue;
        }
        let mut replacements = Vec::new();
        let gaining: Vec<_> =
            nest.loads().filter(|load| would_gain(nest, load, arrays)).cloned().collect();
        for load in gaining {
            let (kind, written) =
                (arrays[load.array].clone(), writes.get(&arrays.storage(load.array)));
            let is_written = |first, last| {
                written.is_some_and(|all| all.iter().any(|x| (first..=last).contains(x)))
            };
            let own =
                (0..nest.extents.len()).filter(|&x| load.index.iter().all(|index| !index.uses(x)));
            let (mut start, mut reads) =
                (position, own.map(|x| nest.extents[x].greatest(arrays) as f64).product::<f64>());
            for repeat in loops_around[position].iter().take_while(|x| {
                kind.shape.iter().all(|x| x.known().is_some()) && !is_written(x.first, x.last)
            }) {
                if let Some(Control::Repeat(Repeat { trips, .. })) = &works[repeat.first].control {
                    (start, reads) = (repeat.first, reads * trips.greatest(arrays) as f64);
                }
            }
            if reads < READS || is_written(position, position) {
                continue;
            }
            let before = copies.entry(start).or_default();
            let array = before
                .iter()
                .find(|copy| copy.0 == load.array)
                .map(|copy| copy.1)
                .unwrap_or_else(|| {
                    let mut shape = kind.shape.clone();
                    shape.swap(kind.shape.len() - 2, kind.shape.len() - 1);
                    let (array, mut copy) =
                        (arrays.allocate(kind.dtype, &shape), arrays.copy(load.array, load.array));
                    copy.nest.stores[0].target = turned(copy.nest.stores[0].target.clone(), array);
                    before.push((
                        load.array,
                        array,
                        Work {
                            purpose: Some(Purpose::Packs),
                            origins: works[position].origins.last().cloned().into_iter().collect(),
                            ..copy
                        },
                    ));
                    array
                });
            replacements.push((load, array));
        }
        works[position].nest =
            nest.with_accesses(|access| match replacements.iter().find(|x| x.0 == access) {
                Some(&(_, array)) => turned(access, array),
                None => access,
            });
    }
    let with_copies = |(position, work)| {
        copies.remove(&position).into_iter().flatten().map(|copy| copy.2).chain([work])
    };
    schedule.groups = works.into_iter().enumerate().flat_map(with_copies).map(Group::of).collect();
}
