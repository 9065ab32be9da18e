//! The primitive that calls a Rust routine, and carries its own derivative rules.

use crate::{Graph, Type, Value};
use raddle_base::{CheckMessage, Result, Routine};
use std::sync::Arc;

/// A routine's derivative rules. They append nodes to the graph, and `None` is a zero.
pub trait Rules: Send + Sync {
    /// The tangents of the results of the node `call`, which must be linear in `tangents`.
    fn tangents(
        &self,
        graph: &mut Graph,
        call: Value,
        tangents: &[Option<Value>],
    ) -> Result<Vec<Option<Value>>>;

    /// The cotangents of the operands that `call` is linear in, from those of its results.
    fn transpose(
        &self,
        graph: &mut Graph,
        call: Value,
        is_linear: &[bool],
        cotangents: &[Option<Value>],
    ) -> Result<Vec<Option<Value>>>;
}

/// A call of a routine on each item of a batch. The operands and the results all start with the
/// batch's axes, and the rest of their extents are known.
#[derive(Clone)]
pub struct External {
    /// What it computes.
    pub routine: Arc<dyn Routine>,
    /// Its derivatives.
    pub rules: Arc<dyn Rules>,
    /// How the routine prints, which stands for it when graphs are compared.
    pub name: String,
    /// The number of axes in the batch.
    pub batch_rank: usize,
    /// The types of the results.
    pub results: Vec<Type>,
    /// What the call fails with if the routine does.
    pub failure: CheckMessage,
    /// See [`Op::prints`](crate::Op::prints). The items then run in order.
    pub prints: bool,
}

impl External {
    fn identity(&self) -> (&str, usize, &[Type], &CheckMessage) {
        (&self.name, self.batch_rank, &self.results, &self.failure)
    }
}

impl PartialEq for External {
    fn eq(&self, other: &External) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for External {}

impl std::hash::Hash for External {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl std::fmt::Debug for External {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.name)
    }
}
