//! The entry: the groups inside their loops and branches, and the buffers whose addresses change.

use super::scope::{Range, Scope};
use super::trips::{conditional, counted, request, return_on_failure, task_number};
use super::{Module, group};
use crate::nest::{ArrayId, Form};
use crate::plan::{Home, Plan, Slot};
use crate::schedule::{Control, Group, Repeat, Schedule, StorageId};
use crate::script::polling_period;
use raddle_base::{DType, Size};
use raddle_kernel::{
    Address, Binary, Builder, Context, Conversion, Destination, Lane, Place, Predicate, Service,
    Type, Value, Values, arithmetic,
};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::mem::offset_of;

pub struct Entry<'a> {
    pub module: &'a Module,
    pub schedule: &'a Schedule,
    pub plan: &'a Plan,
    /// The position of the last step of the loop or branch that starts at each position.
    ends: FxHashMap<usize, usize>,
    scratch_bytes: usize,
    /// Whether the steps at hand run as one of a map's tasks.
    pub is_in_task: bool,
    /// How often they run in a call, at most.
    pub runs: usize,
}

/// The most tasks that a map is cut into.
const MOST_TASKS: i64 = 256;

/// Writes the entry, and gives the scratch that it needs.
pub fn emit(builder: &mut Builder, module: &Module, schedule: &Schedule, plan: &Plan) -> usize {
    let ends = schedule
        .constructs()
        .into_iter()
        .map(|construct| (construct.first, construct.last))
        .collect();
    let (mut entry, arrays) = (
        Entry { module, schedule, plan, ends, scratch_bytes: 0, is_in_task: false, runs: 1 },
        &schedule.arrays,
    );
    entry.fill_slots(builder, None);
    entry.steps(builder, 0);
    for (&result, _) in
        arrays.results.iter().zip(&plan.results).filter(|x| *x.1 == Destination::Delivered)
    {
        let bytes = Size::product(&arrays[result].shape) * arrays[result].dtype.bytes();
        let arguments = [
            entry.address(builder, arrays.storage(result)).expect("it has a slot"),
            entry.size(builder, &bytes),
        ];
        request(builder, Service::Deliver, &arguments);
    }
    entry.scratch_bytes.max(plan.private_bytes)
}

/// The integer or the bool at `address`, as an `i64`.
pub fn load_scalar(builder: &mut Builder, address: Address, dtype: DType) -> Value {
    let (lane, memory) = arithmetic::stored(dtype);
    let mut value = builder.load(Type::scalar(lane), Place { address, memory, count: None });
    if dtype == DType::Bool {
        value = builder.binary_with(Binary::Lesser, value, 1);
    }
    builder.convert(Conversion::Resize, value, Lane::I64)
}

impl Entry<'_> {
    fn in_arena(&self, builder: &mut Builder, offset: usize) -> Value {
        let arena = builder.argument(self.plan.arena_argument);
        builder.binary_with(Binary::Add, arena, offset as i64)
    }

    /// The thread's scratch, `offset` bytes on.
    pub fn in_scratch(builder: &mut Builder, offset: usize) -> Value {
        let field = builder.context_field(offset_of!(Context, scratch));
        let scratch = builder.load_invariant(Type::INDEX, field);
        builder.binary_with(Binary::Add, scratch, offset as i64)
    }

    /// Points the slots of the map that starts at a step, or else all others, at their buffers' homes.
    fn fill_slots(&self, builder: &mut Builder, map: Option<usize>) {
        for (&storage, _) in self.plan.slots.iter().filter(|slot| slot.1.map == map) {
            let zero = builder.index(0);
            let words = [self.home(builder, storage).unwrap_or(zero), zero];
            self.slot(builder, storage)
                .into_iter()
                .zip(words)
                .for_each(|(place, word)| builder.store(place, word));
        }
    }

    fn home(&self, builder: &mut Builder, storage: StorageId) -> Option<Value> {
        match self.plan.homes[storage.0] {
            Home::Argument(argument) => Some(builder.argument(argument)),
            Home::Arena(offset) => Some(self.in_arena(builder, offset)),
            Home::Private(offset) => Some(Entry::in_scratch(builder, offset)),
            Home::Scratch(_) | Home::Reserved | Home::Nowhere => None,
        }
    }

    /// Where the address and the length of a buffer are kept.
    fn slot(&self, builder: &mut Builder, storage: StorageId) -> [Address; 2] {
        let Slot { offset, map } = self.plan.slots[&storage];
        let start =
            if map.is_some() { Entry::in_scratch(builder, 0) } else { self.in_arena(builder, 0) };
        [0, 8].map(|word| Address::new(start, offset as i32 + word))
    }

    /// Where a buffer is now, unless it is in scratch.
    pub fn address(&self, builder: &mut Builder, storage: StorageId) -> Option<Value> {
        if !self.plan.slots.contains_key(&storage) {
            return self.home(builder, storage);
        }
        let [address, _] = self.slot(builder, storage);
        Some(builder.load(Type::INDEX, address))
    }

    fn place(&self, builder: &mut Builder, array: ArrayId) -> Address {
        Address::new(
            self.address(builder, self.schedule.arrays.storage(array))
                .expect("a scalar that steers outlives its group"),
            0,
        )
    }

    /// Writes the index of a loop.
    pub fn set(&self, builder: &mut Builder, index: ArrayId, value: Value) {
        let place = self.place(builder, index);
        builder.store(place, value);
    }

    /// Exchanges the memory of two buffers.
    pub fn swap(&self, builder: &mut Builder, pair: [ArrayId; 2]) {
        let [first, second] =
            pair.map(|array| self.slot(builder, self.schedule.arrays.storage(array)));
        for places in first.into_iter().zip(second).map(<[Address; 2]>::from) {
            let words = places.map(|place| builder.load(Type::INDEX, place));
            places
                .into_iter()
                .zip(words.into_iter().rev())
                .for_each(|(place, word)| builder.store(place, word));
        }
    }

    /// The value of an integer or bool scalar, as an `i64`.
    pub fn scalar(&self, builder: &mut Builder, array: ArrayId) -> Value {
        let address = self.place(builder, array);
        load_scalar(builder, address, self.schedule.arrays[array].dtype)
    }

    fn size(&self, builder: &mut Builder, size: &Size) -> Value {
        let scope = Scope::new(self.module, false);
        for atom in size.atoms() {
            let value = self.scalar(builder, self.schedule.arrays.atoms[&atom].2);
            scope.define(atom, value, Range::between(i64::MIN, i64::MAX));
        }
        scope.value(builder, size)
    }

    /// Makes sure that the buffers of run-time size which `groups` write have room: a task's own, or else
    /// the others.
    pub fn reserve(&self, builder: &mut Builder, groups: &[Group]) {
        let outputs =
            groups.iter().flat_map(|group| &group.works).flat_map(|work| work.nest.outputs());
        let written: BTreeSet<_> =
            outputs.map(|x| self.schedule.arrays.storage(x.target.array)).collect();
        let is_due = |x: &StorageId| {
            self.plan.homes[x.0] == Home::Reserved
                && self.plan.slots[x].map.is_some() == self.is_in_task
        };
        written.into_iter().filter(is_due).for_each(|storage| self.reserve_one(builder, storage));
    }

    fn reserve_one(&self, builder: &mut Builder, storage: StorageId) {
        let arrays = &self.schedule.arrays;
        let owner = &arrays[arrays.storages[storage.0].owner];
        let mut factors: Vec<_> =
            owner.shape.iter().map(|extent| self.size(builder, extent)).collect();
        factors.push(builder.index(owner.dtype.bytes() as i64));
        // In floats the product cannot wrap, and it is exact for any size that memory has.
        let [address, length] = self.slot(builder, storage);
        let length = builder.load(Type::INDEX, length);
        let real = |builder: &mut Builder, x| builder.convert(Conversion::ToFloat, x, Lane::F64);
        let (one, held) = (builder.float(Type::scalar(Lane::F64), 1.0), real(builder, length));
        let bytes = factors.iter().fold(one, |product, &factor| {
            let factor = real(builder, factor);
            builder.multiply(product, factor)
        });
        let is_short = builder.compare(Predicate::Less, held, bytes);
        builder.rarely(is_short, &[], |builder| {
            let start = [builder.address_value(address), builder.index(factors.len() as i64)];
            request(builder, Service::Reserve, &[&start[..], &factors].concat());
            Values::new()
        });
    }

    /// Emits the steps from `position` to the end of their block, and gives the position of that.
    fn steps(&mut self, builder: &mut Builder, mut position: usize) -> usize {
        while let Some(group) = self.schedule.groups.get(position) {
            match &group.works[0].control {
                None => {
                    self.scratch_bytes =
                        self.scratch_bytes.max(group::emit(builder, self, position))
                }
                Some(Control::Fence) => {}
                Some(Control::Otherwise | Control::End) => break,
                &Some(Control::Swap(pair)) => self.swap(builder, pair),
                Some(Control::Repeat(repeat @ Repeat { sweep: Some(sweep), trips, .. })) => {
                    let (count, body, outside) =
                        (self.size(builder, trips), position + 1..self.ends[&position], self.runs);
                    self.runs =
                        outside.saturating_mul(trips.greatest(&self.schedule.arrays) as usize);
                    let needed = super::sweep::emit(builder, self, (repeat, sweep), body, count);
                    (self.runs, self.scratch_bytes) = (outside, self.scratch_bytes.max(needed));
                }
                Some(Control::Repeat(repeat)) if self.plan.maps.contains(&position) => {
                    self.map(builder, position, repeat)
                }
                Some(Control::Repeat(repeat)) => {
                    let count = self.size(builder, &repeat.trips);
                    self.repeat(builder, position, repeat, (None, count));
                }
                &Some(Control::Choose(selector)) => {
                    let selector = self.scalar(builder, selector);
                    self.arms(builder, position + 1, (selector, 0));
                }
            }
            position = self.ends.get(&position).unwrap_or(&position) + 1;
        }
        position
    }

    /// Emits the arms from `position` on, the first of which is for the selector `number`.
    fn arms(&mut self, builder: &mut Builder, position: usize, (selector, number): (Value, i64)) {
        let mut end = position;
        while !matches!(
            self.schedule.groups[end].works[0].control,
            Some(Control::Otherwise | Control::End)
        ) {
            end = self.ends.get(&end).unwrap_or(&end) + 1;
        }
        if matches!(self.schedule.groups[end].works[0].control, Some(Control::End)) {
            self.steps(builder, position);
            return;
        }
        let own = builder.index(number);
        let (is_first, this) =
            (builder.compare(Predicate::Equal, selector, own), std::cell::RefCell::new(self));
        let then = |builder: &mut Builder| {
            this.borrow_mut().steps(builder, position);
            Values::new()
        };
        builder.branch(is_first, false, then, |builder| {
            this.borrow_mut().arms(builder, end + 1, (selector, number + 1));
            Values::new()
        });
    }

    /// Shares the trips of the loop at `position` out as tasks, which take the entry's own arguments.
    fn map(&mut self, builder: &mut Builder, position: usize, repeat: &Repeat) {
        self.reserve(builder, &self.schedule.groups[position..self.ends[&position]]);
        let (mut task, tasks) =
            (Builder::default(), repeat.trips.greatest(&self.schedule.arrays).min(MOST_TASKS));
        let (count, number) = (self.size(&mut task, &repeat.trips), task_number(&mut task));
        let [first, end] = [0, 1].map(|further| {
            let number = task.binary_with(Binary::Add, number, further);
            let product = task.multiply(number, count);
            task.binary_with(Binary::DivideUnsigned, product, tasks)
        });
        let own = task.subtract(end, first);
        self.fill_slots(&mut task, Some(position));
        self.is_in_task = true;
        self.repeat(&mut task, position, repeat, (Some(first), own));
        self.is_in_task = false;
        for (&storage, _) in self
            .plan
            .slots
            .iter()
            .filter(|x| x.1.map == Some(position) && self.plan.homes[x.0.0] == Home::Reserved)
        {
            let address = self.address(&mut task, storage);
            request(&mut task, Service::Release, address.as_slice());
        }
        let (arguments, tasks) = (
            (0..=self.plan.arena_argument).map(|x| builder.argument(x)).collect(),
            builder.index(tasks),
        );
        builder.call(self.module.add(task.finish()), arguments, Some(tasks));
        return_on_failure(builder);
    }

    /// Emits `count` trips of the loop at `position`: all of them, or those of a map from `first` on.
    fn repeat(
        &mut self,
        builder: &mut Builder,
        position: usize,
        repeat: &Repeat,
        (first, count): (Option<Value>, Value),
    ) {
        let &Repeat { ref trips, reverse, index, goes_on, .. } = repeat;
        let arrays = &self.schedule.arrays;
        let works = self.schedule.groups[position + 1..self.ends[&position]]
            .iter()
            .flat_map(|group| &group.works);
        let cycles = works.map(|work| match (&work.control, work.nest.form) {
            // A loop further in asks for itself, unless it is short.
            (Some(Control::Repeat(_)), _) => 1e6,
            (_, Form::Script(cycles) | Form::External(cycles)) => {
                (cycles as f64).max(1e4) * arrays.capacity(&work.nest.extents) as f64
            }
            _ => 20.0 + arrays.capacity(&work.nest.extents) as f64,
        });
        let period = polling_period(cycles.sum(), trips.greatest(arrays));
        let (outside, most) = (self.runs, trips.greatest(arrays).max(1) as usize);
        let this = std::cell::RefCell::new(self);
        let body = |builder: &mut Builder, mut counter: Value, _: &[Value]| {
            if let Some(first) = first {
                counter = builder.add(first, counter);
            } else if reverse {
                let left = builder.subtract(count, counter);
                counter = builder.binary_with(Binary::Subtract, left, 1);
            }
            this.borrow().set(builder, index, counter);
            this.borrow_mut().runs = outside.saturating_mul(most);
            this.borrow_mut().steps(builder, position + 1);
            this.borrow_mut().runs = outside;
            Values::new()
        };
        let Some(goes_on) = goes_on else {
            counted(builder, (count, period), &[], body);
            return;
        };
        let holds = |builder: &mut Builder, counter: Value, _: &[Value]| {
            let (flag, zero) = (this.borrow().scalar(builder, goes_on), builder.index(0));
            let both = [
                builder.compare(Predicate::NotEqual, flag, zero),
                builder.compare(Predicate::Less, counter, count),
            ];
            builder.binary(Binary::And, both[0], both[1])
        };
        conditional(builder, (&holds, period), &[], body);
    }
}
