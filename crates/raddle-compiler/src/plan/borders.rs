//! Writes the cells that no trip changes once, before their loop: the padding of a temporary array, and the
//! fixed edges of a carry that alternates between two buffers.

use super::survey::Survey;
use crate::nest::{Expression, Form, Store};
use crate::schedule::overlap::are_disjoint;
use crate::schedule::{Arrays, Construct, Group, Schedule, StorageId, Work};
use rustc_hash::FxHashMap;

/// The most nests that one is weighed against.
const MOST_CONTACTS: usize = 32;
/// A buffer with a border from before the loop keeps its memory all through. So many large ones may.
const MOST_KEPT: usize = 2;
const LARGE_BYTES: usize = 256 << 10;

fn is_settled(
    position: usize,
    repeat: Construct,
    works: &[Work],
    survey: &Survey,
    arrays: &Arrays,
) -> bool {
    let nest = &works[position].nest;
    let is_fixed = arrays.atoms_of(nest).next().is_none()
        && nest.form == Form::Plain
        && nest.reductions.is_empty()
        && !nest.has_checks();
    let keeps = |storage: StorageId, store: &Store| {
        let others = survey.touching(storage, repeat.first, repeat.last);
        others.len() <= MOST_CONTACTS
            && others.iter().filter(|&&other| other != position).all(|&other| {
                let other = &works[other].nest;
                let mut targets = other
                    .outputs()
                    .map(|x| &x.target)
                    .filter(|x| arrays.storage(x.array) == storage);
                targets.all(|target| {
                    matches!(other.form, Form::Plain)
                        && are_disjoint(
                            (target, &other.extents),
                            (&store.target, &nest.extents),
                            arrays,
                        )
                })
            })
    };
    // The buffers that `storage` is exchanged with in the loop, and where.
    let exchanges = |storage: StorageId| -> Vec<_> {
        let touching = survey.touching(storage, repeat.first, repeat.last).iter();
        touching
            .filter_map(|&at| Some((at, works[at].as_swap()?.map(|x| arrays.storage(x)))))
            .collect()
    };
    is_fixed
        && works[position].guards.is_empty()
        && !nest.stores.is_empty()
        && nest.stores.iter().all(|store| {
            let target = arrays.storage(store.target.array);
            let own = &survey.touches[target.0];
            let is_local = target.0 >= arrays.inputs
                && !survey.holds_result[target.0]
                && repeat.first < own[0]
                && own[own.len() - 1] < repeat.last;
            let is_part = arrays.capacity(&nest.extents)
                < arrays.capacity(&arrays[store.target.array].shape) / 2;
            let is_the_same_each_trip =
                || match (&exchanges(target)[..], nest.body.expression(store.value)) {
                    ([], _) => nest.loads().next().is_none(),
                    (&[(at, pair @ [_, carry])], Expression::Load(load)) => {
                        pair == [target, arrays.storage(load.array)]
                            && at > position
                            && survey.around[at].last().is_some_and(|x| x.first == repeat.first)
                            && exchanges(carry).len() == 1
                            && arrays[load.array].shape == arrays[store.target.array].shape
                            && load.index == store.target.index
                            && keeps(carry, store)
                    }
                    _ => false,
                };
            is_local && is_part && is_the_same_each_trip() && keeps(target, store)
        })
}

pub fn hoist_borders(schedule: &mut Schedule) {
    if schedule.works().all(|work| work.control.is_none()) {
        return;
    }
    let (works, arrays) = (schedule.take_works(), &schedule.arrays);
    let survey = Survey::new(&works, arrays);
    let mut kept: FxHashMap<usize, Vec<StorageId>> = FxHashMap::default();
    let mut place = |position: usize| {
        let repeat = survey.around[position]
            .last()
            .filter(|x| x.repeats && works[position].control.is_none())?;
        let is_serial = works[repeat.first].as_repeat().is_some_and(|x| !x.is_map);
        (is_serial && is_settled(position, *repeat, &works, &survey, arrays)).then_some(())?;
        // A carry, whose edges are loaded, keeps its memory anyway.
        let (nest, kept) = (&works[position].nest, kept.entry(repeat.first).or_default());
        let targets = nest
            .stores
            .iter()
            .filter(|x| !matches!(nest.body.expression(x.value), Expression::Load(_)));
        let large = targets
            .map(|x| arrays.storage(x.target.array))
            .filter(|x| arrays.storages[x.0].bytes >= LARGE_BYTES);
        let more: Vec<_> = large.filter(|x| !kept.contains(x)).collect();
        (kept.len() + more.len() <= MOST_KEPT).then(|| kept.extend(more))?;
        Some(repeat.first)
    };
    let places: Vec<_> = (0..works.len())
        .map(|position| place(position).map_or((position, 1), |head| (head, 0)))
        .collect();
    let mut placed: Vec<_> = places.into_iter().zip(works).collect();
    placed.sort_by_key(|x| x.0);
    schedule.groups = placed.into_iter().map(|x| Group::of(x.1)).collect();
}
