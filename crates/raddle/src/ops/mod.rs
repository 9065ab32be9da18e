//! The operations on arrays, each a composition of the graph's primitives.
//!
//! A primitive neither promotes nor broadcasts, and it trusts its indices. The checks in this module
//! are therefore what keeps generated code in bounds. A public operation runs inside
//! [`build`](crate::engine::record::build); the helpers that it calls give a [`Checked`] value, so
//! that nothing goes on to read the shape of an array that failed.

pub mod axes;
pub mod bounds;
pub mod complex;
pub mod conv;
pub mod creation;
pub mod elementwise;
pub mod extents;
pub mod gather;
pub mod grids;
pub mod index;
pub mod indexing;
pub mod join;
mod operators;
pub mod products;
pub mod promote;
pub mod reduce;
pub mod search;
mod series;
pub mod sets;
pub mod shapes;
mod sort;
pub mod strided;
pub mod views;

use crate::Array;
use crate::engine::record::{Problem, check_message, primitive};
use raddle_base::{DType, ErrorKind};
use raddle_graph::Op;

/// A part of an operation, or why the operation cannot be built.
pub type Checked<T = Array> = Result<T, Problem>;

impl Array {
    /// The array, unless it carries an error.
    pub(crate) fn checked(self) -> Checked {
        self.error().map_or(Ok(self), |error| Err(error.into()))
    }
}

/// As [`build`](crate::engine::record::build), for `N` results that each carry any error.
#[track_caller]
pub fn build_several<'a, const N: usize>(
    name: &'static str,
    operands: impl IntoIterator<Item = &'a Array>,
    body: impl FnOnce() -> Checked<[Array; N]>,
) -> [Array; N] {
    let failed = |error: crate::Error| std::array::from_fn(|_| Array::failed(error.clone()));
    crate::engine::record::try_build(name, operands, body).unwrap_or_else(failed)
}

/// Applies a primitive to operands that fit it.
pub fn apply(op: Op, operands: &[&Array]) -> Checked {
    primitive(op, operands).checked()
}

/// The integers `values` as `i64`. Wherever `holds` is false, the result is 0 and reading it fails
/// with `template`, in which `{0}` stands for the value and `{1}` for the scalar `detail`.
pub fn guard(
    values: &Array,
    holds: &Array,
    detail: &Array,
    kind: ErrorKind,
    template: String,
) -> Checked {
    let message = check_message(kind, template, values.dtype() == DType::U64);
    let values = promote::cast(values, DType::I64)?;
    if let [Some(holds), Some(value), Some(detail)] =
        [holds, &values, detail].map(Array::as_literal)
    {
        let failure = || message.error([value, detail].map(|x| x.to_integer() as i64)).into();
        return if holds == true.into() { Ok(values) } else { Err(failure()) };
    }
    apply(Op::Check(message), &[holds, &values, &shapes::broadcast(detail, values.shape())?])
}
