//! How each element type is held in a register and in memory.

use super::term::{Term, with_terms};
use crate::{Builder, Conversion, Lane, Memory, Type, Value};
use raddle_base::{DType, Kind, Scalar};

/// The lane that holds `dtype` in a register.
///
/// A narrow integer is always sign- or zero-extended, and a 16-bit float is an `F32` that its type
/// can represent. A bool may also be a `Mask64`.
pub fn lane(dtype: DType) -> Lane {
    match dtype {
        DType::Complex64 | DType::Complex128 => unreachable!("a graph has no complex values"),
        DType::Bool => Lane::Mask32,
        DType::I8 | DType::I16 | DType::I32 | DType::U8 | DType::U16 | DType::U32 => Lane::I32,
        DType::I64 | DType::U64 => Lane::I64,
        DType::F16 | DType::BF16 | DType::F32 => Lane::F32,
        DType::F64 => Lane::F64,
    }
}

/// `scalar` in register form, in each of `lanes` lanes.
pub fn constant(builder: &mut Builder, scalar: Scalar, lanes: u8) -> Value {
    let kind = Type { lane: lane(scalar.dtype()), lanes };
    match scalar.dtype() {
        DType::Bool => builder.constant(kind, scalar.bits().wrapping_neg()),
        DType::F16 | DType::BF16 => builder.float(kind, scalar.to_float()),
        DType::F32 | DType::F64 => builder.constant(kind, scalar.bits()),
        _ => builder.constant(kind, scalar.to_integer() as u64),
    }
}

/// The lane and the memory layout with which `dtype` is loaded and stored.
pub fn stored(dtype: DType) -> (Lane, Memory) {
    match dtype {
        DType::I8 => (Lane::I32, Memory::I8),
        DType::I16 => (Lane::I32, Memory::I16),
        DType::Bool | DType::U8 => (Lane::I32, Memory::U8),
        DType::U16 | DType::F16 | DType::BF16 => (Lane::I32, Memory::U16),
        _ => (lane(dtype), Memory::Lane),
    }
}

/// The register form of what a load as [`stored`] gives.
pub fn decode(builder: &mut Builder, dtype: DType, raw: Value) -> Value {
    with_terms(builder, &[raw], |raw| decoded(dtype, raw[0]).value)
}

/// What to store as [`stored`] for a value in register form.
pub fn encode(builder: &mut Builder, dtype: DType, value: Value) -> Value {
    with_terms(builder, &[value], |value| encoded(dtype, value[0]).value)
}

pub(super) fn decoded(dtype: DType, raw: Term) -> Term {
    match dtype {
        DType::Bool => raw.above(0),
        DType::F16 => raw.convert(Conversion::FromHalf, Lane::F32),
        DType::BF16 => (raw << 16).as_float(),
        _ => raw,
    }
}

pub(super) fn encoded(dtype: DType, x: Term) -> Term {
    match dtype {
        DType::Bool => x.zero(Lane::I32).constant(1).only_if(x),
        DType::F16 => x.convert(Conversion::ToHalf, Lane::I32),
        DType::BF16 => x.bits().shift_down(16),
        _ => x,
    }
}

/// Wraps or rounds the contents of a whole lane to `dtype`.
pub(super) fn narrow(dtype: DType, x: Term) -> Term {
    let spare = x.width() - i64::from(dtype.bits());
    match dtype.kind() {
        _ if spare == 0 => x,
        Kind::Bool => x,
        Kind::Complex => unreachable!("a graph has no complex values"),
        Kind::Signed => (x << spare) >> spare,
        Kind::Unsigned => x & dtype.integer_range().1 as i64,
        Kind::Float if dtype == DType::F16 => decoded(dtype, encoded(dtype, x)),
        Kind::Float => {
            // The carry could turn a NaN into an infinity or a zero.
            let bits = x.unless(x.is_nan(), f64::NAN).bits();
            ((bits + (bits.shift_down(16) & 1) + 0x7fff) & !0xffff).as_float()
        }
    }
}
