"""Sums of products."""

from collections.abc import Sequence
from typing import TypeAlias

from . import _core
from ._core import Array
from ._info import together
from ._manipulation import moveaxis, ndim, ravel
from ._types import ArrayLike, DTypeLike

__all__ = [
    "conv", "cross", "dot", "einsum", "inner", "kron", "matmul", "outer", "tensordot", "trace",
    "vdot", "vecdot",
]  # fmt: skip

PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = int | Sequence[int | tuple[int, int]]


def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 @ x2`: the matrix product over the last two axes. The axes before them broadcast."""
    return _core.matmul(x1, x2)


def dot(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Sums products over the last axis of `x1` and the last but one, or only one, of `x2`."""
    return _core.dot(x1, x2)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The matrix of products of each element of `x1` with each of `x2`."""
    return _core.outer(x1, x2)


def inner(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Sums products over the last axis of each array."""
    return tensordot(x1, x2, (-1, -1)) if ndim(x1) and ndim(x2) else _core.multiply(x1, x2)


def vdot(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`vecdot` of the flattened arrays."""
    return vecdot(*map(ravel, together(x1, x2)))


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The cross products of the vectors of three elements along `axis`."""
    return _core.cross(x1, x2, axis)


def kron(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The Kronecker product: a block for each element of `x1`, which is that element times `x2`."""
    x1, x2 = together(x1, x2)
    rank = max(x1.ndim, x2.ndim)
    coarse, fine = ((1,) * (rank - x.ndim) + x.shape for x in (x1, x2))
    blocks = x1.reshape([n for extent in coarse for n in (extent, 1)])
    cells = x2.reshape([n for extent in fine for n in (1, extent)])
    return +(blocks * cells).reshape([m * n for m, n in zip(coarse, fine, strict=True)])


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The dot products of the vectors along `axis`, with those of `x1` conjugated."""
    return _core.vecdot(x1, x2, axis)


def tensordot(x1: ArrayLike, x2: ArrayLike, /, axes: int | Sequence[PerAxis] = 2) -> Array:
    """Sums products over so many last axes of `x1` and first of `x2`, or over two lists of axes."""
    if isinstance(axes, Sequence):
        own, other = axes
        return _core.tensordot(x1, x2, own, other)
    if axes < 0:
        raise ValueError(f"tensordot: cannot sum over {axes} axes")
    return _core.tensordot(x1, x2, list(range(-axes, 0)), list(range(axes)))


def trace(
    x: ArrayLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> Array:
    """The sum of `diagonal(x, offset, axis1, axis2)`."""
    return _core.trace(moveaxis(x, (axis1, axis2), (-2, -1)), offset, dtype)


def einsum(subscripts: str, /, *operands: ArrayLike, optimize: object = True) -> Array:
    """A sum of products, with a letter for each axis: "ij,jk->ik" is the matrix product.

    Beyond NumPy's forms, a digit is a fixed position, "i->ii" makes a diagonal, and "(2*o+k)" is an
    affine index. Operands are always multiplied in a cheap order, whatever `optimize` says.
    """
    if not isinstance(subscripts, str):
        raise TypeError('einsum: the first argument is a string, such as "ij,jk->ik"')
    given, arrow, wanted = subscripts.partition("->")
    letters = [letter for letter in given if letter.isalpha()]
    sums = not set(letters) <= set(wanted) if arrow else len(set(letters)) < len(letters)
    # NumPy gives a view where it has nothing to compute.
    if len(operands) == 1 and not sums:
        return _core.einsum__view(operands[0], subscripts)
    return _core.einsum(subscripts, operands)


def conv(
    x: ArrayLike,
    kernel: ArrayLike,
    /,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Array:
    """The cross-correlation of `[batch, inputs, *space]` and `[outputs, inputs / groups, *window]`.

    Each setting is one number, or has an entry for each of the one to three spatial axes. An entry
    of `padding` may be a pair, for the two ends.
    """
    return _core.conv(x, kernel, (stride, padding, dilation, groups))
