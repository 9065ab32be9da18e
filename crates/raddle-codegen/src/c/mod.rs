//! Kernel IR to C. `expression` and `statement` print what the languages of the C family share,
//! and ask a `Dialect` for the rest.

mod dialect;
mod expression;
mod gnu;
pub mod gpu;
mod statement;

pub use gnu::{ENTRY_SYMBOL, print, print_embedded};
