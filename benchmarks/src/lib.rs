//! Times raddle beside its baselines, and prints Markdown tables. `docs/performance.md` gives the method.
#![cfg(target_arch = "x86_64")]

mod calls;
mod ceilings;
mod kernels;
mod models;
mod peer;
mod planning;
mod timing;

use anyhow::{Context, Result};
use ceilings::Probes;
use clap::{Parser, ValueEnum};
use peer::Peer;
use raddle::Settings;

#[derive(Clone, Copy, ValueEnum)]
enum Section {
    Matmul,
    Memory,
    Planning,
    Train,
    Gpt2,
    Calls,
    Backends,
}

/// Times raddle beside NumPy, PyTorch, JAX, its own C back end and the machine's ceilings.
#[derive(Parser)]
#[command(name = "benchmark")]
struct Options {
    /// The sections to run; all by default
    sections: Vec<Section>,
    /// A Python that has the packages in benchmarks/requirements.txt
    #[arg(long, default_value = "python3")]
    python: String,
    /// Prints the seconds of one first call, which only a fresh process can time
    #[arg(long, hide = true)]
    first_call: Option<calls::First>,
    /// Prints the resident bytes before and at the peak of one piece of work, which needs a fresh process too
    #[arg(long, hide = true)]
    peak: Option<String>,
}

/// Runs the sections that the command line names.
pub fn run() -> Result<()> {
    let options = Options::parse();
    if let Some(which) = options.first_call {
        println!("{}", calls::first(which)?);
        return Ok(());
    }
    if let Some(name) = &options.peak {
        return planning::print_peak(name);
    }
    let threads = Settings::current()?.threads();
    let probes = || Probes::new(threads).context("the ceilings are measured with AVX2 or AVX-512");
    let peer = || Peer::start(&options.python, threads);
    let all = Section::value_variants();
    for section in if options.sections.is_empty() { all } else { &options.sections } {
        match section {
            Section::Matmul => kernels::matmul(probes()?, &mut peer()?)?,
            Section::Memory => kernels::memory(probes()?)?,
            Section::Planning => planning::tables(peer)?,
            Section::Train => models::train(&mut peer()?)?,
            Section::Gpt2 => models::gpt2(probes()?, &mut peer()?)?,
            Section::Calls => calls::table()?,
            Section::Backends => kernels::backends()?,
        }
        println!();
    }
    Ok(())
}
