//! The kernel IR: typed SSA over scalars, vectors and masks, with structured control flow. The
//! compiler writes it and the back ends read it.

mod builder;
mod fold;
mod ir;
mod program;

pub use builder::Builder;
pub use ir::*;
pub use program::*;
