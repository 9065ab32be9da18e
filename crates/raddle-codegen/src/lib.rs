//! Kernel IR to machine code or source text.

#[cfg(feature = "aarch64")]
mod aarch64;
pub mod c;
mod instruction_set;
#[cfg_attr(not(any(feature = "aarch64", feature = "x86")), expect(dead_code))]
mod native;
#[cfg(feature = "x86")]
mod x86;

pub use instruction_set::InstructionSet;
pub use native::object::{BackEnd, MachineCode, Object};
