//! Rust functions that compiled code calls, for work that a library does better than a nest.

use std::fmt::Debug;

/// A pure function from the bytes of some arrays to the bytes of others. Two routines that print
/// alike under `Debug` must compute the same.
pub trait Routine: Debug + Send + Sync {
    /// Fills `results`, which start as zeros, from `operands`, and says whether it could. All are
    /// dense and row-major. The results are aligned to their elements, and the operands may not be.
    fn run(&self, operands: &[&[u8]], results: &mut [&mut [u8]]) -> bool;

    /// Roughly the cycles that one run takes.
    fn cycles(&self) -> f64;
}
