//! Floor division of integers. No processor divides integer vectors, so narrow types divide as
//! floats that hold them exactly, and 64-bit ones multiply by a reciprocal or go lane by lane.

use super::cast::{to_float, truncate};
use super::integer::known;
use super::representation::narrow;
use super::term::Term;
use crate::{Binary, Lane};
use raddle_base::{DType, Kind};

/// The quotient and the remainder, which are both 0 if `y` is.
pub(super) fn floor_divide<'a>(dtype: DType, x: Term<'a>, y: Term<'a>) -> (Term<'a>, Term<'a>) {
    let quotient = match known(dtype, y) {
        Some(0) => return (y, y),
        Some(divisor @ 1..) if divisor.count_ones() == 1 => {
            let count = i64::from(divisor.ilog2());
            let signed = dtype.kind() == Kind::Signed;
            return (if signed { x >> count } else { x.shift_down(count) }, x & (y - 1));
        }
        divisor if dtype.bytes() < 8 => through_floats(dtype, x, y, divisor),
        Some(divisor @ 1..) if dtype == DType::I64 => {
            // Complementing a negative dividend and its quotient rounds down.
            let sign = x >> 63;
            by_constant(x ^ sign, divisor as u64, 63) ^ sign
        }
        Some(divisor @ 1..) => by_constant(x, divisor as u64, 64),
        _ if dtype == DType::I64 => signed_long(x, y),
        _ => x.zip_lanes(y.unless(y.equals(0), 1), |x, y| x.binary(Binary::DivideUnsigned, y)),
    };
    let defined = y.differs(0);
    (narrow(dtype, quotient).only_if(defined), (x - quotient * y).only_if(defined))
}

fn through_floats<'a>(dtype: DType, x: Term<'a>, y: Term<'a>, divisor: Option<i128>) -> Term<'a> {
    let lane = if dtype.bytes() < 4 { Lane::F32 } else { Lane::F64 };
    let dividend = to_float(dtype, lane, x);
    let quotient = match divisor.map(|divisor| 1.0 / divisor as f64) {
        // Half a step keeps the product further from an integer than its rounding error.
        Some(reciprocal) => dividend.mul_add(reciprocal, reciprocal.abs() / 2.0),
        None => dividend / to_float(dtype, lane, y),
    };
    // The one signed quotient that does not fit, 2^31, converts to what it should wrap to.
    truncate(dtype, if dtype.kind() == Kind::Signed { quotient.floor() } else { quotient })
}

fn signed_long<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let negates = y.equals(-1);
    let divisor = y.unless(negates | y.equals(0), 1);
    let truncated = x.zip_lanes(divisor, |x, y| x / y);
    let rounded_up = (x ^ divisor).below(0) & (truncated * divisor).differs(x);
    (truncated + rounded_up.bits()).unless(negates, -x)
}

/// Divides an unsigned `x` of `bits` bits by a constant that is not a power of two. Vectors use
/// the rounded-up reciprocal of Granlund and Montgomery.
fn by_constant(x: Term, divisor: u64, bits: u32) -> Term {
    if x.is_scalar() {
        return x.binary(Binary::DivideUnsigned, divisor as i64);
    }
    let count = divisor.ilog2();
    let reciprocal = (u128::MAX >> (127 - bits - count)) / u128::from(divisor) + 1;
    let high = multiply_high(x, reciprocal as u64);
    // For 64 bits the reciprocal has a 65th, which adds `x`; halving first avoids the overflow.
    let product = if bits == 64 { (x - high).shift_down(1) + high } else { high };
    product.shift_down(i64::from(count))
}

/// The high word of an unsigned product.
fn multiply_high(x: Term, factor: u64) -> Term {
    const LOW: i64 = 0xffff_ffff;
    let (x_high, x_low) = (x.shift_down(32), x & LOW);
    let (factor_high, factor_low) = ((factor >> 32) as i64, factor as i64 & LOW);
    let first = x_high * factor_low + (x_low * factor_low).shift_down(32);
    let second = x_low * factor_high + (first & LOW);
    x_high * factor_high + first.shift_down(32) + second.shift_down(32)
}
