//! What lies between an operation on arrays and the compiler.
//!
//! An operation checks its arguments inside [`record::build`] and ends in [`record::primitive`].
//! Under a transform that adds a node to the thread's [`trace`]; otherwise it makes a [`pending`]
//! array, whose recipe [`compute`] traces when its value is wanted. Either way one graph goes to a
//! [`routine`], which compiles and runs it.

pub mod complex;
pub mod compute;
pub mod external;
pub mod pending;
pub mod place;
pub mod record;
pub mod routine;
pub mod settings;
pub mod sharded;
pub mod sizes;
pub mod trace;
