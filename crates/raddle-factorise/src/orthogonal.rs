//! What comes of reflections and rotations: QR, eigenvalues and singular values.
//!
//! Without its `rayon` feature, the solvers of `faer` that take no `Par` use `Par::Seq`.

use crate::Vectors;
use crate::matrix::{Number, identity, normalise, tabulate, weighted_product};
use crate::matrix::{write, write_all, write_with};
use faer::linalg::solvers::{Qr, SelfAdjointEigen, Svd};
use faer::{Mat, MatRef, Side, c64};

fn owned<T: Number>(matrix: MatRef<T>) -> Mat<T> {
    tabulate(matrix.nrows(), matrix.ncols(), &|row, column| matrix[(row, column)])
}

/// A singular value decomposition.
pub struct Singular<T> {
    pub values: Vec<f64>,
    pub left: Mat<T>,
    pub right: Mat<T>,
}

impl<T: Number> Singular<T> {
    pub fn new(mut matrix: Mat<T>, vectors: Vectors) -> Option<Singular<T>> {
        let ((rows, columns), scale) = (matrix.shape(), normalise(&mut matrix));
        let basis =
            |size| if vectors == Vectors::Complete { identity(size) } else { Mat::zeros(size, 0) };
        let (values, left, right) = if rows == 0 || columns == 0 {
            (Vec::new(), basis(rows), basis(columns))
        } else if vectors == Vectors::None {
            (matrix.singular_values().ok()?, basis(rows), basis(columns))
        } else {
            let decompose = if vectors == Vectors::Complete { Svd::new } else { Svd::new_thin };
            let svd = decompose(matrix.as_ref()).ok()?;
            let values = svd.S().column_vector().iter().map(|x: &T| x.widen().re).collect();
            (values, owned(svd.U()), owned(svd.V()))
        };
        Some(Singular { values: values.into_iter().map(|x: f64| x * scale).collect(), left, right })
    }
}

pub fn svd<T: Number>(matrix: Mat<T>, vectors: Vectors, results: &mut [&mut [u8]]) -> Option<()> {
    let Singular { values, left, right } = Singular::new(matrix, vectors)?;
    write_all(results[0], values);
    results[1..].iter_mut().zip([left, right]).for_each(|(bytes, basis)| write(bytes, &basis));
    Some(())
}

pub fn pseudo_inverse<T: Number>(
    matrix: Mat<T>,
    tolerance: f64,
    results: &mut [&mut [u8]],
) -> Option<()> {
    let Singular { values, left, right } = Singular::new(matrix, Vectors::Reduced)?;
    let invert =
        |&value: &f64| if value > tolerance.max(0.0) * values[0] { value.recip() } else { 0.0 };
    write(
        results[0],
        &weighted_product(&right, &values.iter().map(invert).collect::<Vec<_>>(), &left),
    );
    Some(())
}

pub fn qr<T: Number>(
    mut matrix: Mat<T>,
    vectors: Vectors,
    results: &mut [&mut [u8]],
) -> Option<()> {
    let ((rows, columns), scale) = (matrix.shape(), normalise(&mut matrix));
    let shorter = rows.min(columns);
    if shorter == 0 {
        write(results[0], &identity::<T>(if vectors == Vectors::Complete { rows } else { 0 }));
        return Some(());
    }
    let qr = Qr::new(matrix.as_ref());
    let q = if vectors == Vectors::Complete { qr.compute_Q() } else { qr.compute_thin_Q() };
    let r = qr.R();
    // A real diagonal makes the factors vary smoothly with the matrix. Real ones keep their signs.
    let phase = |at| if T::IS_REAL || at >= shorter { c64::ONE } else { r[(at, at)].phase() };
    let phases: Vec<_> = (0..q.ncols()).map(phase).collect();
    write_with(results[0], q.ncols(), &|row, at| T::narrow(q[(row, at)].widen() * phases[at]));
    write_with(results[1], columns, &|at, column| {
        let cell =
            if at <= column { r[(at, column)].widen() * phases[at].conj() } else { c64::ZERO };
        T::narrow(if at == column { cell.re.into() } else { cell } * scale)
    });
    Some(())
}

pub fn eigh<T: Number>(
    mut matrix: Mat<T>,
    vectors: Vectors,
    results: &mut [&mut [u8]],
) -> Option<()> {
    let scale = normalise(&mut matrix);
    let values = if matrix.nrows() == 0 {
        Vec::new()
    } else if vectors == Vectors::None {
        matrix.self_adjoint_eigenvalues(Side::Lower).ok()?
    } else {
        let eigen = SelfAdjointEigen::new(matrix.as_ref(), Side::Lower).ok()?;
        write(results[1], &owned(eigen.U()));
        eigen.S().column_vector().iter().map(|x| x.widen().re).collect()
    };
    write_all(results[0], values.into_iter().map(|x| x * scale));
    Some(())
}

/// The unit vector that `matrix - shift` shrinks most.
fn null_vector<T: Number>(matrix: &Mat<T>, shift: c64) -> Option<Vec<c64>> {
    let size = matrix.nrows();
    let cell = |row, column| matrix[(row, column)].widen() - shift * f64::from(row == column);
    let right = Singular::new(tabulate(size, size, &cell), Vectors::Reduced)?.right;
    Some(right.col_as_slice(size - 1).to_vec())
}

pub fn eig<T: Number>(
    mut matrix: Mat<T>,
    vectors: Vectors,
    results: &mut [&mut [u8]],
) -> Option<()> {
    let (size, scale) = (matrix.nrows(), normalise(&mut matrix));
    let values = if size == 0 {
        Vec::new()
    } else if vectors == Vectors::None {
        matrix.eigenvalues().ok()?
    } else {
        let eigen = matrix.eigen().ok()?;
        let mut found = owned(eigen.U());
        for at in 0..size {
            let (value, length) = (eigen.S()[at], found.col(at).norm_l2());
            // Substitution overflows where an eigenvalue repeats many times with too few vectors.
            let vector = match length.is_normal() && length.recip().is_normal() {
                true => found.col_as_slice(at).iter().map(|x| x / length).collect(),
                false if at > 0 && value == eigen.S()[at - 1] => {
                    found.col_as_slice(at - 1).to_vec()
                }
                false => null_vector(&matrix, value)?,
            };
            found.col_as_slice_mut(at).copy_from_slice(&vector);
        }
        write(results[1], &found);
        eigen.S().column_vector().iter().copied().collect()
    };
    write_all(results[0], values.into_iter().map(|x| x * scale));
    Some(())
}
