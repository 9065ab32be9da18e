//! The calls from compiled code to `raddle-factorise`.

use super::{derivatives, sides};
use crate::Array;
use crate::engine::complex::{as_pairs, from_pairs, stored_kind};
use crate::engine::external::{self, Derivatives, Differentiable};
use crate::engine::record::Problem;
use crate::ops::Checked;
use raddle_base::{DType, Outcome, Routine, Size};
use raddle_factorise::{Job, System, Task, Vectors};
use raddle_graph::Type;

#[derive(Debug)]
struct Call {
    task: Task,
    /// The columns of a system's right-hand side.
    width: usize,
    /// Which operands, and which results, are complex arrays that travel as pairs of reals.
    paired: [Vec<bool>; 2],
}

fn restore(x: &Array, paired: bool) -> Array {
    if paired { from_pairs(x.clone()) } else { x.clone() }
}

fn restore_all(arrays: &[Array], paired: &[bool]) -> Vec<Array> {
    arrays.iter().zip(paired).map(|(x, &paired)| restore(x, paired)).collect()
}

/// The type and the extents of each result for one matrix.
fn results_of(task: Task, width: usize) -> Vec<(DType, Vec<usize>)> {
    let Task { job, rows, columns, .. } = task;
    let (own, shorter) =
        (if task.complex { DType::Complex128 } else { DType::F64 }, rows.min(columns));
    let kept = |vectors, side| if vectors == Vectors::Complete { side } else { shorter };
    let mut results = match job {
        Job::Lu => vec![(own, vec![rows, rows]), (DType::I64, vec![rows])],
        Job::Solve { .. } => vec![(own, vec![rows, width])],
        Job::Determinant => vec![(own, vec![])],
        Job::LogDeterminant => vec![(own, vec![]), (DType::F64, vec![])],
        Job::Cofactors | Job::Cholesky | Job::PseudoInverse => vec![(own, vec![columns, rows])],
        Job::Qr(vectors) => {
            vec![(own, vec![rows, kept(vectors, rows)]), (own, vec![kept(vectors, rows), columns])]
        }
        Job::Eigh(_) => vec![(DType::F64, vec![rows]), (own, vec![rows, rows])],
        Job::Eig(_) => vec![(DType::Complex128, vec![rows]), (DType::Complex128, vec![rows, rows])],
        Job::Svd(vectors) => {
            let bases = [rows, columns].map(|side| (own, vec![side, kept(vectors, side)]));
            [(DType::F64, vec![shorter])].into_iter().chain(bases).collect()
        }
    };
    if let Job::Eigh(Vectors::None) | Job::Eig(Vectors::None) | Job::Svd(Vectors::None) = job {
        results.truncate(1);
    }
    results
}

/// Runs `job`, which has `N` results, on operands in double precision that have one batch.
pub fn run<const N: usize>(job: Job, operands: &[&Array]) -> Checked<[Array; N]> {
    operands.iter().try_for_each(|&x| x.clone().checked().map(drop))?;
    let (matrices, [rows, columns]) = (operands[0], sides(operands[0])?);
    let task = Task { job, complex: matrices.dtype().is_complex(), rows, columns };
    let width = if let Job::Solve { .. } = job { sides(operands[1])?[1] } else { 0 };
    let (batch, results) = (&matrices.shape()[..matrices.ndim() - 2], results_of(task, width));
    let paired: Vec<_> = results.iter().map(|result| result.0.is_complex()).collect();
    let kind = |(dtype, extents): (DType, Vec<usize>)| {
        let shape = batch.iter().cloned().chain(extents.into_iter().map(Size::from)).collect();
        stored_kind(&Type { dtype, shape })
    };
    let failure = match job {
        Job::Lu | Job::Solve { .. } => "the matrix is singular",
        Job::Cholesky => "the matrix is not positive definite",
        _ => "the iteration did not converge",
    };
    let given = operands.iter().map(|x| x.dtype().is_complex()).collect();
    let call = Call { task, width, paired: [given, paired.clone()] };
    let reals: Vec<_> = operands.iter().map(|x| as_pairs(x)).collect::<Checked<_>>()?;
    let (reals, kinds) =
        (reals.iter().collect::<Vec<_>>(), results.into_iter().map(kind).collect());
    let results = external::call(call, &reals, batch.len(), kinds, failure)?;
    Ok(std::array::from_fn(|at| restore(&results[at], paired[at])))
}

impl Routine for Call {
    fn run(&self, operands: &[&[u8]], results: &mut [&mut [u8]]) -> Outcome {
        self.task.run(operands, results).then_some(()).ok_or(None)
    }

    fn working_bytes(&self) -> usize {
        let Task { job, complex, rows, columns } = self.task;
        let cells = match job {
            Job::Solve { .. } => rows * (columns + 2 * self.width),
            Job::Lu | Job::Determinant | Job::LogDeterminant | Job::Cholesky => rows * columns,
            Job::Qr(Vectors::Complete) => rows * (rows + 2 * columns),
            Job::Svd(Vectors::Complete) => rows * rows + columns * columns + 6 * rows * columns,
            Job::Qr(_) | Job::Eigh(Vectors::None) | Job::Svd(Vectors::None) => 3 * rows * columns,
            _ => 8 * rows * columns,
        };
        cells.saturating_mul(if complex { 16 } else { 8 })
    }

    fn cycles(&self) -> f64 {
        let Task { job, complex, rows, columns } = self.task;
        let depth = match job {
            Job::Solve { .. } => self.width,
            Job::Eigh(_) | Job::Eig(_) | Job::Svd(_) | Job::PseudoInverse => 10 * rows.min(columns),
            _ => rows.min(columns),
        };
        500.0 + (rows * columns) as f64 * (depth as f64 + 8.0) * if complex { 1.0 } else { 0.25 }
    }

    fn contract(&self) -> (String, String) {
        let solution;
        let (name, results) = match self.task.job {
            Job::Lu => (
                "lu",
                "L, without its unit diagonal, and U in one matrix, and the row of A that each row of L U is",
            ),
            Job::Solve { system, adjoint } => {
                let given = match system {
                    System::Lower => "A counts as lower triangular",
                    System::Upper => "A counts as upper triangular",
                    System::Factored => "the last two operands are the results of `lu` for A",
                };
                solution = format!(
                    "X such that {} X is the second operand, where {given}",
                    if adjoint { "A^H" } else { "A" }
                );
                ("solve", &solution[..])
            }
            Job::Determinant => ("det", "the determinant"),
            Job::LogDeterminant => {
                ("slogdet", "the determinant's sign, and the logarithm of its magnitude")
            }
            Job::Cofactors => ("cofactors", "the determinant's derivative by each element"),
            Job::Cholesky => ("cholesky", "lower triangular L with A = L L^H"),
            Job::Qr(_) => ("qr", "Q, and R with a real diagonal"),
            Job::Eigh(_) => (
                "eigh",
                "the eigenvalues of Hermitian A in ascending order, and any vectors as columns",
            ),
            Job::Eig(_) => ("eig", "the eigenvalues, and any unit vectors as columns"),
            Job::Svd(_) => (
                "svd",
                "the singular values in descending order, and any U and V, with A = U S V^H",
            ),
            Job::PseudoInverse => (
                "pinv",
                "the pseudo-inverse; singular values up to the second operand times the greatest count as 0",
            ),
        };
        (name.into(), format!("For the matrix A that is the first operand, gives {results}."))
    }
}

impl Differentiable for Call {
    fn tangents(
        &self,
        operands: &[Array],
        results: &[Array],
        tangents: &[Option<Array>],
    ) -> Derivatives {
        let [given, found] = &self.paired;
        let tangent = |at: usize| Some(restore(tangents.get(at)?.as_ref()?, given[at]));
        let (operands, results) = (restore_all(operands, given), restore_all(results, found));
        let found = match (self.task.job, tangent(0)) {
            (Job::Solve { system, adjoint }, by_matrix) => {
                derivatives::solve(system, adjoint, &operands, &results[0], by_matrix, tangent(1))?
            }
            (job, Some(tangent)) => derivatives::of_matrix(job, &operands[0], &results, &tangent)?,
            (_, None) => Vec::new(),
        };
        (0..results.len()).map(|at| found.get(at).map(as_pairs).transpose()).collect()
    }

    /// As a map of reals, the transpose of a complex matrix is its adjoint.
    fn transpose(&self, operands: &[Array], _: &[bool], cotangents: &[Array]) -> Derivatives {
        let Job::Solve { system, adjoint } = self.task.job else {
            return Err(Problem::dtype("only a solution is linear, in its right-hand side"));
        };
        let sides = restore(&cotangents[0], self.task.complex);
        let operands = restore_all(operands, &self.paired[0]);
        let solved = derivatives::solve_again(system, !adjoint, &operands, sides)?;
        (0..operands.len()).map(|at| (at == 1).then(|| as_pairs(&solved)).transpose()).collect()
    }
}
