"""Recurrent and convolutional networks."""

import numpy as np

from ..case import Array
from ..draw import Draw
from ..libraries import TORCH, ArrayLibrary
from .program import program


def gru_inputs(draw: Draw, steps: int, batch: int, width: int) -> tuple[Array, ...]:
    weights = draw.normal(2, 3 * width, width, scale=width**-0.5)
    return [*weights, *draw.normal(2, 3 * width, scale=0.1)], draw.normal(steps, batch, width)


def gru_gradient(library: ArrayLibrary, parameters: Array, sequence: Array) -> Array:
    xp, width = library.xp, sequence.shape[2]

    def loss(parameters: Array) -> Array:
        input_weight, state_weight, input_bias, state_bias = parameters

        def step(state: Array, driven: Array) -> Array:
            recurrent = state @ state_weight.T + state_bias
            gates = library.sigmoid(driven[:, : 2 * width] + recurrent[:, : 2 * width])
            reset, keep = gates[:, :width], gates[:, width:]
            proposal = xp.tanh(driven[:, 2 * width :] + reset * recurrent[:, 2 * width :])
            state = keep * state + (1 - keep) * proposal
            return state, state

        driven = sequence @ input_weight.T + input_bias
        return (library.scan(step, xp.zeros_like(sequence[0]), driven)[1] ** 2).mean()

    return library.value_and_grad(loss)(parameters)


def gru_torch(library: ArrayLibrary, parameters: Array, sequence: Array) -> Array:
    def loss(parameters: Array) -> Array:
        # The function behind `nn.GRU`.
        states, _ = library.xp.gru(
            sequence,
            library.xp.zeros_like(sequence[:1]),
            parameters,
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=True,
            bidirectional=False,
            batch_first=False,
        )
        return (states**2).mean()

    return library.value_and_grad(loss)(parameters)


def _kernel(draw: Draw, outputs: int, inputs: int, side: int) -> Array:
    return draw.normal(outputs, inputs, side, side, scale=(2 / inputs) ** 0.5 / side)


def cnn_inputs(draw: Draw, batch: int, side: int, width: int) -> tuple[Array, ...]:
    channels = [(width, 3), (2 * width, width), (4 * width, 2 * width)]
    parameters = [*(_kernel(draw, *pair, 3) for pair in channels), *draw.layers(4 * width, 10)]
    return parameters, draw.normal(batch, 3, side, side), draw.below(10, batch, dtype=np.int64)


def cnn_gradient(library: ArrayLibrary, parameters: Array, images: Array, labels: Array) -> Array:
    """A classifier of three convolutions, two of them strided."""

    def loss(parameters: Array) -> Array:
        *kernels, weight, bias = parameters
        x = images
        for kernel, stride in zip(kernels, (1, 2, 2), strict=True):
            x = library.relu(library.conv(x, kernel, stride, padding=1))
        return library.cross_entropy(x.mean(axis=(2, 3)) @ weight + bias, labels)

    return library.value_and_grad(loss)(parameters)


def block_inputs(draw: Draw, batch: int, side: int, width: int) -> tuple[Array, ...]:
    wide = 6 * width
    kernels = [
        _kernel(draw, *shape) for shape in [(wide, width, 1), (wide, 1, 3), (width, wide, 1)]
    ]
    biases = [draw.normal(len(kernel), 1, 1, scale=0.1) for kernel in kernels]
    return draw.normal(batch, width, side, side), kernels, biases


def depthwise_block(library: ArrayLibrary, x: Array, kernels: Array, biases: Array) -> Array:
    """MobileNetV2's inverted residual, at inference."""
    clip, (widen, spatial, narrow) = library.xp.clip, kernels
    y = clip(library.conv(x, widen, stride=1, padding=0) + biases[0], 0, 6)
    y = clip(library.conv(y, spatial, stride=1, padding=1, groups=len(spatial)) + biases[1], 0, 6)
    return x + library.conv(y, narrow, stride=1, padding=0) + biases[2]


CASES = [
    *program(
        gru_gradient,
        gru_inputs,
        small=(8, 4, 16),
        large=(64, 32, 128),
        peers=("torch",),
        torch=gru_torch,
    ),
    # Rounding can switch a unit on or off, and the gradient then jumps.
    *program(
        cnn_gradient, cnn_inputs, small=(2, 8, 4), large=(32, 32, 32), peers=TORCH, tolerance=2e-3
    ),
    *program(depthwise_block, block_inputs, small=(1, 8, 4), large=(8, 56, 24), peers=TORCH),
]
