//! The transpose of each linear primitive.

use super::Transposer;
use crate::builder::{Builder, offset_index};
use raddle_base::{
    Affine, BinaryOp, Combiner, Comparison, DType, Lmad, Result, ScalarOp, Size, UnaryOp,
};
use raddle_graph::{Axes, Contraction, External, Node, Op, Type, Value, is_one_to_one};

const MOST_PAIRED: i64 = 64;

impl Transposer<'_> {
    /// A routine takes the cotangents of all its results at once.
    pub fn external(&mut self, call: &External, value: Value, operands: &[Value]) -> Result<()> {
        let results = self.builder.graph.results_of(value);
        let given: Vec<_> =
            results.iter().map(|x| self.cotangents.get(x).copied().flatten()).collect();
        if given.iter().any(Option::is_some) {
            let is_linear: Vec<_> =
                operands.iter().map(|x| self.cotangents.contains_key(x)).collect();
            let found = call.rules.transpose(self.builder.graph, value, &is_linear, &given)?;
            for (&operand, term) in operands.iter().zip(found) {
                term.into_iter().for_each(|term| self.send(operand, |_| term));
            }
        }
        Ok(())
    }

    pub fn node(&mut self, node: &Node, cotangent: Value) {
        let operands = &node.operands[..];
        let first = operands[0];
        let first_kind = self.builder.kind(first);
        match &node.op {
            Op::Scalar(op) => self.scalar(*op, operands, cotangent),
            Op::View { index, .. } => self.view(first, index, cotangent),
            Op::Reshape(_) => self
                .send(first, |builder| builder.apply(Op::Reshape(first_kind.shape), &[cotangent])),
            &Op::Concatenate { axis } => {
                let mut start = Size::ZERO;
                for &part in operands {
                    let shape = self.builder.kind(part).shape;
                    let index = offset_index(shape.len(), axis, start.clone());
                    self.send(part, |builder| builder.view(cotangent, index, &shape));
                    start = start + &shape[axis];
                }
            }
            Op::Update { index, add } => {
                let shape = self.builder.kind(operands[1]).shape;
                self.send(operands[1], |builder| builder.view(cotangent, index.clone(), &shape));
                self.send(first, |builder| match add {
                    true => cotangent,
                    false => {
                        let zeros = builder.like(operands[1], 0.0);
                        builder.apply(node.op.clone(), &[cotangent, zeros])
                    }
                });
            }
            Op::Gather => self.accumulate(first, |builder, so_far| {
                let so_far = builder.or_zeros(so_far, first);
                builder.scatter(Some(Combiner::Add), so_far, cotangent, &operands[1..])
            }),
            Op::Scatter(Some(Combiner::Add)) => {
                self.send(operands[1], |builder| builder.gather(cotangent, &operands[2..]));
                self.send(first, |_| cotangent);
            }
            Op::Scatter(None) => {
                let (values, indices) = (operands[1], &operands[2..]);
                self.send(values, |builder| {
                    let gathered = builder.gather(cotangent, indices);
                    if builder.never_collide(indices) {
                        return gathered;
                    }
                    let lands = builder.is_last_write(first, values, indices);
                    builder.keep_where(lands, gathered)
                });
                self.send(first, |builder| {
                    let zeros = builder.like(values, 0.0);
                    builder.scatter(None, cotangent, zeros, indices)
                });
            }
            &Op::Reduce { axes, combiner: Combiner::Add } => {
                self.send(first, |builder| builder.spread(cotangent, axes, &first_kind.shape));
            }
            &Op::Scan { axis, combiner: combiner @ Combiner::Add, reverse } => {
                self.send(first, |builder| {
                    builder.apply(Op::Scan { axis, combiner, reverse: !reverse }, &[cotangent])
                });
            }
            Op::Contract(labels) => {
                let Contraction { left, right, result } = labels.clone();
                let to_left = Contraction {
                    left: result.clone(),
                    right: right.clone(),
                    result: left.clone(),
                };
                let to_right = Contraction { left, right: result, result: right };
                self.send(first, |builder| {
                    builder.apply(Op::Contract(to_left), &[cotangent, operands[1]])
                });
                self.send(operands[1], |builder| {
                    builder.apply(Op::Contract(to_right), &[first, cotangent])
                });
            }
            Op::Materialize => {
                self.send(first, |builder| builder.apply(Op::Materialize, &[cotangent]))
            }
            Op::Mark => self.send(first, |_| cotangent),
            Op::Result { .. } => {}
            Op::Scatter(Some(_))
            | Op::Reduce { .. }
            | Op::Scan { .. }
            | Op::Parameter(_)
            | Op::Fill { .. }
            | Op::Iota { .. }
            | Op::Fold { .. }
            | Op::External(_)
            | Op::Loop(_)
            | Op::Branch(_)
            | Op::Call(_)
            | Op::Unpack(_)
            | Op::ArgSort
            | Op::Sort
            | Op::Atom { .. }
            | Op::Check(_)
            | Op::Require(_)
            | Op::StopGradient => {
                unreachable!("no forward rule applies {:?} to a tangent", node.op)
            }
        }
    }

    fn scalar(&mut self, op: ScalarOp, operands: &[Value], cotangent: Value) {
        match op {
            ScalarOp::Unary(UnaryOp::Negate) => {
                self.send(operands[0], |builder| builder.negate(cotangent))
            }
            ScalarOp::Binary(BinaryOp::Add) => {
                operands.iter().for_each(|&operand| self.send(operand, |_| cotangent));
            }
            ScalarOp::Binary(BinaryOp::Subtract) => {
                self.send(operands[0], |_| cotangent);
                self.send(operands[1], |builder| builder.negate(cotangent));
            }
            ScalarOp::Binary(BinaryOp::Multiply) => {
                self.send(operands[0], |builder| builder.multiply(cotangent, operands[1]));
                self.send(operands[1], |builder| builder.multiply(cotangent, operands[0]));
            }
            ScalarOp::Binary(BinaryOp::Divide) => {
                self.send(operands[0], |builder| builder.divide(cotangent, operands[1]));
            }
            ScalarOp::Select => {
                let zeros = self.builder.like(cotangent, 0.0);
                self.send(operands[1], |builder| builder.select(operands[0], cotangent, zeros));
                self.send(operands[2], |builder| builder.select(operands[0], zeros, cotangent));
            }
            ScalarOp::Cast(_) => {
                self.send(operands[0], |builder| {
                    builder.cast(cotangent, builder.kind(operands[0]).dtype)
                });
            }
            _ => unreachable!("no forward rule applies {op:?} to a tangent"),
        }
    }

    /// A view's transpose sums over the axes that it broadcast, then adds to the cells that it read.
    fn view(&mut self, operand: Value, index: &[Affine], mut cotangent: Value) {
        let rank = self.builder.kind(cotangent).rank();
        let unused: Axes = (0..rank).filter(|&axis| !index.iter().any(|x| x.uses(axis))).collect();
        let mut index = index.to_vec();
        if !unused.is_empty() {
            cotangent = self.builder.sum_over(cotangent, unused);
            let mut renumbered = vec![Affine::default(); rank];
            unused
                .others(rank)
                .enumerate()
                .for_each(|(new, old)| renumbered[old] = Affine::variable(new));
            index.iter_mut().for_each(|expression| *expression = expression.compose(&renumbered));
        }
        let (from, to) = (self.builder.kind(cotangent).shape, self.builder.kind(operand).shape);
        let is_plain = index.iter().all(|x| !x.terms().is_empty() || x.offset == 0);
        if let Some(inverse) = Affine::inverse(&index, &from, &to).filter(|_| is_plain) {
            return self.send(operand, |builder| builder.view(cotangent, inverse, &to));
        }
        if let Some(whole) = self.builder.gathered_windows(&index, cotangent, &to) {
            return self.send(operand, |_| whole);
        }
        self.accumulate(operand, |builder, so_far| {
            let add = so_far.is_some() || !is_one_to_one(&index, &from, builder.graph);
            let so_far = builder.or_zeros(so_far, operand);
            builder.apply(Op::Update { index, add }, &[so_far, cotangent])
        });
    }
}

impl Builder<'_> {
    /// Whether those of `indices` that are plain positions already tell all the writes apart.
    fn never_collide(&self, indices: &[Value]) -> bool {
        let plain = |&index: &Value| match &self.graph[index].op {
            Op::Iota { value, .. } => Some(value.clone()),
            _ => None,
        };
        let plain: Vec<_> = indices.iter().filter_map(plain).collect();
        is_one_to_one(&plain, &self.graph[indices[0]].kind.shape, self.graph)
    }

    /// For each of `values`, whether no later one is scattered to the same cell of `base`.
    fn is_last_write(&mut self, base: Value, values: Value, indices: &[Value]) -> Value {
        let batch = self.kind(indices[0]).shape;
        let rank = batch.len();
        // A few writes are compared in pairs, so that the time does not follow the size of `base`.
        if let Some(count @ ..=MOST_PAIRED) = Size::product(&batch).known() {
            let (line, pairs) = ([Size::from(count)], [count.into(), count.into()]);
            let [own, other] = [0, 1].map(|axis| {
                self.apply(Op::Iota { value: Affine::variable(axis), shape: pairs[..].into() }, &[])
            });
            let mut follows = self.compare(Comparison::Less, own, other);
            for &index in indices {
                let index = self.apply(Op::Reshape(line[..].into()), &[index]);
                let [own, other] =
                    [0, 1].map(|axis| self.view(index, vec![Affine::variable(axis)], &pairs));
                let same = self.equal(own, other);
                follows = self.binary(BinaryOp::And, follows, same);
            }
            let is_followed = self.apply(
                Op::Reduce { axes: Axes::single(1), combiner: Combiner::Maximum },
                &[follows],
            );
            let lands = self.unary(UnaryOp::Not, is_followed);
            let lands = self.apply(Op::Reshape(batch), &[lands]);
            return self.view(lands, Affine::identity(rank), &self.kind(values).shape);
        }
        let position = Lmad::dense(&batch).address(&Affine::identity(rank));
        let own = self.apply(Op::Iota { value: position, shape: batch }, &[]);
        let table = Type::new(DType::I64, &self.kind(base).shape[..indices.len()]);
        let table = self.graph.fill(&table, 0.0, self.source);
        let table = self.scatter(None, table, own, indices);
        let last = self.gather(table, indices);
        let lands = self.equal(own, last);
        self.view(lands, Affine::identity(rank), &self.kind(values).shape)
    }
}
