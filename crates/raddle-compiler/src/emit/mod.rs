//! A planned schedule to kernel IR.
//!
//! The entry runs the groups in order, inside their loops and branches. A group with bands is a
//! parallel call of a function that works out its band and calls a [`stage`] for each nest; a group
//! without calls its stages directly.

mod access;
mod accumulate;
mod buffers;
mod control;
mod evaluate;
mod external;
pub mod gpu;
mod grid;
mod group;
mod kernel;
mod map;
mod microkernel;
mod network;
mod packed;
mod reduce;
mod rows;
mod scan;
mod scope;
mod script;
mod sort;
mod stage;
mod strips;
mod sweep;
mod tile;
mod trips;
mod vectorise;
mod widen;

use crate::Machine;
use crate::plan::Plan;
use crate::schedule::Schedule;
use raddle_kernel::{ALIGNMENT, Builder, Function, FunctionId, Program, Target};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};

/// The functions emitted so far.
pub struct Module {
    target: Target,
    machine: Machine,
    /// The number of the next kernel, if they are timed.
    next_timed: Cell<Option<i64>>,
    functions: RefCell<FxHashMap<Function, FunctionId>>,
    stages: RefCell<FxHashMap<stage::Stage, (FunctionId, usize)>>,
}

impl Module {
    fn new(target: Target, machine: Machine, profiles: bool) -> Module {
        let next_timed = profiles.then_some(0).into();
        Module {
            target,
            machine,
            next_timed,
            functions: RefCell::default(),
            stages: RefCell::default(),
        }
    }

    /// Adds a function, unless there is an equal one.
    fn add(&self, function: Function) -> FunctionId {
        let mut functions = self.functions.borrow_mut();
        let next = FunctionId(functions.len() as u32);
        *functions.entry(function).or_insert(next)
    }
}

pub fn emit(
    schedule: &Schedule,
    plan: &Plan,
    (target, machine): (Target, Machine),
    profiles: bool,
) -> Program {
    let module = Module::new(target, machine, profiles);
    let mut entry = Builder::default();
    let scratch_bytes =
        control::emit(&mut entry, &module, schedule, plan).next_multiple_of(ALIGNMENT);
    let mut functions: Vec<_> = module.functions.into_inner().into_iter().collect();
    functions.sort_unstable_by_key(|(_, id)| id.0);
    let functions = functions.into_iter().map(|(function, _)| function).chain([entry.finish()]);
    program(functions.collect(), scratch_bytes, schedule, plan)
}

fn program(
    functions: Vec<Function>,
    scratch_bytes: usize,
    schedule: &Schedule,
    plan: &Plan,
) -> Program {
    Program {
        functions,
        inputs: plan.inputs.clone(),
        results: plan.results.clone(),
        arena_bytes: plan.arena_bytes,
        scratch_bytes,
        checks: schedule.checks.clone(),
        externals: schedule.externals.clone(),
    }
}
