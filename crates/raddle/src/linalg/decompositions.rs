//! Matrices as products of simpler ones.

use super::routine::run;
use super::{Triangle, adjoint, inexact_type, narrow, order, widen};
use crate::engine::record::build;
use crate::ops::{Checked, build_several};
use crate::{Array, DType, Tree, eye, select};
use raddle_factorise::{Job, Vectors};

/// How many columns the orthonormal factors of an `m` by `n` matrix have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// The lesser of `m` and `n`.
    #[default]
    Reduced,
    /// As many as make them square.
    Complete,
}

impl Mode {
    fn vectors(self) -> Vectors {
        if self == Mode::Complete { Vectors::Complete } else { Vectors::Reduced }
    }
}

/// The factors of `x = q r`.
#[derive(Clone, Tree)]
pub struct Qr {
    /// Orthonormal columns.
    pub q: Array,
    /// An upper triangle with a real diagonal.
    pub r: Array,
}

/// The solutions of `x v = λ v`.
#[derive(Clone, Tree)]
pub struct Eigen {
    /// Each `λ`.
    pub values: Array,
    /// Each `v`, as a column of length 1.
    pub vectors: Array,
}

/// The factors of `x = u diag(s) vh`.
#[derive(Clone, Tree)]
pub struct Svd {
    /// Orthonormal columns.
    pub u: Array,
    /// The singular values, which are real and descend.
    pub s: Array,
    /// Orthonormal rows.
    pub vh: Array,
}

/// Runs `job` on `x`, and gives the results in its precision.
pub fn decompose<const N: usize>(job: Job, x: &Array) -> Checked<[Array; N]> {
    let dtype = inexact_type([x]);
    let mut results = run(job, &[&widen(x, dtype)?])?;
    for result in &mut results {
        *result = narrow(result, dtype)?;
    }
    Ok(results)
}

/// The Hermitian matrices that have the lower triangles of `x`. Making them here keeps derivatives
/// true to what is read.
fn hermitian(x: &Array) -> Checked {
    let (diagonal, below) = (eye(order(x)?, DType::Bool), x.tril(-1));
    select(diagonal, x.real(), &below + adjoint(&below)).checked()
}

/// The triangular `l` with `x = l lᴴ`, or `u` with `x = uᴴ u`. It reads only that triangle of `x`,
/// and fails unless `x` is positive definite.
#[track_caller]
pub fn cholesky(x: &Array, triangle: Triangle) -> Array {
    build("cholesky", [x], || {
        order(x)?;
        let turn = |x: &Array| if triangle == Triangle::Upper { adjoint(x) } else { x.clone() };
        decompose(Job::Cholesky, &hermitian(&turn(x))?).map(|[factor]| turn(&factor))
    })
}

/// The QR decomposition. It has a derivative where the diagonal of `r` has no zero.
#[track_caller]
pub fn qr(x: &Array, mode: Mode) -> Qr {
    let [q, r] = build_several("qr", [x], || decompose(Job::Qr(mode.vectors()), x));
    Qr { q, r }
}

/// The real eigenvalues, in ascending order, and the orthonormal eigenvectors of a Hermitian matrix.
/// It reads only the lower triangle.
#[track_caller]
pub fn eigh(x: &Array) -> Eigen {
    let [values, vectors] =
        build_several("eigh", [x], || decompose(Job::Eigh(Vectors::Reduced), &hermitian(x)?));
    Eigen { values, vectors }
}

/// The values of [`eigh`], for less work.
#[track_caller]
pub fn eigvalsh(x: &Array) -> Array {
    build("eigvalsh", [x], || decompose(Job::Eigh(Vectors::None), &hermitian(x)?).map(|[x]| x))
}

/// The eigenvalues, in no particular order, and the eigenvectors of a square matrix. Both are
/// complex.
#[track_caller]
pub fn eig(x: &Array) -> Eigen {
    let [values, vectors] = build_several("eig", [x], || {
        order(x).and_then(|_| decompose(Job::Eig(Vectors::Reduced), x))
    });
    Eigen { values, vectors }
}

/// The values of [`eig`], for less work.
#[track_caller]
pub fn eigvals(x: &Array) -> Array {
    build("eigvals", [x], || {
        order(x).and_then(|_| decompose(Job::Eig(Vectors::None), x)).map(|[x]| x)
    })
}

/// The singular value decomposition.
#[track_caller]
pub fn svd(x: &Array, mode: Mode) -> Svd {
    let [u, s, vh] = build_several("svd", [x], || {
        decompose(Job::Svd(mode.vectors()), x).map(|[s, u, v]| [u, s, adjoint(&v)])
    });
    Svd { u, s, vh }
}

/// The singular values of [`svd`], for less work.
#[track_caller]
pub fn svdvals(x: &Array) -> Array {
    build("svdvals", [x], || decompose(Job::Svd(Vectors::None), x).map(|[values]| values))
}
