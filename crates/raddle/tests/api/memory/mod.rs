//! Copies that must vanish, copies that only look as if they could, and what the report says of those.
//!
//! The kinds of cases come from the Futhark compiler's tests and faults, and from Munksgaard et al.,
//! "Memory Optimizations in an Array Language", SC22.
#![allow(clippy::reversed_empty_ranges, reason = "a negative end counts from the back")]

mod harness;
mod recomputing;
mod reports;
mod traps;
mod vanishing;
