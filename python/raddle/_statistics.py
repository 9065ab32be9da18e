"""Summaries of data. Those whose names start with `nan` leave NaN out."""

import math
import operator
from typing import Any, Literal, TypeAlias, cast

from numpy.lib.array_utils import normalize_axis_tuple

from . import _core, _reductions
from ._core import Array
from ._creation import linspace, zeros_like
from ._dtypes import float64, int64, result_type
from ._elementwise import clip, isnan, where
from ._info import device_among, together
from ._joining import atleast_2d, concat
from ._manipulation import expand_dims, moveaxis, require_shape, take_along_axis
from ._searching import bincount, searchsorted, sort
from ._types import ArrayLike, Axes

__all__ = [
    "average", "corrcoef", "cov", "histogram", "median", "nanargmax", "nanargmin", "nanmax",
    "nanmean", "nanmedian", "nanmin", "nanpercentile", "nanquantile", "nanstd", "nansum", "nanvar",
    "percentile", "ptp", "quantile",
]  # fmt: skip

Method: TypeAlias = Literal["linear", "lower", "higher", "midpoint", "nearest"]
_ROUNDINGS = {"lower": _core.floor, "higher": _core.ceil, "nearest": _core.round}


def ptp(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The greatest element less the least."""
    return _core.max(x, axis, keepdims) - _core.min(x, axis, keepdims)


def average(
    x: ArrayLike, /, axis: Axes = None, weights: ArrayLike | None = None, *, keepdims: bool = False
) -> Array:
    """The mean, with `weights` that have the shape of `x`, or its extents along `axis`."""
    if weights is None:
        return _core.mean(x, axis, keepdims)
    x, weights = together(x, weights)
    is_whole = weights.ndim == x.ndim
    axes = range(x.ndim) if axis is None or is_whole else normalize_axis_tuple(axis, x.ndim)
    message = "average: the weights must have the array's shape, or its extents along `axis`"
    require_shape(weights, [x.shape[at] for at in axes], message)
    weights = expand_dims(weights, list(range(len(axes), x.ndim)))
    weights = moveaxis(weights, list(range(len(axes))), list(axes))
    weights = _core.broadcast_to(weights, x.shape).astype(result_type(x, weights, 1.0))
    return (x * weights).sum(axis, keepdims=keepdims) / weights.sum(axis, keepdims=keepdims)


def _quantile(
    x: ArrayLike, q: ArrayLike, axis: Axes, method: Method, keepdims: bool, skips_nan: bool
) -> Array:
    if method not in ("linear", "midpoint", *_ROUNDINGS):
        raise ValueError(f"quantile: {method!r} is not linear, lower, higher, midpoint or nearest")
    x, q = together(x, q)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    kept = [extent for at, extent in enumerate(x.shape) if at not in axes]
    length = math.prod(x.shape[at] for at in axes)
    lines = sort(moveaxis(x, list(axes), list(range(-len(axes), 0))).reshape(*kept, length))
    count = (~isnan(lines)).sum(-1, keepdims=True)
    position = q.ravel().astype(float64) * _core.maximum(count - 1, 0)

    def at(whole: Array) -> Array:
        # NaN is sorted last, and so is what a line that has any gives.
        chosen = whole.astype(int64)
        return take_along_axis(lines, where(skips_nan | (count == length), chosen, -1))

    if method in _ROUNDINGS:
        found = at(_ROUNDINGS[method](position))
    else:
        dtype, before = result_type(x, q, 1.0), _core.floor(position)
        if isinstance(length, Array) or length == 0:
            # What an empty line gives.
            lines = _core.pad(lines.astype(dtype), [(0, 0)] * len(kept) + [(0, 1)], math.nan)
        low, high = at(before).astype(dtype), at(_core.ceil(position)).astype(dtype)
        share: Any = 0.5 if method == "midpoint" else (position - before).astype(dtype)
        found = where(low == high, low, low * (1 - share) + high * share)
    if keepdims:
        kept = [1 if at in axes else extent for at, extent in enumerate(x.shape)]
    return +moveaxis(found, -1, 0).reshape((*q.shape, *kept))


def _with_fractions(x: ArrayLike, q: ArrayLike, whole: int) -> tuple[Array, Array]:
    x, q = together(x, q)
    _core.check((q >= 0) & (q <= whole), f"`q` must be from 0 to {whole}")
    return x, q / whole


def quantile(
    x: ArrayLike,
    /,
    q: ArrayLike,
    axis: Axes = None,
    *,
    method: Method = "linear",
    keepdims: bool = False,
) -> Array:
    """The value that each fraction `q` of the elements lie below. The axes of `q` come first."""
    return _quantile(*_with_fractions(x, q, 1), axis, method, keepdims, skips_nan=False)


def nanquantile(
    x: ArrayLike,
    /,
    q: ArrayLike,
    axis: Axes = None,
    *,
    method: Method = "linear",
    keepdims: bool = False,
) -> Array:
    """`quantile` of the elements that are not NaN."""
    return _quantile(*_with_fractions(x, q, 1), axis, method, keepdims, skips_nan=True)


def percentile(
    x: ArrayLike,
    /,
    q: ArrayLike,
    axis: Axes = None,
    *,
    method: Method = "linear",
    keepdims: bool = False,
) -> Array:
    """`quantile`, with `q` from 0 to 100."""
    return _quantile(*_with_fractions(x, q, 100), axis, method, keepdims, skips_nan=False)


def nanpercentile(
    x: ArrayLike,
    /,
    q: ArrayLike,
    axis: Axes = None,
    *,
    method: Method = "linear",
    keepdims: bool = False,
) -> Array:
    """`percentile` of the elements that are not NaN."""
    return _quantile(*_with_fractions(x, q, 100), axis, method, keepdims, skips_nan=True)


def median(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The middle element in order, or the mean of the middle two."""
    return _quantile(x, 0.5, axis, "linear", keepdims, skips_nan=False)


def nanmedian(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """`median` of the elements that are not NaN."""
    return _quantile(x, 0.5, axis, "linear", keepdims, skips_nan=True)


def nansum(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The sum of the elements that are not NaN."""
    return _reductions.sum(x, axis, keepdims=keepdims, where=~isnan(x))


def nanmean(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The mean of the elements that are not NaN."""
    return _reductions.mean(x, axis, keepdims=keepdims, where=~isnan(x))


def _wide_nanvar(x: ArrayLike, axis: Axes, ddof: float, keepdims: bool) -> Array:
    x = _reductions.widened(x)
    counts = ~isnan(x)
    deviations = where(counts, x - nanmean(x, axis, keepdims=True), False)
    total = (abs(deviations) ** 2).sum(axis, keepdims=keepdims)
    freedom = counts.sum(axis, keepdims=keepdims) - ddof
    return where(freedom > 0, total / freedom.astype(total.dtype), math.nan)


def nanvar(x: ArrayLike, /, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    """The variance of the elements that are not NaN."""
    return _wide_nanvar(x, axis, ddof, keepdims).astype(result_type(_core.real(x), 1.0))


def nanstd(x: ArrayLike, /, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    """The square root of `nanvar`."""
    spread = _core.sqrt(_wide_nanvar(x, axis, ddof, keepdims))
    return spread.astype(result_type(_core.real(x), 1.0))


def _nan_extreme(reduce: Any, worst: float, x: ArrayLike, axis: Axes, keepdims: bool) -> Array:
    x = _core.operand(x)
    if x.dtype.kind != "f":
        return _core.operand(reduce(x, axis, keepdims))
    found = reduce(where(isnan(x), worst, x), axis, keepdims)
    return where(isnan(x).all(axis, keepdims=keepdims), math.nan, found)


def nanmax(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The greatest element that is not NaN, or NaN if all are."""
    return _nan_extreme(_core.max, -math.inf, x, axis, keepdims)


def nanmin(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The least element that is not NaN, or NaN if all are."""
    return _nan_extreme(_core.min, math.inf, x, axis, keepdims)


def _first(is_extreme: Array, axis: Axes, keepdims: bool) -> Array:
    _core.check(is_extreme.any(axis), "every element of a line is NaN")
    return is_extreme.argmax(axis, keepdims=keepdims)


def nanargmax(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The position of the first greatest element that is not NaN. If all are, that is an error."""
    return _first(nanmax(x, axis, keepdims=True) == x, axis, keepdims)


def nanargmin(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The position of the first least element that is not NaN. If all are, that is an error."""
    return _first(nanmin(x, axis, keepdims=True) == x, axis, keepdims)


def cov(
    x: ArrayLike,
    /,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
) -> Array:
    """The covariances of the variables of `x` and `y`: their rows, or else their columns."""
    given = together(x) if y is None else together(x, y)
    if any(part.ndim > 2 for part in given):
        raise ValueError("cov: the data have one or two axes")
    rows = concat([part.T if part.ndim == 2 and not rowvar else atleast_2d(part) for part in given])
    rows = rows.astype(result_type(rows, float64))
    deviations = rows - rows.mean(1, keepdims=True)
    freedom = _core.maximum(rows.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    return +(deviations @ deviations.conj().T / freedom).squeeze()


def corrcoef(x: ArrayLike, /, y: ArrayLike | None = None, rowvar: bool = True) -> Array:
    """Pearson's correlations between the variables of `cov`."""
    covariances = cov(x, y, rowvar)
    spreads = _core.sqrt(atleast_2d(covariances).diagonal().real).reshape(covariances.shape[:1])
    found = covariances / _core.tensordot(spreads, spreads, [], [])
    return found if found.dtype.kind == "c" else clip(found, -1, 1)


def histogram(
    x: ArrayLike,
    /,
    bins: int | ArrayLike = 10,
    range: tuple[ArrayLike, ArrayLike] | None = None,
    density: bool = False,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """How many elements fall in each bin, or the sum of their weights, and the edges of the bins.

    `bins` is the ascending edges, or how many equal bins there are in `range`, which is by default
    that of the elements. The last bin includes its upper edge.
    """
    if isinstance(bins, str):
        raise TypeError(f"histogram: `bins` is a number or the edges, not {bins!r}")
    x, edges = together(x, bins)
    if weights is not None:
        weights = together(x, weights)[1]
        require_shape(weights, x.shape, "histogram: the weights must have the array's shape")
    x = x.ravel()
    if edges.ndim == 0:
        edges = _even_edges(x, operator.index(cast(int, bins)), range)
    else:
        _core.check(edges[:-1] <= edges[1:], "the edges of the bins must ascend")
    count = edges.shape[0] - 1
    # What is outside goes to one bin more, which is dropped.
    inside = (x >= edges[0]) & (x <= edges[-1])
    places = where(inside, searchsorted(edges[1:-1], x, "right"), count)
    if weights is None:
        totals = bincount(places, length=count + 1)[:count]
    else:
        totals = (
            zeros_like(weights, shape=count + 1).at[places].add(_core.reshape(weights, -1))[:count]
        )
    return totals / _core.diff(edges, 1, 0).astype(
        float64
    ) / totals.sum() if density else +totals, edges


def _even_edges(x: Array, count: int, ends: tuple[ArrayLike, ArrayLike] | None) -> Array:
    if count < 1:
        raise ValueError(f"histogram: cannot make {count} bins")
    if ends is None and isinstance(x.size, int) and x.size == 0:
        ends = (0, 1)
    _, low, high = together(x, *((x.min(), x.max()) if ends is None else ends))
    _core.check(
        _core.isfinite(low) & _core.isfinite(high) & (low <= high),
        "the range of a histogram must be finite and ascend",
    )
    dtype = result_type(x, low, high, 1.0)
    margin = (low == high).astype(dtype) / 2
    return linspace(low - margin, high + margin, count + 1, dtype=dtype, device=device_among(x))
