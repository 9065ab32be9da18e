"""Optimal transport between clouds of points."""

import math

import numpy as np

from ..case import Array
from ..draw import Draw
from ..libraries import ArrayLibrary
from .program import program

BLUR = 0.05
ITERATIONS = 10


def cloud_inputs(draw: Draw, points: int) -> tuple[Array, ...]:
    return draw.between(0, 1, points, 2), draw.between(0.2, 1.2, points, 2)


def sinkhorn(library: ArrayLibrary, sources: Array, targets: Array) -> Array:
    """The dual potentials of entropic transport, by iterations in the log domain."""
    cost = ((sources[:, None] - targets) ** 2).sum(axis=-1)
    log_mass = -math.log(len(sources))

    def iterate(_: Array, potentials: Array) -> Array:
        f = -BLUR * (library.logsumexp((potentials[1] - cost) / BLUR, 1) + log_mass)
        g = -BLUR * (library.logsumexp((f[:, None] - cost) / BLUR, 0) + log_mass)
        return f, g

    zeros = library.xp.zeros_like(cost[0])
    return library.fori_loop(0, ITERATIONS, iterate, (zeros, zeros))


def sliced_inputs(draw: Draw, points: int, width: int, slices: int) -> tuple[Array, ...]:
    directions = draw.normal(slices, width)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return draw.normal(points, width), 1 + draw.normal(points, width), directions


def sliced_wasserstein(
    library: ArrayLibrary, sources: Array, targets: Array, directions: Array
) -> Array:
    """The squared distance along each direction, where sorting gives the best plan."""
    gaps = library.sort(directions @ sources.T) - library.sort(directions @ targets.T)
    return (gaps * gaps).mean(axis=1)


CASES = [
    *program(sinkhorn, cloud_inputs, small=(24,), large=(1000,), peers=("torch",)),
    *program(
        sliced_wasserstein,
        sliced_inputs,
        small=(64, 4, 8),
        large=(10_000, 16, 128),
        peers=("numpy", "torch"),
    ),
]
