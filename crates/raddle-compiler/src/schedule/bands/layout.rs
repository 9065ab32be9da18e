//! The axes along which a chain is cut, and the size of its bands along each.

use crate::schedule::cost::{Extents, Profile, chain_cost, is_short};
use crate::schedule::{Arrays, BandAxis, StorageId, Work};
use rustc_hash::FxHashMap;

const MOST_BANDS: f64 = (1 << 20) as f64;
/// The bands of a run-time extent are all started however short it turns out, so they are few.
const MOST_ELASTIC_BANDS: u64 = 64;
/// A nest is slight beside one with this many times its points.
pub const SLIGHT: f64 = 16.0;

#[derive(Clone)]
pub struct Axis {
    pub band: BandAxis,
    /// The greatest extent.
    pub length: i64,
    /// The points of the largest nest whose vectors are likely to lie along this axis.
    pub vector_points: f64,
}

/// How a chain touches one buffer.
#[derive(Clone, Default)]
pub struct Contact {
    accesses: usize,
    pub is_written: bool,
}

#[derive(Clone, Default)]
pub struct Layout {
    pub axes: Vec<Axis>,
    pub contacts: FxHashMap<StorageId, Contact>,
    /// The points of the largest nest.
    pub most_points: f64,
}

impl Layout {
    /// Adds a nest, given its iterator for each axis. Axes for which it has none are dropped.
    pub fn add(
        &mut self,
        work: &Work,
        profile: &Profile,
        iterators: &[Option<usize>],
        arrays: &Arrays,
    ) {
        let mut kept = iterators.iter();
        self.axes.retain(|_| kept.next().is_some_and(Option::is_some));
        let iterators: Vec<usize> = iterators.iter().flatten().copied().collect();
        let points: f64 = profile.extents.iter().product();
        self.most_points = self.most_points.max(points);
        for (axis, &iterator) in self.axes.iter_mut().zip(&iterators) {
            axis.band.iterators.push(iterator);
            if (profile.extents[iterator] as i64) < axis.length {
                (axis.band.extent, axis.length) =
                    (work.nest.extents[iterator].clone(), profile.extents[iterator] as i64);
                axis.band.rows = axis.band.rows.min(axis.length);
            }
            if profile.innermost() == Some(iterator) {
                axis.vector_points = axis.vector_points.max(points);
            }
        }
        for (access, writes) in work.nest.accesses() {
            let contact = self.contacts.entry(arrays.storage(access.array)).or_default();
            contact.accesses += 1;
            contact.is_written |= writes;
        }
    }

    pub fn bands(&self) -> f64 {
        self.axes.iter().map(Axis::count).product()
    }

    /// The extents of the nest at `position` within a band of the mean size.
    pub fn extents(&self, position: usize, profile: &Profile) -> Extents {
        let mut extents = profile.extents.clone();
        for axis in &self.axes {
            extents[axis.band.iterators[position]] -=
                axis.length as f64 * (1.0 - 1.0 / axis.count());
        }
        extents
    }

    pub fn cost(&self, profiles: &[Profile], uses: &[usize]) -> f64 {
        let bands = self.bands();
        let chain = profiles.iter().enumerate().map(|(position, x)| (x, self.extents(position, x)));
        let stays_inside =
            |storage: StorageId| uses.get(storage.0) == Some(&self.contacts[&storage].accesses);
        if bands > MOST_BANDS { f64::INFINITY } else { chain_cost(chain, bands, stays_inside) }
    }

    /// Sizes the bands by halving, each time along the axis where that is cheapest, and gives the
    /// least cost met on the way.
    pub fn optimise(&mut self, profiles: &[Profile], uses: &[usize]) -> f64 {
        self.axes.iter_mut().for_each(|axis| axis.band.rows = axis.length);
        let rows =
            |layout: &Layout| layout.axes.iter().map(|axis| axis.band.rows).collect::<Vec<_>>();
        let mut best = (self.cost(profiles, uses), rows(self));
        let mut patience = if is_short(best.0) { 0 } else { 3 };
        while patience > 0 {
            let mut cheapest: Option<(f64, usize, i64)> = None;
            for position in 0..self.axes.len() {
                let Some(halved) = self.axes[position].halved(self.most_points) else { continue };
                let before = std::mem::replace(&mut self.axes[position].band.rows, halved);
                let cost = self.cost(profiles, uses);
                self.axes[position].band.rows = before;
                if cheapest.is_none_or(|cheapest| cost < cheapest.0) {
                    cheapest = Some((cost, position, halved));
                }
            }
            let Some((cost, position, halved)) = cheapest else { break };
            self.axes[position].band.rows = halved;
            match cost < best.0 {
                true => (best, patience) = ((cost, rows(self)), 3),
                false => patience -= 1,
            }
        }
        self.axes.iter_mut().zip(best.1).for_each(|(axis, rows)| axis.band.rows = rows);
        best.0
    }
}

impl Axis {
    fn count(&self) -> f64 {
        (self.length as f64 / self.band.rows as f64).ceil()
    }

    /// The rows that give about twice as many bands. Bands of one size need less code.
    fn halved(&self, most_points: f64) -> Option<i64> {
        // Bands end on whole vectors, unless only slight nests would gain by it.
        let granule = if self.vector_points * SLIGHT >= most_points { 16 } else { 1 };
        let length = self.length as u64;
        let pieces = 2 * length.div_ceil(self.band.rows as u64);
        let is_even = |pieces: &u64| length.is_multiple_of(pieces * granule);
        let even =
            (pieces..=pieces + (pieces / 2).min(16)).find(is_even).map(|pieces| length / pieces);
        let rows = even.unwrap_or(length.div_ceil(pieces).next_multiple_of(granule)) as i64;
        let is_allowed = self.band.extent.known().is_some() || pieces <= MOST_ELASTIC_BANDS;
        (rows < self.band.rows && is_allowed).then_some(rows)
    }
}
