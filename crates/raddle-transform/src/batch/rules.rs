//! Each primitive with a leading axis for the batch.

use super::Batcher;
use raddle_base::{Affine, BinaryOp, Combiner, DType, Shape, Size};
use raddle_graph::{Axes, Node, Op, Type, Value};

impl Batcher<'_> {
    /// `expression` over a space with the batch's axis in front, and the part of its offset that is not
    /// affine in that axis.
    fn affine(&self, expression: &Affine) -> (Affine, Size) {
        let (graph, mut rest) = (&*self.builder.graph, Size::ZERO);
        let own = |size: &Size| self.copier.size(graph, size);
        let start = expression.terms().iter().map(|(axis, step)| (axis + 1, own(step)));
        let mut affine =
            start.fold(Affine::default(), |sum, (axis, step)| sum.plus_term(axis, step));
        for term in expression.offset.terms() {
            let (differing, shared): (Vec<_>, Vec<_>) =
                term.atoms.iter().map(|&x| Size::from(x)).partition(|x| self.differs(x));
            let factor = Size::product(&shared) * term.coefficient;
            let is_index = |size: &Size| {
                size.atoms().all(|atom| graph[Value(atom.id)].operands[0] == self.index)
            };
            match &differing[..] {
                [] => affine.offset = &affine.offset + own(&factor),
                [only] if is_index(only) && factor.known().is_some() => {
                    affine = affine.plus_term(0, factor)
                }
                _ => rest = rest + Size::product(&differing) * factor,
            }
        }
        (affine, rest)
    }

    /// The values of a split [`Batcher::affine`] over `shape`.
    fn positions(&mut self, (affine, rest): (Affine, Size), shape: &Shape) -> Value {
        let mut offsets = None;
        for term in rest.terms() {
            let coefficient = self.builder.number(term.coefficient);
            let mut product = self.builder.batch_of((coefficient, false), &self.extent);
            for atom in term.atoms {
                let factor = self.whole(Value(atom.id));
                product = self.builder.multiply(product, factor);
            }
            offsets = self.builder.sum([offsets, Some(product)]);
        }
        let offsets = offsets.map(|offsets| self.builder.view(offsets, Affine::identity(1), shape));
        let plain = self.builder.apply(Op::Iota { value: affine, shape: shape.clone() }, &[]);
        offsets.map_or(plain, |offsets| self.builder.add(plain, offsets))
    }

    /// The index of a view or an update of an array that `is_batched`: affine if it can be, and
    /// otherwise an array for each axis.
    fn index(
        &mut self,
        index: &[Affine],
        is_batched: bool,
        shape: &Shape,
    ) -> Result<Vec<Affine>, Vec<Value>> {
        let own = is_batched.then(|| (Affine::variable(0), Size::ZERO));
        let index: Vec<_> = own.into_iter().chain(index.iter().map(|x| self.affine(x))).collect();
        match index.iter().all(|x| x.1 == 0) {
            true => Ok(index.into_iter().map(|x| x.0).collect()),
            false => Err(index.into_iter().map(|x| self.positions(x, shape)).collect()),
        }
    }

    /// Index arrays with the batch's axis, after one that picks each element's own array if that `is_batched`.
    fn indices(&mut self, indices: &[Value], is_batched: bool) -> Vec<Value> {
        let shape = self.shape(&self.builder.kind(indices[0]).shape);
        let own = is_batched
            .then(|| self.builder.apply(Op::Iota { value: Affine::variable(0), shape }, &[]));
        own.into_iter().chain(indices.iter().map(|&index| self.whole(index))).collect()
    }

    /// The batch of `value`, whose `node` has an input that differs from element to element.
    pub(super) fn rule(&mut self, value: Value, node: &Node) -> Value {
        let (operands, shape) = (&node.operands[..], self.shape(&node.kind.shape));
        let op = match node.op.clone() {
            Op::Iota { value, .. } => return self.positions(self.affine(&value), &shape),
            Op::View { index, .. } => {
                let (x, is_batched) = self.operand(operands[0]);
                return match self.index(&index, is_batched, &shape) {
                    Ok(index) => self.builder.view(x, index, &shape),
                    Err(indices) => self.builder.gather(x, &indices),
                };
            }
            Op::Update { index, add } => {
                let (base, values) = (self.whole(operands[0]), self.whole(operands[1]));
                let space = self.builder.kind(values).shape;
                return match self.index(&index, true, &space) {
                    // Where an offset follows the element, the test for collisions can fail to see that there are none.
                    Ok(index)
                        if add
                            || raddle_graph::is_one_to_one(&index, &space, self.builder.graph) =>
                    {
                        self.builder.apply(Op::Update { index, add }, &[base, values])
                    }
                    Ok(index) => {
                        let indices: Vec<_> = index
                            .into_iter()
                            .map(|x| self.positions((x, Size::ZERO), &space))
                            .collect();
                        self.builder.scatter(None, base, values, &indices)
                    }
                    Err(indices) => {
                        self.builder.scatter(add.then_some(Combiner::Add), base, values, &indices)
                    }
                };
            }
            Op::Gather => {
                let (x, is_batched) = self.operand(operands[0]);
                let indices = self.indices(&operands[1..], is_batched);
                return self.builder.gather(x, &indices);
            }
            Op::Scatter(combiner) => {
                let (base, values) = (self.whole(operands[0]), self.whole(operands[1]));
                let indices = self.indices(&operands[2..], true);
                return self.builder.scatter(combiner, base, values, &indices);
            }
            Op::Contract(labels) => {
                let [left, right] = [0, 1].map(|side| self.operand(operands[side]));
                let labels = labels.with_leading_axis([left.1, right.1, true]);
                return self.builder.apply(Op::Contract(labels), &[left.0, right.0]);
            }
            Op::Atom { .. } if operands[0] == self.index => return self.whole(operands[0]),
            // A gather trusts its indices wherever it is moved to, so they keep their bounds without the check.
            Op::Atom { lower, upper } => {
                let [lower, upper] = [lower, upper]
                    .map(|x| self.positions(self.affine(&Affine::constant(x)), &shape));
                let own = self.whole(operands[0]);
                let lowered = self.builder.binary(BinaryOp::Minimum, own, upper);
                return self.builder.binary(BinaryOp::Maximum, lowered, lower);
            }
            Op::Require(message) => {
                let operands: Vec<_> = operands.iter().map(|&x| self.whole(x)).collect();
                let checked = self.builder.apply(Op::Check(message.clone()), &operands);
                let all = self.builder.apply(
                    Op::Reduce { axes: Axes::single(0), combiner: Combiner::Maximum },
                    &[checked],
                );
                let holds = self.builder.graph.fill(&Type::new(DType::Bool, &[]), 1.0, node.source);
                self.builder.apply(Op::Require(message), &[holds, all, all]);
                return checked;
            }
            Op::Reshape(_) => Op::Reshape(shape),
            Op::Concatenate { axis } => Op::Concatenate { axis: axis + 1 },
            Op::Reduce { axes, combiner } => Op::Reduce { axes: axes.shifted(), combiner },
            Op::Scan { axis, combiner, reverse } => Op::Scan { axis: axis + 1, combiner, reverse },
            Op::Fold { axes, neutral, operator } => {
                let operator = Box::new(self.copier.region(self.builder.graph, &operator));
                Op::Fold { axes: axes.shifted(), neutral, operator }
            }
            Op::External(mut call) => {
                call.batch_rank += 1;
                call.results.iter_mut().for_each(|kind| kind.shape = self.shape(&kind.shape));
                Op::External(call)
            }
            Op::Result { position, kind } => Op::Result { position, kind: Type { shape, ..kind } },
            op @ (Op::Scalar(_)
            | Op::ArgSort
            | Op::Sort
            | Op::Check(_)
            | Op::Mark
            | Op::StopGradient
            | Op::Materialize) => op,
            Op::Parameter(_)
            | Op::Unpack(_)
            | Op::Fill { .. }
            | Op::Loop(_)
            | Op::Branch(_)
            | Op::Call(_) => {
                unreachable!("{value:?} is the same for all elements, or has regions to run")
            }
        };
        let operands: Vec<_> = operands.iter().map(|&operand| self.whole(operand)).collect();
        self.builder.apply(op, &operands)
    }
}
