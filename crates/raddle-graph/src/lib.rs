//! The graph: array primitives in pure SSA with nested regions, with its typing rules, verifier,
//! printer and reference interpreter.

mod build;
mod control;
mod copy;
mod cut;
mod external;
mod flow;
mod graph;
mod hoist;
mod infer;
mod interpret;
mod op;
mod print;
mod rewrite;
mod verify;

pub use control::{Call, CustomRule, Loop, MOST_CELLS, counted_trips};
pub use copy::Copier;
pub use cut::ENDLESS;
pub use external::{External, Rules};
pub use flow::Reach;
pub use graph::{Graph, Node, Operands, Region, Type, Value};
pub use infer::infer;
pub use interpret::{Tensor, interpret};
pub use op::{Axes, Contraction, Op, is_one_to_one};
pub use rewrite::Rewriter;
pub use verify::verify;
