//! The arena of nodes. A node's operands, and the atoms in its sizes, always come before it.

use crate::{Op, infer};
use raddle_base::{Atom, Bounds, DType, Result, Shape, Size, Source};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use std::hash::{BuildHasher, Hash, Hasher};

/// A node, and the array that it gives.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

impl Value {
    /// Its position in the arena.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A node's operands.
pub type Operands = SmallVec<[Value; 4]>;

/// The type of an array.
#[derive(Clone, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Type {
    pub dtype: DType,
    pub shape: Shape,
}

impl Type {
    /// The type with these parts.
    pub fn new(dtype: DType, shape: &[Size]) -> Type {
        Type { dtype, shape: shape.into() }
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn count(&self) -> Size {
        Size::product(&self.shape)
    }
}

/// One application of a primitive.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Node {
    pub op: Op,
    pub operands: Operands,
    pub kind: Type,
    /// The user's line that it came from. Equality of graphs leaves it out.
    pub source: Source,
}

/// Nodes that run together, in order. They may use the values of enclosing regions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Region {
    pub parameters: Vec<Value>,
    pub nodes: Vec<Value>,
    pub results: Vec<Value>,
}

/// A function on arrays.
#[derive(Clone, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    /// The outermost region or, while a nested one is being built, that one.
    pub body: Region,
    /// The [`Atom::scope`] of this graph's atoms.
    scope: u64,
    /// The nodes in scope by a hash of what they compute, so that equal ones are shared.
    shared: FxHashMap<u64, Value>,
}

impl Graph {
    /// An empty graph whose atoms have the given scope.
    pub fn with_scope(scope: u64) -> Graph {
        Graph { scope, ..Graph::default() }
    }

    /// The [`Atom::scope`] of this graph's atoms.
    pub fn scope(&self) -> u64 {
        self.scope
    }

    /// Every node, in any region, by [`Value::index`].
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The size that an [`Op::Atom`] node defines.
    pub fn atom(&self, value: Value) -> Size {
        Atom { id: value.0, scope: self.scope }.into()
    }

    /// Adds an input to the region being built.
    pub fn parameter(&mut self, kind: Type, source: Source) -> Value {
        let value = self.placeholder(kind, source);
        self.body.parameters.push(value);
        value
    }

    /// A value that nothing gives: a transform builds on it, and then drops all that depends on it.
    pub fn placeholder(&mut self, kind: Type, source: Source) -> Value {
        let op = Op::Parameter(kind.clone());
        self.nodes.push(Node { op, operands: Operands::new(), kind, source });
        Value(self.nodes.len() as u32 - 1)
    }

    /// Applies a primitive, or finds the node that already does.
    pub fn try_add(&mut self, op: Op, operands: &[Value], source: Source) -> Result<Value> {
        let hash = FxBuildHasher.hash_one((&op, operands));
        if let Some(&known) = self.shared.get(&hash)
            && op != Op::Mark
            && self[known].op == op
            && self[known].operands[..] == *operands
        {
            return Ok(known);
        }
        let kinds: SmallVec<[_; 4]> = operands.iter().map(|&value| &self[value].kind).collect();
        let kind = infer(&op, &kinds, self).map_err(|error| error.at(source))?;
        drop(kinds);
        let value = Value(self.nodes.len() as u32);
        self.nodes.push(Node { op, operands: operands.into(), kind, source });
        self.body.nodes.push(value);
        self.shared.insert(hash, value);
        Ok(value)
    }

    /// As [`Graph::try_add`], for a pass whose own logic makes the node well typed.
    #[track_caller]
    pub fn add(&mut self, op: Op, operands: &[Value], source: Source) -> Value {
        self.try_add(op, operands, source).expect("a pass builds only well-typed nodes")
    }

    /// Starts a nested region, and gives what [`Graph::close_region`] needs to go on after it.
    pub fn open_region(&mut self) -> Region {
        std::mem::take(&mut self.body)
    }

    /// Ends the nested region that was opened within `outer`.
    pub fn close_region(&mut self, outer: Region, results: Vec<Value>) -> Region {
        let region = Region { results, ..std::mem::replace(&mut self.body, outer) };
        for node in region.nodes.iter().map(|value| &self.nodes[value.index()]) {
            self.shared.remove(&FxBuildHasher.hash_one((&node.op, &node.operands[..])));
        }
        region
    }

    /// Visits what a node needs: its operands, the atoms in its sizes, and its regions' roots.
    pub fn for_each_use(&self, value: Value, mut visit: impl FnMut(Value)) {
        let node = &self[value];
        node.operands.iter().copied().for_each(&mut visit);
        node.op.for_each_size(|size| size.atoms().for_each(|atom| visit(Value(atom.id))));
        node.op.regions().iter().flat_map(|region| self.roots(region)).for_each(visit);
    }

    /// What a region must compute whenever it runs: its results and its requirements.
    fn roots<'a>(&'a self, region: &'a Region) -> impl Iterator<Item = Value> + 'a {
        let requirements = region.nodes.iter().filter(|&&x| matches!(self[x].op, Op::Require(_)));
        region.results.iter().chain(requirements).copied()
    }

    /// For each node, whether a result or a requirement needs it.
    pub fn live(&self) -> Vec<bool> {
        let mut live = vec![false; self.nodes.len()];
        self.roots(&self.body).for_each(|root| live[root.index()] = true);
        for index in (0..live.len()).rev() {
            if live[index] {
                self.for_each_use(Value(index as u32), |used| live[used.index()] = true);
            }
        }
        live
    }

    /// For each node, how often live nodes and the results use it.
    pub fn use_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.nodes.len()];
        self.body.results.iter().for_each(|result| counts[result.index()] += 1);
        for (value, _) in (0..).zip(self.live()).filter(|(_, live)| *live) {
            self.for_each_use(Value(value), |used| counts[used.index()] += 1);
        }
        counts
    }

    fn structure(&self) -> impl Iterator<Item = (&Op, &Operands)> {
        self.nodes.iter().map(|node| (&node.op, &node.operands))
    }
}

impl std::ops::Index<Value> for Graph {
    type Output = Node;

    fn index(&self, value: Value) -> &Node {
        &self.nodes[value.index()]
    }
}

impl Bounds for Graph {
    fn bounds(&self, atom: Atom) -> (Size, Size) {
        match &self[Value(atom.id)].op {
            Op::Atom { lower, upper } => (lower.clone(), upper.clone()),
            other => unreachable!("an atom names {other:?}"),
        }
    }
}

impl PartialEq for Graph {
    fn eq(&self, other: &Graph) -> bool {
        self.body == other.body && self.structure().eq(other.structure())
    }
}

impl Eq for Graph {}

impl Hash for Graph {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.body.results.hash(state);
        self.structure().for_each(|node| node.hash(state));
    }
}
