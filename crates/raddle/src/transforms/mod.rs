//! Functions that take functions: compilation and derivatives.

pub mod derivatives;
pub mod function;
pub mod jit;
