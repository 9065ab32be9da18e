//! The schedule: nests in order, the arrays that they touch, and the passes that regroup them.

mod bands;
mod coarsen;
mod columns;
mod cost;
pub mod gpu;
mod merge;
mod order;
pub mod overlap;
mod partials;
mod prefetch;
mod pressure;
mod print;
mod relayout;
pub mod sharing;
mod sweep;
mod tiling;
mod unroll;
mod verify;

pub use bands::band;
pub use coarsen::coarsen;
pub use columns::copy_columns;
pub use merge::merge;
pub use prefetch::prefetch;
pub use pressure::relieve_pressure;
pub use relayout::relayout;
pub use sweep::{Sweep, sweep};
pub use tiling::Tiling;
pub use unroll::unroll;
pub use verify::verify;

use crate::nest::{Access, ArrayId, Expression, Nest, Store};
use raddle_base::{Affine, Atom, Bounds, CheckMessage, DType, Lmad, Shape, Size, Source};
use rustc_hash::FxHashMap;

/// A buffer's position in its schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StorageId(pub usize);

/// A buffer. The first ones are the program's inputs, in order.
#[derive(Clone)]
pub struct Storage {
    /// Enough for any run-time size.
    pub bytes: usize,
    /// Whether the program may write it: false only for an input that is not donated.
    pub writable: bool,
    /// Whether it must be written even if no nest loads it.
    pub pinned: bool,
    /// Whether it holds a scalar that steers or guards, and so must stay where it is.
    pub is_fixed: bool,
    /// The array that fills it.
    pub owner: ArrayId,
}

/// A dense, row-major array. Several may share a buffer.
#[derive(Clone)]
pub struct Array {
    pub dtype: DType,
    pub shape: Shape,
    pub storage: StorageId,
    /// The array that it is only another shape of, or else itself.
    pub original: ArrayId,
}

/// A step that is no nest. Nothing moves across one.
#[derive(Clone)]
pub enum Control {
    /// Runs the steps up to its `End` once for each index, and while `goes_on` holds.
    Repeat(Repeat),
    /// Runs the arm that this scalar picks. Each arm but the last ends with `Otherwise`.
    Choose(ArrayId),
    Otherwise,
    /// Does nothing else.
    Fence,
    End,
    /// Exchanges the memory of two buffers.
    Swap([ArrayId; 2]),
}

/// The head of a loop.
#[derive(Clone)]
pub struct Repeat {
    pub trips: Size,
    pub reverse: bool,
    /// The scalar that holds the index, and the atom that stands for it.
    pub index: ArrayId,
    pub atom: Atom,
    pub goes_on: Option<ArrayId>,
    /// Whether its trips were written as independent ones.
    pub is_map: bool,
    /// If this is set, its steps run in another order than they are written in, and share no memory.
    pub sweep: Option<std::rc::Rc<Sweep>>,
}

/// Why a nest that only copies is there.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// It is not there at all: its target has taken its source's buffer over. Only the checker sees these.
    Elided,
    /// It lays an array out to suit its readers.
    Packs,
    /// It hands a result of a loop's body or of an arm over to where the next reader finds it.
    Moves,
    /// It saves a few cells that are about to be overwritten.
    SetsAside,
}

/// A nest, and what the scheduler knows about it.
#[derive(Clone, Default)]
pub struct Work {
    pub nest: Nest,
    /// Scalars that must be computed, and their checks passed, before it starts: its atoms, and the
    /// latest requirement before it. The end of a loop has its carries here.
    pub guards: Vec<ArrayId>,
    pub purpose: Option<Purpose>,
    /// If it only copies, what forbids doing without it.
    pub hindrance: Option<String>,
    /// If this is set, the nest is empty.
    pub control: Option<Control>,
    /// If this is set, a GPU's library does the nest's work, on these arrays.
    pub product: Option<Box<(raddle_kernel::gpu::Product, [ArrayId; 3])>>,
    /// The operations that went into it.
    pub origins: Vec<(Source, String)>,
}

impl Work {
    /// The user's line, for messages.
    pub fn line(&self) -> String {
        self.origins.last().map_or_else(|| "an unknown line".into(), |origin| origin.0.to_string())
    }

    /// Its origins, for a step that is added on its behalf.
    pub fn last_origin(&self) -> Vec<(Source, String)> {
        self.origins.last().cloned().into_iter().collect()
    }

    /// The loop that it is the head of, if any.
    pub fn as_repeat(&self) -> Option<&Repeat> {
        if let Some(Control::Repeat(repeat)) = &self.control { Some(repeat) } else { None }
    }

    /// The arrays whose buffers it exchanges, if it does.
    pub fn as_swap(&self) -> Option<[ArrayId; 2]> {
        if let Some(Control::Swap(pair)) = self.control { Some(pair) } else { None }
    }

    /// Whether all that comes before it must stay before, and all after it after.
    pub fn is_barrier(&self) -> bool {
        self.control.is_some() || !self.nest.script.is_empty() && self.nest.has_checks()
    }
}

/// The loops and branches among some steps, as the positions of their first and last steps. Inner ones
/// come before those around them.
pub fn constructs<'a>(steps: impl Iterator<Item = &'a Work>) -> Vec<Construct> {
    let (mut open, mut found) = (Vec::new(), Vec::new());
    for (position, work) in steps.enumerate() {
        match work.control {
            Some(Control::Repeat(_)) => open.push((position, true)),
            Some(Control::Choose(_)) => open.push((position, false)),
            Some(Control::End) => {
                found.extend(open.pop().map(|(first, repeats)| Construct {
                    first,
                    last: position,
                    repeats,
                }));
            }
            _ => {}
        }
    }
    found
}

/// For each of `steps` positions, the loops among `constructs` that are around it, innermost first.
pub fn loops_around(constructs: Vec<Construct>, steps: usize) -> Vec<Vec<Construct>> {
    let mut around = vec![Vec::new(); steps];
    for repeat in constructs.into_iter().filter(|construct| construct.repeats) {
        around[repeat.first..=repeat.last].iter_mut().for_each(|loops| loops.push(repeat));
    }
    around
}

/// A loop or a branch.
#[derive(Clone, Copy)]
pub struct Construct {
    pub first: usize,
    pub last: usize,
    pub repeats: bool,
}

/// One direction in which a group is cut.
#[derive(Clone)]
pub struct BandAxis {
    pub extent: Size,
    /// The rows in each band but the last or, if the extent is a run-time value, the most.
    pub rows: i64,
    /// The iterator that it is in each of the group's nests. One with a greater extent has a *halo*: each band
    /// runs that many rows into the next, for the stencils that follow.
    pub iterators: Vec<usize>,
}

impl BandAxis {
    /// The number of bands. It is fixed: if the extent turns out shorter, so do they.
    pub fn bands(&self, bounds: &impl Bounds) -> i64 {
        (self.extent.greatest(bounds) + self.rows - 1) / self.rows
    }
}

/// Nests that run one after another on each band. Bands are independent, and may run at once.
#[derive(Clone)]
pub struct Group {
    pub works: Vec<Work>,
    /// Empty if there is one band.
    pub axes: Vec<BandAxis>,
    /// Arrays of partial results, with the band axes whose numbers index their leading axes.
    pub partials: Vec<(ArrayId, Vec<usize>)>,
}

impl Group {
    pub fn of(work: Work) -> Group {
        Group { works: vec![work], axes: Vec::new(), partials: Vec::new() }
    }
}

/// The buffers and arrays of a program.
#[derive(Clone, Default)]
pub struct Arrays {
    pub storages: Vec<Storage>,
    pub arrays: Vec<Array>,
    pub inputs: usize,
    pub results: Vec<ArrayId>,
    /// Each atom's bounds, and the scalar that holds its value.
    pub atoms: FxHashMap<Atom, (Size, Size, ArrayId)>,
    /// Two sums, one of which an atom equals. An atom in those that is not in `atoms` stands for any integer.
    pub alternatives: FxHashMap<Atom, [Size; 2]>,
}

/// A program between the graph and the kernel IR.
#[derive(Clone)]
pub struct Schedule {
    pub arrays: Arrays,
    /// One for each nest, until they are banded.
    pub groups: Vec<Group>,
    pub checks: Vec<CheckMessage>,
    pub externals: Vec<raddle_kernel::External>,
}

impl Schedule {
    pub fn works(&self) -> impl DoubleEndedIterator<Item = &Work> {
        self.groups.iter().flat_map(|group| &group.works)
    }

    /// See [`constructs`]. The positions are those of groups.
    pub fn constructs(&self) -> Vec<Construct> {
        constructs(self.groups.iter().map(|group| &group.works[0]))
    }

    /// The loop that starts at the group at `position`, if any.
    pub fn repeat_at(&self, position: usize) -> Option<&Repeat> {
        self.groups[position].works[0].as_repeat()
    }

    pub fn take_works(&mut self) -> Vec<Work> {
        self.groups.drain(..).flat_map(|group| group.works).collect()
    }
}

impl Arrays {
    /// An array in a new buffer.
    pub fn allocate(&mut self, dtype: DType, shape: &[Size]) -> ArrayId {
        let (bytes, owner) =
            (self.capacity(shape).saturating_mul(dtype.bytes()), ArrayId(self.arrays.len()));
        self.storages.push(Storage {
            bytes,
            writable: true,
            pinned: false,
            is_fixed: false,
            owner,
        });
        self.alias(StorageId(self.storages.len() - 1), dtype, shape)
    }

    /// An array in an existing buffer.
    pub fn alias(&mut self, storage: StorageId, dtype: DType, shape: &[Size]) -> ArrayId {
        let original = ArrayId(self.arrays.len());
        self.arrays.push(Array { dtype, shape: shape.into(), storage, original });
        original
    }

    /// The most elements that `shape` can have.
    pub fn capacity(&self, shape: &[Size]) -> usize {
        shape
            .iter()
            .fold(1, |count, extent| count.saturating_mul(extent.greatest(self).max(0) as usize))
    }

    pub fn storage(&self, array: ArrayId) -> StorageId {
        self[array].storage
    }

    /// The access of each cell of `array`, over its own shape.
    pub fn whole(&self, array: ArrayId) -> Access {
        Access { array, index: Affine::identity(self[array].shape.len()) }
    }

    /// The position in its buffer of the element that `access` touches.
    pub fn address(&self, access: &Access) -> Affine {
        Lmad::dense(&self[access.array].shape).address(&access.index)
    }

    /// For each buffer, whether a result lives in it.
    pub fn holds_result(&self) -> Vec<bool> {
        let mut holds = vec![false; self.storages.len()];
        self.results.iter().for_each(|&result| holds[self.storage(result).0] = true);
        holds
    }

    /// For each buffer, how many accesses it has in `works`, and one more if the caller sees it.
    pub fn uses<'a>(&self, works: impl Iterator<Item = &'a Work>) -> Vec<usize> {
        let seen = self.holds_result().into_iter().enumerate();
        let mut uses: Vec<_> =
            seen.map(|(storage, holds)| usize::from(holds || storage < self.inputs)).collect();
        for work in works {
            self.effects(work).for_each(|(storage, _)| uses[storage.0] += 1);
        }
        uses
    }

    /// The atoms that `nest` and its arrays' shapes mention, possibly more than once.
    pub fn atoms_of<'a>(&'a self, nest: &'a Nest) -> impl Iterator<Item = Atom> + 'a {
        let shapes = nest.accesses().flat_map(|(access, _)| &self[access.array].shape);
        nest.sizes().chain(shapes).flat_map(Size::atoms)
    }

    /// The scalars that hold `atoms`, each once.
    pub fn guards(&self, atoms: impl Iterator<Item = Atom>) -> Vec<ArrayId> {
        let mut guards: Vec<_> = atoms.map(|atom| self.atoms[&atom].2).collect();
        guards.sort_unstable_by_key(|guard| guard.0);
        guards.dedup();
        guards
    }

    /// Whether the size of a buffer is known only at run time.
    pub fn is_elastic(&self, storage: StorageId) -> bool {
        self[self.storages[storage.0].owner].shape.iter().any(|extent| extent.known().is_none())
    }

    /// A nest that copies all of `source` to `target`, which has its shape.
    pub fn copy(&self, target: ArrayId, source: ArrayId) -> Work {
        let (mut nest, Array { dtype, shape, .. }) = (Nest::default(), &self[source]);
        let index = nest.add_iterators(shape);
        let value =
            nest.body.add(Expression::Load(Access { array: source, index: index.clone() }), *dtype);
        nest.stores.push(Store { target: Access { array: target, index }, value });
        Work { guards: self.guards(self.atoms_of(&nest)), nest, ..Work::default() }
    }

    /// The buffers that `work` touches, with whether it writes them.
    pub fn effects<'a>(&'a self, work: &'a Work) -> impl Iterator<Item = (StorageId, bool)> + 'a {
        let guards = work.guards.iter().map(|&guard| (self.storage(guard), false));
        let controlled = match &work.control {
            Some(Control::Repeat(Repeat { index, .. })) => std::slice::from_ref(index),
            Some(Control::Swap(pair)) => pair,
            _ => &[],
        };
        guards.chain(controlled.iter().map(|&array| (self.storage(array), true))).chain(
            work.nest.accesses().map(|(access, writes)| (self.storage(access.array), writes)),
        )
    }

    /// Moves every array to the buffer that `home` gives for its own.
    pub fn relocate(&mut self, home: impl Fn(StorageId) -> StorageId) {
        self.arrays.iter_mut().for_each(|array| array.storage = home(array.storage));
    }
}

impl std::ops::Index<ArrayId> for Arrays {
    type Output = Array;

    fn index(&self, array: ArrayId) -> &Array {
        &self.arrays[array.0]
    }
}

impl Bounds for Arrays {
    fn bounds(&self, atom: Atom) -> (Size, Size) {
        let (lower, upper, _) = &self.atoms[&atom];
        (lower.clone(), upper.clone())
    }
}
