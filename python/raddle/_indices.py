"""Arrays of positions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _core
from ._core import Array
from ._creation import arange, asarray, linspace, meshgrid
from ._dtypes import int64
from ._info import together
from ._manipulation import several
from ._types import ArrayLike, DTypeLike, Shape

__all__ = [
    "diag_indices", "indices", "ix_", "mgrid", "ravel_multi_index", "tril_indices", "triu_indices",
    "unravel_index",
]  # fmt: skip


def indices(dimensions: Sequence[int], dtype: DTypeLike = int64) -> Array:
    """For each axis of the shape `dimensions`, every element's position along it."""
    return _core.stack(meshgrid(*(arange(n, dtype=dtype) for n in dimensions), indexing="ij"), 0)


class Grid:
    """`mgrid[a:b, c:d]` stacks the grids of ranges. A step of `5j` means 5 points, with both ends."""

    def __getitem__(self, ranges: slice | tuple[slice, ...]) -> Array:
        if isinstance(ranges, tuple):
            return _core.stack(meshgrid(*(self[each] for each in ranges), indexing="ij"), 0)
        start = 0 if ranges.start is None else ranges.start
        if isinstance(ranges.step, complex):
            return linspace(start, ranges.stop, int(abs(ranges.step)))
        return arange(start, ranges.stop, 1 if ranges.step is None else ranges.step)


mgrid = Grid()


def ix_(*vectors: ArrayLike) -> tuple[Array, ...]:
    """The index that picks every combination of these positions, or masks, one for each axis."""
    chosen = (x.nonzero()[0] if x.dtype.kind == "b" else x for x in together(*vectors))
    return meshgrid(*chosen, indexing="ij", sparse=True)


def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    """The index of the main diagonal of an array whose `ndim` axes have extent `n`."""
    return (arange(n),) * ndim


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """The rows and the columns of the elements that `tril` keeps of an `n` by `m` matrix."""
    # NumPy works them out, so that their number is known under `jit`.
    return tuple(map(asarray, np.tril_indices(n, k, m)))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """The rows and the columns of the elements that `triu` keeps of an `n` by `m` matrix."""
    return tuple(map(asarray, np.triu_indices(n, k, m)))


def _positions(x: Array, extent: Any, name: str) -> Array:
    if x.dtype.kind not in "iu":
        raise TypeError(f"{name}: positions are integers, not {x.dtype}")
    x = x.astype(int64)
    _core.check((x >= 0) & (x < extent), f"{name}: a position is out of range")
    return x


def unravel_index(indices: ArrayLike, shape: Shape) -> tuple[Array, ...]:
    """The position along each axis of `shape`, from positions in row-major order."""
    shape = several(shape)
    flat = _positions(_core.operand(indices), math.prod(shape), "unravel_index")
    return tuple(flat // math.prod(shape[axis + 1 :]) % n for axis, n in enumerate(shape))


def ravel_multi_index(multi_index: Sequence[ArrayLike] | Array, dims: Shape) -> Array:
    """The positions in row-major order, from those along each axis of the shape `dims`."""
    dims = several(dims)
    if len(multi_index) != len(dims):
        raise ValueError(f"ravel_multi_index: {len(multi_index)} positions for {len(dims)} axes")
    flat: Any = 0
    for along, extent in zip(together(*multi_index), dims, strict=True):
        flat = flat * extent + _positions(along, extent, "ravel_multi_index")
    return _core.operand(flat)
