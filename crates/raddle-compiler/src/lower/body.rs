//! Writes the scalar body of one nest: graph values at given indices, inlined down to stored arrays.

use super::Lowering;
use super::inline::unrolled_length;
use crate::nest::{Access, ArrayId, Body, Expression, Nest, Store, Term, loaded_terms};
use crate::schedule::Work;
use raddle_base::{Affine, BinaryOp, Combiner, DType, Scalar, ScalarOp, Size, Source};
use raddle_graph::{Axes, Op, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub struct NestWriter<'a, 'g> {
    pub lowering: &'a mut Lowering<'g>,
    pub nest: Nest,
    /// The iterator of each axis of the space, or 0 where the extent is 1.
    pub point: Vec<Affine>,
    known: FxHashMap<(Value, Vec<Affine>), Term>,
    origins: Vec<(Source, String)>,
}

impl<'a, 'g> NestWriter<'a, 'g> {
    pub fn new(lowering: &'a mut Lowering<'g>, space: &[Size]) -> Self {
        let mut nest = Nest::default();
        let point = nest.add_iterators(space);
        NestWriter { lowering, nest, point, known: FxHashMap::default(), origins: Vec::new() }
    }

    /// The iterators of these axes of the space.
    pub fn iterators(&self, axes: impl IntoIterator<Item = usize>) -> Axes {
        axes.into_iter().filter_map(|axis| self.point[axis].as_variable()).collect()
    }

    pub fn store(&mut self, array: ArrayId, index: Vec<Affine>, value: Term) {
        self.nest.stores.push(Store { target: Access { array, index }, value });
    }

    pub fn load(&mut self, array: ArrayId, index: &[Affine]) -> Term {
        let dtype = self.lowering.arrays[array].dtype;
        self.nest.body.add(Expression::Load(Access { array, index: index.to_vec() }), dtype)
    }

    pub fn constant(&mut self, value: Scalar) -> Term {
        self.nest.body.add(Expression::Constant(value), value.dtype())
    }

    /// Makes `value`, a scalar parameter of a region, stand for `term`.
    pub fn bind(&mut self, value: Value, term: Term) {
        self.known.insert((value, Vec::new()), term);
    }

    /// The cell of `value` at `index`.
    pub fn read(&mut self, value: Value, index: &[Affine]) -> Term {
        if let Some(array) = self.lowering.homes[value.index()] {
            return self.load(array, index);
        }
        let key = (value, index.to_vec());
        if let Some(&term) = self.known.get(&key) {
            return term;
        }
        let term = self.compute(value, index);
        self.known.insert(key, term);
        term
    }

    /// Notes that the nest does the work of `value`'s node.
    pub fn credit(&mut self, value: Value) {
        let node = &self.lowering.graph[value];
        let is_free = node.op.is_free();
        if !is_free || self.lowering.current == value {
            self.origins.push((node.source, node.op.name()));
        }
    }

    /// The cell of `value` at `index`, from its operands, even if `value` is stored.
    pub fn compute(&mut self, value: Value, index: &[Affine]) -> Term {
        let graph = self.lowering.graph;
        let node = &graph[value];
        self.credit(value);
        let operands = |this: &mut Self| -> SmallVec<Term, 3> {
            node.operands.iter().map(|&operand| this.read(operand, index)).collect()
        };
        match &node.op {
            Op::Fill { value, .. } => self.constant(*value),
            Op::Iota { value, .. } => {
                self.nest.body.add(Expression::Index(value.compose(index)), DType::I64)
            }
            Op::Scalar(op) => {
                let operands = operands(self);
                self.apply(*op, &operands)
            }
            Op::View { index: inner, .. } => {
                let inner: Vec<_> =
                    inner.iter().map(|expression| expression.compose(index)).collect();
                self.read(node.operands[0], &inner)
            }
            Op::Gather => {
                let index = self.look_up(&node.operands[1..], index);
                let cell = self.read(node.operands[0], &index);
                // A constant or a broadcast ignores its index, whose check must run all the same.
                let needed = self.nest.body.needed([cell]);
                let ignored = loaded_terms(&index).filter(|term| !needed[term.0]);
                ignored.fold(cell, |cell, term| {
                    let either = self.apply(ScalarOp::Cast(DType::Bool), &[term]);
                    self.apply(ScalarOp::Select, &[either, cell, cell])
                })
            }
            Op::Check(message) | Op::Require(message) => {
                let terms = operands(self);
                let check = self.lowering.check(message);
                self.nest
                    .body
                    .add(Expression::Check(check, [terms[0], terms[1], terms[2]]), DType::I64)
            }
            Op::Atom { .. } | Op::Materialize => operands(self)[0],
            &Op::Reduce { axes, combiner } => {
                let length =
                    unrolled_length(graph, node).expect("only small reductions are inlined");
                self.unrolled(node.operands[0], (axes, combiner), length, index)
            }
            other => unreachable!("{other:?} is always stored"),
        }
    }

    /// The index that a gather or scatter with these index arrays touches at `index`.
    pub fn look_up(&mut self, indices: &[Value], index: &[Affine]) -> Vec<Affine> {
        let (batch, rest) = index.split_at(self.lowering.graph[indices[0]].kind.rank());
        let position = |&indices: &Value| {
            let term = self.read(indices, batch);
            match self.nest.body.expression(term) {
                Expression::Index(value) if value.terms().len() <= 1 => value.clone(),
                Expression::Constant(value) => Affine::constant(value.bits() as i64),
                _ => Affine::variable(term.variable()),
            }
        };
        indices.iter().map(position).chain(rest.iter().cloned()).collect()
    }

    fn unrolled(
        &mut self,
        x: Value,
        (axes, combiner): (Axes, Combiner),
        length: i64,
        index: &[Affine],
    ) -> Term {
        let kind = &self.lowering.graph[x].kind;
        let mut full = vec![Affine::default(); kind.rank()];
        axes.others(kind.rank())
            .zip(index)
            .for_each(|(axis, position)| full[axis] = position.clone());
        // Only a float sum's neutral element can change a value: it turns -0 into +0.
        let needs_neutral = length == 0 || combiner == Combiner::Add && kind.dtype.is_float();
        let mut total = needs_neutral.then(|| self.constant(combiner.neutral(kind.dtype)));
        for mut cell in 0..length {
            for axis in axes.iter() {
                let extent = kind.shape[axis].known().expect("the length is known");
                (full[axis], cell) = (Affine::constant(cell % extent), cell / extent);
            }
            let next = self.read(x, &full);
            total = Some(match (total, self.nest.body.expression(next)) {
                (Some(total), Expression::Apply(_, factors))
                    if self.lowering.sums_products(x, combiner) =>
                {
                    let operands = [factors[0], factors[1], total];
                    self.apply(ScalarOp::MultiplyAdd, &operands)
                }
                (Some(total), _) => self.apply(combiner.operation(), &[total, next]),
                (None, _) => next,
            });
        }
        total.expect("there is a cell or a neutral element")
    }

    /// Applies `op`, in 32 bits if its operands are small indices: that doubles a vector's lanes.
    pub fn apply(&mut self, op: ScalarOp, operands: &[Term]) -> Term {
        let narrow = |&term: &Term| {
            let (narrowed, (least, greatest)) = match &self.nest.body.0[term.0] {
                (index @ Expression::Index(value), DType::I64) => {
                    (index.clone(), value.range(&self.nest.extents, &self.lowering.arrays)?)
                }
                (Expression::Constant(value), DType::I64) => (
                    Expression::Constant(value.cast(DType::I32)),
                    (value.bits() as i64, value.bits() as i64),
                ),
                (Expression::Apply(ScalarOp::Cast(_), from), DType::I64)
                    if matches!(op, ScalarOp::Compare(_)) =>
                {
                    let (own, dtype) = &self.nest.body.0[from[0].0];
                    return (*dtype == DType::I32).then(|| own.clone());
                }
                _ => return None,
            };
            (least > i32::MIN.into() && greatest <= i32::MAX.into()).then_some(narrowed)
        };
        let divides = matches!(op, ScalarOp::Binary(BinaryOp::FloorDivide | BinaryOp::Remainder));
        let narrows = divides || matches!(op, ScalarOp::Compare(_) | ScalarOp::Cast(_));
        let narrowed: Option<Vec<_>> =
            narrows.then(|| operands.iter().map(narrow).collect()).flatten();
        let body: &mut Body = &mut self.nest.body;
        let Some(narrowed) = narrowed else { return body.apply(op, operands) };
        let operands: Vec<_> = narrowed.into_iter().map(|x| body.add(x, DType::I32)).collect();
        match op {
            ScalarOp::Cast(DType::I32) => operands[0],
            _ if divides => {
                let result = body.apply(op, &operands);
                body.apply(ScalarOp::Cast(DType::I64), &[result])
            }
            _ => body.apply(op, &operands),
        }
    }

    /// The finished nest, unless it has nothing to write.
    pub fn into_work(self) -> Option<Work> {
        let NestWriter { lowering: Lowering { arrays, .. }, nest, origins, .. } = self;
        let is_empty = |iterator: usize| nest.extents[iterator].greatest(arrays) <= 0;
        if nest.reduced.others(nest.extents.len()).any(is_empty) {
            return None;
        }
        let nest = nest.pruned();
        Some(Work {
            guards: arrays.guards(arrays.atoms_of(&nest)),
            nest,
            origins,
            ..Work::default()
        })
    }

    /// Adds the nest to the program, with what makes it needed if it only copies.
    pub fn finish(self, hindrance: Option<String>) {
        let NestWriter { lowering, nest, point, known, origins } = self;
        let work = NestWriter { lowering: &mut *lowering, nest, point, known, origins }.into_work();
        work.into_iter()
            .for_each(|work| lowering.push(Work { hindrance: hindrance.clone(), ..work }));
    }
}
