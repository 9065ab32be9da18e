//! Runs one program in every way, and compares the results.

use super::guarded::Guarded;
use super::input::{Data, Fill, Input, Passing};
use super::oracle::reads_bits;
use super::program::{Op, Program};
use crate::cells::{Cells, Family, families, on};
use crate::gpus::{gpus, on_device};
use crate::meshes::{on_mesh, on_mesh_again, placed};
use raddle::{Array, Backend, DeviceKind, ErrorKind, Jit, Result, Settings, evaluate, jit};
use std::cell::Cell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Which of the slower ways a program is run in.
#[derive(Clone, Copy)]
pub struct Plan {
    pub interpreter: bool,
    pub c: bool,
    pub eager: bool,
    /// What picks its [`gpus`].
    pub seed: u64,
}

/// How many programs reached each part of the compiler.
#[derive(Debug, Default)]
pub struct Coverage {
    pub programs: usize,
    pub banded: usize,
    pub tiled: usize,
    pub run_time_sizes: usize,
    pub refused_indices: usize,
}

pub struct Failure {
    /// The way of running that failed.
    way: String,
    detail: String,
}

impl Failure {
    /// Whether both come from one way of running, and their messages start alike.
    pub fn is_like(&self, other: &Failure) -> bool {
        let start = |x: &Failure| x.detail.split(' ').next().map(String::from);
        self.way == other.way && start(self) == start(other)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.way, self.detail)
    }
}

type Function<'a> = Jit<'a, (Vec<Array>, Vec<Array>), Vec<Array>>;
pub type Outcome = Result<Vec<Cells>>;

pub fn is_donated(op: &Op) -> bool {
    matches!(op, Op::Input(Input { passing: Passing::Donated, .. }))
}

fn outputs(program: &Program, donated: &[Array], borrowed: &[Array]) -> Vec<Array> {
    let mut lists = [borrowed.iter(), donated.iter()];
    program.build(|op| lists[usize::from(is_donated(op))].next().unwrap().clone())
}

fn function(program: &Program) -> Function<'_> {
    jit(|donated: Vec<Array>, borrowed: &Vec<Array>| outputs(program, &donated, borrowed))
}

/// The cells of each parameter, or `None` for a host integer.
pub struct Arguments<'a>(Vec<(&'a Op, Option<Cells>)>);

impl Arguments<'_> {
    fn new(program: &Program, data: Data) -> Arguments<'_> {
        Arguments::of(program.steps.iter().map(|step| &step.op), data)
    }

    pub fn of<'a>(ops: impl IntoIterator<Item = &'a Op>, data: Data) -> Arguments<'a> {
        let parameters = ops.into_iter().filter(|op| op.is_parameter());
        let cells =
            |op: &Op| if let Op::Input(input) = op { Some(input.cells(data)) } else { None };
        Arguments(parameters.map(|op| (op, cells(op))).collect())
    }

    /// Gives `call` fresh donated and borrowed arrays, and panics if it changes a borrowed one.
    pub fn pass<R>(&self, call: impl FnOnce(Vec<Array>, &Vec<Array>) -> R) -> R {
        let (mut donated, mut borrowed, mut guards) = (Vec::new(), Vec::new(), Vec::new());
        for (op, cells) in &self.0 {
            let array = match (op, cells) {
                (&&Op::Argument(value), _) => value.into(),
                (&&Op::Input(Input { passing: Passing::Guarded, seed, .. }), Some(cells)) => {
                    let (array, guard) = Guarded::array(cells, seed.into());
                    guards.push(guard);
                    array
                }
                (_, cells) => cells.as_ref().unwrap().to_array(),
            };
            if is_donated(op) { &mut donated } else { &mut borrowed }.push(placed(array));
        }
        let result = call(donated, &borrowed);
        assert!(guards.iter().all(|guard| guard.is_unchanged()), "foreign memory was written");
        for (array, (_, cells)) in borrowed.iter().zip(self.0.iter().filter(|x| !is_donated(x.0))) {
            let is_same = |cells: &Cells| array.to_bytes().unwrap() == cells.bytes;
            assert!(cells.as_ref().is_none_or(is_same), "a borrowed array was written");
        }
        result
    }

    fn call(&self, function: &Function) -> Outcome {
        self.pass(|donated, borrowed| {
            function.call(donated, borrowed)?.iter().map(Cells::read).collect()
        })
    }

    fn evaluate(&self, program: &Program) -> Outcome {
        self.pass(|donated, borrowed| {
            let outputs = outputs(program, &donated, borrowed);
            drop(donated);
            evaluate(&outputs)?;
            outputs.iter().map(Cells::read).collect()
        })
    }
}

pub fn compare(outcome: &Outcome, expected: &Outcome) -> Result<(), String> {
    match (outcome, expected) {
        (Ok(outputs), Ok(expected)) => {
            outputs.iter().zip(expected).enumerate().try_for_each(|(position, (x, expected))| {
                x.matches(expected).map_err(|problem| format!("in output {position}, {problem}"))
            })
        }
        // Another process's error is quoted.
        (Err(error), Err(expected)) if error.to_string().contains(&expected.to_string()) => Ok(()),
        (Err(error), Err(expected)) => Err(format!("`{error}` should be `{expected}`")),
        (Err(error), Ok(_)) => Err(error.to_string()),
        (Ok(_), Err(expected)) => Err(format!("it should fail with `{expected}`")),
    }
}

thread_local! {
    /// How often this thread has run a program on anything but the reference.
    pub static CASES: Cell<usize> = const { Cell::new(0) };
}

/// Runs `body` on a back end, and takes a panic as a failure.
pub fn attempt<R>(
    (backend, threads): (Backend, usize),
    what: &str,
    body: impl FnOnce() -> Result<R, String>,
) -> Result<R, Failure> {
    CASES.set(CASES.get() + usize::from(backend != Backend::Reference && what != "compiling"));
    let result = catch_unwind(AssertUnwindSafe(|| on(backend, threads, body)));
    let result = result.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(format!("panic: {}", text.or(panic.downcast_ref().copied()).unwrap_or_default()))
    });
    result.map_err(|detail| Failure { way: format!("{what} on {backend:?} x{threads}"), detail })
}

/// Runs `body` under settings that may round otherwise: on the miniature machine, and now and then without planning
/// or on the interpreter for one of the instruction sets, which need not be this processor's.
pub fn under_other_settings(
    seed: u64,
    is_short: bool,
    body: impl Fn() -> Result<(), String>,
) -> Result<(), Failure> {
    let under = |way, what, change: fn(Settings, bool) -> Settings, is_on| {
        attempt(way, what, || change(Settings::current().unwrap(), is_on).scope(&body))
    };
    let best = (Backend::best(), 1 + seed as usize % 3);
    under(best, "miniature", Settings::with_miniature_machine, true)?;
    let interpreters = [Backend::WideInterpreter, Backend::NeonInterpreter, Backend::Interpreter];
    match seed % 4 {
        0 if is_short => {
            let way = (interpreters[seed as usize / 4 % 3], 3);
            under(way, "miniature", Settings::with_miniature_machine, true)
        }
        2 => under(best, "unplanned", Settings::with_memory_planning, false),
        _ => Ok(()),
    }
}

/// Runs `body` on each GPU that takes this program; the emulators do only if it `is_short`. A mesh takes every third
/// of the usual seeds, and all chosen ones.
pub fn on_devices(
    seed: u64,
    is_short: bool,
    what: &str,
    body: impl Fn() -> Result<(), String>,
) -> Result<(), Failure> {
    if seed % 3 == 1 || super::chosen_seeds().is_some() {
        attempt((Backend::best(), 1), &format!("{what} on a mesh"), || on_mesh(seed, &body))?;
    }
    let mut devices = gpus(seed).into_iter().filter(|x| is_short || x.kind != DeviceKind::Emulator);
    devices.try_for_each(|x| {
        attempt((Backend::best(), 2), &format!("{what} on {x}"), || on_device(x, &body))
    })
}

/// The outputs under `jit` on the reference. Run-time sizes can make it refuse a program that is
/// valid with known ones, because only a literal 1 broadcasts.
fn expected(program: &Program) -> Outcome {
    on(Backend::Reference, 1, || Arguments::new(program, Data::Exact).call(&function(program)))
}

/// Whether the program can be traced.
pub fn traces(program: &Program) -> bool {
    let compile = |donated, borrowed: &_| function(program).compile(donated, borrowed).is_ok();
    on(Backend::Reference, 1, || Arguments::new(program, Data::Exact).pass(compile))
}

/// The seed of some positions whose one user is an output and selects some cells, so that a bad
/// one has to be noticed.
fn spoilable(program: &Program) -> Option<u16> {
    program.steps.iter().enumerate().find_map(|(position, step)| {
        let Op::Input(Input { fill: Fill::Positions(_), seed, .. }) = step.op else { return None };
        let mut users = (0..).zip(&program.steps).filter(|x| x.1.operands.contains(&position));
        let (Some((user, step)), None) = (users.next(), users.next()) else { return None };
        program.outputs.contains(&user).then_some(())?;
        let mut selection = Program { outputs: vec![user], ..program.clone() };
        match &step.op {
            Op::Get(_) | Op::TakeAlong(_) => {}
            Op::Update(items, _) => {
                selection.steps[user].op = Op::Get(items.clone());
                selection.steps[user].operands.remove(1);
            }
            _ => return None,
        }
        (!expected(&selection.pruned()).ok()?[0].bytes.is_empty()).then_some(seed)
    })
}

pub fn check(program: &Program, plan: Plan, coverage: &mut Coverage) -> Result<(), Failure> {
    families().try_for_each(|family| check_family(program, plan, family, coverage))?;
    check_devices(program, plan)
}

fn check_devices(program: &Program, plan: Plan) -> Result<(), Failure> {
    let (function, expected @ Ok(_)) = (function(program), expected(program)) else {
        return Ok(());
    };
    let [exact, rough] = [Data::Exact, Data::Rough].map(|data| Arguments::new(program, data));
    let everywhere =
        |what, body: &dyn Fn() -> _| on_devices(plan.seed, plan.interpreter, what, body);
    let is_right = || compare(&exact.call(&function), &expected);
    under_other_settings(plan.seed, plan.interpreter, is_right)?;
    everywhere("jit", &is_right)?;
    everywhere("twice on rough data", &|| {
        let once = || on_mesh_again(|| rough.call(&function));
        compare(&once(), &once())
    })?;
    if plan.eager {
        everywhere("eager", &|| compare(&exact.evaluate(program), &expected))?;
    }
    let Some(spoiled) = spoilable(program).map(|x| Arguments::new(program, Data::Spoiled(x, 1)))
    else {
        return Ok(());
    };
    match on(Backend::Reference, 1, || spoiled.call(&function)) {
        refusal @ Err(_) => {
            everywhere("bad index", &|| compare(&spoiled.call(&function), &refusal))
        }
        Ok(_) => Ok(()),
    }
}

fn check_family(
    program: &Program,
    plan: Plan,
    family: Family,
    coverage: &mut Coverage,
) -> Result<(), Failure> {
    let (function, best, reference) = (function(program), family.fastest, (Backend::Reference, 1));
    let exact = Arguments::new(program, Data::Exact);
    let expected = attempt(reference, "jit", || match expected(program) {
        Err(error) if error.kind() != ErrorKind::Shape => Err(error.to_string()),
        outcome => Ok(outcome),
    })?;
    if expected.is_err() {
        return Ok(());
    }

    let mut ways = family.ways(plan.interpreter, plan.c);
    let everywhere =
        |what, ways: &[(Backend, usize)], arguments: &Arguments, expected: &Outcome| {
            let call = || compare(&arguments.call(&function), expected);
            ways.iter().try_for_each(|&way| attempt(way, what, call))
        };
    everywhere("jit", &ways, &exact, &expected)?;
    if plan.eager {
        for way in [reference, (best, 2)] {
            attempt(way, "eager", || compare(&exact.evaluate(program), &expected))?;
        }
    }

    if let Some(seed) = spoilable(program) {
        let spoiled = Arguments::new(program, Data::Spoiled(seed, 1));
        if let refusal @ Err(_) = attempt(reference, "bad index", || Ok(spoiled.call(&function)))? {
            everywhere("bad index", &ways, &spoiled, &refusal)?;
            coverage.refused_indices += 1;
        }
        // Of several, the first in the order of the compiled loops is named, whoever runs them.
        let spoiled = Arguments::new(program, Data::Spoiled(seed, 9));
        let refusal = attempt((best, 1), "bad indices", || Ok(spoiled.call(&function)))?;
        everywhere("bad indices", &ways, &spoiled, &refusal)?;
    }

    if program.steps.iter().any(|step| reads_bits(&step.op)) {
        ways.retain(|way| way.0 == best);
    }
    ways.retain(|&way| way != (best, 1));
    let rough = Arguments::new(program, Data::Rough);
    let rounded = attempt((best, 1), "rough data", || Ok(rough.call(&function)))?;
    everywhere("rough data", &ways, &rough, &rounded)?;

    // Each program is counted once.
    if families().last().is_some_and(|last| last.fastest != best) {
        return Ok(());
    }
    let compile = |donated, borrowed: &_| function.compile(donated, borrowed).unwrap();
    let report = on(best, 1, || exact.pass(compile)).report().to_string();
    let is_banded = |line: &str| line.starts_with("pass ") && !line.ends_with("bands 1");
    coverage.programs += 1;
    coverage.banded += usize::from(report.lines().any(is_banded));
    coverage.tiled += usize::from(report.contains("tiled"));
    coverage.run_time_sizes += usize::from(exact.0.iter().any(|(_, cells)| cells.is_none()));
    Ok(())
}
