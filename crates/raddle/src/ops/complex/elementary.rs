//! The elementary functions of a complex number, with the branch cuts and special values of the
//! Array API standard. The sign of a zero part says which side of a cut a number is on.
//!
//! Derivatives go through these formulas. So a special value replaces a result only at an infinity,
//! a NaN or a singularity, and a formula that is not chosen is given a harmless argument.

use super::arithmetic::Parts;
use crate::{Array, select};
use std::f64::consts::{FRAC_PI_2, LN_2};

/// `|x|`, whose slope at a zero is that of the zero's side.
fn magnitude(x: &Array) -> Array {
    x.copysign(1.0)
}

/// `x * factor`, where a zero factor wins over an infinity or a NaN.
fn times_or_zero(x: &Array, factor: &Array) -> Array {
    let unit = select(x.less(0), -1.0, x.ones_like());
    select(factor.equal(0) & !x.is_finite(), unit, x) * factor
}

impl Parts {
    fn plus(&self, real: f64) -> Parts {
        Parts::new(&self.real + real, self.imaginary.clone())
    }

    pub fn sqrt(&self) -> Parts {
        let scale = self.safe_scale();
        let Parts { real: x, imaginary: y } = self.map(|part| part * &scale);
        let greater = ((magnitude(&x) + x.hypot(&y)) * 0.5).sqrt() / scale.sqrt();
        let y = &self.imaginary;
        let lesser = y / select(greater.equal(0), 1.0, &greater * 2.0);
        let left = Parts::new(magnitude(&lesser), greater.copysign(y));
        let root = Parts::new(greater, lesser).unless(&x.less(0), &left);
        root.unless(&y.is_inf(), &Parts::new(self.number(f64::INFINITY), y.clone()))
    }

    /// Whether the real part is infinite and the imaginary part gives it no direction.
    fn is_aimless(&self) -> Array {
        self.real.is_inf() & !self.imaginary.is_finite()
    }

    /// The cosine of the imaginary part, or 1 where that must not hide an infinite real part.
    fn cosine(&self) -> Array {
        select(self.is_aimless(), 1.0, self.imaginary.cos())
    }

    /// Whether the real part is so large that its exponential is taken as two factors, between
    /// which a sine may bring the product back in range, and the real part of each.
    fn halved(&self) -> (Array, Array) {
        let is_large = self.real.abs().greater(self.by_precision(80.0, 700.0));
        let x = select(&is_large, &self.real * 0.5, &self.real);
        (is_large, x)
    }

    pub fn exp(&self) -> Parts {
        let (is_large, x) = self.halved();
        let first = x.exp();
        let second = select(is_large, &first, 1.0);
        let sine = select(self.is_aimless() & x.less(0), 0.0, self.imaginary.sin());
        let imaginary = times_or_zero(&second, &times_or_zero(&first, &sine));
        Parts::new(first * self.cosine() * second, imaginary)
    }

    pub fn expm1(&self) -> Parts {
        let (power, is_small) = (self.exp(), self.real.abs().less(1.0));
        let versine = (&self.imaginary * 0.5).sin().square() * 2.0;
        // Adding 0 makes the result +0 at -0.
        let near = select(&is_small, &self.real + 0.0, 0.0).expm1() * self.cosine() - versine;
        Parts::new(select(is_small, near, power.real - 1.0), power.imaginary)
    }

    fn log_length(&self) -> Array {
        let scale = self.safe_scale();
        let Parts { real: x, imaginary: y } = self.map(|part| magnitude(&(part * &scale)));
        let length = x.hypot(&y);
        // Near the unit circle the logarithm is small, and the rounded length has lost its digits.
        let is_near = length.greater(0.75) & length.less(1.5);
        let (greater, lesser) = (x.maximum(&y), x.minimum(&y));
        let excess = (&greater - 1.0) * (&greater + 1.0) + lesser.square();
        select(&is_near, select(&is_near, excess, 0.0).log1p() * 0.5, length.log() - scale.log())
    }

    pub fn log(&self) -> Parts {
        Parts::new(self.log_length(), self.imaginary.atan2(&self.real))
    }

    pub fn log1p(&self) -> Parts {
        let (far, is_small) = (self.plus(1.0).log(), self.reach().less(0.5));
        let excess = &self.real * (&self.real + 2.0) + self.imaginary.square();
        let near = select(&is_small, excess, 0.0).log1p() * 0.5;
        Parts::new(select(is_small, near, far.real), far.imaginary)
    }

    /// `sinh(x) * odd` and `cosh(x) * even`, for the real part `x`.
    fn hyperbolic(&self, odd: &Array, even: &Array) -> (Array, Array) {
        let (is_large, x) = self.halved();
        let (sinh, cosh) = (x.sinh(), x.cosh());
        let second = select(is_large, &cosh * 2.0, 1.0);
        let odd = select(x.equal(0) & odd.is_nan(), 1.0, odd);
        let product = |first, factor| times_or_zero(&second, &times_or_zero(first, factor));
        (product(&sinh, &odd), product(&cosh, even))
    }

    pub fn sinh(&self) -> Parts {
        let (real, imaginary) = self.hyperbolic(&self.cosine(), &self.imaginary.sin());
        Parts::new(real, imaginary)
    }

    pub fn cosh(&self) -> Parts {
        let (imaginary, real) = self.hyperbolic(&self.imaginary.sin(), &self.cosine());
        Parts::new(real, imaginary)
    }

    /// Kahan's formula, which has no cancellation near the poles.
    pub fn tanh(&self) -> Parts {
        let (x, y) = (&self.real, &self.imaginary);
        let is_flat = x.abs().greater(self.by_precision(10.0, 20.0)) & y.is_finite();
        let (tangent, moderate) = (y.tan(), select(&is_flat, 0.0, x));
        let (secant_squared, sinh) = (tangent.square() + 1.0, moderate.sinh());
        let divisor = &secant_squared * sinh.square() + 1.0;
        let real = &secant_squared * moderate.cosh() * sinh / &divisor;
        let curved = Parts::new(
            select(x.equal(0) & !y.is_finite(), x, real),
            select(x.is_nan() & y.equal(0), y, &tangent / divisor),
        );
        let one = self.number(1.0).copysign(x);
        let remnant = tangent / secant_squared * 4.0 * (magnitude(x) * -2.0).exp();
        let limit = Parts::new(one.clone(), self.number(0.0).copysign(y));
        curved.unless(&is_flat, &Parts::new(one, remnant)).unless(&x.is_inf(), &limit)
    }

    /// Whether 1 is negligible beside the number's square, and the number if so or else 1.
    fn far_out(&self) -> (Array, Parts) {
        let limit = self.by_precision(1e4, 1e9);
        let is_far = self.real.abs().greater(limit) | self.imaginary.abs().greater(limit);
        let far = self.constant(1.0).unless(&is_far, self);
        (is_far, far)
    }

    /// The real parts of the inverse sine and cosine, and the inverse sine's imaginary part. They
    /// come from `sqrt(1 - z)` and `sqrt(1 + z)`, after Kahan.
    fn inverse_sine_and_cosine(&self) -> [Array; 3] {
        let ((is_far, far), x, y) = (self.far_out(), &self.real, &self.imaginary);
        let near = self.unless(&is_far, &self.constant(0.0));
        let (below, above) = (near.map(Array::negative).plus(1.0).sqrt(), near.plus(1.0).sqrt());
        let sine = near.real.atan2(&below.real * &above.real - &below.imaginary * &above.imaginary);
        let cosine = below.real.atan2(&above.real) * 2.0;
        let height = (&below.real * &above.imaginary - &below.imaginary * &above.real).asinh();
        let (rise, is_upright) = (magnitude(&far.imaginary), x.equal(0) & y.is_nan());
        [
            select(&is_upright, x, select(&is_far, far.real.atan2(&rise), sine)),
            select(&is_upright, FRAC_PI_2, select(&is_far, rise.atan2(&far.real), cosine)),
            select(&is_far, (far.log_length() + LN_2).copysign(y), height),
        ]
    }

    pub fn asin(&self) -> Parts {
        let [real, _, imaginary] = self.inverse_sine_and_cosine();
        Parts::new(real, imaginary)
    }

    pub fn acos(&self) -> Parts {
        let [_, real, imaginary] = self.inverse_sine_and_cosine();
        Parts::new(real, -imaginary)
    }

    pub fn acosh(&self) -> Parts {
        let [_, angle, height] = self.inverse_sine_and_cosine();
        Parts::new(magnitude(&height), angle.copysign(&self.imaginary))
    }

    pub fn atanh(&self) -> Parts {
        let (is_far, far) = self.far_out();
        let near = self.unless(&is_far, &self.constant(0.0));
        let (x, y) = (&magnitude(&near.real), &near.imaginary);
        let gap = (1.0 - x).hypot(y);
        let beside_pole = ((1.0 + x).hypot(y).log() - gap.log()) * 0.5;
        let real = select(gap.less(0.5), beside_pole, (x * 4.0 / gap.square()).log1p() * 0.25);
        let real = select(x.equal(0) & y.is_nan(), x, real).copysign(&self.real);
        let imaginary = (y * 2.0).atan2((1.0 - x) * (1.0 + x) - y.square()) * 0.5;
        // Far out it is `1 / z ± iπ/2`.
        let zeros = far.map(|part| self.number(0.0).copysign(part));
        let is_infinite = far.real.is_inf() | far.imaginary.is_inf();
        let inverse = self.constant(1.0).over(&far).unless(&is_infinite, &zeros);
        let turn = select(far.imaginary.is_nan(), f64::NAN, self.number(FRAC_PI_2));
        let angle = inverse.imaginary + turn.copysign(&far.imaginary);
        let outer = Parts::new(inverse.real.copysign(&far.real), angle);
        Parts::new(real, imaginary).unless(&is_far, &outer)
    }
}
