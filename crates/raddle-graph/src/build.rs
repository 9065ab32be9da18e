//! Shorthands for the nodes that passes build most.

use crate::{Axes, Graph, Op, Type, Value};
use raddle_base::{Affine, DType, Scalar, ScalarOp, Shape, Size, Source};

impl Graph {
    /// An array of type `kind` filled with `value`.
    pub fn fill(&mut self, kind: &Type, value: f64, source: Source) -> Value {
        let value = Scalar::from_float(kind.dtype, value);
        self.add(Op::Fill { value, shape: kind.shape.clone() }, &[], source)
    }

    /// The value of `size`, as an `i64` scalar.
    pub fn number(&mut self, size: impl Into<Size>, source: Source) -> Value {
        self.add(Op::Iota { value: Affine::constant(size), shape: Shape::new() }, &[], source)
    }

    /// `x` as `dtype`.
    pub fn cast(&mut self, x: Value, dtype: DType, source: Source) -> Value {
        match self[x].kind.dtype == dtype {
            true => x,
            false => self.add(Op::Scalar(ScalarOp::Cast(dtype)), &[x], source),
        }
    }

    /// See [`Op::View`].
    pub fn view(&mut self, x: Value, index: Vec<Affine>, shape: &[Size], source: Source) -> Value {
        self.add(Op::View { index, shape: shape.into() }, &[x], source)
    }

    /// `x` repeated along `axes` of `shape`, the inverse of a reduction over them.
    pub fn spread(&mut self, x: Value, axes: Axes, shape: &[Size], source: Source) -> Value {
        self.view(x, axes.others(shape.len()).map(Affine::variable).collect(), shape, source)
    }

    /// The value in every cell of `x`, if it is a fill.
    pub fn fill_value(&self, x: Value) -> Option<Scalar> {
        if let Op::Fill { value, .. } = self[x].op { Some(value) } else { None }
    }
}
