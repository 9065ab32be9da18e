//! The arrays of a schedule, and the buffers that they lie in.

use super::{Control, Repeat, Work};
use crate::nest::{Access, ArrayId, Expression, Nest, Store};
use raddle_base::{Affine, Atom, Bounds, DType, Lmad, Shape, Size};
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
