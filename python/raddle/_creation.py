"""Making arrays, and converting them."""

from __future__ import annotations

import reprlib
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from . import _core
from ._core import Array
from ._dtypes import as_dtype, bfloat16, float64, int64, result_type
from ._info import MAIN_MEMORY, device_among, is_traced, placed, together

if TYPE_CHECKING:
    from ._types import ArrayLike, DTypeLike, Extent, Shape

__all__ = [
    "arange", "array", "asarray", "astype", "copy", "empty", "empty_like", "eye", "from_dlpack",
    "full", "full_like", "geomspace", "identity", "linspace", "logspace", "meshgrid", "ones",
    "ones_like", "tri", "tril", "triu", "zeros", "zeros_like",
]  # fmt: skip


def _holds_array(items: object) -> bool:
    if not isinstance(items, list | tuple):
        return False
    kinds = set(map(type, items))
    is_nested = any(issubclass(kind, list | tuple) for kind in kinds)
    return Array in kinds or (is_nested and any(map(_holds_array, items)))


def _stacked(items: Any, dtype: DTypeLike | None) -> Any:
    if not _holds_array(items):
        return items if dtype is None else asarray(items, dtype=dtype)
    return _core.stack([_stacked(item, dtype) for item in items], 0)


def asarray(
    obj: ArrayLike | Any,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Array:
    """An array with the elements of a number, a nested sequence, a buffer or another array.

    Another library's elements are copied, so that a later change to them does not show.
    """
    if device is not None:
        if copy is False and isinstance(obj, Array) and obj.device != _core.open_device(device):
            raise ValueError("asarray: a change of device needs a copy")
        return placed(device, lambda: asarray(obj, dtype, copy=copy))
    dtype = None if dtype is None else as_dtype(dtype)
    if isinstance(obj, Array):
        is_same = dtype is None or dtype is obj.dtype
        if copy is False and not is_same:
            raise ValueError("asarray: a change of type needs a copy")
        return astype(obj, dtype or obj.dtype, copy=bool(copy))
    if copy is False:
        raise ValueError("asarray: memory that its owner could change has to be copied")
    if _holds_array(obj):
        stacked = _stacked(obj, dtype)
        return _core.astype(stacked, stacked.dtype)
    if isinstance(obj, bytes):
        obj = memoryview(obj)
    # NumPy checks that Python's numbers fit. Any other conversion follows raddle's rules.
    is_python = isinstance(obj, list | tuple | int | range) and dtype is not bfloat16
    source = np.asarray(obj, dtype=dtype.dtype if dtype and is_python else None, order="C")
    if source.dtype.kind == "O":
        raise TypeError(f"arrays hold numbers, and {reprlib.repr(obj)} does not convert to them")
    own = as_dtype(source.dtype)
    if not source.dtype.isnative:
        source = source.astype(own.dtype)
    array = _core.from_buffer(source.reshape(-1).view(np.uint8), source.shape, own)
    return array if dtype is None or dtype is own else _core.astype(array, dtype)


def array(
    obj: ArrayLike | Any,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    copy: bool | None = True,
    ndmin: int = 0,
) -> Array:
    """As `asarray`, by default giving a new array. Leading axes bring its rank up to `ndmin`."""
    x = asarray(obj, dtype, device=device, copy=copy)
    return _core.expand_dims(x, list(range(ndmin - x.ndim))) if ndmin > x.ndim else x


def copy(x: ArrayLike, /) -> Array:
    """An array that assignments to `x` do not change. Memory is shared until one is written."""
    return asarray(x, copy=True)


def astype(
    x: ArrayLike, /, dtype: DTypeLike, *, copy: bool = True, device: str | None = None
) -> Array:
    """`x` converted to `dtype`. Integers wrap; floats truncate and saturate into integers."""
    if device is not None:
        return placed(device, lambda: astype(x, dtype, copy=copy))
    if not copy and isinstance(x, Array) and not x.weak_type and x.dtype is as_dtype(dtype):
        return x
    return _core.astype(x, dtype)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    """An array with the elements of anything that has `__dlpack__`, copied as by `asarray`."""
    if isinstance(x, Array):
        return asarray(x, device=device, copy=copy)
    if copy is False:
        raise BufferError("from_dlpack: memory that its owner could change has to be copied")
    if tuple(x.__dlpack_device__()) != MAIN_MEMORY:
        return asarray(_core.from_capsule(x), device=device)
    return asarray(np.from_dlpack(x), device=device)


def zeros(shape: Shape, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """An array of zeros, `float64` by default."""
    return placed(device, _core.zeros, shape, float64 if dtype is None else dtype)


def ones(shape: Shape, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """An array of ones, `float64` by default."""
    return placed(device, _core.ones, shape, float64 if dtype is None else dtype)


def empty(shape: Shape, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """An array to be filled in. It starts as zeros."""
    return zeros(shape, dtype, device=device)


def full(
    shape: Shape,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array:
    """`fill_value`, broadcast to `shape`."""
    return placed(
        device, _core.full, shape, fill_value, result_type(fill_value) if dtype is None else dtype
    )


def _like(
    x: ArrayLike, shape: Shape | None, dtype: DTypeLike | None, device: str | None
) -> dict[str, Any]:
    """The shape, the type and the device of `x`, unless others are given."""
    x = _core.operand(x)
    shape, dtype = x.shape if shape is None else shape, x.dtype if dtype is None else dtype
    return {"shape": shape, "dtype": dtype, "device": device or device_among(x)}


def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    shape: Shape | None = None,
    device: str | None = None,
) -> Array:
    """`fill_value`, by default in the shape of `x` and its type."""
    return full(fill_value=fill_value, **_like(x, shape, dtype, device))


def zeros_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    shape: Shape | None = None,
    device: str | None = None,
) -> Array:
    """Zeros, by default in the shape of `x` and its type."""
    return zeros(**_like(x, shape, dtype, device))


def ones_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    shape: Shape | None = None,
    device: str | None = None,
) -> Array:
    """Ones, by default in the shape of `x` and its type."""
    return ones(**_like(x, shape, dtype, device))


def empty_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    shape: Shape | None = None,
    device: str | None = None,
) -> Array:
    """An array like `x`, to be filled in. It starts as zeros."""
    return zeros_like(x, dtype, shape=shape, device=device)


def _traced_range(start: Any, stop: Any, step: Any) -> Any:
    if not isinstance(step, int | np.integer) or result_type(start, stop).kind not in "iu":
        raise TypeError("arange: only integer ends can be traced, and not the step; try `linspace`")
    if step == 0:
        raise ValueError("arange: the step is 0")
    start, stop = (_core.astype(end, int64) for end in (start, stop))
    span, stride = stop - start if step > 0 else start - stop, abs(int(step))
    return start + int(step) * _core.iota(_core.maximum((span + (stride - 1)) // stride, 0))


def arange(
    start: ArrayLike,
    stop: ArrayLike | None = None,
    step: ArrayLike = 1,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array:
    """The numbers `start`, `start + step` and so on, short of `stop`; or from 0 up to `start`.

    The ends may be traced integers, and then `step` must be a Python integer.
    """
    if device is not None:
        return placed(device, arange, start, stop, step, dtype)
    if stop is None:
        if is_traced(start) and step == 1:
            return _core.astype(_core.iota(start), int64 if dtype is None else dtype)
        start, stop = 0, start
    if any(map(is_traced, (start, stop, step))):
        return _core.astype(_traced_range(start, stop, step), int64 if dtype is None else dtype)
    dtype = result_type(int64, start, stop, step) if dtype is None else dtype
    return _core.arange(start, stop, step, dtype)


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: Extent = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Array:
    """`num` evenly spaced numbers from `start` to `stop`, or to one step short of it."""
    dtype = result_type(start, stop, 1.0) if dtype is None else dtype
    return placed(device, _core.linspace, start, stop, num, dtype, endpoint)


def logspace(
    start: ArrayLike, stop: ArrayLike, num: Extent = 50, endpoint: bool = True, base: float = 10.0
) -> Array:
    """`base` to the power of each number of `linspace`."""
    return base ** linspace(start, stop, num, endpoint)


def geomspace(start: ArrayLike, stop: ArrayLike, num: Extent = 50, endpoint: bool = True) -> Array:
    """`num` numbers from `start` to `stop`, or to one step short of it, in a constant ratio."""
    dtype, device = result_type(start, stop, 1.0), device_among(start, stop)
    start, stop = (end.astype(dtype) for end in together(start, stop))
    _core.check((start != 0) & (stop != 0), "geomspace: an end cannot be 0")
    # The ratio of the ends may overflow, where their logarithms do not.
    sign = _core.sign(start)
    powers = linspace(_core.log10(start / sign), _core.log10(stop / sign), num, endpoint)
    share = linspace(0, 1, num, endpoint, device=device)
    return _core.where(share == 0, start, _core.where(share == 1, stop, sign * 10**powers))


def _diagonal(k: Extent) -> Extent:
    """A diagonal beyond every array is as good as any other that is."""
    return max(-(2**48), min(k, 2**48)) if isinstance(k, int) else k


def eye(
    n_rows: Extent,
    n_cols: Extent | None = None,
    /,
    k: Extent = 0,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Array:
    """A matrix with ones on the diagonal that is `k` above the main one, and zeros elsewhere."""
    columns = n_rows if n_cols is None else n_cols
    return placed(
        device, _core.eye, n_rows, columns, _diagonal(k), float64 if dtype is None else dtype
    )


def identity(n: Extent, dtype: DTypeLike | None = None) -> Array:
    """The identity matrix of order `n`."""
    return eye(n, dtype=dtype)


def tri(
    n_rows: Extent, n_cols: Extent | None = None, /, k: Extent = 0, dtype: DTypeLike | None = None
) -> Array:
    """A matrix with ones on and below the diagonal that is `k` above the main one."""
    return tril(ones((n_rows, n_rows if n_cols is None else n_cols), dtype), k)


def tril(x: ArrayLike, /, k: Extent = 0) -> Array:
    """Each matrix, with zeros above the diagonal that is `k` above the main one."""
    return _core.tril(x, _diagonal(k))


def triu(x: ArrayLike, /, k: Extent = 0) -> Array:
    """Each matrix, with zeros below the diagonal that is `k` above the main one."""
    return _core.triu(x, _diagonal(k))


def meshgrid(
    *arrays: ArrayLike, indexing: Literal["xy", "ij"] = "xy", sparse: bool = False
) -> tuple[Array, ...]:
    """The coordinates of every point of the grid that the vectors span, one array for each.

    If they are `sparse`, each has extent 1 along the axes on which it is constant.
    """
    grids = _core.meshgrid(arrays, indexing)
    if not sparse:
        return grids
    axes = [1 - at if at < 2 <= len(grids) and indexing == "xy" else at for at in range(len(grids))]
    return tuple(
        _core.reshape(+_core.operand(x), [-1 if at == own else 1 for at in range(len(axes))])
        for x, own in zip(arrays, axes, strict=True)
    )
