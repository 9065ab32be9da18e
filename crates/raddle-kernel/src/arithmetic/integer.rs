//! Operations on integers.

use super::division::floor_divide;
use super::representation::narrow;
use super::term::Term;
use crate::Predicate;
use raddle_base::{BinaryOp, DType, Kind, Scalar, UnaryOp};

/// The value of a constant of type `dtype`.
pub(super) fn known(dtype: DType, x: Term) -> Option<i128> {
    x.known_integer().map(|bits| Scalar::from_bits(dtype, bits as u64).to_integer())
}

pub(super) fn unary(op: UnaryOp, dtype: DType, x: Term) -> Term {
    let signed = dtype.kind() == Kind::Signed;
    match op {
        UnaryOp::Negate => narrow(dtype, -x),
        UnaryOp::Abs if signed => narrow(dtype, x.at_least(-x)),
        UnaryOp::Abs => x,
        UnaryOp::Sign if signed => x.at_least(-1).at_most(1),
        UnaryOp::Sign => x.constant(1).only_if(x.differs(0)),
        UnaryOp::Not if signed => !x,
        UnaryOp::Not => x ^ dtype.integer_range().1 as i64,
        _ => unreachable!("{op:?} does not accept integers"),
    }
}

pub(super) fn binary<'a>(op: BinaryOp, dtype: DType, x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let uses_top_bit = matches!(dtype, DType::U32 | DType::U64);
    match op {
        BinaryOp::Add => narrow(dtype, x + y),
        BinaryOp::Subtract => narrow(dtype, x - y),
        BinaryOp::Multiply => narrow(dtype, x * y),
        BinaryOp::FloorDivide => floor_divide(dtype, x, y).0,
        BinaryOp::Remainder => floor_divide(dtype, x, y).1,
        BinaryOp::Power => narrow(dtype, power(dtype, x, y)),
        BinaryOp::Minimum if uses_top_bit => x.compare(Predicate::LessUnsigned, y).select(x, y),
        BinaryOp::Maximum if uses_top_bit => x.compare(Predicate::LessUnsigned, y).select(y, x),
        BinaryOp::Minimum => x.at_most(y),
        BinaryOp::Maximum => x.at_least(y),
        BinaryOp::And => x & y,
        BinaryOp::Or => x | y,
        BinaryOp::Xor => x ^ y,
        BinaryOp::ShiftLeft | BinaryOp::ShiftRight => shift(op, dtype, x, y),
        _ => unreachable!("{op:?} does not accept integers"),
    }
}

fn shift<'a>(op: BinaryOp, dtype: DType, x: Term<'a>, count: Term<'a>) -> Term<'a> {
    let bits = i64::from(dtype.bits());
    let in_range = count.compare(Predicate::LessUnsigned, bits);
    match (op, dtype.kind()) {
        (BinaryOp::ShiftLeft, _) => narrow(dtype, x << (count & (bits - 1))).only_if(in_range),
        (_, Kind::Signed) => x >> in_range.select(count, bits - 1),
        _ => x.shift_down(count & (bits - 1)).only_if(in_range),
    }
}

/// Squares and multiplies in whole lanes.
fn power<'a>(dtype: DType, base: Term<'a>, exponent: Term<'a>) -> Term<'a> {
    let one = base.constant(1);
    if let Some(exponent @ 0..256) = known(dtype, exponent) {
        return (0..8).rev().fold(one, |power, bit| match exponent >> bit & 1 {
            0 => power * power,
            _ => power * power * base,
        });
    }
    let (start, exponent) = match dtype.kind() {
        // Only the parity of a negative exponent matters, and only to a base of 1 or -1.
        Kind::Signed => {
            let negative = exponent.below(0);
            let vanishes = negative & base.differs(1) & base.differs(-1);
            (one.unless(vanishes, 0), negative.select(exponent & 1, exponent))
        }
        _ => (one, exponent),
    };
    let [power, ..] = Term::repeat([start, base, exponent], |[power, square, exponent]| {
        let rest = exponent.shift_down(1);
        let power = (exponent & 1).equals(0).select(power, power * square);
        ([power, square * square, rest], rest.differs(0))
    });
    power
}
