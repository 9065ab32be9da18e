//! The passes that suit nests to a GPU.

mod library;
mod rows;
mod scatters;

pub use library::use_library;
pub use rows::{chain_rows, row_points};
pub use scatters::{is_atomic, untangle_scatters};

use super::{Arrays, Control, Schedule, Tiling, Work, constructs};
use crate::nest::{Access, Form, Nest};
use raddle_base::{Affine, Bounds, Size};
use raddle_kernel::gpu::Geometry;

/// What `extent` is taken to be. A vast bound is only the limit on arrays, and says nothing.
pub fn expected(extent: &Size, bounds: &impl Bounds) -> i64 {
    match extent.greatest(bounds).max(0) {
        greatest if greatest <= 1 << 34 || extent.known().is_some() => greatest,
        _ => 1 << 18,
    }
}

/// How many points `iterators` are taken to have.
pub fn expected_points(
    nest: &Nest,
    iterators: impl IntoIterator<Item = usize>,
    bounds: &impl Bounds,
) -> i64 {
    iterators
        .into_iter()
        .fold(1, |points, x| points.saturating_mul(expected(&nest.extents[x], bounds)))
}

/// A nest that is worth tiling, with its iterators in the groups of a product of matrices.
pub struct Contraction {
    pub tiling: Tiling,
    pub batch: Vec<usize>,
    pub rows: Vec<usize>,
    pub columns: Vec<usize>,
    pub depth: Vec<usize>,
}

impl Contraction {
    pub fn find(nest: &Nest, bounds: &impl Bounds, geometry: &Geometry) -> Option<Contraction> {
        let tiling = Tiling::find(nest, bounds)?;
        let [batch, rows, columns] = [[true, true], [true, false], [false, true]].map(|sides| {
            let varies = |x: usize| tiling.varying.map(|side| side.contains(x));
            let is_own =
                |&x: &usize| varies(x) == sides || varies(x) == [false; 2] && sides == [true; 2];
            nest.reduced.others(nest.extents.len()).filter(is_own).collect::<Vec<_>>()
        });
        let (depth, side) = (nest.reduced.iter().collect::<Vec<_>>(), geometry.block.isqrt());
        let fills =
            |group: &&Vec<usize>| 2 * expected_points(nest, group.iter().copied(), bounds) >= side;
        let is_worth_it = [&rows, &columns, &depth].iter().all(fills);
        is_worth_it.then_some(Contraction { tiling, batch, rows, columns, depth })
    }
}

/// The most keys that one block sorts in its shared memory.
pub fn sorted_at_once(geometry: &Geometry) -> i64 {
    4 * geometry.block
}

/// Gives each sort the room that merging takes: two copies of each line's keys and of any positions, or none
/// if a block sorts a whole line.
pub fn make_room_to_sort(schedule: &mut Schedule, geometry: &Geometry) {
    let Schedule { arrays, groups, .. } = schedule;
    for Work { nest, .. } in groups.iter_mut().flat_map(|group| &mut group.works) {
        let (Form::Sort { positions }, [lines @ .., length]) = (nest.form, &nest.extents[..])
        else {
            continue;
        };
        if length.greatest(arrays) <= sorted_at_once(geometry) {
            nest.stores.truncate(1);
            continue;
        }
        let shape = [lines, &[length * (2 + 2 * i64::from(positions))]].concat();
        let index = [Affine::identity(lines.len()), vec![Affine::default()]].concat();
        let array = arrays.allocate(nest.body.dtype(nest.stores[0].value), &shape);
        nest.stores[1].target = Access { array, index };
    }
}

/// Keeps the scalar that picks an arm until the branch ends, unless an arm overwrites it. Each kernel can then
/// see for itself whether it is to run, and the host need not wait to be told.
pub fn keep_selectors(schedule: &mut Schedule) {
    let Schedule { arrays, groups, .. } = schedule;
    for branch in constructs(groups.iter().map(|group| &group.works[0])) {
        let Some(Control::Choose(selector)) = groups[branch.first].works[0].control else {
            continue;
        };
        let mut works = groups[branch.first..branch.last].iter().flat_map(|group| &group.works);
        if !works.any(|work| arrays.effects(work).any(|x| x == (arrays.storage(selector), true))) {
            groups[branch.last].works[0].guards.push(selector);
        }
    }
}

/// `nest`, as a step that does part of the work of `whole`.
fn part_of(whole: &Work, nest: Nest, arrays: &Arrays) -> Work {
    let guards = [whole.guards.clone(), arrays.guards(arrays.atoms_of(&nest))].concat();
    Work { nest, guards, origins: whole.origins.clone(), ..Work::default() }
}
