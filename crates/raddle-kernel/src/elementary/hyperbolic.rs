//! Hyperbolic functions and their inverses.

use super::coefficients::{SINH, TANH};
use super::double_word::DoubleWord;
use super::exponential::{accurate_exp, exp_of_double_plus_one};
use super::logarithm::log_of_double_word;
use crate::arithmetic::term::{Term, power_of_two};

pub fn sinh(x: Term) -> Term {
    let half = accurate_exp(x.abs(), None, 0.5);
    x.abs().below(1.0).select(SINH.odd_at(x), (half - 0.25 / half) | x.sign_bit())
}

pub fn cosh(x: Term) -> Term {
    let half = accurate_exp(x.abs(), None, 0.5);
    half + 0.25 / half
}

pub fn tanh(x: Term) -> Term {
    // Beyond 20 the result rounds to 1 in both formats.
    let far = 1.0 - 2.0 / exp_of_double_plus_one(x.abs().at_most(20.0));
    x.abs().below(0.7).select(TANH.odd_at(x), far | x.sign_bit())
}

/// The ratio of two numbers whose squares are too far apart for the lesser to count in a sum.
fn negligible_ratio(x: Term) -> f64 {
    power_of_two(x.format().fraction_bits / 2 + 2)
}

/// An odd function with slope 1 at zero, given its value at `|x|` for all but tiny `x`.
fn odd<'a>(x: Term<'a>, magnitude: Term<'a>) -> Term<'a> {
    x.abs().below(1.0 / negligible_ratio(x)).select(x, magnitude | x.sign_bit())
}

/// `log(x + sqrt(x^2 + one))`, where `one` is 1 or -1.
fn log_of_sum_with_root(x: Term, one: f64) -> Term {
    let square = DoubleWord::product(x, x);
    let radicand = DoubleWord::sum(square.high, x.constant(one)).plus_low(square.low);
    let root = DoubleWord::ordered_sum(radicand.high, radicand.low).sqrt();
    let [large, small] = if one > 0.0 { [root.high, x] } else { [x, root.high] };
    let sum = DoubleWord::ordered_sum(large, small).plus_low(root.low);
    // For a large `x` the sum is `2 x`, and the square might overflow.
    let is_large = x.above(negligible_ratio(x));
    let sum = DoubleWord { high: is_large.select(x, sum.high), low: sum.low.unless(is_large, 0.0) };
    log_of_double_word(sum, Some(x.constant(1.0).only_if(is_large)))
}

pub fn asinh(x: Term) -> Term {
    odd(x, log_of_sum_with_root(x.abs(), 1.0))
}

pub fn acosh(x: Term) -> Term {
    log_of_sum_with_root(x.at_least(0.0), -1.0)
}

pub fn atanh(x: Term) -> Term {
    let magnitude = x.abs().at_most(2.0);
    let [above, below] = [magnitude, -magnitude].map(|x| DoubleWord::ordered_sum(1.0, x));
    odd(x, log_of_double_word(above.over(below), None) * 0.5)
}
