"""Rearranging, repeating and picking elements. What is a view in NumPy is one here."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from . import _core
from ._core import Array
from ._creation import copy as copy_of
from ._dtypes import int64, result_type, uint64
from ._info import is_traced, together
from ._reductions import along
from ._types import ArrayLike, Axes, Extent, Order, Shape

__all__ = [
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "diag", "diagonal", "expand_dims",
    "flip", "fliplr", "flipud", "isscalar", "matrix_transpose", "moveaxis", "ndim", "pad",
    "permute_dims", "ravel", "repeat", "reshape", "roll", "rot90", "shape", "size",
    "sliding_window_view", "squeeze", "strided", "swapaxes", "take", "take_along_axis", "tile",
    "transpose", "with_strided",
]  # fmt: skip


def as_array(x: ArrayLike) -> Array:
    """`x` itself if it is an array, so that views of the result are views of `x`."""
    return x if isinstance(x, Array) else _core.operand(x)


def several(items: Any) -> list[Any]:
    """The integers of a sequence or a vector, or one alone."""
    return list(items) if isinstance(items, Sequence) or np.ndim(items) else [items]


def require_shape(x: Array, wanted: Sequence[Extent], message: str) -> None:
    """Refuses an array of another shape, at run time if that is when an extent is known."""
    _core.check(x.ndim == len(wanted), message)
    for extent, other in zip(x.shape, wanted, strict=True):
        _core.check(extent == other, message)


def shape(x: ArrayLike, /) -> tuple[int, ...]:
    """The extent of each axis."""
    return as_array(x).shape


def ndim(x: ArrayLike, /) -> int:
    """The number of axes."""
    return as_array(x).ndim


def size(x: ArrayLike, /, axis: int | None = None) -> int:
    """The number of elements, or the extent of `axis`."""
    return as_array(x).size if axis is None else shape(x)[axis]


def isscalar(x: object, /) -> bool:
    """Whether `x` is a number, or an array that stands where NumPy would have one."""
    return x._is_scalar if isinstance(x, Array) else np.isscalar(x)


def reshape(
    x: ArrayLike, /, shape: Shape, order: Order = "C", *, copy: bool | None = None
) -> Array:
    """The same elements under another shape, in which one extent may be -1.

    They keep their row-major order, or with "F" their column-major one.
    """
    if order == "C":
        result = _core.reshape(x, shape)
    elif order == "F":
        result = _core.reshape(transpose(x), several(shape)[::-1]).T
    else:
        raise ValueError(f'reshape: the order is "C" or "F", not {order!r}')
    return copy_of(result) if copy else result


def ravel(x: ArrayLike, /, order: Order = "C") -> Array:
    """The elements along one axis, in the order of `reshape`."""
    return reshape(x, -1, order)


def permute_dims(x: ArrayLike, /, axes: Sequence[int]) -> Array:
    """The array whose axis `i` is axis `axes[i]` of `x`."""
    return _core.permute_dims(x, axes)


def transpose(x: ArrayLike, /, axes: Sequence[int] | None = None) -> Array:
    """As `permute_dims`, which by default reverses the axes."""
    return _core.transpose(x) if axes is None else _core.permute_dims(x, axes)


def matrix_transpose(x: ArrayLike, /) -> Array:
    """Each matrix in the last two axes, transposed."""
    return _core.matrix_transpose(x)


def swapaxes(x: ArrayLike, /, axis1: int, axis2: int) -> Array:
    """The array with two axes exchanged."""
    return _core.swapaxes(x, axis1, axis2)


def moveaxis(
    x: ArrayLike, /, source: int | Sequence[int], destination: int | Sequence[int]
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


def flipud(x: ArrayLike, /) -> Array:
    """The array with its rows in reverse order."""
    return flip(x, 0)


def fliplr(x: ArrayLike, /) -> Array:
    """The array with its columns in reverse order."""
    return flip(x, 1)


def rot90(x: ArrayLike, /, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Array:
    """The array after `k` quarter turns from the first of `axes` towards the second."""
    first, second = normalize_axis_tuple(axes, ndim(x))
    flipped = flip(x, [(), (second,), (first, second), (first,)][k % 4])
    return swapaxes(flipped, first, second) if k % 2 else flipped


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


def sliding_window_view(x: ArrayLike, window_shape: Shape, axis: Axes = None) -> Array:
    """Every window along these axes, or else the last ones. New last axes run over each."""
    x, lengths = as_array(x), several(window_shape)
    given = range(-len(lengths), 0) if axis is None else several(axis)
    if len(given) != len(lengths):
        raise ValueError(f"sliding_window_view: {len(lengths)} extents for {len(given)} axes")
    for at, length in zip(
        normalize_axis_tuple(given, x.ndim, allow_duplicate=True), lengths, strict=True
    ):
        x = _core.sliding_window_view(x, at, length)
    return x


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


def roll(x: ArrayLike, /, shift: Shape, axis: Axes = None) -> Array:
    """The elements moved along each axis, or in row-major order. Those that leave come back."""
    if axis is None:
        return copy_of(reshape(roll(ravel(x), shift, 0), shape(x)))
    shifts = several(shift)
    axes = list(axis) if isinstance(axis, Sequence) else [axis] * len(shifts)
    result = copy_of(x)
    for each in zip(shifts * len(axes) if len(shifts) == 1 else shifts, axes, strict=True):
        result = _core.roll(result, *each)
    return result


def tile(x: ArrayLike, /, reps: Shape) -> Array:
    """The whole array repeated so many times along each of its last axes."""
    return _core.tile(x, reps)


def repeat(
    x: ArrayLike,
    /,
    repeats: ArrayLike,
    axis: int | None = None,
    *,
    total_repeat_length: Extent | None = None,
) -> Array:
    """Each element repeated along `axis`, as often as one count or its own says.

    An array of traced counts needs their sum, as `total_repeat_length`.
    """
    is_traced_count = is_traced(repeats) and repeats.ndim == 0
    if (is_traced_count or isinstance(repeats, int | np.integer)) and total_repeat_length is None:
        return _core.repeat(*along(x, axis), repeats)
    return _core.repeat_each(*along(x, axis), repeats, total_repeat_length)


def pad(
    x: ArrayLike,
    pad_width: Extent | Sequence[Shape],
    mode: Literal["constant", "edge", "reflect", "symmetric", "wrap"] = "constant",
    *,
    constant_values: ArrayLike = 0,
) -> Array:
    """The array with new elements around each axis: one width, one pair, or a pair for each."""
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise ValueError(f"pad: the mode is constant, edge, reflect, symmetric or wrap, not {mode}")
    if mode == "symmetric":
        padded = copy_of(x)
        for axis, ends in enumerate(np.broadcast_to(np.asarray(pad_width), (padded.ndim, 2))):
            padded = take(padded, np.pad(np.arange(padded.shape[axis]), ends, mode), axis)
        return padded
    is_nested = any(isinstance(w, Sequence) or np.ndim(w) for w in several(pad_width))
    widths = several(pad_width) if is_nested else [pad_width]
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


def take(
    x: ArrayLike,
    /,
    indices: ArrayLike,
    axis: int | None = None,
    *,
    mode: Literal["raise", "wrap", "clip"] = "raise",
) -> Array:
    """The elements at `indices` along `axis`, or of the flattened array.

    `mode` says what a position out of range does. With "clip", every negative one is.
    """
    x, axis = along(x, axis)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f'take: the mode is "raise", "wrap" or "clip", not {mode!r}')
    if mode != "raise":
        x, indices = together(x, indices)
        dtype = uint64 if indices.dtype is uint64 else result_type(indices, int64)
        count = together(x, x.shape[normalize_axis_index(axis, x.ndim)])[1].astype(dtype)
        indices = indices.astype(dtype)
        indices = indices % count if mode == "wrap" else _core.clip(indices, 0, count - 1)
    return _core.take(x, axis, indices)


def take_along_axis(x: ArrayLike, /, indices: ArrayLike, axis: int = -1) -> Array:
    """From each line along `axis`, the elements at the same line of `indices`."""
    return _core.take_along_axis(x, axis, indices)
