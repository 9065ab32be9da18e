//! Tests that run generated code, or read it.

mod aarch64;
mod c_agrees;
mod differential;
mod generator;
mod harness;
mod listing;
mod tiles;
#[cfg(feature = "x86")]
mod x86;
