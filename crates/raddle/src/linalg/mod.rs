//! Linear algebra: the Array API standard's `linalg` extension, and a little of NumPy's.
//!
//! Each function takes the matrices in the last two axes, and the axes before them are a batch,
//! which broadcasts. Factorisations work in double precision and round once to their operands'
//! type; integers give `f64`. A matrix that is not finite gives NaN. Under `jit` the batch may have
//! run-time extents, and the matrices may not.
//!
//! ```
//! use raddle::{Array, grad, linalg};
//!
//! let a = Array::from_slice(&[2.0, 1.0, 0.0, 4.0], [2, 2]);
//! let b = Array::from_slice(&[4.0, 8.0], [2]);
//! assert_eq!(linalg::solve(&a, &b).to_vec::<f64>()?, [1.0, 2.0]);
//! assert_eq!(grad(linalg::det)(&a).to_vec::<f64>()?, [4.0, 0.0, -1.0, 2.0]);
//! # Ok::<(), raddle::Error>(())
//! ```
//!
//! # Derivatives
//!
//! All have derivatives in both modes and of any order, where those exist. Eigenvectors and singular
//! vectors are fixed only up to a phase, or up to a rotation where values repeat or where a basis is
//! completed. Their derivatives serve functions that do not depend on that choice, and leave out the
//! coupling between vectors whose values are equal.

mod decompositions;
mod derivatives;
mod norms;
mod products;
mod routine;
mod systems;

pub use decompositions::{Eigen, Mode, Qr, Svd};
pub use decompositions::{cholesky, eig, eigh, eigvals, eigvalsh, qr, svd, svdvals};
pub use norms::{Norm, matrix_norm, matrix_rank, norm, vector_norm};
pub use products::{cross, diagonal, matmul, matrix_power, matrix_transpose};
pub use products::{outer, tensordot, trace, vecdot};
pub use systems::{LeastSquares, det, inv, lstsq, pinv, slogdet, solve, solve_triangular};

use crate::engine::record::Problem;
use crate::ops::Checked;
use crate::ops::promote::{cast, inexact_type};
use crate::ops::shapes::require_matrices;
use crate::{Array, DType};

/// Which half of a matrix is read or given. Both include the diagonal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Triangle {
    /// The half below the diagonal.
    #[default]
    Lower,
    /// The half above the diagonal.
    Upper,
}

/// `x` in the double precision that goes with `dtype`.
fn widen(x: &Array, dtype: DType) -> Checked {
    cast(x, dtype.promote(DType::F64))
}

/// `x`, a real or complex result, in the precision of `dtype`.
fn narrow(x: &Array, dtype: DType) -> Checked {
    cast(x, if x.dtype().is_complex() { dtype.to_complex() } else { dtype.real_part() })
}

/// The rows and columns of each matrix in `x`, which must be known.
fn sides(x: &Array) -> Checked<[usize; 2]> {
    match require_matrices(x)?.map(|extent| extent.known()) {
        [Some(rows), Some(columns)] => Ok([rows as usize, columns as usize]),
        _ => Err(Problem::shape(format!("the matrices of {:?} have run-time extents", x.shape()))),
    }
}

/// The side of each square matrix in `x`.
fn order(x: &Array) -> Checked<usize> {
    match sides(x)? {
        [rows, columns] if rows == columns => Ok(rows),
        _ => Err(Problem::shape(format!("the matrices of {:?} are not square", x.shape()))),
    }
}

/// The conjugate transpose of each matrix.
fn adjoint(x: &Array) -> Array {
    x.mt().conj()
}
