//! Powers, and the length of a vector in the plane.

use super::double_word::DoubleWord;
use super::exponential::accurate_exp;
use super::logarithm::{extended_log, is_unusual};
use crate::Predicate;
use crate::arithmetic::term::Term;

/// Up to this, multiplying is quicker than a logarithm and an exponential.
const LONGEST_PRODUCT: f64 = 16.0;

/// The powers that a few roundings give within 2 ULP.
fn simple_power(x: Term, exponent: f64) -> Option<Term> {
    // Unlike a square root, a power takes -0 to +0 and -inf to +inf.
    let root = || (x + 0.0).sqrt().unless(x.equals(f64::NEG_INFINITY), f64::INFINITY);
    Some(match exponent {
        -2.0 => (1.0 / x) * (1.0 / x),
        -1.0 => 1.0 / x,
        -0.5 => 1.0 / root(),
        0.0 => x.constant(1.0),
        0.5 => root(),
        1.0 => x,
        1.5 => x.abs() * root(),
        2.0 => x * x,
        3.0 => x * x * x,
        4.0 => (x * x) * (x * x),
        _ => return None,
    })
}

pub fn pow<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    if let Some(power) = y.known_float().and_then(|exponent| simple_power(x, exponent)) {
        return power;
    }
    let is_short = |y: &f64| (2.0 * y).fract() == 0.0 && (1.0..=LONGEST_PRODUCT).contains(&y.abs());
    let Some(exponent) = y.known_float().filter(is_short) else { return any_power(x, y) };
    // Within these limits no word of the product overflows or is subnormal.
    let room = (x.format().bias - x.format().fraction_bits - 4) as f64;
    let limit = (room / exponent.abs()).floor().exp2();
    let size = if exponent.fract() == 0.0 { x.abs() } else { x };
    let is_extreme = !(size.below(limit) & size.above(1.0 / limit));
    let product = long_product(x, exponent.abs());
    let power = if exponent < 0.0 { 1.0 / product } else { product };
    is_extreme.rarely([power], [x, power, is_extreme], |[x, power, is_extreme]| {
        [power.unless(is_extreme, any_power(x, x.constant(exponent)))]
    })[0]
}

/// `x` to a whole power of at least 1, or to half more, rounded about once.
fn long_product<'a>(x: Term<'a>, exponent: f64) -> Term<'a> {
    let whole = exponent as u32;
    let step = |power: Option<DoubleWord<'a>>, bit: u32| {
        let square = power.map_or_else(|| DoubleWord::product(x, x), DoubleWord::squared);
        Some(if whole >> bit & 1 == 1 { square.times(x) } else { square })
    };
    let power = (0..whole.ilog2()).rev().fold(None, step);
    if exponent.fract() == 0.0 {
        return power.map_or(x, DoubleWord::rounded);
    }
    // The root is too small by this share of itself, times `x`.
    let root = x.sqrt();
    let lack = (-root).mul_add(root, x) * 0.5;
    let low = (1..whole).fold(lack, |low, _| low * x);
    let (high, low) = power.map_or((x, low), |power| (power.high, power.low + low));
    high.mul_add(root, low * root)
}

fn any_power<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let exponent = extended_log(x.abs()).times(y);
    // Far outside the range of `exp` the low word may be large or NaN.
    let low = exponent.low.only_if(exponent.high.abs().below(x.format().bias as f64));
    let power = accurate_exp(exponent.high, Some(low), 1.0);
    // A whole exponent usually comes with bases of both signs, so they stay on the usual path.
    let is_whole = y.known_float().is_some_and(|y| y.fract() == 0.0);
    let base = if is_whole { x.abs() } else { x };
    let is_special = is_unusual(base) | exponent.high.is_nan();
    let [power] = is_special.rarely([power], [base, y, power], |[x, y, power]| {
        let magnitude = x.abs();
        let is_extreme = magnitude.equals(0.0) | magnitude.equals(f64::INFINITY);
        let limit = (magnitude.below(1.0) ^ y.below(0.0)).select(x.constant(0.0), f64::INFINITY);
        let is_complex = x.below(0.0) & y.floor().differs(y);
        let is_one = y.equals(0.0) | x.equals(1.0);
        let is_one = is_one | (magnitude.equals(1.0) & y.abs().equals(f64::INFINITY));
        let power = is_extreme.select(limit, power.unless(is_complex, f64::NAN));
        let power = power.unless(x.compare(Predicate::Unordered, y), f64::NAN);
        [power.unless(is_one, 1.0) | sign_of_power(x, y)]
    });
    if is_whole { power | sign_of_power(x, y) } else { power }
}

/// The sign of `x` if `y` is an odd integer.
fn sign_of_power<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let half = y * 0.5;
    x.sign_bit().only_if(y.floor().equals(y) & half.floor().differs(half))
}

pub fn hypot<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let (x, y, format) = (x.abs(), y.abs(), x.format());
    // Scaling by the larger exponent keeps the squares in range. The clamps keep that power of two
    // and its reciprocal, which comes from negating the exponent, both normal.
    let least = format.least_normal();
    let scale = (x.at_least(y) & f64::INFINITY).at_least(least).at_most(1.0 / least);
    let one = x.constant(1.0).bits();
    let reciprocal = (one + one - scale.bits()).as_float();
    let (first, second) = (x * reciprocal, y * reciprocal);
    let length = first.mul_add(first, second * second).sqrt() * scale;
    length.unless(x.equals(f64::INFINITY) | y.equals(f64::INFINITY), f64::INFINITY)
}
