//! Removes copies by building their sources where they end up.

use super::check::{Placements, check_sharing, resolve};
use super::survey::{Survey, is_whole, placement};
use crate::nest::{Access, ArrayId, Form, Nest, loaded_terms};
use crate::schedule::overlap::{are_disjoint, is_slight, may_share, on_earlier_trips, set_aside};
use crate::schedule::{Arrays, Group, Purpose, Schedule, StorageId, Tiling, Work};
use raddle_base::{Atom, Result};
use rustc_hash::FxHashMap;

/// The most nests that one copy is weighed against, which keeps the pass linear.
const MOST_CONTACTS: usize = 256;
/// An array this large is worth setting a read aside for, to spare the caches a second buffer.
const LARGE_BYTES: usize = 64 << 10;

struct Planner<'a> {
    arrays: &'a mut Arrays,
    works: Vec<Work>,
    survey: Survey,
    /// For each buffer, its arrays.
    tenants: Vec<Vec<ArrayId>>,
    /// For the checker: the buffer that each array had, the steps as they were, and where the arrays went.
    storages: Vec<usize>,
    originals: FxHashMap<usize, Work>,
    placements: Placements,
}

/// The small reads, all of the nest at one position, that stand in the way of a placement, or else why
/// it cannot be made.
type Obstacles = Result<Vec<(usize, Access)>, String>;

fn unless(is_in_the_way: bool, reason: impl FnOnce() -> String) -> Result<(), String> {
    if is_in_the_way { Err(reason()) } else { Ok(()) }
}

/// Whether the copy `nest` leaves gaps so short that a strided load of its cells would take those in too.
fn interleaves(nest: &Nest, arrays: &Arrays) -> bool {
    const LONGEST_STRIDE: i64 = 8;
    let address = arrays.address(&nest.stores[0].target);
    let steps = || address.terms().iter().filter_map(|(x, step)| Some((*x, step.known()?.abs())));
    let run = steps().find(|x| x.1 == 1).map_or(1, |x| nest.extents[x.0].least(arrays));
    steps().any(|(_, step)| run.max(1) < step && step <= LONGEST_STRIDE)
}

/// Whether `writer` stores tiles whose rows `copy` takes apart.
fn scatters_tiles(writer: &Nest, copy: &Nest, arrays: &Arrays) -> bool {
    let keeps_rows = copy.as_copy().is_some_and(|(load, target)| {
        let [from, to] = [load, target].map(|access| arrays.address(access));
        from.terms().iter().all(|(iterator, step)| *step != 1 || to.coefficient(*iterator) == 1)
    });
    !keeps_rows && Tiling::find(writer, arrays).is_some()
}

/// Whether `access` loads its index along an axis of one cell. A placement has no such axis, and the index
/// would take its check away with it.
fn loads_only_index(access: &Access, arrays: &Arrays) -> bool {
    let mut axes = access.index.chunks(1).zip(&arrays[access.array].shape);
    axes.any(|(index, extent)| *extent == 1 && loaded_terms(index).next().is_some())
}

pub fn short_circuit(schedule: &mut Schedule) -> Result<()> {
    let is_candidate = |work: &Work| {
        work.nest.as_copy().is_some() || work.control.is_some() || !work.nest.script.is_empty()
    };
    if schedule.works().any(is_candidate)
        || schedule.arrays.storages.iter().any(|x| x.pinned && !x.is_fixed)
    {
        let works = schedule.take_works();
        schedule.groups =
            Planner::new(&mut schedule.arrays, works).run()?.into_iter().map(Group::of).collect();
    }
    Ok(())
}

/// Removes every copy of a whole temporary array, whatever stands in the way, and asks the checker.
#[cfg(test)]
pub(super) fn short_circuit_blindly(mut schedule: Schedule) -> Result<()> {
    let works = schedule.take_works();
    let mut planner = Planner::new(&mut schedule.arrays, works);
    for copy in (0..planner.works.len()).rev() {
        let (nest, arrays) = (&planner.works[copy].nest, &*planner.arrays);
        let is_temporary = |array| arrays.storage(array).0 >= arrays.inputs;
        if placement(nest, arrays).is_some() && nest.loads().all(|load| is_temporary(load.array)) {
            planner.place(copy);
        }
    }
    planner.finish().map(drop)
}

impl<'a> Planner<'a> {
    fn new(arrays: &'a mut Arrays, works: Vec<Work>) -> Planner<'a> {
        let (mut tenants, storages) = (
            vec![Vec::new(); arrays.storages.len()],
            arrays.arrays.iter().map(|x| x.storage.0).collect(),
        );
        arrays
            .arrays
            .iter()
            .enumerate()
            .for_each(|(id, array)| tenants[array.storage.0].push(ArrayId(id)));
        let (survey, (originals, placements)) = (Survey::new(&works, arrays), Default::default());
        Planner { arrays, works, survey, tenants, storages, originals, placements }
    }

    /// Has the placements so far checked, and gives the steps. Those of the removed copies are empty.
    fn finish(self) -> Result<(&'a mut Arrays, Vec<Work>)> {
        if !self.originals.is_empty() {
            let steps: Vec<_> = self
                .works
                .iter()
                .enumerate()
                .map(|(at, work)| self.originals.get(&at).unwrap_or(work))
                .collect();
            check_sharing(&steps, &self.storages, &self.placements, self.arrays)?;
        }
        Ok((self.arrays, self.works))
    }

    /// Whether the copy at `position` is for this round. The moves at the end of a trip wait for the copies
    /// into their sources, because a move that stays becomes an exchange. The rest wait for the moves,
    /// because those run on every trip.
    fn is_due(&self, position: usize, round: usize) -> bool {
        let Work { nest, purpose, .. } = &self.works[position];
        let is_moved = |load: &Access| {
            let readers =
                self.survey.touching(self.arrays.storage(load.array), position, usize::MAX);
            readers
                .iter()
                .take(MOST_CONTACTS)
                .any(|&x| self.works[x].purpose == Some(Purpose::Moves))
        };
        let is_its_round = match purpose {
            Some(Purpose::Moves) => round == 1,
            None => {
                round == 2
                    || round == 0
                        && !self.survey.around[position].is_empty()
                        && nest.as_copy().is_some_and(|x| !is_moved(x.0))
            }
            Some(_) => false,
        };
        is_its_round && placement(nest, self.arrays).is_some()
    }

    /// Works from the last copy back, so that a chain's destination is settled before its sources.
    fn run(mut self) -> Result<Vec<Work>> {
        for round in 0..3 {
            let mut position = self.works.len();
            while position > 0 {
                position -= 1;
                if !self.is_due(position, round) {
                    continue;
                }
                match self.obstacles(position) {
                    Err(reason) => _ = self.works[position].hindrance.get_or_insert(reason),
                    Ok(reads) if reads.is_empty() => self.place(position),
                    Ok(reads) => {
                        let ((arrays, mut works), reader) = (self.finish()?, reads[0].0);
                        let asides: Vec<_> = reads
                            .iter()
                            .map(|x| set_aside(&mut works[reader], &x.1, arrays))
                            .collect();
                        position += asides.len() + 1;
                        works.splice(reader..reader, asides);
                        self = Planner::new(arrays, works);
                    }
                }
            }
        }
        for (source, target) in self.successions() {
            self.succeed(source, target);
        }
        let (_, mut works) = self.finish()?;
        works.retain(|work| work.control.is_some() || work.nest != Nest::default());
        Ok(works)
    }

    /// The arrays that might be built over one that they are computed from, each with that one. Merging and
    /// banding see to the others: these must be stored, or are the stacks of loops.
    fn successions(&self) -> Vec<(ArrayId, ArrayId)> {
        let (arrays, mut found) = (&*self.arrays, Vec::new());
        for (storage, own) in arrays.storages.iter().enumerate().skip(arrays.inputs) {
            let Some(&first) = self.survey.touches[storage].first() else { continue };
            let (around, kind) = (&self.survey.around[first], &arrays[own.owner]);
            let is_stack = self.survey.holds_result[storage]
                && (!around.is_empty() || !self.works[first].nest.script.is_empty());
            if is_stack || own.pinned && !own.is_fixed && around.is_empty() {
                let [start, end] = around
                    .first()
                    .map_or([first; 2], |x| [x.first, x.last.min(x.first + MOST_CONTACTS)]);
                let mut loads = self.works[start..=end].iter().flat_map(|work| work.nest.loads());
                let fits = |load: &&Access| {
                    let (other, storage) = (&arrays[load.array], arrays.storage(load.array));
                    let is_dying =
                        self.survey.touches[storage.0].last().is_some_and(|&last| last <= end);
                    other.shape == kind.shape
                        && other.dtype == kind.dtype
                        && is_dying
                        && self.may_succeed(own.owner, load.array)
                };
                found.extend(loads.find(fits).map(|load| (own.owner, load.array)));
            }
        }
        found
    }

    fn may_succeed(&self, source: ArrayId, target: ArrayId) -> bool {
        let [own, other] = [source, target].map(|array| self.arrays.storage(array).0);
        let is_older = |first: &usize| {
            other < self.arrays.inputs
                || self.survey.touches[other]
                    .first()
                    .is_some_and(|x| x < first && self.survey.around[*x].is_empty())
        };
        own >= self.arrays.inputs
            && self.arrays.storages[other].writable
            && !self.arrays.storages[other].is_fixed
            && !self.survey.holds_result[other]
            && !self.arrays.is_elastic(StorageId(own))
            && self.survey.touches[own].first().is_some_and(is_older)
    }

    /// Builds `source` in the buffer of `target`, if a copy there at the very end could be removed.
    fn succeed(&mut self, source: ArrayId, target: ArrayId) {
        let ([own, other], copy) =
            ([source, target].map(|array| self.arrays.storage(array).0), self.works.len());
        if !self.may_succeed(source, target) || self.placements.contains_key(&source) {
            return;
        }
        let target = resolve(self.arrays.whole(target), &self.placements).array;
        let is_result = std::mem::take(&mut self.survey.holds_result[own]);
        self.works.push(self.arrays.copy(target, source));
        [own, other].into_iter().for_each(|storage| self.survey.touches[storage].push(copy));
        if self.obstacles(copy).is_ok_and(|reads| reads.is_empty()) {
            self.place(copy);
            self.survey.holds_result[other] = is_result;
            // The two stay apart for the checker, as nothing is handed over.
            self.originals.remove(&copy);
        } else {
            [own, other].into_iter().for_each(|storage| _ = self.survey.touches[storage].pop());
            self.survey.holds_result[own] = is_result;
        }
        self.works.pop();
    }

    /// The ends of the outermost construct around `position` that is not around `copy`, or else `position` twice.
    fn span(&self, position: usize, copy: usize) -> [usize; 2] {
        self.survey.around[position]
            .get(self.survey.around[copy].len())
            .map_or([position; 2], |x| [x.first, x.last])
    }

    /// The writes of the source of the copy at `copy`, if it can move at all.
    fn writes_to_move(&self, copy: usize, load: &Access) -> Result<Vec<(usize, &Access)>, String> {
        let (arrays, survey, mut writes) = (&*self.arrays, &self.survey, Vec::new());
        let (source, is_whole) =
            (arrays.storage(load.array), is_whole(&self.works[copy].nest, arrays));
        let own = &survey.touches[source.0];
        unless(source.0 < arrays.inputs, || "it copies an argument".into())?;
        unless(survey.holds_result[source.0], || "its source is a result too".into())?;
        unless(arrays.storages[source.0].is_fixed || own.len() > MOST_CONTACTS, || {
            "its source is in use all over".into()
        })?;
        let outside = survey.around[copy]
            .last()
            .and_then(|x| own.iter().find(|&&at| at <= x.first || x.last <= at));
        outside.map_or(Ok(()), |&at| {
            Err(format!(
                "its source is also used outside this loop or branch, at {}",
                self.works[at].line()
            ))
        })?;
        for &position in own.iter().filter(|&&position| position != copy) {
            let work = &self.works[position];
            for (access, is_write) in
                work.nest.accesses().filter(|x| arrays.storage(x.0.array) == source)
            {
                // A routine wants dense items, and a loop that is to exchange its buffers wants whole ones.
                let fits_a_part = arrays[access.array].shape == arrays[load.array].shape
                    && !matches!(work.nest.form, Form::External(_) | Form::Sort { .. })
                    && !(is_write && scatters_tiles(&work.nest, &self.works[copy].nest, arrays))
                    && (is_write || !interleaves(&self.works[copy].nest, arrays))
                    && !(is_write
                        && work.purpose == Some(Purpose::Moves)
                        && survey.around[position].last().is_some_and(|x| x.repeats));
                unless(!is_whole && !fits_a_part || loads_only_index(access, arrays), || {
                    format!("{} needs its source in a buffer of its own", work.line())
                })?;
                unless(is_write && position > copy, || {
                    format!("its source is updated afterwards at {}", work.line())
                })?;
                writes.extend(is_write.then_some((position, access)));
            }
        }
        Ok(writes)
    }

    /// Whether `read`, at `reader`, still finds the old cells although `write` is done at `writer`. Both
    /// come before `copy`. `moved` gives the reader's nest with the write in its new place.
    fn finds_old_cells(
        &self,
        (reader, read): (usize, &Access),
        (writer, write): (usize, &Access),
        copy: usize,
        moved: impl Fn() -> Nest,
    ) -> bool {
        let (arrays, depth) = (&*self.arrays, self.survey.around[copy].len());
        let (read, write) = (
            (read, &self.works[reader].nest.extents[..]),
            (write, &self.works[writer].nest.extents[..]),
        );
        let is_now_safe = match writer.cmp(&reader) {
            std::cmp::Ordering::Greater => true,
            std::cmp::Ordering::Equal => may_share(&moved(), read.0, write.0, arrays),
            std::cmp::Ordering::Less => are_disjoint(read, write, arrays),
        };
        // Each loop around both has done the write on its earlier trips too.
        let shared = self.survey.around[reader][depth..]
            .iter()
            .filter(|x| x.first < writer && writer < x.last);
        is_now_safe
            && shared.into_iter().all(|construct| {
                let Some(repeat) = self.works[construct.first].as_repeat() else {
                    return true;
                };
                let is_inner = |atom: Atom| {
                    self.survey.touches[arrays.storage(arrays.atoms[&atom].2).0]
                        .first()
                        .is_some_and(|&x| x >= construct.first)
                };
                let earlier = on_earlier_trips(
                    write,
                    (repeat.atom, &repeat.trips, repeat.reverse),
                    is_inner,
                    arrays,
                );
                are_disjoint(read, (&earlier.0, &earlier.1), arrays)
            })
    }

    /// What stands in the way of building the source of the copy at `copy` in its target.
    fn obstacles(&self, copy: usize) -> Obstacles {
        let (arrays, Work { nest, guards, .. }) = (&*self.arrays, &self.works[copy]);
        let (Some(index), Some((load, target))) = (placement(nest, arrays), nest.as_copy()) else {
            return Err(String::new());
        };
        let (source, home, is_whole) =
            (arrays.storage(load.array), arrays.storage(target.array), is_whole(nest, arrays));
        unless(source == home, || "it moves cells within one array".into())?;
        let (writes, own) = (self.writes_to_move(copy, load)?, &self.survey.touches[source.0]);
        let (start, end) = (self.span(own[0], copy)[0], self.span(own[own.len() - 1], copy)[1]);
        for made in
            guards.iter().filter_map(|&guard| self.survey.touches[arrays.storage(guard).0].first())
        {
            unless(*made >= start, || {
                format!(
                    "its place is known or checked only at {}, after its source is made",
                    self.works[*made].line()
                )
            })?;
        }
        let placed = |access: &Access| match arrays[access.array].shape == arrays[load.array].shape
            || !is_whole
        {
            true => Access {
                array: target.array,
                index: index.iter().map(|x| x.compose(&access.index)).collect(),
            },
            false => access.clone(),
        };
        let (contacts, mut slight_reads) = (self.survey.touching(home, start, end), Vec::new());
        unless(contacts.len() > MOST_CONTACTS, || "its target is in use all over".into())?;
        for &position in contacts.iter().filter(|&&position| position != copy) {
            let work = &self.works[position];
            let reason = |verb: &str| {
                format!("{} {verb} the target's cells while the source is alive", work.line())
            };
            unless(
                position < copy && work.guards.iter().any(|&x| arrays.storage(x) == home),
                || reason("reads"),
            )?;
            for (access, is_write) in
                work.nest.accesses().filter(|x| arrays.storage(x.0.array) == home)
            {
                if position > copy && !is_write
                    || are_disjoint((access, &work.nest.extents), (target, &nest.extents), arrays)
                {
                    continue;
                }
                unless(is_write, || reason("writes"))?;
                let moved = || {
                    work.nest.with_accesses(|x| {
                        if arrays.storage(x.array) == source { placed(&x) } else { x }
                    })
                };
                let is_safe = |&(writer, write): &(usize, &Access)| {
                    // Moving a nest renumbers its terms.
                    let nest = if writer == position && loaded_terms(&write.index).next().is_some()
                    {
                        Some(moved())
                    } else {
                        None
                    };
                    let is_renumbered =
                        nest.is_some_and(|nest| nest.body.0.len() != work.nest.body.0.len());
                    !is_renumbered
                        && self.finds_old_cells(
                            (position, access),
                            (writer, &placed(write)),
                            copy,
                            moved,
                        )
                };
                if !writes.iter().all(is_safe) {
                    let is_worth_it = arrays.storages[source.0].bytes >= LARGE_BYTES
                        && is_slight(&work.nest, access, arrays);
                    unless(position != start || !is_worth_it, || reason("reads"))?;
                    slight_reads.push((position, access.clone()));
                }
            }
        }
        Ok(slight_reads)
    }

    /// Moves the source of the copy at `copy` into its target.
    fn place(&mut self, copy: usize) {
        let original = self.originals.entry(copy).or_insert_with(|| self.works[copy].clone());
        original.purpose = Some(Purpose::Elided);
        let (Work { nest, guards, .. }, arrays) =
            (std::mem::take(&mut self.works[copy]), &mut *self.arrays);
        let (Some(index), Some((load, target))) = (placement(&nest, arrays), nest.as_copy()) else {
            return;
        };
        let (source, home) = (arrays.storage(load.array), arrays.storage(target.array));
        // What does not move by its index is of the whole buffer, or only keeps that alive.
        let tenants = std::mem::take(&mut self.tenants[source.0]);
        for &tenant in &tenants {
            arrays.arrays[tenant.0].storage = home;
            if arrays[tenant].shape == arrays[load.array].shape {
                self.placements.entry(tenant).or_insert_with(|| (target.array, index.clone()));
            }
        }
        self.tenants[home.0].extend(tenants);
        arrays.storages[home.0].pinned |= arrays.storages[source.0].pinned;
        let (moved, touches) =
            (std::mem::take(&mut self.survey.touches[source.0]), &mut self.survey.touches[home.0]);
        touches.remove(touches.partition_point(|&position| position < copy));
        for position in moved.into_iter().filter(|&position| position != copy) {
            let work = &mut self.works[position];
            self.originals.entry(position).or_insert_with(|| work.clone());
            work.nest = work.nest.with_accesses(|access| resolve(access, &self.placements));
            let missing: Vec<_> =
                guards.iter().filter(|guard| !work.guards.contains(guard)).collect();
            work.guards.extend(missing);
            if let Err(at) = touches.binary_search(&position) {
                touches.insert(at, position);
            }
        }
    }
}
