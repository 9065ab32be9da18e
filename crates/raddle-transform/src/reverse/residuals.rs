//! Decides which values of a region are stored for its backward pass, and which are computed again.
//!
//! Cheap operations may run again and dear ones may not. Among the choices that leaves, the fewest
//! bytes are a minimum cut between the dear values and the backward pass. That is what stores the slice
//! that was read rather than the carry that it came from.

use crate::builder::Builder;
use raddle_base::{Affine, BinaryOp, Bounds, ScalarOp, Size, UnaryOp};
use raddle_graph::{Copier, ENDLESS, Graph, Op, Type, Value};
use rustc_hash::FxHashSet;

/// A value whose extents vary from trip to trip is stored at their bounds, unless those come to more cells.
const MOST_PADDED: i64 = 1 << 24;

/// A backward pass that has been taken out of its region.
pub struct Backward {
    /// What the region must give for it.
    pub stored: Vec<Value>,
    /// The values that those stand for.
    saved: Vec<Value>,
    /// The saved values and the forward nodes that run again, in order.
    steps: Vec<Value>,
    /// The nodes of the pass itself.
    nodes: Vec<Value>,
    pub outputs: Vec<Option<Value>>,
}

fn is_cheap(graph: &Graph, value: Value) -> bool {
    use {BinaryOp::*, UnaryOp::*};
    let node = &graph[value];
    let takes_floats = node.operands.iter().any(|&x| graph[x].kind.dtype.is_float());
    match node.op {
        // Floats may round otherwise the second time, and an index or a choice must not change.
        Op::Scalar(_) if takes_floats && !node.kind.dtype.is_float() => false,
        Op::Scalar(ScalarOp::Unary(op)) => {
            matches!(op, Negate | Abs | Sign | Not | Floor | Ceil | Trunc | Round)
        }
        Op::Scalar(ScalarOp::Binary(op)) => {
            !takes_floats || matches!(op, Add | Subtract | Multiply | Minimum | Maximum)
        }
        Op::Scalar(_)
        | Op::Reshape(_)
        | Op::Concatenate { .. }
        | Op::Gather
        | Op::Check(_)
        | Op::Atom { .. } => true,
        Op::Mark | Op::StopGradient => true,
        ref other => other.is_free(),
    }
}

/// The forward part of the region being built.
struct Forward<'a> {
    graph: &'a Graph,
    own: FxHashSet<Value>,
    trips: i64,
    transient: &'a FxHashSet<Value>,
}

impl Forward<'_> {
    /// A size that is never negative, has none of the region's own atoms, and is at least `extent`.
    fn bound(&self, extent: &Size) -> Size {
        let (graph, mut bound) = (self.graph, extent.clone());
        while let Some(atom) = bound.atoms().filter(|atom| self.own.contains(&Value(atom.id))).max()
        {
            let (lower, upper) = graph.bounds(atom);
            let ends = [upper, lower].map(|end| bound.replacing(atom, &end));
            let higher = ends.into_iter().find(|end| bound.at_most(end, graph));
            bound = higher.unwrap_or_else(|| bound.greatest(graph).into());
        }
        match bound.least(graph) {
            least @ -16.. if bound.known().is_none() => bound - least.min(0),
            _ => extent.greatest(graph).max(0).into(),
        }
    }

    /// The type that `value` is stored as, unless it is too large to be.
    fn padded(&self, value: Value) -> Option<Type> {
        let (mut kind, mut padding) = (self.graph[value].kind.clone(), 1i64);
        for extent in kind
            .shape
            .iter_mut()
            .filter(|x| x.atoms().any(|atom| self.own.contains(&Value(atom.id))))
        {
            *extent = self.bound(extent);
            padding = padding.saturating_mul(extent.greatest(self.graph));
        }
        (padding <= MOST_PADDED).then_some(kind)
    }

    /// The price of keeping `value` for one trip, and whether it can be computed again instead.
    fn price(&self, value: Value) -> (u64, bool) {
        let (graph, node) = (self.graph, &self.graph[value]);
        let bytes = |kind: &Type| {
            (kind.count().greatest(graph).clamp(1, 1 << 40) as u64) * kind.dtype.bytes() as u64
        };
        if !self.own.contains(&value) {
            let mut root = value;
            while let Op::View { .. } = graph[root].op {
                root = graph[root].operands[0];
            }
            let is_stored = self.transient.contains(&root) && !node.op.has_several_results();
            return (
                if is_stored { bytes(&node.kind) / self.trips.max(1) as u64 } else { 0 },
                false,
            );
        }
        match (&node.op, self.padded(value)) {
            (Op::Parameter(_), _) if value == graph.body.parameters[0] => (0, false),
            (Op::Result { .. }, _) if !self.own.contains(&node.operands[0]) => (ENDLESS, true),
            (op, Some(kind)) if !op.has_several_results() && !matches!(op, Op::Atom { .. }) => {
                (bytes(&kind), is_cheap(graph, value))
            }
            _ => (ENDLESS, true),
        }
    }
}

impl Backward {
    /// Takes the nodes from position `turn` on out of the region being built, which runs `trips` times.
    pub fn take(
        graph: &mut Graph,
        turn: usize,
        outputs: Vec<Option<Value>>,
        trips: i64,
        transient: &FxHashSet<Value>,
    ) -> Backward {
        let mut own: FxHashSet<_> =
            graph.body.parameters.iter().chain(&graph.body.nodes[..turn]).copied().collect();
        let mut nodes = graph.take_out(turn);
        // The residuals of inner regions belong to the forward pass.
        nodes.retain(|&value| {
            let is_forward = matches!(graph[value].op, Op::Result { .. })
                && own.contains(&graph[value].operands[0]);
            if is_forward {
                graph.put_back(value);
                own.insert(value);
            }
            !is_forward
        });
        let mut needed = graph.prune(&mut nodes, outputs.iter().flatten().copied());

        let forward = Forward { graph, own, trips, transient };
        let order = || graph.body.parameters.iter().chain(&graph.body.nodes).copied();
        let cut = graph.cheapest_cut(
            &order().filter(|value| needed.contains(value)).collect::<Vec<_>>(),
            |value| forward.price(value),
        );
        for value in order().rev() {
            match cut.contains(&value) {
                _ if !needed.contains(&value) => {}
                true => needed.extend(
                    graph[value].kind.shape.iter().flat_map(Size::atoms).map(|atom| Value(atom.id)),
                ),
                false => graph.for_each_input(value, |input| _ = needed.insert(input)),
            }
        }
        let is_step =
            |value: &Value| needed.contains(value) && graph.body.parameters.first() != Some(value);
        let steps: Vec<_> = order().filter(is_step).collect();
        let saved: Vec<_> = steps.iter().copied().filter(|value| cut.contains(value)).collect();
        let kinds: Vec<_> =
            saved.iter().map(|&x| forward.padded(x).expect("it has a price")).collect();
        let store = |(&value, kind): (&Value, Type)| {
            Builder { source: graph[value].source, graph }.padded(value, &kind)
        };
        let stored = saved.iter().zip(kinds).map(store).collect();
        Backward { stored, saved, steps, nodes, outputs }
    }

    /// Appends the pass. Each saved value is in one of `residuals`, at the index that `index` gives for
    /// its rank.
    pub fn replay(
        &self,
        graph: &mut Graph,
        copier: &mut Copier,
        residuals: &[Value],
        index: impl Fn(usize) -> Vec<Affine>,
    ) {
        let mut saved = self.saved.iter().zip(residuals).peekable();
        // What the forward pass printed is not printed again.
        copier.is_quiet = true;
        for &step in &self.steps {
            match saved.next_if(|saved| *saved.0 == step) {
                Some((_, &residual)) => {
                    let shape = copier.kind(graph, step).shape;
                    copier.bind(
                        step,
                        graph.view(residual, index(shape.len()), &shape, graph[step].source),
                    );
                }
                None => copier.node(graph, step),
            }
        }
        copier.is_quiet = false;
        self.nodes.iter().for_each(|&node| copier.node(graph, node));
    }
}
