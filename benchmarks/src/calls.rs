//! What a call costs: the first, which traces and compiles, and a steady one of a tiny function.

use crate::models::Trainer;
use crate::timing::{heading, median, time};
use anyhow::Result;
use clap::ValueEnum;
use raddle::{Array, Keep, jit};
use raddle_examples::transformer::Config;
use std::process::Command;
use std::time::Instant;

#[derive(Clone, Copy, ValueEnum)]
pub enum First {
    Small,
    Train,
}

/// Twenty operations, with three reductions and three elementary functions.
fn twenty_operations(x: &Array, y: &Array) -> Array {
    let centred = x - x.mean(Keep(-1));
    let scale = (centred.square().mean(Keep(-1)) + 1e-5).sqrt();
    let hidden = (centred / scale * y + 0.5).tanh();
    let gate = 1.0 / (1.0 + (-y).exp());
    ((hidden * gate + x).maximum(0) * y).sum(-1)
}

/// The seconds of this process's first call.
pub fn first(which: First) -> Result<f64> {
    let started = match which {
        First::Small => {
            let (x, started) = (Array::from_slice(&[0.5f32; 6400], [64, 100]), Instant::now());
            jit(twenty_operations).call(&x, &x)?;
            started
        }
        First::Train => {
            let (mut trainer, started) = (Trainer::new(Config::default())?, Instant::now());
            trainer.advance()?;
            started
        }
    };
    Ok(started.elapsed().as_secs_f64())
}

pub fn table() -> Result<()> {
    heading(&["Calls", "Time"]);
    for (name, which) in [("20 operations", "small"), ("the training step", "train")] {
        let fresh = |_| -> Result<f64> {
            let output =
                Command::new(std::env::current_exe()?).args(["--first-call", which]).output()?;
            Ok(String::from_utf8(output.stdout)?.trim().parse()?)
        };
        let seconds = median((0..11).map(fresh).collect::<Result<_>>()?);
        println!("| First call of {name}: trace, compile, run | {:.2} ms |", seconds * 1e3);
    }
    let (axpy, x) = (jit(|x: &Array, y: &Array| 2.5 * x + y), Array::from_slice(&[1f32; 16], [16]));
    println!(
        "| Steady call of `2.5 * x + y` on 16 elements | {:.0} ns |",
        time(1.0, || axpy.call(&x, &x))? * 1e9
    );
    Ok(())
}
