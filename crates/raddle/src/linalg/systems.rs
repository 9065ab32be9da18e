//! Linear systems, inverses and determinants.

use super::decompositions::decompose;
use super::norms::{rank_of, squared, tolerance};
use super::routine::run;
use super::{Triangle, inexact_type, narrow, order, sides, svdvals, widen};
use crate::engine::record::build;
use crate::ops::shapes::{agree, broadcast, common_shape, require_matrices};
use crate::ops::{Checked, build_several};
use crate::{Array, Size, Tree, eye};
use raddle_base::Shape;
use raddle_factorise::{Job, System};

/// What [`lstsq`] finds.
#[derive(Clone, Tree)]
pub struct LeastSquares {
    /// The shortest `x` that brings `a x` nearest to `b`.
    pub solution: Array,
    /// The squared length of each column of `a x - b`.
    pub residuals: Array,
    /// The `i64` rank of `a`.
    pub rank: Array,
    /// The singular values of `a`.
    pub singular_values: Array,
}

/// `operands` with one batch. Each comes with the number of its axes that are not of the batch.
fn with_one_batch(operands: &[(&Array, usize)]) -> Checked<Vec<Array>> {
    let parts = || operands.iter().map(|(x, own)| (x, x.shape().split_at(x.ndim() - own)));
    let batch = parts().try_fold(Shape::new(), |all, (_, (batch, _))| common_shape(&all, batch))?;
    parts().map(|(x, (_, own))| broadcast(x, &[&batch[..], own].concat())).collect()
}

/// The right-hand sides `b` of the matrices `a` as matrices. A vector is one column.
fn as_columns(a: &Array, b: &Array) -> Checked {
    let b = if b.ndim() == 1 { b.expand_dims(1).checked()? } else { b.clone() };
    let template =
        || format!("the matrices {:?} have {{0}} rows, and the right side {{1}}", a.shape());
    let rows = agree(require_matrices(a)?[0], require_matrices(&b)?[0], template)?;
    let mut shape = Shape::from(b.shape());
    shape[b.ndim() - 2] = rows;
    broadcast(&b, &shape)
}

fn solve_system(system: System, a: &Array, b: &Array) -> Checked {
    let (size, dtype) = (order(a)?, inexact_type([a, b]));
    let (a, columns) = (widen(a, dtype)?, widen(&as_columns(a, b)?, dtype)?);
    // A matrix is factored once, however many right-hand sides it meets.
    let factors = match system {
        System::Factored => run::<2>(Job::Lu, &[&a.stop_gradient()])?.to_vec(),
        System::Lower | System::Upper => Vec::new(),
    };
    let solve = |columns: Array| {
        let columns = columns.checked()?;
        let operands: Vec<_> =
            [&a, &columns].into_iter().chain(&factors).zip([2, 2, 2, 1]).collect();
        let operands = with_one_batch(&operands)?;
        run(Job::Solve { system, adjoint: false }, &operands.iter().collect::<Vec<_>>())
    };
    let solution = if a.ndim() == 2 && columns.shape().iter().all(|x| x.known().is_some()) {
        // With one matrix the whole batch is more columns, and the matrix need not be copied.
        let columns = columns.move_axis(-2, 0).checked()?;
        let [solution] = solve(columns.reshape((size, Size::product(&columns.shape()[1..]))))?;
        solution.reshape(columns.shape()).move_axis(0, -2)
    } else {
        solve(columns).map(|[solution]| solution)?
    };
    narrow(&if b.ndim() == 1 { solution.squeeze(-1) } else { solution }, dtype)
}

/// The `x` with `a x = b`. A `b` with one axis is a vector, and any other holds matrices. A singular
/// `a` is an error.
#[track_caller]
pub fn solve(a: &Array, b: &Array) -> Array {
    build("solve", [a, b], || solve_system(System::Factored, a, b))
}

/// As [`solve`], with zeros for all of `a` but one triangle.
#[track_caller]
pub fn solve_triangular(a: &Array, b: &Array, triangle: Triangle) -> Array {
    build("solve_triangular", [a, b], || match triangle {
        Triangle::Lower => solve_system(System::Lower, &a.tril(0).checked()?, b),
        Triangle::Upper => solve_system(System::Upper, &a.triu(0).checked()?, b),
    })
}

/// The inverse. A singular matrix is an error.
#[track_caller]
pub fn inv(x: &Array) -> Array {
    build("inv", [x], || solve_system(System::Factored, x, &eye(order(x)?, x.dtype()).checked()?))
}

/// The determinant. A singular matrix has a first derivative too.
#[track_caller]
pub fn det(x: &Array) -> Array {
    build("det", [x], || order(x).and_then(|_| decompose(Job::Determinant, x)).map(|[x]| x))
}

/// The determinant's sign, and the logarithm of its magnitude. A singular matrix gives 0 and -∞.
#[track_caller]
pub fn slogdet(x: &Array) -> (Array, Array) {
    build_several::<2>("slogdet", [x], || order(x).and_then(|_| decompose(Job::LogDeterminant, x)))
        .into()
}

/// The Moore-Penrose inverse. Singular values count as zero as in [`matrix_rank`](super::matrix_rank).
#[track_caller]
pub fn pinv(x: &Array, relative_tolerance: Option<&Array>) -> Array {
    build("pinv", [x].into_iter().chain(relative_tolerance), || {
        let (dtype, tolerance) = (inexact_type([x]), tolerance(x, relative_tolerance)?);
        let operands = with_one_batch(&[(&widen(x, dtype)?, 2), (&tolerance, 0)])?;
        let [inverse] = run(Job::PseudoInverse, &[&operands[0], &operands[1]])?;
        narrow(&inverse, dtype)
    })
}

/// The least-squares solution of `a x = b`, for `a` of any shape and rank. `b` is as in [`solve`], and
/// the tolerance as in [`pinv`].
#[track_caller]
pub fn lstsq(a: &Array, b: &Array, relative_tolerance: Option<&Array>) -> LeastSquares {
    let operands = [a, b].into_iter().chain(relative_tolerance);
    let [solution, residuals, rank, singular_values] = build_several("lstsq", operands, || {
        sides(a)?;
        let (dtype, tolerance) = (inexact_type([a, b]), tolerance(a, relative_tolerance)?);
        let (a, columns) = (widen(a, dtype)?, widen(&as_columns(a, b)?, dtype)?);
        let solution = pinv(&a, Some(&tolerance)).matmul(&columns).checked()?;
        let residuals = squared(&(a.matmul(&solution) - columns)).sum(-2);
        let solution = if b.ndim() == 1 { solution.squeeze(-1) } else { solution };
        let values = svdvals(&a).checked()?;
        let rank = rank_of(&values, &tolerance);
        Ok([narrow(&solution, dtype)?, narrow(&residuals, dtype)?, rank, narrow(&values, dtype)?])
    });
    LeastSquares { solution, residuals, rank, singular_values }
}
