//! Writes one kernel: its groups turned from arrays into addresses.

mod regions;

use super::crew::{Crew, Job};
use super::host::Host;
use super::launch::Launch;
use super::space::{Count, split};
use super::{Failures, below, power_of_two, scaled};
use crate::emit::control::load_scalar;
use crate::emit::grid::Piece;
use crate::emit::group::Placement;
use crate::emit::kernel::Kernel;
use crate::emit::scope::{Memory, Range, Scope};
use crate::emit::stage::coalesce;
use crate::nest::{ArrayId, Expression, Nest};
use crate::plan::Home;
use crate::schedule::gpu::row_points;
use crate::schedule::{Group, StorageId};
use raddle_base::{Affine, Atom, Size};
use raddle_graph::Axes;
use raddle_kernel::gpu::{Argument, Gpu, record};
use raddle_kernel::{Address, Binary, Builder, Op, Predicate, Type, Value};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

/// The most scratch that the blocks of one kernel may have between them.
const MOST_SCRATCH: usize = 1 << 30;
/// The points of a row that each thread of its team takes.
const POINTS_A_THREAD: i64 = 8;

pub struct Writer<'a> {
    host: &'a Host<'a>,
    launch: &'a Launch<'a>,
    is_region: bool,
    /// The block's own copy of the buffers that live inside a map.
    private: Option<Value>,
    /// The indices of the loops inside the kernel.
    indices: RefCell<FxHashMap<StorageId, Value>>,
}

/// Who runs a step.
#[derive(Clone, Copy)]
struct Seat {
    crew: Crew,
    failures: Failures,
}

/// One row of a chain: its position along each axis, and its team's scratch.
type Row<'a> = (&'a [Value], Value);

impl<'a> Writer<'a> {
    pub fn new(host: &'a Host<'a>, launch: &'a Launch<'a>) -> Writer<'a> {
        Writer { host, launch, is_region: false, private: None, indices: RefCell::default() }
    }

    /// Leaves the kernel if an earlier one has failed, or if it is in an arm that is not taken.
    fn start(&self, builder: &mut Builder, is_grid: bool) -> Seat {
        let record = (!self.host.schedule.checks.is_empty()).then(|| {
            let [record, serial] =
                [Argument::Record, Argument::Serial].map(|x| self.launch.argument(builder, x));
            let (replays, none) = (self.replays(builder), builder.index(record::NONE as i64));
            let own = scaled(builder, serial, 1 << 32, replays);
            // A block that starts after another has failed must still run: it may have an earlier failure.
            let failed = builder.load(Type::INDEX, Address::new(record, 8 * record::FAILED as i32));
            let both = [none, own].map(|x| builder.compare(Predicate::NotEqual, failed, x));
            let is_too_late = builder.binary(Binary::And, both[0], both[1]);
            builder.effect(Op::ReturnIf(is_too_late));
            [record, own]
        });
        for &(selector, arm, arms) in &self.host.conditions {
            let selector = self.scalar(builder, selector);
            let is_taken = picks(builder, selector, arm, arms);
            let is_passed_over = builder.not(is_taken);
            builder.effect(Op::ReturnIf(is_passed_over));
        }
        let crew = Crew { size: self.launch.threads, is_grid, active: None, shared: 0 };
        Seat { crew, failures: Failures::new(builder, record) }
    }

    fn replays(&self, builder: &mut Builder) -> Value {
        let record = self.launch.argument(builder, Argument::Record);
        builder.load_invariant(Type::INDEX, Address::new(record, 8 * record::REPLAYS as i32))
    }

    fn address(&self, builder: &mut Builder, storage: StorageId) -> Value {
        let (start, offset) = match (&self.host.plan.homes[storage.0], self.private) {
            (&Home::Private(offset), Some(private)) => (private, offset),
            (&Home::Arena(offset), _)
                if self.is_region && self.host.regions.is_fixed_in_arena(storage) =>
            {
                (self.launch.argument(builder, Argument::Arena), offset)
            }
            _ => (self.launch.argument(builder, Argument::Buffer(storage.0)), 0),
        };
        builder.binary_with(Binary::Add, start, offset as i64)
    }

    /// The value of an integer or bool scalar, as an `i64`.
    fn scalar(&self, builder: &mut Builder, array: ArrayId) -> Value {
        let (arrays, storage) =
            (&self.host.schedule.arrays, self.host.schedule.arrays.storage(array));
        if let Some(&index) = self.indices.borrow().get(&storage) {
            return index;
        } else if !self.host.indices.contains_key(&storage) {
            let address = Address::new(self.address(builder, storage), 0);
            return load_scalar(builder, address, arrays[array].dtype);
        }
        let [first, stride] = [Argument::Index(storage.0), Argument::Stride(storage.0)]
            .map(|x| self.launch.argument(builder, x));
        let replays = self.replays(builder);
        let further = builder.multiply(stride, replays);
        builder.add(first, further)
    }

    fn scope(&self, builder: &mut Builder, atoms: impl Iterator<Item = Atom>) -> Scope<'a> {
        let (scope, arrays) = (Scope::new(&self.host.module, false), &self.host.schedule.arrays);
        for atom in atoms.collect::<std::collections::BTreeSet<_>>() {
            let (size, value) = (Size::from(atom), self.scalar(builder, arrays.atoms[&atom].2));
            scope.define(
                atom,
                value,
                Range { least: size.least(arrays), greatest: size.greatest(arrays), choices: None },
            );
        }
        scope
    }

    fn count(&self, builder: &mut Builder, size: &Size) -> Count {
        let value = self.scope(builder, size.atoms()).value(builder, size);
        Count { value, most: size.greatest(&self.host.schedule.arrays).max(0) }
    }

    /// Writes one phase of the group at `position`, and says whether there is another.
    pub fn alone(&self, builder: &mut Builder, position: usize, phase: usize) -> bool {
        let seat = self.start(builder, true);
        self.group(builder, position, seat, phase)
    }

    fn group(&self, builder: &mut Builder, position: usize, seat: Seat, phase: usize) -> bool {
        let group = &self.host.schedule.groups[position];
        if group.axes.is_empty() {
            return self.nest(builder, (group, 0), (seat, phase), None);
        }
        self.chain(builder, position, seat);
        false
    }

    /// Gives each row of a chain to a team.
    fn chain(&self, builder: &mut Builder, position: usize, Seat { crew, failures }: Seat) {
        let (group, arrays) = (&self.host.schedule.groups[position], &self.host.schedule.arrays);
        let extents: Vec<_> =
            group.axes.iter().map(|axis| self.count(builder, &axis.extent)).collect();
        let rows =
            extents[1..].iter().fold(extents[0], |rows, &extent| rows.times(builder, extent));
        let points = row_points(group.works.iter().map(|work| &work.nest), &group.axes, arrays);
        let size =
            power_of_two(points / POINTS_A_THREAD).max(power_of_two(points).min(4)).min(crew.size);
        let (teams, bytes) =
            (crew.size / size, self.host.plan.scratch_bytes[position].next_multiple_of(16));
        let (job, mut groups) = (Job::new(self.launch, crew, 0, 0), rows.in_units(builder, teams));
        let thread = builder.gpu(Gpu::Thread);
        let [mut team, _] = split(builder, thread, size);
        let (own, all) = (team, teams as usize * bytes);
        let is_near = all <= job.shared_room() * 3 / 4;
        let scratch = if is_near {
            job.shared(builder, all)
        } else {
            let most = if crew.is_grid {
                self.launch.geometry.blocks.min((MOST_SCRATCH / all).max(1) as i64)
            } else {
                self.launch.blocks.get()
            };
            groups.most = groups.most.min(most);
            let block = builder.gpu(Gpu::Block);
            team = scaled(builder, block, teams, team);
            self.launch.scratch(
                builder,
                all * if crew.is_grid { groups.most.max(1) } else { most } as usize,
            )
        };
        let (scratch, shared) = (
            scaled(builder, team, bytes as i64, scratch),
            crew.shared + if is_near { all } else { 0 },
        );
        job.share(builder, groups, |builder, number| {
            let row = scaled(builder, number, teams, own);
            let active =
                (!rows.is_multiple(builder, teams)).then(|| below(builder, row, rows.value));
            let row = if active.is_some() { rows.clamp(builder, row) } else { row };
            let mut positions = vec![row; extents.len()];
            for axis in (1..extents.len()).rev() {
                [positions[axis - 1], positions[axis]] =
                    rows.divide(builder, positions[axis], extents[axis].value);
            }
            let (crew, failures) = (
                Crew { size, is_grid: false, active, shared },
                failures.part(builder, row, rows.most),
            );
            for member in 0..group.works.len() {
                let number = builder.index(member as i64);
                let seat = Seat {
                    crew,
                    failures: failures.part(builder, number, group.works.len() as i64),
                };
                self.nest(builder, (group, member), (seat, 0), Some((&positions, scratch)));
                Job::new(self.launch, crew, 0, 0).barrier(builder);
            }
        });
    }

    fn nest(
        &self,
        builder: &mut Builder,
        (group, position): (&Group, usize),
        (seat, phase): (Seat, usize),
        row: Option<Row>,
    ) -> bool {
        let (arrays, plan) = (&self.host.schedule.arrays, self.host.plan);
        let mut nest = group.works[position].nest.clone();
        for (expression, _) in &mut nest.body.0 {
            if let Expression::Load(load) = expression
                && let Some(&atom) = self.host.indices.get(&arrays.storage(load.array))
            {
                *expression = Expression::Index(Affine::constant(Size::from(atom)));
            }
        }
        let mut scope = self.scope(builder, arrays.atoms_of(&nest));
        scope.failures = Some(seat.failures);
        let piece = |(axis, &position): (&crate::schedule::BandAxis, &Value)| {
            let range =
                Range { least: 0, greatest: axis.extent.greatest(arrays) - 1, choices: None };
            let origin = scope.variable(builder, position, range);
            Piece { iterator: 0, number: origin.clone(), origin, extent: Size::ONE }
        };
        let pieces: Vec<_> =
            group.axes.iter().zip(row.map_or(&[][..], |row| row.0)).map(piece).collect();

        // A load that is moved out of its loops must be safe whether or not they run.
        let may_not_run =
            self.is_region || nest.extents.iter().any(|extent| extent.least(arrays) <= 0);
        let mut pointers = FxHashMap::default();
        for (access, _) in nest.accesses() {
            let (storage, dtype) = (arrays.storage(access.array), arrays[access.array].dtype);
            pointers.entry(access.array).or_insert_with(|| {
                let start = match (&plan.homes[storage.0], row) {
                    (&Home::Scratch(offset), Some((_, scratch))) => {
                        builder.binary_with(Binary::Add, scratch, offset as i64)
                    }
                    _ => self.address(builder, storage),
                };
                let changes = may_not_run
                    || group
                        .works
                        .iter()
                        .any(|work| arrays.effects(work).any(|x| x == (storage, true)));
                scope.add_pointer(
                    start,
                    Memory { buffer: storage.0, is_near: false, changes, ..Memory::scratch(dtype) },
                )
            });
        }
        let placed =
            Placement { group, arrays, plan, position, pieces: &pieces, pointers: &pointers }
                .apply(&nest);
        let (iterators, extents) = coalesce(&placed, &scope);
        let renumber =
            |axes: Axes| axes.iter().filter_map(|x| iterators[x].as_variable()).collect();
        let (reduced, serial) = (renumber(placed.reduced), renumber(placed.serial));
        let placed = Nest {
            extents: extents.into(),
            reduced,
            serial,
            ..placed.translated(&mut &iterators[..])
        };
        let cells = nest
            .stores
            .first()
            .map_or(0, |store| arrays.capacity(&arrays[store.target.array].shape));
        super::nest(
            builder,
            &Job::new(self.launch, seat.crew, phase, cells),
            &Kernel::new(&scope, &placed, None),
        )
    }
}

/// Whether `selector` picks this one of so many arms. The last takes whatever the others do not.
fn picks(builder: &mut Builder, selector: Value, arm: usize, arms: usize) -> Value {
    let number = builder.index(arm as i64);
    if arm + 1 < arms {
        return builder.compare(Predicate::Equal, selector, number);
    }
    let is_earlier = builder.compare(Predicate::LessUnsigned, selector, number);
    builder.not(is_earlier)
}
