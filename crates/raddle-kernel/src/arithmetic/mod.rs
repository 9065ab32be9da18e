//! Every [`ScalarOp`] on every [`DType`], written in kernel IR for scalars and vectors alike.
//!
//! A result has the same bits for any number of lanes, and never depends on a neighbouring lane.

mod cast;
mod cost;
mod division;
mod float;
mod integer;
mod representation;
pub(crate) mod term;

pub use cost::{cost, lanes_bytes};
pub use representation::{constant, decode, encode, lane, stored};

use crate::{Binary, Builder, Predicate, Value};
use raddle_base::{BinaryOp, Comparison, DType, Kind, ScalarOp};
use term::{Term, with_terms};

/// The result of `op`, which must accept `dtypes`. The operands are in register form (see
/// [`lane`]) and have equally many lanes, few enough for [`lanes_bytes`].
pub fn apply(builder: &mut Builder, op: ScalarOp, dtypes: &[DType], operands: &[Value]) -> Value {
    debug_assert!(op.result(dtypes).is_some(), "{op:?} does not accept {dtypes:?}");
    with_terms(builder, operands, |terms| {
        let (dtype, x) = (dtypes[0], terms[0]);
        let result = match (op, dtype.kind()) {
            (ScalarOp::Unary(op), Kind::Float) => float::unary(op, dtype, x),
            (ScalarOp::Unary(_), Kind::Bool) => !x,
            (ScalarOp::Unary(op), _) => integer::unary(op, dtype, x),
            (ScalarOp::Binary(op), Kind::Float) => float::binary(op, dtype, x, terms[1]),
            (ScalarOp::Binary(op), Kind::Bool) => logic(op, x, terms[1]),
            (ScalarOp::Binary(op), _) => integer::binary(op, dtype, x, terms[1]),
            (ScalarOp::Compare(op), _) => compare(op, dtype, x, terms[1]),
            (ScalarOp::Select, _) if dtypes[1] == DType::Bool => {
                (x & terms[1]) | terms[2].binary(Binary::AndNot, x)
            }
            (ScalarOp::Select, _) => x.select(terms[1], terms[2]),
            (ScalarOp::MultiplyAdd, _) => x.mul_add(terms[1], terms[2]),
            (ScalarOp::Cast(to), _) => cast::cast(dtype, to, x),
            (ScalarOp::Bitcast(to), _) => cast::bitcast(dtype, to, x),
        };
        result.value
    })
}

fn logic<'a>(op: BinaryOp, x: Term<'a>, y: Term<'a>) -> Term<'a> {
    match op {
        BinaryOp::And | BinaryOp::Minimum => x & y,
        BinaryOp::Or | BinaryOp::Maximum => x | y,
        BinaryOp::Xor => x ^ y,
        _ => unreachable!("{op:?} does not accept bools"),
    }
}

fn compare<'a>(op: Comparison, dtype: DType, x: Term<'a>, y: Term<'a>) -> Term<'a> {
    match (op, dtype) {
        (Comparison::Equal, DType::Bool) => !(x ^ y),
        (Comparison::NotEqual, DType::Bool) => x ^ y,
        (Comparison::Less, DType::Bool) => y.binary(Binary::AndNot, x),
        (Comparison::LessEqual, DType::Bool) => !x | y,
        (Comparison::Less, DType::U32 | DType::U64) => x.compare(Predicate::LessUnsigned, y),
        (Comparison::LessEqual, DType::U32 | DType::U64) => !y.compare(Predicate::LessUnsigned, x),
        (Comparison::Equal, _) => x.equals(y),
        (Comparison::NotEqual, _) => x.differs(y),
        (Comparison::Less, _) => x.below(y),
        (Comparison::LessEqual, _) => y.reaches(x),
    }
}
