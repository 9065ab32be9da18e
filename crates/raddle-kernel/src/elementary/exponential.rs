//! The exponential: `exp(x) = 2^n exp(r)`, where `n` is the integer nearest to `x / log(2)`.

use super::coefficients::{self, EXP, EXPM1};
use super::polynomial;
use crate::arithmetic::term::{Term, power_of_two};
use std::f64::consts::{LN_2, LOG2_E};

/// An integer in the low bits of a float, with the exponent's bias added.
#[derive(Clone, Copy)]
struct Exponent<'a>(Term<'a>);

impl<'a> Exponent<'a> {
    fn offset(x: Term) -> f64 {
        x.format().rounder() + x.format().bias as f64
    }

    /// The integer nearest to `x * factor`.
    fn nearest(x: Term<'a>, factor: f64) -> Self {
        Exponent(x.mul_add(factor, Self::offset(x)))
    }

    fn value(self) -> Term<'a> {
        self.0 - Self::offset(self.0)
    }

    /// Two to this power, if that is normal; zero for the exponent just below.
    fn power(self) -> Term<'a> {
        (self.0.bits() << self.0.format().fraction_bits).as_float()
    }
}

/// `exp(x + low)` times the constant term of `series`, a multiple of the series of `exp`.
fn exp_by_series<'a>(x: Term<'a>, low: Option<Term<'a>>, series: &[f64]) -> Term<'a> {
    let (format, ln_2) = (x.format(), coefficients::LN_2.of(x));
    let depth = (format.bias + format.fraction_bits + 2) as f64;
    let x = x.at_least(-depth * LN_2).at_most((format.bias + 3) as f64 * LN_2);
    let whole = Exponent::nearest(x, LOG2_E);
    let n = whole.value();
    let r = n.mul_add(-ln_2[0], x);
    let r = match low {
        Some(low) => r + n.mul_add(-ln_2[1], low),
        None => n.mul_add(-ln_2[1], r),
    };
    // No one float spans the range of 2^n. Most of it is a factor, which overflows and underflows
    // as it should, and is exactly zero at the lower clamp: very negative arguments meet no slow
    // subnormal arithmetic. The rest is added to the exponent; for a NaN that rest is zero.
    let most = Exponent::nearest(x, LOG2_E * format.bias as f64 / depth);
    let rest = (whole.0.bits() - most.0.bits()) << format.fraction_bits;
    (polynomial(r, series).bits() + rest).as_float() * most.power()
}

pub fn exp(x: Term) -> Term {
    exp_by_series(x, None, &[&[1.0], EXP.of(x)].concat())
}

/// `scale * exp(x + low)` within one ULP, for a `scale` of 1 or 1/2 and a tiny `low`.
pub fn accurate_exp<'a>(x: Term<'a>, low: Option<Term<'a>>, scale: f64) -> Term<'a> {
    let series: Vec<_> = [1.0, 1.0].iter().chain(EXPM1.of(x)).map(|term| term * scale).collect();
    exp_by_series(x, low, &series)
}

/// `exp(2 x) + 1`, for a moderate positive `x`. The error grows slowly with `x`.
pub fn exp_of_double_plus_one(x: Term) -> Term {
    let whole = Exponent::nearest(x, 2.0 * LOG2_E);
    let half_r = whole.value().mul_add(-LN_2 / 2.0, x);
    let terms = [1.0].iter().chain(EXP.of(x)).zip(0..);
    let series: Vec<_> = terms.map(|(term, degree)| term * power_of_two(degree)).collect();
    polynomial(half_r, &series).mul_add(whole.power(), 1.0)
}

pub fn expm1(x: Term) -> Term {
    let (format, ln_2) = (x.format(), coefficients::LN_2.of(x));
    let clamped = x
        .at_least(-(format.fraction_bits + 4) as f64 * LN_2)
        .at_most((format.bias as f64 + 1.25) * LN_2);
    let whole = Exponent::nearest(clamped, LOG2_E);
    let n = whole.value();
    let (r_high, r_low) = (n.mul_add(-ln_2[0], clamped), n * -ln_2[1]);
    let r = r_high + r_low;
    let tail = (r * r).mul_add(EXPM1.at(r), r_low);
    // Half the result, because 2^n alone may overflow. Where the terms cancel, the head is exact.
    let scale = Exponent(whole.0 - 1.0).power();
    let half = scale.mul_add(tail, scale.mul_add(r_high, scale - 0.5));
    x.abs().below(power_of_two(-format.fraction_bits - 2)).select(x, half + half)
}
