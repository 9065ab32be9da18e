//! Stages: nests made into functions.
//!
//! A stage is a nest over plain pointers, with everything particular to one use of it (which
//! buffers, which band, which offsets) moved into arguments. Equal stages, such as the same step of
//! each layer of a network, are emitted and compiled once.

use super::kernel::Kernel;
use super::scope::{Memory, Range, Scope, remainder};
use super::{Module, external, map, reduce, script, sort, strips, tile, widen};
use crate::nest::{Access, ArrayId, Form, Nest, Translation};
use crate::schedule::Tiling;
use raddle_base::{Affine, Atom, MAX_ELEMENTS, Size};
use raddle_graph::Axes;
use raddle_kernel::{ALIGNMENT, Builder, FunctionId, Op, Predicate, Value};
use std::cell::Cell;

/// Its function takes the pointers, then the variables, then a pointer to its workspace.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Stage {
    /// Each access has one index, in elements from its pointer.
    nest: Nest,
    pointers: Vec<Memory>,
    variables: Vec<Range>,
    is_hot: bool,
}

/// Memory that a stage may use while it runs.
pub struct Workspace {
    start: Value,
    bytes: Cell<usize>,
}

impl Workspace {
    pub fn reserve(&self, builder: &mut Builder, bytes: usize) -> Value {
        let offset = self.bytes.replace(self.bytes.get() + bytes.next_multiple_of(ALIGNMENT));
        let offset = builder.index(offset as i64);
        builder.add(self.start, offset)
    }
}

/// Calls the stage for `nest`, whose accesses are addresses from `scope`'s pointers, and gives the
/// bytes that it uses from `workspace` on.
pub fn call(builder: &mut Builder, scope: &Scope, nest: &Nest, workspace: Value) -> usize {
    let wide = widen::widened(nest, scope);
    let nest = wide.as_ref().unwrap_or(nest);
    let (iterators, extents) = coalesce(nest, scope);
    let mut normaliser = Normaliser { scope, iterators, slots: Vec::new(), atoms: Vec::new() };
    let mut normal = nest.translated(&mut normaliser);
    let renumber =
        |axes: Axes| axes.iter().filter_map(|x| normaliser.iterators[x].as_variable()).collect();
    (normal.reduced, normal.serial) = (renumber(nest.reduced), renumber(nest.serial));
    normal.extents = extents.iter().map(|extent| normaliser.size(extent)).collect();

    let Normaliser { slots, atoms, .. } = normaliser;
    let memory = |(array, offset): &(ArrayId, Size)| {
        let memory = scope.pointer(*array).1;
        let vector = Size::from(scope.target().vector_bytes / memory.dtype.bytes());
        let first = slots.iter().position(|slot| scope.pointer(slot.0).1.buffer == memory.buffer);
        let is_aligned = memory.is_aligned && offset.divide_exactly(&vector).is_some();
        let is_aligning = scope.is_hot
            && nest.reductions.is_empty()
            && nest.stores.first().is_some_and(|x| x.target.array == *array);
        let skew = memory
            .skew
            .filter(|_| is_aligning)
            .and_then(|skew| remainder(&(offset + skew), &vector));
        Memory { buffer: first.unwrap_or(0), is_aligned, skew, ..memory }
    };
    let (values, variables): (Vec<_>, _) = atoms.iter().map(|&atom| scope.definition(atom)).unzip();
    let stage = Stage {
        nest: normal,
        pointers: slots.iter().map(memory).collect(),
        variables,
        is_hot: scope.is_hot,
    };
    let (function, bytes) = function(scope.module, stage);
    let pointers = slots.iter().map(|(array, offset)| scope.advance(builder, *array, offset));
    let arguments = pointers.chain(values).chain([workspace]).collect();
    builder.call(function, arguments, None);
    bytes
}

/// Drops the iterators of extent 1, and joins each pair that always moves as the digits of one
/// number. Gives what stands for each old iterator, and the new extents.
pub fn coalesce(nest: &Nest, scope: &Scope) -> (Vec<Affine>, Vec<Size>) {
    let mut extents: Vec<_> =
        nest.extents.iter().map(|x| Some(x.clone()).filter(|x| *x != 1)).collect();
    let pairs = || {
        (0..nest.extents.len())
            .rev()
            .flat_map(|inner| (0..nest.extents.len()).rev().map(move |outer| (outer, inner)))
    };
    for (outer, inner) in pairs().chain(pairs()) {
        let (Some(rows), Some(length)) = (&extents[outer], &extents[inner]) else { continue };
        if outer != inner
            && nest.reduced.contains(outer) == nest.reduced.contains(inner)
            && !nest.serial.contains(outer)
            && !nest.serial.contains(inner)
            && (rows * length).greatest(scope) <= MAX_ELEMENTS
            && nest.affines().all(|x| x.coefficient(outer) == x.coefficient(inner) * length)
        {
            (extents[inner], extents[outer]) = (Some(rows * length), None);
        }
    }
    let mut kept = Vec::new();
    let iterator = |extent: Option<Size>| {
        let position = kept.len();
        extent
            .map(|extent| kept.push(extent))
            .map_or_else(Affine::default, |()| Affine::variable(position))
    };
    (extents.into_iter().map(iterator).collect(), kept)
}

struct Normaliser<'a> {
    scope: &'a Scope<'a>,
    iterators: Vec<Affine>,
    /// The stage's pointers: each is one of the scope's, moved on by an offset.
    slots: Vec<(ArrayId, Size)>,
    /// The stage's variables.
    atoms: Vec<Atom>,
}

impl Normaliser<'_> {
    fn size(&mut self, size: &Size) -> Size {
        size.substitute(&mut |atom| {
            let position =
                self.atoms.iter().position(|&other| other == atom).unwrap_or_else(|| {
                    self.atoms.push(atom);
                    self.atoms.len() - 1
                });
            Atom { id: position as u32, scope: 0 }.into()
        })
    }
}

impl Translation for Normaliser<'_> {
    fn iterator(&mut self, iterator: usize) -> Affine {
        self.iterators[iterator].clone()
    }

    fn access(&mut self, Access { array, mut index }: Access) -> Access {
        let address = &mut index[0];
        let same = |other: ArrayId| self.scope.pointer(other) == self.scope.pointer(array);
        let near =
            self.slots.iter().position(|x| same(x.0) && (&address.offset - &x.1).known().is_some());
        let slot = near.unwrap_or_else(|| {
            self.slots.push((array, address.offset.clone()));
            self.slots.len() - 1
        });
        address.offset = &address.offset - &self.slots[slot].1;
        Access { array: ArrayId(slot), index: vec![self.index(index.remove(0))] }
    }

    fn index(&mut self, value: Affine) -> Affine {
        value.map_sizes(&mut |size| self.size(size))
    }
}

/// The function for `stage`, and the bytes of workspace that it needs.
fn function(module: &Module, stage: Stage) -> (FunctionId, usize) {
    if let Some(&known) = module.stages.borrow().get(&stage) {
        return known;
    }
    let (mut builder, scope, nest) =
        (Builder::default(), Scope::new(module, stage.is_hot), &stage.nest);
    for (position, &memory) in stage.pointers.iter().enumerate() {
        scope.add_pointer(builder.argument(position), memory);
    }
    for (id, range) in stage.variables.iter().enumerate() {
        let value = builder.argument(stage.pointers.len() + id);
        scope.define(Atom { id: id as u32, scope: 0 }, value, range.clone());
    }
    let workspace = Workspace {
        start: builder.argument(stage.pointers.len() + stage.variables.len()),
        bytes: 0.into(),
    };
    // Loads are moved out of loops, which is safe only if the loops run.
    for iterator in
        nest.reduced.others(nest.extents.len()).filter(|&x| nest.extents[x].least(&scope) <= 0)
    {
        let (extent, zero) = (scope.value(&mut builder, &nest.extents[iterator]), builder.index(0));
        let is_empty = builder.compare(Predicate::LessEqual, extent, zero);
        builder.effect(Op::ReturnIf(is_empty));
    }
    match Tiling::find(nest, &scope) {
        Some(tiling) => tile::emit(&mut builder, &scope, nest, tiling, &workspace),
        None if matches!(nest.form, Form::External(_)) => {
            external::emit(&mut builder, &Kernel::new(&scope, nest, None))
        }
        None if matches!(nest.form, Form::Script(_)) => script::emit(
            &mut builder,
            &Kernel::new(&scope, nest, (!nest.extents.is_empty()).then_some(0)),
        ),
        None if matches!(nest.form, Form::Sort { .. }) => {
            sort::emit(&mut builder, &Kernel::new(&scope, nest, Some(nest.extents.len() - 1)))
        }
        None if nest.reductions.is_empty() => {
            let kernel = Kernel::vectorised(&scope, nest);
            match strips::prepared(&kernel) {
                Some(prepared) => strips::emit(&mut builder, &kernel, &prepared, &workspace),
                None => map::emit(&mut builder, &kernel),
            }
        }
        None => reduce::emit(&mut builder, &Kernel::vectorised(&scope, nest), &workspace),
    }
    let emitted = (module.add(builder.finish()), workspace.bytes.get());
    module.stages.borrow_mut().insert(stage, emitted);
    emitted
}
