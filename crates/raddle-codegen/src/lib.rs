//! Kernel IR to machine code or source text.

pub mod c;
mod native;
pub mod x86;
