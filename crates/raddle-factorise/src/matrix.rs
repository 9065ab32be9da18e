//! Between row-major bytes and `faer`'s matrices.

use bytemuck::Pod;
use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::{Accum, Mat, Par, c64};

/// An element type. Work on single numbers is done in `c64` for both.
pub trait Number: ComplexField<Real = f64> + Pod + Into<c64> {
    /// The number, without its imaginary part if this type has none.
    fn narrow(number: c64) -> Self;

    fn widen(self) -> c64 {
        self.into()
    }

    fn conjugate(self) -> Self {
        Self::narrow(self.widen().conj())
    }

    fn times(self, factor: f64) -> Self {
        Self::narrow(self.widen() * factor)
    }

    fn magnitude(self) -> f64 {
        self.widen().norm()
    }

    /// The number of magnitude 1 in this direction, and 1 for 0.
    fn phase(self) -> c64 {
        if self.magnitude() == 0.0 { c64::ONE } else { self.widen() / self.magnitude() }
    }
}

impl Number for f64 {
    fn narrow(number: c64) -> f64 {
        number.re
    }

    fn magnitude(self) -> f64 {
        self.abs()
    }

    /// A pivot that has overflowed still has a sign.
    fn phase(self) -> c64 {
        if self == 0.0 { c64::ONE } else { self.signum().into() }
    }
}

impl Number for c64 {
    fn narrow(number: c64) -> c64 {
        number
    }
}

/// The elements in `bytes`, which need not be aligned.
pub fn cells<T: Pod>(bytes: &[u8]) -> impl Iterator<Item = T> {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

/// A matrix from its cells. The `dyn` keeps this to one copy of `faer`'s constructor for each type.
pub fn tabulate<T: Number>(
    rows: usize,
    columns: usize,
    cell: &dyn Fn(usize, usize) -> T,
) -> Mat<T> {
    Mat::from_fn(rows, columns, cell)
}

pub fn identity<T: Number>(order: usize) -> Mat<T> {
    tabulate(order, order, &|row, column| T::narrow(f64::from(row == column).into()))
}

pub fn read<T: Number>(bytes: &[u8], rows: usize, columns: usize) -> Mat<T> {
    tabulate(rows, columns, &|row, column| {
        let start = (row * columns + column) * size_of::<T>();
        bytemuck::pod_read_unaligned(&bytes[start..start + size_of::<T>()])
    })
}

pub fn write_all<T: Pod>(bytes: &mut [u8], elements: impl IntoIterator<Item = T>) {
    for (cell, element) in bytes.chunks_exact_mut(size_of::<T>()).zip(elements) {
        cell.copy_from_slice(bytemuck::bytes_of(&element));
    }
}

/// Fills `bytes` with the rows of a matrix that has so many `columns`.
pub fn write_with<T: Number>(bytes: &mut [u8], columns: usize, cell: &dyn Fn(usize, usize) -> T) {
    let rows = (bytes.len() / size_of::<T>()).checked_div(columns).unwrap_or(0);
    write_all(bytes, (0..rows).flat_map(|row| (0..columns).map(move |column| cell(row, column))));
}

pub fn write<T: Number>(bytes: &mut [u8], matrix: &Mat<T>) {
    write_with(bytes, matrix.ncols(), &|row, column| matrix[(row, column)]);
}

/// `left diag(weights) rightᴴ`.
pub fn weighted_product<T: Number>(left: &Mat<T>, weights: &[f64], right: &Mat<T>) -> Mat<T> {
    let (rows, columns) = (left.nrows(), right.nrows());
    let left = tabulate(rows, weights.len(), &|row, at| left[(row, at)].times(weights[at]));
    let right = tabulate(weights.len(), columns, &|at, column| right[(column, at)].conjugate());
    let mut product = Mat::zeros(rows, columns);
    let one = T::narrow(c64::ONE);
    matmul(product.as_mut(), Accum::Replace, left.as_ref(), right.as_ref(), one, Par::Seq);
    product
}

/// Brings the greatest element near 1, so that squares neither overflow nor vanish, and gives the
/// factor that undoes this. It is a power of two, which rounds nothing.
pub fn normalise<T: Number>(matrix: &mut Mat<T>) -> f64 {
    let columns = 0..matrix.ncols();
    let parts = columns.clone().flat_map(|x| bytemuck::cast_slice(matrix.col_as_slice(x)));
    let greatest = parts.fold(f64::MIN_POSITIVE, |greatest, x: &f64| greatest.max(x.abs()));
    let scale = f64::from_bits(greatest.to_bits() & f64::INFINITY.to_bits());
    for column in columns {
        matrix.col_as_slice_mut(column).iter_mut().for_each(|x| *x = x.times(scale.recip()));
    }
    scale
}
