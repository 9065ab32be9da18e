"""Filters, slopes, integrals and polynomials of sampled functions."""

from typing import Any, Literal, TypeAlias

from numpy.lib.array_utils import normalize_axis_tuple

from . import _core
from ._core import Array
from ._creation import ones_like, zeros_like
from ._dtypes import float64, result_type
from ._info import together
from ._joining import atleast_1d, concat, stack
from ._manipulation import expand_dims, flip, moveaxis, pad, require_shape, sliding_window_view
from ._types import ArrayLike, Axes

__all__ = ["convolve", "correlate", "gradient", "polyfit", "polyval", "trapezoid", "vander"]

Overlap: TypeAlias = Literal["full", "same", "valid"]


def _vectors(name: str, *arrays: ArrayLike) -> list[Array]:
    vectors = [atleast_1d(x) for x in together(*arrays)]
    if any(x.ndim > 1 or len(x) == 0 for x in vectors):
        shapes = " and ".join(str(x.shape) for x in vectors)
        raise ValueError(f"{name}: takes vectors with elements, not {shapes}; see `conv`")
    return vectors


def convolve(x1: ArrayLike, x2: ArrayLike, /, mode: Overlap = "full") -> Array:
    """The convolution of two vectors, wherever they overlap.

    "same" keeps as much of its middle as the longer has, and "valid" where one covers the other.
    """
    shorter, longer = sorted(_vectors("convolve", x1, x2), key=len)
    reach = len(shorter) - 1
    widths = {"full": (reach, reach), "same": ((reach + 1) // 2, reach // 2), "valid": (0, 0)}
    if mode not in widths:
        raise ValueError(f'convolve: the mode is "full", "same" or "valid", not {mode!r}')
    middle = sliding_window_view(longer, len(shorter)) @ flip(shorter)
    before, after = widths[mode]
    if before == 0:
        return middle
    # Beyond the ends both factors are 0, because an infinity times 0 would be NaN.
    windows, are_inside = (
        sliding_window_view(pad(x, (before, after)), len(shorter))
        for x in (longer, ones_like(longer, bool))
    )
    first, last = (
        _core.einsum("ij,ij->i", [windows[at], _core.where(are_inside[at], flip(shorter), False)])
        for at in (slice(before), slice(before + len(middle), None))
    )
    return concat([first, middle, last])


def correlate(x1: ArrayLike, x2: ArrayLike, /, mode: Overlap = "valid") -> Array:
    """`convolve`, with `x2` reversed and conjugated."""
    x1, x2 = _vectors("correlate", x1, x2)
    # Which of two middles "same" takes follows the longer vector.
    if len(x1) < len(x2):
        return +flip(convolve(flip(x1), x2.conj(), mode))
    return convolve(x1, flip(x2.conj()), mode)


def _slopes(y: Array, spacing: Array) -> Array:
    """Along the last axis."""
    if isinstance(y.shape[-1], int) and y.shape[-1] < 2:
        raise ValueError(f"gradient: an axis needs two elements, and has {y.shape[-1]}")
    if spacing.ndim:
        require_shape(
            spacing, y.shape[-1:], "gradient: an axis needs a coordinate for each element"
        )
    steps = (_core.diff(spacing * 1.0, 1, -1) if spacing.ndim else spacing).astype(y.real.dtype)
    chords = _core.diff(y, 1, -1) / steps
    if spacing.ndim:
        before, after = steps[:-1], steps[1:]
        inner = (chords[..., :-1] * after + chords[..., 1:] * before) / (before + after)
    else:
        inner = (y[..., 2:] - y[..., :-2]) / (2 * steps)
    return concat([chords[..., :1], inner, chords[..., -1:]], -1)


def gradient(y: ArrayLike, /, *spacings: ArrayLike, axis: Axes = None) -> Any:
    """The slopes along each axis, by central differences, and one-sided ones at the ends.

    A spacing is a step or the coordinates. One serves all axes, or else each has its own. Several
    axes give a tuple. For the derivative of a function, see `grad`.
    """
    if callable(y):
        raise TypeError("gradient: takes an array of samples; for a function, use `grad`")
    y, *given = together(y, *(spacings or [1.0]))
    axes = range(y.ndim) if axis is None else normalize_axis_tuple(axis, y.ndim)
    if len(given) not in (1, len(axes)):
        raise TypeError(f"gradient: {len(given)} spacings for {len(axes)} axes")
    pairs = zip(axes, given * len(axes), strict=False)
    found = tuple(+moveaxis(_slopes(moveaxis(y * 1.0, at, -1), step), -1, at) for at, step in pairs)
    return found[0] if len(found) == 1 else found


def trapezoid(
    y: ArrayLike, /, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1
) -> Array:
    """The integral along `axis` by the trapezoid rule, over coordinates `x` or steps of `dx`."""
    y, steps = together(y, dx if x is None else x)
    if x is not None:
        if steps.ndim == 1:
            steps = moveaxis(expand_dims(steps, list(range(1, y.ndim))), 0, axis)
        steps = _core.diff(steps, 1, axis)
    y = moveaxis(y, axis, -1)
    return (steps * moveaxis(y[..., 1:] + y[..., :-1], -1, axis) / 2).sum(axis)


def polyval(p: ArrayLike, x: ArrayLike) -> Array:
    """At `x`, the polynomial whose coefficients `p` start with that of the highest power."""
    p, x = together(p, x)
    value = zeros_like(x, result_type(p, x))
    for coefficient in p:
        value = value * x + coefficient
    return value


def vander(x: ArrayLike, /, N: int | None = None, increasing: bool = False) -> Array:
    """The matrix whose columns are the powers of a vector below `N`, by default highest first."""
    (x,) = _vectors("vander", x)
    x = x.astype(result_type(x, int))
    if N == 0:
        return zeros_like(x, shape=(len(x), 0))
    powers = [x**power for power in range(len(x) if N is None else N)]
    return stack(powers if increasing else powers[::-1], 1)


def polyfit(x: ArrayLike, y: ArrayLike, deg: int) -> Array:
    """The coefficients, as `polyval` takes them, that fit `y` or its columns by least squares."""
    x, y = together(x, y)
    powers = vander(x.astype(result_type(x, float64)), deg + 1)
    # Columns of one length condition the problem better.
    lengths = _core.vector_norm(powers, 0, False, 2)
    return +(_core.lstsq(powers / lengths, y, None)[0].T / lengths).T
