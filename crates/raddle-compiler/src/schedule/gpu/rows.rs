//! Chains the nests that work on the same rows, so that one team of threads takes a row through all of them.
//!
//! A band is one row here. Softmax, normalisation and its gradient become one kernel each, whose intermediates
//! stay in shared memory.

use super::{Contraction, expected, expected_points};
use crate::nest::{Form, Nest};
use crate::schedule::order::{Cluster, cluster};
use crate::schedule::sharing::Window;
use crate::schedule::{Arrays, BandAxis, Group, Purpose, Schedule, Work};
use raddle_kernel::gpu::Geometry;

const LONGEST_CHAIN: usize = 16;

pub fn chain_rows(schedule: &mut Schedule, geometry: &Geometry) {
    let (works, arrays) = (schedule.take_works(), &schedule.arrays);
    let chain = |work: Work| {
        let nest = &work.nest;
        let is_open = (nest.form == Form::Scan
            || nest.form == Form::Plain && nest.serial.is_empty())
            && work.purpose != Some(Purpose::Moves)
            && work.product.is_none()
            && Contraction::find(nest, arrays, geometry).is_none();
        let axis =
            |x: usize| BandAxis { extent: nest.extents[x].clone(), rows: 1, iterators: vec![x] };
        let axes = nest.reduced.others(nest.extents.len()).filter(|_| is_open).map(axis).collect();
        Chain { group: Group { axes, ..Group::of(work) }, geometry: *geometry }
    };
    let finish = |Chain { mut group, .. }| {
        group.axes.retain(|_| group.works.len() > 1);
        group
    };
    schedule.groups =
        cluster::<Chain>(works.into_iter().map(chain), arrays).into_iter().map(finish).collect();
}

/// The most points that one of `nests` has in one band.
pub fn row_points<'a>(
    nests: impl Iterator<Item = &'a Nest>,
    axes: &[BandAxis],
    arrays: &Arrays,
) -> i64 {
    let points = |(position, nest): (usize, &Nest)| {
        let inner = (0..nest.extents.len())
            .filter(|&x| axes.iter().all(|axis| axis.iterators[position] != x));
        expected_points(nest, inner, arrays)
    };
    nests.enumerate().map(points).max().unwrap_or(1)
}

struct Chain {
    group: Group,
    geometry: Geometry,
}

impl AsRef<Work> for Chain {
    fn as_ref(&self) -> &Work {
        &self.group.works[0]
    }
}

impl Chain {
    /// Whether each row of `nest` along `iterator` meets only the same row of the chain along `axis`.
    fn keeps(&self, axis: &BandAxis, (nest, iterator): (&Nest, usize), arrays: &Arrays) -> bool {
        let mut is_linked = false;
        for (work, &along) in self.group.works.iter().zip(&axis.iterators) {
            for (other, other_writes) in work.nest.accesses() {
                for (own, writes) in nest
                    .accesses()
                    .filter(|x| arrays.storage(x.0.array) == arrays.storage(other.array))
                {
                    let windows =
                        Window::of(other, along, arrays).zip(Window::of(own, iterator, arrays));
                    let coincide = windows.is_some_and(|(other, own)| other.coincides(&own));
                    if !coincide && (writes || other_writes) {
                        return false;
                    }
                    is_linked |= coincide;
                }
            }
        }
        is_linked && nest.extents[iterator] == axis.extent
    }

    /// Whether these nests, cut into rows along `axes`, still fill the device and read neighbouring cells.
    fn pays(&self, nests: &[&Nest], axes: &[BandAxis], arrays: &Arrays) -> bool {
        let Geometry { block, blocks, .. } = self.geometry;
        let rows = axes
            .iter()
            .fold(1i64, |rows, axis| rows.saturating_mul(expected(&axis.extent, arrays)));
        let points = row_points(nests.iter().copied(), axes, arrays);
        let is_coalesced = |(position, nest): (usize, &&Nest)| {
            let widest =
                nest.accesses().map(|x| arrays.address(x.0)).max_by_key(|x| x.terms().len());
            let is_across = |axis: &BandAxis| {
                widest.as_ref().is_some_and(|x| x.coefficient(axis.iterators[position]) == 1)
            };
            nest.extents.len() == axes.len() || !axes.iter().any(is_across)
        };
        !axes.is_empty()
            && nests.iter().any(|nest| !nest.reductions.is_empty())
            && points <= if rows >= blocks / 8 { block * block * 4 } else { block * 32 }
            && nests.iter().enumerate().all(is_coalesced)
    }
}

impl Cluster for Chain {
    type Member = Chain;

    fn start(member: Chain, _: &Arrays) -> Chain {
        member
    }

    fn join(&mut self, mut member: Chain, arrays: &Arrays) -> Option<Chain> {
        let (works, Work { nest, guards, .. }) = (&self.group.works, &member.group.works[0]);
        let mut free: Vec<_> = member.group.axes.iter().map(|axis| axis.iterators[0]).collect();
        let kept = |axis: &BandAxis| {
            let found = free.iter().position(|&x| self.keeps(axis, (nest, x), arrays))?;
            Some(BandAxis {
                iterators: [&axis.iterators[..], &[free.remove(found)]].concat(),
                ..axis.clone()
            })
        };
        let axes: Vec<_> = self.group.axes.iter().filter_map(kept).collect();
        let writes = |works: &[Work], guards: &[crate::nest::ArrayId]| {
            let mut outputs = works.iter().flat_map(|work| work.nest.outputs());
            outputs.any(|x| {
                guards.iter().any(|&guard| arrays.storage(guard) == arrays.storage(x.target.array))
            })
        };
        let nests: Vec<_> = works.iter().map(|work| &work.nest).chain([nest]).collect();
        if works.len() >= LONGEST_CHAIN
            || writes(works, guards)
            || works.iter().any(|work| writes(&member.group.works, &work.guards))
            || !self.pays(&nests, &axes, arrays)
        {
            return Some(member);
        }
        self.group.works.append(&mut member.group.works);
        self.group.axes = axes;
        None
    }
}
