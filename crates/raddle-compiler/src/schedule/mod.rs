//! The schedule: nests in order, the arrays that they touch, and the passes that regroup them.

mod bands;
mod coarsen;
mod cost;
mod in_place;
mod merge;
mod order;
mod partials;
mod prefetch;
mod print;
mod tiling;
mod verify;

pub use bands::{band, band_key};
pub use coarsen::coarsen;
pub use in_place::update_in_place;
pub use merge::merge;
pub use prefetch::prefetch;
pub use tiling::Tiling;
pub use verify::verify;

use crate::nest::{Access, ArrayId, Nest};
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
}

/// A dense, row-major array. Several may share a buffer.
#[derive(Clone)]
pub struct Array {
    pub dtype: DType,
    pub shape: Shape,
    pub storage: StorageId,
}

/// A nest, and what the scheduler knows about it.
#[derive(Clone)]
pub struct Work {
    pub nest: Nest,
    /// Scalars that must be computed, and their checks passed, before it starts: its atoms, and the
    /// latest requirement before it.
    pub guards: Vec<ArrayId>,
    /// Set if all that it does is carry part of this array over to the result of an update.
    pub carries: Option<ArrayId>,
    /// The operations that went into it.
    pub origins: Vec<(Source, String)>,
}

/// One direction in which a group is cut.
#[derive(Clone)]
pub struct BandAxis {
    pub extent: Size,
    /// The rows in each band but the last or, if the extent is a run-time value, the most.
    pub rows: i64,
    /// The iterator that it is in each of the group's nests.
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

    fn take_works(&mut self) -> Vec<Work> {
        self.groups.drain(..).flat_map(|group| group.works).collect()
    }
}

impl Arrays {
    /// An array in a new buffer.
    pub fn allocate(&mut self, dtype: DType, shape: &[Size]) -> ArrayId {
        let bytes = self.capacity(shape) * dtype.bytes();
        self.storages.push(Storage { bytes, writable: true, pinned: false });
        self.alias(StorageId(self.storages.len() - 1), dtype, shape)
    }

    /// An array in an existing buffer.
    pub fn alias(&mut self, storage: StorageId, dtype: DType, shape: &[Size]) -> ArrayId {
        self.arrays.push(Array { dtype, shape: shape.into(), storage });
        ArrayId(self.arrays.len() - 1)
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

    /// The atoms that `nest` and its arrays' shapes mention, possibly more than once.
    pub fn atoms_of<'a>(&'a self, nest: &'a Nest) -> impl Iterator<Item = Atom> + 'a {
        let shapes = nest.accesses().flat_map(|(access, _)| &self[access.array].shape);
        nest.sizes().chain(shapes).flat_map(Size::atoms)
    }

    /// The buffers that `work` touches, with whether it writes them.
    pub fn effects<'a>(&'a self, work: &'a Work) -> impl Iterator<Item = (StorageId, bool)> + 'a {
        let guards = work.guards.iter().map(|&guard| (self.storage(guard), false));
        guards.chain(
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
