//! Moves the work that depends on neither the index nor a carry out of a loop.
//!
//! It happens as the loop is built, so derivatives go through such work once rather than on each trip.

use crate::{Graph, Loop, MOST_CELLS, Op, Region, Value};
use raddle_base::{BinaryOp, Comparison, ScalarOp, Size, Source, UnaryOp};
use rustc_hash::FxHashSet;

impl Graph {
    /// Whether `value` is safe to compute where it would not have run: it cannot fail or spin, and
    /// relies on no check.
    fn is_harmless(&self, value: Value) -> bool {
        self.all_within(value, &mut |value| {
            let node = &self[value];
            let is_fixed = |x: &Value| self[*x].kind.count().known().is_some_and(|count| count > 0);
            let mut is_plain = node.operands.iter().all(is_fixed);
            node.op.for_each_size(|size| is_plain &= size.known().is_some());
            is_plain
                && !matches!(
                    node.op,
                    Op::Check(_) | Op::Require(_) | Op::Atom { .. } | Op::External(_) | Op::Loop(_)
                )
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
        let mut moving = FxHashSet::default();
        for &value in body.nodes.iter().rev().filter(|value| !staying.contains(value)) {
            // A negation folds into the operation that uses it.
            let is_slight = self[value].op.is_free()
                || self[value].op == Op::Scalar(ScalarOp::Unary(UnaryOp::Negate));
            if !is_slight || moving.contains(&value) {
                moving.insert(value);
                self.for_each_input(value, |used| _ = moving.insert(used));
            }
        }
        moving
    }

    fn hoist(&mut self, body: &mut Region, moving: &FxHashSet<Value>) {
        body.nodes.extract_if(.., |value| moving.contains(value)).for_each(|x| self.put_back(x));
    }

    /// Moves those atoms in the shapes of the results of `region`, which has just ended, out of it that are
    /// plain arithmetic on what it captures. Its results can then leave it.
    pub fn lift_sizes(&mut self, region: &mut Region) {
        let shapes = region.results.iter().flat_map(|&result| &self[result].kind.shape);
        let mut wanted: FxHashSet<_> =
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
        wanted.retain(|atom| !staying.contains(atom));
        for &value in region.nodes.iter().rev() {
            if wanted.contains(&value) {
                self.for_each_input(value, |input| _ = wanted.insert(input));
            }
        }
        self.hoist(region, &wanted);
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
