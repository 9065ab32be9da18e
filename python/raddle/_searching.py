"""Sorting, searching and sets. Under `jit`, a size that depends on data is a run-time size."""

import itertools
from typing import Any, Literal, NamedTuple

from . import _core
from ._core import Array
from ._reductions import along
from ._types import ArrayLike, Extent

__all__ = [
    "argsort", "bincount", "interp", "isin", "nonzero", "searchsorted", "sort", "top_k", "unique",
    "unique_all", "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip


def sort(
    x: ArrayLike, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Array:
    """Each line along `axis` in order. NaN counts as the greatest, and -0 as less than 0."""
    return _core.sort(*along(x, axis), descending)


def argsort(
    x: ArrayLike, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Array:
    """The positions that put each line along `axis` in the order of `sort`."""
    return _core.argsort(*along(x, axis), descending)


def top_k(x: ArrayLike, k: Extent, /, *, axis: int = -1) -> tuple[Array, Array]:
    """The `k` greatest elements of each line along `axis`, greatest first, and their positions."""
    return _core.top_k(x, k, axis)


def searchsorted(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    side: Literal["left", "right"] = "left",
    sorter: ArrayLike | None = None,
) -> Array:
    """Where each of `x2` belongs in the vector `x1`, which is sorted or which `sorter` sorts."""
    return _core.searchsorted(x1, x2, side, sorter)


def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
) -> Array:
    """At `x`, the function that is `fp` at the ascending `xp` and linear between them."""
    return _core.interp(x, xp, fp, left, right)


def nonzero(x: ArrayLike, /) -> tuple[Array, ...]:
    """For each axis, the positions of the elements that are not zero, in row-major order."""
    return _core.nonzero(x)


def isin(x1: ArrayLike, x2: ArrayLike, /, *, invert: bool = False) -> Array:
    """Whether each element of `x1` equals one of `x2`, or with `invert` equals none."""
    found = _core.isin(x1, x2)
    return ~found if invert else found


def bincount(
    x: ArrayLike,
    /,
    weights: ArrayLike | None = None,
    minlength: int = 0,
    *,
    length: Extent | None = None,
) -> Array:
    """How often each number from 0 up occurs, or the sum of its weights.

    A traced `x` needs the `length` of the result, and an element beyond that is an error.
    """
    return _core.bincount(x, weights, minlength, length)


class UniqueAll(NamedTuple):
    """The result of `unique_all`."""

    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    """The result of `unique_counts`."""

    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    """The result of `unique_inverse`."""

    values: Array
    inverse_indices: Array


def unique_all(x: ArrayLike, /) -> UniqueAll:
    """The distinct elements, where each first occurs, which each element is, and their counts."""
    return UniqueAll(*_core.unique_all(x))


def unique_counts(x: ArrayLike, /) -> UniqueCounts:
    """The distinct elements, and how often each occurs."""
    return UniqueCounts(*_core.unique_counts(x))


def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    """The distinct elements, and which of them each element of `x` is."""
    return UniqueInverse(*_core.unique_inverse(x))


def unique_values(x: ArrayLike, /) -> Array:
    """The distinct elements in ascending order. Every NaN is distinct."""
    return _core.unique_values(x)


def unique(
    x: ArrayLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Any:
    """`unique_values`, or a tuple of that and the parts of `unique_all` that are asked for."""
    wanted = [True, return_index, return_inverse, return_counts]
    if not any(wanted[1:]):
        return unique_values(x)
    return tuple(itertools.compress(unique_all(x), wanted))
