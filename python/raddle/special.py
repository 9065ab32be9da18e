"""Special functions of real numbers, as in `scipy.special`.

They are compositions, so they fuse and have derivatives of every order. Each works in `float64`,
and rounds its result to the type of its arguments.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from . import _core, nn
from ._core import Array
from ._dtypes import float64, int64, result_type
from ._elementwise import (
    erf,
    exp,
    log,
    log1p,
    minimum,
    select,
    sin,
    sqrt,
    tan,
    where,
)
from ._info import together
from ._reductions import logsumexp
from ._types import ArrayLike, Axes

__all__ = [
    "betaln", "digamma", "entr", "erf", "erfc", "erfcx", "erfinv", "expit", "gamma", "gammaln",
    "log_expit", "log_ndtr", "log_softmax", "logit", "logsumexp", "ndtr", "ndtri", "softmax",
    "xlog1py", "xlogy",
]  # fmt: skip

# Note on branches. Both sides of a `where` are differentiated, so each side's argument is first
# brought into the range where that side is finite.

_ROOT_PI, _ROOT_TWO = math.sqrt(math.pi), math.sqrt(2)
# B2, B4 and so on: enough for Stirling's series to reach full precision from `_LARGE` up.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_LARGE = 10
# As far as `float64` reaches.
_FACTORIALS = [float(math.factorial(n)) for n in range(171)]


def _in_float64(function: Callable[..., Array]) -> Callable[..., Array]:
    @functools.wraps(function)
    def widened(*operands: ArrayLike) -> Array:
        arrays = together(*operands)
        dtype = result_type(*arrays, 1.0)
        if dtype.kind == "c":
            raise TypeError(f"{function.__name__}: takes real numbers, not {dtype}")
        if dtype is float64:
            # Unlike a conversion, this leaves a Python number weak.
            return function(*(x * 1.0 if x.weak_type else x.astype(float64) for x in arrays))
        return function(*(x.astype(float64) for x in arrays)).astype(dtype)

    return widened


expit, log_expit = nn.sigmoid, nn.log_sigmoid


def softmax(x: ArrayLike, axis: Axes = None) -> Array:
    """`nn.softmax`, but by default over all the axes."""
    return nn.softmax(x, axis)


def log_softmax(x: ArrayLike, axis: Axes = None) -> Array:
    """`nn.log_softmax`, but by default over all the axes."""
    return nn.log_softmax(x, axis)


@_in_float64
def logit(p: Array, /) -> Array:
    """`log(p / (1 - p))`, the inverse of `expit`."""
    is_middle = abs(p - 0.5) < 0.25
    return where(is_middle, 2 * _core.atanh(2 * where(is_middle, p, 0.5) - 1), log(p / (1 - p)))


def xlogy(x: ArrayLike, y: ArrayLike, /) -> Array:
    """`x * log(y)`, or 0 where `x` is."""
    x, y = together(x, y)
    return x * log(where((x == 0) & ((y <= 0) | (y == math.inf)), 1.0, y))


def xlog1py(x: ArrayLike, y: ArrayLike, /) -> Array:
    """`x * log1p(y)`, or 0 where `x` is."""
    x, y = together(x, y)
    return x * log1p(where((x == 0) & ((y <= -1) | (y == math.inf)), 0.0, y))


def entr(x: ArrayLike, /) -> Array:
    """`-x * log(x)`, which is 0 at 0 and minus infinity below it."""
    x = _core.multiply(x, 1.0)
    return where(x < 0, -math.inf, -xlogy(x, x))


def _scaled_tail(x: Array) -> Array:
    """`erfcx` from 0.5 up: the trapezoid rule on its integral, and a term for the pole."""
    inverse = 1 / x
    scale, near = inverse * inverse, minimum(x, 2 * math.pi)
    terms = (math.exp(-n * n / 4) / (1 + n * n / 4 * scale) for n in range(12, 0, -1))
    pole = 2 * exp(near * near) / _core.expm1(4 * math.pi * near)
    return (sum(terms) + 0.5) * inverse / math.pi - where(x < 2 * math.pi, pole, 0)


def _beyond(x: Array, bound: float) -> tuple[Array, Array, Array]:
    """Where `x` is at least `bound`, `x` for that side, and `x` for the other."""
    is_beyond = x >= bound
    return is_beyond, where(is_beyond, x, bound), where(is_beyond, 0, x)


@_in_float64
def erfc(x: Array, /) -> Array:
    """`1 - erf(x)`, accurate where that is tiny."""
    is_tail, far, near = _beyond(x, 0.5)
    far = minimum(far, 30)
    return where(is_tail, _scaled_tail(far) * exp(-far * far), 1 - erf(near))


@_in_float64
def erfcx(x: Array, /) -> Array:
    """`exp(x**2) * erfc(x)`, without overflow."""
    is_tail, far, near = _beyond(x, 0.5)
    return where(is_tail, _scaled_tail(far), exp(near * near) * (1 - erf(near)))


@_in_float64
def ndtr(x: Array, /) -> Array:
    """The distribution function of the standard normal distribution."""
    return erfc(-x / _ROOT_TWO) / 2


def _log_erfc(x: Array) -> Array:
    is_tail, far, near = _beyond(x, 0.5)
    return where(is_tail, log(_scaled_tail(far)) - far * far, log1p(-erf(near)))


@_in_float64
def log_ndtr(x: Array, /) -> Array:
    """`log(ndtr(x))`, accurate in both tails."""
    is_low, low, high = _beyond(-x, 0)
    return where(is_low, _log_erfc(low / _ROOT_TWO) - math.log(2), log1p(-ndtr(high)))


def _root_of_log_erfc(target: Array) -> Array:
    """The `x` from 0 up at which `log(erfc(x))` is `target`."""
    is_finite = target != -math.inf
    target = where(is_finite, target, 0)
    # The root of `x**2 + 2 * x / sqrt(pi) + target` is near enough for three of Halley's steps.
    x = _core.stop_gradient(-target / (sqrt(1 / math.pi - target) + 1 / _ROOT_PI))
    for _ in range(3):
        value = _log_erfc(x)
        slope = -2 / _ROOT_PI * exp(-x * x - value)
        step = (value - target) / slope
        x = x - step / (1 + step * (x + slope / 2))
    return where(is_finite, x, math.inf)


@_in_float64
def erfinv(y: Array, /) -> Array:
    """The inverse of `erf`."""
    sign = where(y < 0, -1, 1)
    return sign * _root_of_log_erfc(log1p(-sign * y))


@_in_float64
def ndtri(p: Array, /) -> Array:
    """The inverse of `ndtr`."""
    is_low = p < 0.5
    return where(is_low, -_ROOT_TWO, _ROOT_TWO) * _root_of_log_erfc(
        log(2 * where(is_low, p, 1 - p))
    )


def _series(x: Array, coefficients: list[float]) -> Any:
    """The polynomial in `1 / x**2` with these coefficients, the constant first."""
    scale = (1 / x) ** 2
    return functools.reduce(
        lambda total, term: total * scale + term, coefficients[-2::-1], coefficients[-1] + 0 * scale
    )


def _reflected(x: Array) -> tuple[Array, Array, Array]:
    """Where `x <= 0`, `1 - x` there and `x` elsewhere, and `pi * x` less whole half turns."""
    is_left = x <= 0
    return is_left, where(is_left, 1 - x, x), math.pi * where(is_left, x - _core.round(x), 0.5)


def _raised(x: Array) -> tuple[Array, list[Array], Array]:
    """Where `x` is too small for Stirling's series, the steps that raise it, and where they lead."""
    is_small = x < _LARGE
    small = where(is_small, x, 1)
    return is_small, [small + n for n in range(_LARGE)], where(is_small, x + _LARGE, x)


def _stirling_rest(x: Array) -> Any:
    """What `gammaln` of a large `x` has beyond Stirling's formula."""
    return _series(x, [b / (2 * n * (2 * n - 1)) for n, b in enumerate(_BERNOULLI, 1)]) / x


@_in_float64
def gammaln(x: Array, /) -> Array:
    """`log(abs(gamma(x)))`. Near its zeros, such as 1 and 2, the error is absolute: about 1e-14."""
    is_left, right, angle = _reflected(x)
    is_small, steps, large = _raised(right)
    found = (large - 0.5) * (log(large) - 1) + (math.log(2 * math.pi) - 1) / 2
    found = found + _stirling_rest(large) - where(is_small, log(math.prod(steps)), 0)
    found = where(is_left, math.log(math.pi) - log(abs(sin(angle))) - found, found)
    exact = _core.stop_gradient(found)
    return select([_core.isinf(x), (x == 1) | (x == 2)], [x, found - exact], found)


@_in_float64
def gamma(x: Array, /) -> Array:
    """The gamma function, to about 13 digits. For a positive integer it is just `(x - 1)!`."""
    size = exp(gammaln(x))
    is_listed = (x >= 1) & (x <= len(_FACTORIALS)) & (x == _core.floor(x))
    if x.weak_type:
        # An array's element would not be weak.
        listed = select([x == n + 1 for n in range(len(_FACTORIALS))], _FACTORIALS)
    else:
        listed = together(x, _FACTORIALS)[1][where(is_listed, x - 1, 0).astype(int64)]
    # The difference is 0, and brings the derivatives.
    size = where(is_listed, listed + (size - _core.stop_gradient(size)), size)
    cases = [x == 0, (x < 0) & (x == _core.floor(x)), (x < 0) & (_core.floor(x) % 2 == 1)]
    return select(cases, [_core.copysign(math.inf, x), math.nan, -size], size)


@_in_float64
def digamma(x: Array, /) -> Array:
    """The derivative of `gammaln`."""
    is_left, right, angle = _reflected(x)
    is_small, steps, large = _raised(right)
    terms = [0.0] + [b / (2 * n) for n, b in enumerate(_BERNOULLI, 1)]
    found = log(large) - 0.5 / large - _series(large, terms)
    found = found - where(is_small, sum(1 / step for step in steps), 0)
    cases = [x == 0, is_left & (angle == 0), is_left]
    return select(
        cases, [-_core.copysign(math.inf, x), math.nan, found - math.pi / tan(angle)], found
    )


@_in_float64
def betaln(a: Array, b: Array, /) -> Array:
    """`gammaln(a) + gammaln(b) - gammaln(a + b)`, accurate where the last cancels another."""
    least, most = where(a < b, a, b), where(a < b, b, a)
    is_large = (most >= _LARGE) & (a + b >= _LARGE)
    # Stirling's series at `far`, less that at `far + step`.
    step, far = where(is_large, least, 0), where(is_large, most, _LARGE)
    fall = step * (1 - log(far + step)) - (far - 0.5) * log1p(step / far)
    fall = fall + (_stirling_rest(far) - _stirling_rest(far + step))
    near = gammaln(where(is_large, 1, most)) - gammaln(where(is_large, 1, a + b))
    return gammaln(least) + where(is_large, fall, near)
