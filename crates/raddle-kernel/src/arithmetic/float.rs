//! Operations on floats.

use super::representation::narrow;
use super::term::{Term, power_of_two};
use crate::Unary;
use crate::elementary::{
    erf, exponential, hyperbolic, inverse_trigonometric, logarithm, power, trigonometric,
};
use raddle_base::{BinaryOp, DType, UnaryOp};

pub(super) fn unary(op: UnaryOp, dtype: DType, x: Term) -> Term {
    let inexact = match op {
        UnaryOp::Negate => return -x,
        UnaryOp::Abs => return x.abs(),
        UnaryOp::Sign => return x.abs().above(0.0).select(x.sign_bit() | 1.0, x),
        UnaryOp::Floor => return x.floor(),
        UnaryOp::Ceil => return x.unary(Unary::Ceil),
        UnaryOp::Trunc => return x.unary(Unary::Trunc),
        UnaryOp::Round => return x.unary(Unary::Round),
        UnaryOp::Sqrt => x.sqrt(),
        UnaryOp::Exp => exponential::exp(x),
        UnaryOp::Expm1 => exponential::expm1(x),
        UnaryOp::Log => logarithm::log(x),
        UnaryOp::Log1p => logarithm::log1p(x),
        UnaryOp::Log2 => logarithm::log2(x),
        UnaryOp::Log10 => logarithm::log10(x),
        UnaryOp::Sin => trigonometric::sin(x),
        UnaryOp::Cos => trigonometric::cos(x),
        UnaryOp::Tan => trigonometric::tan(x),
        UnaryOp::Asin => inverse_trigonometric::asin(x),
        UnaryOp::Acos => inverse_trigonometric::acos(x),
        UnaryOp::Atan => inverse_trigonometric::atan(x),
        UnaryOp::Sinh => hyperbolic::sinh(x),
        UnaryOp::Cosh => hyperbolic::cosh(x),
        UnaryOp::Tanh => hyperbolic::tanh(x),
        UnaryOp::Asinh => hyperbolic::asinh(x),
        UnaryOp::Acosh => hyperbolic::acosh(x),
        UnaryOp::Atanh => hyperbolic::atanh(x),
        UnaryOp::Erf => erf(x),
        UnaryOp::Not => unreachable!("{op:?} does not accept floats"),
    };
    narrow(dtype, inexact)
}

pub(super) fn binary<'a>(op: BinaryOp, dtype: DType, x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let inexact = match op {
        BinaryOp::Minimum => return minimum(x, y),
        BinaryOp::Maximum => return maximum(x, y),
        BinaryOp::CopySign => return x.abs() | y.sign_bit(),
        BinaryOp::Add => x + y,
        BinaryOp::Subtract => x - y,
        BinaryOp::Multiply => x * y,
        BinaryOp::Divide => divide(x, y),
        BinaryOp::FloorDivide => floor_divide(x, y),
        BinaryOp::Remainder => remainder(x, y),
        BinaryOp::Power => power::pow(x, y),
        BinaryOp::Atan2 => inverse_trigonometric::atan2(x, y),
        BinaryOp::Hypot => power::hypot(x, y),
        _ => unreachable!("{op:?} does not accept floats"),
    };
    narrow(dtype, inexact)
}

/// A constant operand that is not NaN, and the other operand.
fn bound_and_other<'a>(x: Term<'a>, y: Term<'a>) -> Option<(f64, Term<'a>)> {
    [(y, x), (x, y)].into_iter().find_map(|(bound, other)| {
        Some((bound.known_float().filter(|bound| !bound.is_nan())?, other))
    })
}

fn minimum<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    match bound_and_other(x, y) {
        Some((bound, other)) if bound == 0.0 && bound.is_sign_negative() => {
            other.at_most(bound) | bound
        }
        Some((bound, other)) => other.at_most(bound),
        // The two orders differ only for zeros and NaN, and the bits of -0 and of a NaN both
        // survive the union.
        None => x.at_most(y) | y.at_most(x),
    }
}

fn maximum<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    match bound_and_other(x, y) {
        Some((bound, other)) if bound == 0.0 && bound.is_sign_positive() => {
            other.at_least(bound) + bound
        }
        Some((bound, other)) => other.at_least(bound),
        // The first term misses only a `y` that is NaN, or is +0 against -0. The second is NaN or
        // a zero with the sign of `y`.
        None => x.at_least(y) + y.at_least(-0.0).at_most(0.0),
    }
}

fn divide<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let least = y.format().least_normal();
    let has_exact_reciprocal =
        |y: f64| y.to_bits() << 12 == 0 && (least..=1.0 / least).contains(&y.abs());
    match y.known_float() {
        Some(divisor) if has_exact_reciprocal(divisor) => x * (1.0 / divisor),
        _ => x / y,
    }
}

/// The remainder of two magnitudes, which is exact if their quotient fits in the fraction.
fn reduce_once<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    // A quotient that was rounded up to an integer leaves a negative remainder.
    let rest = (-divide(x, y).floor()).mul_add(y, x);
    x.below(y).select(x, rest + y.only_if(rest.below(0.0)))
}

/// The exact remainder of `|x| / |y|`.
fn magnitude_remainder<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let (x, y, format) = (x.abs(), y.abs(), x.format());
    let digits = power_of_two(format.fraction_bits);
    let is_long = divide(x, y).reaches(digits);
    let [rest] = is_long.rarely([reduce_once(x, y)], [x, y], |[x, y]| {
        let normal = y.below(format.least_normal()).select(y * digits, y);
        let multiplier = ((normal & format.fraction_mask()) | 1.0) * (4.0 / digits);
        // Long division: each step divides by `y` times a power of two that keeps it exact.
        let [rest, ..] = Term::repeat([x, y, multiplier], |[rest, y, multiplier]| {
            let rest = reduce_once(rest, y.at_least((rest & f64::INFINITY) * multiplier));
            ([rest, y, multiplier], rest.reaches(y))
        });
        [rest]
    });
    rest
}

/// Whether rounding the quotient down differs from truncating it.
fn wraps<'a>(x: Term<'a>, y: Term<'a>, magnitude: Term<'a>) -> Term<'a> {
    (magnitude | (x ^ y).sign_bit()).below(0.0)
}

fn remainder<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let magnitude = magnitude_remainder(x, y);
    wraps(x, y, magnitude).select(y.abs() - magnitude, magnitude) | y.sign_bit()
}

/// NumPy's steps, which keep the quotient consistent with the remainder.
fn floor_divide<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let magnitude = magnitude_remainder(x, y);
    let one = x.constant(1.0);
    let truncated = divide(x - (magnitude | x.sign_bit()), y);
    let quotient = truncated - one.only_if(wraps(x, y, magnitude));
    let floor = quotient.floor();
    let nearest = floor + one.only_if((quotient - floor).above(0.5));
    (nearest.abs() | (x ^ y).sign_bit()).unless(y.equals(0.0), divide(x, y))
}
