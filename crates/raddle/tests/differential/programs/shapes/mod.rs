//! Families of programs, each at the sizes at which some optimisation begins to apply.
//!
//! They have no oracle: each keeps its numbers whole and small, so that Note [No tolerances] holds.

mod checks;
mod contractions;
mod derivatives;
mod draw;
mod identities;
mod narrow;
mod recurrences;
mod reductions;
mod short_axes;
mod sorts;
mod stencils;
mod updates;

use super::check_seeds;
use super::input::Data;
use super::program::Op;
use super::run::{Arguments, Failure, Outcome, attempt, compare, on_devices, under_other_settings};
use crate::cells::{Cells, families};
use draw::Draw;
use raddle::{Array, Backend, Settings, jit};
use std::sync::Mutex;

/// Draws the arguments of a program as it goes, and gives its results.
type Family = fn(&mut Draw) -> Vec<Array>;

/// The interpreters take too long over more than so many operations.
const MOST_INTERPRETED: u64 = 3_000_000;
/// One seed in so many also goes through the C compiler, which is slow.
const SEEDS_FOR_C: u64 = 16;

/// How many programs reached each part of the compiler.
#[derive(Debug, Default)]
struct Coverage {
    programs: usize,
    interpreted: usize,
    /// With several kernels in one pass of several bands.
    chained: usize,
    tiled: usize,
    /// On the miniature machine.
    swept: usize,
}

/// The parameters that a program draws, and its choices as text.
fn survey(family: Family, seed: u64) -> Result<(Vec<Op>, String), Failure> {
    let found = Mutex::default();
    let trace = jit(|_: &Array| {
        let mut draw = Draw::new(seed, None, false);
        let results = family(&mut draw);
        *found.lock().unwrap() = draw.finish();
        results
    });
    let compile = || trace.compile(Array::scalar(0)).map(drop).map_err(|x| x.to_string());
    attempt((Backend::Reference, 1), "tracing", compile)?;
    Ok(std::mem::take(&mut found.lock().unwrap()))
}

fn check_program(
    (family, seed): (Family, u64),
    parameters: &[Op],
    coverage: &mut Coverage,
) -> Result<(), Failure> {
    let [function, plain] = [false, true].map(|is_plain| {
        jit(move |donated: Vec<Array>, borrowed: &Vec<Array>| {
            family(&mut Draw::new(seed, Some([borrowed.clone(), donated]), is_plain))
        })
    });
    let [exact, rough] = [Data::Exact, Data::Rough].map(|data| Arguments::of(parameters, data));
    let call = |arguments: &Arguments, is_plain: bool| -> Outcome {
        let function = if is_plain { &plain } else { &function };
        arguments.pass(|donated, borrowed| {
            function.call(donated, borrowed)?.iter().map(Cells::read).collect()
        })
    };
    let succeed = |arguments, is_plain| call(arguments, is_plain).map_err(|x| x.to_string());
    let expected = Ok(attempt((Backend::Reference, 1), "jit", || succeed(&exact, true))?);
    let report = attempt((Backend::best(), 1), "compiling", || {
        let compiled = exact.pass(|donated, borrowed| function.compile(donated, borrowed));
        Ok(compiled.map_err(|x| x.to_string())?.report().clone())
    })?;
    let is_interpreted = report.flops <= MOST_INTERPRETED;
    for family in families() {
        let ways = family.ways(is_interpreted, seed % SEEDS_FOR_C == SEEDS_FOR_C - 1);
        for &way in &ways {
            attempt(way, "jit", || compare(&call(&exact, false), &expected))?;
        }
        let rounded = Ok(attempt((family.fastest, 1), "rough data", || succeed(&rough, false))?);
        for &way in ways.iter().filter(|way| way.1 > 1) {
            attempt(way, "rough data", || compare(&call(&rough, false), &rounded))?;
        }
    }
    let is_right = || compare(&call(&exact, false), &expected);
    under_other_settings(seed, is_interpreted, is_right)?;
    on_devices(seed, is_interpreted, "jit", is_right)?;
    let text = report.to_string();
    let is_chain = |pass: &str| {
        !pass.lines().next().is_some_and(|line| line.ends_with("bands 1"))
            && pass.matches("kernel ").count() > 1
    };
    coverage.programs += 1;
    coverage.interpreted += usize::from(is_interpreted);
    coverage.chained += usize::from(text.split("pass ").skip(1).any(is_chain));
    coverage.tiled += usize::from(text.contains("tiled"));
    let miniature =
        Settings::current().unwrap().with_backend(Backend::best()).with_miniature_machine(true);
    let compiled =
        miniature.scope(|| exact.pass(|donated, borrowed| function.compile(donated, borrowed)));
    coverage.swept +=
        usize::from(compiled.is_ok_and(|x| x.report().to_string().contains("on strips")));
    Ok(())
}

fn check(family: Family, seeds: u64, is_enough: fn(&Coverage) -> bool) {
    let check = |seed, coverage: &mut Coverage| match survey(family, seed) {
        Ok((parameters, choices)) => check_program((family, seed), &parameters, coverage)
            .err()
            .map(|failure| format!("{failure}\n{choices}\n{parameters:?}")),
        Err(failure) => Some(failure.to_string()),
    };
    check_seeds(0..seeds, check, is_enough);
}
