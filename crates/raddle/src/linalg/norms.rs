//! The sizes of vectors and matrices.

use super::{inexact_type, sides, svdvals, widen};
use crate::engine::record::{Problem, build};
use crate::ops::Checked;
use crate::ops::promote::cast;
use crate::ops::reduce::{over, reduce};
use crate::ops::shapes::arrange;
use crate::{Array, AxisList, Combiner, DType, Ellipsis, IntoAxes, bf16, f16, select};
use raddle_graph::Axes;

/// A kind of norm. A number converts to an `Order`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norm {
    /// The root of the sum of the squared magnitudes of all the elements.
    Frobenius,
    /// The sum of a matrix's singular values.
    Nuclear,
    /// For vectors, see [`vector_norm`]. For matrices, 1, 2 and ∞ give the greatest sum of a column's
    /// magnitudes, singular value and sum of a row's magnitudes; their negatives give the least.
    Order(f64),
}

impl<T: Into<f64>> From<T> for Norm {
    fn from(order: T) -> Norm {
        Norm::Order(order.into())
    }
}

/// The squared magnitudes, which unlike `abs` are smooth at 0.
pub fn squared(x: &Array) -> Array {
    if x.dtype().is_complex() { x.real().square() + x.imag().square() } else { x.square() }
}

fn of_vectors(x: &Array, axes: Axes, order: f64) -> Checked {
    let (x, dtype) = (cast(x, inexact_type([x]))?, inexact_type([x]).real_part());
    let sum = |x: &Array| reduce(x, axes, Combiner::Add);
    let work = cast(&x, x.dtype().accumulator())?;
    let result = match order {
        0.0 => sum(&cast(&x.not_equal(0), DType::I64)?)?,
        1.0 => sum(&work.abs())?,
        2.0 => sum(&squared(&work))?.sqrt(),
        // No cells have the greatest magnitude 0.
        f64::INFINITY => {
            let greatest = reduce(&x.abs(), axes, Combiner::Maximum)?;
            select(greatest.less(0), 0, &greatest)
        }
        f64::NEG_INFINITY => reduce(&x.abs(), axes, Combiner::Minimum)?,
        _ => sum(&work.abs().pow(order))?.pow(order.recip()),
    };
    cast(&result, dtype)
}

/// The norm of the matrices in the last two axes.
fn of_matrices(x: &Array, norm: Norm) -> Checked {
    let last = |x: &Array, count: usize| (x.ndim() - count..x.ndim()).collect::<Axes>();
    let (lines, order) = match norm {
        Norm::Frobenius => return of_vectors(x, last(x, 2), 2.0),
        Norm::Nuclear => return Ok(svdvals(x).sum(-1)),
        Norm::Order(order @ (2.0 | -2.0)) => (svdvals(x), order),
        Norm::Order(order @ (1.0 | -1.0)) => (vector_norm(x, -2, 1), order),
        Norm::Order(order) if order.is_infinite() => (vector_norm(x, -1, 1), order),
        Norm::Order(order) => {
            return Err(Problem::value(format!("matrices have no norm of order {order}")));
        }
    };
    let lines = lines.checked()?;
    of_vectors(&lines, last(&lines, 1), f64::INFINITY.copysign(order))
}

/// `(Σ |x|^order)^(1 / order)` over `axes`. Order 0 counts the elements that are not zero, and ±∞
/// give the greatest and the least magnitude.
#[track_caller]
pub fn vector_norm(x: &Array, axes: impl IntoAxes, order: impl Into<f64>) -> Array {
    build("vector_norm", [x], || over(x, axes, |axes| of_vectors(x, axes, order.into())))
}

/// A norm of each matrix. With `keep`, its two axes stay, with extent 1.
#[track_caller]
pub fn matrix_norm(x: &Array, kind: impl Into<Norm>, keep: bool) -> Array {
    let axes = AxisList { axes: Some(vec![-2, -1]), keep };
    build("matrix_norm", [x], || Ok(norm(x, axes, kind)))
}

/// NumPy's `norm`: of vectors along one axis, or of matrices along two, the rows' first.
/// [`Norm::Frobenius`] takes any number of axes.
///
/// ```
/// use raddle::linalg::{Norm, norm};
///
/// let x = raddle::Array::from_slice(&[3.0, 0.0, -4.0, 0.0], [2, 2]);
/// assert_eq!(norm(&x, .., Norm::Frobenius).item::<f64>()?, 5.0);
/// assert_eq!(norm(&x, 0, 1).to_vec::<f64>()?, [7.0, 0.0]);
/// # Ok::<(), raddle::Error>(())
/// ```
#[track_caller]
pub fn norm(x: &Array, axes: impl IntoAxes, kind: impl Into<Norm>) -> Array {
    let (list, kind) = (axes.into_axes(), kind.into());
    build("norm", [x], || {
        let named = list.ordered(x.ndim())?;
        over(x, list, |axes| match (kind, named.len()) {
            (Norm::Frobenius, _) => of_vectors(x, axes, 2.0),
            (Norm::Order(order), 1) => of_vectors(x, axes, order),
            (_, 2) => of_matrices(
                &arrange(x, &axes.others(x.ndim()).chain(named).collect::<Vec<_>>())?,
                kind,
            ),
            (_, count) => Err(Problem::shape(format!("{kind:?} is no norm over {count} axes"))),
        })
    })
}

/// The `f64` fraction of the greatest singular value of `x` up to which the others count as zero.
pub fn tolerance(x: &Array, given: Option<&Array>) -> Checked {
    let [rows, columns] = sides(x)?;
    let epsilon = match inexact_type([x]).real_part() {
        DType::F16 => f16::EPSILON.into(),
        DType::BF16 => bf16::EPSILON.into(),
        DType::F32 => f32::EPSILON.into(),
        _ => f64::EPSILON,
    };
    cast(given.unwrap_or(&(epsilon * rows.max(columns) as f64).into()), DType::F64)
}

/// How many of the descending singular `values` do not count as zero.
pub fn rank_of(values: &Array, tolerance: &Array) -> Array {
    values.greater(values.get((Ellipsis, ..1)) * tolerance.expand_dims(-1)).sum(-1)
}

/// The `i64` number of singular values above `relative_tolerance` times the greatest. The tolerance
/// broadcasts against the batch; by default it is the type's epsilon times the longer side.
#[track_caller]
pub fn matrix_rank(x: &Array, relative_tolerance: Option<&Array>) -> Array {
    build("matrix_rank", [x].into_iter().chain(relative_tolerance), || {
        let tolerance = tolerance(x, relative_tolerance)?;
        Ok(rank_of(&svdvals(&widen(x, inexact_type([x]))?), &tolerance))
    })
}
