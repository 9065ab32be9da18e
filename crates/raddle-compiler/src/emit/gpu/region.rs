//! Finds the *regions*: stretches of steps that run inside one kernel, each on one block.
//!
//! A launch costs as much as a block takes for some thousands of points. So small steps, with their loops and
//! branches, stay in one block, and the trips of a map get a block each.

use crate::nest::Form;
use crate::plan::{Home, Plan};
use crate::schedule::gpu::expected;
use crate::schedule::{Control, Schedule, StorageId, Work, constructs};
use raddle_base::Size;
use raddle_kernel::gpu::Geometry;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// A larger kernel would take long to compile.
const MOST_NESTS: usize = 96;
const MOST_NESTS_IN_A_ROW: usize = 12;
/// OpenCL promises a kernel 128 arguments.
const MOST_BUFFERS: usize = 100;

pub struct Region {
    pub steps: Range<usize>,
    /// Whether it is a map, whose trips the blocks share.
    pub is_map: bool,
    /// The most points of one of its nests.
    pub points: i64,
}

pub struct Regions<'a> {
    schedule: &'a Schedule,
    plan: &'a Plan,
    geometry: &'a Geometry,
    /// The position of the last step of the loop or branch that starts at each position.
    ends: FxHashMap<usize, usize>,
}

impl<'a> Regions<'a> {
    pub fn new(schedule: &'a Schedule, plan: &'a Plan, geometry: &'a Geometry) -> Regions<'a> {
        let ends = constructs(schedule.groups.iter().map(|group| &group.works[0]));
        Regions { schedule, plan, geometry, ends: ends.iter().map(|x| (x.first, x.last)).collect() }
    }

    /// The position after the group, the loop or the branch at `position`.
    pub fn after(&self, position: usize) -> usize {
        self.ends.get(&position).unwrap_or(&position) + 1
    }

    /// The steps of each arm of the branch at `position`.
    pub fn arms(&self, position: usize) -> Vec<Range<usize>> {
        let (mut arms, mut first, mut next) = (Vec::new(), position + 1, position + 1);
        while next < self.after(position) {
            if let Some(Control::Otherwise | Control::End) =
                self.schedule.groups[next].works[0].control
            {
                arms.push(std::mem::replace(&mut first, next + 1)..next);
            }
            next = self.after(next);
        }
        arms
    }

    /// The nests among `steps`, with a copy for each exchange.
    fn works(&self, steps: Range<usize>) -> impl Iterator<Item = &'a Work> {
        let works = self.schedule.groups[steps].iter().flat_map(|group| &group.works);
        works.filter(|work| matches!(work.control, None | Some(Control::Swap(_))))
    }

    fn points(&self, work: &Work) -> i64 {
        let arrays = &self.schedule.arrays;
        let extents = if let Some(Control::Swap([source, _])) = work.control {
            &arrays[source].shape
        } else {
            &work.nest.extents
        };
        extents.iter().fold(1, |points, extent| points.saturating_mul(expected(extent, arrays)))
    }

    /// The work of `steps`, in launches that one block could have spent on it instead.
    fn weight(&self, steps: Range<usize>) -> f64 {
        let (arrays, block) = (&self.schedule.arrays, self.geometry.block as f64);
        let weight = |work: &Work| {
            let body = &work.nest.body;
            let cost: u32 = (0..body.0.len()).map(|term| body.cost(crate::nest::Term(term))).sum();
            // A length that nothing bounds may be vast, which one block must not be left with.
            let is_vague =
                work.nest.extents.iter().any(|x| x.greatest(arrays) > expected(x, arrays));
            let each = match work.nest.form {
                Form::Script(_) => block / 2.0,
                Form::Sort { .. } => 32.0,
                _ if !work.nest.serial.is_empty() => 8.0,
                _ => 1.0 + f64::from(cost) / 16.0,
            };
            self.points(work) as f64 * each / (block * block / 2.0)
                * if is_vague { 64.0 } else { 1.0 }
        };
        self.works(steps).map(weight).sum()
    }

    /// Whether one kernel can do all of `steps`.
    fn fits(&self, steps: Range<usize>) -> bool {
        let (arrays, groups) = (&self.schedule.arrays, &self.schedule.groups[steps.clone()]);
        if self.works(steps.clone()).nth(MOST_NESTS).is_some() {
            return false;
        }
        let effects =
            || groups.iter().flat_map(|group| &group.works).flat_map(|work| arrays.effects(work));
        let written: FxHashSet<_> =
            effects().filter(|effect| effect.1).map(|effect| effect.0).collect();
        // Only the host can reserve memory, and it does so before the launch.
        let is_ready = |storage: &StorageId| {
            let mut atoms =
                arrays[arrays.storages[storage.0].owner].shape.iter().flat_map(Size::atoms);
            self.plan.homes[storage.0] != Home::Reserved
                || self.plan.slots[storage].map.is_none()
                    && atoms.all(|x| !written.contains(&arrays.storage(arrays.atoms[&x].2)))
        };
        let is_one_phase = |work: &Work| match work.nest.form {
            Form::External(_) => false,
            Form::Sort { .. } => work.nest.stores.len() == 1,
            _ => work.product.is_none(),
        };
        let passed = effects().map(|effect| effect.0).filter(|x| !self.is_fixed_in_arena(*x));
        self.works(steps).all(is_one_phase)
            && written.iter().all(is_ready)
            && passed.collect::<FxHashSet<_>>().len() <= MOST_BUFFERS
    }

    /// Whether a buffer is always at its place in the arena, and so needs no argument of its own.
    pub fn is_fixed_in_arena(&self, storage: StorageId) -> bool {
        matches!(self.plan.homes[storage.0], Home::Arena(_))
            && !self.plan.slots.contains_key(&storage)
    }

    /// Whether the step at `position` is a map that ends sooner with a block for each trip.
    fn is_map(&self, position: usize) -> bool {
        let Some(Control::Repeat(repeat)) = &self.schedule.groups[position].works[0].control else {
            return false;
        };
        let (steps, units) = (position..self.after(position), (self.geometry.blocks / 8) as f64);
        self.plan.maps.contains(&position) && self.fits(steps.clone()) && {
            let (trips, weight) =
                (expected(&repeat.trips, &self.schedule.arrays) as f64, self.weight(steps.clone()));
            (trips / units).ceil() * weight
                <= trips * (self.works(steps).count() as f64 + weight / units)
        }
    }

    /// Whether the group, the loop or the branch at `position` is better off in one block.
    fn is_small(&self, position: usize) -> bool {
        let steps = position..self.after(position);
        // What runs only once gains little, and a kernel of its own may be shared with its like.
        let share = if steps.len() > 1 { 1.0 } else { 0.125 };
        self.fits(steps.clone())
            && self.weight(steps.clone()) <= share * self.works(steps.clone()).count() as f64
            && !steps.into_iter().any(|inner| self.is_map(inner))
    }

    /// The region that starts at `first` and ends by `end`, if there is one.
    pub fn at(&self, first: usize, end: usize) -> Option<Region> {
        let (is_map, mut next) = (self.is_map(first), first);
        while !is_map
            && next < end
            && self.works(first..next).count() < MOST_NESTS_IN_A_ROW
            && self.is_small(next)
            && self.fits(first..self.after(next))
        {
            // For the host, an exchange is free.
            if self.schedule.groups[next].works[0].control.is_some() && self.after(next) == next + 1
            {
                break;
            }
            next = self.after(next);
        }
        let steps = first..if is_map { self.after(first) } else { next };
        let points = self.works(steps.clone()).map(|work| self.points(work)).max().unwrap_or(1);
        (steps.len() > 1).then_some(Region { steps, is_map, points })
    }
}
