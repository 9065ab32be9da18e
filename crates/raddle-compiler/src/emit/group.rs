//! One group: its bands, and its nests turned from arrays and indices into pointers and addresses.

use super::control::Entry;
use super::grid::{Grid, Piece, Side};
use super::scope::{Memory, Range, Scope};
use super::trips::{request, return_on_failure, task_number};
use super::{Module, stage};
use crate::nest::{Access, ArrayId, Form, Nest, Term, Translation};
use crate::plan::{Home, Plan, band_shape};
use crate::schedule::{Arrays, BandAxis, Group, Schedule, StorageId};
use raddle_base::{Affine, Atom, Lmad, Size};
use raddle_kernel::{Binary, Builder, Op, Predicate, Service, Value, Values};
use rustc_hash::FxHashMap;

/// A nest that runs this many points in a call is worth unrolling, though that takes longer to compile.
const HOT_POINTS: usize = 64 << 10;
/// Fewer scalar operations than this are done before a second thread would have joined in.
const FEWEST_SHARED_STEPS: i64 = 48 << 10;

/// Adds the group at `position` to the entry, and gives the scratch that it needs.
pub fn emit(entry: &mut Builder, whole: &Entry, position: usize) -> usize {
    let Entry { module, schedule, plan, .. } = *whole;
    let (group, arrays) = (&schedule.groups[position], &schedule.arrays);
    whole.reserve(entry, std::slice::from_ref(group));
    let (mut shared, band) =
        (Shared::of(entry, whole, std::slice::from_ref(group)), Band::new(whole, position));
    let bands = entry.index(group.axes.iter().map(|axis| axis.bands(arrays)).product());
    let scratch_bytes = if group.axes.is_empty() || whole.is_in_task {
        let (zero, mut scratch_bytes) =
            (entry.index(0), if whole.is_in_task { plan.private_bytes } else { 0 });
        let scratch = Entry::in_scratch(entry, scratch_bytes);
        entry.for_loop((zero, bands, 1), &[], |entry, number, _| {
            scratch_bytes += band.emit(entry, module, &shared, [number, scratch]);
            Values::new()
        });
        if shared.buffers.iter().any(|buffer| band.streams(buffer.0)) {
            entry.effect(Op::Fence);
        }
        scratch_bytes
    } else {
        let (mut task, tasks) = (Builder::default(), band.tasks(entry, module, &shared, bands));
        let arguments = shared.pass_to(&mut task);
        let place = [task_number(&mut task), Entry::in_scratch(&mut task, 0)];
        let scratch_bytes = band.emit(&mut task, module, &shared, place);
        entry.call(module.add(task.finish()), arguments, Some(tasks));
        scratch_bytes
    };
    if group.works.iter().any(|work| work.nest.has_checks()) {
        return_on_failure(entry);
    }
    scratch_bytes
}

/// What all bands of a group are given.
#[derive(Clone, Default)]
pub struct Shared {
    pub buffers: Vec<(StorageId, Value)>,
    pub atoms: Vec<(Atom, Value)>,
}

impl Shared {
    pub fn of(entry: &mut Builder, whole: &Entry, groups: &[Group]) -> Shared {
        let (mut shared, arrays) = (Shared::default(), &whole.schedule.arrays);
        for work in groups.iter().flat_map(|group| &group.works) {
            let touched = work
                .nest
                .accesses()
                .map(|(access, _)| access.array)
                .chain(work.as_swap().into_iter().flatten());
            for storage in touched.map(|array| arrays.storage(array)) {
                if !shared.buffers.iter().any(|buffer| buffer.0 == storage) {
                    shared
                        .buffers
                        .extend(whole.address(entry, storage).map(|address| (storage, address)));
                }
            }
            for atom in arrays.atoms_of(&work.nest) {
                if !shared.atoms.iter().any(|known| known.0 == atom) {
                    shared.atoms.push((atom, whole.scalar(entry, arrays.atoms[&atom].2)));
                }
            }
        }
        shared
    }

    /// Makes these the first arguments of `task`, and gives what to call that with.
    pub fn pass_to(&mut self, task: &mut Builder) -> Vec<Value> {
        let values = self
            .buffers
            .iter_mut()
            .map(|x| &mut x.1)
            .chain(self.atoms.iter_mut().map(|x| &mut x.1));
        values.enumerate().map(|(at, value)| std::mem::replace(value, task.argument(at))).collect()
    }
}

pub struct Band<'a> {
    group: &'a Group,
    arrays: &'a Arrays,
    plan: &'a Plan,
    /// The scratch that the group's buffers take. The stages' workspace follows it.
    private_bytes: usize,
    /// How often the group runs in a call, at most.
    runs: usize,
    pub streamed_bytes: usize,
}

impl<'a> Band<'a> {
    pub fn new(whole: &Entry<'a>, position: usize) -> Band<'a> {
        let Entry { module, schedule: Schedule { groups, arrays, .. }, plan, runs, .. } = *whole;
        let streamed_bytes = module.machine.streamed_bytes();
        Band {
            group: &groups[position],
            arrays,
            plan,
            private_bytes: plan.scratch_bytes[position],
            runs,
            streamed_bytes,
        }
    }

    /// Whether a shared buffer is so large that the group's stores to it should bypass the caches.
    fn streams(&self, storage: StorageId) -> bool {
        let mut effects = self.group.works.iter().flat_map(|work| self.arrays.effects(work));
        let bytes = |work: &crate::schedule::Work| {
            let own =
                work.nest.outputs().filter(|x| self.arrays.storage(x.target.array) == storage);
            let points = Size::product(&work.nest.extents).least(self.arrays).max(0) as usize;
            own.map(|x| points.saturating_mul(self.arrays[x.target.array].dtype.bytes()))
                .max()
                .unwrap_or(0)
        };
        self.arrays.storages[storage.0].bytes >= self.streamed_bytes
            && self.group.works.iter().any(|work| bytes(work) >= self.streamed_bytes / 2)
            && effects.all(|effect| effect != (storage, false))
    }

    /// The count of `bands`, negated if run-time extents leave too little work to share. The bands are the same
    /// either way.
    fn tasks(
        &self,
        builder: &mut Builder,
        module: &Module,
        shared: &Shared,
        bands: Value,
    ) -> Value {
        let Group { works, axes, .. } = self.group;
        if axes.iter().all(|axis| axis.extent.known().is_some())
            || works.iter().any(|work| work.nest.form != Form::Plain)
        {
            return bands;
        }
        let steps = works.iter().fold(Size::ZERO, |sum, work| {
            let body = &work.nest.body;
            let each: u32 = (0..body.0.len()).map(|term| body.cost(Term(term)).max(1)).sum();
            sum + Size::product(&work.nest.extents) * i64::from(each + 1)
        });
        let steps = self.scope(module, shared, false).value(builder, &steps);
        let [zero, fewest] = [0, FEWEST_SHARED_STEPS].map(|x| builder.index(x));
        let is_short = builder.compare(Predicate::LessUnsigned, steps, fewest);
        let unshared = builder.subtract(zero, bands);
        builder.select(is_short, unshared, bands)
    }

    fn scope<'m>(&self, module: &'m Module, shared: &Shared, is_hot: bool) -> Scope<'m> {
        let scope = Scope::new(module, is_hot);
        for &(atom, value) in &shared.atoms {
            let size = Size::from(atom);
            let (least, greatest) = (size.least(self.arrays), size.greatest(self.arrays));
            scope.define(atom, value, Range::between(least, greatest));
        }
        scope
    }

    /// Emits the band whose number is `task`, and gives the bytes that it needs from `scratch` on.
    fn emit(
        &self,
        builder: &mut Builder,
        module: &Module,
        shared: &Shared,
        [task, scratch]: [Value; 2],
    ) -> usize {
        let side = |axis: &BandAxis| Side {
            fixed_count: Some(axis.bands(self.arrays)),
            ..Side::new(0, &axis.extent, axis.rows)
        };
        let grid = Grid(self.group.axes.iter().map(side).collect());
        self.emit_part(builder, module, (shared, scratch), |builder, scope| {
            grid.cell(builder, scope, task)
        })
    }

    /// As [`Band::emit`], on the `pieces` of the group's axes.
    pub fn emit_part(
        &self,
        builder: &mut Builder,
        module: &Module,
        (shared, scratch): (&Shared, Value),
        pieces: impl FnOnce(&mut Builder, &Scope) -> Vec<Piece>,
    ) -> usize {
        let (group, arrays) = (self.group, self.arrays);
        let is_hot = group.works.iter().any(|work| {
            let each =
                if let Form::Script(cycles) = work.nest.form { cycles as usize / 16 } else { 1 };
            arrays.capacity(&work.nest.extents).saturating_mul(each).saturating_mul(self.runs)
                >= HOT_POINTS
        });
        let scope = self.scope(module, shared, is_hot);
        let pieces = pieces(builder, &scope);
        let mut pointers = FxHashMap::default();
        for (access, _) in group.works.iter().flat_map(|work| work.nest.accesses()) {
            let (storage, dtype) = (arrays.storage(access.array), arrays[access.array].dtype);
            pointers.entry(access.array).or_insert_with(|| {
                let (value, is_shared) = match self.plan.homes[storage.0] {
                    Home::Scratch(offset) => {
                        (builder.binary_with(Binary::Add, scratch, offset as i64), false)
                    }
                    _ => (
                        shared.buffers.iter().find(|x| x.0 == storage).expect("it is passed in").1,
                        true,
                    ),
                };
                let streams = is_shared && self.streams(storage);
                scope.add_pointer(
                    value,
                    Memory {
                        dtype,
                        buffer: storage.0,
                        streams,
                        is_aligned: streams,
                        skew: Some(0),
                        is_near: !is_shared,
                        changes: false,
                    },
                )
            });
        }

        let workspace = builder.binary_with(Binary::Add, scratch, self.private_bytes as i64);
        let call = |(position, work): (usize, &crate::schedule::Work)| {
            let placement = Placement {
                group,
                arrays,
                plan: self.plan,
                position,
                pieces: &pieces,
                pointers: &pointers,
            };
            let nest = placement.apply(&work.nest);
            let Some(number) = module.next_timed.get() else {
                return stage::call(builder, &scope, &nest, workspace);
            };
            module.next_timed.set(Some(number + 1));
            let [start, number] = [-1, number].map(|x| builder.index(x));
            let place = pieces.iter().fold(Size::ZERO, |sum, x| sum + &x.number + &x.origin);
            let [points, place] =
                [Size::product(&nest.extents), place].map(|x| scope.value(builder, &x));
            request(builder, Service::Time, &[start, points, place]);
            let bytes = stage::call(builder, &scope, &nest, workspace);
            request(builder, Service::Time, &[number, points, place]);
            bytes
        };
        self.private_bytes + group.works.iter().enumerate().map(call).max().unwrap_or(0)
    }
}

/// Moves the nest at `position` to its band, and applies its arrays' layouts.
pub struct Placement<'a> {
    pub group: &'a Group,
    pub arrays: &'a Arrays,
    pub plan: &'a Plan,
    pub position: usize,
    pub pieces: &'a [Piece],
    pub pointers: &'a FxHashMap<ArrayId, ArrayId>,
}

impl Placement<'_> {
    pub fn apply(mut self, nest: &Nest) -> Nest {
        let mut nest = nest.translated(&mut self);
        for (axis, piece) in self.group.axes.iter().zip(self.pieces) {
            let extent = &mut nest.extents[axis.iterators[self.position]];
            *extent = &*extent - &axis.extent + &piece.extent;
        }
        nest
    }
}

impl Translation for Placement<'_> {
    fn iterator(&mut self, iterator: usize) -> Affine {
        Affine::variable(iterator)
    }

    fn index(&mut self, mut value: Affine) -> Affine {
        for (axis, piece) in self.group.axes.iter().zip(self.pieces) {
            value.offset =
                &value.offset + value.coefficient(axis.iterators[self.position]) * &piece.origin;
        }
        value
    }

    fn access(&mut self, access: Access) -> Access {
        let Placement { group, arrays, plan, .. } = *self;
        let mut index: Vec<_> = access.index.iter().map(|x| self.index(x.clone())).collect();
        let mut shape = arrays[access.array].shape.clone();
        if let Home::Scratch(_) = plan.homes[arrays.storage(access.array).0] {
            // Along the axes that are cut down to one band, indices count from the band's first row.
            let whole =
                std::mem::replace(&mut shape, band_shape(group, self.position, &access, arrays));
            (0..shape.len())
                .filter(|&x| shape[x] != whole[x])
                .for_each(|x| index[x] = access.index[x].clone());
        }
        if let Some((_, axes)) = group.partials.iter().find(|partial| partial.0 == access.array) {
            index
                .iter_mut()
                .zip(axes)
                .for_each(|(x, &axis)| *x = Affine::constant(&self.pieces[axis].number));
        }
        Access {
            array: self.pointers[&access.array],
            index: vec![Lmad::dense(&shape).address(&index)],
        }
    }
}
