//! Element types: which one an operation computes in, and how its operands get there.

use super::{Checked, apply, guard};
use crate::Array;
use crate::engine::record::{Problem, build, with_weakness};
use raddle_base::{DType, ErrorKind, Scalar, ScalarOp};
use raddle_graph::Op;

/// The element type of a result computed from `arrays`, by NumPy 2's rules: weak ones take the type
/// of the others where they are of its kind. With no arrays it is `Bool`.
pub fn result_type<'a>(arrays: impl IntoIterator<Item = &'a Array>) -> DType {
    let (mut strong, mut weak) = (None, DType::Bool);
    for array in arrays {
        match array.is_weak() {
            // Weak types are bool, i64, u64, f64 and complex128: each gives way to the next.
            true => weak = weak.max(array.dtype()),
            false => strong = Some(array.dtype().promote(strong.unwrap_or(DType::Bool))),
        }
    }
    strong.map_or(weak, |strong| strong.promote_weak(weak))
}

/// As [`result_type`], with `F64` for bools and integers: the type of a mean or a factorisation.
pub fn inexact_type<'a>(arrays: impl IntoIterator<Item = &'a Array>) -> DType {
    match result_type(arrays) {
        dtype if dtype.is_inexact() => dtype,
        _ => DType::F64,
    }
}

/// The type that an elementary function of `x` has.
pub fn float_type(x: &Array) -> DType {
    if x.is_weak() { x.dtype().max(DType::F64) } else { x.dtype().to_float() }
}

/// `x` in another type, and as weak as it was.
pub fn cast(x: &Array, dtype: DType) -> Checked {
    match x.dtype() == dtype {
        true => x.clone().checked(),
        false => apply(Op::Scalar(ScalarOp::Cast(dtype)), &[x]),
    }
}

/// Whether `x` is a host integer that `dtype` can hold.
pub fn is_literal_within(x: &Array, dtype: DType) -> bool {
    let (least, greatest) = dtype.integer_range();
    x.as_literal().is_some_and(|value| (least..=greatest).contains(&value.to_integer()))
}

/// As [`cast`], for a conversion that the user did not spell out: a weak integer must fit.
pub fn convert(x: &Array, dtype: DType) -> Checked {
    let narrows = x.is_weak() && x.dtype() != dtype && x.dtype().is_integer() && dtype.is_integer();
    if !narrows || is_literal_within(x, dtype) {
        return cast(x, dtype);
    }
    let (from, to) = (x.dtype().integer_range(), dtype.integer_range());
    let [least, greatest] = [from.0.max(to.0), from.1.min(to.1)]
        .map(|end| Array::literal(Scalar::from_integer(x.dtype(), end), true));
    let fits = x.greater_equal(least) & x.less_equal(greatest);
    let template = format!("the integer {{0}} does not fit {dtype}");
    cast(&guard(x, &fits, &0.into(), ErrorKind::Value, template)?, dtype)
}

/// Computes a function of `x` that takes several steps and has the type `dtype`. A 16-bit float
/// goes through them in `f32` and is rounded once.
pub fn widened(x: &Array, dtype: DType, steps: impl FnOnce(&Array) -> Checked) -> Checked {
    cast(&steps(&cast(x, dtype.accumulator())?)?, dtype)
}

/// Fails unless `dtype`, the type of `what`, is a float.
pub fn require_float(dtype: DType, what: &str) -> Checked<()> {
    let problem = || Problem::dtype(format!("{what} must be floats, not {dtype}"));
    dtype.is_float().then_some(()).ok_or_else(problem)
}

/// Fails unless `dtype`, the type of `what`, is an integer.
pub fn require_integer(dtype: DType, what: &str) -> Checked<()> {
    let problem = || Problem::dtype(format!("{what} must be integers, not {dtype}"));
    dtype.is_integer().then_some(()).ok_or_else(problem)
}

impl Array {
    /// The elements converted to `dtype`. Integers wrap; a float truncates and saturates into an
    /// integer, where NaN gives 0. Complex numbers become only other complex numbers or bools:
    /// take [`Array::real`] first. The result is never weak.
    ///
    /// ```
    /// use raddle::{Array, DType};
    ///
    /// let x = Array::from_slice(&[-1.5, 2.7, 300.0], [3]);
    /// assert_eq!(x.astype(DType::U8).to_vec::<u8>()?, [0, 2, 255]);
    /// # Ok::<(), raddle::Error>(())
    /// ```
    #[track_caller]
    pub fn astype(&self, dtype: DType) -> Array {
        build("astype", [self], || Ok(with_weakness(cast(self, dtype)?, false)))
    }

    /// The same bits read as another type of the same width. Neither type may be `Bool`.
    #[track_caller]
    pub fn bitcast(&self, dtype: DType) -> Array {
        build("bitcast", [self], || {
            let from = self.dtype();
            if from.bytes() != dtype.bytes() || from == DType::Bool || dtype == DType::Bool {
                return Err(Problem::dtype(format!("the bits of {from} do not make a {dtype}")));
            }
            let result = match from == dtype {
                true => self.clone(),
                false => apply(Op::Scalar(ScalarOp::Bitcast(dtype)), &[self])?,
            };
            Ok(with_weakness(result, false))
        })
    }
}
