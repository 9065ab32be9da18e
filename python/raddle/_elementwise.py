"""Functions of each element. Operands are promoted to one type and broadcast to one shape."""

import math
from collections.abc import Sequence
from typing import overload

from . import _core
from ._core import Array
from ._dtypes import finfo, result_type
from ._info import together
from ._types import ArrayLike

__all__ = [
    "abs", "absolute", "acos", "acosh", "add", "angle", "arccos", "arccosh", "arcsin", "arcsinh",
    "arctan", "arctan2", "arctanh", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and",
    "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "cbrt", "ceil", "clip", "conj", "conjugate", "copysign", "cos", "cosh", "deg2rad", "degrees",
    "divide", "equal", "erf", "exp", "exp2", "expm1", "fabs", "floor", "floor_divide", "fmax",
    "fmin", "fmod", "greater", "greater_equal", "heaviside", "hypot", "imag", "invert", "isclose",
    "isfinite", "isinf", "isnan", "left_shift", "less", "less_equal", "log", "log1p", "log2",
    "log10", "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor", "materialize",
    "maximum", "minimum", "mod", "multiply", "nan_to_num", "negative", "nextafter", "not_equal",
    "positive", "pow", "power", "rad2deg", "radians", "real", "reciprocal", "remainder",
    "right_shift", "rint", "round", "rsqrt", "select", "sign", "signbit", "sin", "sinc", "sinh",
    "sqrt", "square", "subtract", "tan", "tanh", "true_divide", "trunc", "where",
]  # fmt: skip


def abs(x: ArrayLike, /) -> Array:
    """The absolute value."""
    return _core.abs(x)


def acos(x: ArrayLike, /) -> Array:
    """The inverse cosine, in radians."""
    return _core.acos(x)


def acosh(x: ArrayLike, /) -> Array:
    """The inverse hyperbolic cosine."""
    return _core.acosh(x)


def angle(x: ArrayLike, /) -> Array:
    """The angle of a complex number from the positive real axis, in radians."""
    return _core.angle(x)


def asin(x: ArrayLike, /) -> Array:
    """The inverse sine, in radians."""
    return _core.asin(x)


def asinh(x: ArrayLike, /) -> Array:
    """The inverse hyperbolic sine."""
    return _core.asinh(x)


def atan(x: ArrayLike, /) -> Array:
    """The inverse tangent, in radians."""
    return _core.atan(x)


def atanh(x: ArrayLike, /) -> Array:
    """The inverse hyperbolic tangent."""
    return _core.atanh(x)


def bitwise_invert(x: ArrayLike, /) -> Array:
    """`~x`: every bit of an integer flipped, or the opposite of a bool."""
    return _core.bitwise_invert(x)


def ceil(x: ArrayLike, /) -> Array:
    """Rounds up. Integers keep their type."""
    return _core.ceil(x)


def conj(x: ArrayLike, /) -> Array:
    """The complex conjugate."""
    return _core.conj(x)


def cos(x: ArrayLike, /) -> Array:
    """The cosine of an angle in radians."""
    return _core.cos(x)


def cosh(x: ArrayLike, /) -> Array:
    """The hyperbolic cosine."""
    return _core.cosh(x)


def erf(x: ArrayLike, /) -> Array:
    """The error function."""
    return _core.erf(x)


def exp(x: ArrayLike, /) -> Array:
    """e to the power `x`."""
    return _core.exp(x)


def expm1(x: ArrayLike, /) -> Array:
    """`exp(x) - 1`, accurate near 0."""
    return _core.expm1(x)


def floor(x: ArrayLike, /) -> Array:
    """Rounds down. Integers keep their type."""
    return _core.floor(x)


def isfinite(x: ArrayLike, /) -> Array:
    """Whether each element is neither infinite nor NaN."""
    return _core.isfinite(x)


def isinf(x: ArrayLike, /) -> Array:
    """Whether each element is infinite."""
    return _core.isinf(x)


def isnan(x: ArrayLike, /) -> Array:
    """Whether each element is NaN."""
    return _core.isnan(x)


def log(x: ArrayLike, /) -> Array:
    """The natural logarithm."""
    return _core.log(x)


def log10(x: ArrayLike, /) -> Array:
    """The logarithm to base 10."""
    return _core.log10(x)


def log1p(x: ArrayLike, /) -> Array:
    """`log(1 + x)`, accurate near 0."""
    return _core.log1p(x)


def log2(x: ArrayLike, /) -> Array:
    """The logarithm to base 2."""
    return _core.log2(x)


def logical_not(x: ArrayLike, /) -> Array:
    """Whether each element is zero."""
    return _core.logical_not(x)


def materialize(x: ArrayLike, /) -> Array:
    """The same values, stored in memory rather than fused into the operations that use them."""
    return _core.materialize(x)


def negative(x: ArrayLike, /) -> Array:
    """`-x`."""
    return _core.negative(x)


def positive(x: ArrayLike, /) -> Array:
    """`+x`."""
    return _core.operand(x)


def real(x: ArrayLike, /) -> Array:
    """The real part."""
    return _core.real(x)


def imag(x: ArrayLike, /) -> Array:
    """The imaginary part."""
    return _core.imag(x)


def reciprocal(x: ArrayLike, /) -> Array:
    """`1 / x`."""
    return _core.reciprocal(x)


def round(x: ArrayLike, /, decimals: int = 0) -> Array:
    """Rounds to so many decimal places, and halves to the even neighbour."""
    x, scale = _core.operand(x), 10.0 ** max(decimals, -decimals)
    if decimals < 0:
        return _core.astype(_core.round(x / scale) * scale, x.dtype)
    return _core.round(x * scale) / scale if decimals and x.dtype.kind in "fc" else _core.round(x)


def rsqrt(x: ArrayLike, /) -> Array:
    """`1 / sqrt(x)`."""
    return _core.rsqrt(x)


def sign(x: ArrayLike, /) -> Array:
    """-1, 0 or 1; for a complex number, the one of magnitude 1 in its direction."""
    return _core.sign(x)


def signbit(x: ArrayLike, /) -> Array:
    """Whether the sign bit is set, as it is for -0.0."""
    return _core.signbit(x)


def sin(x: ArrayLike, /) -> Array:
    """The sine of an angle in radians."""
    return _core.sin(x)


def sinh(x: ArrayLike, /) -> Array:
    """The hyperbolic sine."""
    return _core.sinh(x)


def sqrt(x: ArrayLike, /) -> Array:
    """The square root."""
    return _core.sqrt(x)


def square(x: ArrayLike, /) -> Array:
    """`x * x`."""
    return _core.square(x)


def tan(x: ArrayLike, /) -> Array:
    """The tangent of an angle in radians."""
    return _core.tan(x)


def tanh(x: ArrayLike, /) -> Array:
    """The hyperbolic tangent."""
    return _core.tanh(x)


def trunc(x: ArrayLike, /) -> Array:
    """Rounds towards zero. Integers keep their type."""
    return _core.trunc(x)


def cbrt(x: ArrayLike, /) -> Array:
    """The real cube root."""
    x = multiply(x, 1.0)
    root = copysign(abs(x) ** (1 / 3), x)
    # A third is not a float, so one step of Newton's method makes up for the exponent's rounding.
    return where(isfinite(x) & (x != 0), root + (x / square(root) - root) / 3, root)


def deg2rad(x: ArrayLike, /) -> Array:
    """Degrees as radians."""
    return multiply(x, math.pi / 180)


def rad2deg(x: ArrayLike, /) -> Array:
    """Radians as degrees."""
    return multiply(x, 180 / math.pi)


def exp2(x: ArrayLike, /) -> Array:
    """2 to the power `x`."""
    return pow(2.0, x)


def fabs(x: ArrayLike, /) -> Array:
    """The absolute value, as a float."""
    return copysign(x, 1.0)


def sinc(x: ArrayLike, /) -> Array:
    """`sin(pi * x) / (pi * x)`, which is 1 at 0."""
    turn = multiply(x, math.pi)
    # Near 0 the series serves, as the quotient's derivatives would cancel to nothing.
    is_small = abs(turn) < 0.01
    near, far = square(where(is_small, turn, 0)), where(is_small, 1, turn)
    return where(is_small, 1 - near / 6 * (1 - near / 20 * (1 - near / 42)), sin(far) / far)


def add(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 + x2`. Integers wrap."""
    return _core.add(x1, x2)


def atan2(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The angle, in radians, of the point with ordinate `x1` and abscissa `x2`."""
    return _core.atan2(x1, x2)


def bitwise_and(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 & x2`."""
    return _core.bitwise_and(x1, x2)


def bitwise_left_shift(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 << x2`."""
    return _core.bitwise_left_shift(x1, x2)


def bitwise_or(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 | x2`."""
    return _core.bitwise_or(x1, x2)


def bitwise_right_shift(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 >> x2`, which keeps the sign of a signed integer."""
    return _core.bitwise_right_shift(x1, x2)


def bitwise_xor(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 ^ x2`."""
    return _core.bitwise_xor(x1, x2)


def copysign(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The magnitude of `x1` with the sign of `x2`."""
    return _core.copysign(x1, x2)


def divide(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 / x2`. Integers give `float64`."""
    return _core.divide(x1, x2)


def equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 == x2`."""
    return _core.equal(x1, x2)


def floor_divide(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 // x2`. Integer division by zero gives 0."""
    return _core.floor_divide(x1, x2)


def fmax(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The greater of each pair, or the one that is not NaN."""
    return where(greater_equal(x1, x2) | not_equal(x2, x2), x1, x2)


def fmin(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The lesser of each pair, or the one that is not NaN."""
    return where(less_equal(x1, x2) | not_equal(x2, x2), x1, x2)


def fmod(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """What is left after division towards zero, which has the sign of `x1`."""
    x1, x2 = together(x1, x2)
    if (dtype := result_type(x1, x2)).kind == "f":
        x1, x2 = (x * 1.0 if x.weak_type else x.astype(dtype) for x in (x1, x2))
        # Unlike `abs`, this has a slope at 0.
        rest = where(signbit(x1), -x1, x1) % abs(x2)
        return where(signbit(x1), -rest, rest)
    rest = x1 % x2
    return where((rest != 0) & ((x1 < 0) != (x2 < 0)), rest - x2, rest)


def heaviside(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """0 where `x1` is negative, 1 where it is positive, and `x2` where it is 0."""
    x1, x2 = (multiply(x, 1.0) for x in together(x1, x2))
    return where(x1 == 0, x2, (sign(x1) + 1) / 2)


def greater(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 > x2`."""
    return _core.greater(x1, x2)


def greater_equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 >= x2`."""
    return _core.greater_equal(x1, x2)


def hypot(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`sqrt(x1**2 + x2**2)`, without overflow in the squares."""
    return _core.hypot(x1, x2)


def less(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 < x2`."""
    return _core.less(x1, x2)


def less_equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 <= x2`."""
    return _core.less_equal(x1, x2)


def logaddexp(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`log(exp(x1) + exp(x2))`, without overflow."""
    return _core.logaddexp(x1, x2)


def logical_and(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether neither of each pair is zero."""
    return _core.logical_and(x1, x2)


def logical_or(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether either of each pair is not zero."""
    return _core.logical_or(x1, x2)


def logical_xor(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether just one of each pair is zero."""
    return _core.logical_xor(x1, x2)


def maximum(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The greater of each pair, or NaN if either is."""
    return _core.maximum(x1, x2)


def minimum(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The lesser of each pair, or NaN if either is."""
    return _core.minimum(x1, x2)


def multiply(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 * x2`."""
    return _core.multiply(x1, x2)


def nextafter(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The float next to `x1` in the direction of `x2`."""
    return _core.nextafter(x1, x2)


def not_equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 != x2`."""
    return _core.not_equal(x1, x2)


def pow(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 ** x2`. An integer to a negative power raises `ValueError`."""
    return _core.pow(x1, x2)


def remainder(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 % x2`, which has the sign of `x2`."""
    return _core.remainder(x1, x2)


def subtract(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 - x2`."""
    return _core.subtract(x1, x2)


@overload
def where(condition: ArrayLike, /) -> tuple[Array, ...]: ...


@overload
def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array: ...


def where(
    condition: ArrayLike, x1: ArrayLike | None = None, x2: ArrayLike | None = None, /
) -> Array | tuple[Array, ...]:
    """`x1` where `condition` is true, and `x2` elsewhere. Without those, `nonzero(condition)`."""
    if x1 is None and x2 is None:
        return _core.nonzero(condition)
    if x1 is None or x2 is None:
        raise ValueError("where: give both `x1` and `x2`, or neither")
    return _core.where(condition, x1, x2)


def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> Array:
    """For each element, the choice of the first condition that holds there, or else `default`."""
    if isinstance(condlist, Array) or not 0 < len(condlist) == len(choicelist):
        raise ValueError("select: takes a list of conditions and as many choices; see `where`")
    found, *choices = together(default, *choicelist, *condlist)[: len(choicelist) + 1]
    if not all(x.weak_type for x in (found, *choices)):
        # Promotion in pairs would depend on the order.
        found = _core.full(found.shape, found, result_type(found, *choices))
    for condition, choice in zip(reversed(condlist), reversed(choices), strict=True):
        found = _core.where(condition, choice, found)
    return found


def clip(
    x: ArrayLike,
    /,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    *,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
) -> Array:
    """Each element brought within the bounds that are given, which NumPy calls `a_min` and `a_max`."""
    return _core.clip(x, a_min if min is None else min, a_max if max is None else max)


def nan_to_num(
    x: ArrayLike,
    /,
    *,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Array:
    """The array with `nan` for each NaN, and by default the extreme floats for the infinities."""
    x = _core.operand(x)
    if x.dtype.kind == "c":
        across, up = (
            nan_to_num(part, nan=nan, posinf=posinf, neginf=neginf) for part in (x.real, x.imag)
        )
        # Multiplying these by `1j` would make the real part NaN.
        ends = [complex(0, end) for end in (math.inf, -math.inf, math.nan)]
        return across + select([up == math.inf, up == -math.inf, isnan(up)], ends, 1j * up)
    if x.dtype.kind != "f":
        return x
    limits = finfo(x)
    highest, lowest = (
        limits.max if posinf is None else posinf,
        limits.min if neginf is None else neginf,
    )
    return select([isnan(x), x == math.inf, x == -math.inf], [nan, highest, lowest], x)


def isclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`, or the two are the same infinity."""
    a, b = (multiply(x, 1.0) for x in together(a, b))
    close = (a == b) | (isfinite(b) & (abs(a - b) <= atol + rtol * abs(b)))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


absolute, arccos, arccosh, arcsin, arcsinh = abs, acos, acosh, asin, asinh
arctan, arctan2, arctanh, conjugate, invert = atan, atan2, atanh, conj, bitwise_invert
left_shift, right_shift, mod, power = bitwise_left_shift, bitwise_right_shift, remainder, pow
degrees, radians, rint, true_divide = rad2deg, deg2rad, round, divide
