//! A small byte-level transformer and its training, which the `train` program runs.
//!
//! Read [`transformer`] and then [`training`]. The other modules only move files.

pub mod checkpoint;
pub mod text;
pub mod training;
pub mod transformer;
