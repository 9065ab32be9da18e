"""Discrete Fourier transforms.

`n` and `s` cut the input, or pad it with zeros. `norm` says which direction is divided by the number
of samples: "backward", "forward", or with "ortho" each by its square root.
"""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from . import _core
from ._core import Array
from ._dtypes import float64
from ._info import placed
from ._types import ArrayLike, Axes, DTypeLike, Extent

_Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
_Lengths: TypeAlias = Sequence[int] | None


def fft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
    """The spectrum along `axis`."""
    return _core.fft(x, n, axis, norm)


def ifft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
    """The inverse of `fft`."""
    return _core.ifft(x, n, axis, norm)


def rfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
    """The first `n // 2 + 1` terms of the spectrum of real numbers. The rest mirror them."""
    return _core.rfft(x, n, axis, norm)


def irfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
    """The inverse of `rfft`: `n` real numbers, or by default `2 * (terms - 1)`."""
    return _core.irfft(x, n, axis, norm)


def hfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
    """The real spectrum of a signal with Hermitian symmetry, from its first half."""
    return _core.hfft(x, n, axis, norm)


def ihfft(x: ArrayLike, /, n: int | None = None, axis: int = -1, norm: _Norm = "backward") -> Array:
    """The inverse of `hfft`."""
    return _core.ihfft(x, n, axis, norm)


def fftn(x: ArrayLike, /, s: _Lengths = None, axes: Axes = None, norm: _Norm = "backward") -> Array:
    """`fft` along each of `axes`."""
    return _core.fftn(x, s, axes, norm)


def fft2(
    x: ArrayLike, /, s: _Lengths = None, axes: Axes = (-2, -1), norm: _Norm = "backward"
) -> Array:
    """`fftn`, by default over the last two axes."""
    return _core.fftn(x, s, axes, norm)


def ifftn(
    x: ArrayLike, /, s: _Lengths = None, axes: Axes = None, norm: _Norm = "backward"
) -> Array:
    """The inverse of `fftn`."""
    return _core.ifftn(x, s, axes, norm)


def ifft2(
    x: ArrayLike, /, s: _Lengths = None, axes: Axes = (-2, -1), norm: _Norm = "backward"
) -> Array:
    """`ifftn`, by default over the last two axes."""
    return _core.ifftn(x, s, axes, norm)


def rfftn(
    x: ArrayLike, /, s: _Lengths = None, axes: Axes = None, norm: _Norm = "backward"
) -> Array:
    """`rfft` along the last of `axes`, and `fft` along the others."""
    return _core.rfftn(x, s, axes, norm)


def rfft2(
    x: ArrayLike, /, s: _Lengths = None, axes: Axes = (-2, -1), norm: _Norm = "backward"
) -> Array:
    """`rfftn`, by default over the last two axes."""
    return _core.rfftn(x, s, axes, norm)


def irfftn(
    x: ArrayLike, /, s: _Lengths = None, axes: Axes = None, norm: _Norm = "backward"
) -> Array:
    """The inverse of `rfftn`."""
    return _core.irfftn(x, s, axes, norm)


def irfft2(
    x: ArrayLike, /, s: _Lengths = None, axes: Axes = (-2, -1), norm: _Norm = "backward"
) -> Array:
    """`irfftn`, by default over the last two axes."""
    return _core.irfftn(x, s, axes, norm)


def fftfreq(
    n: Extent, /, d: ArrayLike = 1.0, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Array:
    """The frequency of each term of `fft`, for `n` samples that are `d` apart."""
    return placed(device, _core.fftfreq, n, d, float64 if dtype is None else dtype)


def rfftfreq(
    n: Extent, /, d: ArrayLike = 1.0, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Array:
    """The frequency of each term of `rfft`, for `n` samples that are `d` apart."""
    return placed(device, _core.rfftfreq, n, d, float64 if dtype is None else dtype)


def fftshift(x: ArrayLike, /, axes: Axes = None) -> Array:
    """A spectrum with the term of frequency zero moved to the middle of each of `axes`."""
    return _core.fftshift(x, axes)


def ifftshift(x: ArrayLike, /, axes: Axes = None) -> Array:
    """The inverse of `fftshift`."""
    return _core.ifftshift(x, axes)
