//! The arena of nodes, and the regions that put them in order.

use crate::{Op, Reach, infer};
use raddle_base::{Atom, Bounds, DType, Result, Shape, Size, Source};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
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
pub type Operands = SmallVec<Value, 4>;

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
    /// Whether it checks or prints, itself or in its regions. It then runs even if nothing uses it,
    /// and before every later node.
    pub has_effect: bool,
    /// Whether its region has ended, so that later nodes cannot use it.
    is_closed: bool,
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
    shared: Shared,
    /// The regions around `body`, outermost first, each with what it shared if that is set aside.
    enclosing: Vec<(Region, Option<Shared>)>,
    /// The loops and branches so far.
    pub(crate) controls: Vec<Value>,
}

type Shared = FxHashMap<u64, Value>;

fn fingerprint(op: &Op, operands: &[Value]) -> u64 {
    FxBuildHasher.hash_one((op, operands))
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
        self.nodes.push(Node {
            op,
            operands: Operands::new(),
            kind,
            source,
            has_effect: false,
            is_closed: false,
        });
        Value(self.nodes.len() as u32 - 1)
    }

    /// Applies a primitive, or finds the node that already does.
    pub fn try_add(&mut self, op: Op, operands: &[Value], source: Source) -> Result<Value> {
        let hash = fingerprint(&op, operands);
        if let Some(&known) = self.shared.get(&hash)
            && op != Op::Mark
            && !op.prints()
            && self[known].op == op
            && self[known].operands[..] == *operands
        {
            return Ok(known);
        }
        let kinds: SmallVec<_, 4> = operands.iter().map(|&value| &self[value].kind).collect();
        let kind = infer(&op, &kinds, self).map_err(|error| error.at(source))?;
        drop(kinds);
        let value = Value(self.nodes.len() as u32);
        let has_effect = self.has_effect(&op);
        let operands = operands.into();
        self.nodes.push(Node { op, operands, kind, source, has_effect, is_closed: false });
        self.body.nodes.push(value);
        self.shared.insert(hash, value);
        Ok(value)
    }

    /// As [`Graph::try_add`], for a pass whose own logic makes the node well typed.
    #[track_caller]
    pub fn add(&mut self, op: Op, operands: &[Value], source: Source) -> Value {
        self.try_add(op, operands, source).expect("a pass builds only well-typed nodes")
    }

    fn has_effect(&self, op: &Op) -> bool {
        let mut inner = op.regions().iter().flat_map(|region| &region.nodes);
        matches!(op, Op::Require(_)) || op.prints() || inner.any(|&x| self[x].has_effect)
    }

    /// Gives a node that has regions more carries or more results. Those that it had keep their
    /// positions and their values.
    pub fn extend(&mut self, value: Value, op: Op, operands: &[Value]) {
        let has_effect = self.has_effect(&op);
        let node = &mut self.nodes[value.index()];
        node.operands.extend(operands);
        (node.op, node.has_effect) = (op, has_effect);
    }

    /// Puts the nodes of each region in the order that `order` gives for it.
    pub fn reorder(&mut self, order: impl Fn(&Graph, &Region) -> Vec<Value>) {
        self.body.nodes = order(self, &self.body);
        for index in 0..self.nodes.len() {
            for position in 0..self.nodes[index].op.regions().len() {
                let nodes = order(self, &self.nodes[index].op.regions()[position]);
                self.nodes[index].op.regions_mut()[position].nodes = nodes;
            }
        }
    }

    /// How many regions lie around the one being built.
    pub fn depth(&self) -> usize {
        self.enclosing.len()
    }

    /// Starts a nested region.
    pub fn open_region(&mut self) {
        self.enclosing.push((std::mem::take(&mut self.body), None));
    }

    /// Goes on with a region that has ended. It shares no node with the regions around it, which may
    /// have grown past the point where it runs.
    pub fn reopen_region(&mut self, region: &Region) {
        let shared = Some(std::mem::take(&mut self.shared));
        self.enclosing.push((std::mem::take(&mut self.body), shared));
        region.parameters.iter().for_each(|x| self.nodes[x.index()].is_closed = false);
        self.body.parameters.clone_from(&region.parameters);
        region.nodes.iter().for_each(|&value| self.put_back(value));
    }

    /// Ends the innermost region, without the nodes that it does not need.
    pub fn close_region(&mut self, results: Vec<Value>) -> Region {
        let mut nodes = self.take_out(0);
        let (outer, shared) = self.enclosing.pop().expect("a region is open");
        let parameters = std::mem::replace(&mut self.body, outer).parameters;
        parameters.iter().for_each(|x| self.nodes[x.index()].is_closed = true);
        if let Some(shared) = shared {
            self.shared = shared;
        }
        self.prune(&mut nodes, results.iter().copied());
        Region { parameters, nodes, results }
    }

    /// Builds a nested region with parameters of these types. It is ended even if `body` fails.
    pub fn region<E>(
        &mut self,
        kinds: impl IntoIterator<Item = Type>,
        source: Source,
        body: impl FnOnce(&mut Graph, &[Value]) -> Result<Vec<Value>, E>,
    ) -> Result<Region, E> {
        self.open_region();
        let parameters: Vec<_> = kinds.into_iter().map(|x| self.parameter(x, source)).collect();
        let results = body(self, &parameters);
        let region = self.close_region(results.as_ref().cloned().unwrap_or_default());
        results.map(|_| region)
    }

    /// Takes the nodes from position `first` on out of the region being built, and out of scope.
    pub fn take_out(&mut self, first: usize) -> Vec<Value> {
        let taken = self.body.nodes.split_off(first);
        for value in &taken {
            let node = &mut self.nodes[value.index()];
            node.is_closed = true;
            let hash = fingerprint(&node.op, &node.operands);
            if self.shared.get(&hash) == Some(value) {
                self.shared.remove(&hash);
            }
        }
        taken
    }

    /// Appends a node that is out of scope to the region being built.
    pub fn put_back(&mut self, value: Value) {
        let node = &mut self.nodes[value.index()];
        node.is_closed = false;
        self.shared.entry(fingerprint(&node.op, &node.operands)).or_insert(value);
        self.body.nodes.push(value);
    }

    /// Whether the next node may use `value`.
    pub fn is_in_scope(&self, value: Value) -> bool {
        !self[value].is_closed
    }

    /// The nodes of an open region, from the first of `values` on.
    pub fn nodes_since(&self, values: &[Value]) -> &[Value] {
        let wanted: FxHashSet<_> = values.iter().collect();
        let mut regions = self.enclosing.iter().map(|x| &x.0).chain([&self.body]);
        regions
            .find_map(|x| Some(&x.nodes[x.nodes.iter().position(|x| wanted.contains(x))?..]))
            .unwrap_or_default()
    }

    /// Visits a node's operands, and the atoms in its sizes.
    pub fn for_each_use(&self, value: Value, mut visit: impl FnMut(Value)) {
        let node = &self[value];
        node.operands.iter().copied().for_each(&mut visit);
        node.op.for_each_size(|size| size.atoms().for_each(|atom| visit(Value(atom.id))));
    }

    /// Visits what a node uses, and what its regions use from outside them.
    pub fn for_each_input(&self, value: Value, mut visit: impl FnMut(Value)) {
        self.for_each_use(value, &mut visit);
        self.captures(self[value].op.regions()).into_iter().for_each(visit);
    }

    /// The values from outside that `regions` use, each once.
    pub fn captures(&self, regions: &[Region]) -> Vec<Value> {
        let (mut seen, mut captures) = (FxHashSet::default(), Vec::new());
        for region in regions {
            seen.extend(region.parameters.iter().chain(&region.nodes));
            let mut note = |used| captures.extend(seen.insert(used).then_some(used));
            let own = region.parameters.iter().chain(&region.nodes);
            own.for_each(|&value| self.for_each_input(value, &mut note));
            region.results.iter().copied().for_each(note);
        }
        captures
    }

    /// Whether `test` holds for `value` and for every node and parameter inside its regions.
    pub fn all_within(&self, value: Value, test: &mut impl FnMut(Value) -> bool) -> bool {
        let regions = self[value].op.regions().iter();
        let mut inner = regions.flat_map(|x| x.parameters.iter().chain(&x.nodes));
        test(value) && inner.all(|&inner| self.all_within(inner, test))
    }

    /// Whether `value` [prints](Op::prints), itself or in its regions.
    pub fn prints(&self, value: Value) -> bool {
        !self.all_within(value, &mut |inner| !self[inner].op.prints())
    }

    /// The most cells that `value` can have.
    pub fn most_cells(&self, value: Value) -> i64 {
        self[value].kind.count().greatest(self)
    }

    /// Drops those of `nodes` that neither `roots` nor an effect needs, and gives all that is needed.
    pub fn prune(
        &self,
        nodes: &mut Vec<Value>,
        roots: impl IntoIterator<Item = Value>,
    ) -> FxHashSet<Value> {
        let mut needed = FxHashSet::from_iter(roots);
        for &value in nodes.iter().rev() {
            if self[value].has_effect || needed.contains(&value) {
                needed.insert(value);
                self.for_each_input(value, |input| _ = needed.insert(input));
            }
        }
        nodes.retain(|value| needed.contains(value));
        needed
    }

    /// What the results and the effects need.
    pub fn needed(&self) -> Reach {
        let effects = self.body.nodes.iter().filter(|&&x| self[x].has_effect);
        Reach::backward(self, self.body.results.iter().chain(effects).copied(), |_| true)
    }

    /// For each node, whether a result or an effect needs it.
    pub fn live(&self) -> Vec<bool> {
        self.needed().into_values()
    }

    /// For each node, how often live nodes and the results use it.
    pub fn use_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.nodes.len()];
        self.body.results.iter().for_each(|result| counts[result.index()] += 1);
        for (value, _) in (0..).zip(self.live()).filter(|(_, live)| *live) {
            self.for_each_use(Value(value), |used| counts[used.index()] += 1);
            let results = self[Value(value)].op.regions().iter().flat_map(|x| &x.results);
            results.for_each(|result| counts[result.index()] += 1);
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
