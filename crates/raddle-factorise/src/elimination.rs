//! What comes of triangular factors: systems, determinants and Cholesky's factor.

use crate::matrix::{Number, cells, identity, read, tabulate, weighted_product};
use crate::matrix::{write, write_all, write_with};
use crate::orthogonal::Singular;
use crate::{System, Vectors};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place_with_conj as solve_lower,
    solve_unit_lower_triangular_in_place_with_conj as solve_unit_lower,
    solve_unit_upper_triangular_in_place_with_conj as solve_unit_upper,
    solve_upper_triangular_in_place_with_conj as solve_upper,
};
use faer::perm::swap_rows_idx;
use faer::{Conj, Mat, Par, Side, c64};

/// Gives a fresh copy of a matrix.
type Copies<'a, T> = &'a dyn Fn() -> Mat<T>;

/// `L` and `U` in one matrix. Row `i` of their product is row `order[i]` of the original.
struct Lu<T> {
    factors: Mat<T>,
    order: Vec<usize>,
}

fn diagonal<T: Number>(matrix: &Mat<T>) -> impl Iterator<Item = T> {
    (0..matrix.nrows()).map(|at| matrix[(at, at)])
}

fn has_zero_pivot<T: Number>(matrix: &Mat<T>) -> bool {
    diagonal(matrix).any(|pivot| pivot.magnitude() == 0.0)
}

/// `faer` multiplies by each pivot's reciprocal, and a subnormal's overflows.
fn has_subnormal_pivot<T: Number>(matrix: &Mat<T>) -> bool {
    diagonal(matrix).any(|pivot| pivot.magnitude().is_subnormal())
}

/// Solves in place with one triangle of `matrix`, or with its adjoint.
fn solve_triangle<T: Number>(matrix: &Mat<T>, is_upper: bool, adjoint: bool, x: &mut Mat<T>) {
    // Scaling an equation by this power of two rounds nothing, and makes its pivot normal.
    let scaled = has_subnormal_pivot(matrix).then(|| {
        let scale =
            |at| if matrix[(at, at)].magnitude().is_subnormal() { 2f64.powi(53) } else { 1.0 };
        *x = tabulate(x.nrows(), x.ncols(), &|row, column| x[(row, column)].times(scale(row)));
        tabulate(x.nrows(), x.nrows(), &|row, column| {
            matrix[(row, column)].times(scale(if adjoint { column } else { row }))
        })
    });
    let matrix = scaled.as_ref().unwrap_or(matrix);
    let (matrix, conjugate) =
        if adjoint { (matrix.transpose(), Conj::Yes) } else { (matrix.as_ref(), Conj::No) };
    match is_upper == adjoint {
        true => solve_lower(matrix, conjugate, x.as_mut(), Par::Seq),
        false => solve_upper(matrix, conjugate, x.as_mut(), Par::Seq),
    }
}

impl<T: Number> Lu<T> {
    /// The factors and the sign of the permutation, unless the matrix is singular.
    fn new(matrix: Copies<T>) -> Option<(Lu<T>, f64)> {
        let mut factors = matrix();
        let size = factors.nrows();
        let (mut order, mut inverse) = (vec![0usize; size], vec![0usize; size]);
        let scratch = lu_in_place_scratch::<usize, T>(size, size, Par::Seq, Default::default());
        let mut scratch = MemBuffer::new(scratch);
        let stack = MemStack::new(&mut scratch);
        let (info, _) = lu_in_place(
            factors.as_mut(),
            &mut order,
            &mut inverse,
            Par::Seq,
            stack,
            Default::default(),
        );
        if has_subnormal_pivot(&factors) {
            drop(factors);
            return Lu::by_division(matrix());
        }
        let sign = if info.transposition_count % 2 == 0 { 1.0 } else { -1.0 };
        (!has_zero_pivot(&factors)).then_some((Lu { factors, order }, sign))
    }

    fn by_division(mut factors: Mat<T>) -> Option<(Lu<T>, f64)> {
        let size = factors.nrows();
        let (mut order, mut sign) = (Vec::from_iter(0..size), 1.0);
        for step in 0..size {
            let magnitude = |row: &usize| factors[(*row, step)].magnitude();
            let best = (step..size).rev().max_by(|x, y| magnitude(x).total_cmp(&magnitude(y)));
            let best = best.filter(|best| magnitude(best) != 0.0)?;
            if best != step {
                swap_rows_idx(factors.as_mut(), best, step);
                order.swap(best, step);
                sign = -sign;
            }
            let pivot = factors[(step, step)];
            for row in step + 1..size {
                let share = factors[(row, step)].widen() / pivot.magnitude() * pivot.phase().conj();
                factors[(row, step)] = T::narrow(share);
            }
            for column in step + 1..size {
                for row in step + 1..size {
                    let taken = factors[(row, step)] * factors[(step, column)];
                    factors[(row, column)] -= taken;
                }
            }
        }
        Some((Lu { factors, order }, sign))
    }

    fn solve(&self, sides: &Mat<T>, adjoint: bool) -> Mat<T> {
        let (rows, columns) = sides.shape();
        if !adjoint {
            let mut x = tabulate(rows, columns, &|row, column| sides[(self.order[row], column)]);
            solve_unit_lower(self.factors.as_ref(), Conj::No, x.as_mut(), Par::Seq);
            solve_triangle(&self.factors, true, false, &mut x);
            return x;
        }
        let (mut x, mut inverse) = (sides.clone(), vec![0; rows]);
        solve_triangle(&self.factors, true, true, &mut x);
        solve_unit_upper(self.factors.transpose(), Conj::Yes, x.as_mut(), Par::Seq);
        self.order.iter().enumerate().for_each(|(row, &original)| inverse[original] = row);
        tabulate(rows, columns, &|row, column| x[(inverse[row], column)])
    }

    /// The sign of the product of the pivots, and the logarithm of its magnitude.
    fn log_product(&self) -> (c64, f64) {
        let pivots = || diagonal(&self.factors);
        (pivots().map(T::phase).product(), pivots().map(|x| x.magnitude().ln()).sum())
    }

    /// The product of the pivots. Logarithms round more, so they serve only where it leaves the range.
    fn product(&self) -> c64 {
        let product: c64 = diagonal(&self.factors).map(T::widen).product();
        if product.norm().is_normal() {
            return product;
        }
        let (sign, logarithm) = self.log_product();
        sign * logarithm.exp()
    }
}

fn determinant_of<T: Number>(matrix: Copies<T>) -> c64 {
    Lu::new(matrix).map_or(c64::ZERO, |(lu, sign)| lu.product() * sign)
}

pub fn lu<T: Number>(matrix: Copies<T>, results: &mut [&mut [u8]]) -> Option<()> {
    let (lu, _) = Lu::new(matrix)?;
    write(results[0], &lu.factors);
    write_all(results[1], lu.order.iter().map(|&row| row as i64));
    Some(())
}

pub fn solve<T: Number>(
    size: usize,
    system: System,
    adjoint: bool,
    operands: &[&[u8]],
    result: &mut [u8],
) -> Option<()> {
    let columns = (result.len() / size_of::<T>()).checked_div(size).unwrap_or(0);
    let mut x = read::<T>(operands[1], size, columns);
    if system == System::Factored {
        let order = cells::<i64>(operands[3]).map(|row| row as usize).collect();
        x = Lu { factors: read(operands[2], size, size), order }.solve(&x, adjoint);
    } else {
        let matrix = Some(read::<T>(operands[0], size, size)).filter(|x| !has_zero_pivot(x))?;
        solve_triangle(&matrix, system == System::Upper, adjoint, &mut x);
    }
    write(result, &x);
    Some(())
}

pub fn determinant<T: Number>(matrix: Copies<T>, results: &mut [&mut [u8]]) -> Option<()> {
    write_all(results[0], [T::narrow(determinant_of(matrix))]);
    Some(())
}

pub fn log_determinant<T: Number>(matrix: Copies<T>, results: &mut [&mut [u8]]) -> Option<()> {
    let (sign, logarithm) = Lu::new(matrix).map_or((c64::ZERO, f64::NEG_INFINITY), |(lu, sign)| {
        let (phase, logarithm) = lu.log_product();
        (phase * sign, logarithm)
    });
    write_all(results[0], [T::narrow(sign)]);
    write_all(results[1], [logarithm]);
    Some(())
}

pub fn cofactors<T: Number>(
    size: usize,
    matrix: Copies<T>,
    results: &mut [&mut [u8]],
) -> Option<()> {
    let (factor, adjugate) = match Lu::new(matrix) {
        Some((lu, sign)) if lu.product().norm().is_normal() => {
            (lu.product() * sign, lu.solve(&identity(size), false))
        }
        // With no inverse to scale, each singular value gives way to the product of the others.
        _ => {
            let Singular { values, left, right } = Singular::new(matrix(), Vectors::Reduced)?;
            let others = |at: usize| values[..at].iter().chain(&values[at + 1..]).product();
            let adjugate =
                weighted_product(&right, &(0..size).map(others).collect::<Vec<_>>(), &left);
            (determinant_of(&|| left.clone()) * determinant_of(&|| right.clone()).conj(), adjugate)
        }
    };
    write_with(results[0], size, &|row, column| {
        T::narrow(adjugate[(column, row)].widen() * factor)
    });
    Some(())
}

pub fn cholesky<T: Number>(matrix: Mat<T>, results: &mut [&mut [u8]]) -> Option<()> {
    let factor = faer::linalg::solvers::Llt::new(matrix.as_ref(), Side::Lower).ok()?;
    write_with(results[0], matrix.nrows(), &|row, column| factor.L()[(row, column)]);
    Some(())
}
