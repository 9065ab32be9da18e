//! Each part of the public API against known values, in one binary so that it links once.

mod callbacks;
mod cells;
mod complex;
mod control;
mod debugging;
mod display;
mod einsum;
mod errors;
mod export;
mod files;
mod fourier;
mod indexing;
mod linalg;
#[cfg(feature = "ndarray")]
mod memory;
mod nn;
mod random;
mod run_time_sizes;
mod searching;
