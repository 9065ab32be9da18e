//! Complex arithmetic on real and imaginary parts.

use crate::{Array, DType, Scalar, select};

/// A complex array as two real ones of one type, which broadcast together.
#[derive(Clone)]
pub struct Parts {
    pub real: Array,
    pub imaginary: Array,
}

impl Parts {
    pub fn new(real: Array, imaginary: Array) -> Parts {
        Parts { real, imaginary }
    }

    /// A scalar of the parts' type.
    pub fn number(&self, value: f64) -> Array {
        Array::scalar(Scalar::from_float(self.real.dtype(), value))
    }

    /// A real constant of this type.
    pub fn constant(&self, value: f64) -> Parts {
        Parts::new(self.number(value), self.number(0.0))
    }

    /// The first figure for `f32` parts, and the second for `f64`.
    pub fn by_precision<T>(&self, single: T, double: T) -> T {
        if self.real.dtype() == DType::F32 { single } else { double }
    }

    pub fn map(&self, function: impl Fn(&Array) -> Array) -> Parts {
        Parts::new(function(&self.real), function(&self.imaginary))
    }

    pub fn zip(&self, other: &Parts, function: impl Fn(&Array, &Array) -> Array) -> Parts {
        Parts::new(function(&self.real, &other.real), function(&self.imaginary, &other.imaginary))
    }

    /// This number, with `other` in its place wherever `condition` holds.
    pub fn unless(&self, condition: &Array, other: &Parts) -> Parts {
        self.zip(other, |own, other| select(condition, other, own))
    }

    pub fn equal(&self, other: &Parts) -> Array {
        self.real.equal(&other.real) & self.imaginary.equal(&other.imaginary)
    }

    pub fn is_zero(&self) -> Array {
        self.equal(&self.constant(0.0))
    }

    pub fn times_i(&self) -> Parts {
        Parts::new(-&self.imaginary, self.real.clone())
    }

    pub fn over_i(&self) -> Parts {
        Parts::new(self.imaginary.clone(), -&self.real)
    }

    /// The greater magnitude of the two parts, as a constant to derivatives.
    pub fn reach(&self) -> Array {
        self.real.abs().maximum(self.imaginary.abs()).stop_gradient()
    }

    /// A power of four that brings the number away from overflow and from the subnormals.
    pub fn safe_scale(&self) -> Array {
        let (reach, limit) = (self.reach(), self.by_precision(1e30, 1e290));
        let raised = select(reach.less(1.0 / limit), self.number(4f64.powi(30)), 1.0);
        select(reach.greater(limit), 0.25, raised)
    }

    pub fn times(&self, other: &Parts) -> Parts {
        let (a, b, c, d) = (&self.real, &self.imaginary, &other.real, &other.imaginary);
        Parts::new(a * c - b * d, a * d + b * c)
    }

    /// The quotient. The divisor is scaled so that its greater part is ±1, and so no square
    /// overflows. Division by zero divides each part by zero.
    pub fn over(&self, other: &Parts) -> Parts {
        let (reach, one) = (other.reach(), self.number(1.0));
        let unit = other.map(|part| select(part.is_inf(), one.copysign(part), part / &reach));
        let Parts { real: c, imaginary: d } = unit.unless(&reach.equal(0), &self.constant(1.0));
        let norm = &c * &c + &d * &d;
        // The product below must neither overflow nor round among the subnormals.
        let size = self.reach();
        let is_huge = size.greater(self.by_precision(1e38, 1e307));
        let least_normal = self.by_precision(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE);
        let is_subnormal = size.less(least_normal) & size.greater(0);
        let [scale, inverse] = [1, -1].map(|sign| {
            select(&is_huge, 0.5f64.powi(sign), select(&is_subnormal, 2f64.powi(60 * sign), &one))
        });
        let product = self.map(|part| part * &scale).times(&Parts::new(c, -d));
        product.map(|part| part / &norm / &reach * &inverse)
    }

    /// The number of magnitude 1 in the same direction, or 0.
    pub fn sign(&self) -> Parts {
        let scale = self.safe_scale();
        let z = self.map(|part| part * &scale);
        let length = select(z.is_zero(), 1.0, z.real.hypot(&z.imaginary));
        z.map(|part| select(z.is_zero(), 0.0, part / &length))
    }

    /// The power, by repeated squaring.
    pub fn whole_power(&self, exponent: i32) -> Parts {
        match exponent {
            ..0 => self.constant(1.0).over(&self.whole_power(-exponent)),
            0 => self.constant(1.0),
            1 => self.clone(),
            _ if exponent % 2 == 1 => self.whole_power(exponent - 1).times(self),
            _ => self.times(self).whole_power(exponent / 2),
        }
    }

    /// The principal power. Zero to a power with a positive real part is 0, and anything to the
    /// power 0 is 1.
    pub fn power(&self, exponent: &Parts) -> Parts {
        let vanishes = self.is_zero() & exponent.real.greater(0);
        let is_finite = self.real.is_finite() & self.imaginary.is_finite();
        let is_one = exponent.is_zero() & (self.is_zero() | !is_finite);
        let base = self.unless(&(is_one | &vanishes), &self.constant(1.0));
        base.log().times(exponent).exp().unless(&vanishes, &self.constant(0.0))
    }
}

#[cfg(test)]
mod tests {
    use crate::{Array, Complex, DType};

    #[test]
    fn a_subnormal_dividend_keeps_its_digits() {
        let cases: [(DType, f64, Complex<f64>); 2] = [
            (DType::Complex64, 4.0 * 2f64.powi(-149), Complex::new(-1.6448964e-16, 1.7790483e-16)),
            (DType::Complex128, 4.75322e-318, Complex::new(-3.1111247e-100, -3.9000217e-100)),
        ];
        for ((dtype, dividend, divisor), tolerance) in cases.into_iter().zip([1e-6, 1e-15]) {
            let [x, y] = [dividend.into(), divisor].map(|z| Array::from_slice(&[z], [1]));
            let quotient = (x.astype(dtype) / y.astype(dtype)).astype(DType::Complex128);
            let got = quotient.to_vec::<Complex<f64>>().unwrap()[0];
            let want = divisor.inv() * dividend;
            assert!((got - want).norm() < tolerance * want.norm(), "{got}, not {want}");
        }
    }
}
