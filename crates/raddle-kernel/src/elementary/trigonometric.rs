//! Sine, cosine and tangent.

use super::coefficients::{COSINE, SINE, WIDE_SINE};
use super::double_word::DoubleWord;
use super::reduction::{Grid, Reduced};
use super::{is_single, polynomial};
use crate::arithmetic::term::Term;

const QUARTER_TURNS: Grid = Grid { steps_per_turn: 4.0, phase: 0.0 };

/// Moves one of the low bits of a float to the sign.
fn bit_as_sign(index: Term, bit: i64) -> Term {
    (index.bits() << (index.width() - 1 - bit)).as_float()
}

fn is_odd(index: Term) -> Term {
    (index.bits() & 1).equals(1)
}

/// The sine of an angle reduced by half turns. This is accurate enough only in single precision.
fn sine_by_halves(Reduced { index, rest, .. }: Reduced) -> Term {
    // Adding the leading term last saves the rounding that would take the result past 1.
    let (square, series) = (rest * rest, WIDE_SINE.of(rest));
    let excess = square.mul_add(series[0], square * square * polynomial(square, &series[1..]));
    rest.mul_add(excess, rest) ^ bit_as_sign(index, 0)
}

/// The sine of `rest` plus `index` quarter turns.
fn sine_by_quarters<'a>(index: Term<'a>, rest: Term<'a>) -> Term<'a> {
    let square = rest * rest;
    let cosine = square.mul_add(COSINE.at(square), 1.0);
    is_odd(index).select(cosine, SINE.odd_at(rest)) ^ bit_as_sign(index, 1).sign_bit()
}

pub fn sin(x: Term) -> Term {
    if is_single(x) {
        return Grid { steps_per_turn: 2.0, phase: 0.0 }.apply(x, sine_by_halves);
    }
    QUARTER_TURNS.apply(x, |angle| sine_by_quarters(angle.index, angle.rest))
}

pub fn cos(x: Term) -> Term {
    if is_single(x) {
        return Grid { steps_per_turn: 2.0, phase: 0.5 }.apply(x, sine_by_halves);
    }
    QUARTER_TURNS.apply(x, |angle| sine_by_quarters(angle.index + 1.0, angle.rest))
}

pub fn tan(x: Term) -> Term {
    QUARTER_TURNS.apply(x.abs(), tangent_by_quarters) ^ x.sign_bit()
}

fn tangent_by_quarters(Reduced { index, long_rest, .. }: Reduced) -> Term {
    let DoubleWord { high, low } = long_rest;
    let square = high * high;
    let sine = DoubleWord::ordered_sum(high, (high * square).mul_add(SINE.at(square), low));
    let cosine = DoubleWord::ordered_sum(1.0, square.mul_add(COSINE.at(square), -(high * low)));
    // A quarter turn on, the tangent is minus the cotangent.
    let is_odd = is_odd(index);
    let [dividend, divisor] = [(cosine, sine), (sine, cosine)].map(|(odd, even)| DoubleWord {
        high: is_odd.select(odd.high, even.high),
        low: is_odd.select(odd.low, even.low),
    });
    dividend.over(divisor).rounded() ^ bit_as_sign(index, 0)
}
