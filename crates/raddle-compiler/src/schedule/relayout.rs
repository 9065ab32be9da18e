//! Gives an array a copy in another layout, if it is read many times over by nests that gain by that.
//!
//! One with short rows, such as a data matrix with few features, is transposed so that vectors can lie along
//! its long axis. The weights of a recurrent network are packed once rather than on each trip.

use super::{Arrays, Group, Purpose, Schedule, StorageId, Tiling, Work, constructs, loops_around};
use crate::nest::{Access, ArrayId, Expression, Form, Nest, loaded_terms};
use raddle_kernel::ALIGNMENT;
use rustc_hash::FxHashMap;

const LONGEST_SHORT: i64 = 12;
const SHORTEST_LONG: i64 = 16;
/// How often each cell must be read for the copy to pay.
const READS: f64 = 8.0;
const FURTHEST: usize = 32;
/// A matrix of this size stays in the first cache, however far apart its rows are.
const CACHED_BYTES: usize = 32 << 10;

/// Whether `nest` would be better off if the last two axes of what `load` reads changed places.
fn would_gain(nest: &Nest, load: &Access, arrays: &Arrays) -> bool {
    let ([.., long, short], [.., row, column]) = (&arrays[load.array].shape[..], &load.index[..])
    else {
        return false;
    };
    let Some(along) = row.as_variable().filter(|_| loaded_terms(&load.index).next().is_none())
    else {
        return false;
    };
    // An output with the same short rows would be no better off.
    let has_short_rows = |target: &Access| {
        column.terms().iter().all(|x| target.index.iter().any(|index| index.uses(x.0)))
            && !column.terms().is_empty()
            && target.index.iter().any(|index| index.uses(along))
    };
    short.known().is_some_and(|short| (2..=LONGEST_SHORT).contains(&short))
        && long.greatest(arrays) >= SHORTEST_LONG
        && !nest.outputs().any(|output| has_short_rows(&output.target))
}

#[derive(Clone, Copy, PartialEq)]
struct Layout {
    /// Whether the last two axes change places.
    is_turned: bool,
    /// The unused cells after each row.
    padding: i64,
}

impl Layout {
    fn apply<T>(self, axes: &mut [T]) {
        if let (true, [.., rows, columns]) = (self.is_turned, axes) {
            std::mem::swap(rows, columns);
        }
    }

    fn moved(self, mut access: Access, array: ArrayId) -> Access {
        self.apply(&mut access.index);
        Access { array, ..access }
    }
}

/// The matrix that is the right operand of a tiled nest, and a layout that spares packing it: its columns last,
/// and its rows an odd number of cache lines apart.
fn packed(nest: &Nest, tiling: Tiling, arrays: &Arrays) -> Option<(Access, Layout)> {
    let Expression::Load(load) = nest.body.expression(tiling.right) else { return None };
    let (kind, [first, second]) = (&arrays[load.array], &load.index[..]) else { return None };
    let is_turned = first.as_variable()? == tiling.column;
    (is_turned || second.as_variable()? == tiling.column).then_some(())?;
    let (columns, line) =
        (kind.shape[usize::from(!is_turned)].known()?, (ALIGNMENT / kind.dtype.bytes()) as i64);
    let is_large = arrays.capacity(&kind.shape) * kind.dtype.bytes() > CACHED_BYTES;
    let padding = if is_large { (line - columns).rem_euclid(2 * line) } else { 0 };
    (is_turned || padding > 0).then(|| (load.clone(), Layout { is_turned, padding }))
}

/// An array and the layout it is given, its copy, and the work that makes the copy.
type Relaid = ((ArrayId, Layout), ArrayId, Work);

pub fn relayout(schedule: &mut Schedule) {
    let (mut works, arrays) = (schedule.take_works(), &mut schedule.arrays);
    let loops_around = loops_around(constructs(works.iter()), works.len());
    let mut writes: FxHashMap<StorageId, Vec<usize>> = FxHashMap::default();
    for (position, work) in works.iter().enumerate() {
        arrays
            .effects(work)
            .filter(|x| x.1)
            .for_each(|x| writes.entry(x.0).or_default().push(position));
    }
    // The copies to make before each position, and of which arrays.
    let mut copies: FxHashMap<usize, Vec<Relaid>> = FxHashMap::default();
    for position in 0..works.len() {
        let nest = &works[position].nest;
        let may_gain =
            !loops_around[position].is_empty() || nest.loads().any(|x| would_gain(nest, x, arrays));
        if nest.form != Form::Plain || !nest.serial.is_empty() || !may_gain {
            continue;
        }
        let (mut replacements, tiling) = (Vec::new(), Tiling::find(nest, arrays));
        let gaining: Vec<_> = match tiling {
            Some(tiling) => packed(nest, tiling, arrays).into_iter().collect(),
            None => nest
                .loads()
                .filter(|load| would_gain(nest, load, arrays))
                .map(|load| (load.clone(), Layout { is_turned: true, padding: 0 }))
                .collect(),
        };
        for (load, layout) in gaining {
            let (kind, written) =
                (arrays[load.array].clone(), writes.get(&arrays.storage(load.array)));
            let is_written = |first, last| {
                written.is_some_and(|all| all.iter().any(|x| (first..=last).contains(x)))
            };
            let own = (0..nest.extents.len())
                .filter(|&x| tiling.is_none() && load.index.iter().all(|index| !index.uses(x)));
            let (mut start, mut reads) =
                (position, own.map(|x| nest.extents[x].greatest(arrays) as f64).product::<f64>());
            for repeat in loops_around[position].iter().take_while(|x| {
                kind.shape.iter().all(|x| x.known().is_some()) && !is_written(x.first, x.last)
            }) {
                if let Some(head) = works[repeat.first].as_repeat() {
                    (start, reads) = (repeat.first, reads * head.trips.greatest(arrays) as f64);
                }
            }
            // The whole array is copied, however little of it is read.
            let touched =
                (0..nest.extents.len()).filter(|&x| load.index.iter().any(|index| index.uses(x)));
            let touched: f64 = touched.map(|x| nest.extents[x].greatest(arrays) as f64).product();
            reads *= (2.0 * touched / arrays.capacity(&kind.shape) as f64).min(1.0);
            if reads < READS || is_written(position, position) {
                continue;
            }
            // A copy from earlier in the same block serves too, if the array is as it was.
            let is_made = |at: &usize| {
                copies
                    .get(at)
                    .is_some_and(|all| all.iter().any(|copy| copy.0 == (load.array, layout)))
            };
            let earlier = (start.saturating_sub(FURTHEST)..start)
                .rev()
                .take_while(|&at| works[at].control.is_none());
            let start = earlier
                .into_iter()
                .find(is_made)
                .filter(|&at| !is_written(at, start))
                .unwrap_or(start);
            let before = copies.entry(start).or_default();
            let array = before
                .iter()
                .find(|copy| copy.0 == (load.array, layout))
                .map(|copy| copy.1)
                .unwrap_or_else(|| {
                    let mut shape = kind.shape.clone();
                    layout.apply(&mut shape);
                    shape[kind.shape.len() - 1] = &shape[kind.shape.len() - 1] + layout.padding;
                    let (array, mut copy) =
                        (arrays.allocate(kind.dtype, &shape), arrays.copy(load.array, load.array));
                    copy.nest.stores[0].target =
                        layout.moved(copy.nest.stores[0].target.clone(), array);
                    before.push((
                        (load.array, layout),
                        array,
                        Work {
                            purpose: Some(Purpose::Packs),
                            origins: works[position].last_origin(),
                            ..copy
                        },
                    ));
                    array
                });
            replacements.push((load, layout, array));
        }
        if replacements.is_empty() {
            continue;
        }
        works[position].nest =
            nest.with_accesses(|access| match replacements.iter().find(|x| x.0 == access) {
                Some(&(_, layout, array)) => layout.moved(access, array),
                None => access,
            });
    }
    let with_copies = |(position, work)| {
        copies.remove(&position).into_iter().flatten().map(|copy| copy.2).chain([work])
    };
    schedule.groups = works.into_iter().enumerate().flat_map(with_copies).map(Group::of).collect();
}
