//! Removes copies by building their sources where they end up, and turns a loop's remaining copies of
//! its carries into exchanges of buffers.

use crate::nest::{Access, ArrayId, Form, Nest, loaded_terms};
use crate::schedule::overlap::{are_disjoint, is_slight, may_share, set_aside};
use crate::schedule::{
    Arrays, Construct, Control, Group, Purpose, Schedule, StorageId, Work, constructs,
};
use raddle_base::Affine;

/// The most nests that one copy is weighed against, which keeps the pass linear.
const MOST_CONTACTS: usize = 256;
/// A carry this large is worth setting a read aside for, to spare the caches a second buffer.
const LARGE_BYTES: usize = 64 << 10;
/// A smaller one is copied as quickly as it is exchanged.
const EXCHANGED_BYTES: usize = 64;

struct Planner<'a> {
    arrays: &'a mut Arrays,
    works: Vec<Work>,
    /// For each buffer, the positions that touch it, in order.
    touches: Vec<Vec<usize>>,
    /// For each buffer, its arrays.
    tenants: Vec<Vec<ArrayId>>,
    /// For each position, the loops and branches around it, outermost first.
    around: Vec<Vec<Construct>>,
    holds_result: Vec<bool>,
}

/// The index in the target of each cell of the source, if `nest` copies each of those once.
fn placement(nest: &Nest, arrays: &Arrays) -> Option<Vec<Affine>> {
    let (load, target) = nest.as_copy()?;
    loaded_terms(&target.index).next().is_none().then_some(())?;
    let mut inverse = vec![None; nest.extents.len()];
    for (axis, (index, extent)) in load.index.iter().zip(&arrays[load.array].shape).enumerate() {
        match index.terms() {
            [] if *extent == 1 => {}
            [(iterator, step)]
                if nest.extents.get(*iterator) == Some(extent) && inverse[*iterator].is_none() =>
            {
                let is_whole =
                    *step == 1 && index.offset == 0 || *step == -1 && index.offset == extent - 1;
                inverse[*iterator] =
                    Some(is_whole.then(|| Affine::constant(&index.offset).plus_term(axis, step))?);
            }
            _ => return None,
        }
    }
    let inverse: Vec<_> = inverse.into_iter().collect::<Option<_>>()?;
    Some(target.index.iter().map(|index| index.compose(&inverse)).collect())
}

/// Whether `nest` copies all of one buffer to all of another, byte for byte.
fn is_whole(nest: &Nest, arrays: &Arrays) -> bool {
    nest.as_copy().filter(|_| placement(nest, arrays).is_some()).is_some_and(|(load, target)| {
        let count = |access: &Access| raddle_base::Size::product(&arrays[access.array].shape);
        count(load) == count(target) && arrays.address(load) == arrays.address(target)
    })
}

/// Whether the copy `nest` leaves gaps so short that a strided load of its cells would take those in too.
fn interleaves(nest: &Nest, arrays: &Arrays) -> bool {
    const LONGEST_STRIDE: i64 = 8;
    let address = arrays.address(&nest.stores[0].target);
    let steps = || address.terms().iter().filter_map(|(x, step)| Some((*x, step.known()?.abs())));
    let run = steps().find(|x| x.1 == 1).map_or(1, |x| nest.extents[x.0].least(arrays));
    steps().any(|(_, step)| run.max(1) < step && step <= LONGEST_STRIDE)
}

pub fn short_circuit(schedule: &mut Schedule) {
    let works = schedule.take_works();
    let works = match works.iter().any(|work| work.nest.as_copy().is_some()) {
        true => Planner::new(&mut schedule.arrays, works).remove_copies(),
        false => works,
    };
    schedule.groups = works.into_iter().map(Group::of).collect();
}

impl<'a> Planner<'a> {
    fn new(arrays: &'a mut Arrays, works: Vec<Work>) -> Planner<'a> {
        let count = arrays.storages.len();
        let (mut touches, mut tenants) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        for (position, work) in works.iter().enumerate() {
            arrays.effects(work).for_each(|(storage, _)| touches[storage.0].push(position));
        }
        touches.iter_mut().for_each(Vec::dedup);
        arrays
            .arrays
            .iter()
            .enumerate()
            .for_each(|(id, array)| tenants[array.storage.0].push(ArrayId(id)));
        let mut around = vec![Vec::new(); works.len()];
        for construct in constructs(works.iter()).into_iter().rev() {
            around[construct.first..=construct.last].iter_mut().for_each(|x| x.push(construct));
        }
        Planner { holds_result: arrays.holds_result(), arrays, works, touches, tenants, around }
    }

    /// Works from the last copy back, so that a chain's destination is settled before its sources. A loop's
    /// own copies come first: they run on every trip.
    fn remove_copies(mut self) -> Vec<Work> {
        for moves in [true, false] {
            let mut position = self.works.len();
            while position > 0 {
                position -= 1;
                if (self.works[position].purpose == Some(Purpose::Moves)) != moves {
                    continue;
                }
                let Some(slight_reads) = self.obstacles(position) else { continue };
                let Some(&(reader, _)) = slight_reads.first() else {
                    self.place(position);
                    continue;
                };
                let asides = slight_reads
                    .iter()
                    .map(|x| set_aside(&mut self.works[reader], &x.1, self.arrays));
                let asides: Vec<_> = asides.collect();
                position += asides.len() + 1;
                self.works.splice(reader..reader, asides);
                self = Planner::new(self.arrays, self.works);
            }
        }
        self.works.retain(|work| work.control.is_some() || work.nest != Nest::default());
        self.works
    }

    /// The positions from `first` to `last` that touch `storage`.
    fn touching(&self, storage: StorageId, first: usize, last: usize) -> &[usize] {
        let all = &self.touches[storage.0];
        &all[all.partition_point(|&x| x < first)..all.partition_point(|&x| x <= last)]
    }

    /// The ends of the outermost construct around `position` that is not around `copy`, or else `position` twice.
    fn span(&self, position: usize, copy: usize) -> [usize; 2] {
        self.around[position]
            .get(self.around[copy].len())
            .map_or([position; 2], |x| [x.first, x.last])
    }

    /// If the source of the copy at `copy` can be built in its target: the small reads, all of one nest,
    /// that must first be set aside.
    fn obstacles(&self, copy: usize) -> Option<Vec<(usize, Access)>> {
        let (arrays, Work { nest, guards, purpose, .. }) = (&*self.arrays, &self.works[copy]);
        let (index, (load, target)) = (placement(nest, arrays)?, nest.as_copy()?);
        let (source, home, is_whole) =
            (arrays.storage(load.array), arrays.storage(target.array), is_whole(nest, arrays));
        let own = &self.touches[source.0];
        let (first, last) = (own[0], own[own.len() - 1]);
        let is_movable = source.0 >= arrays.inputs
            && source != home
            && !self.holds_result[source.0]
            && !arrays.storages[source.0].is_fixed
            && *purpose != Some(Purpose::SetsAside)
            && own.len() <= MOST_CONTACTS
            && self.around[copy].last().is_none_or(|x| x.first < first && last < x.last);
        is_movable.then_some(())?;
        let (start, end) = (self.span(first, copy)[0], self.span(last, copy)[1]);
        // The place must be known, and its checks passed, before the first write.
        let is_ready = |&guard: &ArrayId| {
            self.touches[arrays.storage(guard).0].first().is_some_and(|&made| made < start)
        };
        guards.iter().all(is_ready).then_some(())?;

        let mut writes = Vec::new();
        for &position in own.iter().filter(|&&position| position != copy) {
            let work = &self.works[position];
            for (access, is_write) in
                work.nest.accesses().filter(|x| arrays.storage(x.0.array) == source)
            {
                // A routine wants dense items, and a loop that is to exchange its buffers wants whole ones.
                let fits_a_part = arrays[access.array].shape == arrays[load.array].shape
                    && !matches!(work.nest.form, Form::External(_) | Form::Sort)
                    && (is_write || !interleaves(nest, arrays))
                    && !(is_write
                        && work.purpose == Some(Purpose::Moves)
                        && self.around[position].last().is_some_and(|x| x.repeats));
                ((is_whole || fits_a_part) && !(is_write && position > copy)).then_some(())?;
                writes.extend(is_write.then_some((position, access)));
            }
        }
        let placed = |access: &Access| match is_whole {
            true => access.clone(),
            false => Access {
                array: target.array,
                index: index.iter().map(|x| x.compose(&access.index)).collect(),
            },
        };
        let (contacts, mut slight_reads) = (self.touching(home, start, end), Vec::new());
        (contacts.len() <= MOST_CONTACTS).then_some(())?;
        for &position in contacts.iter().filter(|&&position| position != copy) {
            let work = &self.works[position];
            let is_guard = |&guard: &ArrayId| arrays.storage(guard) == home;
            (position > copy || !work.guards.iter().any(is_guard)).then_some(())?;
            for (access, is_write) in
                work.nest.accesses().filter(|x| arrays.storage(x.0.array) == home)
            {
                if position > copy && !is_write
                    || are_disjoint((access, &work.nest.extents), (target, &nest.extents), arrays)
                {
                    continue;
                }
                (!is_write).then_some(())?;
                // A read of the old cells must come before each write, or keep clear of it. Within a loop,
                // later trips come after everything.
                let [opening, closing] = self.span(position, copy);
                let is_repeated =
                    self.around[position][self.around[copy].len()..].iter().any(|x| x.repeats);
                let is_safe = |&(writer, write): &(usize, &Access)| match writer {
                    _ if is_repeated && (opening..=closing).contains(&writer) => false,
                    _ if writer > position => true,
                    _ if writer == position => {
                        let moved = work.nest.with_accesses(|x| {
                            if arrays.storage(x.array) == source { placed(&x) } else { x }
                        });
                        loaded_terms(&write.index).next().is_none()
                            && may_share(&moved, access, &placed(write), arrays)
                    }
                    _ => {
                        self.span(writer, copy) == [writer; 2]
                            && are_disjoint(
                                (access, &work.nest.extents),
                                (&placed(write), &self.works[writer].nest.extents),
                                arrays,
                            )
                    }
                };
                if !writes.iter().all(is_safe) {
                    let is_worth_it = arrays.storages[source.0].bytes >= LARGE_BYTES
                        && is_slight(&work.nest, access, arrays);
                    (position == start && is_worth_it).then_some(())?;
                    slight_reads.push((position, access.clone()));
                }
            }
        }
        Some(slight_reads)
    }

    /// Moves the source of the copy at `copy` into its target.
    fn place(&mut self, copy: usize) {
        let Work { nest, guards, .. } = std::mem::take(&mut self.works[copy]);
        let arrays = &mut *self.arrays;
        let (Some(index), Some((load, target))) = (placement(&nest, arrays), nest.as_copy()) else {
            return;
        };
        let (source, home) = (arrays.storage(load.array), arrays.storage(target.array));
        let mut moved = std::mem::take(&mut self.touches[source.0]);
        moved.retain(|&position| position != copy);
        for &position in &moved {
            let work = &mut self.works[position];
            work.nest = work.nest.with_accesses(|access| {
                let Access { array, index: own } = &access;
                match arrays.storage(*array) == source
                    && arrays[*array].shape == arrays[load.array].shape
                {
                    true => Access {
                        array: target.array,
                        index: index.iter().map(|x| x.compose(own)).collect(),
                    },
                    false => access,
                }
            });
            let missing: Vec<_> =
                guards.iter().filter(|guard| !work.guards.contains(guard)).collect();
            work.guards.extend(missing);
        }
        // What is left of the source is of its whole buffer, or only keeps that alive.
        let tenants = std::mem::take(&mut self.tenants[source.0]);
        tenants.iter().for_each(|array| arrays.arrays[array.0].storage = home);
        self.tenants[home.0].extend(tenants);
        arrays.storages[home.0].pinned |= arrays.storages[source.0].pinned;
        let touches = &mut self.touches[home.0];
        touches.remove(touches.partition_point(|&position| position < copy));
        for position in moved {
            if let Err(at) = touches.binary_search(&position) {
                touches.insert(at, position);
            }
        }
    }

    /// Whether nothing needs the source of the copy at `copy`, at the end of a trip, once that is done.
    fn may_exchange(&self, copy: usize) -> bool {
        let (arrays, work) = (&*self.arrays, &self.works[copy]);
        let (Some(repeat), Some((load, _))) =
            (self.around[copy].last().filter(|x| x.repeats), work.nest.as_copy())
        else {
            return false;
        };
        let source = arrays.storage(load.array);
        let is_overwritten = |&position: &usize| {
            let nest = &self.works[position].nest;
            let is_by_exchange = matches!(self.works[position].control, Some(Control::Swap(_)));
            !is_by_exchange
                && is_whole(nest, arrays)
                && arrays.storage(nest.stores[0].target.array) == source
        };
        let is_local = source.0 >= arrays.inputs
            && !self.holds_result[source.0]
            && self.touches[source.0][0] > repeat.first;
        work.purpose == Some(Purpose::Moves)
            && is_whole(&work.nest, arrays)
            && arrays.storages[source.0].bytes > EXCHANGED_BYTES
            && arrays.is_elastic(source)
                == arrays.is_elastic(arrays.storage(work.nest.stores[0].target.array))
            && self
                .touching(source, copy + 1, usize::MAX)
                .first()
                .map_or(is_local, |next| *next < repeat.last && is_overwritten(next))
    }
}

/// Makes each carry that cannot be updated in place alternate between two buffers.
pub fn alternate(schedule: &mut Schedule) {
    if schedule.works().all(|work| work.purpose != Some(Purpose::Moves)) {
        return;
    }
    let works = schedule.take_works();
    let mut planner = Planner::new(&mut schedule.arrays, works);
    let mut exchanged = Vec::new();
    for copy in 0..planner.works.len() {
        if let (true, Some((load, target))) =
            (planner.may_exchange(copy), planner.works[copy].nest.as_copy())
        {
            let pair = [load.array, target.array];
            exchanged.extend(pair.map(|array| planner.arrays.storage(array)));
            let work = &mut planner.works[copy];
            (work.nest, work.purpose, work.control) =
                (Nest::default(), None, Some(Control::Swap(pair)));
        }
    }
    // The caller must know which buffer a result is in. One of run-time size is handed over wherever it is.
    let Planner { arrays, mut works, .. } = planner;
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
            works.push(Work {
                purpose: Some(Purpose::Moves),
                origins,
                ..arrays.copy(arrays.results[position], result)
            });
        }
    }
    schedule.groups = works.into_iter().map(Group::of).collect();
}
