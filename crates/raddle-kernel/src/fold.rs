//! The value of each operation on one lane, and the identities that the builder applies.

use crate::Builder;
use crate::ir::*;
use half::f16;

pub(crate) fn signed(lane: Lane, bits: u64) -> i64 {
    if lane.bytes() == 4 { i64::from(bits as i32) } else { bits as i64 }
}

pub(crate) fn float(lane: Lane, bits: u64) -> f64 {
    if lane == Lane::F32 { f64::from(f32::from_bits(bits as u32)) } else { f64::from_bits(bits) }
}

pub(crate) fn float_bits(lane: Lane, value: f64) -> u64 {
    if lane == Lane::F32 { u64::from((value as f32).to_bits()) } else { value.to_bits() }
}

fn unary(op: Unary, lane: Lane, x: u64) -> u64 {
    let sign = 1 << (8 * lane.bytes() - 1);
    let apply = |function: fn(f64) -> f64| float_bits(lane, function(float(lane, x)));
    match op {
        Unary::Negate => x ^ sign,
        Unary::Abs => x & !sign,
        Unary::Sqrt => apply(f64::sqrt),
        Unary::Floor => apply(f64::floor),
        Unary::Ceil => apply(f64::ceil),
        Unary::Trunc => apply(f64::trunc),
        Unary::Round => apply(f64::round_ties_even),
        Unary::TrailingZeros => u64::from((x | !lane.ones()).trailing_zeros()),
    }
}

/// `None` where the operation is undefined.
fn binary(op: Binary, lane: Lane, x: u64, y: u64) -> Option<u64> {
    let floats =
        |function: fn(f64, f64) -> f64| float_bits(lane, function(float(lane, x), float(lane, y)));
    let count = (y < 8 * lane.bytes() as u64).then_some(y);
    Some(match op {
        Binary::Add if lane.is_float() => floats(|x, y| x + y),
        Binary::Subtract if lane.is_float() => floats(|x, y| x - y),
        Binary::Multiply if lane.is_float() => floats(|x, y| x * y),
        Binary::Divide if lane.is_float() => floats(|x, y| x / y),
        Binary::Add => x.wrapping_add(y),
        Binary::Subtract => x.wrapping_sub(y),
        Binary::Multiply => x.wrapping_mul(y),
        Binary::Divide if lane == Lane::I32 => (x as i32).checked_div(y as i32)? as u64,
        Binary::Divide => (x as i64).checked_div(y as i64)? as u64,
        Binary::DivideUnsigned => x.checked_div(y)?,
        Binary::Lesser if compare(Predicate::Less, lane, x, y) => x,
        Binary::Greater if compare(Predicate::Less, lane, y, x) => x,
        Binary::Lesser | Binary::Greater => y,
        Binary::And => x & y,
        Binary::Or => x | y,
        Binary::Xor => x ^ y,
        Binary::AndNot => x & !y,
        Binary::ShiftLeft => x << count?,
        Binary::ShiftRight => (signed(lane, x) >> count?) as u64,
        Binary::ShiftRightUnsigned => x >> count?,
        Binary::Packed(op, part) => packed(op, part, x, y),
    })
}

fn packed(op: Packed, part: Memory, x: u64, y: u64) -> u64 {
    let bits = 8 * part.bytes(Lane::I32);
    let (ones, is_signed) = ((1 << bits) - 1, matches!(part, Memory::I8 | Memory::I16));
    let one = |shift: usize| {
        let [x, y] = [x, y].map(|whole| whole >> shift & ones);
        let sign = u64::from(is_signed) << (bits - 1);
        let value = match op {
            Packed::Add => x + y,
            Packed::Subtract => x.wrapping_sub(y),
            Packed::Multiply => x * y,
            Packed::Lesser => (x ^ sign).min(y ^ sign) ^ sign,
            Packed::Greater => (x ^ sign).max(y ^ sign) ^ sign,
        };
        (value & ones) << shift
    };
    (0..32).step_by(bits).map(one).sum()
}

fn compare(predicate: Predicate, lane: Lane, x: u64, y: u64) -> bool {
    let order = match lane.is_float() {
        true => float(lane, x).partial_cmp(&float(lane, y)),
        false => Some(signed(lane, x).cmp(&signed(lane, y))),
    };
    match predicate {
        Predicate::Equal => order.is_some_and(|order| order.is_eq()),
        Predicate::NotEqual => order.is_none_or(|order| order.is_ne()),
        Predicate::Less => order.is_some_and(|order| order.is_lt()),
        Predicate::LessEqual => order.is_some_and(|order| order.is_le()),
        Predicate::LessUnsigned => x < y,
        Predicate::Unordered => order.is_none(),
    }
}

fn convert(conversion: Conversion, from: Lane, to: Lane, x: u64) -> u64 {
    match conversion {
        Conversion::Bits | Conversion::ZeroExtend => x,
        Conversion::Resize if from.is_float() => float_bits(to, float(from, x)),
        Conversion::Resize => signed(from, x) as u64,
        Conversion::ToFloat if to == Lane::F32 => u64::from((signed(from, x) as f32).to_bits()),
        Conversion::ToFloat => (signed(from, x) as f64).to_bits(),
        Conversion::ToInteger => {
            let (value, least) = (float(from, x).trunc(), 1u64 << (8 * to.bytes() - 1));
            if value.abs() < least as f64 { value as i64 as u64 } else { least }
        }
        Conversion::FromHalf => u64::from(f16::from_bits(x as u16).to_f32().to_bits()),
        Conversion::ToHalf => u64::from(f16::from_f32(f32::from_bits(x as u32)).to_bits()),
    }
}

/// One lane of the result of an operation that treats each lane alone, given the same lane of each
/// operand. `None` for other operations, for an unknown operand, and where it is undefined.
pub(crate) fn evaluate_lane(
    op: &Op,
    result: Lane,
    operand: impl Fn(Value) -> Option<(Lane, u64)>,
) -> Option<u64> {
    let bits = |value: Value| operand(value).map(|(_, bits)| bits);
    let value = match *op {
        Op::Unary(op, x) => unary(op, result, bits(x)?),
        Op::Binary(op, x, y) => binary(op, result, bits(x)?, bits(y)?)?,
        Op::MultiplyAdd(x, y, z) => {
            let [x, y, z] = [bits(x)?, bits(y)?, bits(z)?].map(|bits| float(result, bits));
            match result {
                Lane::F32 => u64::from((x as f32).mul_add(y as f32, z as f32).to_bits()),
                _ => x.mul_add(y, z).to_bits(),
            }
        }
        Op::Compare(predicate, x, y) => {
            let (lane, x) = operand(x)?;
            u64::from(compare(predicate, lane, x, bits(y)?)).wrapping_neg()
        }
        Op::Select(mask, x, y) => bits(if bits(mask)? != 0 { x } else { y })?,
        Op::Convert(conversion, x) => {
            let (from, x) = operand(x)?;
            convert(conversion, from, result, x)
        }
        _ => return None,
    };
    Some(value & result.ones())
}

/// A simpler value equal to `op`, if there is one.
pub(crate) fn simplify(builder: &mut Builder, op: &Op, kind: Type) -> Option<Value> {
    let constant = |value| Some((builder.kind(value).lane, builder.constant_bits(value)?));
    if let Some(bits) = evaluate_lane(op, kind.lane, constant) {
        return Some(builder.constant(kind, bits));
    }
    match *op {
        Op::Splat(x) | Op::Extract(x, _) => match *builder.op(x) {
            Op::Constant(bits) => Some(builder.constant(kind, bits)),
            Op::Splat(scalar) => Some(scalar),
            _ => None,
        },
        Op::MaskBits(x) => {
            let all = (1 << builder.kind(x).lanes) - 1;
            builder.constant_bits(x).map(|bits| builder.constant(kind, bits & all))
        }
        Op::Select(_, x, y) if x == y => Some(x),
        Op::Select(mask, x, y) => builder.known(mask).map(|truth| if truth != 0 { x } else { y }),
        Op::Convert(Conversion::Bits | Conversion::Resize, x) if builder.kind(x) == kind => Some(x),
        Op::Convert(Conversion::Bits, x) => match *builder.op(x) {
            Op::Convert(Conversion::Bits, y) => {
                Some(builder.convert(Conversion::Bits, y, kind.lane))
            }
            _ => None,
        },
        Op::Convert(Conversion::ToHalf, x) => match *builder.op(x) {
            Op::Convert(Conversion::FromHalf, half) => Some(half),
            _ => None,
        },
        Op::Unary(Unary::Negate, x) => match *builder.op(x) {
            Op::Unary(Unary::Negate, y) => Some(y),
            _ => None,
        },
        Op::Binary(op, x, y) if !kind.lane.is_float() => simplify_integers(builder, op, x, y),
        _ => None,
    }
}

fn simplify_integers(builder: &mut Builder, op: Binary, x: Value, y: Value) -> Option<Value> {
    use Binary::*;
    match op {
        Lesser | Greater | And | Or if x == y => return Some(x),
        Subtract | Xor if x == y => return Some(builder.integer(builder.kind(x), 0)),
        // A constant goes second, where back ends and the rules below look for it.
        Add | Multiply | And | Or | Xor | Lesser | Greater if builder.known(x).is_some() => {
            return Some(builder.binary(op, y, x));
        }
        _ => {}
    }
    let constant = builder.known(y)?;
    let shift = (constant > 0 && constant.count_ones() == 1).then(|| constant.ilog2().into());
    match (op, constant) {
        (Add | Or | Xor | AndNot | ShiftLeft | ShiftRight | ShiftRightUnsigned, 0) => Some(x),
        (Multiply | Divide | DivideUnsigned, 1) | (And, -1) => Some(x),
        (Multiply | And, 0) | (Or, -1) => Some(y),
        (Subtract, _) => Some(builder.binary_with(Add, x, constant.wrapping_neg())),
        (Multiply, _) => Some(builder.binary_with(ShiftLeft, x, shift?)),
        (DivideUnsigned, _) => Some(builder.binary_with(ShiftRightUnsigned, x, shift?)),
        (Add, _) => match *builder.op(x) {
            Op::Binary(Add, inner, earlier) => {
                let sum = constant.wrapping_add(builder.known(earlier)?);
                Some(builder.binary_with(Add, inner, sum))
            }
            _ => None,
        },
        _ => None,
    }
}
