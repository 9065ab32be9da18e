//! The kernel IR: typed SSA over scalars, vectors and masks, with structured control flow. The
//! compiler writes it and the back ends read it.

pub mod arithmetic;
mod builder;
mod causes;
mod elementary;
mod fold;
pub mod gpu;
mod interleave;
mod interpreter;
mod ir;
mod print;
mod program;
mod verify;

pub use builder::Builder;
pub use causes::Causes;
pub use interpreter::{Region, interpret};
pub use ir::*;
pub use program::*;
pub use verify::verify;
