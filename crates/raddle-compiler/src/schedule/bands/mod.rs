//! Gathers nests into chains that run band by band.
//!
//! A chain has axes, each of which is one iterator in every nest. A nest *keeps* an axis if, wherever it and
//! the chain may touch the same cells and either writes, both index one array axis by that iterator alike:
//! band `b` of the nest then touches only what band `b` of the chain did. A stencil keeps it too, if the
//! nests before it compute a halo into each band's scratch. A nest that joins takes away the axes that it
//! does not keep, and joins only if the chain is still cheaper than the two apart.

mod layout;

use super::cost::{Profile, is_worth_joining, most_bands};
use super::order::{Cluster, cluster};
use super::overlap::are_disjoint;
use super::partials::split_reductions;
use super::sharing::{Touch, Window};
use super::{Arrays, BandAxis, Group, Purpose, Schedule, StorageId, Tiling, Work};
use crate::nest::{Access, Form};
use layout::{Axis, Layout, SLIGHT};
use raddle_kernel::Target;
use std::cell::OnceCell;
use std::rc::Rc;

/// Pricing a chain takes time in proportion to its length.
const LONGEST_CHAIN: usize = 40;
/// A halo is at most this share of its axis.
const HALOS_AN_AXIS: i64 = 16;
/// A contraction's band with this many rows and columns is surely tiled.
const NARROWEST_TILED: i64 = 32;
const MANY_RESULTS: f64 = 200e3;

pub fn band(schedule: &mut Schedule, target: &Target, threads: usize) {
    let works = schedule.take_works();
    let arrays = &mut schedule.arrays;
    let input_bytes = arrays.storages[..arrays.inputs].iter().map(|input| input.bytes as f64).sum();
    let uses: Rc<[usize]> = arrays.uses(works.iter()).into();
    let chain = |work: Work, arrays: &Arrays, takes_halos: bool| {
        let profile = Profile::new(&work, arrays, target, input_bytes);
        Chain { takes_halos, ..Chain::new(work, profile, arrays, &uses) }
    };
    let chains = |works: Vec<Work>, arrays: &Arrays, takes_halos: bool| {
        cluster::<Chain>(works.into_iter().map(|x| chain(x, arrays, takes_halos)), arrays)
            .into_iter()
            .rev()
    };
    // A stack, onto which the nests that combine a group's partial results are pushed.
    let mut waiting: Vec<_> = chains(works, arrays, true).collect();
    while let Some(next) = waiting.pop() {
        let mut group = next.into_group(threads);
        // Only now is it known whether every reader of a halo has joined.
        if !has_private_halos(&group, &uses, arrays) {
            waiting.extend(chains(group.works, arrays, false));
            continue;
        }
        let combines = split_reductions(&mut group, arrays);
        waiting.extend(combines.into_iter().map(|work| chain(work, arrays, false)));
        schedule.groups.push(group);
    }
}

fn has_private_halos(group: &Group, uses: &[usize], arrays: &Arrays) -> bool {
    let is_private = |storage: StorageId, touches: &[Touch]| uses[storage.0] == touches.len();
    (0..group.works.len()).all(|position| !group.has_halo(position))
        || group.first_race(is_private, arrays).is_none()
}

struct Chain {
    works: Vec<Work>,
    profiles: Vec<Profile>,
    layout: Layout,
    cost: f64,
    /// How many accesses each buffer has in the whole program, and one more if the caller sees it.
    uses: Rc<[usize]>,
    takes_halos: bool,
}

impl AsRef<Work> for Chain {
    fn as_ref(&self) -> &Work {
        &self.works[0]
    }
}

impl Chain {
    fn new(work: Work, profile: Profile, arrays: &Arrays, uses: &Rc<[usize]>) -> Chain {
        // A contraction with many results has bands enough without partial ones.
        let nest = &work.nest;
        let results: f64 =
            nest.reduced.others(nest.extents.len()).map(|x| profile.extents[x]).product();
        let is_wide = profile.tiling.is_some() && results >= MANY_RESULTS;
        let whole = if is_wide { nest.serial.union(nest.reduced) } else { nest.serial };
        // A row that is set aside for all rows would have them cut into columns.
        let is_shared_row = work.purpose == Some(Purpose::SetsAside)
            && nest.loads().all(|x| x.index.first().is_none_or(|x| x.terms().is_empty()));
        let whole = if is_shared_row { (0..nest.extents.len()).collect() } else { whole };
        let iterators: Vec<_> = whole.others(nest.extents.len()).map(Some).collect();
        let axis = |&iterator: &usize| {
            let (extent, length) =
                (work.nest.extents[iterator].clone(), profile.extents[iterator] as i64);
            Axis {
                band: BandAxis { extent, rows: length, iterators: Vec::new() },
                length,
                vector_points: 0.0,
            }
        };
        let mut layout =
            Layout { axes: iterators.iter().flatten().map(axis).collect(), ..Layout::default() };
        layout.add(&work, &profile, &iterators, arrays);
        let profiles = vec![profile];
        let cost = layout.optimise(&profiles, uses);
        Chain { works: vec![work], profiles, layout, cost, uses: uses.clone(), takes_halos: false }
    }

    /// For each axis, the iterator by which `work` keeps it, if any.
    fn kept_by(&self, work: &Work, arrays: &Arrays) -> Vec<Option<usize>> {
        let nest = &work.nest;
        let mut pairs: Vec<(Touch, (&Access, bool), OnceCell<bool>)> = Vec::new();
        for own in nest
            .accesses()
            .filter(|own| self.layout.contacts.contains_key(&arrays.storage(own.0.array)))
        {
            for (position, other) in self.works.iter().enumerate() {
                let shared = other
                    .nest
                    .accesses()
                    .filter(|x| arrays.storage(x.0.array) == arrays.storage(own.0.array));
                pairs.extend(
                    shared.map(|other| ((position, other.0, other.1), own, OnceCell::new())),
                );
            }
        }
        let keeps = |axis: &Axis, iterator: usize| {
            let (extent, (mut is_linked, mut has_stencil)) =
                (&nest.extents[iterator], (false, false));
            let fits = |((position, other, other_writes), (own, writes), is_apart): &(
                Touch,
                (&Access, bool),
                OnceCell<bool>,
            )| {
                let (extents, along) =
                    (&self.works[*position].nest.extents, axis.band.iterators[*position]);
                let windows =
                    Window::of(other, along, arrays).zip(Window::of(own, iterator, arrays));
                let windows = windows.filter(|(other, own)| other.is_along(own));
                let is_stencil = |(other, own): &(Window, Window)| {
                    let is_thin = |halo| halo > 0 && halo * HALOS_AN_AXIS <= axis.length;
                    *other_writes
                        && !*writes
                        && other.is_whole(&extents[along])
                        && own.surplus(extent).is_some_and(is_thin)
                };
                let is_stencil = self.takes_halos && windows.as_ref().is_some_and(is_stencil);
                (is_linked, has_stencil) =
                    (is_linked || windows.is_some(), has_stencil || is_stencil);
                !(*writes || *other_writes)
                    || is_stencil
                    || windows.is_some_and(|(other, own)| {
                        other.coincides(&own) && extents[along] == *extent
                    })
                    || *is_apart.get_or_init(|| {
                        are_disjoint((other, extents), (own, &nest.extents), arrays)
                    })
            };
            let may_differ = self.takes_halos
                && extent
                    .known()
                    .zip(axis.band.extent.known())
                    .is_some_and(|(x, y)| (x - y).abs() * HALOS_AN_AXIS <= y);
            let is_same = *extent == axis.band.extent;
            (is_same || may_differ)
                && !nest.serial.contains(iterator)
                && pairs.iter().all(fits)
                && is_linked
                && (is_same
                    || self.may_have_halos(axis, work, iterator)
                        && (has_stencil
                            || extent.known() > axis.band.extent.known() && self.has_halos(axis)))
        };
        self.layout
            .axes
            .iter()
            .map(|axis| (0..nest.extents.len()).find(|&iterator| keeps(axis, iterator)))
            .collect()
    }

    fn has_halos(&self, axis: &Axis) -> bool {
        self.works
            .iter()
            .zip(&axis.band.iterators)
            .any(|(work, &x)| work.nest.extents[x] != axis.band.extent)
    }

    /// Whether the nests that would have halos along `axis` once `work` has joined can do their rows twice.
    fn may_have_halos(&self, axis: &Axis, work: &Work, iterator: usize) -> bool {
        let shortest = work.nest.extents[iterator].known().min(axis.band.extent.known());
        let all =
            self.works.iter().zip(axis.band.iterators.iter().copied()).chain([(work, iterator)]);
        all.filter(|(work, x)| work.nest.extents[*x].known() != shortest).all(|(work, _)| {
            work.nest.form == Form::Plain
                && work.nest.reductions.is_empty()
                && work.nest.serial.is_empty()
        })
    }

    /// Cuts the bands finer for many threads, if that can change no rounding: the chain's only reductions are
    /// tiled along one iterator, no more of those are cut, and a band of each stays large enough to be tiled.
    fn refine(&mut self, threads: usize) {
        let is_exact = self.works.iter().zip(&self.profiles).all(|(work, profile)| {
            work.nest.reductions.is_empty()
                || profile.tiling.is_some() && work.nest.reduced.iter().count() == 1
        });
        let wanted = (2.0 * threads as f64).min(most_bands(self.cost));
        while is_exact && threads > 2 && self.layout.bands() < wanted {
            let is_free = |axis: &Axis| {
                let mut nests = self.works.iter().zip(&axis.band.iterators);
                axis.band.extent.known().is_some()
                    && axis.band.rows >= 2 * NARROWEST_TILED
                    && !self.has_halos(axis)
                    && nests.all(|(work, &x)| !work.nest.reduced.contains(x))
            };
            let has_room = self.profiles.iter().enumerate().all(|(position, profile)| {
                let points: f64 = self.layout.extents(position, profile).iter().product();
                profile.tiling.is_none() || points >= 4.0 * Tiling::FEWEST_POINTS as f64
            });
            let axes = self.layout.axes.iter().enumerate().filter(|x| has_room && is_free(x.1));
            let Some((widest, _)) = axes.max_by_key(|x| x.1.band.rows) else { break };
            let rows = &mut self.layout.axes[widest].band.rows;
            *rows = (*rows as u64 / 2).next_multiple_of(16) as i64;
        }
    }

    fn into_group(mut self, threads: usize) -> Group {
        if self.works.len() > 1 {
            let before = self.layout.clone();
            if self.layout.optimise(&self.profiles, &self.uses) > self.cost {
                self.layout = before;
            }
        }
        self.refine(threads);
        let cut = self.layout.axes.into_iter().filter(|axis| axis.band.rows < axis.length);
        Group { works: self.works, axes: cut.map(|axis| axis.band).collect(), partials: Vec::new() }
    }
}

impl Cluster for Chain {
    type Member = Chain;

    fn start(member: Chain, _: &Arrays) -> Chain {
        member
    }

    fn join(&mut self, mut member: Chain, arrays: &Arrays) -> Option<Chain> {
        let work = &member.works[0];
        let is_written = |storage| self.layout.contacts.get(&storage).is_some_and(|x| x.is_written);
        let waits_for_guard = work.guards.iter().any(|&guard| is_written(arrays.storage(guard)));
        let mut iterators = self.kept_by(work, arrays);
        for position in 1..iterators.len() {
            if iterators[..position].contains(&iterators[position]) {
                iterators[position] = None;
            }
        }
        // A chain without axes is one band, which gains nothing over two in a row.
        if waits_for_guard
            || self.works.len() >= LONGEST_CHAIN
            || iterators.iter().all(Option::is_none)
        {
            return Some(member);
        }
        // A slight nest that keeps the bands as they are joins at any price, for the sake of those after it.
        let is_slight = work.nest.form == Form::Plain
            && member.layout.most_points * SLIGHT <= self.layout.most_points
            && self
                .layout
                .axes
                .iter()
                .zip(&iterators)
                .all(|(axis, kept)| kept.is_some() || axis.band.rows == axis.length);
        let mut layout = self.layout.clone();
        layout.add(work, &member.profiles[0], &iterators, arrays);
        self.profiles.append(&mut member.profiles);
        let apart = self.cost + member.cost;
        let mut cost = layout.cost(&self.profiles, &self.uses);
        if cost > apart || layout.axes.len() < iterators.len() {
            cost = layout.optimise(&self.profiles, &self.uses);
        }
        if !is_slight && !is_worth_joining(cost, apart) {
            member.profiles.extend(self.profiles.pop());
            return Some(member);
        }
        self.works.append(&mut member.works);
        (self.layout, self.cost) = (layout, cost);
        None
    }
}
