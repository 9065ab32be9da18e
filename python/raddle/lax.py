"""What `jax.lax` has that NumPy lacks, under its names and signatures."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from . import _absent, _core
from ._control import associative_scan, cond, fori_loop, reduce, scan, switch, while_loop, within
from ._core import Array
from ._dtypes import int64
from ._elementwise import erf, rsqrt
from ._info import together
from ._searching import top_k
from ._transforms import stop_gradient
from ._types import ArrayLike, Extent

__all__ = [
    "associative_scan", "clamp", "cond", "dynamic_index_in_dim", "dynamic_slice",
    "dynamic_slice_in_dim", "dynamic_update_index_in_dim", "dynamic_update_slice",
    "dynamic_update_slice_in_dim", "erf", "fori_loop", "map", "reduce", "rsqrt", "scan", "select",
    "stop_gradient", "switch", "top_k", "while_loop",
]  # fmt: skip


def map(f: Callable[[Any], Any], xs: Any, *, batch_size: int | None = None) -> Any:
    """`f` of each row of the arrays of `xs`, stacked. JAX's `batch_size` is accepted and ignored."""
    return scan(lambda _, x: (None, f(x)), None, xs)[1]


def select(pred: ArrayLike, on_true: ArrayLike, on_false: ArrayLike) -> Array:
    """`raddle.where`."""
    return _core.where(pred, on_true, on_false)


def clamp(min: ArrayLike, x: ArrayLike, max: ArrayLike) -> Array:
    """`raddle.clip`."""
    return _core.clip(x, min, max)


def _run(x: Array, axis: int, start: Any, length: Any) -> slice:
    """`length` positions of `axis` from `start`, moved to fit. A negative one counts from the end."""
    extent = x.shape[axis]
    if isinstance(length, int) and isinstance(extent, int) and not 0 <= length <= extent:
        raise ValueError(f"a slice of {length} does not fit axis {axis} of {x.shape}")
    if isinstance(start, int) and isinstance(extent - length, int):
        first = max(0, min(start + extent if start < 0 else start, extent - length))
        return slice(first, first + length)
    start = _core.operand(start)
    if start.dtype.kind not in "iu":
        raise TypeError(f"a slice starts at an integer, not at a {start.dtype}")
    start = start.astype(int64)
    start = _core.clip(_core.where(start < 0, start + extent, start), 0, extent - length)
    # The promise keeps the length from becoming a run-time extent.
    first = within(start, 0, extent - length)
    return slice(first, first + length)


def _box(x: Array, starts: Sequence[Any] | Array, lengths: Sequence[Extent]) -> tuple[slice, ...]:
    if not len(starts) == len(lengths) == x.ndim:
        raise ValueError(f"a slice of {x.shape} takes {x.ndim} starts and {x.ndim} extents")
    return tuple(_run(x, *each) for each in zip(range(x.ndim), starts, lengths, strict=True))


def _along(x: Array, axis: int, start: Any, length: Extent) -> tuple[slice, ...]:
    axis = normalize_axis_index(axis, x.ndim)
    return *[slice(None)] * axis, _run(x, axis, start, length)


def dynamic_slice(
    operand: ArrayLike, start_indices: Sequence[Any] | Array, slice_sizes: Sequence[Extent]
) -> Array:
    """The block of shape `slice_sizes` at starts that may be traced, and are moved so that it fits."""
    x = _core.operand(operand)
    return +x[_box(x, start_indices, slice_sizes)]


def dynamic_slice_in_dim(
    operand: ArrayLike, start_index: ArrayLike, slice_size: Extent, axis: int = 0
) -> Array:
    """`dynamic_slice` along one axis."""
    x = _core.operand(operand)
    return +x[_along(x, axis, start_index, slice_size)]


def dynamic_index_in_dim(
    operand: ArrayLike, index: ArrayLike, axis: int = 0, keepdims: bool = True
) -> Array:
    """`dynamic_slice` of one position along one axis."""
    found = dynamic_slice_in_dim(operand, index, 1, axis)
    return found if keepdims else +found.squeeze(axis)


def dynamic_update_slice(
    operand: ArrayLike, update: ArrayLike, start_indices: Sequence[Any] | Array
) -> Array:
    """The array with `update` in the block that `dynamic_slice` would pick for its shape."""
    x, update = together(operand, update)
    return x.at[_box(x, start_indices, update.shape)].set(update)


def dynamic_update_slice_in_dim(
    operand: ArrayLike, update: ArrayLike, start_index: ArrayLike, axis: int
) -> Array:
    """`dynamic_update_slice` along one axis."""
    x, update = together(operand, update)
    return x.at[_along(x, axis, start_index, update.shape[axis])].set(update)


def dynamic_update_index_in_dim(
    operand: ArrayLike, update: ArrayLike, index: ArrayLike, axis: int
) -> Array:
    """`dynamic_update_slice` of one position along one axis, which `update` need not have."""
    x, update = together(operand, update)
    update = update if update.ndim == x.ndim else _core.expand_dims(update, axis)
    return dynamic_update_slice_in_dim(x, update, index, axis)


_absent.advise(__name__)
