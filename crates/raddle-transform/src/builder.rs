//! Writes the nodes of one rule, all attributed to the line of the node being transformed.

use raddle_base::{Affine, BinaryOp, Combiner, Comparison, DType, ScalarOp, Size, Source, UnaryOp};
use raddle_graph::{Axes, Graph, Op, Type, Value};

pub(crate) struct Builder<'a> {
    pub graph: &'a mut Graph,
    pub source: Source,
}

impl Builder<'_> {
    pub fn kind(&self, x: Value) -> Type {
        self.graph[x].kind.clone()
    }

    pub fn apply(&mut self, op: Op, operands: &[Value]) -> Value {
        self.graph.add(op, operands, self.source)
    }

    /// A [placeholder](Graph::placeholder) of `x`'s type.
    pub fn placeholder(&mut self, x: Value) -> Value {
        self.graph.placeholder(self.kind(x), self.source)
    }

    /// The value of `size`, as an `i64` scalar.
    pub fn number(&mut self, size: impl Into<Size>) -> Value {
        self.graph.number(size, self.source)
    }

    /// The size that the `i64` scalar `x`, which is within the bounds, stands for.
    pub fn size(&mut self, x: Value, lower: impl Into<Size>, upper: impl Into<Size>) -> Size {
        let atom = self.apply(Op::Atom { lower: lower.into(), upper: upper.into() }, &[x]);
        self.graph.atom(atom)
    }

    /// An array of `x`'s type filled with `value`.
    pub fn like(&mut self, x: Value, value: f64) -> Value {
        self.graph.fill(&self.kind(x), value, self.source)
    }

    /// `x` followed by zeros along each axis, up to the extents of `kind`.
    pub fn padded(&mut self, x: Value, kind: &Type) -> Value {
        if self.graph[x].kind == *kind {
            return x;
        }
        let room = self.graph.fill(kind, 0.0, self.source);
        self.apply(Op::Update { index: Affine::identity(kind.rank()), add: false }, &[room, x])
    }

    /// A tangent or cotangent of `primal`, with a symbolic zero made real.
    pub fn or_zeros(&mut self, tangent: Option<Value>, primal: Value) -> Value {
        tangent.unwrap_or_else(|| self.like(primal, 0.0))
    }

    pub fn unary(&mut self, op: UnaryOp, x: Value) -> Value {
        self.apply(Op::Scalar(ScalarOp::Unary(op)), &[x])
    }

    pub fn binary(&mut self, op: BinaryOp, x: Value, y: Value) -> Value {
        self.apply(Op::Scalar(ScalarOp::Binary(op)), &[x, y])
    }

    /// `x` combined with a constant, which is the second operand.
    pub fn with(&mut self, op: BinaryOp, x: Value, constant: f64) -> Value {
        let y = self.like(x, constant);
        self.binary(op, x, y)
    }

    pub fn add(&mut self, x: Value, y: Value) -> Value {
        self.binary(BinaryOp::Add, x, y)
    }

    /// The sum of the terms that are not symbolic zeros.
    pub fn sum(&mut self, terms: impl IntoIterator<Item = Option<Value>>) -> Option<Value> {
        terms.into_iter().flatten().reduce(|x, y| self.add(x, y))
    }

    pub fn multiply(&mut self, x: Value, y: Value) -> Value {
        self.binary(BinaryOp::Multiply, x, y)
    }

    pub fn divide(&mut self, x: Value, y: Value) -> Value {
        self.binary(BinaryOp::Divide, x, y)
    }

    pub fn negate(&mut self, x: Value) -> Value {
        self.unary(UnaryOp::Negate, x)
    }

    pub fn compare(&mut self, comparison: Comparison, x: Value, y: Value) -> Value {
        self.apply(Op::Scalar(ScalarOp::Compare(comparison)), &[x, y])
    }

    pub fn equal(&mut self, x: Value, y: Value) -> Value {
        self.compare(Comparison::Equal, x, y)
    }

    pub fn select(&mut self, condition: Value, x: Value, y: Value) -> Value {
        self.apply(Op::Scalar(ScalarOp::Select), &[condition, x, y])
    }

    /// `x` where `condition` holds and 0 elsewhere, even where `x` is NaN.
    pub fn keep_where(&mut self, condition: Value, x: Value) -> Value {
        let zeros = self.like(x, 0.0);
        self.select(condition, x, zeros)
    }

    pub fn cast(&mut self, x: Value, dtype: DType) -> Value {
        self.graph.cast(x, dtype, self.source)
    }

    pub fn view(&mut self, x: Value, index: Vec<Affine>, shape: &[Size]) -> Value {
        self.graph.view(x, index, shape, self.source)
    }

    pub fn spread(&mut self, x: Value, axes: Axes, shape: &[Size]) -> Value {
        self.graph.spread(x, axes, shape, self.source)
    }

    pub fn sum_over(&mut self, x: Value, axes: Axes) -> Value {
        self.apply(Op::Reduce { axes, combiner: Combiner::Add }, &[x])
    }

    pub fn gather(&mut self, x: Value, indices: &[Value]) -> Value {
        self.apply(Op::Gather, &[&[x], indices].concat())
    }

    pub fn scatter(
        &mut self,
        combiner: Option<Combiner>,
        base: Value,
        values: Value,
        indices: &[Value],
    ) -> Value {
        self.apply(Op::Scatter(combiner), &[&[base, values], indices].concat())
    }
}

/// The identity index of `rank` axes, moved by `offset` along `axis`.
pub(crate) fn offset_index(rank: usize, axis: usize, offset: Size) -> Vec<Affine> {
    let mut index = Affine::identity(rank);
    index[axis].offset = offset;
    index
}
