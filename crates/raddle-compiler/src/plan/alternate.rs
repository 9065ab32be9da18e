//! Turns the copies of a loop's carries that remain at the end of a trip into exchanges of buffers.

use super::survey::{Survey, is_whole};
use crate::nest::Nest;
use crate::schedule::{Arrays, Control, Group, Purpose, Schedule, Work};

/// A smaller carry is copied as quickly as it is exchanged.
const LEAST_BYTES: usize = 65;

/// Whether nothing needs the source of the copy at `copy` once that is done.
fn may_exchange(copy: usize, works: &[Work], survey: &Survey, arrays: &Arrays) -> bool {
    let (Some(repeat), Some((load, target))) =
        (survey.around[copy].last().filter(|x| x.repeats), works[copy].nest.as_copy())
    else {
        return false;
    };
    let source = arrays.storage(load.array);
    let is_overwritten = |&position: &usize| {
        let nest = &works[position].nest;
        position < repeat.last
            && is_whole(nest, arrays)
            && arrays.storage(nest.stores[0].target.array) == source
    };
    let is_local = source.0 >= arrays.inputs
        && !survey.holds_result[source.0]
        && survey.touches[source.0][0] > repeat.first;
    works[copy].purpose == Some(Purpose::Moves)
        && is_whole(&works[copy].nest, arrays)
        && arrays.storages[source.0].bytes >= LEAST_BYTES
        && arrays.is_elastic(source) == arrays.is_elastic(arrays.storage(target.array))
        && survey.touching(source, copy + 1, usize::MAX).first().map_or(is_local, is_overwritten)
}

pub fn alternate(schedule: &mut Schedule) {
    if schedule.works().all(|work| work.purpose != Some(Purpose::Moves)) {
        return;
    }
    let (mut works, arrays) = (schedule.take_works(), &mut schedule.arrays);
    let (survey, mut exchanged) = (Survey::new(&works, arrays), Vec::new());
    for copy in 0..works.len() {
        if let (true, Some((load, target))) =
            (may_exchange(copy, &works, &survey, arrays), works[copy].nest.as_copy())
        {
            let (pair, work) = ([load.array, target.array], &mut works[copy]);
            exchanged.extend(pair.map(|array| arrays.storage(array)));
            (work.nest, work.purpose, work.control) =
                (Nest::default(), None, Some(Control::Swap(pair)));
        }
    }
    // The caller must know which buffer a result is in. One of run-time size is handed over wherever it is.
    for position in 0..arrays.results.len() {
        let (result, storage) =
            (arrays.results[position], arrays.storage(arrays.results[position]));
        if exchanged.contains(&storage) && !arrays.is_elastic(storage) {
            let kind = arrays[result].clone();
            arrays.results[position] = arrays.allocate(kind.dtype, &kind.shape);
            let last = works
                .iter()
                .rfind(|work| arrays.effects(work).any(|effect| effect == (storage, true)));
            let origins = last.map(|work| work.origins.clone()).unwrap_or_default();
            let hindrance = last.map(|x| {
                format!(
                    "the last trip may leave the carry in either of two buffers, as {}",
                    x.hindrance.as_deref().unwrap_or("the body rearranges it")
                )
            });
            works.push(Work {
                origins,
                hindrance,
                ..arrays.copy(arrays.results[position], result)
            });
        }
    }
    schedule.groups = works.into_iter().map(Group::of).collect();
}
