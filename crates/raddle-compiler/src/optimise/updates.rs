//! The rewrites of updates and scatters.

use super::simplify::Simplifier;
use raddle_base::{Affine, Combiner, ScalarOp, Shape, Size};
use raddle_graph::{Axes, Graph, Op, Rewriter, Value, is_one_to_one};

const MOST_TABLES: i64 = 32;
/// The fewest values for each table, and for each of its cells if they are added in vectors.
const FEWEST_VALUES: i64 = 32 << 10;
const VALUES_A_CELL: i64 = 16;

/// Gives a CPU's threads their own copies of the small tables that scatters combine into.
pub fn share_scatters(graph: Graph) -> Graph {
    if !graph.nodes().iter().any(|node| matches!(node.op, Op::Scatter(Some(_)))) {
        return graph;
    }
    Rewriter::run(&graph, |rewriter, _, node| {
        let mut simplifier = Simplifier { graph: &mut rewriter.new, source: node.source };
        let parts = match node.op {
            Op::Scatter(Some(combiner)) => simplifier.scatter_in_parts(combiner, &node.operands),
            _ => None,
        };
        parts.unwrap_or_else(|| rewriter.keep(node))
    })
}

impl Simplifier<'_> {
    /// A choice, by one bool, between an array and a small update of it, as an update that may change nothing.
    pub fn chosen_update(&mut self, op: ScalarOp, operands: &[Value]) -> Option<Value> {
        (op == ScalarOp::Select).then_some(())?;
        let is_update_of = |x: Value, base| {
            matches!(self.graph[x].op, Op::Update { .. }) && self.graph[x].operands[0] == base
        };
        let side =
            [1, 2].into_iter().find(|&side| is_update_of(operands[side], operands[3 - side]))?;
        let (choice, update) =
            (self.graph[operands[0]].clone(), self.graph[operands[side]].clone());
        let (Op::View { index: position, .. }, Op::Update { index, add }) = (choice.op, update.op)
        else {
            return None;
        };
        let (base, shape) = (update.operands[0], self.graph[update.operands[1]].kind.shape.clone());
        let is_small = Size::product(&shape).known()? <= update.kind.count().known()? / 4;
        (is_small
            && position.iter().all(|x| x.terms().is_empty())
            && is_one_to_one(&index, &shape, self.graph))
        .then_some(())?;
        let old = self.view(base, index.clone(), &shape);
        let mut sides = [self.view(choice.operands[0], position, &shape), old, old];
        sides[side] = if add {
            self.scalar(Combiner::Add.operation(), &[old, update.operands[1]])
        } else {
            update.operands[1]
        };
        let chosen = self.scalar(op, &sides);
        Some(self.add(Op::Update { index, add: false }, &[base, chosen]))
    }

    /// A scatter that combines many values into a small table, through several tables that threads can share out.
    fn scatter_in_parts(&mut self, combiner: Combiner, operands: &[Value]) -> Option<Value> {
        let (table, values) = (self.graph[operands[0]].kind.clone(), &self.graph[operands[1]].kind);
        let (rows, count) =
            (self.graph[operands[2]].kind.shape.first()?.known()?, values.count().known()?);
        let is_scalar = count / self.graph[operands[2]].kind.count().known()? <= 4;
        let values_a_cell = if is_scalar { VALUES_A_CELL / 4 } else { VALUES_A_CELL };
        let tables = (count / FEWEST_VALUES.max(table.count().known()? * values_a_cell))
            .min(MOST_TABLES)
            .min(rows);
        // A float sum of nothing is +0, which would change a -0 in the table.
        let may_hold_minus_zero =
            self.graph.fill_value(operands[0]).is_none_or(|x| x.to_float().is_sign_negative());
        (combiner != Combiner::Add || !table.dtype.is_float() || !may_hold_minus_zero)
            .then_some(())?;
        // One whose first index is a plain position is shared out already.
        (tables >= 2 && !matches!(self.graph[operands[2]].op, Op::Iota { .. })).then_some(())?;
        let (tables, each) = (1 << tables.ilog2(), rows >> tables.ilog2());

        // The rows that the tables take, as `[table, row, ...]`, and then those that are left over.
        let mut rows_of = |x: Value, leading: &[i64], first: Affine| {
            let shape = self.graph[x].kind.shape.clone();
            let others = (1..shape.len()).map(|axis| Affine::variable(axis + leading.len() - 1));
            let shape: Shape =
                leading.iter().map(|&x| Size::from(x)).chain(shape[1..].iter().cloned()).collect();
            self.view(x, [first].into_iter().chain(others).collect(), &shape)
        };
        let mut shared: Vec<_> = operands[1..]
            .iter()
            .map(|&x| rows_of(x, &[tables, each], Affine::variable(1).plus_term(0, each)))
            .collect();
        let left = rows - tables * each;
        let rest = operands[1..]
            .iter()
            .filter(|_| left > 0)
            .map(|&x| rows_of(x, &[left], Affine::constant(tables * each).plus_term(0, 1)));
        let rest: Vec<_> = rest.collect();

        let shape = [Size::from(tables)].into_iter().chain(table.shape).collect();
        let neutral = self.add(Op::Fill { value: combiner.neutral(table.dtype), shape }, &[]);
        let own = self.add(
            Op::Iota {
                value: Affine::variable(0),
                shape: self.graph[shared[1]].kind.shape.clone(),
            },
            &[],
        );
        shared.insert(1, own);
        shared.insert(0, neutral);
        let partial = self.add(Op::Scatter(Some(combiner)), &shared);
        let total = self.add(Op::Reduce { axes: Axes::single(0), combiner }, &[partial]);
        let whole = self.scalar(combiner.operation(), &[operands[0], total]);
        Some(if left > 0 {
            self.add(Op::Scatter(Some(combiner)), &[&[whole], &rest[..]].concat())
        } else {
            whole
        })
    }
}
