//! Reverse mode: linearise, then transpose the linear nodes.
//!
//! A loop, a branch or a call is one linear step. Transposing it applies all this to its regions.

mod control;
mod custom;
mod recompute;
mod residuals;
mod transpose;
mod windows;

pub(crate) use custom::{transposed_rule, written_rule};

use crate::builder::Builder;
use crate::tangents::{Tangents, active};
use raddle_base::{Combiner, Result, Scalar};
use raddle_graph::{Graph, Op, Reach, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// Appends the cotangents of some [`Op::Mark`] nodes, given those of outputs. `None` is zero.
pub fn vjp(
    graph: &mut Graph,
    inputs: &[Value],
    seeds: &[(Value, Value)],
) -> Result<Vec<Option<Value>>> {
    let nodes = graph.nodes_since(inputs).to_vec();
    let inputs: Vec<_> = inputs.iter().map(|&input| (input, None)).collect();
    Ok(pull_back(graph, &nodes, &inputs, seeds, &mut Surroundings::default())?.cotangents)
}

/// What the regions around some nodes mean for their transposition.
#[derive(Default)]
struct Surroundings {
    /// The values that change from trip to trip of a loop further out, which must store them if the
    /// backward pass uses them.
    transient: FxHashSet<Value>,
    is_in_checkpoint: bool,
    /// Whether a loop further out has been cut into chunks already.
    is_in_chunk: bool,
    /// Whether a custom rule is being transposed. A function that it applies to its seeds is then linear,
    /// and may be the very one whose rule it is.
    is_in_rule: bool,
}

struct PulledBack {
    cotangents: Vec<Option<Value>>,
    /// The position in the region being built where the backward pass begins.
    turn: usize,
}

/// Differentiates `nodes`. Each input comes with what its cotangent is to be added to.
fn pull_back(
    graph: &mut Graph,
    nodes: &[Value],
    inputs: &[(Value, Option<Value>)],
    seeds: &[(Value, Value)],
    surroundings: &mut Surroundings,
) -> Result<PulledBack> {
    let [sources, outputs] =
        [inputs.iter().map(|x| x.0).collect::<Vec<_>>(), seeds.iter().map(|x| x.0).collect()];
    let active = active(graph, nodes, &sources, &outputs);
    let source = nodes.first().map_or_else(raddle_base::Source::caller, |&x| graph[x].source);
    let (tangents, cotangents) = Default::default();
    let mut this = Transposer {
        builder: Builder { graph, source },
        active,
        tangents,
        cotangents,
        surroundings,
    };
    for &(input, so_far) in inputs {
        let tangent = this.builder.placeholder(input);
        this.tangents.values.insert(input, tangent);
        this.cotangents.insert(tangent, so_far);
    }
    let steps = this.linearise(nodes)?;
    let turn = this.builder.graph.body.nodes.len();
    for &(output, seed) in seeds {
        this.builder.source = this.builder.graph[output].source;
        this.give(output, Some(seed));
    }
    for value in steps.into_iter().rev() {
        let node = this.builder.graph[value].clone();
        this.builder.source = node.source;
        match (&node.op, this.cotangents.get(&value).copied().flatten()) {
            (Op::External(call), _) => this.external(call, value, &node.operands)?,
            (op, _) if op.is_control() => this.control(value)?,
            // An empty value adds nothing to any cotangent, and an empty view may point anywhere.
            _ if node.kind.count() == 0 => {}
            (op @ &Op::Scan { axis, combiner, reverse }, _) if is_recurrence(op) => {
                let (ends, cotangent) = ([node.operands[0], value], this.take(value));
                let term = cotangent
                    .map(|x| this.builder.scan_cotangent((axis, reverse), combiner, ends, x));
                this.give(ends[0], term);
            }
            (_, Some(cotangent)) => this.node(&node, cotangent),
            (_, None) => {}
        }
    }
    Ok(PulledBack { cotangents: sources.iter().map(|&input| this.take(input)).collect(), turn })
}

/// Whether it is a scan whose tangent is a loop, so that it is transposed as a whole.
fn is_recurrence(op: &Op) -> bool {
    matches!(op, Op::Scan { combiner, .. } if *combiner != Combiner::Add)
}

struct Transposer<'a> {
    builder: Builder<'a>,
    active: Reach,
    /// The linear value that stands for the tangent of each value.
    tangents: Tangents,
    /// An accumulator for each linear value, and no entry for the others.
    cotangents: FxHashMap<Value, Option<Value>>,
    surroundings: &'a mut Surroundings,
}

impl Transposer<'_> {
    /// Gives the linear nodes, and the loops, branches, calls and other scans, in order.
    fn linearise(&mut self, nodes: &[Value]) -> Result<Vec<Value>> {
        let (graph, mut steps) = (&mut *self.builder.graph, Vec::new());
        for &value in nodes {
            if !self.active.contains(value) || self.tangents.get(value).is_some() {
                continue;
            }
            if graph[value].op.is_control() {
                for (position, kind) in graph.result_kinds(value).into_iter().enumerate() {
                    if kind.dtype.is_float() && self.active.contains_result(value, position) {
                        let tangent = graph.placeholder(kind, graph[value].source);
                        self.tangents.results.insert((value, position), tangent);
                        self.cotangents.insert(tangent, None);
                    }
                }
                steps.push(value);
                continue;
            }
            if is_recurrence(&graph[value].op) {
                let tangent = graph.placeholder(graph[value].kind.clone(), graph[value].source);
                self.tangents.values.insert(value, tangent);
                self.cotangents.insert(tangent, None);
                steps.push(value);
                continue;
            }
            let first = graph.body.nodes.len();
            self.tangents.push(graph, value)?;
            for &new in &graph.body.nodes[first..] {
                if graph[new].operands.iter().any(|operand| self.cotangents.contains_key(operand)) {
                    self.cotangents.insert(new, None);
                    steps.push(new);
                }
            }
        }
        Ok(steps)
    }

    /// Replaces the accumulator of `target`, if it is linear.
    fn accumulate(
        &mut self,
        target: Value,
        next: impl FnOnce(&mut Builder, Option<Value>) -> Value,
    ) {
        if let Some(accumulator) = self.cotangents.get_mut(&target) {
            *accumulator = Some(next(&mut self.builder, *accumulator));
        }
    }

    /// Adds a term to the accumulator of `target`, if it is linear.
    fn send(&mut self, target: Value, term: impl FnOnce(&mut Builder) -> Value) {
        self.accumulate(target, |builder, so_far| {
            let term = term(builder);
            let Some(so_far) = so_far else { return term };
            (builder.add_in_place(term, so_far).or_else(|| builder.add_in_place(so_far, term)))
                .unwrap_or_else(|| builder.add(so_far, term))
        });
    }

    /// Takes away the cotangent that `primal` has so far, for a region to add to.
    fn take(&mut self, primal: Value) -> Option<Value> {
        self.cotangents.get_mut(&self.tangents.get(primal)?)?.take()
    }

    /// Adds to the cotangent of `primal`.
    fn give(&mut self, primal: Value, term: Option<Value>) {
        if let Some((tangent, term)) = self.tangents.get(primal).zip(term) {
            self.send(tangent, |_| term);
        }
    }

    /// Those of `values` that are being differentiated.
    fn differentiated(&self, mut values: Vec<Value>) -> Vec<Value> {
        values.retain(|&value| self.tangents.get(value).is_some());
        values
    }
}

impl Builder<'_> {
    /// `dense + sparse` as updates of `dense`, if `sparse` is a few updates of zeros.
    fn add_in_place(&mut self, dense: Value, mut sparse: Value) -> Option<Value> {
        const MOST_UPDATES: usize = 16;
        let is_zeros = |this: &Self, x: Value| {
            this.graph.fill_value(x) == Some(Scalar::from_float(this.graph[x].kind.dtype, 0.0))
        };
        let mut updates = Vec::new();
        while !is_zeros(self, sparse) {
            let node = &self.graph[sparse];
            let op = match &node.op {
                _ if updates.len() == MOST_UPDATES => return None,
                Op::Update { index, add } if *add || is_zeros(self, node.operands[0]) => {
                    Op::Update { index: index.clone(), add: true }
                }
                op @ Op::Scatter(Some(Combiner::Add)) => op.clone(),
                _ => return None,
            };
            updates.push((op, node.operands.clone()));
            sparse = node.operands[0];
        }
        // Large updates fuse better as a sum.
        let count = |x: Value| self.graph.most_cells(x);
        let cells = updates.iter().map(|x| count(x.1[1])).fold(0, i64::saturating_add);
        (cells <= count(dense) / 2).then_some(())?;
        Some(updates.into_iter().rfold(dense, |base, (op, mut operands)| {
            operands[0] = base;
            self.apply(op, &operands)
        }))
    }
}
