//! Tests that run generated code, or read it.

mod differential;
mod generator;
mod harness;
mod quality;
