//! Derivatives, as graph to graph transforms.
//!
//! Each primitive has one forward rule, which is linear in the tangents. Reverse mode applies those
//! rules to placeholder tangents and transposes the linear nodes that they leave. Both only append
//! ordinary nodes to the graph, so they compose to any order.

mod builder;
mod forward;
mod partials;
mod products;
mod transpose;

pub use forward::jvp;
pub use transpose::vjp;
