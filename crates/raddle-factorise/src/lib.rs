//! Dense factorisations of one matrix, by `faer`, from bytes to bytes.
//!
//! `faer`'s generics are slow to compile. Nothing public here is generic and nothing here depends on
//! the rest of raddle, so they are compiled once, for `f64` and its complex numbers only.

mod elimination;
mod matrix;
mod orthogonal;

use faer::c64;
use matrix::{Number, read};

/// Which vectors a decomposition gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vectors {
    /// None.
    None,
    /// As many as the matrix's shorter side.
    Reduced,
    /// A basis of the whole space.
    Complete,
}

/// How the matrix of a system is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    /// As a lower triangle.
    Lower,
    /// As an upper triangle.
    Upper,
    /// By two more operands, the results of [`Job::Lu`].
    Factored,
}

/// What to compute from the matrix `A`, which is the first operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    /// `L` and `U` in one matrix, and the `i64` row of `A` that each row of `L U` is. Fails if `A`
    /// is singular.
    Lu,
    /// `X` such that `A X` is the second operand, or `Aᴴ X` is. Fails if `A` is singular.
    Solve {
        /// How `A` is given.
        system: System,
        /// Whether to solve with `Aᴴ`.
        adjoint: bool,
    },
    /// The determinant.
    Determinant,
    /// The determinant's sign, and the real logarithm of its magnitude.
    LogDeterminant,
    /// The determinant's derivative by each element.
    Cofactors,
    /// Lower `L` with `A = L Lᴴ`. Fails unless `A` is positive definite.
    Cholesky,
    /// `Q`, and `R` with a real diagonal.
    Qr(Vectors),
    /// The real eigenvalues of a Hermitian `A` in ascending order, and the vectors as columns.
    Eigh(Vectors),
    /// The complex eigenvalues, and the complex unit vectors as columns.
    Eig(Vectors),
    /// The real singular values in descending order, `U` and `V`.
    Svd(Vectors),
    /// The pseudo-inverse. Singular values count as zero up to the real second operand times the
    /// greatest.
    PseudoInverse,
}

/// A job on matrices of one shape and type.
#[derive(Clone, Copy, Debug)]
pub struct Task {
    /// What to compute.
    pub job: Job,
    /// Whether an element is two `f64`s, and not one.
    pub complex: bool,
    /// The rows of `A`.
    pub rows: usize,
    /// The columns of `A`.
    pub columns: usize,
}

impl Task {
    /// Fills `results` from `operands`, all row-major, and says whether it could. An `A` that is not
    /// finite gives NaN, and an iteration that does not converge fails.
    ///
    /// # Panics
    /// If the operands and results are not those of the job.
    #[inline(never)]
    pub fn run(&self, operands: &[&[u8]], results: &mut [&mut [u8]]) -> bool {
        match self.complex {
            true => self.run_as::<c64>(operands, results).is_some(),
            false => self.run_as::<f64>(operands, results).is_some(),
        }
    }

    fn run_as<T: Number>(&self, operands: &[&[u8]], results: &mut [&mut [u8]]) -> Option<()> {
        if let Job::Solve { system, adjoint } = self.job {
            return elimination::solve::<T>(self.rows, system, adjoint, operands, results[0]);
        }
        if !matrix::cells::<f64>(operands[0]).all(f64::is_finite) {
            let floats = if self.job == Job::Lu { &mut results[..1] } else { results };
            floats
                .iter_mut()
                .for_each(|bytes| matrix::write_all(bytes, std::iter::repeat(f64::NAN)));
            return Some(());
        }
        let matrix = &|| read::<T>(operands[0], self.rows, self.columns);
        match self.job {
            Job::Solve { .. } => unreachable!("a system is solved above"),
            Job::Lu => elimination::lu(matrix, results),
            Job::Determinant => elimination::determinant(matrix, results),
            Job::LogDeterminant => elimination::log_determinant(matrix, results),
            Job::Cofactors => elimination::cofactors(self.rows, matrix, results),
            Job::Cholesky => elimination::cholesky(matrix(), results),
            Job::Qr(vectors) => orthogonal::qr(matrix(), vectors, results),
            Job::Eigh(vectors) => orthogonal::eigh(matrix(), vectors, results),
            Job::Eig(vectors) => orthogonal::eig(matrix(), vectors, results),
            Job::Svd(vectors) => orthogonal::svd(matrix(), vectors, results),
            Job::PseudoInverse => {
                orthogonal::pseudo_inverse(matrix(), matrix::cells(operands[1]).next()?, results)
            }
        }
    }
}
