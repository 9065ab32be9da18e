//! The host's steps: launches, and the loops, branches and routines that stay outside the kernels.

use super::launch::Launch;
use super::power_of_two;
use super::region::Regions;
use super::writer::Writer;
use crate::Machine;
use crate::emit::{Module, program};
use crate::nest::{Access, ArrayId, Expression, Form, Nest};
use crate::plan::{Home, Plan};
use crate::schedule::{Control, Repeat, Schedule, StorageId};
use raddle_base::{Affine, Atom, Size};
use raddle_kernel::gpu::{self, Argument, Geometry, Kernel, Loop, Program, Step, record};
use raddle_kernel::{Address, Binary, Builder, Destination, Function, Type};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::Range;

/// A branch with more groups than this is quicker if the host reads which arm to take.
const MOST_SKIPPED: usize = 32;

/// Which groups run together.
#[derive(Default)]
pub struct Outline {
    /// The steps of each kernel, product or routine, in the order of their [`Step::Time`]s.
    pub units: Vec<Range<usize>>,
}

pub struct Host<'a> {
    pub module: Module,
    pub schedule: &'a Schedule,
    pub plan: &'a Plan,
    geometry: &'a Geometry,
    pub regions: Regions<'a>,
    /// The atom of each buffer that is a loop's index. Such a buffer is never in memory.
    pub indices: FxHashMap<StorageId, Atom>,
    /// The arms that the steps at hand are in, unknown to the host: each one's selector, number and siblings.
    pub conditions: Vec<(ArrayId, usize, usize)>,
    kernels: FxHashMap<(Function, Kernel), usize>,
    scratch_bytes: usize,
    outline: Outline,
    profiles: bool,
}

pub fn emit(
    schedule: &Schedule,
    plan: &Plan,
    geometry: &Geometry,
    profiles: bool,
) -> (Program, Outline) {
    let arrays = &schedule.arrays;
    let index = |work: &crate::schedule::Work| match &work.control {
        Some(Control::Repeat(repeat)) => Some((arrays.storage(repeat.index), repeat.atom)),
        _ => None,
    };
    let mut host = Host {
        module: Module::new(Geometry::TARGET, Machine::TYPICAL, false),
        schedule,
        plan,
        geometry,
        regions: Regions::new(schedule, plan, geometry),
        indices: schedule.works().filter_map(index).collect(),
        conditions: Vec::new(),
        kernels: FxHashMap::default(),
        scratch_bytes: plan.private_bytes,
        outline: Outline::default(),
        profiles,
    };
    let steps = host.steps(0..schedule.groups.len());
    let counter = has_loop(&steps).then(|| host.counter());
    let mut kernels: Vec<_> = host.kernels.into_iter().collect();
    kernels.sort_unstable_by_key(|kernel| kernel.1);
    let (functions, kernels) = kernels.into_iter().map(|kernel| kernel.0).unzip();
    let home = |(storage, home): (usize, &Home)| match *home {
        _ if host.indices.contains_key(&StorageId(storage)) => gpu::Home::Nowhere,
        Home::Argument(position) => gpu::Home::Argument(position),
        Home::Arena(offset) => gpu::Home::Arena(offset),
        Home::Private(offset) => gpu::Home::Scratch(offset),
        Home::Nowhere | Home::Scratch(_) | Home::Reserved => gpu::Home::Nowhere,
    };
    let delivered =
        arrays.results.iter().zip(&plan.results).filter(|x| *x.1 == Destination::Delivered);
    let delivery = |(&result, _): (&ArrayId, _)| {
        (
            arrays.storage(result).0,
            Size::product(&arrays[result].shape) * arrays[result].dtype.bytes(),
        )
    };
    let program = Program {
        code: program(functions, host.scratch_bytes, schedule, plan),
        kernels,
        steps,
        homes: plan.homes.iter().enumerate().map(home).collect(),
        atoms: arrays
            .atoms
            .iter()
            .map(|(&atom, known)| (atom, arrays.storage(known.2).0))
            .collect(),
        deliveries: delivered.map(delivery).collect(),
        counter,
    };
    (program, host.outline)
}

fn has_loop(steps: &[Step]) -> bool {
    steps.iter().any(|step| match step {
        Step::Choose(_, _, arms) => arms.iter().any(|arm| has_loop(arm)),
        step => matches!(step, Step::Repeat(_)),
    })
}

impl Host<'_> {
    /// Adds a kernel, unless there is an equal one.
    fn add(&mut self, function: Function, kernel: Kernel) -> usize {
        let next = self.kernels.len();
        *self.kernels.entry((function, kernel)).or_insert(next)
    }

    /// See [`Program::counter`].
    fn counter(&mut self) -> usize {
        let mut builder = Builder::default();
        let (word, goes_on) =
            (Address::new(builder.argument(0), 8 * record::REPLAYS as i32), builder.argument(1));
        let old = builder.load(Type::INDEX, word);
        let next = builder.binary_with(Binary::Add, old, 1);
        let next = builder.multiply(next, goes_on);
        builder.store(word, next);
        self.add(
            builder.finish(),
            Kernel { threads: 1, shared_bytes: 0, is_pointer: vec![true, false] },
        )
    }

    fn written(&self, steps: Range<usize>) -> BTreeSet<StorageId> {
        let works = self.schedule.groups[steps].iter().flat_map(|group| &group.works);
        works
            .flat_map(|work| self.schedule.arrays.effects(work))
            .filter(|x| x.1)
            .map(|x| x.0)
            .collect()
    }

    /// The launch of a kernel for `steps`, which `body` writes, and what that gives.
    fn launch<R>(
        &mut self,
        steps: Range<usize>,
        threads: i64,
        body: impl FnOnce(&mut Builder, Writer) -> R,
    ) -> (Step, R) {
        let (mut builder, launch) =
            (Builder::default(), Launch::new(self.geometry, threads, self.plan.private_bytes));
        let result = body(&mut builder, Writer::new(self, &launch));
        let (arguments, shared_bytes) = (launch.arguments.take(), launch.shared_bytes.get());
        let is_pointer = arguments.iter().copied().map(Argument::is_pointer).collect();
        self.scratch_bytes = self.scratch_bytes.max(launch.scratch_bytes.get());
        let kernel = self
            .add(builder.finish(), Kernel { threads: threads as u32, shared_bytes, is_pointer });
        let writes = self.written(steps).into_iter().map(|storage| storage.0).collect();
        (Step::Launch { kernel, blocks: launch.blocks.get() as u32, arguments, writes }, result)
    }

    /// The steps that find room for the buffers of run-time size which `steps` write.
    fn reservations(&self, steps: Range<usize>) -> Vec<Step> {
        let arrays = &self.schedule.arrays;
        let reserve = |storage: StorageId| {
            let owner = &arrays[arrays.storages[storage.0].owner];
            Step::Reserve(
                storage.0,
                owner.shape.iter().cloned().chain([owner.dtype.bytes().into()]).collect(),
            )
        };
        self.written(steps)
            .into_iter()
            .filter(|x| self.plan.homes[x.0] == Home::Reserved)
            .map(reserve)
            .collect()
    }

    fn steps(&mut self, Range { start: mut position, end }: Range<usize>) -> Vec<Step> {
        let (schedule, mut steps) = (self.schedule, Vec::new());
        while position < end {
            let region = self.regions.at(position, end);
            let own =
                region.as_ref().map_or(position..self.regions.after(position), |x| x.steps.clone());
            match (&region, &schedule.groups[position].works[0].control) {
                (Some(_), _) | (_, None) => {
                    let number = self.outline.units.len() as i64;
                    self.outline.units.push(own.clone());
                    steps.extend(self.reservations(own.clone()));
                    steps.extend(self.profiles.then_some(Step::Time(-1)));
                    match &region {
                        Some(region) => {
                            let most = if region.is_map {
                                self.geometry.block
                            } else {
                                self.geometry.largest_block
                            };
                            let threads = power_of_two(region.points)
                                .clamp(self.geometry.block / 8, most)
                                .max(self.geometry.warp);
                            steps.push(
                                self.launch(own.clone(), threads, |builder, writer| {
                                    writer.region(builder, region)
                                })
                                .0,
                            );
                        }
                        None => self.group(position, &mut steps),
                    }
                    steps.extend(self.profiles.then_some(Step::Time(number)));
                }
                (_, Some(Control::Swap(pair))) => {
                    steps.push(Step::Swap(pair.map(|x| schedule.arrays.storage(x).0)))
                }
                (_, Some(Control::Repeat(Repeat { trips, reverse, index, goes_on, .. }))) => {
                    let buffer = |array: &ArrayId| schedule.arrays.storage(*array).0;
                    let (index, goes_on, body) = (
                        buffer(index),
                        goes_on.as_ref().map(buffer),
                        self.steps(position + 1..own.end - 1),
                    );
                    steps.push(Step::Repeat(Box::new(Loop {
                        trips: trips.clone(),
                        reverse: *reverse,
                        index,
                        goes_on,
                        body,
                    })));
                }
                (_, &Some(Control::Choose(selector))) => {
                    self.branch(position, selector, &mut steps)
                }
                (_, Some(Control::Fence | Control::Otherwise | Control::End)) => {}
            }
            position = own.end;
        }
        steps
    }

    fn group(&mut self, position: usize, steps: &mut Vec<Step>) {
        let (work, arrays) = (&self.schedule.groups[position].works[0], &self.schedule.arrays);
        if let Some(product) = &work.product {
            return steps
                .push(Step::Multiply(product.0.into(), product.1.map(|x| arrays.storage(x).0)));
        }
        let threads = match work.nest.form {
            Form::External(_) => return steps.push(self.external(&work.nest)),
            // A few long threads are better spread over the multiprocessors.
            Form::Script(_) => (self.geometry.block / 4).max(self.geometry.warp),
            _ => self.geometry.block,
        };
        for phase in 0.. {
            let (launch, goes_on) =
                self.launch(position..position + 1, threads, |builder, writer| {
                    writer.alone(builder, position, phase)
                });
            steps.push(launch);
            if !goes_on {
                break;
            }
        }
    }

    fn external(&self, nest: &Nest) -> Step {
        let arrays = &self.schedule.arrays;
        let Expression::External(routine, operands) = nest.body.expression(nest.stores[0].value)
        else {
            unreachable!("an external nest stores the results of its call");
        };
        let loads = operands.iter().map(|&operand| match nest.body.expression(operand) {
            Expression::Load(access) => access,
            _ => unreachable!("a routine's operands are stored"),
        });
        let item = |access: &Access| {
            let bytes = arrays[access.array].dtype.bytes().into();
            (
                arrays.storage(access.array).0,
                Affine::default().plus_scaled(&arrays.address(access), &bytes),
            )
        };
        let items = loads.chain(nest.stores.iter().map(|store| &store.target)).map(item).collect();
        Step::External { routine: *routine, batch: nest.extents.to_vec(), items }
    }

    /// Whether `steps` come to launches alone, which can each be told to do nothing.
    fn only_launches(&self, Range { start: mut position, end }: Range<usize>) -> bool {
        let is_reserved = |storage: &StorageId| self.plan.homes[storage.0] == Home::Reserved;
        let mut is_plain = !self.written(position..end).iter().any(is_reserved);
        while is_plain && position < end {
            let (work, region) =
                (&self.schedule.groups[position].works[0], self.regions.at(position, end));
            is_plain = region.is_some()
                || match work.control {
                    None => work.product.is_none() && !matches!(work.nest.form, Form::External(_)),
                    Some(Control::Choose(selector)) => self.is_left_to_kernels(position, selector),
                    Some(Control::Fence) => true,
                    Some(_) => false,
                };
            position = region.map_or(self.regions.after(position), |region| region.steps.end);
        }
        is_plain
    }

    /// Whether all arms of the branch at `position` are launched, and their kernels read its selector.
    fn is_left_to_kernels(&self, position: usize, selector: ArrayId) -> bool {
        let end = self.regions.after(position);
        !self.profiles
            && end - position <= MOST_SKIPPED
            && self.schedule.groups[end - 1].works[0].guards.contains(&selector)
            && !self.written(position..end).contains(&self.schedule.arrays.storage(selector))
            && self.regions.arms(position).into_iter().all(|arm| self.only_launches(arm))
    }

    fn branch(&mut self, position: usize, selector: ArrayId, steps: &mut Vec<Step>) {
        let (arms, arrays) = (self.regions.arms(position), &self.schedule.arrays);
        if !self.is_left_to_kernels(position, selector) {
            let arms = arms.into_iter().map(|arm| self.steps(arm)).collect();
            return steps.push(Step::Choose(
                arrays.storage(selector).0,
                arrays[selector].dtype,
                arms,
            ));
        }
        for (number, arm) in arms.iter().enumerate() {
            self.conditions.push((selector, number, arms.len()));
            steps.extend(self.steps(arm.clone()));
            self.conditions.pop();
        }
    }
}
