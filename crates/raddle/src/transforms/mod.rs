//! Functions that take functions: compilation, derivatives, batching and control flow.

pub mod associative;
pub mod branches;
pub mod custom;
pub mod derivatives;
pub mod dynamic;
pub mod flat;
pub mod function;
pub mod jacobians;
pub mod jit;
pub mod loops;
mod staging;
pub mod vmap;
