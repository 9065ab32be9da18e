//! Copies nodes within one graph, with some values replaced by others.

use crate::{Graph, Op, Operands, Region, Type, Value};
use raddle_base::Size;
use rustc_hash::FxHashMap;

/// What stands for each value that has been copied or bound. Every other value stands for itself.
#[derive(Default)]
pub struct Copier {
    replacements: FxHashMap<Value, Value>,
    /// Whether to leave out what prints, as code that only runs again must.
    pub is_quiet: bool,
}

impl Copier {
    /// Makes `new` stand for `old`.
    pub fn bind(&mut self, old: Value, new: Value) {
        self.replacements.insert(old, new);
    }

    /// What stands for `old`.
    pub fn value(&self, old: Value) -> Value {
        self.replacements.get(&old).copied().unwrap_or(old)
    }

    /// What stands for each of `old`.
    pub fn values(&self, old: &[Value]) -> Vec<Value> {
        old.iter().map(|&value| self.value(value)).collect()
    }

    /// `size` in the atoms that stand for its own.
    pub fn size(&self, graph: &Graph, size: &Size) -> Size {
        size.substitute(&mut |atom| graph.atom(self.value(Value(atom.id))))
    }

    /// The type that what stands for `old` has.
    pub fn kind(&self, graph: &Graph, old: Value) -> Type {
        let Type { dtype, shape } = &graph[old].kind;
        Type { dtype: *dtype, shape: shape.iter().map(|size| self.size(graph, size)).collect() }
    }

    /// The operation of `old`, with its sizes replaced and its regions copied.
    pub fn op(&mut self, graph: &mut Graph, old: Value) -> Op {
        let mut op = graph[old].op.clone();
        op.map_sizes(|size| self.size(graph, size));
        op.regions_mut().iter_mut().for_each(|region| *region = self.region(graph, region));
        op
    }

    /// Appends a copy of `old`.
    pub fn node(&mut self, graph: &mut Graph, old: Value) {
        if !(self.is_quiet && graph[old].op.prints()) {
            let op = self.op(graph, old);
            let operands: Operands = graph[old].operands.iter().map(|&x| self.value(x)).collect();
            let new = graph.add(op, &operands, graph[old].source);
            self.bind(old, new);
        }
    }

    /// Appends copies of the nodes of `region` on `arguments`, and gives its results.
    pub fn inline(
        &mut self,
        graph: &mut Graph,
        region: &Region,
        arguments: &[Value],
    ) -> Vec<Value> {
        self.replacements.extend(region.parameters.iter().copied().zip(arguments.iter().copied()));
        region.nodes.iter().for_each(|&value| self.node(graph, value));
        self.values(&region.results)
    }

    /// A copy of `region`.
    pub fn region(&mut self, graph: &mut Graph, region: &Region) -> Region {
        graph.open_region();
        let parameter = |&old: &Value| graph.parameter(self.kind(graph, old), graph[old].source);
        let parameters: Vec<_> = region.parameters.iter().map(parameter).collect();
        let results = self.inline(graph, region, &parameters);
        graph.close_region(results)
    }
}
