"""Sorting, searching and sets. Under `jit`, a size that depends on data is a run-time size."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from . import _core
from ._core import Array
from ._dtypes import result_type
from ._info import together
from ._joining import append
from ._reductions import along
from ._types import ArrayLike, Extent

__all__ = [
    "argpartition", "argsort", "argwhere", "bincount", "digitize", "flatnonzero", "interp",
    "intersect1d", "isin", "lexsort", "nonzero", "partition", "searchsorted", "setdiff1d", "sort",
    "top_k", "union1d", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip


def sort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    *,
    descending: bool = False,
    stable: bool = True,
    kind: str | None = None,
) -> Array:
    """Each line along `axis` in order. NaN counts as the greatest, and -0 as less than 0.

    There is one algorithm, which is stable, whatever `stable` and `kind` say.
    """
    return _core.sort(*along(x, axis), descending)


def argsort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    *,
    descending: bool = False,
    stable: bool = True,
    kind: str | None = None,
) -> Array:
    """The positions that put each line along `axis` in the order of `sort`."""
    return _core.argsort(*along(x, axis), descending)


def top_k(x: ArrayLike, /, k: Extent, *, axis: int = -1) -> tuple[Array, Array]:
    """The `k` greatest elements of each line along `axis`, greatest first, and their positions."""
    return _core.top_k(x, k, axis)


def lexsort(keys: Sequence[ArrayLike] | Array, axis: int = -1) -> Array:
    """The positions that sort by the last key, its ties by the one before, and so on."""
    first, *others = together(*keys)
    order = argsort(first, axis)
    for key in others:
        ranks = argsort(_core.take_along_axis(key, axis, order), axis)
        order = _core.take_along_axis(order, axis, ranks)
    return order


def partition(x: ArrayLike, /, kth: int | Sequence[int], axis: int | None = -1) -> Array:
    """`sort`, which is a partition at every `kth`. To do less work, use `top_k`."""
    return sort(x, axis)


def argpartition(x: ArrayLike, /, kth: int | Sequence[int], axis: int | None = -1) -> Array:
    """`argsort`, which gives a partition at every `kth`. To do less work, use `top_k`."""
    return argsort(x, axis)


def searchsorted(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    side: Literal["left", "right"] = "left",
    sorter: ArrayLike | None = None,
) -> Array:
    """Where each of `x2` belongs in the vector `x1`, which is sorted or which `sorter` sorts."""
    return _core.searchsorted(x1, x2, side, sorter)


def digitize(x: ArrayLike, /, bins: ArrayLike, right: bool = False) -> Array:
    """Which bin each element is in, between edges that ascend or descend.

    A bin includes its lower edge, or with `right` its upper one.
    """
    x, bins = together(x, bins)
    rises, falls = (bins[:-1] < bins[1:]).any(), (bins[:-1] > bins[1:]).any()
    _core.check(~(rises & falls), "digitize: the edges must ascend or descend")
    found = searchsorted(sort(bins), x, "left" if right else "right")
    return _core.where(falls, bins.size - found, found)


def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
) -> Array:
    """At `x`, the function that is `fp` at the ascending `xp` and linear between them."""
    return _core.interp(x, xp, fp, left, right)


def nonzero(x: ArrayLike, /, *, size: int | None = None, fill_value: int = 0) -> tuple[Array, ...]:
    """For each axis, the positions of the elements that are not zero, in row-major order.

    With a `size`, there are just so many: the first, and then `fill_value`.
    """
    found = _core.nonzero(x)
    if size is None:
        return found
    return tuple(+_core.pad(each, [(0, size)], fill_value)[:size].reshape(size) for each in found)


def flatnonzero(x: ArrayLike, /) -> Array:
    """The positions in the flattened array of the elements that are not zero."""
    return nonzero(_core.reshape(x, -1))[0]


def argwhere(x: ArrayLike, /) -> Array:
    """A row with the position of each element that is not zero."""
    return _core.stack(nonzero(x), 1)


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


def union1d(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The distinct elements that either array has, in ascending order."""
    return unique_values(append(x1, x2))


def intersect1d(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The distinct elements that both arrays have, in ascending order."""
    x1, x2 = together(x1, x2)
    values = unique_values(x1.astype(result_type(x1, x2)))
    return values[isin(values, x2)]


def setdiff1d(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The distinct elements of `x1` that `x2` lacks, in ascending order."""
    x1, x2 = together(x1, x2)
    values = unique_values(x1)
    return values[isin(values, x2, invert=True)]
