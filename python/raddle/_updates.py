"""Updates that leave an array as it is, and give a new one."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from . import _core
from ._core import Array
from ._creation import ones_like, zeros_like
from ._dtypes import iinfo, int64, result_type, uint64
from ._info import together
from ._types import ArrayLike, Extent

__all__ = ["segment_sum"]

Mode: TypeAlias = Literal["promise_in_bounds", "clip", "drop", "fill"] | None


def _axes_taken(item: Any) -> int:
    """How many axes an item of an index applies to."""
    if item is None or item is Ellipsis:
        return 0
    if isinstance(item, slice):
        return 1
    item = _core.operand(item)
    return int(item.ndim) if item.dtype.kind == "b" else 1


def _signed(positions: Array) -> Array:
    """As `int64`. One too large for that stays out of range, rather than counting from the end."""
    if positions.dtype is uint64:
        positions = _core.minimum(positions, iinfo(int64).max)
    return positions.astype(int64)


def _within_reach(x: Array, index: Any, mode: Mode, spare: ArrayLike) -> tuple[Array, Any]:
    """An array and an index with no position out of range.

    With "clip" such a position goes to the nearest end. Otherwise its axis gains a `spare` element
    for it.
    """
    if mode not in ("clip", "drop", "fill"):
        raise ValueError(f'the mode is "clip", "drop", "fill" or None, not {mode!r}')
    items = list(index) if isinstance(index, tuple) else [index]
    counts, widths, axis = [*map(_axes_taken, items)], [(0, 0)] * x.ndim, 0
    if sum(counts) > x.ndim:
        raise IndexError(f"the index takes {sum(counts)} axes, and the array has {x.ndim}")
    for place, item in enumerate(items):
        is_basic = item is None or item is Ellipsis or isinstance(item, slice)
        if not is_basic and (given := together(x, item)[1]).dtype.kind in "iu":
            extent, given = x.shape[axis], _signed(given)
            given = _core.where(given < 0, given + extent, given)
            nearest = _core.clip(given, 0, extent - 1)
            items[place] = (
                nearest if mode == "clip" else _core.where(nearest == given, given, extent)
            )
            widths[axis] = (0, 1)
        axis += x.ndim - sum(counts) if item is Ellipsis else counts[place]
    return x if mode == "clip" else _core.pad(x, widths, spare), tuple(items)


def _missing(x: Array) -> ArrayLike:
    """What JAX reads out of range."""
    if x.dtype.kind in "iu":
        return iinfo(x).min if x.dtype.kind == "i" else iinfo(x).max
    return True if x.dtype.kind == "b" else float("nan")


class Cells:
    """Some elements of an array. Each update gives a new array, made in place where that is safe.

    A position out of range is an error, unless there is a `mode`. "clip" takes the nearest one.
    "drop" and "fill" skip its update and read `fill_value` for it, at the cost of a padded copy.
    """

    __slots__ = ("_array", "_index")

    def __init__(self, array: Array, index: Any) -> None:
        self._array, self._index = array, index

    def _updated(self, update: Callable[..., Array], values: ArrayLike, mode: Mode) -> Array:
        if mode in (None, "promise_in_bounds"):
            return update(self._array, self._index, values)
        updated = update(*_within_reach(self._array, self._index, mode, False), values)
        return +updated[tuple(map(slice, self._array.shape))]

    def get(self, *, mode: Mode = None, fill_value: ArrayLike | None = None) -> Array:
        """These elements. `fill_value` is by default NaN, or the integer furthest from 0."""
        x, index = self._array, self._index
        if fill_value is not None or mode not in (None, "promise_in_bounds"):
            spare = _missing(x) if fill_value is None else fill_value
            x, index = _within_reach(x, index, mode or "fill", spare)
        return +x[index]

    def set(self, values: ArrayLike, /, *, mode: Mode = None) -> Array:
        """The array with `values` here. Of several values for one element, the last wins."""
        return self._updated(_core.at_set, values, mode)

    def add(self, values: ArrayLike, /, *, mode: Mode = None) -> Array:
        """The array with `values` added here. An element selected twice is added to twice."""
        return self._updated(_core.at_add, values, mode)

    def subtract(self, values: ArrayLike, /, *, mode: Mode = None) -> Array:
        """The array with `values` subtracted here, once for each time that an element is selected."""
        return self.add(-_core.astype(values, result_type(self._array, values)), mode=mode)

    def multiply(self, values: ArrayLike, /, *, mode: Mode = None) -> Array:
        """The array with these elements multiplied by `values`."""
        return self._updated(_core.at_multiply, values, mode)

    def divide(self, values: ArrayLike, /, *, mode: Mode = None) -> Array:
        """The array with these elements divided by `values`."""
        return self._array / ones_like(self._array).at[self._index].multiply(values, mode=mode)

    def min(self, values: ArrayLike, /, *, mode: Mode = None) -> Array:
        """The array with these elements lowered to `values`, where those are less."""
        return self._updated(_core.at_min, values, mode)

    def max(self, values: ArrayLike, /, *, mode: Mode = None) -> Array:
        """The array with these elements raised to `values`, where those are greater."""
        return self._updated(_core.at_max, values, mode)


class At:
    """Selects elements for an update that leaves the array as it is: `x.at[index].set(values)`."""

    __slots__ = ("_array",)

    def __init__(self, array: Array) -> None:
        self._array = array

    def __getitem__(self, index: Any) -> Cells:
        return Cells(self._array, index)


def segment_sum(data: ArrayLike, segment_ids: ArrayLike, num_segments: Extent) -> Array:
    """For each number below `num_segments`, the sum of the rows of `data` that have it.

    As in `jax.ops`, a row with any other number is left out.
    """
    data, numbers = together(data, segment_ids)
    totals = zeros_like(data, shape=(num_segments, *data.shape[numbers.ndim :]))
    return totals.at[
        _core.where(numbers < 0, _core.astype(num_segments, int64), _signed(numbers))
    ].add(data, mode="drop")
