//! Logarithms: `log(x) = k log(2) + log(1 + f)`, where `1 + f` is within a factor `sqrt(2)` of 1.

use super::coefficients::{LN_2, LOG, LOG2_E, LOG10_2, LOG10_E, POWER_LOG, TWELFTH};
use super::double_word::DoubleWord;
use super::is_single;
use crate::arithmetic::term::{Term, power_of_two};
use crate::{Binary, Conversion, Lane};
use std::f64::consts;

/// Whether `x` is anything but a positive normal number.
pub fn is_unusual(x: Term) -> Term {
    // Adding one to the exponent carries infinities and NaN into the sign.
    let unit = 1 << x.format().fraction_bits;
    (x.bits() + unit).below(2 * unit)
}

/// `[k, f]` of a positive normal number.
fn split_normal(x: Term) -> [Term; 2] {
    let format = x.format();
    let least = x.constant(consts::FRAC_1_SQRT_2).bits();
    let offset = x.bits() - least;
    let k = if is_single(x) {
        (offset >> format.fraction_bits).convert(Conversion::ToFloat, Lane::F32)
    } else {
        // Vectors of 64-bit integers neither shift their sign in nor convert.
        let biased = (offset + x.constant(1.0).bits()).shift_down(format.fraction_bits);
        (biased.as_float() | format.rounder()) - (format.rounder() + format.bias as f64)
    };
    [k, ((offset & format.fraction_mask()) + least).as_float() - 1.0]
}

/// `[k, f]` of any number. Where the logarithm is infinite or NaN, so is `k`; `f` is always finite.
fn split(x: Term) -> [Term; 2] {
    is_unusual(x).rarely(split_normal(x), [x], |[x]| {
        let digits = x.format().fraction_bits;
        let is_small = x.below(x.format().least_normal());
        let [k, f] = split_normal(is_small.select(x * power_of_two(digits), x));
        let k = k - x.constant(digits as f64).only_if(is_small);
        let k = x.below(f64::INFINITY).select(k, x);
        [k.unless(x.equals(0.0), f64::NEG_INFINITY).unless(x.below(0.0), f64::NAN), f]
    })
}

/// Two factors of `log(1 + f) - f`.
fn tail(f: Term) -> [Term; 2] {
    if is_single(f) {
        return [f * f, LOG.at(f)];
    }
    // log(1 + f) = 2 atanh(u / 2), whose series is much shorter, and u = f - u f / 2.
    let half = f * -0.5;
    let u = f / (1.0 - half);
    let square = u * u;
    [u, square.mul_add(LOG.at(square), half)]
}

/// `k log(2) + log(1 + f) + low`.
fn natural<'a>([k, f]: [Term<'a>; 2], low: Option<Term<'a>>) -> Term<'a> {
    let ([first, second], ln_2) = (tail(f), LN_2.of(f));
    let low = low.map_or_else(|| k * ln_2[1], |low| k.mul_add(ln_2[1], low));
    k.mul_add(ln_2[0], f) + first.mul_add(second, low)
}

pub fn log(x: Term) -> Term {
    let [k, f] = split(x);
    if !is_single(x) {
        return natural([k, f], None);
    }
    // The nearest `f32` happens to be very close to log(2).
    let [first, second] = tail(f);
    k.mul_add(consts::LN_2, first.mul_add(second, f))
}

/// `log(1 + f)` times a constant in two parts.
fn scaled<'a>(f: Term<'a>, factor: &[f64]) -> Term<'a> {
    let [first, second] = tail(f);
    f.mul_add(factor[0], (first * second).mul_add(factor[0] + factor[1], f * factor[1]))
}

pub fn log2(x: Term) -> Term {
    let [k, f] = split(x);
    k + scaled(f, LOG2_E.of(x))
}

pub fn log10(x: Term) -> Term {
    let ([k, f], unit) = (split(x), LOG10_2.of(x));
    k.mul_add(unit[0], k.mul_add(unit[1], scaled(f, LOG10_E.of(x))))
}

/// `log(x) + doublings * log(2)`. The low word is ignored if the high one is not finite or is 0.
pub fn log_of_double_word<'a>(x: DoubleWord<'a>, doublings: Option<Term<'a>>) -> Term<'a> {
    let [k, f] = split(x.high);
    let low = (x.low / x.high).binary(Binary::Lesser, 1.0);
    natural([doublings.map_or(k, |doublings| k + doublings), f], Some(low))
}

pub fn log1p(x: Term) -> Term {
    // The low word is inexact only where `x` is too large for it to matter.
    log_of_double_word(DoubleWord::ordered_sum(1.0, x), None) | x.sign_bit()
}

/// The logarithm of a positive finite number, with a dozen more bits than one float holds.
pub fn extended_log(x: Term) -> DoubleWord {
    let [k, f] = split(x);
    let (ln_2, twelfth) = (LN_2.of(x), TWELFTH.of(x));
    // log(1 + f) = u + u^3 / 12 + u^5 P(u^2), and `slip` makes up for the rounding of `u`.
    let half = f * 0.5;
    let u = f / (half + 1.0);
    let slip = (-u).mul_add(half, f - u) / u.mul_add(0.5, 1.0);
    let square = DoubleWord::product(u, u);
    let cube = square.times(u);
    let third_order = cube.times(twelfth[0]);
    let higher_orders = square.high.mul_add(POWER_LOG.at(square.high), twelfth[1]);

    let fraction = DoubleWord::ordered_sum(u, third_order.high);
    let whole = DoubleWord::product(k, ln_2[0]);
    let sum = DoubleWord::ordered_sum(whole.high, fraction.high);
    let low = (k.mul_add(ln_2[1], whole.low) + sum.low) + (fraction.low + (third_order.low + slip));
    DoubleWord::ordered_sum(sum.high, cube.high.mul_add(higher_orders, low))
}
