//! Rust functions that compiled code calls: work that a library does better than a nest, and the user's own.

use crate::Cause;
use std::fmt::Debug;

/// Whether a routine succeeded and, if not, whatever it has to add to the message of its call.
pub type Outcome = Result<(), Option<Cause>>;

/// A pure function from the bytes of some arrays to the bytes of others. Two routines that print
/// alike under `Debug` must compute the same.
pub trait Routine: Debug + Send + Sync {
    /// Fills `results`, which start as zeros, from `operands`. All are dense and row-major. The results
    /// are aligned to their elements, and the operands may not be.
    fn run(&self, operands: &[&[u8]], results: &mut [&mut [u8]]) -> Outcome;

    /// Roughly the cycles that one run takes.
    fn cycles(&self) -> f64;

    /// A short name, and what a function that stands in for it in exported code must do.
    fn contract(&self) -> (String, String);
}
