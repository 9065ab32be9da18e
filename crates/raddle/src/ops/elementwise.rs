//! Operations cell by cell. Operands are promoted to one type and broadcast to one shape.

use super::promote::{cast, convert, float_type, is_literal_within};
use super::promote::{require_float, result_type, widened};
use super::shapes::{broadcast, shape_of_all};
use super::{Checked, apply, complex};
use crate::Array;
use crate::engine::record::{Problem, build, with_weakness};
use raddle_base::{BinaryOp, Comparison, DType, Kind, Scalar, ScalarOp, UnaryOp};
use raddle_graph::Op;
use smallvec::SmallVec;
use std::borrow::Cow;

/// Applies `op` to operands of the right types.
fn map<'a>(op: ScalarOp, operands: &[&'a Array]) -> Checked {
    if operands.iter().all(|operand| operand.shape() == operands[0].shape()) {
        return apply(Op::Scalar(op), operands);
    }
    let shape = shape_of_all(operands.iter().copied())?;
    let stretch = |&x: &&'a Array| {
        if *x.shape() == shape[..] {
            Ok(Cow::Borrowed(x))
        } else {
            broadcast(x, &shape).map(Cow::Owned)
        }
    };
    let stretched: SmallVec<_, 3> = operands.iter().map(stretch).collect::<Checked<_>>()?;
    apply(Op::Scalar(op), &stretched.iter().map(|x| &**x).collect::<SmallVec<_, 3>>())
}

/// As [`convert`], without counting another reference to an array that has the type already.
fn converted(x: &Array, dtype: DType) -> Checked<Cow<'_, Array>> {
    if x.dtype() == dtype { Ok(Cow::Borrowed(x)) } else { convert(x, dtype).map(Cow::Owned) }
}

fn unary(op: UnaryOp, x: &Array) -> Checked {
    use UnaryOp::*;
    let dtype = match op {
        _ if x.dtype().is_complex() || op.accepts(x.dtype()) => x.dtype(),
        Abs | Floor | Ceil | Trunc | Round => return Ok(x.clone()),
        Negate | Sign | Not => {
            return Err(Problem::dtype(format!("not defined on {}", x.dtype())));
        }
        _ => float_type(x),
    };
    apply(Op::Scalar(ScalarOp::Unary(op)), &[&*converted(x, dtype)?])
}

/// The type that an elementary function of two arrays has.
fn float_type_of_both(x: &Array, y: &Array) -> DType {
    match result_type([x, y]) {
        dtype if dtype.is_inexact() => dtype,
        _ if x.is_weak() && y.is_weak() => DType::F64,
        dtype if x.is_weak() || y.is_weak() => dtype.to_float(),
        _ => x.dtype().to_float().promote(y.dtype().to_float()),
    }
}

/// Applies `op` by NumPy's rules.
pub fn binary(op: BinaryOp, x: &Array, y: &Array) -> Checked {
    use BinaryOp::*;
    let weak = x.is_weak() && y.is_weak();
    let (op, dtype) = match (op, result_type([x, y])) {
        (_, dtype) if dtype.is_complex() => {
            return Ok(with_weakness(complex::binary(op, x, y, dtype)?, weak));
        }
        (_, dtype) if op.accepts(dtype) => (op, dtype),
        (Divide, _) => (op, DType::F64),
        (Atan2 | Hypot | CopySign, _) => (op, float_type_of_both(x, y)),
        (Add, DType::Bool) => (Or, DType::Bool),
        (Multiply, DType::Bool) => (And, DType::Bool),
        (FloorDivide | Remainder | Power | ShiftLeft | ShiftRight, DType::Bool) => {
            (op, if weak { DType::I64 } else { DType::I8 })
        }
        _ => return Err(Problem::dtype(format!("not defined on {} and {}", x.dtype(), y.dtype()))),
    };
    let (x, y) = (&*converted(x, dtype)?, &*converted(y, dtype)?);
    match if op == Power { small_power(x, y)? } else { None } {
        Some(power) => Ok(with_weakness(power, weak)),
        None => map(ScalarOp::Binary(op), &[x, y]),
    }
}

/// `x` to a small literal power, by multiplication.
fn small_power(x: &Array, exponent: &Array) -> Checked<Option<Array>> {
    let one = || Array::literal(Scalar::from_integer(x.dtype(), 1), x.is_weak());
    Ok(Some(match exponent.as_literal().map(Scalar::to_float) {
        Some(0.0) => broadcast(&one(), x.shape())?,
        Some(1.0) => x.clone(),
        Some(2.0) => x * x,
        Some(3.0) => widened(x, x.dtype(), |x| Ok(x * x * x))?,
        Some(-1.0) if x.dtype().is_float() => one() / x,
        _ => return Ok(None),
    }))
}

/// Compares by value. Integers compare exactly, whatever their types.
fn compare(comparison: Comparison, x: &Array, y: &Array) -> Checked {
    let within = |dtype| map(ScalarOp::Compare(comparison), &[&cast(x, dtype)?, &cast(y, dtype)?]);
    let promoted = result_type([x, y]);
    if x.dtype().is_inexact() || y.dtype().is_inexact() {
        return within(promoted);
    }
    let fits = |operand: &Array| {
        operand.dtype().promote(promoted) == promoted || is_literal_within(operand, promoted)
    };
    if !promoted.is_float() && fits(x) && fits(y) {
        return within(promoted);
    }
    match x.dtype().promote(y.dtype()) {
        wide if !wide.is_float() => within(wide),
        // No type holds both a u64 and a signed integer, but a negative one is below every u64.
        _ => {
            let (signed, verdict) = match x.dtype().kind() {
                Kind::Signed => (x, comparison.holds(-1, 0)),
                _ => (y, comparison.holds(0, -1)),
            };
            choose(&signed.less(0), &verdict.into(), &within(DType::U64)?)
        }
    }
}

fn choose(condition: &Array, x: &Array, y: &Array) -> Checked {
    let dtype = result_type([x, y]);
    let operands = [cast(condition, DType::Bool)?, convert(x, dtype)?, convert(y, dtype)?];
    map(ScalarOp::Select, &operands.each_ref())
}

fn logical(op: BinaryOp, x: &Array, y: &Array) -> Checked {
    binary(op, &cast(x, DType::Bool)?, &cast(y, DType::Bool)?)
}

/// The primitive follows Python, where `inf // 1` is NaN and `-1 // inf` is -1. The Array API has
/// the true quotient for both.
fn floor_divide(x: &Array, y: &Array) -> Checked {
    let quotient = binary(BinaryOp::FloorDivide, x, y)?;
    if !quotient.dtype().is_float() {
        return Ok(quotient);
    }
    let (x, y) = (convert(x, quotient.dtype())?, convert(y, quotient.dtype())?);
    Ok(select(x.is_inf() | y.is_inf(), (x / y).floor(), quotient))
}

fn log_add_exp(x: &Array, y: &Array) -> Checked {
    let dtype = float_type_of_both(x, y);
    widened(&cast(x, dtype)?, dtype, |x| {
        let y = cast(&cast(y, dtype)?, x.dtype())?;
        // Either order gives the same smooth function, so every derivative is right at a tie.
        let ahead = x.greater(&y);
        let (larger, smaller) = (select(&ahead, x, &y), select(&ahead, &y, x));
        let gap = select(x.equal(&y) & larger.is_inf(), 0.0, smaller - &larger);
        Ok(larger + gap.exp().log1p())
    })
}

fn next_after(x: &Array, target: &Array) -> Checked {
    let dtype = float_type_of_both(x, target);
    require_float(dtype, "the operands")?;
    let (x, target) = (cast(x, dtype)?, cast(target, dtype)?);
    let integer = match dtype.bytes() {
        2 => DType::I16,
        4 => DType::I32,
        _ => DType::I64,
    };
    // Magnitudes are ordered as their bits are. A zero leaves on the target's side.
    let from = select(x.equal(0), x.copysign(&target), &x).bitcast(integer);
    let grows = x.equal(0) | x.less(&target).equal(x.greater(0));
    let next = select(grows, &from + 1, &from - 1).bitcast(dtype);
    Ok(select(x.is_nan() | target.is_nan(), &x + &target, select(x.equal(&target), &target, next)))
}

/// `x` where `condition` is true and `y` elsewhere: NumPy's `where`.
///
/// ```
/// let x = raddle::Array::from_slice(&[-1.0f32, 2.0], [2]);
/// assert_eq!(raddle::select(x.less(0), 0, &x).to_vec::<f32>()?, [0.0, 2.0]);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn select(condition: impl Into<Array>, x: impl Into<Array>, y: impl Into<Array>) -> Array {
    let (condition, x, y) = (condition.into(), x.into(), y.into());
    build("select", [&condition, &x, &y], || choose(&condition, &x, &y))
}

macro_rules! of_one {
    (|$x:ident| $($(#[$doc:meta])* $name:ident => $body:expr;)*) => {
        impl Array {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(&self) -> Array {
                let $x = self;
                build(stringify!($name), [$x], || $body)
            }
        )*}
    };
}

macro_rules! of_two {
    (|$x:ident, $y:ident| $($(#[$doc:meta])* $name:ident => $body:expr;)*) => {
        impl Array {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(&self, other: impl Into<Array>) -> Array {
                let ($x, $y) = (self, &other.into());
                build(stringify!($name), [$x, $y], || $body)
            }
        )*}
    };
}

of_one! { |x|
    /// `-x`.
    negative => unary(UnaryOp::Negate, x);
    /// The absolute value, which is real.
    abs => unary(UnaryOp::Abs, x);
    /// -1, 0 or 1. NaN is kept, and -0 gives 0. A complex number is divided by its magnitude.
    sign => unary(UnaryOp::Sign, x).map(|sign| if x.dtype().is_float() { sign + 0.0 } else { sign });
    /// `!x`: every bit of an integer flipped, or the opposite of a bool.
    bitwise_not => unary(UnaryOp::Not, x);
    /// Whether each element is zero.
    logical_not => unary(UnaryOp::Not, &cast(x, DType::Bool)?);
    /// Rounds down. Integers keep their type.
    floor => unary(UnaryOp::Floor, x);
    /// Rounds up. Integers keep their type.
    ceil => unary(UnaryOp::Ceil, x);
    /// Rounds towards zero. Integers keep their type.
    trunc => unary(UnaryOp::Trunc, x);
    /// Rounds to the nearest whole number, and halves to the even one. Integers keep their type.
    round => unary(UnaryOp::Round, x);
    /// The square root. Like every elementary function, it takes integers to the narrowest float
    /// type that holds them.
    sqrt => unary(UnaryOp::Sqrt, x);
    /// e to the power `x`.
    exp => unary(UnaryOp::Exp, x);
    /// `exp(x) - 1`, accurate near 0.
    expm1 => unary(UnaryOp::Expm1, x);
    /// The natural logarithm.
    log => unary(UnaryOp::Log, x);
    /// `log(1 + x)`, accurate near 0.
    log1p => unary(UnaryOp::Log1p, x);
    /// The logarithm to base 2.
    log2 => unary(UnaryOp::Log2, x);
    /// The logarithm to base 10.
    log10 => unary(UnaryOp::Log10, x);
    /// The sine of an angle in radians.
    sin => unary(UnaryOp::Sin, x);
    /// The cosine of an angle in radians.
    cos => unary(UnaryOp::Cos, x);
    /// The tangent of an angle in radians.
    tan => unary(UnaryOp::Tan, x);
    /// The inverse sine, in radians.
    asin => unary(UnaryOp::Asin, x);
    /// The inverse cosine, in radians.
    acos => unary(UnaryOp::Acos, x);
    /// The inverse tangent, in radians.
    atan => unary(UnaryOp::Atan, x);
    /// The hyperbolic sine.
    sinh => unary(UnaryOp::Sinh, x);
    /// The hyperbolic cosine.
    cosh => unary(UnaryOp::Cosh, x);
    /// The hyperbolic tangent.
    tanh => unary(UnaryOp::Tanh, x);
    /// The inverse hyperbolic sine.
    asinh => unary(UnaryOp::Asinh, x);
    /// The inverse hyperbolic cosine.
    acosh => unary(UnaryOp::Acosh, x);
    /// The inverse hyperbolic tangent.
    atanh => unary(UnaryOp::Atanh, x);
    /// The error function.
    erf => unary(UnaryOp::Erf, x);
    /// `x * x`.
    square => binary(BinaryOp::Multiply, x, x);
    /// `1 / x`.
    reciprocal => binary(BinaryOp::Divide, &1.into(), x);
    /// `1 / sqrt(x)`.
    rsqrt => widened(x, float_type(x), |x| Ok(x.sqrt().reciprocal()));
    /// Whether each element, or either of its parts, is NaN.
    is_nan => compare(Comparison::NotEqual, x, x);
    /// Whether each element, or either of its parts, is infinite.
    is_inf => Ok(match x.dtype().is_complex() {
        true => x.real().is_inf() | x.imag().is_inf(),
        false => x.abs().equal(f64::INFINITY),
    });
    /// Whether each element is neither infinite nor NaN.
    is_finite => Ok(match x.dtype().is_complex() {
        true => x.real().is_finite() & x.imag().is_finite(),
        false => x.abs().less(f64::INFINITY),
    });
    /// Whether the sign bit is set, as it is for -0.
    signbit => Ok(match x.dtype() {
        DType::F16 | DType::BF16 => x.bitcast(DType::I16).less(0),
        DType::F32 => x.bitcast(DType::I32).less(0),
        DType::F64 => x.bitcast(DType::I64).less(0),
        _ => x.less(0),
    });
    /// The same values, which derivatives treat as constants.
    stop_gradient => apply(Op::StopGradient, &[x]);
    /// The same values, stored in memory rather than fused into the operations that use them.
    materialize => apply(Op::Materialize, &[x]);
}

of_two! { |x, y|
    /// `x + other`. Integers wrap, and on bools it is "or".
    add => binary(BinaryOp::Add, x, y);
    /// `x - other`.
    subtract => binary(BinaryOp::Subtract, x, y);
    /// `x * other`. On bools it is "and".
    multiply => binary(BinaryOp::Multiply, x, y);
    /// `x / other`. Integers give `f64`.
    divide => binary(BinaryOp::Divide, x, y);
    /// The quotient, rounded down. Integer division by zero gives 0, and an infinite operand what
    /// `divide` does.
    floor_divide => floor_divide(x, y);
    /// `x % other`, which has the sign of `other`, as in Python. An integer remainder by zero is 0.
    remainder => binary(BinaryOp::Remainder, x, y);
    /// `x` to the power `other`. An integer to a negative power is the truncated quotient.
    pow => binary(BinaryOp::Power, x, y);
    /// The lesser of each pair, or NaN if either is.
    minimum => binary(BinaryOp::Minimum, x, y);
    /// The greater of each pair, or NaN if either is.
    maximum => binary(BinaryOp::Maximum, x, y);
    /// `x & other`.
    bitwise_and => binary(BinaryOp::And, x, y);
    /// `x | other`.
    bitwise_or => binary(BinaryOp::Or, x, y);
    /// `x ^ other`.
    bitwise_xor => binary(BinaryOp::Xor, x, y);
    /// `x << other`. A count that is negative or at least the width shifts every bit out.
    shift_left => binary(BinaryOp::ShiftLeft, x, y);
    /// `x >> other`, which keeps the sign of a signed integer.
    shift_right => binary(BinaryOp::ShiftRight, x, y);
    /// The angle, in radians, of the point whose ordinate is `x` and whose abscissa is `other`.
    atan2 => binary(BinaryOp::Atan2, x, y);
    /// `sqrt(x² + other²)`, without overflow in the squares.
    hypot => binary(BinaryOp::Hypot, x, y);
    /// The magnitude of `x` with the sign of `other`.
    copysign => binary(BinaryOp::CopySign, x, y);
    /// The float next to `x` in the direction of `other`, or `other` if the two are equal.
    nextafter => next_after(x, y);
    /// `log(exp(x) + exp(other))`, without overflow.
    logaddexp => log_add_exp(x, y);
    /// Whether neither of each pair is zero.
    logical_and => logical(BinaryOp::And, x, y);
    /// Whether either of each pair is not zero.
    logical_or => logical(BinaryOp::Or, x, y);
    /// Whether just one of each pair is zero.
    logical_xor => logical(BinaryOp::Xor, x, y);
    /// `x == other`, cell by cell. Integers compare exactly, whatever their types.
    equal => compare(Comparison::Equal, x, y);
    /// `x != other`, cell by cell. It is the only comparison that holds for NaN.
    not_equal => compare(Comparison::NotEqual, x, y);
    /// `x < other`, cell by cell.
    less => compare(Comparison::Less, x, y);
    /// `x <= other`, cell by cell.
    less_equal => compare(Comparison::LessEqual, x, y);
    /// `x > other`, cell by cell.
    greater => compare(Comparison::Less, y, x);
    /// `x >= other`, cell by cell.
    greater_equal => compare(Comparison::LessEqual, y, x);
}

impl Array {
    /// Each element brought within `lower..=upper`; `upper` wins if they cross. A weak integer
    /// bound beyond the range of the elements clips nothing.
    #[track_caller]
    pub fn clip(&self, lower: impl Into<Array>, upper: impl Into<Array>) -> Array {
        let (mut lower, mut upper) = (lower.into(), upper.into());
        build("clip", [self, &lower.clone(), &upper.clone()], || {
            let narrows = |bound: &Array| {
                bound.is_weak() && bound.dtype().is_integer() && self.dtype().is_integer()
            };
            let (least, greatest) = self.dtype().integer_range();
            if narrows(&lower) && lower.dtype() == DType::I64 {
                lower = lower.maximum(least as i64);
            }
            if narrows(&upper) {
                upper = upper.minimum(greatest.min(upper.dtype().integer_range().1) as u64);
            }
            Ok(self.maximum(lower).minimum(upper))
        })
    }
}
