//! The tangents of the factorisations. Reverse mode transposes them.
//!
//! Each comes of differentiating the identity that defines the factors, and multiplying by their
//! inverses so that the unknown tangents fall into different parts of one matrix.

use super::routine::run;
use super::{Triangle, adjoint, inv, solve_triangular};
use crate::ops::Checked;
use crate::{Array, Ellipsis, concatenate, eye, select};
use raddle_factorise::{Job, System, Vectors};

/// The system of `operands`, solved for other right-hand sides.
pub fn solve_again(system: System, adjoint: bool, operands: &[Array], sides: Array) -> Checked {
    let mut operands: Vec<_> = operands.iter().collect();
    operands[1] = &sides;
    run(Job::Solve { system, adjoint }, &operands).map(|[solution]| solution)
}

/// `A dX = dB - dA X`, which reuses the factors of `A`.
pub fn solve(
    system: System,
    is_adjoint: bool,
    operands: &[Array],
    solution: &Array,
    by_matrix: Option<Array>,
    by_sides: Option<Array>,
) -> Checked<Vec<Array>> {
    let moved = by_matrix.map(|x| -if is_adjoint { adjoint(&x) } else { x }.matmul(solution));
    let sides = moved.into_iter().chain(by_sides).reduce(|x, y| x + y);
    sides.into_iter().map(|sides| solve_again(system, is_adjoint, operands, sides)).collect()
}

/// The tangents of the `results` of `job` on `a`, which has the tangent `da`.
pub fn of_matrix(job: Job, a: &Array, results: &[Array], da: &Array) -> Checked<Vec<Array>> {
    let first = &results[0];
    let by_vectors = |job| of_matrix(job, a, &run::<2>(job, &[a])?, da);
    Ok(match job {
        // These have no tangent of their own: `solve` accounts for the matrix.
        Job::Lu | Job::Solve { .. } => Vec::new(),
        Job::Determinant => {
            let [cofactors] = run(Job::Cofactors, &[a])?;
            vec![(da * cofactors).sum([-2, -1])]
        }
        Job::LogDeterminant => {
            let trace = (da * inv(a).mt()).sum([-2, -1]);
            vec![(&trace - trace.conj()) * 0.5 * first, trace.real()]
        }
        Job::Cofactors => {
            let moved = da.matmul(inv(a));
            vec![moved.trace(0).expand_dims([-2, -1]) * first - moved.mt().matmul(first)]
        }
        Job::Cholesky => {
            let divide = |x: &Array| solve_triangular(first, x, Triangle::Lower);
            let inner = divide(&adjoint(&divide(da)));
            vec![first.matmul(inner.tril(-1) + only_diagonal(&inner) * 0.5)]
        }
        Job::Qr(_) => qr(first, &results[1], da),
        Job::Eigh(Vectors::None) => by_vectors(Job::Eigh(Vectors::Reduced))?,
        Job::Eig(Vectors::None) => by_vectors(Job::Eig(Vectors::Reduced))?,
        Job::Svd(Vectors::None) => svd(&run::<3>(Job::Svd(Vectors::Reduced), &[a])?, da),
        Job::Eigh(_) => {
            let vectors = &results[1];
            let inner = adjoint(vectors).matmul(da).matmul(vectors);
            vec![inner.diagonal(0).real(), vectors.matmul(inner * inverse_gaps(first))]
        }
        Job::Eig(_) => {
            let vectors = &results[1];
            let inner = super::solve(vectors, &da.matmul(vectors));
            let moved = vectors.matmul(&inner * inverse_gaps(first));
            // Taking out the part along each vector keeps its length.
            let along = (&moved * vectors.conj()).sum(-2).expand_dims(-2);
            vec![inner.diagonal(0), moved - along * vectors]
        }
        Job::Svd(_) => svd(results, da),
        Job::PseudoInverse if a.dim(-2).known() < a.dim(-1).known() => {
            vec![adjoint(&pseudo_inverse(&adjoint(a), &adjoint(first), &adjoint(da)))]
        }
        Job::PseudoInverse => vec![pseudo_inverse(a, first, da)],
    })
}

fn only_diagonal(x: &Array) -> Array {
    x * eye(x.dim(-1), x.dtype().real_part())
}

/// `1 / x`, with 0 for 0.
fn invert(x: &Array) -> Array {
    select(x.equal(0), 0, select(x.equal(0), 1, x).reciprocal())
}

/// `1 / (values[j] - values[i])` at `[i, j]`, and 0 where the two are equal.
fn inverse_gaps(values: &Array) -> Array {
    invert(&(values.expand_dims(-2) - values.expand_dims(-1)))
}

/// The tangent of the orthonormal columns `basis`, given that of the first few. The others turn as
/// little as keeps them orthogonal to those.
fn complete(basis: &Array, tangent: Array) -> Array {
    let count = tangent.dim(-1);
    if basis.dim(-1) == count {
        return tangent;
    }
    let (first, others) = (basis.get((Ellipsis, ..&count)), basis.get((Ellipsis, &count..)));
    let turned = -first.matmul(adjoint(&tangent).matmul(others));
    concatenate(&[tangent, turned], -1)
}

/// `Qᴴ dA R⁻¹` is the skew `Qᴴ dQ` plus a triangle with a real diagonal.
fn qr(whole_q: &Array, whole_r: &Array, da: &Array) -> Vec<Array> {
    let shorter = whole_r.diagonal(0).dim(-1);
    let (q, r) = (whole_q.get((Ellipsis, ..&shorter)), whole_r.get((Ellipsis, ..&shorter, ..)));
    let leading = |x: &Array| x.get((Ellipsis, ..&shorter)).mt();
    let divided = solve_triangular(&leading(&r), &leading(da), Triangle::Lower).mt();
    let inner = adjoint(&q).matmul(&divided);
    let half = inner.tril(-1) + only_diagonal(&inner) * 0.5;
    let skew = &half - adjoint(&half);
    let dr = (adjoint(&q).matmul(da) - skew.matmul(&r)).triu(0);
    let dr = whole_r.zeros_like().at((Ellipsis, ..&shorter, ..)).set(dr);
    vec![complete(whole_q, q.matmul(skew - inner) + divided), dr]
}

/// The Hermitian part of `Uᴴ dA V` turns both bases alike, and its skew part turns them apart. Only
/// the first is lost where singular values repeat.
fn svd(results: &[Array], da: &Array) -> Vec<Array> {
    let values = &results[0];
    let [u, v] = [1, 2].map(|at| results[at].get((Ellipsis, ..values.dim(-1))));
    let inner = adjoint(&u).matmul(da).matmul(&v);
    let sums = values.expand_dims(-2) + values.expand_dims(-1);
    let alike = (&inner + adjoint(&inner)) * (inverse_gaps(values) * 0.5);
    let apart = (&inner - adjoint(&inner)) * (invert(&sums) * 0.5);
    // A basis that does not fill its space also moves out of its span.
    let turn = |basis: &Array, within: Array, moved: Array, inner: &Array| {
        let within = basis.matmul(within);
        match basis.dim(-2) == basis.dim(-1) {
            true => within,
            false => within + (moved - basis.matmul(inner)) * invert(values).expand_dims(-2),
        }
    };
    let du = turn(&u, &alike + &apart, da.matmul(&v), &inner);
    let dv = turn(&v, alike - apart, adjoint(da).matmul(&u), &adjoint(&inner));
    vec![inner.diagonal(0).real(), complete(&results[1], du), complete(&results[2], dv)]
}

/// Golub and Pereyra's formula, which holds while the rank stays the same, whatever values repeat.
/// `a` is not wide, and no product here is larger than it.
fn pseudo_inverse(a: &Array, x: &Array, da: &Array) -> Array {
    let before = x.matmul(adjoint(x)).matmul(adjoint(da));
    let after = adjoint(&x.matmul(da));
    let inner = &after - x.matmul(a).matmul(&after) - adjoint(&after) - before.matmul(a);
    before + inner.matmul(x)
}
