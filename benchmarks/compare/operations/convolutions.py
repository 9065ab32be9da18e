"""Convolutions with both of their gradients, and pooling."""

import functools

import numpy as np

from ..case import Array, Case
from ..libraries import ArrayLibrary
from ..libraries.numpy import taps
from .operation import Operand, f32, operation


def _convolution(
    label: str, x: Operand, kernel: Operand, stride: int = 1, depthwise: bool = False
) -> list[list[Case]]:
    """The forward pass and its two gradients, padded to keep the size."""
    padding = kernel.shape[-1] // 2
    # Thinned out after it is drawn, so that it has the result's shape at the small size too.
    every = (..., *[slice(None, None, stride)] * len(x.shape[2:]))
    shape = (x.shape[0], kernel.shape[0], *x.shape[2:])
    slope = Operand("f32", shape, adjust=lambda full: full[every].copy())

    def settings(x: Array) -> tuple[int, int, int]:
        return stride, padding, x.shape[1] if depthwise else 1

    def forward(library: ArrayLibrary, x: Array, kernel: Array) -> Array:
        return library.conv(x, kernel, *settings(x))

    def gradient(of: str) -> list[Case]:
        def by_raddle(library: ArrayLibrary, x: Array, kernel: Array, slope: Array) -> Array:
            _, pull_back = library.xp.vjp(functools.partial(forward, library), x, kernel)
            return pull_back(slope)[of == "weight"]

        def by_numpy(library: ArrayLibrary, x: Array, kernel: Array, slope: Array) -> Array:
            return getattr(library, f"conv_{of}_gradient")(x, kernel, slope, *settings(x))

        def by_torch(library: ArrayLibrary, x: Array, kernel: Array, slope: Array) -> Array:
            backward = getattr(library.xp.nn.grad, f"conv{x.ndim - 2}d_{of}")
            operands = (x.shape, kernel) if of == "input" else (x, kernel.shape)
            return backward(*operands, slope, stride, padding, groups=settings(x)[2])

        name = f"{label}_{of}_gradient"
        return operation(name, by_raddle, x, kernel, slope, numpy=by_numpy, torch=by_torch)

    return [operation(label, forward, x, kernel), gradient("input"), gradient("weight")]


def _pool(kind: str, side: int, stride: int) -> list[Case]:
    window = (side, side)

    def by_numpy(_: ArrayLibrary, x: Array) -> Array:
        parts = [x[met] for _, met in taps(x.shape, window, stride)]
        return functools.reduce(np.maximum, parts) if kind == "max" else sum(parts) / len(parts)

    return operation(
        f"{kind}_pool_{side}x{side}_stride{stride}",
        lambda library, x: getattr(library.xp.nn, f"{kind}_pool")(x, window, stride),
        f32(8, 32, 56, 56),
        numpy=by_numpy,
        torch=lambda library, x: getattr(library.xp.nn.functional, f"{kind}_pool2d")(
            x, window, stride
        ),
    )


OPERATIONS = [
    *_convolution("conv", f32(4, 32, 28, 28), f32(32, 32, 3, 3)),
    *_convolution("conv_strided", f32(4, 32, 56, 56), f32(64, 32, 3, 3), stride=2),
    *_convolution("conv_stem", f32(2, 3, 112, 112), f32(32, 3, 7, 7), stride=2),
    *_convolution("conv_depthwise", f32(4, 96, 28, 28), f32(96, 1, 3, 3), depthwise=True),
    *_convolution("conv_1x1", f32(4, 128, 28, 28), f32(64, 128, 1, 1)),
    *_convolution("conv_1d", f32(4, 32, 2003), f32(32, 32, 5)),
    _pool("max", 2, 2),
    _pool("max", 3, 2),
    _pool("avg", 2, 2),
]
