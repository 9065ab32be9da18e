//! Linear algebra, by its defining identities and by finite differences.

use raddle::linalg::{self, Eigen, Mode, Norm, Qr, Svd, Triangle};
use raddle::{Array, DType, Ellipsis, ErrorKind, complex, eye, grad, jit, jvp, zeros};

const DOUBLES: [DType; 2] = [DType::F64, DType::Complex128];

fn random(seed: u64, shape: &[usize], dtype: DType) -> Array {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut part = || {
        let cells: Vec<_> = (0..shape.iter().product()).map(|_| random.f64() * 2.0 - 1.0).collect();
        Array::from_slice(&cells, shape)
    };
    let x = if dtype.is_complex() { complex(part(), part()) } else { part() }.astype(dtype);
    raddle::evaluate(&x).unwrap();
    x
}

fn matrix<const N: usize>(rows: &[[f64; N]]) -> Array {
    Array::from_slice(rows.as_flattened(), [rows.len(), N])
}

fn adjoint(x: &Array) -> Array {
    x.mt().conj()
}

#[track_caller]
fn near(found: &Array, wanted: impl Into<Array>, tolerance: f64) {
    let errors = (found - wanted).abs().astype(DType::F64).to_vec::<f64>().unwrap();
    assert!(errors.iter().all(|&error| error <= tolerance), "{:?}: {errors:?}", found.shape());
}

#[track_caller]
fn orthonormal(basis: &Array) {
    near(&adjoint(basis).matmul(basis), eye(basis.dim(-1), DType::F64), 1e-12);
}

#[test]
fn square_matrices_meet_their_identities() {
    for (dtype, n) in DOUBLES.into_iter().flat_map(|dtype| [0, 1, 4, 70].map(|n| (dtype, n))) {
        let (a, b) = (random(1, &[2, 1, n, n], dtype), random(2, &[3, n, 2], DType::F64));
        near(&a.matmul(linalg::solve(&a, &b)), &b, 1e-9);
        near(&a.get((0, 0)).matmul(linalg::solve(&a.get((0, 0)), &b)), &b, 1e-9);
        near(&a.matmul(linalg::inv(&a)), eye(n, dtype), 1e-9);

        let positive = a.matmul(adjoint(&a)) + eye(n, dtype);
        let lower = linalg::cholesky(&positive.tril(0), Triangle::Lower);
        near(&lower.matmul(adjoint(&lower)), &positive, 1e-11);
        near(&linalg::cholesky(&positive.triu(0), Triangle::Upper), adjoint(&lower), 1e-11);
        near(
            &positive.triu(0).matmul(linalg::solve_triangular(&positive, &b, Triangle::Upper)),
            &b,
            1e-9,
        );

        let Eigen { values, vectors } = linalg::eigh(&positive.tril(0));
        near(&positive.matmul(&vectors), &vectors * values.expand_dims(-2), 1e-10);
        near(&linalg::eigvalsh(&positive), values.sort(-1), 1e-10);
        orthonormal(&vectors);

        let Eigen { values, vectors } = linalg::eig(&a);
        near(&a.matmul(&vectors), &vectors * values.expand_dims(-2), 1e-10);
        near(&linalg::vector_norm(&vectors, -2, 2), 1, 1e-12);
        let (sign, logarithm) = linalg::slogdet(&a);
        near(&(linalg::eigvals(&a).log().sum(-1).exp() / linalg::det(&a)), 1, 1e-9);
        near(&(sign * logarithm.exp() / linalg::det(&a)), 1, 1e-9);
    }
}

#[test]
fn oblong_matrices_meet_their_identities() {
    let shapes = [[2, 5, 3], [1, 3, 5], [2, 0, 2], [2, 2, 0], [0, 2, 2], [1, 150, 60]];
    for (dtype, shape) in DOUBLES.into_iter().flat_map(|dtype| shapes.map(|shape| (dtype, shape))) {
        let (a, shorter) = (random(3, &shape, dtype), shape[1].min(shape[2]));
        for mode in [Mode::Reduced, Mode::Complete] {
            let Qr { q, r } = linalg::qr(&a, mode);
            assert_eq!(q.dim(-1), if mode == Mode::Complete { shape[1] } else { shorter } as i64);
            near(&q.matmul(r.triu(0)), &a, 1e-12);
            orthonormal(&q);
            let Svd { u, s, vh } = linalg::svd(&a, mode);
            let scaled = u.get((Ellipsis, ..shorter)) * s.expand_dims(-2);
            near(&scaled.matmul(vh.get((.., ..shorter))), &a, 1e-12);
            near(&linalg::svdvals(&a), s.sort_descending(-1), 1e-12);
            [u, adjoint(&vh)].iter().for_each(orthonormal);
        }
        near(&a.matmul(linalg::pinv(&a, None)).matmul(&a), &a, 1e-11);
        near(&linalg::matrix_rank(&a, None), shorter, 0.0);
    }
}

#[test]
fn degenerate_and_extreme_matrices_are_factored() {
    let kinds = [
        [[0.0; 3]; 3],
        [[1.0; 3]; 3],
        [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [0.0; 3]],
        [[1.0, 1.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]],
        [[0.0, 1.0, 2.0], [0.0, 2.0, 4.0], [0.0, 3.0, 7.0]],
        [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [1.0, 0.0, 0.0]],
    ];
    let unit = raddle::stack(&kinds.map(|rows| matrix(&rows)), 0);
    for (dtype, scale) in DOUBLES.into_iter().flat_map(|x| [1.0, 1e300, 1e-300].map(|y| (x, y))) {
        let a = unit.astype(dtype) * scale;
        let Qr { q, r } = linalg::qr(&a, Mode::Reduced);
        near(&q.matmul(r / scale), &unit, 1e-12);
        orthonormal(&q);
        let Svd { u, s, vh } = linalg::svd(&a, Mode::Reduced);
        near(&(u * (s / scale).expand_dims(-2)).matmul(vh), &unit, 1e-12);
        let Eigen { values, vectors } = linalg::eig(&a);
        near(&unit.matmul(&vectors), &vectors * (values / scale).expand_dims(-2), 1e-12);
        assert_eq!(linalg::matrix_rank(&a, None).to_vec::<i64>().unwrap(), [0, 1, 2, 3, 2, 3]);
    }
    assert_eq!(linalg::det(&unit).to_vec::<f64>().unwrap(), [0.0, 0.0, 0.0, 1.0, 0.0, 1.0]);
}

#[test]
fn a_determinant_that_overflows_keeps_its_sign() {
    let huge = matrix(&[[1e308, 1e308], [1e308, -1e308]]);
    assert_eq!(linalg::det(&huge).item::<f64>().unwrap(), f64::NEG_INFINITY);
    assert_eq!(linalg::slogdet(&huge).0.item::<f64>().unwrap(), -1.0);
}

#[test]
fn a_defective_matrix_has_finite_eigenvectors() {
    let nilpotent = raddle::ones([40, 40], DType::F64).triu(1);
    let vectors = linalg::eig(&nilpotent).vectors;
    near(&nilpotent.matmul(&vectors), 0, 1e-12);
    near(&linalg::vector_norm(&vectors, 0, 2), 1, 1e-12);
}

#[test]
fn bad_matrices_are_errors_or_nan() {
    let singular = matrix(&[[1.0, 2.0], [2.0, 4.0]]);
    let message = |x: Array| x.to_bytes().unwrap_err().to_string();
    assert!(message(linalg::inv(&singular)).starts_with("inv: the matrix is singular"));
    let hollow = singular.tril(-1);
    assert!(
        message(linalg::solve_triangular(&hollow, &singular, Triangle::Lower)).contains("singular")
    );
    let factor = jit(|x: &Array| linalg::cholesky(x, Triangle::Lower));
    assert!(factor.call(&-&singular).unwrap_err().message().contains("not positive definite"));
    assert_eq!(linalg::slogdet(&singular).1.item::<f64>().unwrap(), f64::NEG_INFINITY);
    for shape in [&[2, 3][..], &[2], &[]] {
        let x = zeros(shape, DType::F32);
        for refused in
            [linalg::det(&x), linalg::eigvalsh(&x), linalg::solve(&eye(3, DType::F32), &x)]
        {
            assert_eq!(refused.error().unwrap().kind(), ErrorKind::Shape);
        }
    }
    for bad in [f64::NAN, f64::INFINITY] {
        let x = singular.at((1, 0)).set(bad);
        let results =
            [linalg::inv, linalg::det, linalg::eigvals, linalg::eigvalsh, linalg::svdvals];
        for result in results.map(|function| function(&x)).into_iter().chain(factor.call(&x)) {
            assert!(result.is_nan().all(..).item::<bool>().unwrap());
        }
    }
}

#[test]
fn results_keep_their_operands_precision() {
    use DType::*;
    for (given, own, real, paired) in [
        (F32, F32, F32, Complex64),
        (Complex64, Complex64, F32, Complex64),
        (I32, F64, F64, Complex128),
    ] {
        let a = matrix(&[[2.0, 1.0], [1.0, 3.0]]).astype(given);
        let results = [linalg::inv(&a), linalg::svdvals(&a), linalg::eigvals(&a), linalg::det(&a)];
        assert_eq!(results.each_ref().map(Array::dtype), [own, real, paired, own]);
        near(&results[3], 5, 1e-6);
    }
}

#[test]
fn norms_products_and_fits_have_their_values() {
    let a = matrix(&[[3.0, 0.0], [-4.0, 0.0], [0.0, 2.0]]);
    let orders = [1.0, -1.0, 2.0, -2.0, f64::INFINITY, f64::NEG_INFINITY].map(Norm::Order);
    let kinds = orders.into_iter().chain([Norm::Nuclear, Norm::Frobenius]);
    for (kind, wanted) in kinds.zip([7.0, 2.0, 5.0, 2.0, 4.0, 2.0, 7.0, 29f64.sqrt()]) {
        near(&linalg::matrix_norm(&a, kind, false), wanted, 1e-14);
    }
    near(&linalg::norm(&a, [1, 0], 1), 4, 0.0);
    for (order, wanted) in [(0.0, 3.0), (1.0, 9.0), (3.0, 99f64.cbrt()), (f64::INFINITY, 4.0)] {
        near(&linalg::vector_norm(&a, .., order), wanted, 1e-14);
    }
    let normal = linalg::cross(&a.get((.., 0)), &a.get((.., 1)), -1);
    assert_eq!(normal.to_vec::<f64>().unwrap(), [-8.0, -6.0, 0.0]);
    let fit = linalg::lstsq(&a, &(a.sum(1) + normal), None);
    near(&fit.solution, 1, 1e-14);
    near(&fit.residuals, 100, 1e-12);

    let step = matrix(&[[1.0, 1.0], [1.0, 0.0]]);
    for (exponent, wanted) in [(0, 0), (1, 1), (11, 89), (-6, -8)] {
        near(&linalg::matrix_power(&step, exponent).get((0, 1)), wanted, 1e-12);
    }
    let z = random(4, &[3], DType::Complex128);
    near(&linalg::vecdot(&z, &z, -1), linalg::vector_norm(&z, 0, 2).square(), 1e-14);
}

#[test]
fn a_batch_may_have_a_run_time_extent() {
    let a = random(5, &[4, 3, 3], DType::F64);
    let solve = jit(|a: &Array, count: &Array| linalg::solve(&a.get(..count), &a.get(0).sum(1)));
    assert_eq!(solve.call(&a, 0).unwrap().dims().unwrap(), [0, 3]);
    near(&solve.call(&a, 3).unwrap().get(0), 1, 1e-12);
}

/// Compares both modes, and forward over reverse mode, with central differences.
fn check_derivatives(name: &str, shape: &[usize], function: fn(&Array) -> Array) {
    for dtype in DOUBLES {
        let (x, direction) = (random(6, shape, dtype), random(7, shape, dtype));
        let weights = random(8, &function(&x).extents().unwrap(), DType::Complex128);
        let loss = |x: &Array| (function(x) * &weights).real().sum(..);
        let along = |x: &Array| (grad(loss)(x) * &direction).real().sum(..);
        let all = jit(|x: &Array| {
            let (value, forward) = jvp(loss, x, &direction);
            let (reverse, second) = jvp(along, x, &direction);
            vec![value, forward, reverse, second]
        });
        let [before, at, after] = [-1e-6, 0.0, 1e-6].map(|step| -> Vec<f64> {
            let results = all.call(&(&x + &direction * step)).unwrap();
            results.iter().map(|x| x.item().unwrap()).collect()
        });
        for (derivative, of) in [(1, 0), (2, 0), (3, 2)] {
            let (found, wanted) = (at[derivative], (after[of] - before[of]) / 2e-6);
            let agrees = (found - wanted).abs() < 1e-5 * (1.0 + wanted.abs());
            assert!(agrees, "{name} of {dtype} {shape:?}, {derivative}: {found} is not {wanted}");
        }
    }
}

/// The projection on each column, which does not depend on its phase.
fn projections(basis: &Array) -> Array {
    basis.expand_dims(-2) * basis.conj().expand_dims(-3)
}

fn flat<const N: usize>(parts: [Array; N]) -> Array {
    raddle::concatenate(&parts.map(|part| part.flatten()), 0)
}

#[test]
fn systems_have_derivatives() {
    let shape = &[2, 3, 3];
    check_derivatives("solve", shape, |x| linalg::solve(x, &x.get(0).square()));
    check_derivatives("triangle", shape, |x| linalg::solve_triangular(x, &x.mt(), Triangle::Upper));
    check_derivatives("inv", &[3, 3], linalg::inv);
    check_derivatives("det", shape, linalg::det);
    check_derivatives("slogdet", shape, |x| flat(linalg::slogdet(x).into()));
    check_derivatives("cholesky", shape, |x| {
        linalg::cholesky(&(x + eye(3, x.dtype()) * 4), Triangle::Lower)
    });
    check_derivatives("pinv", &[2, 3], |x| linalg::pinv(x, None));
}

#[test]
fn decompositions_have_derivatives() {
    for shape in [&[4, 2], &[2, 3]] {
        check_derivatives("qr", shape, |x| {
            let Qr { q, r } = linalg::qr(x, Mode::Complete);
            let rest = q.get((.., 2..));
            flat([q.get((.., ..2)), rest.matmul(adjoint(&rest)), r])
        });
        check_derivatives("svd", shape, |x| {
            let Svd { u, s, vh } = linalg::svd(x, Mode::Reduced);
            flat([u.expand_dims(-1) * vh, s * linalg::svdvals(x)])
        });
    }
    check_derivatives("eigh", &[3, 3], |x| {
        let Eigen { values, vectors } = linalg::eigh(x);
        flat([projections(&vectors), values * linalg::eigvalsh(x)])
    });
    check_derivatives("eig", &[3, 3], |x| {
        let Eigen { values, vectors } = linalg::eig(x);
        flat([projections(&vectors).matmul(values), linalg::eigvals(x).exp().sum(0)])
    });
}

#[test]
fn derivatives_survive_ties_and_singular_matrices() {
    let slope = grad(linalg::det)(&matrix(&[[1.0, 2.0], [2.0, 4.0]]));
    near(&slope, matrix(&[[4.0, -2.0], [-2.0, 1.0]]), 1e-14);
    let (identity, direction) = (eye(3, DType::F64), random(9, &[3, 3], DType::F64));
    near(&grad(|x: &Array| linalg::eigh(x).values.sum(..))(&identity), &identity, 1e-14);
    near(
        &grad(|x: &Array| linalg::matrix_norm(x, Norm::Nuclear, false))(&identity),
        &identity,
        1e-14,
    );
    near(&jvp(|x: &Array| linalg::pinv(x, None), &identity, &direction).1, -direction, 1e-14);
}
