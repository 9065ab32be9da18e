//! Prices a chain of nests cut into bands of a given size, in cycles.
//!
//! The figures describe a typical server core and are constants, not measurements: where bands cut a
//! reduction they decide how it rounds, which must be the same on every machine and thread count.

use super::{Arrays, StorageId, Tiling, Work};
use crate::nest::{Form, Operator, Term, iterators_of};
use raddle_graph::Axes;
use raddle_kernel::Target;
use smallvec::SmallVec;

/// Bands are sized for this many threads, and for the square root of the work in units of
/// `THREAD_WORK` if that is more.
const THREADS: f64 = 4.0;
const MOST_THREADS: f64 = 64.0;
const THREAD_WORK: f64 = 500e3;
/// Starting the other threads and waiting for them.
const FORK: f64 = 4000.0;
/// Calling one nest on one band.
const CALL: f64 = 50.0;
/// The cycles of one gathered cell, and the instructions of a step of an arg-reduction.
const GATHER: f64 = 1.5;
const FOLD: u32 = 8;
/// How much of a band's work in cache can go on while its prefetches and streaming stores are still
/// under way. This is what makes short bands pay for arrays that are far away.
const OVERLAP: f64 = 800.0;
/// Each break in a walk through memory costs as much as more bytes would, while the prefetchers catch up and
/// then overshoot: this many, times the price of a byte.
const RUN_BYTES: f64 = 5000.0;
/// A buffer smaller than this is probably in some cache already.
pub const DISTANT_BYTES: usize = 8 << 20;
/// Cycles a byte, by how many other bytes were touched since it last was: L1, L2, L3 and memory.
const PRICES: [(f64, f64); 4] = [(16e3, 0.01), (256e3, 0.03), (2e6, 0.08), (32e6, 0.2)];

fn price(distance: f64) -> f64 {
    match PRICES.iter().position(|level| distance <= level.0) {
        Some(0) => PRICES[0].1,
        Some(level) => {
            let [(near, cheap), (far, dear)] = [PRICES[level - 1], PRICES[level]];
            cheap + (dear - cheap) * ((distance - near) / (far - near)).sqrt()
        }
        None => PRICES[PRICES.len() - 1].1,
    }
}

/// The extent of each of a nest's iterators within one band.
pub type Extents = SmallVec<f64, 8>;

/// How one access walks through memory.
struct Walk {
    storage: StorageId,
    element_bytes: f64,
    total_bytes: f64,
    /// The bytes touched since the buffer last was, when a chain first meets it.
    distance: f64,
    /// The iterators that it varies with and their strides in bytes, shortest first.
    strides: SmallVec<(usize, f64), 4>,
    is_reduced_output: bool,
}

impl Walk {
    /// The bytes that one band touches, and the number of separate runs that they lie in.
    fn touched(&self, extents: &[f64], whole: &[f64]) -> (f64, f64) {
        // Bands that gather from one array are taken to share its breaks out.
        let (mut run, mut runs, mut share) = (self.element_bytes, 1.0, 1.0);
        for &(iterator, stride) in &self.strides {
            share *= if stride.is_infinite() { extents[iterator] / whole[iterator] } else { 1.0 };
            match stride <= run.max(64.0) {
                true => run += stride * (extents[iterator] - 1.0),
                false => runs *= extents[iterator],
            }
        }
        let most = (self.total_bytes / run.max(64.0)).ceil();
        ((run * runs.min(most)).min(self.total_bytes), runs.min(most * share))
    }
}

/// What the cost model needs to know of a nest.
pub struct Profile {
    pub extents: Extents,
    reduced: Axes,
    cycles_per_point: f64,
    lanes: f64,
    is_vectorised: bool,
    walks: Vec<Walk>,
    pub tiling: Option<Tiling>,
}

impl Profile {
    /// `input_bytes` is the size of all the program's inputs, each of which was last read a call ago.
    pub fn new(work: &Work, arrays: &Arrays, target: &Target, input_bytes: f64) -> Profile {
        let nest = &work.nest;
        let dependencies = nest.body.dependencies();
        let walk = |(position, (access, _)): (usize, (&crate::nest::Access, bool))| {
            let element_bytes = arrays[access.array].dtype.bytes() as f64;
            let (address, storage) = (arrays.address(access), arrays.storage(access.array));
            let stride = |iterator| match address.coefficient(iterator) {
                stride if stride == 0 => f64::INFINITY,
                stride => stride.greatest(arrays).unsigned_abs() as f64 * element_bytes,
            };
            let mut strides: SmallVec<_, 4> =
                iterators_of(&access.index, &dependencies).iter().map(|x| (x, stride(x))).collect();
            strides.sort_by(|first, second| first.1.total_cmp(&second.1));
            let total_bytes = arrays.storages[storage.0].bytes as f64;
            let is_reduced_output = position >= nest.loads().count() + nest.stores.len();
            Walk {
                storage,
                element_bytes,
                total_bytes,
                distance: if storage.0 < arrays.inputs { input_bytes } else { total_bytes },
                strides,
                is_reduced_output,
            }
        };
        let walks: Vec<_> = nest.accesses().enumerate().map(walk).collect();
        let widest = nest
            .outputs()
            .map(|output| nest.body.dtype(output.value).bytes())
            .max()
            .unwrap_or(4)
            .max(4);
        let lanes = (target.vector_bytes / widest) as f64;
        let instructions: u32 = (0..nest.body.0.len()).map(|term| nest.body.cost(Term(term))).sum();
        let gathers = walks
            .iter()
            .filter(|walk| {
                walk.strides.iter().any(|x| x.1.is_infinite() && x.0 + 1 == nest.extents.len())
            })
            .count();
        let folds = nest
            .reductions
            .iter()
            .filter(|x| matches!(x.operator, Operator::Custom { .. }))
            .count();
        let instructions = instructions + FOLD * folds as u32;
        let tiling = Tiling::find(nest, arrays);
        let cycles_per_point = match nest.form {
            _ if tiling.is_some() => 0.5 / lanes,
            Form::Script(cycles) => cycles as f64 / lanes,
            Form::External(cycles) => cycles as f64,
            Form::Sort { .. } => 96.0 / lanes,
            _ if !nest.serial.is_empty() => 1.0 + f64::from(instructions) * 0.1,
            _ => {
                (0.5 + 0.4 * (f64::from(instructions) + walks.len() as f64)) / lanes
                    + GATHER * gathers as f64
            }
        };
        let extents =
            nest.extents.iter().map(|extent| extent.greatest(arrays).max(1) as f64).collect();
        Profile {
            extents,
            reduced: nest.reduced,
            cycles_per_point,
            lanes,
            is_vectorised: !matches!(nest.form, Form::External(_)),
            walks,
            tiling,
        }
    }

    /// The iterator that vectors are likely to lie along.
    pub fn innermost(&self) -> Option<usize> {
        let last = self.extents.len().checked_sub(1).filter(|_| self.is_vectorised);
        self.tiling.map(|tiling| tiling.column).or(last)
    }

    fn arithmetic(&self, extents: &[f64]) -> f64 {
        let points: f64 = extents.iter().product();
        let Some(tiling) = self.tiling else {
            let outputs: f64 = self.reduced.others(extents.len()).map(|x| extents[x]).product();
            let rows = points / extents.last().unwrap_or(&1.0);
            return points * self.cycles_per_point + rows * 2.0 + outputs.min(rows) * 4.0;
        };
        // Each operand is packed, or at least brought into L1, once for the band; a narrow tile costs as
        // much as a wider one; and every tile is stored.
        let [left, right] =
            tiling.varying.map(|axes| axes.iter().map(|x| extents[x]).product::<f64>());
        let columns = extents[tiling.column];
        let is_packed =
            self.walks.iter().any(|walk| walk.strides.first().is_some_and(|x| x.0 == tiling.row));
        let waste = (1.5 * self.lanes / columns).max(1.0);
        let outputs: f64 = self.reduced.others(extents.len()).map(|x| extents[x]).product();
        points * self.cycles_per_point * waste
            + (left * if is_packed { 4.0 } else { 1.0 } + 2.0 * right + outputs) / self.lanes
    }
}

/// The cycles that `bands` bands of a chain take, given each nest's extents within one band.
/// `stays_inside` says whether a buffer is touched by this chain alone.
pub fn chain_cost<'a>(
    chain: impl Iterator<Item = (&'a Profile, Extents)>,
    bands: f64,
    stays_inside: impl Fn(StorageId) -> bool,
) -> f64 {
    let (mut band, mut clock, mut afterwards) = (0.0f64, 0.0, 0.0);
    let (mut nests, mut rereads_distant) = (0, false);
    // For each buffer met, the clock after its latest use. The clock counts bytes.
    let mut met: SmallVec<(StorageId, f64), 32> = SmallVec::new();
    let mut first_uses: SmallVec<(&Walk, f64, f64), 32> = SmallVec::new();
    for (profile, extents) in chain {
        nests += 1;
        band += CALL + profile.arithmetic(&extents);
        let touched: SmallVec<_, 8> =
            profile.walks.iter().map(|walk| walk.touched(&extents, &profile.extents)).collect();
        let (start, own) = (clock, touched.iter().map(|(bytes, _)| bytes).sum::<f64>());
        clock += own;
        let is_cut = profile.reduced.iter().any(|x| extents[x] < profile.extents[x]);
        for (walk, (bytes, runs)) in profile.walks.iter().zip(touched) {
            if is_cut && walk.is_reduced_output {
                // Partial results go out to memory, and another pass combines them.
                let partials = bytes * bands;
                band += bytes * price(partials.max(2e6));
                afterwards += FORK / 4.0 + partials * price(partials.max(2e6)) * 2.0;
            }
            match met.iter_mut().rfind(|(storage, _)| *storage == walk.storage) {
                Some((_, latest)) if *latest > start => {}
                Some((_, latest)) => {
                    band += bytes * price(clock - std::mem::replace(latest, clock));
                    rereads_distant |=
                        walk.total_bytes >= DISTANT_BYTES as f64 && !stays_inside(walk.storage);
                }
                None => {
                    met.push((walk.storage, clock));
                    first_uses.push((walk, bytes, runs));
                }
            }
        }
    }
    let (in_cache, mut distant) = (band, 0.0);
    for (walk, bytes, runs) in first_uses {
        let outside = price(walk.distance.max(if bands > 1.0 { 1e6 } else { 0.0 }));
        // What many bands read alike comes from outside once, and then from the band before.
        let fresh = (THREADS * walk.total_bytes / (bytes * bands)).min(1.0);
        let again =
            price(if bytes < walk.total_bytes { clock.max(walk.total_bytes) } else { clock });
        // A single run goes on where that of the band before ended, unless an index chooses it.
        let is_gathered = walk.strides.last().is_some_and(|stride| stride.1.is_infinite());
        let breaks = if runs > 1.0 || is_gathered { runs } else { 0.0 };
        band += match stays_inside(walk.storage) {
            true => bytes * price(clock.min(4.0 * bytes)),
            false => {
                (bytes + breaks * RUN_BYTES * outside) * (fresh * outside + (1.0 - fresh) * again)
            }
        };
        if walk.total_bytes >= DISTANT_BYTES as f64 && !stays_inside(walk.storage) {
            distant += bytes * outside;
        }
    }
    if rereads_distant {
        band -= (in_cache - CALL * f64::from(nests)).min(distant).min(OVERLAP);
    }
    // Long work is cut finely enough for more threads. Whatever their number, the last band to finish
    // leaves the others idle for a while.
    let threads = (band * bands / THREAD_WORK).sqrt().clamp(THREADS, MOST_THREADS);
    if bands <= 1.0 {
        return band * threads / THREADS;
    }
    let turns = ((bands / THREADS).ceil() * THREADS).max(threads) + 0.15 * threads;
    FORK + band * turns / THREADS + afterwards
}

/// Whether a chain that costs `joined` should be preferred to its two parts. A small loss is accepted,
/// because a longer chain can go on to take in the nests that follow.
pub fn is_worth_joining(joined: f64, apart: f64) -> bool {
    joined <= apart * 1.01 + FORK / 8.0
}

/// Whether a chain of this cost on one thread is too short for a second to pay.
pub fn is_short(cost: f64) -> bool {
    cost < 2.0 * FORK
}

/// How many bands a chain of this cost can have, before starting them is much of its time.
pub fn most_bands(cost: f64) -> f64 {
    cost * THREADS / (4.0 * FORK)
}
