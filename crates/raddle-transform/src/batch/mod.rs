//! Batching: a map, whose body handles one element, becomes operations on all elements at once.
//!
//! Straight-line code gains a leading axis. A loop or a branch stays inside a map of its own if it
//! differs from element to element, or is so small that each element should have a vector lane. A body
//! whose shapes differ from element to element stays a map as a whole.

mod control;
mod rules;

use crate::builder::Builder;
use raddle_base::{Affine, Comparison, Shape, Size, Source};
use raddle_graph::{Copier, Graph, Loop, Op, Reach, Region, Value};
use rustc_hash::FxHashMap;

/// Adds the map whose body has just ended. Each result has the elements along its first axis or, where
/// the flag is false, is the same for all and has no such axis. Without an element, that means nothing.
pub fn add_map(
    graph: &mut Graph,
    body: Region,
    extent: &Size,
    source: Source,
) -> Vec<(Value, bool)> {
    let varies = Reach::forward(graph, &body.nodes, &body.parameters, &|_| true);
    let (copier, batched) = Default::default();
    let builder = Builder { graph, source };
    let mut batcher = Batcher {
        builder,
        extent: extent.clone(),
        index: body.parameters[0],
        varies,
        copier,
        batched,
    };
    let shared: Vec<_> = body.results.iter().map(|&x| !batcher.varies.contains(x)).collect();
    if extent.greatest(batcher.builder.graph) <= 0
        || body.nodes.iter().any(|&x| batcher.is_ragged(x))
    {
        let stacks = batcher.builder.graph.add_loop(Loop::new(body, extent.clone()), &[], source);
        let result = |(stack, is_shared)| match is_shared {
            true => (batcher.builder.first_of(stack), false),
            false => (stack, true),
        };
        return stacks.into_iter().zip(shared).map(result).collect();
    }
    // What all elements share runs once, even if there are none, and then it must not fail.
    match extent.least(batcher.builder.graph) <= 0 && batcher.may_fail_alone(&body) {
        true => batcher.batch_unless_empty(&body),
        false => batcher.batch(&body),
    }
}

struct Batcher<'a> {
    builder: Builder<'a>,
    extent: Size,
    /// The body's parameter.
    index: Value,
    /// What differs from element to element.
    varies: Reach,
    /// What stands for the values that do not.
    copier: Copier,
    /// What stands for the others.
    batched: Batched,
}

#[derive(Default)]
struct Batched {
    values: FxHashMap<Value, Value>,
    /// The results of each loop, branch and call, each with whether it has the batch's axis.
    results: FxHashMap<Value, Vec<(Value, bool)>>,
}

impl Batched {
    fn insert(&mut self, old: Value, new: Value) {
        self.values.insert(old, new);
    }
}

impl Builder<'_> {
    /// One element of a batch.
    fn element(&mut self, batch: Value, index: Size) -> Value {
        let shape = self.kind(batch).shape;
        let index = [vec![Affine::constant(index)], Affine::identity(shape.len() - 1)].concat();
        self.view(batch, index, &shape[1..])
    }

    /// The first element of a batch, or zeros if it has none.
    fn first_of(&mut self, mut batch: Value) -> Value {
        let mut kind = self.kind(batch);
        if kind.shape[0].least(self.graph) <= 0 {
            kind.shape[0] = Size::ONE;
            let zeros = self.graph.fill(&kind, 0.0, self.source);
            batch = self.apply(Op::Concatenate { axis: 0 }, &[batch, zeros]);
        }
        self.element(batch, Size::ZERO)
    }

    /// `x` for each of `extent` elements, unless it `is_batched` already.
    fn batch_of(&mut self, (x, is_batched): (Value, bool), extent: &Size) -> Value {
        if is_batched {
            return x;
        }
        let mut shape = self.kind(x).shape;
        shape.insert(0, extent.clone());
        self.view(x, (1..shape.len()).map(Affine::variable).collect(), &shape)
    }
}

impl Batcher<'_> {
    fn batch(&mut self, body: &Region) -> Vec<(Value, bool)> {
        let positions =
            Op::Iota { value: Affine::variable(0), shape: [self.extent.clone()][..].into() };
        self.batched.insert(self.index, self.builder.apply(positions, &[]));
        body.nodes.iter().for_each(|&value| self.node(value));
        body.results.iter().map(|&result| self.operand(result)).collect()
    }

    /// As [`Batcher::batch`], in a branch that is taken only if there is an element.
    fn batch_unless_empty(&mut self, body: &Region) -> Vec<(Value, bool)> {
        let [zero, extent] = [&Size::ZERO, &self.extent].map(|size| self.builder.number(size));
        let has_any = self.builder.compare(Comparison::Less, zero, extent);
        self.builder.graph.open_region();
        let (results, flags): (Vec<_>, Vec<_>) = self.batch(body).into_iter().unzip();
        let taken = self.builder.graph.close_region(results.clone());
        self.builder.graph.open_region();
        let zeros = results.iter().map(|&result| self.builder.like(result, 0.0)).collect();
        let (skipped, source) = (self.builder.graph.close_region(zeros), self.builder.source);
        self.builder
            .graph
            .add_branch(has_any, vec![skipped, taken], source)
            .into_iter()
            .zip(flags)
            .collect()
    }

    /// Whether what the elements share may check or print, or rest on a check.
    fn may_fail_alone(&self, body: &Region) -> bool {
        let graph = &*self.builder.graph;
        let mut is_silent = |x: Value| !graph[x].has_effect && !matches!(graph[x].op, Op::Check(_));
        // A loop or a branch that varies may still hold checks that do not.
        let mut shared =
            body.nodes.iter().filter(|&&x| !self.varies.contains(x) || graph[x].op.is_control());
        !body.nodes.iter().all(|&x| graph.all_within(x, &mut is_silent))
            && !shared
                .all(|&x| graph.all_within(x, &mut |x| is_silent(x) && graph.needs_no_check(x)))
    }

    fn differs(&self, size: &Size) -> bool {
        size.atoms().any(|atom| self.varies.contains(Value(atom.id)))
    }

    /// Whether the shape or the steps of `value` differ from element to element.
    fn is_ragged(&self, value: Value) -> bool {
        let node = &self.builder.graph[value];
        let index = match &node.op {
            Op::View { index, .. } | Op::Update { index, .. } => &index[..],
            Op::Iota { value, .. } => std::slice::from_ref(value),
            _ => &[],
        };
        let steps = index.iter().flat_map(Affine::terms).map(|term| &term.1);
        node.kind.shape.iter().chain(steps).any(|size| self.differs(size))
    }

    /// What stands for `value`, and whether it has the batch's axis.
    fn operand(&self, value: Value) -> (Value, bool) {
        self.batched
            .values
            .get(&value)
            .map_or((self.copier.value(value), false), |&batch| (batch, true))
    }

    /// What stands for `value`, with the batch's axis.
    fn whole(&mut self, value: Value) -> Value {
        self.builder.batch_of(self.operand(value), &self.extent)
    }

    /// `shape` with the batch's axis in front.
    fn shape(&self, shape: &[Size]) -> Shape {
        let own = shape.iter().map(|size| self.copier.size(self.builder.graph, size));
        std::iter::once(self.extent.clone()).chain(own).collect()
    }

    fn node(&mut self, value: Value) {
        let node = self.builder.graph[value].clone();
        self.builder.source = node.source;
        let results = node.operands.first().and_then(|first| self.batched.results.get(first));
        match (&node.op, results) {
            (&Op::Result { position, .. }, Some(results)) => match results[position] {
                (batch, true) => self.batched.insert(value, batch),
                (shared, false) => self.copier.bind(value, shared),
            },
            _ if !self.varies.contains(value) => self.copier.node(self.builder.graph, value),
            (op, _) if op.is_control() => {
                let results = self.control(value);
                self.batched.results.insert(value, results);
            }
            _ => {
                let batch = self.rule(value, &node);
                self.batched.insert(value, batch);
            }
        }
    }
}
