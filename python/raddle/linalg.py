"""Linear algebra on the last two axes. The axes before them are a batch."""

import math
from typing import Literal, NamedTuple, TypeAlias, overload

from . import _absent, _core
from ._core import Array
from ._creation import eye
from ._info import device_among
from ._manipulation import expand_dims, matrix_transpose, ndim
from ._products import cross, matmul, tensordot, vecdot
from ._types import ArrayLike, Axes, DTypeLike

__all__ = [
    "cho_solve", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals",
    "eigvalsh", "inv", "lstsq", "matmul", "matrix_norm", "matrix_power", "matrix_rank",
    "matrix_transpose", "norm", "outer", "pinv", "qr", "slogdet", "solve", "solve_triangular",
    "svd", "svdvals", "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip

_Order: TypeAlias = float | Literal["fro", "nuc"]


class EigResult(NamedTuple):
    """The result of `eig` and `eigh`. The vectors are columns."""

    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    """Orthonormal columns, and an upper triangle."""

    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    """The result of `slogdet`."""

    sign: Array
    logabsdet: Array


class SVDResult(NamedTuple):
    """The factors of `U @ diag(S) @ Vh`."""

    U: Array
    S: Array
    Vh: Array


def cholesky(x: ArrayLike, /, *, upper: bool = False) -> Array:
    """The triangular factor of a positive definite matrix, of which only that triangle is read."""
    return _core.cholesky(x, upper)


def cond(x: ArrayLike, /, p: _Order | None = None) -> Array:
    """The condition number in `matrix_norm` of order `p`, by default 2."""
    if p in (None, 2, -2):
        values = svdvals(x)
        above, below = (values[..., at] for at in ((-1, 0) if p == -2 else (0, -1)))
        return _core.where(below == 0, math.inf, above / below)
    x = _core.multiply(x, 1.0)
    is_singular = _core.slogdet(x)[0] == 0
    unit = eye(x.shape[-1], dtype=x.dtype, device=device_among(x))
    x = _core.where(is_singular[..., None, None], unit, x)
    found = matrix_norm(x, ord=p) * matrix_norm(inv(x), ord=p)
    return _core.where(is_singular, math.inf, found)


def det(x: ArrayLike, /) -> Array:
    """The determinant."""
    return _core.det(x)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """The diagonal that is `offset` above the main one."""
    return _core.diagonal(x, offset)


def eig(x: ArrayLike, /) -> EigResult:
    """The complex eigenvalues, in no particular order, and eigenvectors of a square matrix."""
    return EigResult(*_core.eig(x))


def eigh(x: ArrayLike, /) -> EigResult:
    """The ascending eigenvalues and the eigenvectors of a Hermitian matrix's lower triangle."""
    return EigResult(*_core.eigh(x))


def eigvals(x: ArrayLike, /) -> Array:
    """The values of `eig`, for less work."""
    return _core.eigvals(x)


def eigvalsh(x: ArrayLike, /) -> Array:
    """The values of `eigh`, for less work."""
    return _core.eigvalsh(x)


def inv(x: ArrayLike, /) -> Array:
    """The inverse. A singular matrix is an error."""
    return _core.inv(x)


def lstsq(a: ArrayLike, b: ArrayLike, /, rcond: ArrayLike | None = None) -> tuple[Array, ...]:
    """The least-squares solution, its squared residuals, and the rank and singular values of `a`."""
    return _core.lstsq(a, b, rcond)


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: _Order = "fro") -> Array:
    """A norm of each matrix: "fro", "nuc", or 1, 2, infinity or the negative of one of those."""
    return _core.matrix_norm(x, ord, keepdims)


def matrix_power(x: ArrayLike, n: int, /) -> Array:
    """Each square matrix to an integer power. A negative one inverts it first."""
    return _core.matrix_power(x, n)


def matrix_rank(x: ArrayLike, /, *, rtol: ArrayLike | None = None) -> Array:
    """The number of singular values above `rtol` times the greatest."""
    return _core.matrix_rank(x, rtol)


def norm(
    x: ArrayLike, /, ord: _Order | None = None, axis: Axes = None, keepdims: bool = False
) -> Array:
    """`vector_norm` along one axis, or `matrix_norm` along two. By default it is Euclidean."""
    return _core.norm(x, axis, keepdims, "fro" if ord is None else ord)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The outer product of two vectors."""
    return _core.outer_of_vectors(x1, x2)


def pinv(
    x: ArrayLike, /, rcond: ArrayLike | None = None, *, rtol: ArrayLike | None = None
) -> Array:
    """The Moore-Penrose inverse. `rtol`, which NumPy also calls `rcond`, is as in `matrix_rank`."""
    return _core.pinv(x, rcond if rtol is None else rtol)


def qr(x: ArrayLike, /, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """The QR decomposition, in which `Q` is square if it is complete."""
    return QRResult(*_core.qr(x, mode))


def slogdet(x: ArrayLike, /) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its magnitude."""
    return SlogdetResult(*_core.slogdet(x))


def solve(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The `y` with `x1 @ y == x2`, where `x2` is a vector or holds matrices."""
    return _core.solve(x1, x2)


def solve_triangular(
    x1: ArrayLike, x2: ArrayLike, /, trans: Literal[0, 1, 2, "N", "T", "C"] = 0, lower: bool = False
) -> Array:
    """As `solve`, reading only one triangle of `x1`, which "T" transposes and "C" conjugates too."""
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f'solve_triangular: `trans` is "N", "T" or "C", not {trans!r}')
    if trans not in (0, "N"):
        x1, lower = matrix_transpose(_core.conj(x1) if trans in (2, "C") else x1), not lower
    return _core.solve_triangular(x1, x2, not lower)


def cho_solve(factor: tuple[ArrayLike, bool], b: ArrayLike, /) -> Array:
    """As `solve`, from a `cholesky` factor of the matrix and whether that is the lower one."""
    triangle, lower = factor
    is_vector = ndim(b) == 1
    b = expand_dims(b, -1) if is_vector else b
    half = solve_triangular(triangle, b, "N" if lower else "C", lower)
    found = solve_triangular(triangle, half, "C" if lower else "N", lower)
    return +found[..., 0] if is_vector else found


@overload
def svd(
    x: ArrayLike, /, full_matrices: bool = True, compute_uv: Literal[True] = True
) -> SVDResult: ...


@overload
def svd(x: ArrayLike, /, full_matrices: bool = True, *, compute_uv: Literal[False]) -> Array: ...


def svd(x: ArrayLike, /, full_matrices: bool = True, compute_uv: bool = True) -> SVDResult | Array:
    """The singular value decomposition, or without `compute_uv` just `svdvals`.

    With `full_matrices`, `U` and `Vh` are square.
    """
    if not compute_uv:
        return svdvals(x)
    return SVDResult(*_core.svd(x, "complete" if full_matrices else "reduced"))


def svdvals(x: ArrayLike, /) -> Array:
    """The descending singular values, for less work than `svd`."""
    return _core.svdvals(x)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The sum of each `diagonal`."""
    return _core.trace(x, offset, dtype)


def vector_norm(
    x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Array:
    """`sum(abs(x) ** ord) ** (1 / ord)`, or its limit. Order 0 counts what is not zero."""
    return _core.vector_norm(x, axis, keepdims, ord)


_absent.advise(__name__)
