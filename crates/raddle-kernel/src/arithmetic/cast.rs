//! Conversions between element types.

use super::representation::{decoded, encoded, lane, narrow};
use super::term::{Format, Term, power_of_two};
use crate::{Binary, Conversion, Lane, Predicate, Unary};
use raddle_base::{DType, Kind, Scalar};

pub(super) fn cast(from: DType, to: DType, x: Term) -> Term {
    match (from.kind(), to.kind()) {
        _ if from == to => x,
        (_, Kind::Bool) => x.differs(0),
        (Kind::Bool, Kind::Float) => x.zero(lane(to)).constant(1.0).only_if(x),
        (Kind::Bool, _) => x.zero(lane(to)).constant(1).only_if(x),
        _ if (from, to) == (DType::F64, DType::F16) => {
            let (bits, spare) = (x.bits(), Scalar::BEYOND_F32 as i64);
            narrow(to, ((bits | ((bits & spare) + spare)) & !spare).as_float().resize(lane(to)))
        }
        (Kind::Float, Kind::Float) => narrow(to, x.resize(lane(to))),
        (Kind::Float, _) => saturate(to, x),
        (_, Kind::Float) if from.bytes() == 1 => to_float(from, lane(to), x),
        (_, Kind::Float) => narrow(to, to_float(from, lane(to), x)),
        _ if from == DType::U32 && to.bytes() == 8 => x.convert(Conversion::ZeroExtend, Lane::I64),
        _ if from.promote(to) == to => x.resize(lane(to)),
        _ => narrow(to, x.resize(lane(to))),
    }
}

pub(super) fn bitcast(from: DType, to: DType, x: Term) -> Term {
    match to {
        _ if from == to => x,
        _ if to.bytes() >= 4 => x.convert(Conversion::Bits, lane(to)),
        DType::F16 | DType::BF16 => decoded(to, narrow(DType::U16, encoded(from, x))),
        _ => narrow(to, encoded(from, x)),
    }
}

/// The float nearest to an integer.
pub(super) fn to_float(from: DType, to: Lane, x: Term) -> Term {
    let signed = |x| Term::convert(x, Conversion::ToFloat, to);
    match (from, to) {
        (DType::U32, Lane::F32) => signed(x.shift_down(16)).mul_add(65536.0, signed(x & 0xffff)),
        (DType::U32, _) => signed(x ^ (1 << 31)) + power_of_two(31),
        (DType::I64, _) if x.kind().converts_with_floats() => signed(x),
        (DType::I64 | DType::U64, Lane::F32) => {
            // Bits that an `f64` would round off become one sticky bit, so that only the second
            // conversion rounds.
            let offset = if from == DType::I64 { 1 << 52 } else { 0 };
            let fits = (x + offset).compare(Predicate::LessUnsigned, 1 << 53);
            let sticky = (x | ((x & 0x7ff) + 0x7ff)) & !0x7ff;
            to_float(from, Lane::F64, fits.select(x, sticky)).resize(Lane::F32)
        }
        (DType::I64 | DType::U64, _) => {
            // Each half becomes the fraction of a float, and only their sum rounds.
            let (low_base, high_base) = (power_of_two(52), power_of_two(84));
            let offset = if from == DType::I64 { power_of_two(63) } else { 0.0 };
            let low = (x & 0xffff_ffff).as_float() | low_base;
            let high = x.shift_down(32).as_float() ^ (high_base + offset);
            (high - (high_base + offset + low_base)) + low
        }
        _ => signed(x),
    }
}

/// Truncates a float that is within the range of `to`. Other lanes give anything.
pub(super) fn truncate(to: DType, x: Term) -> Term {
    let signed = |x| Term::convert(x, Conversion::ToInteger, lane(to));
    match to {
        DType::I64 | DType::U64 if !x.kind().with(Lane::I64).converts_with_floats() => {
            let whole = x.resize(Lane::F64).unary(Unary::Trunc);
            let high = (whole * power_of_two(-32)).floor();
            let low = high.mul_add(-power_of_two(32), whole);
            let [high, low] = [high, low].map(|half| (half + Format::DOUBLE.rounder()).bits());
            (high << 32) | (low & 0xffff_ffff)
        }
        DType::U32 | DType::U64 => {
            // Past the signed range the first conversion gives just the top bit.
            let top = i64::from(to.bits()) - 1;
            let first = signed(x);
            first | (signed(x - power_of_two(top)) & (first >> top))
        }
        _ => signed(x),
    }
}

fn saturate(to: DType, x: Term) -> Term {
    let (least, greatest) = to.integer_range();
    let raised = match least {
        0 => x.binary(Binary::Greater, 0.0),
        _ => x.only_if(x.equals(x)).binary(Binary::Greater, least as f64),
    };
    if i64::from(to.bits()) <= x.format().fraction_bits {
        return truncate(to, raised.binary(Binary::Lesser, greatest as f64));
    }
    truncate(to, raised).unless(x.reaches((greatest + 1) as f64), greatest as i64)
}
