//! What the memory planner gains: in time, in copies and in the peak of a process's memory.

mod problems;
mod programs;
#[cfg(test)]
mod tests;

use crate::models::Trainer;
use crate::peer::Peer;
use crate::timing::{heading, in_turns};
use anyhow::{Context, Result, ensure};
use problems::Problem;
use raddle::{Settings, Slice};
use raddle_examples::transformer::Config;
use std::process::Command;
use std::time::Instant;

const MEGABYTE: f64 = 1e6;
/// The name under which a fresh process trains, and for how many steps.
const TRAINING: &str = "training";
const STEPS: usize = 3;

fn algorithms() -> [Problem; 5] {
    [
        Problem::lu(2048, 64),
        Problem::needleman_wunsch(4096, 32),
        Problem::heat(2048, 100),
        Problem::lattice_boltzmann(1024, 20),
        Problem::tridiagonal(1024, 4096),
    ]
}

/// Updates of a matrix of `side` from its other cells. Storing the new values leaves it to the planner.
fn slice_updates(side: usize) -> [Problem; 3] {
    [
        Problem::slice_update("First quarter of the rows from the last", side, |x| {
            let rows = x.dim(0).known().expect("the shape is fixed") / 4;
            x.at(..rows).set((x.get(-rows..) * 3.0).materialize())
        }),
        Problem::slice_update("Odd columns from even", side, |x| {
            let columns = |first: i64| (.., Slice::from(first..).step(2));
            x.at(columns(1)).set((x.get(columns(0)) * 3.0).materialize())
        }),
        Problem::slice_update("Interior from the border", side, |x| {
            let interior = x.get((1.., 1..)) - x.get((1.., ..1)) * x.get((..1, 1..));
            x.at((1.., 1..)).set(interior.materialize())
        }),
    ]
}

fn gigabyte_updates() -> [Problem; 3] {
    slice_updates(1 << 14)
}

/// A size at which the activations outweigh the weights many times.
fn training_config() -> Config {
    Config { batch: 32, context: 256, ..Config::default() }
}

fn resident_bytes(field: &str) -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")
        .context("peaks are read from Linux's /proc")?;
    let line = status.lines().find(|line| line.starts_with(field));
    let kibibytes = line
        .and_then(|line| line.split_whitespace().nth(1))
        .context("the status has no such field")?;
    Ok(kibibytes.parse::<f64>()? * 1024.0)
}

/// Prints the resident bytes before the work of this name, and at its peak. A problem's arguments count as
/// before it, and a model does not.
pub fn print_peak(name: &str) -> Result<()> {
    let before;
    if name == TRAINING {
        before = resident_bytes("VmRSS")?;
        let mut trainer = Trainer::new(training_config())?;
        (0..STEPS).try_for_each(|_| trainer.advance().map(drop))?;
    } else {
        let mut problems = algorithms().into_iter().chain(gigabyte_updates());
        let problem = problems.find(|problem| problem.name == name).context("no such problem")?;
        let arguments = problem.arguments()?;
        before = resident_bytes("VmRSS")?;
        problem.function.call(arguments)?;
    }
    println!("{before} {}", resident_bytes("VmHWM")?);
    Ok(())
}

/// What [`print_peak`] prints in a fresh process.
fn peak(name: &str, plans: bool) -> Result<[f64; 2]> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--peak", name]).env("RADDLE_PLAN_MEMORY", if plans { "1" } else { "0" });
    let output = command.output()?;
    ensure!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout)?;
    let (before, peak) = text.trim().split_once(' ').context("it prints two numbers")?;
    Ok([before.parse()?, peak.parse()?])
}

fn algorithm_table() -> Result<()> {
    heading(&[
        "Planning on / off",
        "ms",
        "Gain",
        "Arguments, MB",
        "Peak, MB",
        "Copied a trip, at most, MB",
    ]);
    let base = Settings::current()?;
    for problem in algorithms() {
        let [on, off] = [true, false].map(|plans| base.with_memory_planning(plans));
        let copied = |settings: Settings| -> Result<f64> {
            let compiled = settings.scope(|| problem.function.compile(problem.arguments()?))?;
            Ok(compiled.report().copied_bytes as f64 / problem.trips as f64 / MEGABYTE)
        };
        // This compiles both, so the turns do not.
        let copied = [copied(on)?, copied(off)?];
        let turn = |settings: Settings| {
            let (arguments, started) = (problem.arguments()?, Instant::now());
            settings.scope(|| problem.function.call(arguments))?;
            Ok(started.elapsed().as_secs_f64() * 1e3)
        };
        let [fast, slow] = in_turns(7, [&mut || turn(on), &mut || turn(off)])?;
        let bytes = problem
            .arguments()?
            .into_iter()
            .map(|x| Ok(x.to_bytes()?.len()))
            .sum::<Result<usize>>()?;
        let peaks =
            [peak(&problem.name, true)?, peak(&problem.name, false)?].map(|x| x[1] / MEGABYTE);
        println!(
            "| {} | {fast:.1} / {slow:.1} | {:.2} | {:.0} | {:.0} / {:.0} | {:.2} / {:.2} |",
            problem.name,
            slow / fast,
            bytes as f64 / MEGABYTE,
            peaks[0],
            peaks[1],
            copied[0],
            copied[1]
        );
    }
    Ok(())
}

fn update_table() -> Result<()> {
    heading(&["Update of a donated 1 GiB matrix", "Growth of the peak", "With planning off"]);
    for Problem { name, .. } in gigabyte_updates() {
        let [on, off] = [peak(&name, true)?, peak(&name, false)?]
            .map(|[before, peak]| 100.0 * (peak / before - 1.0));
        println!("| {name} | {on:.2}% | {off:.0}% |");
    }
    Ok(())
}

fn training_table(peer: impl Fn() -> Result<Peer>) -> Result<()> {
    let Config { layers, width, heads, context, batch } = training_config();
    let other = |library: &str| {
        peer()?.ask(&[&"train_peak", &library, &STEPS, &layers, &width, &heads, &context, &batch])
    };
    let rows = [
        ("raddle", peak(TRAINING, true)?),
        ("raddle, planning off", peak(TRAINING, false)?),
        ("PyTorch", other("torch")?),
        ("JAX, with donation", other("jax")?),
    ];
    let title = format!("Training, batch {batch}, context {context}");
    heading(&[&title, "Peak, MB", "raddle's share", "Over the idle process, MB", "raddle's share"]);
    let [own_idle, own_peak] = rows[0].1;
    for (name, [idle, peak]) in rows {
        println!(
            "| {name} | {:.0} | {:.0}% | {:.0} | {:.0}% |",
            peak / MEGABYTE,
            100.0 * own_peak / peak,
            (peak - idle) / MEGABYTE,
            100.0 * (own_peak - own_idle) / (peak - idle)
        );
    }
    Ok(())
}

/// `peer` starts a fresh process each time.
pub fn tables(peer: impl Fn() -> Result<Peer>) -> Result<()> {
    algorithm_table()?;
    println!();
    update_table()?;
    println!();
    training_table(peer)
}
