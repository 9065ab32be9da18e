"""`linalg` and `fft` against NumPy's."""

from typing import Any

import numpy as np
import pytest
import raddle as rd
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from reference import INEXACT, SEEDS, assert_same, check, rows, sample

# `x` and `y` hold matrices of one shape, and `p` positive definite ones. Factors that are not
# unique are multiplied back together.
CASES = rows(
    (
        INEXACT,
        """
        la.cholesky(p), la.cholesky(p, upper=True), la.inv(p), la.solve(p, x), la.det(p / 9)
        la.slogdet(p), la.matrix_power(p, -2), la.matrix_power(p / 9, 3), la.matrix_rank(p)
        la.eigvalsh(p), (e := la.eigh(p)).eigenvalues, abs(e.eigenvectors.mT.conj() @ e[1])
        xp.sort(abs(la.eigvals(p))), abs(p @ (e := la.eig(p))[1] - e[1] * e[0][..., None, :]) < 1e-3
        (f := la.qr(x)).Q @ f.R, la.qr(x, mode="complete").Q.shape, la.pinv(p), la.svdvals(x)
        (f := la.svd(x, full_matrices=False)).U * f.S[..., None, :] @ f.Vh, la.svd(x).Vh.shape
        la.diagonal(x, offset=1), la.trace(x), la.outer(x.ravel(), y.ravel()), la.vecdot(x, y)
        la.cross(xp.stack([x, y, x * y], axis=-1), xp.stack([y, y, x], axis=-1))
        [la.matrix_norm(x, ord=order) for order in ("fro", "nuc", 1, 2, -xp.inf)], la.norm(x)
        [la.vector_norm(x, axis=-1, ord=order, keepdims=True) for order in (0, 1, 3, xp.inf)]
        fft.fft(x), fft.ifft(x, n=5, axis=0, norm="ortho"), fft.fftn(x), fft.ifft2(x)
        fft.rfft(x.real, n=6), fft.irfft(x + 0j, n=5), fft.rfftn(x.real, norm="forward")
        fft.hfft(x + 0j, n=4), fft.ihfft(x.real), fft.irfftn(x + 0j, s=(2, 4), axes=(0, -1))
        fft.fftshift(x), fft.ifftshift(x, axes=-1), fft.fftfreq(x.size, 0.5), fft.rfftfreq(x.size)
        """,
    )
)


@pytest.mark.parametrize(("text", "dtypes"), CASES)
@settings(max_examples=6)
@given(st.data(), SEEDS, arrays.array_shapes(min_dims=2, max_dims=3, max_side=4), st.booleans())
def test_against_numpy(
    text: str, dtypes: list[str], data: Any, seed: int, shape: Any, jitted: bool
) -> None:
    def function(xp: Any, x: Any, y: Any, p: Any) -> Any:
        return eval(text, {"xp": xp, "la": xp.linalg, "fft": xp.fft, "x": x, "y": y, "p": p})

    dtype = data.draw(st.sampled_from(dtypes))
    x, y = sample(seed, shape, dtype), sample(seed + 1, shape, dtype)
    check(function, [x, y, x @ x.mT.conj() + 4 * np.eye(shape[-2], dtype=dtype)], jitted)


def test_triangular_and_least_squares_solutions() -> None:
    a, b = np.array([[2.0, 9.0], [1.0, 4.0]]), np.array([2.0, 5.0])
    assert rd.linalg.solve_triangular(a, b, lower=True).tolist() == [1, 1]
    assert rd.allclose(rd.linalg.lstsq(a[:, :1], b)[0], 1.8)
    assert rd.allclose(rd.grad(rd.linalg.det)(a), [[4, -1], [-9, 2]])
    with pytest.raises(ValueError, match="singular.*test_linear.py"):
        rd.linalg.inv(rd.ones((2, 2))).tolist()


def test_solutions_from_a_cholesky_factor() -> None:
    a, b = np.array([[4, 1j], [-1j, 3]]), np.array([1.0, 2.0])
    for lower in (False, True):
        factor = rd.linalg.cholesky(a, upper=not lower)
        assert_same(rd.linalg.cho_solve((factor, lower), b), np.linalg.solve(a, b))
    assert_same(rd.linalg.solve_triangular(a, b, "T"), np.linalg.solve(np.triu(a).T, b))


def test_none_is_the_default_norm_of_a_transform() -> None:
    assert rd.fft.fft([1.0, 2.0], norm=None).tolist() == [3, -1]
