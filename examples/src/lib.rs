//! A small byte-level transformer and its training, which the `train` program runs.
//!
//! Read [`transformer`] and then [`training`]. The other modules only move files.

pub mod checkpoint;
pub mod text;
pub mod training;
pub mod transformer;

use std::process::ExitCode;

/// Ends a program, with its error and the causes on one line.
pub fn exit_code(outcome: anyhow::Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
