//! Derivatives, batching and sharding, as graph to graph transforms.
//!
//! Each primitive has one forward rule, which is linear in the tangents. Reverse mode applies those
//! rules to placeholder tangents and transposes the linear nodes that they leave. Both only add
//! ordinary nodes to the graph, and carries and results to its loops and branches, so they compose
//! with each other and with batching to any order.

mod batch;
mod builder;
mod forward;
mod partials;
mod products;
mod reverse;
mod shard;
mod tangents;

pub use batch::add_map;
pub use forward::jvp;
pub use reverse::vjp;
pub use shard::{Member, Sharded, shard};
