"""What most users of an array library run."""

import numpy as np

from ..case import Array
from ..draw import Draw
from ..libraries import TORCH, ArrayLibrary
from .perceptron import perceptron
from .program import prange, program

EPSILON = 1e-5


def chain_inputs(draw: Draw, length: int) -> tuple[Array, ...]:
    return draw.normal(length), draw.normal(length), draw.between(0, 1, length)


def elementwise_chain(library: ArrayLibrary, x: Array, y: Array, t: Array) -> Array:
    """A smooth blend of two signals, softly limited."""
    blend = x + t * t * (3 - 2 * t) * (y - x)
    return blend / library.xp.sqrt(1 + blend * blend)


def chain_loops(x: Array, y: Array, t: Array) -> Array:
    limited = np.empty_like(x)
    for i in prange(len(x)):
        blend = x[i] + t[i] * t[i] * (np.float32(3) - np.float32(2) * t[i]) * (y[i] - x[i])
        limited[i] = blend / np.sqrt(np.float32(1) + blend * blend)
    return limited


def norm_inputs(draw: Draw, rows: int, width: int) -> tuple[Array, ...]:
    return [draw.normal(rows, width), *draw.normal(2, width)], draw.normal(rows, width)


def layer_norm_gradient(library: ArrayLibrary, operands: Array, target: Array) -> Array:
    def loss(operands: Array) -> Array:
        x, gain, bias = operands
        centred = x - x.mean(axis=-1, keepdims=True)
        spread = library.xp.sqrt((centred * centred).mean(axis=-1, keepdims=True) + EPSILON)
        return ((centred / spread * gain + bias - target) ** 2).mean()

    return library.value_and_grad(loss)(operands)


def layer_norm_torch(library: ArrayLibrary, operands: Array, target: Array) -> Array:
    functional = library.xp.nn.functional

    def loss(operands: Array) -> Array:
        x, gain, bias = operands
        return functional.mse_loss(
            functional.layer_norm(x, gain.shape, gain, bias, EPSILON), target
        )

    return library.value_and_grad(loss)(operands)


def matmul_inputs(draw: Draw, rows: int, depth: int, columns: int) -> tuple[Array, ...]:
    return draw.normal(rows, depth), draw.normal(depth, columns)


def matmul(library: ArrayLibrary, left: Array, right: Array) -> Array:
    return left @ right


def attention_inputs(draw: Draw, *shape: int) -> tuple[Array, ...]:
    return tuple(draw.normal(3, *shape))


def attention(library: ArrayLibrary, query: Array, key: Array, value: Array) -> Array:
    """An encoder's, in which every position sees every other."""
    return library.softmax(query @ key.mT * query.shape[-1] ** -0.5) @ value


def attention_torch(library: ArrayLibrary, query: Array, key: Array, value: Array) -> Array:
    return library.xp.nn.functional.scaled_dot_product_attention(query, key, value)


def training_inputs(draw: Draw, batch: int, inputs: int, width: int) -> tuple[Array, ...]:
    parameters, velocities = (draw.layers(inputs, width, width, 10) for _ in range(2))
    return parameters, velocities, draw.normal(batch, inputs), draw.below(10, batch, dtype=np.int64)


def mlp_step(
    library: ArrayLibrary, parameters: Array, velocities: Array, x: Array, labels: Array
) -> Array:
    """A step of gradient descent with momentum on a classifier."""
    loss, slopes = library.value_and_grad(
        lambda each: library.cross_entropy(perceptron(each, x, library.relu), labels)
    )(parameters)
    velocities = [0.9 * old + slope for old, slope in zip(velocities, slopes, strict=True)]
    parameters = [old - 0.01 * change for old, change in zip(parameters, velocities, strict=True)]
    return loss, parameters, velocities


def collatz_inputs(draw: Draw, count: int) -> tuple[Array, ...]:
    return (1 + draw.below(10 * count, count, dtype=np.int64),)


def collatz(library: ArrayLibrary, starts: Array) -> Array:
    """A mapped `while` loop whose elements make very different numbers of trips."""
    xp = library.xp

    def step(state: Array) -> Array:
        n, count = state
        return xp.where(n % 2 == 0, n // 2, 3 * n + 1), count + 1

    def steps_to_one(start: Array) -> Array:
        state = start, xp.zeros_like(start)
        return library.while_loop(lambda state: state[0] > 1, step, state)[1]

    return library.vmap(steps_to_one)(starts)


def collatz_loops(starts: Array) -> Array:
    counts = np.empty_like(starts)
    for i in prange(len(starts)):
        n, count = starts[i], 0
        while n > 1:
            n, count = 3 * n + 1 if n & 1 else n >> 1, count + 1
        counts[i] = count
    return counts


CASES = [
    *program(
        elementwise_chain,
        chain_inputs,
        small=(1000,),
        large=(20_000_000,),
        peers=("torch.compile",),
        numba=chain_loops,
    ),
    *program(
        layer_norm_gradient,
        norm_inputs,
        small=(16, 64),
        large=(8192, 768),
        peers=TORCH,
        torch=layer_norm_torch,
    ),
    *program(
        matmul,
        matmul_inputs,
        small=(48, 64, 40),
        large=(1200, 1000, 1400),
        peers=("numpy", "torch"),
    ),
    *program(
        attention,
        attention_inputs,
        small=(1, 2, 16, 16),
        large=(2, 12, 512, 64),
        peers=("torch",),
        torch=attention_torch,
    ),
    *program(mlp_step, training_inputs, small=(8, 16, 32), large=(512, 784, 768), peers=TORCH),
    *program(collatz, collatz_inputs, small=(64,), large=(100_000,), numba=collatz_loops),
]
