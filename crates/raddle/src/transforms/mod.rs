//! Functions that take functions: compilation and derivatives.

pub mod derivatives;
pub mod flat;
pub mod function;
pub mod jit;
