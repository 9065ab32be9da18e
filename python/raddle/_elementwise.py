"""Functions of each element. Operands are promoted to one type and broadcast to one shape."""

from typing import overload

from . import _core
from ._core import Array
from ._info import together
from ._types import ArrayLike

__all__ = [
    "abs",
    "absolute",
    "acos",
    "acosh",
    "add",
    "angle",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "ceil",
    "clip",
    "conj",
    "conjugate",
    "copysign",
    "cos",
    "cosh",
    "divide",
    "equal",
    "erf",
    "exp",
    "expm1",
    "floor",
    "floor_divide",
    "greater",
    "greater_equal",
    "hypot",
    "imag",
    "invert",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "left_shift",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "materialize",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "positive",
    "pow",
    "power",
    "real",
    "reciprocal",
    "remainder",
    "right_shift",
    "rint",
    "round",
    "rsqrt",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "true_divide",
    "trunc",
    "where",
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
    """`x1 ** x2`."""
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


def clip(x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    """Each element brought within the bounds that are given."""
    return _core.clip(x, min, max)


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
rint, true_divide = round, divide
