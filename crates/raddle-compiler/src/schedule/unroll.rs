//! Writes out short last axes, such as coordinates or the parts of complex numbers.
//!
//! A nest then has a term for each of their cells, so that its vectors can lie along a long axis and it can
//! merge with nests that lack the short one. A temporary array becomes one array for each cell.

use super::{Arrays, Schedule, Tiling, Work};
use crate::nest::{ArrayId, Expression, Form, Nest};
use raddle_base::Affine;
use raddle_graph::Axes;
use rustc_hash::FxHashMap;

const LONGEST_SHORT: i64 = 4;
const SHORTEST_LONG: i64 = 16;
const MOST_EXPRESSIONS: usize = 300;
/// How far, in nests against their order, one that is written out makes others follow.
const SWEEPS: usize = 2;

pub fn has_short_rows(array: ArrayId, arrays: &Arrays) -> bool {
    matches!(&arrays[array].shape[..], [_, .., last] if matches!(last.known(), Some(2..=LONGEST_SHORT)))
}

/// The iterator of `work` that could be written out, and its extent.
fn short_iterator(work: &Work, arrays: &Arrays) -> Option<(usize, i64)> {
    let nest = &work.nest;
    let short = nest.accesses().filter(|x| has_short_rows(x.0.array, arrays));
    let mut short = short.filter_map(|x| x.0.index.last()?.as_variable());
    let iterator =
        short.find(|&x| x < nest.extents.len() && !nest.reduced.union(nest.serial).contains(x))?;
    let extent = nest.extents[iterator].known().filter(|x| (2..=LONGEST_SHORT).contains(x))?;
    (nest.form == Form::Plain
        && work.purpose.is_none()
        && nest.body.0.len() * extent as usize <= MOST_EXPRESSIONS
        && nest.extents.iter().any(|extent| extent.greatest(arrays) >= SHORTEST_LONG)
        && Tiling::find(nest, arrays).is_none())
    .then_some((iterator, extent))
}

/// Whether `iterator` and another walk through every array as one.
fn is_dense(nest: &Nest, (iterator, extent): (usize, i64), arrays: &Arrays) -> bool {
    let indices = nest
        .body
        .0
        .iter()
        .filter_map(|x| if let Expression::Index(x) = &x.0 { Some(x.clone()) } else { None });
    let all: Vec<_> = nest.accesses().map(|x| arrays.address(x.0)).chain(indices).collect();
    let joins =
        |outer| all.iter().all(|x| x.coefficient(outer) == x.coefficient(iterator) * extent);
    nest.reduced.others(nest.extents.len()).any(joins)
}

fn written_out(nest: &Nest, (iterator, extent): (usize, i64)) -> Nest {
    let renumbered = |old: usize| old - usize::from(old > iterator);
    let axes = |axes: Axes| axes.iter().map(renumbered).collect();
    let mut new = Nest {
        extents: nest.extents.clone(),
        reduced: axes(nest.reduced),
        serial: axes(nest.serial),
        ..Nest::default()
    };
    new.extents.remove(iterator);
    let mut iterators: Vec<_> =
        (0..nest.extents.len()).map(|x| Affine::variable(renumbered(x))).collect();
    for cell in 0..extent {
        iterators[iterator] = Affine::constant(cell);
        new.append(nest, &mut &iterators[..]);
    }
    new
}

pub fn unroll(schedule: &mut Schedule) {
    let Schedule { arrays, groups, .. } = schedule;
    let mut works: Vec<_> = groups.iter_mut().map(|group| &mut group.works[0]).collect();
    let mut iterators: Vec<_> = works.iter().map(|work| short_iterator(work, arrays)).collect();
    // For each buffer: whether it may be split, and whether a nest touches one cell of its rows.
    let holds_result = arrays.holds_result();
    let is_free = |(id, storage): (usize, &super::Storage)| {
        id >= arrays.inputs
            && !holds_result[id]
            && !storage.pinned
            && has_short_rows(storage.owner, arrays)
    };
    let mut may_split: Vec<_> = arrays.storages.iter().enumerate().map(is_free).collect();
    let mut is_wanted = vec![false; may_split.len()];
    for (work, iterator) in works.iter().zip(&iterators) {
        work.guards.iter().for_each(|&guard| may_split[arrays.storage(guard).0] = false);
        for (access, _) in work.nest.accesses() {
            let storage = arrays.storage(access.array).0;
            let follows =
                iterator.is_some_and(|x| access.index.last() == Some(&Affine::variable(x.0)));
            may_split[storage] &= work.nest.form == Form::Plain
                && arrays[access.array].shape == arrays[arrays.storages[storage].owner].shape
                && (follows || access.fixed_cell().is_some());
            is_wanted[storage] |= access.fixed_cell().is_some();
        }
    }
    for position in
        (0..SWEEPS).flat_map(|_| (0..works.len()).rev().chain(0..works.len())).collect::<Vec<_>>()
    {
        let (Some(iterator), nest) = (iterators[position], &mut works[position].nest) else {
            continue;
        };
        let storages: Vec<_> = nest.accesses().map(|x| arrays.storage(x.0.array).0).collect();
        if storages.iter().any(|&x| may_split[x] && is_wanted[x])
            || !is_dense(nest, iterator, arrays)
        {
            (*nest, iterators[position]) = (written_out(nest, iterator), None);
            storages.into_iter().for_each(|storage| is_wanted[storage] = true);
        }
    }
    for (access, _) in works.iter().flat_map(|work| work.nest.accesses()) {
        may_split[arrays.storage(access.array).0] &= access.fixed_cell().is_some();
    }
    let mut parts = FxHashMap::default();
    for Work { nest, .. } in works {
        if nest.accesses().any(|x| may_split.get(arrays.storage(x.0.array).0) == Some(&true)) {
            *nest = nest.with_accesses(|mut access| {
                let (whole, cell) = (arrays[access.array].clone(), access.fixed_cell());
                if may_split[whole.storage.0] {
                    access.index.pop();
                    let part = parts.entry((whole.storage, cell));
                    access.array = *part.or_insert_with(|| {
                        arrays.allocate(whole.dtype, &whole.shape[..access.index.len()])
                    });
                }
                access
            });
        }
    }
}
