//! Finds the loops that can run several trips on each strip of rows while that is in cache.
//!
//! Every nest of such a loop has a *row* for each point, and touches what the loop writes only within a few rows
//! of that. Each nest then lags behind those before it by enough rows to find all that it needs done, and
//! nothing that it needs overwritten. The loop has no reductions, so no rounding follows from the strips.

use super::{Arrays, BandAxis, Control, Group, Repeat, Schedule, StorageId, Work};
use crate::Machine;
use crate::nest::{Access, Form};
use raddle_base::Atom;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A shorter axis holds the components of a field rather than its rows.
const FEWEST_ROWS: i64 = 32;
const MOST_NESTS: usize = 64;
/// Temporary arrays may take this, or twice what the others do.
const SPARE_BYTES: i64 = 32 << 20;
/// The trips of a round. Between two rounds the loop asks whether to stop.
const TRIPS: std::ops::RangeInclusive<i64> = 3..=256;

/// A nest's row is `first + step * iterator`, or `first` if it has only one.
#[derive(Clone, Copy)]
pub struct Rows {
    pub iterator: Option<usize>,
    pub step: i64,
    pub first: i64,
    /// How many rows it runs behind the start of its trip.
    pub lag: i64,
}

/// How a loop is swept.
pub struct Sweep {
    /// For each of its nests.
    pub nests: Vec<Rows>,
    /// How many rows each trip runs behind the one before.
    pub lag: i64,
    /// The trips of a round, and the rows in all and in a strip.
    pub trips: i64,
    pub rows: i64,
    pub strip: i64,
    /// The threads share out this many segments, each of which shrinks from trip to trip. Then they fill the
    /// wedges between them.
    pub segments: i64,
    /// Each starts at a multiple of this.
    pub unit: i64,
}

/// The buffers that a loop writes. Those that are exchanged count as one.
struct Written<'a> {
    arrays: &'a Arrays,
    /// For each, the buffer that stands for it, and the axis of its rows.
    buffers: FxHashMap<StorageId, (StorageId, usize)>,
}

impl<'a> Written<'a> {
    fn of(works: &[&Work], index: Atom, arrays: &'a Arrays) -> Option<Written<'a>> {
        let mut buffers = FxHashMap::default();
        for target in works.iter().flat_map(|work| &work.nest.stores).map(|store| &store.target) {
            let mut axes = target.index.iter().zip(&arrays[target.array].shape);
            let axis = axes.position(|(x, extent)| {
                extent.known() >= Some(FEWEST_ROWS) && x.offset.atoms().all(|x| x != index)
            })?;
            buffers
                .entry(arrays.storage(target.array))
                .or_insert((arrays.storage(target.array), axis));
        }
        let pairs = works.iter().filter_map(|work| work.as_swap());
        let mut pairs: Vec<_> = pairs.map(|pair| pair.map(|array| arrays.storage(array))).collect();
        while !pairs.is_empty() {
            let pair = pairs.swap_remove(
                pairs.iter().position(|pair| pair.iter().any(|x| buffers.contains_key(x)))?,
            );
            let found = pair.map(|storage| buffers.get(&storage).copied());
            let kept = found[0].or(found[1])?;
            buffers.values_mut().filter(|x| Some(**x) == found[1]).for_each(|x| *x = kept);
            buffers.extend(pair.map(|storage| (storage, kept)));
        }
        Some(Written { arrays, buffers })
    }

    /// The buffer that stands for that of `access`, if the loop writes it, and the rows there if they are plain.
    fn rows(&self, access: &Access) -> Option<(StorageId, Option<Rows>)> {
        let &(buffer, axis) = self.buffers.get(&self.arrays.storage(access.array))?;
        let (own, whole) =
            (&self.arrays[access.array], &self.arrays[self.arrays.storages[buffer.0].owner]);
        let rows = || {
            (own.shape == whole.shape && own.dtype.bytes() == whole.dtype.bytes()).then_some(())?;
            let (iterator, step) = match access.index[axis].terms() {
                [] => (None, 1),
                [(iterator, step)] => (Some(*iterator), step.known().filter(|&step| step > 0)?),
                _ => return None,
            };
            Some(Rows { iterator, step, first: access.index[axis].offset.known()?, lag: 0 })
        };
        Some((buffer, rows()))
    }
}

/// One access of a written buffer.
struct Touch {
    storage: StorageId,
    /// The buffer that stands for all those that it is exchanged with.
    ring: StorageId,
    /// How many rows from its nest's it lies.
    offset: i64,
    writes: bool,
}

type Reach = (Rows, Vec<Touch>);

fn reach(work: &Work, written: &Written, index: StorageId) -> Option<Reach> {
    let (nest, arrays) = (&work.nest, written.arrays);
    let is_steady = |&guard| {
        arrays.storage(guard) == index || !written.buffers.contains_key(&arrays.storage(guard))
    };
    let is_plain = nest.form == Form::Plain
        && nest.reductions.is_empty()
        && nest.serial.is_empty()
        && !nest.has_checks();
    (is_plain
        && work.guards.iter().all(is_steady)
        && nest.loads().all(|x| arrays.storage(x.array) != index))
    .then_some(())?;
    let own = written.rows(&nest.stores.first()?.target)?.1?;
    own.iterator.map_or(Some(0), |iterator| nest.extents.get(iterator)?.known())?;
    let touches = nest.accesses().filter_map(|(access, writes)| {
        let ((ring, rows), storage) = (written.rows(access)?, arrays.storage(access.array));
        let rows = rows.filter(|rows| (rows.iterator, rows.step) == (own.iterator, own.step));
        Some(rows.map(|rows| Touch { storage, ring, offset: rows.first - own.first, writes }))
    });
    Some((own, touches.collect::<Option<_>>()?))
}

/// The least lag of `own` behind the start of the trip of `earlier`. Buffers may have been exchanged between
/// them, unless they are `in_order` in one trip.
fn least_lag(earlier: &[Reach], own: &Reach, in_order: bool) -> i64 {
    let pairs = earlier.iter().flat_map(|(rows, touches)| {
        touches.iter().flat_map(move |x| own.1.iter().map(move |y| (rows.lag, x, y)))
    });
    let meet = |x: &Touch, y: &Touch| {
        (x.writes || y.writes) && if in_order { x.storage == y.storage } else { x.ring == y.ring }
    };
    pairs
        .filter(|(_, x, y)| meet(x, y))
        .map(|(lag, x, y)| lag + (x.offset - y.offset).abs())
        .max()
        .unwrap_or(0)
}

fn plan(
    repeat: &Repeat,
    works: &[&Work],
    (arrays, uses): (&Arrays, &[usize]),
    machine: &Machine,
) -> Option<Sweep> {
    let is_fixed =
        |work: &&Work| arrays.effects(work).all(|(storage, _)| !arrays.is_elastic(storage));
    (works.len() <= MOST_NESTS && repeat.goes_on.is_none() && works.iter().all(is_fixed))
        .then_some(())?;
    let written = Written::of(works, repeat.atom, arrays)?;
    let nests = works.iter().filter(|work| work.as_swap().is_none());
    let mut nests: Vec<_> = nests
        .map(|work| reach(work, &written, arrays.storage(repeat.index)))
        .collect::<Option<_>>()?;
    let before_exchanges = works.iter().take_while(|work| work.control.is_none()).count();
    for position in 0..nests.len() {
        nests[position].0.lag =
            least_lag(&nests[..position], &nests[position], position < before_exchanges);
    }
    let lag = nests.iter().map(|own| least_lag(&nests, own, false) - own.0.lag).max()?.max(0);
    let depth = nests.iter().map(|nest| nest.0.lag).max()?;
    let extent = |(buffer, axis): &(StorageId, usize)| {
        arrays[arrays.storages[buffer.0].owner].shape[*axis].known()
    };
    let rows = written.buffers.values().filter_map(extent).max()?;
    // The bytes of each buffer that one trip touches, unless it moves on to others.
    let mut touched: FxHashMap<StorageId, usize> = FxHashMap::default();
    for (nest, (access, _)) in
        works.iter().flat_map(|work| work.nest.accesses().map(|x| (&work.nest, x)))
    {
        if access.index.iter().all(|x| x.offset.atoms().all(|x| x != repeat.atom)) {
            let (storage, array) = (arrays.storage(access.array), &arrays[access.array]);
            let bytes = touched.entry(storage).or_default();
            *bytes = (arrays.capacity(&nest.extents).min(arrays.capacity(&array.shape))
                * array.dtype.bytes())
            .max(*bytes);
        }
    }
    let bytes = touched.values().sum::<usize>() as i64;
    // Temporary arrays are whole and share no memory in a sweep, where they might have been bands of scratch.
    let own_uses = |storage| {
        works.iter().flat_map(|work| arrays.effects(work)).filter(|x| x.0 == storage).count()
    };
    let is_temporary = |x: &StorageId| {
        uses[x.0] == own_uses(*x)
            && written.buffers.values().filter(|ring| ring.0 == *x).count() == 1
    };
    let temporary =
        touched.iter().filter(|x| is_temporary(x.0)).map(|x| *x.1).sum::<usize>() as i64;
    (temporary <= (2 * (bytes - temporary)).max(SPARE_BYTES)).then_some(())?;
    let (row_bytes, threads) = ((bytes / rows).max(1), machine.threads as i64);
    let segments = if threads == 1 { 1 } else { 2 * threads };
    // Long segments start on whole vectors, in case a row is one cell.
    let unit = if rows / segments >= 1024 { 16 } else { 1 };
    let shortest = Some(rows / segments / unit * unit).filter(|&rows| rows > 0)?;
    let caches =
        [machine.cache_bytes[0] as i64 * 5 / 8, machine.cache_bytes[1] as i64 / (3 * threads)];
    let (strip, trips) =
        caches.into_iter().filter(|&cache| bytes >= 2 * cache).find_map(|cache| {
            let least = cache / 8 / row_bytes;
            let strip = if least >= 64 { least / 64 * 64 } else { least.max(1) };
            // A strip and what lags behind it stay in the cache, and the wedges take at most half of the rows.
            let room = (cache / row_bytes - strip).min(shortest / 2) - depth;
            let trips = (room / lag.max(1)).max(if lag == 0 && room >= 0 { i64::MAX } else { 0 });
            let trips = trips.min(*TRIPS.end()).min(repeat.trips.greatest(arrays));
            TRIPS.contains(&trips).then_some((strip, trips))
        })?;
    Some(Sweep {
        nests: nests.into_iter().map(|nest| nest.0).collect(),
        lag,
        trips,
        rows,
        strip,
        segments,
        unit,
    })
}

pub fn sweep(schedule: &mut Schedule, machine: &Machine) {
    let loops = schedule.constructs();
    let Schedule { groups, arrays, .. } = schedule;
    let uses = arrays.uses(groups.iter().flat_map(|group| &group.works));
    let is_map = |position: usize| groups[position].works[0].as_repeat().is_some_and(|x| x.is_map);
    let maps: Vec<_> = loops.iter().filter(|x| is_map(x.first)).copied().collect();
    // From the last, so that the positions of the others hold. A loop that is swept has no other inside it.
    let innermost =
        loops.iter().enumerate().filter(|&(at, own)| at == 0 || loops[at - 1].last < own.first);
    for (_, own) in innermost
        .rev()
        .filter(|(_, own)| !maps.iter().any(|map| map.first <= own.first && own.last <= map.last))
    {
        let works: Vec<_> =
            groups[own.first + 1..own.last].iter().flat_map(|group| &group.works).collect();
        let Some(repeat) = groups[own.first].works[0].as_repeat() else { continue };
        let Some(sweep) = plan(repeat, &works, (arrays, &uses), machine) else {
            continue;
        };
        let mut nests = sweep.nests.iter();
        let alone = |work: &Work| {
            let rows = work.control.is_none().then(|| nests.next()).flatten();
            let axis = rows.and_then(|rows| {
                let (iterator, rows) = (rows.iterator?, (sweep.strip + rows.step - 1) / rows.step);
                Some(BandAxis {
                    extent: work.nest.extents[iterator].clone(),
                    rows,
                    iterators: vec![iterator],
                })
            });
            Group { axes: axis.into_iter().collect(), ..Group::of(work.clone()) }
        };
        let body: Vec<_> = works.into_iter().map(alone).collect();
        groups.splice(own.first + 1..own.last, body);
        if let Some(Control::Repeat(repeat)) = &mut groups[own.first].works[0].control {
            repeat.sweep = Some(Rc::new(sweep));
        }
    }
}
