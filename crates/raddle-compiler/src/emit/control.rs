//! The entry: the groups inside their loops and branches.

use super::trips::{conditional, counted, request, return_on_failure, task_number};
use super::{Module, group};
use crate::nest::Form;
use crate::plan::{Home, Plan};
use crate::schedule::{Control, Repeat, Schedule};
use crate::script::polling_period;
use raddle_base::{DType, Size};
use raddle_kernel::{
    Address, Binary, Builder, Conversion, Destination, Lane, Place, Predicate, Service, Type,
    Value, Values, arithmetic,
};
use rustc_hash::FxHashMap;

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
