"""Reductions and running totals. An `axis` of None means all of them.

Only the elements at which `where` is true count, if it is given.
"""

import builtins
from collections.abc import Callable

from numpy.lib.array_utils import normalize_axis_tuple

from . import _core
from ._core import Array
from ._dtypes import float32, result_type
from ._elementwise import isclose
from ._info import together
from ._types import ArrayLike, Axes, DTypeLike

__all__ = [
    "all", "allclose", "amax", "amin", "any", "argmax", "argmin", "array_equal", "count_nonzero",
    "cummax", "cummin", "cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "diff",
    "logsumexp", "max", "mean", "min", "prod", "std", "sum", "var",
]  # fmt: skip


def all(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether no element is zero."""
    return _core.all(x, axis, keepdims)


def any(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether some element is not zero."""
    return _core.any(x, axis, keepdims)


def count_nonzero(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """How many elements are not zero."""
    return _core.count_nonzero(x, axis, keepdims)


def _extreme(
    reduce: Callable[..., Array],
    combine: Callable[..., Array],
    x: ArrayLike,
    axis: Axes,
    keepdims: bool,
    initial: ArrayLike | None,
    where: ArrayLike | None,
) -> Array:
    if initial is None:
        if where is not None:
            raise ValueError("a maximum or a minimum with `where` needs an `initial`")
        return reduce(x, axis, keepdims)
    x, initial = together(x, initial)
    initial = _core.full(initial.shape, initial, x.dtype)
    if builtins.any(isinstance(extent, int) and extent == 0 for extent in x.shape):
        return _core.full(_core.any(x, axis, keepdims).shape, initial, x.dtype)
    kept = _masked(x, where, initial)
    # An axis with a run-time extent may turn out empty, so it gains an element.
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    widths = [(0, int(at in axes and isinstance(n, Array))) for at, n in enumerate(x.shape)]
    if (0, 1) in widths:
        kept = _core.pad(kept, widths, initial)
    return combine(reduce(kept, axis, keepdims), initial)


def _masked(x: ArrayLike, where: ArrayLike | None, neutral: ArrayLike) -> ArrayLike:
    if where is None:
        return x
    x, where = together(x, where)
    return _core.where(_core.broadcast_to(where, x.shape), x, neutral)


def widened(x: ArrayLike) -> Array:
    """`x` as floats of at least 32 bits, in which sums and counts stay in range."""
    return _core.astype(x, result_type(result_type(x, 1.0), float32))


def max(
    x: ArrayLike,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """The greatest element, or NaN if there is one. An empty axis or `where` needs an `initial`."""
    return _extreme(_core.max, _core.maximum, x, axis, keepdims, initial, where)


def min(
    x: ArrayLike,
    /,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """The least element, or NaN if there is one. An empty axis or `where` needs an `initial`."""
    return _extreme(_core.min, _core.minimum, x, axis, keepdims, initial, where)


def argmax(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The position of the first greatest element, or of the first NaN."""
    return _core.argmax(x, axis, keepdims)


def argmin(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The position of the first least element, or of the first NaN."""
    return _core.argmin(x, axis, keepdims)


def logsumexp(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """`log(sum(exp(x)))`, without overflow."""
    return _core.logsumexp(x, axis, keepdims)


def sum(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: ArrayLike | None = None,
) -> Array:
    """The sum. Bools and integers are summed in 64 bits, unless `dtype` says otherwise."""
    return _core.sum(_masked(x, where, False), axis, keepdims, dtype)


def prod(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: ArrayLike | None = None,
) -> Array:
    """The product. Bools and integers are multiplied in 64 bits, unless `dtype` says otherwise."""
    return _core.prod(_masked(x, where, True), axis, keepdims, dtype)


def mean(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: ArrayLike | None = None,
) -> Array:
    """The mean. Bools and integers give `float64`, and no elements give NaN."""
    x = x if dtype is None else _core.astype(x, dtype)
    if where is None:
        return _core.mean(x, axis, keepdims)
    x, where = together(x, where)
    total = _core.sum(_masked(widened(x), where, False), axis, keepdims, None)
    count = _core.count_nonzero(_core.broadcast_to(where, x.shape), axis, keepdims)
    return (total / count.astype(total.real.dtype)).astype(result_type(x, 1.0))


def var(
    x: ArrayLike,
    /,
    axis: Axes = None,
    *,
    correction: float = 0.0,
    keepdims: bool = False,
    ddof: float = 0.0,
) -> Array:
    """The sum of squared deviations over the count less `correction`, which NumPy calls `ddof`.

    It is NaN unless that is positive.
    """
    return _core.var(x, axis, keepdims, correction or ddof)


def std(
    x: ArrayLike,
    /,
    axis: Axes = None,
    *,
    correction: float = 0.0,
    keepdims: bool = False,
    ddof: float = 0.0,
) -> Array:
    """The square root of `var`."""
    return _core.std(x, axis, keepdims, correction or ddof)


def along(x: ArrayLike, axis: int | None) -> tuple[ArrayLike, int]:
    """The array and axis to work on, where None means the flattened array."""
    return (_core.reshape(x, -1), 0) if axis is None else (x, axis)


def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """The running sum along `axis`, after a 0 if `include_initial`. A vector needs no axis."""
    if axis is None and _core.operand(x).ndim > 1:
        raise ValueError("cumulative_sum: an array with several axes needs an `axis`")
    return _core.cumulative_sum(*along(x, axis), dtype, include_initial)


def cumsum(x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """The running sum along `axis`, or through the flattened array."""
    return _core.cumulative_sum(*along(x, axis), dtype, False)


def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """The running product along `axis`, after a 1 if `include_initial`. A vector needs no axis."""
    if axis is None and _core.operand(x).ndim > 1:
        raise ValueError("cumulative_prod: an array with several axes needs an `axis`")
    return _core.cumulative_prod(*along(x, axis), dtype, include_initial)


def cumprod(x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """The running product along `axis`, or through the flattened array."""
    return _core.cumulative_prod(*along(x, axis), dtype, False)


def cummax(x: ArrayLike, /, axis: int | None = None) -> Array:
    """The greatest element so far along `axis`, or through the flattened array."""
    return _core.cummax(*along(x, axis))


def cummin(x: ArrayLike, /, axis: int | None = None) -> Array:
    """The least element so far along `axis`, or through the flattened array."""
    return _core.cummin(*along(x, axis))


def diff(
    x: ArrayLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    """Each element less the one before it, `n` times over, after any extension of the axis."""
    if n < 0:
        raise ValueError(f"diff: the order cannot be {n}")
    if prepend is not None or append is not None:
        x = _core.operand(x)
        edge = _core.sum(x, axis, True, None).shape
        parts = [_core.operand(part) for part in (prepend, x, append) if part is not None]
        x = _core.concat([y if y.ndim else _core.broadcast_to(y, edge) for y in parts], axis)
    return _core.diff(x, n, axis)


def allclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Whether `isclose` holds everywhere."""
    return all(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a: ArrayLike, b: ArrayLike, /) -> Array:
    """Whether two arrays have the same shape and equal elements."""
    a, b = together(a, b)
    return all(a.shape == b.shape and a == b)


amax, amin = max, min
