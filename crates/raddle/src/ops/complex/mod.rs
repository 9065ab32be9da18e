//! Complex numbers: their parts, and each scalar operation in terms of those.

mod arithmetic;
mod elementary;
pub mod products;

use super::Checked;
use super::promote::{cast, result_type};
use super::shapes::{broadcast, shape_of_all};
use crate::engine::complex::{join, only_real, require_real, split};
use crate::engine::record::{Problem, build, with_weakness};
use crate::{Array, select};
use arithmetic::Parts;
use raddle_base::{BinaryOp, Comparison, DType, Scalar, ScalarOp, UnaryOp};
use std::f64::consts::{LOG2_E, LOG10_E};

/// The greatest literal exponent that is applied by multiplication.
const GREATEST_SMALL_POWER: f64 = 100.0;

impl Parts {
    /// The parts of any array, as those of the complex type `dtype`.
    fn of(z: &Array, dtype: DType) -> Checked<Parts> {
        let [real, imaginary] = match z.dtype().is_complex() {
            true => split(z)?,
            false => [z.clone(), Array::scalar(0.0)],
        };
        Ok(Parts::new(real.astype(dtype.real_part()), imaginary.astype(dtype.real_part())))
    }

    fn into_array(self) -> Checked {
        let parts = [self.real.checked()?, self.imaginary.checked()?];
        let shape = shape_of_all(&parts)?;
        join([broadcast(&parts[0], &shape)?, broadcast(&parts[1], &shape)?])
    }
}

fn unary(op: UnaryOp, operand: &Array) -> Checked {
    use UnaryOp::*;
    let z = Parts::of(operand, operand.dtype())?;
    let result = match op {
        Abs => return z.real.hypot(&z.imaginary).checked(),
        Negate => z.map(Array::negative),
        Round => z.map(Array::round),
        Sign => z.sign(),
        Sqrt => z.sqrt(),
        Exp => z.exp(),
        Expm1 => z.expm1(),
        Log => z.log(),
        Log1p => z.log1p(),
        Log2 => z.log().map(|part| part * LOG2_E),
        Log10 => z.log().map(|part| part * LOG10_E),
        Sin => z.times_i().sinh().over_i(),
        Cos => z.times_i().cosh(),
        Tan => z.times_i().tanh().over_i(),
        Asin => z.asin(),
        Acos => z.acos(),
        Atan => z.times_i().atanh().over_i(),
        Sinh => z.sinh(),
        Cosh => z.cosh(),
        Tanh => z.tanh(),
        Asinh => z.times_i().asin().over_i(),
        Acosh => z.acosh(),
        Atanh => z.atanh(),
        Not | Floor | Ceil | Trunc | Erf => return Err(only_real(operand.dtype())),
    };
    result.into_array()
}

/// Applies `op` in the complex type `dtype`. A real factor or divisor scales each part, so that an
/// infinity in one does not make the other NaN.
pub fn binary(op: BinaryOp, x: &Array, y: &Array, dtype: DType) -> Checked {
    use BinaryOp::*;
    let shape = shape_of_all([x, y])?;
    let (z, w) = (Parts::of(x, dtype)?, Parts::of(y, dtype)?);
    let result = match op {
        Add => z.zip(&w, |a, b| a + b),
        Subtract => z.zip(&w, |a, b| a - b),
        Multiply if !x.dtype().is_complex() => w.map(|part| &z.real * part),
        Multiply if !y.dtype().is_complex() => z.map(|part| part * &w.real),
        Multiply => z.times(&w),
        Divide if !y.dtype().is_complex() => z.map(|part| part / &w.real),
        Divide => z.over(&w),
        Power => match y.as_literal().map(|y| y.parts().map(Scalar::to_float)) {
            Some([n, 0.0]) if n.fract() == 0.0 && n.abs() <= GREATEST_SMALL_POWER => {
                z.whole_power(n as i32)
            }
            _ => z.power(&w),
        },
        _ => return Err(only_real(dtype)),
    };
    broadcast(&result.into_array()?, &shape)
}

/// Applies a scalar operation of which an operand or the result is complex.
pub fn scalar(op: ScalarOp, operands: &[&Array]) -> Checked {
    let dtype = operands[operands.len() - 1].dtype();
    let parts = |position: usize| Parts::of(operands[position], dtype);
    match op {
        ScalarOp::Unary(op) => unary(op, operands[0]),
        ScalarOp::Binary(op) => binary(op, operands[0], operands[1], dtype),
        ScalarOp::Compare(Comparison::Equal) => parts(0)?.equal(&parts(1)?).checked(),
        ScalarOp::Compare(Comparison::NotEqual) => (!parts(0)?.equal(&parts(1)?)).checked(),
        ScalarOp::Select => {
            parts(1)?.zip(&parts(2)?, |a, b| select(operands[0], a, b)).into_array()
        }
        ScalarOp::Cast(to) if to.is_complex() => Parts::of(operands[0], to)?.into_array(),
        ScalarOp::Cast(DType::Bool) => (!parts(0)?.is_zero()).checked(),
        ScalarOp::Cast(to) => Err(Problem::dtype(format!(
            "{to} cannot hold the imaginary part of {dtype}; take `real` or `abs` first"
        ))),
        ScalarOp::Bitcast(to) => Err(only_real(dtype.max(to))),
        ScalarOp::Compare(_) | ScalarOp::MultiplyAdd => Err(only_real(dtype)),
    }
}

/// The complex numbers with these parts, which are promoted and broadcast together.
///
/// ```
/// use raddle::{Array, Complex, complex};
///
/// let z = complex(Array::from_slice(&[3.0f32, 0.0], [2]), 4);
/// assert_eq!(z.abs().to_vec::<f32>()?, [5.0, 4.0]);
/// assert_eq!((z * Complex::new(0.0, 1.0)).to_string(), "[-4.+3.j -4.+0.j]");
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn complex(real: impl Into<Array>, imaginary: impl Into<Array>) -> Array {
    let parts = [real.into(), imaginary.into()];
    build("complex", &parts, || {
        require_real(result_type(&parts))?;
        let dtype = result_type(&parts).to_complex().real_part();
        let z = Parts::new(cast(&parts[0], dtype)?, cast(&parts[1], dtype)?).into_array()?;
        Ok(with_weakness(z, parts.iter().all(Array::is_weak)))
    })
}

impl Array {
    /// `of_parts` for a complex array, with its weakness, and `otherwise` for a real one.
    fn by_parts(
        &self,
        of_parts: impl FnOnce(Parts) -> Checked,
        otherwise: impl FnOnce(&Array) -> Array,
    ) -> Checked {
        let result = match self.dtype().is_complex() {
            true => of_parts(Parts::of(self, self.dtype())?)?,
            false => otherwise(self),
        };
        Ok(with_weakness(result, self.is_weak()))
    }

    /// The real part. A real array is its own.
    #[track_caller]
    pub fn real(&self) -> Array {
        build("real", [self], || self.by_parts(|z| Ok(z.real), Array::clone))
    }

    /// The imaginary part, which is zeros for a real array.
    #[track_caller]
    pub fn imag(&self) -> Array {
        build("imag", [self], || self.by_parts(|z| Ok(z.imaginary), Array::zeros_like))
    }

    /// The complex conjugate. A real array is its own.
    #[track_caller]
    pub fn conj(&self) -> Array {
        let conjugate = |z: Parts| Parts::new(z.real, -z.imaginary).into_array();
        build("conj", [self], || self.by_parts(conjugate, Array::clone))
    }

    /// The angle from the positive real axis, in radians from -π to π.
    #[track_caller]
    pub fn angle(&self) -> Array {
        build("angle", [self], || Ok(self.imag().atan2(self.real())))
    }
}
