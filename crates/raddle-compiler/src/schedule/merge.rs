//! Merges nests over the same space into one pass, so that what they share stays in registers.

use super::order::{Cluster, cluster};
use super::unroll::has_short_rows;
use super::{Arrays, Group, Purpose, Schedule, Tiling, Work};
use crate::nest::{Access, Form, Nest, Store};
use raddle_base::Affine;
use raddle_graph::Axes;

/// Beyond these a merged body would spill registers or outrun the prefetchers.
const MOST_EXPRESSIONS: usize = 300;
const MOST_ACCUMULATORS: usize = 6;
const MOST_STREAMS: usize = 12;

pub fn merge(schedule: &mut Schedule) {
    let works = schedule.take_works();
    let arrays = &schedule.arrays;
    let members = works.into_iter().map(|work| {
        let nest = &work.nest;
        let is_open = nest.form == Form::Plain
            && work.control.is_none()
            && work.purpose != Some(Purpose::Moves)
            && nest.serial.is_empty()
            && Tiling::find(nest, arrays).is_none();
        Pass { work, is_open }
    });
    let passes: Vec<Pass> = cluster(members, arrays);
    schedule.groups = without_dead_stores(passes, arrays);
}

struct Pass {
    work: Work,
    /// Whether its points may run in any order, alongside another nest's.
    is_open: bool,
}

impl AsRef<Work> for Pass {
    fn as_ref(&self) -> &Work {
        &self.work
    }
}

/// The iterator of `host` that each of `guest`'s is, if two accesses make them one space.
fn correspondence(host: (&Nest, &Access), guest: (&Nest, &Access)) -> Option<Vec<Affine>> {
    let mut iterators = vec![None; guest.0.extents.len()];
    for (theirs, ours) in host.1.index.iter().zip(&guest.1.index) {
        (theirs.terms().len() == ours.terms().len()).then_some(())?;
        for (to, from) in theirs.terms().iter().zip(ours.terms()) {
            (host.0.extents.get(to.0)? == guest.0.extents.get(from.0)?).then_some(())?;
            iterators[from.0] = Some(to.0);
        }
    }
    let iterators: Vec<usize> = iterators.into_iter().collect::<Option<_>>()?;
    let is_onto = (0..iterators.len()).all(|iterator| iterators.contains(&iterator));
    is_onto.then(|| iterators.into_iter().map(Affine::variable).collect())
}

/// Whether two accesses of one buffer keep to different cells of its rows.
fn is_another_cell(first: &Access, second: &Access, arrays: &Arrays) -> bool {
    arrays[first.array].shape == arrays[second.array].shape
        && arrays[first.array].dtype == arrays[second.array].dtype
        && first.fixed_cell().zip(second.fixed_cell()).is_some_and(|(x, y)| x != y)
}

impl Pass {
    /// How `guest`'s iterators map to this nest's, if the two can run as one.
    fn fit(&self, guest: &Work, arrays: &Arrays) -> Option<Vec<Affine>> {
        let (host, nest) = (&self.work.nest, &guest.nest);
        let accumulators = |nest: &Nest| nest.reduced_outputs().count();
        let streams = |nest: &Nest| {
            nest.loads().filter(|x| x.index.iter().any(|x| !x.terms().is_empty())).count()
        };
        if host.extents.len() != nest.extents.len()
            || host.body.0.len() + nest.body.0.len() > MOST_EXPRESSIONS
            || accumulators(host) + accumulators(nest) > MOST_ACCUMULATORS
            || streams(host) > MOST_STREAMS
        {
            return None;
        }
        // The parts of an interleaved array are written together, as whole vectors.
        let is_interleaved = |target: &&Access| {
            target.fixed_cell().is_some() && has_short_rows(target.array, arrays)
        };
        let parts = nest.stores.iter().map(|store| &store.target).filter(is_interleaved);
        let mut shared = nest.loads().chain(parts).flat_map(|load| {
            let alike = host.accesses().filter(move |(other, _)| other.array == load.array);
            alike.filter_map(move |(other, _)| correspondence((host, other), (nest, load)))
        });
        let iterators = if nest.extents.is_empty() { Vec::new() } else { shared.next()? };

        let reduced: Axes =
            nest.reduced.iter().filter_map(|x| iterators[x].as_variable()).collect();
        let reduces_alike =
            host.reductions.is_empty() || nest.reductions.is_empty() || reduced == host.reduced;
        // One pass resolves two conflicts: a load of the cell just stored, and a store to the cell
        // just loaded.
        let is_safe = |(access, writes): (&Access, bool)| {
            let storage = arrays.storage(access.array);
            let mut others = host
                .accesses()
                .filter(|x| arrays.storage(x.0.array) == storage && (x.1 || writes))
                .filter(|x| !is_another_cell(x.0, access, arrays))
                .peekable();
            if others.peek().is_none() {
                return !writes
                    || self.work.guards.iter().all(|&guard| arrays.storage(guard) != storage);
            } else if crate::nest::loaded_terms(&access.index).next().is_some() {
                return false;
            }
            let index = access.index.iter().map(|x| x.compose(&iterators)).collect();
            let own = Access { array: access.array, index };
            let is_stored =
                |nest: &Nest, target: &Access| nest.stores.iter().any(|x| x.target == *target);
            match writes {
                true => {
                    is_stored(nest, access)
                        && others.all(|(other, writes)| {
                            !writes && arrays.address(other) == arrays.address(&own)
                        })
                }
                false => is_stored(host, &own) && others.count() == 1,
            }
        };
        let is_written = |&guard| {
            host.outputs().any(|x| arrays.storage(x.target.array) == arrays.storage(guard))
        };
        let is_unguarded = !guest.guards.iter().any(is_written);
        (reduces_alike && is_unguarded && nest.accesses().all(is_safe)).then_some(iterators)
    }
}

impl Cluster for Pass {
    type Member = Pass;

    fn start(member: Pass, _: &Arrays) -> Pass {
        member
    }

    fn join(&mut self, member: Pass, arrays: &Arrays) -> Option<Pass> {
        let fit =
            (self.is_open && member.is_open).then(|| self.fit(&member.work, arrays)).flatten();
        let Some(iterators) = fit else { return Some(member) };
        let (host, guest) = (&mut self.work, member.work);
        let reduced = guest.nest.reduced.iter().filter_map(|x| iterators[x].as_variable());
        host.nest.reduced = host.nest.reduced.union(reduced.collect());
        host.nest.append(&guest.nest, &mut &iterators[..]);
        host.guards.extend(guest.guards);
        host.origins.extend(guest.origins);
        host.purpose = None;
        None
    }
}

/// Drops the stores that no later nest reads, and the nests that this leaves with nothing to do.
fn without_dead_stores(passes: Vec<Pass>, arrays: &Arrays) -> Vec<Group> {
    let mut is_needed = arrays.holds_result();
    let mut groups = Vec::new();
    for Pass { mut work, .. } in passes.into_iter().rev() {
        let before = work.nest.stores.len();
        let is_live = |store: &Store| {
            let storage = arrays.storage(store.target.array).0;
            is_needed[storage] || arrays.storages[storage].pinned
        };
        // A sort or a routine writes everything or nothing, and a script may be there for its checks.
        let is_script = !work.nest.script.is_empty();
        if work.nest.form == Form::Plain || !is_script && !work.nest.stores.iter().any(is_live) {
            work.nest.stores.retain(is_live);
        }
        if work.nest.stores.len() < before {
            work.nest = work.nest.pruned();
        }
        if is_script || work.control.is_some() || work.nest.outputs().next().is_some() {
            arrays.effects(&work).for_each(|(storage, writes)| is_needed[storage.0] |= !writes);
            groups.push(Group::of(work));
        }
    }
    groups.reverse();
    groups
}
