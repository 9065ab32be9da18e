//! The elementary functions on `F32` and `F64` lanes, within 2 ULP over their whole domains.
//!
//! Each reduces its argument to a short interval and evaluates a polynomial there, with no table
//! and no branch on the usual path. One formula serves both formats unless a cheaper one is
//! accurate enough for `F32`. `scripts/fit_coefficients.py` holds the intervals and tolerances.

#[rustfmt::skip]
mod coefficients;
mod double_word;
pub mod exponential;
pub mod hyperbolic;
pub mod inverse_trigonometric;
pub mod logarithm;
pub mod power;
mod reduction;
pub mod trigonometric;

use crate::Lane;
use crate::arithmetic::term::Term;
use coefficients::{ERF, ERFC};

/// A polynomial, or the parts of a constant, for each format.
struct Numbers {
    single: &'static [f64],
    double: &'static [f64],
}

impl Numbers {
    /// The numbers for the format of `x`.
    fn of(&self, x: Term) -> &'static [f64] {
        if is_single(x) { self.single } else { self.double }
    }

    /// The polynomial's value.
    fn at<'a>(&self, x: Term<'a>) -> Term<'a> {
        polynomial(x, self.of(x))
    }

    /// `x + x^3 P(x^2)`. Adding zero to the inner product keeps the sign of a zero `x`.
    fn odd_at<'a>(&self, x: Term<'a>) -> Term<'a> {
        let square = x * x;
        x.mul_add(square.mul_add(self.at(square), 0.0), x)
    }
}

fn is_single(x: Term) -> bool {
    x.lane() == Lane::F32
}

/// Horner's rule, which takes the fewest instructions. Independent vectors hide its latency.
fn polynomial<'a>(x: Term<'a>, coefficients: &[f64]) -> Term<'a> {
    let terms = coefficients.iter().rev().map(|&coefficient| x.constant(coefficient));
    terms.reduce(|sum, term| sum.mul_add(x, term)).expect("a polynomial has a term")
}

pub fn erf(x: Term) -> Term {
    let magnitude = x.abs();
    let near = magnitude.mul_add(ERF.at(x * x), magnitude);
    // The fourth root of erfc falls gently enough for a polynomial, so no exponential is needed.
    let saturation = if is_single(x) { 4.0 } else { 6.0 };
    let root = ERFC.at(magnitude.at_most(saturation) - 1.0);
    let square = root * root;
    magnitude.below(1.0).select(near, (-square).mul_add(square, 1.0)) | x.sign_bit()
}
