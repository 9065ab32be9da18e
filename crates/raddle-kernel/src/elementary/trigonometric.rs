//! Sine, cosine and tangent.

use super::coefficients::{COSINE, SINE, WIDE_SINE};
use super::double_word::DoubleWord;
use super::is_single;
use super::reduction::Grid;
use crate::arithmetic::term::Term;

const QUARTER_TURNS: Grid = Grid { steps_per_turn: 4.0, phase: 0.0 };

/// Moves one of the low bits of a float to the sign.
fn bit_as_sign(index: Term, bit: i64) -> Term {
    (index.bits() << (index.width() - 1 - bit)).as_float()
}

fn is_odd(index: Term) -> Term {
    (index.bits() & 1).equals(1)
}

/// The sine of `x` plus 0 or 1 quarter turns.
fn shifted_sine(x: Term, quarters: f64) -> Term {
    // One polynomial over a half turn is accurate enough only in single precision.
    if is_single(x) {
        let [index, rest] = Grid { steps_per_turn: 2.0, phase: quarters / 2.0 }.reduce(x);
        return WIDE_SINE.odd_at(rest) ^ bit_as_sign(index, 0);
    }
    let [index, rest] = QUARTER_TURNS.reduce(x);
    let index = if quarters == 0.0 { index } else { index + quarters };
    let square = rest * rest;
    let cosine = square.mul_add(COSINE.at(square), 1.0);
    is_odd(index).select(cosine, SINE.odd_at(rest)) ^ bit_as_sign(index, 1).sign_bit()
}

pub fn sin(x: Term) -> Term {
    shifted_sine(x, 0.0)
}

pub fn cos(x: Term) -> Term {
    shifted_sine(x, 1.0)
}

pub fn tan(x: Term) -> Term {
    let [index, high, low] = QUARTER_TURNS.reduce_to_two_words(x.abs());
    let square = high * high;
    let sine = DoubleWord::ordered_sum(high, (high * square).mul_add(SINE.at(square), low));
    let cosine = DoubleWord::ordered_sum(1.0, square.mul_add(COSINE.at(square), -(high * low)));
    // A quarter turn on, the tangent is minus the cotangent.
    let is_odd = is_odd(index);
    let [dividend, divisor] = [(cosine, sine), (sine, cosine)].map(|(odd, even)| DoubleWord {
        high: is_odd.select(odd.high, even.high),
        low: is_odd.select(odd.low, even.low),
    });
    dividend.over(divisor).rounded() ^ bit_as_sign(index, 0) ^ x.sign_bit()
}
