//! Checks of the whole pipeline through the public API, in one binary so that it links once.

mod calls;
mod cells;
mod fusion;
mod gpus;
mod meshes;
mod numbers;
mod operations;
mod profiles;
mod programs;
mod regressions;
