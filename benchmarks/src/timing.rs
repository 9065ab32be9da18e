//! Times contenders in turns, so that a machine whose speed drifts treats them alike.

use anyhow::Result;
use raddle::random::{self, Key};
use raddle::{Array, DType};
use std::time::Instant;

/// One turn of a contender, which gives the seconds that its work takes.
pub type Turn<'a> = &'a mut dyn FnMut() -> Result<f64>;

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median seconds of `work`, run for about `seconds` after one untimed run.
pub fn time<T>(seconds: f64, mut work: impl FnMut() -> raddle::Result<T>) -> Result<f64> {
    work()?;
    let (started, mut samples, mut batch) = (Instant::now(), Vec::new(), 1);
    while samples.len() < 3 || started.elapsed().as_secs_f64() < seconds {
        let start = Instant::now();
        for _ in 0..batch {
            std::hint::black_box(work()?);
        }
        // Batches grow until reading the clock no longer matters.
        match start.elapsed().as_secs_f64() {
            elapsed if elapsed < 2e-5 => batch *= 2,
            elapsed => samples.push(elapsed / f64::from(batch)),
        }
    }
    Ok(median(samples))
}

/// As [`time`], for a probe, which cannot fail.
pub fn time_probe(seconds: f64, mut probe: impl FnMut()) -> Result<f64> {
    time(seconds, || {
        probe();
        Ok(())
    })
}

/// The median over `rounds` turns of each contender.
pub fn in_turns<const N: usize>(rounds: usize, mut contenders: [Turn; N]) -> Result<[f64; N]> {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (contender, samples) in contenders.iter_mut().zip(&mut samples) {
            samples.push(contender()?);
        }
    }
    Ok(samples.map(median))
}

/// Normal random numbers, already computed.
pub fn data(seed: u64, shape: &[usize], dtype: DType) -> Result<Array> {
    let array = random::normal(&Key::new(seed), shape, dtype);
    raddle::evaluate(&array)?;
    Ok(array)
}

/// Starts a Markdown table.
pub fn heading(columns: &[&str]) {
    println!("| {} |\n{}|", columns.join(" | "), "|---".repeat(columns.len()));
}
