//! Linear algebra and Fourier transforms.

use crate::convert::{FromPython, Object, choices};
use crate::table::{Entry, functions};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use raddle::fft::{self, Norm as Scaling};
use raddle::linalg::{self, Eigen, LeastSquares, Mode, Norm, Qr, Svd, Triangle};
use raddle::{Array, AxisList, DType, Size};

pub const TABLES: &[&[Entry]] = &[FACTORISATIONS, COMPOSITIONS, TRANSFORMS, FREQUENCIES];

choices!(Mode: "reduced" => Reduced, "complete" => Complete);
choices!(Scaling: "backward" => Backward, "ortho" => Ortho, "forward" => Forward);

/// Whether it is the upper one.
impl FromPython for Triangle {
    fn from_python(object: &Object<'_>) -> PyResult<Triangle> {
        Ok(if object.is_truthy()? { Triangle::Upper } else { Triangle::Lower })
    }
}

impl FromPython for Norm {
    fn from_python(object: &Object<'_>) -> PyResult<Norm> {
        match object.extract::<&str>() {
            Ok("fro") => Ok(Norm::Frobenius),
            Ok("nuc") => Ok(Norm::Nuclear),
            Ok(other) => Err(PyValueError::new_err(format!("there is no norm called {other:?}"))),
            Err(_) => Ok(Norm::Order(object.extract()?)),
        }
    }
}

fn pair(Eigen { values, vectors }: Eigen) -> (Array, Array) {
    (values, vectors)
}

const FACTORISATIONS: &[Entry] = functions! { fails_late: true, |_|
    cholesky(x: Array, triangle: Triangle) => linalg::cholesky(&x, triangle);
    det(x: Array) => linalg::det(&x);
    eig(x: Array) => pair(linalg::eig(&x));
    eigh(x: Array) => pair(linalg::eigh(&x));
    eigvals(x: Array) => linalg::eigvals(&x);
    eigvalsh(x: Array) => linalg::eigvalsh(&x);
    inv(x: Array) => linalg::inv(&x);
    lstsq(a: Array, b: Array, tolerance: Option<Array>) => {
        let LeastSquares { solution, residuals, rank, singular_values } =
            linalg::lstsq(&a, &b, tolerance.as_ref());
        vec![solution, residuals, rank, singular_values]
    };
    matrix_power(x: Array, exponent: i64) => linalg::matrix_power(&x, exponent);
    matrix_rank(x: Array, tolerance: Option<Array>) => linalg::matrix_rank(&x, tolerance.as_ref());
    pinv(x: Array, tolerance: Option<Array>) => linalg::pinv(&x, tolerance.as_ref());
    qr(x: Array, mode: Mode) => {
        let Qr { q, r } = linalg::qr(&x, mode);
        (q, r)
    };
    slogdet(x: Array) => linalg::slogdet(&x);
    solve(a: Array, b: Array) => linalg::solve(&a, &b);
    solve_triangular(a: Array, b: Array, triangle: Triangle) =>
        linalg::solve_triangular(&a, &b, triangle);
    svd(x: Array, mode: Mode) => {
        let Svd { u, s, vh } = linalg::svd(&x, mode);
        vec![u, s, vh]
    };
    svdvals(x: Array) => linalg::svdvals(&x);
};

const COMPOSITIONS: &[Entry] = functions! {
    cross(x: Array, y: Array, axis: isize) => linalg::cross(&x, &y, axis);
    matrix_norm(x: Array, kind: Norm, keep: bool) => linalg::matrix_norm(&x, kind, keep);
    norm(x: Array, axes: AxisList, keep: bool, kind: Norm) =>
        linalg::norm(&x, AxisList { keep, ..axes }, kind);
    outer_of_vectors(x: Array, y: Array) => linalg::outer(&x, &y);
    vector_norm(x: Array, axes: AxisList, keep: bool, order: f64) =>
        linalg::vector_norm(&x, AxisList { keep, ..axes }, order);
};

macro_rules! transforms {
    ($($one:ident)*; $($many:ident)*) => {
        functions! {
            $($one(x: Array, length: Option<usize>, axis: isize, scaling: Option<Scaling>) =>
                fft::$one(&x, length, axis, scaling.unwrap_or(Scaling::Backward));)*
            $($many(x: Array, lengths: Option<Vec<isize>>, axes: AxisList, scaling: Option<Scaling>) =>
                fft::$many(&x, lengths.as_deref(), axes, scaling.unwrap_or(Scaling::Backward));)*
        }
    };
}

const TRANSFORMS: &[Entry] = transforms!(fft ifft rfft irfft hfft ihfft; fftn ifftn rfftn irfftn);

const FREQUENCIES: &[Entry] = functions! {
    fftfreq(length: Size, spacing: Array, dtype: DType) => fft::fftfreq(length, spacing, dtype);
    rfftfreq(length: Size, spacing: Array, dtype: DType) => fft::rfftfreq(length, spacing, dtype);
    fftshift(x: Array, axes: AxisList) => fft::fftshift(&x, axes);
    ifftshift(x: Array, axes: AxisList) => fft::ifftshift(&x, axes);
};
