//! Graph to program: optimise, lower to nests, schedule in bands, plan memory and emit kernel IR.
//! [`compile`] lists the passes in order.

mod emit;
mod lower;
mod machine;
mod nest;
mod optimise;
mod pipeline;
mod plan;
mod report;
mod schedule;
mod script;

pub use machine::Machine;
pub use optimise::{check_for_nans, simplify};
pub use pipeline::{Driver, compile, compile_for_export, compile_for_gpu};
pub use plan::reservations::Reservation;
pub use report::{KernelCost, Report};
