//! Which values lead to which, through regions too, with each result of a node counted apart.

use crate::{Graph, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// A set of values, and of results of loops, branches and calls. A carry counts as one thing: its
/// parameter and its result are in the set together.
pub struct Reach {
    values: Vec<bool>,
    results: FxHashSet<(Value, usize)>,
}

enum Step {
    Value(Value),
    Result(Value, usize),
}

impl Reach {
    fn empty(graph: &Graph) -> Reach {
        Reach { values: vec![false; graph.nodes().len()], results: FxHashSet::default() }
    }

    /// Whether `value` is in the set.
    pub fn contains(&self, value: Value) -> bool {
        self.values.get(value.index()) == Some(&true)
    }

    /// Whether the result of `node` at `position` is in the set.
    pub fn contains_result(&self, node: Value, position: usize) -> bool {
        self.results.contains(&(node, position))
    }

    /// For each node, whether it is in the set.
    pub(crate) fn into_values(self) -> Vec<bool> {
        self.values
    }

    /// What is in both sets.
    #[must_use]
    pub fn intersection(mut self, other: &Reach) -> Reach {
        self.values.iter_mut().zip(&other.values).for_each(|(own, other)| *own &= other);
        self.results.retain(|result| other.results.contains(result));
        self
    }

    fn insert(&mut self, value: Value) -> bool {
        !std::mem::replace(&mut self.values[value.index()], true)
    }

    /// What `roots` are computed from, by way of values for which `follows` holds.
    pub fn backward(
        graph: &Graph,
        roots: impl IntoIterator<Item = Value>,
        follows: impl Fn(Value) -> bool,
    ) -> Reach {
        let mut reach = Reach::empty(graph);
        let mut steps: Vec<_> = roots.into_iter().map(Step::Value).collect();
        // What a parameter of a loop or a call needs, once it is needed itself.
        let mut origins: FxHashMap<Value, Step> = FxHashMap::default();
        while let Some(step) = steps.pop() {
            let value = match step {
                Step::Value(value) if follows(value) && reach.insert(value) => value,
                Step::Result(value, position) if reach.results.insert((value, position)) => {
                    let (node, results) = (&graph[value], graph[value].op.regions().iter());
                    steps.extend(results.map(|region| Step::Value(region.results[position])));
                    if let Op::Loop(repeat) = &node.op
                        && let Some(carry) = repeat.carries().position(|x| x == position)
                    {
                        let ends = [node.operands[carry], repeat.body.parameters[carry + 1]];
                        steps.extend(ends.map(Step::Value));
                    }
                    continue;
                }
                _ => continue,
            };
            let node = &graph[value];
            steps.extend(origins.remove(&value));
            let inner = node.op.regions().iter().flat_map(|region| &region.nodes);
            steps.extend(inner.copied().filter(|&x| graph[x].has_effect).map(Step::Value));
            let mut origin = |parameter, step| match reach.contains(parameter) {
                true => steps.push(step),
                false => _ = origins.insert(parameter, step),
            };
            match &node.op {
                Op::Loop(repeat) => {
                    for (&parameter, at) in repeat.body.parameters[1..].iter().zip(repeat.carries())
                    {
                        origin(parameter, Step::Result(value, at));
                    }
                    steps.extend(repeat.trips.atoms().map(|atom| Step::Value(Value(atom.id))));
                    steps.extend(repeat.conditional.then_some(Step::Result(value, 0)));
                    continue;
                }
                &Op::Result { position, .. } if graph[node.operands[0]].op.is_control() => {
                    steps.push(Step::Result(node.operands[0], position));
                }
                Op::Fold { operator, .. } => {
                    steps.extend(operator.results.iter().copied().map(Step::Value));
                }
                _ => {}
            }
            graph.for_each_use(value, |used| steps.push(Step::Value(used)));
        }
        reach
    }

    /// What `nodes` compute from `seeds`, by way of values for which `follows` holds.
    pub fn forward(
        graph: &Graph,
        nodes: &[Value],
        seeds: &[Value],
        follows: &impl Fn(Value) -> bool,
    ) -> Reach {
        let mut reach = Reach::empty(graph);
        seeds.iter().for_each(|&seed| _ = reach.insert(seed));
        reach.spread(graph, nodes, follows);
        reach
    }

    /// Whether the set holds what decides how often a loop runs, or which arm of a branch.
    pub fn steers(&self, graph: &Graph, value: Value) -> bool {
        match &graph[value].op {
            Op::Loop(repeat) => {
                repeat.trips.atoms().any(|atom| self.contains(Value(atom.id)))
                    || repeat.conditional && self.contains(repeat.body.parameters[1])
            }
            Op::Branch(_) => self.contains(graph[value].operands[0]),
            _ => false,
        }
    }

    /// Gives whether any of `nodes` is in the set afterwards.
    fn spread(&mut self, graph: &Graph, nodes: &[Value], follows: &impl Fn(Value) -> bool) -> bool {
        let mut any = false;
        for &value in nodes.iter().filter(|&&value| follows(value)) {
            let (node, mut is_reached) = (&graph[value], false);
            match node.op {
                Op::Result { position, .. } if graph[node.operands[0]].op.is_control() => {
                    is_reached = self.contains_result(node.operands[0], position);
                }
                _ => graph.for_each_use(value, |used| is_reached |= self.contains(used)),
            }
            if node.op.is_control() {
                is_reached |= self.spread_through(graph, value, follows);
            }
            self.values[value.index()] |= is_reached;
            any |= is_reached;
        }
        any
    }

    fn spread_through(
        &mut self,
        graph: &Graph,
        value: Value,
        follows: &impl Fn(Value) -> bool,
    ) -> bool {
        let (node, regions) = (&graph[value], graph[value].op.regions());
        let (parameters, count) = (&regions[0].parameters, regions[0].results.len());
        let (parameters, carries): (_, Vec<_>) = match &node.op {
            Op::Loop(repeat) => (&parameters[1..], repeat.carries().collect()),
            _ => (&parameters[..], Vec::new()),
        };
        let mut takes_any = false;
        for (&parameter, &operand) in parameters.iter().zip(&node.operands) {
            self.values[parameter.index()] |= self.contains(operand);
            takes_any |= self.contains(operand);
        }
        // A custom rule may make any result follow anything that the call takes or captures.
        let is_custom = matches!(&node.op, Op::Call(call) if call.rule.is_some());
        loop {
            let mut any = false;
            regions.iter().for_each(|region| any |= self.spread(graph, &region.nodes, follows));
            let (all, mut grew) =
                (is_custom && (takes_any || any) || self.steers(graph, value), false);
            for position in 0..count {
                let carry = carries.iter().position(|&x| x == position).map(|x| parameters[x]);
                let mut ends = regions.iter().map(|region| region.results[position]).chain(carry);
                if all || ends.any(|end| self.contains(end)) {
                    self.results.insert((value, position));
                    grew |= carry.is_some_and(|parameter| self.insert(parameter));
                    any = true;
                }
            }
            if !grew {
                return any;
            }
        }
    }
}
