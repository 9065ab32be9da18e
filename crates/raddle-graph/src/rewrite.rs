//! Copies a graph's live nodes into a new one, letting a pass replace each on the way.

use crate::{Graph, Node, Operands, Region, Value};
use raddle_base::Size;

/// The state of one rewrite.
pub struct Rewriter<'a> {
    /// The graph being read.
    pub old: &'a Graph,
    /// The graph being written.
    pub new: Graph,
    replacements: Vec<Option<Value>>,
    live: Vec<bool>,
}

/// Takes an old value and its node, translated to the new graph, and gives its replacement.
type Rule<'r, 'a> = &'r mut dyn FnMut(&mut Rewriter<'a>, Value, Node) -> Value;

impl<'a> Rewriter<'a> {
    /// Rewrites each live node of `graph` with `rule`, which takes the old value and its node with
    /// operands, sizes and regions already translated. Parameters are kept, used or not.
    pub fn run(
        graph: &'a Graph,
        mut rule: impl FnMut(&mut Rewriter<'a>, Value, Node) -> Value,
    ) -> Graph {
        let replacements = vec![None; graph.nodes().len()];
        let mut this =
            Rewriter { old: graph, new: Graph::default(), replacements, live: graph.live() };
        this.new.body.results = this.region(&graph.body, &mut rule);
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

    fn size(&self, size: &Size) -> Size {
        size.substitute(&mut |atom| self.new.atom(self.replacement(Value(atom.id))))
    }

    fn region(&mut self, region: &Region, rule: Rule<'_, 'a>) -> Vec<Value> {
        let old = self.old;
        for &parameter in &region.parameters {
            let mut kind = old[parameter].kind.clone();
            kind.shape.iter_mut().for_each(|size| *size = self.size(size));
            let value = self.new.parameter(kind, old[parameter].source);
            self.replacements[parameter.index()] = Some(value);
        }
        for &value in &region.nodes {
            if !self.live[value.index()] {
                continue;
            }
            let mut node = old[value].clone();
            node.operands =
                node.operands.iter().map(|&x| self.replacement(x)).collect::<Operands>();
            if self.has_atoms(&node) {
                node.op.map_sizes(|size| self.size(size));
                node.kind.shape.iter_mut().for_each(|size| *size = self.size(size));
            }
            for inner in node.op.regions_mut() {
                let outer = self.new.open_region();
                let results = self.region(inner, rule);
                *inner = self.new.close_region(outer, results);
            }
            self.replacements[value.index()] = Some(rule(self, value, node));
        }
        region.results.iter().map(|&result| self.replacement(result)).collect()
    }

    fn has_atoms(&self, node: &Node) -> bool {
        let mut found = node.kind.shape.iter().any(|size| size.known().is_none());
        node.op.for_each_size(|size| found |= size.known().is_none());
        found
    }
}
