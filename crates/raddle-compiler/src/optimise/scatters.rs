//! Many values combined into a small table go through several tables, so that threads can share the work.

use super::simplify::Simplifier;
use raddle_base::{Affine, Combiner, Shape, Size};
use raddle_graph::{Axes, Op, Value};

const MOST_TABLES: i64 = 32;
/// The fewest values for each table, and for each of its cells.
const FEWEST_VALUES: i64 = 32 << 10;
const VALUES_A_CELL: i64 = 16;

impl Simplifier<'_> {
    /// A scatter that combines, through partial tables, if it is worth them.
    pub fn scatter_in_parts(&mut self, combiner: Combiner, operands: &[Value]) -> Option<Value> {
        let (table, values) = (self.graph[operands[0]].kind.clone(), &self.graph[operands[1]].kind);
        let (rows, count) =
            (self.graph[operands[2]].kind.shape.first()?.known()?, values.count().known()?);
        let tables = (count / FEWEST_VALUES.max(table.count().known()? * VALUES_A_CELL))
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
