"""Joining arrays, and splitting them into views."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from . import _core, tree
from ._core import Array
from ._info import together
from ._manipulation import as_array, expand_dims, moveaxis, ndim, ravel, shape
from ._reductions import along
from ._types import ArrayLike

__all__ = [
    "append", "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "block", "column_stack",
    "concat", "concatenate", "delete", "dstack", "hsplit", "hstack", "insert", "ravel_pytree",
    "split", "stack", "unstack", "vsplit", "vstack",
]  # fmt: skip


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
    missing = rank - ndim(x)
    return expand_dims(x, list(range(missing))) if missing > 0 else as_array(x)


def atleast_1d(x: ArrayLike, /) -> Array:
    """The array, or a vector of its one element if it has no axes."""
    return _with_rank(x, 1)


def atleast_2d(x: ArrayLike, /) -> Array:
    """The array, with leading axes of extent 1 if it has fewer than two."""
    return _with_rank(x, 2)


def atleast_3d(x: ArrayLike, /) -> Array:
    """`atleast_2d(x)`, with a last axis of extent 1 if that is a matrix."""
    x = atleast_2d(x)
    return expand_dims(x, -1) if x.ndim == 2 else x


def _with_own_types(*values: ArrayLike) -> list[Array]:
    """As `together`, but a Python number counts as an array of 64 bits, as in NumPy's joins."""
    return [x.astype(x.dtype) if x.weak_type else x for x in together(*values)]


def vstack(arrays: Sequence[ArrayLike], /) -> Array:
    """The arrays one below another. Vectors are rows."""
    return concat([atleast_2d(x) for x in _with_own_types(*arrays)])


def hstack(arrays: Sequence[ArrayLike], /) -> Array:
    """The arrays side by side: along their second axis, or their only one."""
    parts = [atleast_1d(x) for x in _with_own_types(*arrays)]
    return concat(parts, 1 if parts and parts[0].ndim > 1 else 0)


def dstack(arrays: Sequence[ArrayLike], /) -> Array:
    """The arrays one behind another, along their third axis."""
    return concat([atleast_3d(x) for x in _with_own_types(*arrays)], 2)


def column_stack(arrays: Sequence[ArrayLike], /) -> Array:
    """The arrays side by side. Vectors are columns."""
    return concat([x if x.ndim > 1 else x.reshape(-1, 1) for x in _with_own_types(*arrays)], 1)


def block(arrays: list[Any], /) -> Array:
    """The array made of nested lists of blocks. The innermost lists run along the last axis."""
    depth, first = 0, arrays
    while isinstance(first, list) and first:
        depth, first = depth + 1, first[0]

    def joined(items: Any, axis: int) -> Array:
        if isinstance(items, list) != (axis < 0):
            raise ValueError("block: the lists must be nested to one depth, and not be empty")
        if axis == 0:
            return _with_rank(items, depth)
        parts = _with_own_types(*(joined(item, axis + 1) for item in items))
        rank = max((part.ndim for part in parts), default=0)
        return concat([_with_rank(part, rank) for part in parts], axis)

    return joined(arrays, -depth)


def append(x: ArrayLike, /, values: ArrayLike, axis: int | None = None) -> Array:
    """`values` after `x` along `axis`; with None, their flattened elements."""
    return concat(_with_own_types(x, values), axis)


def _insertion_points(obj: Any, count: int) -> np.ndarray[Any, Any]:
    given = np.arange(count)[obj] if isinstance(obj, slice) else np.asarray(obj)
    if given.dtype.kind == "b" and given.ndim == 1:
        return np.flatnonzero(given)
    if given.dtype.kind not in "iu" and given.size:
        raise TypeError(f"insert: takes integers or a vector of bools, not {given.dtype}")
    return given.astype(np.intp)


def insert(x: ArrayLike, /, obj: Any, values: ArrayLike, axis: int | None = None) -> Array:
    """The array with `values` before the positions `obj` of `axis`, which cannot be traced."""
    x, axis = along(x, axis)
    x, values = together(x, values)
    lines, count = moveaxis(x, axis, 0), x.shape[axis]
    # As in NumPy, the values for one position do not have its axis.
    if np.ndim(obj) == 0 and not isinstance(obj, slice):
        new = _with_rank(values, x.ndim)
    else:
        new = moveaxis(_with_rank(values, x.ndim), axis, 0)
    positions = _insertion_points(obj, count)
    added = len(new) if positions.size == 1 else positions.size
    order = np.insert(np.arange(count), positions, count + np.arange(added))
    new = _core.full((added, *lines.shape[1:]), new, x.dtype)
    return _core.take(moveaxis(concat([lines, new]), 0, axis), axis, order)


def delete(x: ArrayLike, /, obj: Any, axis: int | None = None) -> Array:
    """The array without the positions `obj` of `axis`, which cannot be traced."""
    x, axis = along(x, axis)
    count = shape(x)[normalize_axis_index(axis, ndim(x))]
    return _core.take(x, axis, np.delete(np.arange(count), obj))


def _parts(x: Array, axis: int, items: Sequence[int | slice]) -> list[Array]:
    before = (slice(None),) * normalize_axis_index(axis, x.ndim)
    return [x[*before, item] for item in items]


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The array at each position of `axis`."""
    x = as_array(x)
    return tuple(_parts(x, axis, range(x.shape[normalize_axis_index(axis, x.ndim)])))


def split(x: ArrayLike, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Array]:
    """So many equal parts along `axis`, or the parts before, between and after some positions."""
    x = as_array(x)
    if isinstance(indices_or_sections, int | np.integer):
        count, length = indices_or_sections, x.shape[normalize_axis_index(axis, x.ndim)]
        if count > 0 and isinstance(length, Array):
            _core.check(length % count == 0, f"the elements do not make {count} equal parts")
        elif count <= 0 or length % count:
            raise ValueError(f"split: {length} elements do not make {count} equal parts")
        indices_or_sections = [part * length // count for part in range(1, count)]
    bounds = itertools.pairwise([None, *indices_or_sections, None])
    return _parts(x, axis, [slice(*pair) for pair in bounds])


def array_split(
    x: ArrayLike, indices_or_sections: int | Sequence[int], axis: int = 0
) -> list[Array]:
    """As `split`, but where the parts cannot be equal, the first ones have one element more."""
    if isinstance(indices_or_sections, int | np.integer):
        count = indices_or_sections
        if count <= 0:
            raise ValueError(f"array_split: cannot make {count} parts")
        each, over = divmod(shape(x)[normalize_axis_index(axis, ndim(x))], count)
        indices_or_sections = [part * each + min(part, over) for part in range(1, count)]
    return split(x, indices_or_sections, axis)


def hsplit(x: ArrayLike, indices_or_sections: int | Sequence[int]) -> list[Array]:
    """`split` along the second axis, or the only one."""
    return split(x, indices_or_sections, 1 if ndim(x) > 1 else 0)


def vsplit(x: ArrayLike, indices_or_sections: int | Sequence[int]) -> list[Array]:
    """`split` along the first axis."""
    return split(x, indices_or_sections)


def ravel_pytree(pytree: Any) -> tuple[Array, Callable[[ArrayLike], Any]]:
    """All the elements of a tree in one vector, and the function from such a vector to a tree."""
    leaves, structure = tree.flatten(pytree)
    arrays = together(*leaves)
    kinds = [(x.shape, x.dtype) for x in arrays]
    ends = list(itertools.accumulate(x.size for x in arrays))

    def unravel(vector: ArrayLike) -> Any:
        pairs = zip(split(vector, ends[:-1]), kinds, strict=False)
        return structure.unflatten(x.reshape(shape).astype(dtype) for x, (shape, dtype) in pairs)

    return concat(arrays or [()], None), unravel
