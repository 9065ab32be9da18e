//! Moves the work that depends on neither the index nor a carry out of a loop.
//!
//! It happens as the loop is built, so derivatives go through such work once rather than on each trip.

use crate::{Graph, Loop, MOST_CELLS, Op, Region, Value};
use raddle_base::{BinaryOp, Comparison, ScalarOp, Size, Source, UnaryOp};
use rustc_hash::FxHashSet;

impl Graph {
    /// Whether all that `value` needs of its operands was checked as it was traced.
    fn is_static(&self, value: Value) -> bool {
        let node = &self[value];
        let mut is_known = node.operands.iter().all(|&x| self[x].kind.count().known().is_some());
        node.op.for_each_size(|size| is_known &= size.known().is_some());
        is_known && !matches!(node.op, Op::Check(_) | Op::Require(_) | Op::Atom { .. })
    }

    /// Whether `value` is safe to compute where it would not have run: it cannot fail or spin, and
    /// relies on no check.
    fn is_harmless(&self, value: Value) -> bool {
        self.all_within(value, &mut |value| {
            self.is_static(value)
                && self[value].operands.iter().all(|&x| self[x].kind.count() != 0)
                && !matches!(self[value].op, Op::External(_) | Op::Loop(_))
        })
    }

    /// Whether `value` can do without the checks before it: it surely ends, and the bounds of the atoms
    /// prove that it stays inside its array.
    pub fn needs_no_check(&self, value: Value) -> bool {
        let node = &self[value];
        let (index, space) = match &node.op {
            Op::View { index, shape } => (index, shape),
            Op::Update { index, .. } => (index, &self[node.operands[1]].kind.shape),
            Op::Loop(repeat) => return !repeat.conditional && repeat.trips.known().is_some(),
            _ => return true,
        };
        let mut axes = index.iter().zip(&self[node.operands[0]].kind.shape);
        axes.all(|(expression, extent)| expression.stays_within(space, extent, self))
    }

    /// The invariant nodes of `body` for which `may_move` holds, and whose inputs can move too. A view
    /// moves only for the sake of other work, so that its derivative stays as small as its operand.
    fn invariants(&self, body: &Region, may_move: impl Fn(Value) -> bool) -> FxHashSet<Value> {
        let staying = self.staying(body, may_move);
        // A negation folds into the operation that uses it.
        let is_slight = |x: Value| {
            self[x].op.is_free() || self[x].op == Op::Scalar(ScalarOp::Unary(UnaryOp::Negate))
        };
        self.with_inputs(body, |x| !staying.contains(&x) && !is_slight(x))
    }

    /// The nodes of `body` that are wanted, and all that they are made from.
    fn with_inputs(&self, body: &Region, is_wanted: impl Fn(Value) -> bool) -> FxHashSet<Value> {
        let mut found = FxHashSet::default();
        for &value in body.nodes.iter().rev() {
            if is_wanted(value) || found.contains(&value) {
                found.insert(value);
                self.for_each_input(value, |input| _ = found.insert(input));
            }
        }
        found
    }

    /// The parameters of `body`, and its nodes that cannot leave it.
    fn staying(&self, body: &Region, may_move: impl Fn(Value) -> bool) -> FxHashSet<Value> {
        let mut staying: FxHashSet<_> = body.parameters.iter().copied().collect();
        let mut is_checked = false;
        for &value in &body.nodes {
            // Simplifying can leave a view with no trace of the size whose check keeps it in range.
            let mut stays = is_checked && !self.all_within(value, &mut |x| self.needs_no_check(x));
            self.for_each_input(value, |used| stays |= staying.contains(&used));
            if stays || self.prints(value) || !may_move(value) {
                staying.insert(value);
                is_checked |= self[value].has_effect;
            }
        }
        staying
    }

    fn hoist(&mut self, body: &mut Region, moving: &FxHashSet<Value>) {
        // Derivatives find a node's results beside it.
        let moves = |x: &mut Value| {
            moving.contains(x)
                || matches!(self[*x].op, Op::Result { .. })
                    && moving.contains(&self[*x].operands[0])
        };
        let moved: Vec<_> = body.nodes.extract_if(.., moves).collect();
        moved.into_iter().for_each(|x| self.put_back(x));
    }

    /// Moves those atoms in the shapes of the results of `region`, which has just ended, out of it that are
    /// plain arithmetic on what it captures. Its results can then leave it.
    pub fn lift_sizes(&mut self, region: &mut Region) {
        let shapes = region.results.iter().flat_map(|&result| &self[result].kind.shape);
        let wanted: FxHashSet<_> =
            shapes.flat_map(Size::atoms).map(|atom| Value(atom.id)).collect();
        if wanted.iter().all(|&atom| self.is_in_scope(atom)) {
            return;
        }
        let (mut varying, mut staying) =
            (FxHashSet::from_iter(region.parameters.iter().copied()), FxHashSet::default());
        // The bounds of an atom may rest on any earlier check of what is invariant.
        let mut is_checked = false;
        for &value in &region.nodes {
            let (node, mut varies, mut stays) = (&self[value], false, is_checked);
            self.for_each_input(value, |x| {
                (varies, stays) = (varies || varying.contains(&x), stays || staying.contains(&x))
            });
            let is_arithmetic = matches!(
                node.op,
                Op::Scalar(_) | Op::Iota { .. } | Op::Fill { .. } | Op::Atom { .. }
            );
            varying.extend(varies.then_some(value));
            staying.extend(
                (varies || stays || !is_arithmetic || node.kind.rank() > 0).then_some(value),
            );
            is_checked |= !varies && matches!(node.op, Op::Require(_));
        }
        let moving = self.with_inputs(region, |x| wanted.contains(&x) && !staying.contains(&x));
        self.hoist(region, &moving);
    }

    /// Moves `result` out of the `body` of a loop, which has just ended, so that it has a value even if
    /// there is no trip. It says whether it could.
    pub fn lift_result(&mut self, body: &mut Region, result: Value) -> bool {
        let is_static = |x: Value| self.all_within(x, &mut |x| self.is_static(x));
        let staying = self.staying(body, |_| true);
        if staying.contains(&result) {
            return false;
        }
        let needed = self.with_inputs(body, |x| x == result);
        let last = body.nodes.iter().rfind(|&&x| needed.contains(&x) && !is_static(x));
        let earlier = body.nodes.iter().take_while(|&x| last.is_some_and(|last| last != x));
        let checks: FxHashSet<_> =
            earlier.filter(|&&x| self[x].has_effect && !staying.contains(&x)).collect();
        let moving = self.with_inputs(body, |x| x == result || checks.contains(&x));
        self.hoist(body, &moving);
        true
    }

    /// A bool scalar: whether the loop makes a trip.
    fn has_a_trip(&mut self, repeat: &Loop, initial: &[Value], source: Source) -> Value {
        let [zero, trips] = [&Size::ZERO, &repeat.trips].map(|size| self.number(size, source));
        let counts =
            self.add(Op::Scalar(ScalarOp::Compare(Comparison::Less)), &[zero, trips], source);
        match repeat.conditional {
            true => {
                self.add(Op::Scalar(ScalarOp::Binary(BinaryOp::And)), &[counts, initial[0]], source)
            }
            false => counts,
        }
    }

    pub(crate) fn hoist_and_add(
        &mut self,
        mut repeat: Loop,
        initial: &[Value],
        source: Source,
    ) -> Vec<Value> {
        let add = |graph: &mut Graph, repeat| {
            graph.add_control(Op::Loop(Box::new(repeat)), initial, source)
        };
        let surely_runs = !repeat.conditional && repeat.trips.least(self) > 0;
        let moving = self.invariants(&repeat.body, |x| surely_runs || self.is_harmless(x));
        self.hoist(&mut repeat.body, &moving);
        if surely_runs {
            return add(self, repeat);
        }
        // The rest moves into a branch that runs only if there is a trip, if it is worth that.
        let moving = self.invariants(&repeat.body, |_| true);
        let is_dear = |value: &Value| {
            let node = &self[*value];
            let is_large = |x: &Value| self.most_cells(*x) > MOST_CELLS;
            moving.contains(value)
                && !node.op.is_free()
                && (node.op.has_several_results() || node.operands.iter().any(is_large))
        };
        if !repeat.body.nodes.iter().any(is_dear) {
            return add(self, repeat);
        }
        let selector = self.has_a_trip(&repeat, initial, source);
        self.open_region();
        let results = self.untravelled(&repeat, initial, source);
        let skipped = self.close_region(results);
        self.open_region();
        self.hoist(&mut repeat.body, &moving);
        let results = add(self, repeat);
        let travelled = self.close_region(results);
        self.add_branch(selector, vec![skipped, travelled], source)
    }
}
