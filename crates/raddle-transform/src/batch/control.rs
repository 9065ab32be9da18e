//! Loops, branches and calls under batching.

use super::{Batcher, add_map};
use crate::builder::Builder;
use raddle_base::{Affine, Result, Size, Source};
use raddle_graph::{Axes, Copier, CustomRule, Graph, Loop, MOST_CELLS, Op, Region, Type, Value};
use std::sync::Arc;

/// The most cells that a loop may compute on a trip and still run one element to a lane.
const MOST_POINTS: i64 = 2000;

/// Whether `value` computes only small arrays, and only reads and writes a few cells of large ones.
fn fits_a_lane(graph: &Graph, value: Value) -> bool {
    let cells = |x: Value| graph[x].kind.count().known().filter(|&count| count <= MOST_CELLS);
    let mut points = 0;
    graph.all_within(value, &mut |value| {
        let node = &graph[value];
        let own = match &node.op {
            Op::External(_) | Op::ArgSort | Op::Sort => None,
            Op::Parameter(_) | Op::Result { .. } | Op::Mark | Op::StopGradient => Some(0),
            op if op.is_free() || op.is_control() => Some(0),
            Op::Update { .. } | Op::Scatter(_) => cells(node.operands[1]),
            Op::Gather => cells(value),
            _ => node
                .operands
                .iter()
                .try_fold(0, |sum, &x| Some(sum + cells(x)?))
                .filter(|_| cells(value).is_some()),
        };
        points += own.unwrap_or(MOST_POINTS + 1);
        points <= MOST_POINTS
    })
}

/// Whether the loop `value` is best run for one of `elements` at a time: each fills vectors and stays in the
/// first cache from trip to trip, as the batch would not, and none would share a contraction's operand.
fn stays_in_cache(graph: &Graph, value: Value, elements: i64) -> bool {
    const CELLS: std::ops::RangeInclusive<i64> = 128..=4096;
    const CACHED_CELLS: i64 = 16 << 10;
    let Op::Loop(repeat) = &graph[value].op else { return false };
    let cells = |&x: &Value| graph.most_cells(x);
    let largest = repeat.body.nodes.iter().map(cells).max().unwrap_or(0);
    let is_plain = |&x: &Value| {
        !graph[x].op.has_several_results()
            && !matches!(graph[x].op, Op::Contract(_) | Op::Scan { .. })
    };
    CELLS.contains(&largest)
        && graph[value].operands.iter().any(|x| CELLS.contains(&cells(x)))
        && elements >= 8
        && elements.saturating_mul(largest) > CACHED_CELLS
        && repeat.trips.greatest(graph) >= 8
        && repeat.body.nodes.iter().all(is_plain)
}

impl Batcher<'_> {
    /// The results of `value`, each with whether it has the batch's axis.
    pub(super) fn control(&mut self, value: Value) -> Vec<(Value, bool)> {
        let (graph, source) = (&*self.builder.graph, self.builder.source);
        let node = graph[value].clone();
        if self.varies.steers(graph, value)
            || !graph.all_within(value, &mut |x| !self.is_ragged(x))
            || matches!(node.op, Op::Loop(_)) && fits_a_lane(graph, value)
            || stays_in_cache(graph, value, self.shape(&[])[0].greatest(graph))
        {
            // A result that is the same for all must come without the axis, and is then the first's.
            let results = self.one_by_one(value).into_iter().enumerate();
            let result = |(at, batch)| match self.varies.contains_result(value, at) {
                true => (batch, true),
                false => (self.builder.first_of(batch), false),
            };
            return results.map(result).collect();
        }
        let count = node.op.regions()[0].results.len();
        let flags: Vec<_> = (0..count).map(|at| self.varies.contains_result(value, at)).collect();
        let mut op = node.op.clone();
        op.regions_mut().iter_mut().for_each(|region| *region = self.region(region, &flags));
        let results = match op {
            Op::Loop(mut repeat) => {
                let carries = repeat.carries().zip(&node.operands);
                let initial: Vec<_> =
                    carries.map(|(at, &x)| self.operand_like(x, flags[at])).collect();
                repeat.trips = self.copier.size(self.builder.graph, &repeat.trips);
                let is_second: Vec<_> = (0..count)
                    .map(|at| flags[at] && repeat.stacked[at] && !repeat.trailing)
                    .collect();
                let results = self
                    .builder
                    .graph
                    .add_loop(*repeat, &initial, source)
                    .into_iter()
                    .zip(is_second);
                results
                    .map(
                        |(x, is_second)| {
                            if is_second { self.builder.move_to_front(x, 1) } else { x }
                        },
                    )
                    .collect()
            }
            Op::Branch(arms) => {
                self.builder.graph.add_branch(self.copier.value(node.operands[0]), arms, source)
            }
            Op::Call(mut call) => {
                let (operands, inputs): (Vec<_>, _) =
                    node.operands.iter().map(|&x| self.operand(x)).unzip();
                let batched = |rule| {
                    Arc::new(BatchedRule { rule, inputs, results: flags.clone(), source }) as _
                };
                call.rule = call.rule.take().map(batched);
                let call = self.builder.apply(Op::Call(call), &operands);
                self.builder.graph.results_of(call)
            }
            _ => unreachable!("it has regions to run"),
        };
        results.into_iter().zip(flags).collect()
    }

    fn operand_like(&mut self, value: Value, is_batched: bool) -> Value {
        if is_batched { self.whole(value) } else { self.copier.value(value) }
    }

    fn region(&mut self, region: &Region, flags: &[bool]) -> Region {
        self.builder.graph.open_region();
        for &old in &region.parameters {
            let (Type { dtype, shape }, source) = (self.builder.kind(old), self.builder.source);
            match self.varies.contains(old) {
                true => self.batched.insert(
                    old,
                    self.builder.graph.parameter(Type { dtype, shape: self.shape(&shape) }, source),
                ),
                false => self.copier.bind(
                    old,
                    self.builder.graph.parameter(self.copier.kind(self.builder.graph, old), source),
                ),
            }
        }
        region.nodes.iter().for_each(|&value| self.node(value));
        let results = region
            .results
            .iter()
            .zip(flags)
            .map(|(&x, &flag)| self.operand_like(x, flag))
            .collect();
        self.builder.graph.close_region(results)
    }

    /// Makes `copier` take `value` to what it is for the element at `index`.
    fn bind_element(&mut self, copier: &mut Copier, value: Value, index: &Size) {
        let graph = &*self.builder.graph;
        let node = graph[value].clone();
        let atoms: Vec<_> = node.kind.shape.iter().flat_map(Size::atoms).collect();
        atoms.into_iter().for_each(|atom| self.bind_element(copier, Value(atom.id), index));
        let (new, is_batched) = self.operand(value);
        if !is_batched {
            return copier.bind(value, new);
        }
        if !matches!(node.op, Op::Atom { .. }) {
            let element = if value == self.index {
                self.builder.number(index)
            } else {
                self.builder.element(new, index.clone())
            };
            return copier.bind(value, element);
        }
        if node.operands[0] == self.index {
            return index.atoms().for_each(|atom| copier.bind(value, Value(atom.id)));
        }
        let mut inputs = Vec::new();
        self.builder.graph.for_each_use(value, |input| inputs.push(input));
        inputs.into_iter().for_each(|input| self.bind_element(copier, input, index));
        copier.node(self.builder.graph, value);
    }

    /// Runs `value` in a map of its own.
    fn one_by_one(&mut self, value: Value) -> Vec<Value> {
        let (source, mut inputs, mut copier) = (self.builder.source, Vec::new(), Copier::default());
        let graph = &mut *self.builder.graph;
        let trailing = fits_a_lane(graph, value);
        graph.for_each_input(value, |input| inputs.push(input));
        graph.open_region();
        let parameter = graph.parameter(graph[self.index].kind.clone(), source);
        let index = graph.loop_index(parameter, &self.extent);
        inputs.into_iter().for_each(|input| self.bind_element(&mut copier, input, &index));
        let graph = &mut *self.builder.graph;
        copier.node(graph, value);
        let results = graph.results_of(copier.value(value));
        let map = Loop { trailing, ..Loop::new(graph.close_region(results), self.extent.clone()) };
        let stacks = graph.add_loop(map, &[], source).into_iter();
        let axis =
            |builder: &Builder, stack| if trailing { builder.kind(stack).rank() - 1 } else { 0 };
        stacks.map(|stack| self.builder.move_to_front(stack, axis(&self.builder, stack))).collect()
    }
}

impl Builder<'_> {
    fn move_to_front(&mut self, x: Value, axis: usize) -> Value {
        if axis == 0 {
            return x;
        }
        let mut shape = self.kind(x).shape;
        let mut index = Affine::identity(shape.len());
        shape[..=axis].rotate_right(1);
        index[..=axis].rotate_left(1);
        self.view(x, index, &shape)
    }
}

/// A custom rule for one element, applied to a batch. The flags say which inputs and results have the
/// batch's axis.
struct BatchedRule {
    rule: Arc<dyn CustomRule>,
    inputs: Vec<bool>,
    results: Vec<bool>,
    source: Source,
}

impl CustomRule for BatchedRule {
    fn is_reverse(&self) -> bool {
        self.rule.is_reverse()
    }

    fn apply(
        &self,
        graph: &mut Graph,
        inputs: &[Value],
        seeds: &[Value],
        wanted: &[Type],
    ) -> Result<Vec<Value>> {
        let (source, mut sides) = (self.source, [&self.inputs, &self.results]);
        sides.rotate_left(usize::from(self.is_reverse()));
        let given: Vec<_> =
            inputs.iter().zip(&self.inputs).chain(seeds.iter().zip(sides[0])).collect();
        let mut kinds =
            given.iter().map(|x| (&graph[*x.0].kind, x.1)).chain(wanted.iter().zip(sides[1]));
        let Some(extent) = kinds.find(|x| *x.1).map(|x| x.0.shape[0].clone()) else {
            return self.rule.apply(graph, inputs, seeds, wanted);
        };
        let each = |(kind, &is_batched): (&Type, &bool)| {
            Type::new(kind.dtype, &kind.shape[is_batched.into()..])
        };
        let wanted: Vec<_> = wanted.iter().zip(sides[1]).map(each).collect();
        let body = graph.loop_body((&extent, &[]), source, |graph, index, _| {
            let mut builder = Builder { graph, source };
            let element = |&(&x, &is_batched): &(&Value, &bool)| {
                if is_batched { builder.element(x, index.clone()) } else { x }
            };
            let elements: Vec<_> = given.iter().map(element).collect();
            self.rule.apply(graph, &elements[..inputs.len()], &elements[inputs.len()..], &wanted)
        })?;
        let found = add_map(graph, body, &extent, source).into_iter().zip(sides[1]);
        let mut builder = Builder { graph, source };
        let fit = |(found, &is_batched): ((Value, bool), &bool)| {
            let batch = builder.batch_of(found, &extent);
            match builder.kind(batch).dtype.is_float() {
                _ if is_batched => batch,
                // An input that all elements share has the sum of their cotangents.
                true => builder.sum_over(batch, Axes::single(0)),
                false => {
                    let kind = builder.kind(batch);
                    builder.graph.fill(&Type::new(kind.dtype, &kind.shape[1..]), 0.0, source)
                }
            }
        };
        Ok(found.map(fit).collect())
    }
}
