//! Rust functions that compiled code calls: work that a library does better than a nest, and the user's own.

use crate::Cause;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Whether a routine succeeded and, if not, whatever it has to add to the message of its call.
pub type Outcome = Result<(), Option<Cause>>;

/// A pure function from the bytes of some arrays to the bytes of others. Two routines that print
/// alike under `Debug` must compute the same.
pub trait Routine: Debug + Send + Sync {
    /// Fills `results`, which start as zeros, from `operands`. All are dense and row-major. The results
    /// are aligned to their elements, and the operands may not be.
    fn run(&self, operands: &[&[u8]], results: &mut [&mut [u8]]) -> Outcome;

    /// As [`Routine::run`], with a panic as a failure that quotes it.
    fn attempt(&self, operands: &[&[u8]], results: &mut [&mut [u8]]) -> Outcome {
        catch_unwind(AssertUnwindSafe(|| self.run(operands, results))).unwrap_or_else(|payload| {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let message = match text.or(payload.downcast_ref::<&str>().copied()) {
                Some(text) => format!("it panicked: {text}"),
                None => "it panicked".into(),
            };
            Err(Some(Box::<dyn std::error::Error + Send + Sync>::from(message).into()))
        })
    }

    /// About the most that one run allocates by ways that cannot fail gently.
    fn working_bytes(&self) -> usize {
        0
    }

    /// Roughly the cycles that one run takes.
    fn cycles(&self) -> f64;

    /// A short name, and what a function that stands in for it in exported code must do.
    fn contract(&self) -> (String, String);
}
