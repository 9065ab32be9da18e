//! Copies a graph's live nodes into a new one, letting a pass replace each on the way.
//!
//! Calls are inlined, and loops and branches lose the results that nothing needs.

use crate::{Graph, Loop, Node, Op, Operands, Reach, Region, Value};
use raddle_base::{Size, Source};
use rustc_hash::FxHashMap;

/// The state of one rewrite.
pub struct Rewriter<'a> {
    /// The graph being read.
    pub old: &'a Graph,
    /// The graph being written.
    pub new: Graph,
    replacements: Vec<Option<Value>>,
    /// What stands for the results of each loop, branch and call.
    results: FxHashMap<Value, Vec<Option<Value>>>,
    live: Reach,
    add_loop: AddLoop,
}

/// Adds a loop whose body has just ended, as [`Graph::add_loop`] does.
pub type AddLoop = fn(&mut Graph, Loop, &[Value], Source) -> Vec<Value>;

/// Takes an old value and its node, translated to the new graph, and gives its replacement.
type Rule<'r, 'a> = &'r mut dyn FnMut(&mut Rewriter<'a>, Value, Node) -> Value;

impl<'a> Rewriter<'a> {
    /// Rewrites each live node of `graph` with `rule`, which takes the old value and its node with
    /// operands, sizes and regions already translated. Parameters are kept, used or not. Loops,
    /// branches and calls do not meet the rule, but the nodes inside them do.
    pub fn run(
        graph: &'a Graph,
        rule: impl FnMut(&mut Rewriter<'a>, Value, Node) -> Value,
    ) -> Graph {
        Rewriter::run_with_loops(graph, Graph::add_loop, rule)
    }

    /// As [`Rewriter::run`], where `add_loop` may rewrite each loop.
    pub fn run_with_loops(
        graph: &'a Graph,
        add_loop: AddLoop,
        mut rule: impl FnMut(&mut Rewriter<'a>, Value, Node) -> Value,
    ) -> Graph {
        let replacements = vec![None; graph.nodes().len()];
        let (new, results) = (Graph::default(), FxHashMap::default());
        let mut this =
            Rewriter { old: graph, new, replacements, results, live: graph.needed(), add_loop };
        let Region { parameters, nodes, results } = &graph.body;
        this.new.body.results = this.region([parameters, nodes, results], &mut rule);
        this.new
    }

    /// `graph` without its dead nodes, numbered afresh.
    pub fn compact(graph: &'a Graph) -> Graph {
        Rewriter::run(graph, |this, _, node| this.keep(node))
    }

    /// Adds a translated node as it is.
    pub fn keep(&mut self, node: Node) -> Value {
        self.new.add(node.op, &node.operands, node.source)
    }

    /// What stands for an earlier value of the old graph.
    pub fn replacement(&self, old: Value) -> Value {
        self.replacements[old.index()].expect("a value is defined before its uses")
    }

    /// `size` in the atoms of the new graph.
    pub fn size(&self, size: &Size) -> Size {
        size.substitute(&mut |atom| self.new.atom(self.replacement(Value(atom.id))))
    }

    fn region(
        &mut self,
        [parameters, nodes, results]: [&[Value]; 3],
        rule: Rule<'_, 'a>,
    ) -> Vec<Value> {
        let old = self.old;
        for &parameter in parameters {
            let mut kind = old[parameter].kind.clone();
            kind.shape.iter_mut().for_each(|size| *size = self.size(size));
            let value = self.new.parameter(kind, old[parameter].source);
            self.replacements[parameter.index()] = Some(value);
        }
        for &value in nodes {
            self.replacements[value.index()] = match old[value].op {
                _ if !self.live.contains(value) => continue,
                Op::Result { position, .. } if old[old[value].operands[0]].op.is_control() => {
                    self.results[&old[value].operands[0]][position]
                }
                ref op if op.is_control() => {
                    self.control(value, rule);
                    continue;
                }
                _ => Some(self.node(value, rule)),
            };
        }
        results.iter().map(|&result| self.replacement(result)).collect()
    }

    fn nested(&mut self, parts: [&[Value]; 3], rule: Rule<'_, 'a>) -> Region {
        self.new.open_region();
        let results = self.region(parts, rule);
        self.new.close_region(results)
    }

    fn node(&mut self, value: Value, rule: Rule<'_, 'a>) -> Value {
        let mut node = self.old[value].clone();
        node.operands = node.operands.iter().map(|&x| self.replacement(x)).collect::<Operands>();
        if self.has_atoms(&node) {
            node.op.map_sizes(|size| self.size(size));
            node.kind.shape.iter_mut().for_each(|size| *size = self.size(size));
        }
        for inner in node.op.regions_mut() {
            *inner = self.nested([&inner.parameters, &inner.nodes, &inner.results], rule);
        }
        rule(self, value, node)
    }

    fn control(&mut self, value: Value, rule: Rule<'_, 'a>) {
        let node = &self.old[value];
        let count = node.op.regions()[0].results.len();
        let kept: Vec<_> = (0..count).filter(|&x| self.live.contains_result(value, x)).collect();
        let wanted = |region: &Region| kept.iter().map(|&x| region.results[x]).collect::<Vec<_>>();
        let given = match &node.op {
            Op::Loop(repeat) => {
                let (mut parameters, mut initial) = (vec![repeat.body.parameters[0]], Vec::new());
                for (carry, _) in repeat.carries().enumerate().filter(|x| kept.contains(&x.1)) {
                    parameters.push(repeat.body.parameters[carry + 1]);
                    initial.push(self.replacement(node.operands[carry]));
                }
                let body =
                    self.nested([&parameters, &repeat.body.nodes, &wanted(&repeat.body)], rule);
                let stacked = kept.iter().map(|&position| repeat.stacked[position]).collect();
                let repeat = Loop { body, trips: self.size(&repeat.trips), stacked, ..**repeat };
                (self.add_loop)(&mut self.new, repeat, &initial, node.source)
            }
            Op::Branch(arms) => {
                let arms =
                    arms.iter().map(|arm| self.nested([&[], &arm.nodes, &wanted(arm)], rule));
                let arms = arms.collect();
                self.new.add_branch(self.replacement(node.operands[0]), arms, node.source)
            }
            call => {
                let body = &call.regions()[0];
                for (parameter, operand) in body.parameters.iter().zip(&node.operands) {
                    self.replacements[parameter.index()] = self.replacements[operand.index()];
                }
                self.region([&[], &body.nodes, &wanted(body)], rule)
            }
        };
        let mut results = vec![None; count];
        kept.into_iter().zip(given).for_each(|(position, new)| results[position] = Some(new));
        self.results.insert(value, results);
    }

    fn has_atoms(&self, node: &Node) -> bool {
        let mut found = node.kind.shape.iter().any(|size| size.known().is_none());
        node.op.for_each_size(|size| found |= size.known().is_none());
        found
    }
}
