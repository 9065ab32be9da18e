//! Solves the heat equation on a square plate, split by rows, in one compiled loop.

use anyhow::{Result, ensure};
use clap::Parser;
use raddle::{Array, DType, Mesh, NewAxis, Settings, Sharding, evaluate, fori_loop, jit, linspace};
use std::f64::consts::PI;
use std::process::ExitCode;
use std::time::Instant;

/// The diffusivity times a step, over a cell's area. Beyond a quarter the method is unstable.
const RATE: f64 = 0.2;

/// Lets a warm patch cool on a plate whose edges stay cold, and compares the result with the exact one.
///
/// Built with `--features mpi` and started by `mpirun`, each process holds only its own rows.
#[derive(Parser)]
#[command(name = "heat")]
struct Options {
    /// The cells along each side
    #[arg(long, value_name = "N", default_value_t = 2048)]
    size: usize,
    /// The steps in time
    #[arg(long, value_name = "N", default_value_t = 512)]
    steps: usize,
    /// Lists what was compiled
    #[arg(long)]
    report: bool,
}

/// Nothing here knows how the plate is split.
#[allow(clippy::reversed_empty_ranges, reason = "a negative end counts from the back")]
fn cool(plate: Array, steps: usize) -> Array {
    let step = |_: &_, plate: Array| {
        let middle = plate.get((1..-1, 1..-1));
        let around = plate.get((..-2, 1..-1))
            + plate.get((2.., 1..-1))
            + plate.get((1..-1, ..-2))
            + plate.get((1..-1, 2..));
        let next = &middle + RATE * (around - 4 * &middle);
        plate.at((1..-1, 1..-1)).set(next)
    };
    fori_loop(0, steps, step, plate)
}

fn run(Options { size, steps, report }: Options) -> Result<()> {
    ensure!(size >= 3, "a plate has at least 3 cells a side");
    let mesh = Mesh::world(Settings::current()?.device())?;
    // Only the rows that a process holds are ever computed there.
    let wave = (linspace(0, 1, size, DType::F64) * PI).sin();
    let plate = (wave.get((.., NewAxis)) * &wave).shard(&Sharding::split(mesh, 0));
    let before = plate.sum(..).item::<f64>()?;

    let function = jit(|plate: Array| cool(plate, steps));
    let compiled = function.compile(plate.clone())?;
    let start = Instant::now();
    let plate = compiled.call(plate)?;
    evaluate(&plate)?;
    let seconds = start.elapsed().as_secs_f64();
    let after = plate.sum(..).item::<f64>()?;
    if mesh.rank() > 0 {
        return Ok(());
    }
    if report {
        println!("{}", compiled.report());
    }
    // The patch keeps its shape, and loses the same share on each step.
    let exact =
        (1.0 - 8.0 * RATE * (PI / 2.0 / (size - 1) as f64).sin().powi(2)).powf(steps as f64);
    let sent: u64 = compiled.report().transfers.iter().map(|x| x.bytes * x.runs).sum();
    let own_bytes = plate.parts()?[0].to_bytes()?.len();
    println!("heat left {:.9}, exactly {exact:.9}", after / before);
    println!("{} ranks, {seconds:.3} s", mesh.size());
    println!(
        "each rank: {own_bytes} bytes of plate, {} of scratch, {} sent a step",
        compiled.report().scratch_bytes,
        sent / steps.max(1) as u64
    );
    Ok(())
}

fn main() -> ExitCode {
    raddle_examples::exit_code(run(Options::parse()))
}
