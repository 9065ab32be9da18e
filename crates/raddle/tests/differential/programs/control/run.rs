//! Runs one program and its derivatives in every way, and compares the results with the host's.

use super::evaluate::Machine;
use super::host::{Answer, answer};
use super::language::{
    Block, COUNTERS, Control, Expression, MOST_DEPTH, Place, Program, Statement, TABLE, wave,
};
use super::staged::Staged;
use crate::cells::{Cells, families, on};
use crate::programs::input::Data;
use crate::programs::program::{Named, Op};
use crate::programs::run::{
    Arguments, Failure, Outcome, Plan, attempt, compare, is_donated, on_devices,
    under_other_settings,
};
use raddle::{Array, Backend, Dimension, ErrorKind, Jit, jit};

/// The most that a smooth program's values and derivatives may reach, which bounds how errors grow.
pub const MOST_MAGNITUDE: f64 = 1e3;
const TOLERANCE: f64 = 1e-8;
const REFERENCE: (Backend, usize) = (Backend::Reference, 1);

/// How many programs reached each kind of check.
#[derive(Debug, Default)]
pub struct Coverage {
    pub programs: usize,
    pub dynamic: usize,
    pub refused: usize,
    pub differences: usize,
    pub in_registers: usize,
    pub alternating: usize,
    pub set_aside: usize,
}

type List = Vec<Array>;
/// It takes the borrowed and the donated parameters, and then those of each that are dynamic.
type Function<'a> = Jit<'a, (List, List, List, List), List>;

fn list_of(program: &Program, parameter: &Op) -> usize {
    usize::from(is_donated(parameter)) + 2 * usize::from(program.is_dynamic(parameter))
}

fn outputs(program: &Program, lists: [&List; 4]) -> List {
    let mut lists = lists.map(|list| list.iter());
    let next = |parameter| lists[list_of(program, parameter)].next().unwrap().clone();
    Staged.outputs(program, program.parameters.iter().map(next).collect())
}

fn function(program: &Program) -> Function<'_> {
    let function = jit(|a: &List, b: List, c: &List, d: List| outputs(program, [a, &b, c, &d]));
    let (least, most) = program.dynamic.unwrap_or_default();
    let dimension = Dimension::new("last", least..=most);
    function.dynamic(2, 0, &dimension).dynamic(3, 0, &dimension)
}

/// Gives `call` fresh arguments for the program's [`Function`].
fn pass<R>(program: &Program, call: impl FnOnce([List; 4]) -> R) -> R {
    Arguments::of(&program.parameters, Data::Rough).pass(|donated, borrowed| {
        let mut given = [borrowed.clone().into_iter(), donated.into_iter()];
        let mut lists = <[List; 4]>::default();
        for parameter in &program.parameters {
            let list = list_of(program, parameter);
            lists[list].extend(given[list % 2].next());
        }
        call(lists)
    })
}

fn call(program: &Program, function: &Function) -> Outcome {
    pass(program, |[a, b, c, d]| function.call(&a, b, &c, d)?.iter().map(Cells::read).collect())
}

/// Whether tracing refuses a position or a length, as it may even in code that would not run.
pub fn is_provably_out_of_range(program: &Program) -> bool {
    let program = &Program { outputs: (0..TABLE).collect(), ..program.clone() };
    let compile = |[a, b, c, d]: [List; 4]| function(program).compile(&a, b, &c, d).err();
    let error = attempt(REFERENCE, "trace", || Ok(pass(program, compile)));
    let is_refusal =
        |x: raddle::Error| x.kind() == ErrorKind::Index || x.message().contains("not broadcast");
    error.is_ok_and(|error| error.is_some_and(is_refusal))
}

fn floats(cells: &Cells) -> impl Iterator<Item = f64> {
    cells.iter().map(|cell| cell.to_float())
}

fn is_near(x: f64, y: f64, tolerance: f64) -> bool {
    (x - y).abs() <= tolerance * y.abs().max(1.0)
}

/// Requires the host's outputs, or for floats nearly those.
fn agrees(outcome: &Outcome, expected: &[Cells]) -> Result<(), String> {
    let snap = |(own, expected): (&Cells, &Cells)| {
        if !own.dtype.is_float() || own.shape != expected.shape {
            return own.clone();
        }
        let cell = |(x, y)| if is_near(x, y, TOLERANCE) { y } else { x }.into();
        Cells::new(own.dtype, &own.shape, floats(own).zip(floats(expected)).map(cell))
    };
    let snapped = outcome.clone().map(|outputs| outputs.iter().zip(expected).map(snap).collect());
    compare(&snapped, &Ok(expected.to_vec()))
}

/// Checks the program itself, and gives what the fastest back end made of it.
pub fn check_values(program: &Program, plan: Plan) -> Result<Outcome, Failure> {
    let function = function(program);
    let expected = attempt(REFERENCE, "host", || match answer(program) {
        Err(error) if error.kind() != ErrorKind::Index => Err(error.to_string()),
        answer => Ok(answer),
    })?;
    // Only a bad index whose value is used has to be noticed.
    let is_right = |outcome: Outcome| match (&outcome, &expected) {
        (_, Ok(answer)) => agrees(&outcome, &answer.outputs).map(|()| outcome),
        (Err(error), _) if error.kind() != ErrorKind::Index => Err(error.to_string()),
        _ => Ok(outcome),
    };
    let mut last = attempt(REFERENCE, "jit", || is_right(call(program, &function)))?;
    for family in families() {
        let ways = family.ways(plan.interpreter, plan.c);
        last = attempt(ways[0], "jit", || is_right(call(program, &function)))?;
        for &way in &ways[1..] {
            attempt(way, "same bits", || compare(&call(program, &function), &last))?;
        }
    }
    under_other_settings(plan.seed, plan.interpreter, || {
        is_right(call(program, &function)).map(drop)
    })?;
    on_devices(plan.seed, plan.interpreter, "jit", || match call(program, &function) {
        Err(error) if error.message().contains("split cannot have dynamic axes") => Ok(()),
        outcome => is_right(outcome).map(drop),
    })?;
    if plan.eager {
        // A host integer is a known position outside `jit`, and is refused even where it is not used.
        let stored = |x: Array| {
            x.item::<i64>()
                .ok()
                .filter(|_| x.is_weak())
                .map_or(x, |x| Array::from_slice(&[x], [0usize; 0]))
        };
        let eager = |lists: [List; 4]| {
            let lists = lists.map(|list| list.into_iter().map(stored).collect());
            outputs(program, lists.each_ref()).iter().map(Cells::read).collect()
        };
        _ = attempt((Backend::best(), 2), "eager", || is_right(pass(program, eager)))?;
    }
    Ok(expected.and(last))
}

/// The phase of the wave that is a variable's tangent, or its cotangent.
fn phase(variable: usize, reverse: bool) -> f64 {
    variable as f64 + if reverse { 0.9 } else { 0.0 }
}

/// The derivative of all arrays at the end by all arrays at the start, in one mode.
fn derivative(program: &Program, reverse: bool) -> Program {
    let arrays: Vec<_> = (0..COUNTERS.start).collect();
    let seeds = arrays.iter().map(|&x| Expression::Wave(x, phase(x, reverse), 1.0)).collect();
    let block = Block {
        control: Control::Derivative { seeds, reverse },
        index: TABLE + 1 + MOST_DEPTH,
        carried: arrays.clone(),
        bodies: vec![program.body.clone()],
    };
    Program { body: vec![Statement::Block(block)], outputs: arrays, ..program.clone() }
}

/// The host's arrays, from a start that is `step` along the tangents.
fn moved(program: &Program, step: f64) -> Answer {
    let add = |x| {
        let tangent = Expression::Wave(x, phase(x, false), step);
        Statement::Update(Place(x, Vec::new()), Named("add", |at, x| at.add(x)), tangent)
    };
    let body = (0..COUNTERS.start).map(add).chain(program.body.clone()).collect();
    answer(&Program { body, outputs: (0..COUNTERS.start).collect(), ..program.clone() })
        .expect("the program runs where it has not moved")
}

/// The product of the arrays with their tangents or cotangents, and the sum of its terms' magnitudes.
fn dot(arrays: &[Cells], reverse: bool) -> (f64, f64) {
    let terms = arrays.iter().enumerate().flat_map(|(variable, cells)| {
        floats(cells).enumerate().map(move |(cell, x)| x * wave(cell, phase(variable, reverse)))
    });
    terms.fold((0.0, 1.0), |(sum, scale), term| (sum + term, scale + term.abs()))
}

/// Checks a program and, if it is smooth, its derivatives. A failure comes with the program that shows it.
pub fn check(
    program: &Program,
    plan: Plan,
    coverage: &mut Coverage,
) -> Result<(), Box<(Program, Failure)>> {
    let values =
        |program: &Program| check_values(program, plan).map_err(|x| Box::new((program.clone(), x)));
    let is_refused = values(program)?.is_err();
    coverage.programs += 1;
    coverage.refused += usize::from(is_refused);
    coverage.dynamic += usize::from(program.parameters.iter().any(|x| program.is_dynamic(x)));
    let compile = |[a, b, c, d]: [List; 4]| function(program).compile(&a, b, &c, d).unwrap();
    let report = on(Backend::best(), 1, || pass(program, compile)).report().to_string();
    coverage.in_registers += usize::from(report.contains("in registers"));
    coverage.alternating += usize::from(report.contains("alternates"));
    coverage.set_aside += usize::from(report.contains("read while their array is overwritten"));
    if is_refused || !program.dtype.is_float() {
        return Ok(());
    }
    let modes = [false, true].map(|reverse| derivative(program, reverse));
    if !modes.iter().all(|x| answer(x).is_ok_and(|answer| answer.greatest <= MOST_MAGNITUDE)) {
        return Ok(());
    }
    let (Ok(tangents), Ok(cotangents)) = (values(&modes[0])?, values(&modes[1])?) else {
        unreachable!("both agree with the host")
    };
    let ((forward, scale), (reverse, _)) = (dot(&tangents, true), dot(&cotangents, false));
    const STEP: f64 = 1e-6;
    let [ahead, behind] = [STEP, -STEP].map(|step| moved(program, step));
    let slope = (dot(&ahead.outputs, true).0 - dot(&behind.outputs, true).0) / (2.0 * STEP);
    let is_smooth = ahead.decisions == behind.decisions;
    coverage.differences += usize::from(is_smooth);
    let agree = || {
        let is_right = (forward - reverse).abs() <= TOLERANCE * scale
            && (!is_smooth || (forward - slope).abs() <= 1e-4 * scale);
        let detail = format!("forward gives {forward}, reverse {reverse} and differences {slope}");
        is_right.then_some(()).ok_or(detail)
    };
    attempt(REFERENCE, "directional derivative", agree).map_err(|x| Box::new((program.clone(), x)))
}
