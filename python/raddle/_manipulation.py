"""Rearranging, joining and splitting. What is a view in NumPy is one here."""

import itertools
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from . import _core
from ._core import Array
from ._creation import copy as copy_of
from ._info import together
from ._reductions import along
from ._types import ArrayLike, Axes, Extent, Shape

__all__ = [
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "concat", "concatenate", "diag",
    "diagonal", "expand_dims", "flip", "hstack", "matrix_transpose", "moveaxis", "ndim", "pad",
    "permute_dims", "ravel", "repeat", "reshape", "roll", "shape", "size", "sliding_window_view",
    "split", "squeeze", "stack", "strided", "swapaxes", "take", "take_along_axis", "tile",
    "transpose", "unstack", "vstack", "with_strided",
]  # fmt: skip


def _as_array(x: ArrayLike) -> Array:
    """`x` itself if it is an array, so that views of the result are views of `x`."""
    return x if isinstance(x, Array) else _core.operand(x)


def shape(x: ArrayLike, /) -> tuple[int, ...]:
    """The extent of each axis."""
    return _as_array(x).shape


def ndim(x: ArrayLike, /) -> int:
    """The number of axes."""
    return _as_array(x).ndim


def size(x: ArrayLike, /) -> int:
    """The number of elements."""
    return _as_array(x).size


def reshape(x: ArrayLike, /, shape: Shape, *, copy: bool | None = None) -> Array:
    """The same elements in row-major order under another shape, in which one extent may be -1."""
    result = _core.reshape(x, shape)
    return copy_of(result) if copy else result


def ravel(x: ArrayLike, /) -> Array:
    """The elements in row-major order, along one axis."""
    return _core.reshape(x, -1)


def permute_dims(x: ArrayLike, /, axes: Sequence[int]) -> Array:
    """The array whose axis `i` is axis `axes[i]` of `x`."""
    return _core.permute_dims(x, axes)


def transpose(x: ArrayLike, /, axes: Sequence[int] | None = None) -> Array:
    """As `permute_dims`, which by default reverses the axes."""
    return _core.transpose(x) if axes is None else _core.permute_dims(x, axes)


def matrix_transpose(x: ArrayLike, /) -> Array:
    """Each matrix in the last two axes, transposed."""
    return _core.matrix_transpose(x)


def swapaxes(x: ArrayLike, axis1: int, axis2: int, /) -> Array:
    """The array with two axes exchanged."""
    return _core.swapaxes(x, axis1, axis2)


def moveaxis(
    x: ArrayLike, source: int | Sequence[int], destination: int | Sequence[int], /
) -> Array:
    """The array with the `source` axes at `destination`, and the others in their order."""
    rank = ndim(x)
    targets, sources = (normalize_axis_tuple(axes, rank) for axes in (destination, source))
    moved = dict(zip(targets, sources, strict=True))
    others = (axis for axis in range(rank) if axis not in sources)
    return permute_dims(x, [moved[at] if at in moved else next(others) for at in range(rank)])


def expand_dims(x: ArrayLike, /, axis: int | Sequence[int] = 0) -> Array:
    """The array with new axes of extent 1, at these positions of the result."""
    return _core.expand_dims(x, axis)


def squeeze(x: ArrayLike, /, axis: Axes = None) -> Array:
    """The array without these axes of extent 1, or without all such."""
    return _core.squeeze(x, axis)


def flip(x: ArrayLike, /, axis: Axes = None) -> Array:
    """The array with these axes, or all, running backwards."""
    return _core.flip(x, axis)


def broadcast_to(x: ArrayLike, /, shape: Shape) -> Array:
    """The array repeated along new leading axes, and along those of extent 1, to fill `shape`."""
    return _core.broadcast_to(x, shape)


def broadcast_shapes(*shapes: Shape) -> tuple[int, ...]:
    """The shape that all of `shapes` broadcast to."""
    return _core.broadcast_shapes(shapes)


def broadcast_arrays(*arrays: ArrayLike) -> tuple[Array, ...]:
    """Each array, broadcast to the shape of them all."""
    common = broadcast_shapes(*map(shape, arrays))
    return tuple(broadcast_to(x, common) for x in together(*arrays))


def diagonal(x: ArrayLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """The diagonal that is `offset` above the main one of two axes, as the last axis."""
    return _core.diagonal(moveaxis(x, (axis1, axis2), (-2, -1)), offset)


def diag(x: ArrayLike, /, k: int = 0) -> Array:
    """Diagonal `k` of a matrix, or the matrix that has a vector on that diagonal."""
    if ndim(x) == 2:
        return diagonal(x, k)
    before, after = max(-k, 0), max(k, 0)
    return pad(_core.einsum("i->ii", [x]), ((before, after), (after, before)))


def sliding_window_view(x: ArrayLike, window_shape: Extent, axis: int = -1) -> Array:
    """Every run of `window_shape` elements along `axis`. A new last axis runs over each."""
    return _core.sliding_window_view(x, axis, window_shape)


def strided(x: ArrayLike, /, offset: Extent, shape: Shape, strides: int | Sequence[int]) -> Array:
    """The array of `shape` whose element `i` is `x.ravel()[offset + dot(i, strides)]`.

    Strides count elements, not bytes. Positions may repeat, and all must exist. The offset and the
    shape may be traced. Assignment to the result does not change `x`; `with_strided` does that.
    """
    return _core.strided(x, offset, shape, strides)


def with_strided(
    x: ArrayLike, /, offset: Extent, strides: int | Sequence[int], values: ArrayLike
) -> Array:
    """`x` with `values` in the elements that `strided` would pick for their shape.

    Each stride must step past all that the shorter ones reach, so that no position repeats.
    """
    return _core.with_strided(x, offset, strides, values)


def concat(arrays: Sequence[ArrayLike] | Array, /, axis: int | None = 0) -> Array:
    """The arrays one after another along `axis`; with None, their flattened elements."""
    if axis is None:
        return _core.concat([ravel(x) for x in arrays], 0)
    return _core.concat(list(arrays), axis)


concatenate = concat


def stack(arrays: Sequence[ArrayLike] | Array, /, axis: int = 0) -> Array:
    """Arrays of one shape side by side along a new axis."""
    return _core.stack(list(arrays), axis)


def _with_rank(x: ArrayLike, rank: int) -> Array:
    return expand_dims(x, list(range(rank - ndim(x))))


def vstack(arrays: Sequence[ArrayLike], /) -> Array:
    """The arrays one below another. Vectors are rows."""
    return concat([_with_rank(x, 2) for x in together(*arrays)])


def hstack(arrays: Sequence[ArrayLike], /) -> Array:
    """The arrays side by side: along their second axis, or their only one."""
    parts = [_with_rank(x, 1) for x in together(*arrays)]
    return concat(parts, 1 if parts and parts[0].ndim > 1 else 0)


def _parts(x: Array, axis: int, items: Sequence[int | slice]) -> list[Array]:
    before = (slice(None),) * normalize_axis_index(axis, x.ndim)
    return [x[*before, item] for item in items]


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The array at each position of `axis`."""
    x = _as_array(x)
    return tuple(_parts(x, axis, range(x.shape[normalize_axis_index(axis, x.ndim)])))


def split(x: ArrayLike, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Array]:
    """So many equal parts along `axis`, or the parts before, between and after some positions."""
    x = _as_array(x)
    if isinstance(indices_or_sections, int | np.integer):
        count, length = indices_or_sections, x.shape[normalize_axis_index(axis, x.ndim)]
        if count > 0 and isinstance(length, Array):
            _core.check(length % count == 0, f"the elements do not make {count} equal parts")
        elif count <= 0 or length % count:
            raise ValueError(f"split: {length} elements do not make {count} equal parts")
        indices_or_sections = [part * length // count for part in range(1, count)]
    bounds = itertools.pairwise([None, *indices_or_sections, None])
    return _parts(x, axis, [slice(*pair) for pair in bounds])


def roll(x: ArrayLike, /, shift: Shape, axis: Axes = None) -> Array:
    """The elements moved along each axis, or in row-major order. Those that leave come back."""
    if axis is None:
        return copy_of(reshape(roll(ravel(x), shift, 0), shape(x)))
    shifts = list(shift) if isinstance(shift, Sequence) else [shift]
    axes = list(axis) if isinstance(axis, Sequence) else [axis] * len(shifts)
    result = copy_of(x)
    for each in zip(shifts * len(axes) if len(shifts) == 1 else shifts, axes, strict=True):
        result = _core.roll(result, *each)
    return result


def tile(x: ArrayLike, repetitions: Shape, /) -> Array:
    """The whole array repeated so many times along each of its last axes."""
    return _core.tile(x, repetitions)


def repeat(
    x: ArrayLike,
    repeats: ArrayLike,
    /,
    axis: int | None = None,
    *,
    total_repeat_length: Extent | None = None,
) -> Array:
    """Each element repeated along `axis`, as often as one count or its own says.

    An array of traced counts needs their sum, as `total_repeat_length`.
    """
    is_traced_count = isinstance(repeats, Array) and repeats._is_traced and repeats.ndim == 0
    if (is_traced_count or isinstance(repeats, int | np.integer)) and total_repeat_length is None:
        return _core.repeat(*along(x, axis), repeats)
    return _core.repeat_each(*along(x, axis), repeats, total_repeat_length)


def pad(
    x: ArrayLike,
    pad_width: Extent | Sequence[Shape],
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
    *,
    constant_values: ArrayLike = 0,
) -> Array:
    """The array with new elements around each axis: one width, one pair, or a pair for each."""
    is_nested = isinstance(pad_width, Sequence) and any(isinstance(w, Sequence) for w in pad_width)
    widths = pad_width if is_nested else [pad_width]
    if mode != "constant":
        return _core.pad(x, widths, mode)
    if not isinstance(constant_values, Sequence) and getattr(constant_values, "ndim", 0) == 0:
        return _core.pad(x, widths, constant_values)
    # A value for each end of each axis. As in NumPy, the later axis decides a corner.
    padded = _core.pad(x, [(0, 0)], 0)
    ends = np.broadcast_to(np.asarray(pad_width), (padded.ndim, 2))
    values = np.broadcast_to(np.asarray(constant_values), ends.shape)
    for axis, side in np.ndindex(padded.ndim, 2):
        one_end = np.zeros_like(ends)
        one_end[axis, side] = ends[axis, side]
        padded = _core.pad(padded, one_end.tolist(), values[axis, side].item())
    return padded


def take(x: ArrayLike, indices: ArrayLike, /, axis: int | None = None) -> Array:
    """The elements at `indices` along `axis`, or of the flattened array."""
    return _core.take(*along(x, axis), indices)


def take_along_axis(x: ArrayLike, indices: ArrayLike, /, axis: int = -1) -> Array:
    """From each line along `axis`, the elements at the same line of `indices`."""
    return _core.take_along_axis(x, axis, indices)
