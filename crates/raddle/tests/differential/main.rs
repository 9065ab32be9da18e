//! Checks of the whole pipeline through the public API, in one binary so that it links once.

mod cells;
mod programs;
mod regressions;
