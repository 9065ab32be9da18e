//! Graph to nests: each stored value gets one nest or a few, with the rest inlined into them.

mod across;
mod body;
mod control;
mod inline;
mod ownership;
mod registers;
mod updates;

use crate::nest::{ArrayId, Operator};
use crate::optimise::is_reshaping_view;
use crate::schedule::{Arrays, Control, Group, Schedule, Work};
use body::NestWriter;
use ownership::Frame;
use raddle_base::{Atom, BinaryOp, Bounds, CheckMessage, Combiner, ScalarOp, Size};
use raddle_graph::{Graph, Op, Value};
use rustc_hash::FxHashMap;

/// Lowers a simplified graph. `donated` says which of its first parameters may be overwritten.
/// Without `plans`, no value takes over another's buffer.
pub fn lower(graph: &Graph, donated: &[bool], plans: bool) -> Schedule {
    let live = graph.live();
    let mut lowering = Lowering {
        graph,
        uses: graph.use_counts(),
        stored: inline::stored_values(graph, &live),
        arrays: Arrays { inputs: graph.body.parameters.len(), ..Arrays::default() },
        homes: vec![None; live.len()],
        live,
        plans,
        is_fenced: false,
        results: FxHashMap::default(),
        frame: Frame::default(),
        groups: Vec::new(),
        checks: FxHashMap::default(),
        externals: Vec::new(),
        requirement: None,
        current: Value(0),
    };
    let mut owned = Vec::new();
    for (position, &parameter) in graph.body.parameters.iter().enumerate() {
        let array = lowering.allocate(parameter);
        lowering.homes[parameter.index()] = Some(array);
        let is_donated = donated.get(position) == Some(&true) && graph[parameter].kind.count() != 0;
        lowering.arrays.storages[position].writable = is_donated;
        owned.extend(is_donated.then_some(lowering.arrays.storage(array)));
    }
    lowering.arrays.results = lowering.region(&graph.body, Some(owned), &[]);
    let mut checks: Vec<_> = lowering.checks.into_iter().collect();
    checks.sort_by_key(|(_, position)| *position);
    let checks = checks.into_iter().map(|(message, _)| message).collect();
    Schedule {
        arrays: lowering.arrays,
        groups: lowering.groups,
        checks,
        externals: lowering.externals,
    }
}

struct Lowering<'g> {
    graph: &'g Graph,
    uses: Vec<u32>,
    live: Vec<bool>,
    plans: bool,
    /// Whether the work that is done again has begun. It must not be merged with its first doing.
    is_fenced: bool,
    stored: Vec<bool>,
    arrays: Arrays,
    /// The array of each stored value that has been lowered.
    homes: Vec<Option<ArrayId>>,
    /// The arrays of the nodes that have several results.
    results: FxHashMap<Value, Vec<ArrayId>>,
    frame: Frame,
    groups: Vec<Group>,
    checks: FxHashMap<CheckMessage, usize>,
    externals: Vec<raddle_kernel::External>,
    /// The result of the latest [`Op::Require`] or print.
    requirement: Option<ArrayId>,
    /// The stored value being lowered.
    current: Value,
}

impl Lowering<'_> {
    fn allocate(&mut self, value: Value) -> ArrayId {
        let kind = &self.graph[value].kind;
        self.arrays.allocate(kind.dtype, &kind.shape)
    }

    fn home(&self, value: Value) -> ArrayId {
        self.homes[value.index()].expect("the value is stored")
    }

    fn check(&mut self, message: &CheckMessage) -> usize {
        let next = self.checks.len();
        *self.checks.entry(message.clone()).or_insert(next)
    }

    fn push(&mut self, mut work: Work) {
        // Even a nest with no run-time size left in it may rely on one: views of views lose their atoms.
        work.guards.extend(self.requirement);
        self.groups.push(Group::of(work));
    }

    /// Whether combining `x` is a sum of products that nothing else uses, so that they may fuse.
    fn sums_products(&self, x: Value, combiner: Combiner) -> bool {
        combiner == Combiner::Add
            && self.graph[x].op == Op::Scalar(Combiner::Multiply.operation())
            && self.graph[x].kind.dtype.is_float()
            && self.uses[x.index()] == 1
            && self.homes[x.index()].is_none()
    }

    /// Adds the nests that compute the results of `value`, which has several, and gives their arrays.
    fn several(&mut self, value: Value) -> Vec<ArrayId> {
        let op = &self.graph[value].op;
        match op {
            Op::Loop(repeat) => return self.repeat(value, repeat),
            Op::Branch(arms) => return self.branch(value, arms),
            _ => {}
        }
        let kinds = self.graph.result_kinds(value);
        let arrays: Vec<_> =
            kinds.iter().map(|x| self.arrays.allocate(x.dtype, &x.shape)).collect();
        match op {
            Op::Fold { axes, neutral, operator } => {
                let shape = &self.graph[self.graph[value].operands[0]].kind.shape;
                let is_in_order = axes.iter().filter(|&axis| shape[axis] != 1).count() == 1;
                let operator = self.operator(neutral, operator);
                let operator = if is_in_order { operator } else { operator.for_any_order() };
                self.reduce(value, arrays[0], *axes, operator);
            }
            Op::External(call) => self.external(value, arrays[0], call),
            _ => unreachable!("calls have been inlined"),
        }
        arrays
    }

    /// Keeps the scalar `array` where it is, for what it guards or steers.
    fn fix(&mut self, array: ArrayId) {
        let storage = self.arrays.storage(array);
        let storage = &mut self.arrays.storages[storage.0];
        (storage.is_fixed, storage.pinned) = (true, true);
    }

    /// Adds the nests that compute `value`, and gives its array.
    fn node(&mut self, value: Value) -> ArrayId {
        let node = &self.graph[value];
        let given = node.operands.first().and_then(|first| self.homes[first.index()]);
        let array = match (&node.op, given) {
            (op @ (Op::Reshape(shape) | Op::View { shape, .. }), Some(given))
                if matches!(op, Op::Reshape(_)) || is_reshaping_view(self.graph, value) =>
            {
                let alias = self.arrays.alias(self.arrays.storage(given), node.kind.dtype, shape);
                self.arrays.arrays[alias.0].original = self.arrays[given].original;
                return alias;
            }
            (Op::Unpack(shape), Some(given)) => {
                let storage = self.arrays.storage(given);
                let owner = self.arrays.alias(storage, node.kind.dtype, shape);
                self.arrays.arrays[owner.0].original = given;
                let bytes = self.arrays.capacity(shape).saturating_mul(node.kind.dtype.bytes());
                let storage = &mut self.arrays.storages[storage.0];
                (storage.owner, storage.bytes) = (owner, bytes);
                return owner;
            }
            (Op::Mark, Some(given)) => {
                if !std::mem::replace(&mut self.is_fenced, true) {
                    self.push(Work { control: Some(Control::Fence), ..Work::default() });
                }
                return given;
            }
            (Op::Materialize, Some(given)) => {
                let storage = self.arrays.storage(given);
                self.arrays.storages[storage.0].pinned = true;
                return given;
            }
            (Op::Atom { .. }, Some(index)) if self.is_loop_index(node.operands[0], index) => {
                self.define_atom(value, index);
                return index;
            }
            (Op::Result { position, .. }, _) => return self.results[&node.operands[0]][*position],
            _ => self.allocate(value),
        };
        match &node.op {
            &Op::Concatenate { axis } => self.concatenate(value, array, axis),
            Op::Update { index, add } => self.update(value, array, index, *add),
            &Op::Scatter(combiner) => self.scatter(value, array, combiner),
            &Op::Reduce { axes, combiner }
                if inline::unrolled_length(self.graph, node).is_none() =>
            {
                let operator = match self.sums_products(node.operands[0], combiner) {
                    true => Operator::SumOfProducts,
                    false => Operator::Builtin(combiner),
                };
                self.reduce(value, array, axes, operator);
            }
            &Op::Scan { axis, combiner, reverse } => {
                self.scan(value, array, (axis, reverse), combiner)
            }
            Op::Contract(labels) => self.contract(value, array, labels),
            Op::Sort | Op::ArgSort => self.sort(value, array),
            _ => self.cell_by_cell(value, array),
        }
        array
    }

    fn cell_by_cell(&mut self, value: Value, array: ArrayId) {
        let node = &self.graph[value];
        let mut writer = NestWriter::new(self, &node.kind.shape);
        let point = writer.point.clone();
        let cell = writer.compute(value, &point);
        writer.store(array, point, cell);
        writer.finish(None);
        let storage = self.arrays.storage(array);
        match &node.op {
            Op::Materialize => self.arrays.storages[storage.0].pinned = true,
            Op::Atom { .. } => self.define_atom(value, array),
            Op::Require(_) => {
                self.fix(array);
                self.requirement = Some(array);
            }
            _ => {}
        }
    }

    fn is_loop_index(&self, value: Value, array: ArrayId) -> bool {
        matches!(self.graph[value].op, Op::Parameter(_))
            && self.arrays.storages[self.arrays.storage(array).0].is_fixed
    }

    /// An `i64` scalar as a sum, in which a value that is no sum itself stands as an atom.
    fn as_sum(&self, value: Value, depth: usize) -> Size {
        let node = &self.graph[value];
        let operand = |position: usize| self.as_sum(node.operands[position], depth + 1);
        match &node.op {
            Op::Iota { value, .. } => value.offset.clone(),
            Op::Fill { value, .. } if (value.bits() as i64).unsigned_abs() < 1 << 48 => {
                (value.bits() as i64).into()
            }
            Op::Scalar(ScalarOp::Binary(BinaryOp::Add)) if depth < 4 => operand(0) + operand(1),
            Op::Scalar(ScalarOp::Binary(BinaryOp::Subtract)) if depth < 4 => {
                operand(0) - operand(1)
            }
            _ => Atom { id: value.0, scope: u64::MAX }.into(),
        }
    }

    fn define_atom(&mut self, value: Value, array: ArrayId) {
        let atom = Atom { id: value.0, scope: self.graph.scope() };
        let (lower, upper) = self.graph.bounds(atom);
        self.arrays.atoms.insert(atom, (lower, upper, array));
        let operand = &self.graph[self.graph[value].operands[0]];
        if operand.op == Op::Scalar(ScalarOp::Select) {
            self.arrays
                .alternatives
                .insert(atom, [1, 2].map(|side| self.as_sum(operand.operands[side], 0)));
        }
        let storage = self.arrays.storage(array);
        self.arrays.storages[storage.0].is_fixed = true;
    }
}
