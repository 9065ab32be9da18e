//! Widens the bands of a lone contraction to suit the threads at hand.
//!
//! Bands are sized for many threads, from the shapes alone, because they can decide rounding. Those of
//! a tiled contraction that cut no reduction cannot, and each packs its own operands, so with few
//! threads fewer of them are faster.

use super::{Arrays, Group, Schedule, Tiling};
use raddle_kernel::Target;

/// Enough bands that a thread which is held up costs little.
const BANDS_A_THREAD: i64 = 4;
/// Narrower bands may not be tiled at all, and would then round otherwise.
const NARROWEST: i64 = 64;

pub fn coarsen(schedule: &mut Schedule, target: &Target, threads: usize) {
    // Bands end on whole tiles.
    let units = [6, Tiling::vectors(target) * target.vector_bytes as i64 / 4];
    for group in &mut schedule.groups {
        for (axis, rows) in
            wider(group, &schedule.arrays, units, threads as i64).into_iter().flatten()
        {
            group.axes[axis].rows = rows;
        }
    }
}

/// New rows for the band axes along a tile's rows and columns.
fn wider(
    group: &Group,
    arrays: &Arrays,
    units: [i64; 2],
    threads: i64,
) -> Option<[(usize, i64); 2]> {
    let ([work], []) = (&group.works[..], &group.partials[..]) else { return None };
    let tiling = Tiling::find(&work.nest, arrays)?;
    let axis = |iterator| group.axes.iter().position(|axis| axis.iterators[0] == iterator);
    let positions = [axis(tiling.row)?, axis(tiling.column)?];
    let axes = positions.map(|position| &group.axes[position]);
    let lengths = [axes[0].extent.known()?, axes[1].extent.known()?];
    let counts = axes.map(|axis| axis.bands(arrays));
    let others =
        group.axes.iter().map(|axis| axis.bands(arrays)).product::<i64>() / (counts[0] * counts[1]);
    let wanted = (BANDS_A_THREAD * threads + others - 1) / others;
    let is_large = axes.iter().all(|axis| axis.rows >= NARROWEST);
    // At least two along each axis, so that the group keeps the axes that it has.
    let grids = (2..=counts[0]).map(|first| [first, wanted / first]);
    let grids = grids.filter(|grid| {
        is_large && grid[0] * grid[1] == wanted && (2..=counts[1]).contains(&grid[1])
    });
    // An operand is packed once for each band across it. The left one is packed only if it lies
    // transposed, and is then the dearer.
    let is_transposed =
        work.nest.loads().any(|load| load.index.last().is_some_and(|x| x.uses(tiling.row)));
    let left = if is_transposed { 4 } else { 1 };
    let grid = grids.min_by_key(|grid| 2 * grid[0] * lengths[1] + left * grid[1] * lengths[0])?;
    let rows =
        |side: usize| (lengths[side] - 1) / (grid[side] * units[side]) * units[side] + units[side];
    Some([0, 1].map(|side| (positions[side], rows(side))))
}
