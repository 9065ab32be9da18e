"""Searches for the nearest points."""

import numpy as np

from ..case import Array
from ..draw import Draw
from ..libraries import ArrayLibrary
from .program import prange, program

NEIGHBOURS = 10


def search_inputs(draw: Draw, queries: int, points: int, width: int) -> tuple[Array, ...]:
    return draw.normal(queries, width), draw.normal(points, width), draw.between(1, 2, points)


def nearest_neighbours(
    library: ArrayLibrary, queries: Array, points: Array, values: Array
) -> Array:
    """Regression by the mean value of the nearest points."""
    # A query's own length does not change the order.
    closeness = 2 * (queries @ points.T) - (points * points).sum(axis=1)
    return values[library.top_k(closeness, NEIGHBOURS)[1]].mean(axis=1)


def scan_inputs(draw: Draw, points: int) -> tuple[Array, ...]:
    return draw.normal(points, 3), draw.normal(points, 3)


def chamfer_distance(library: ArrayLibrary, first: Array, second: Array) -> Array:
    """The mean squared distance from each point of two clouds to the nearest of the other."""
    squares = ((first[:, None] - second) ** 2).sum(axis=-1)
    return library.xp.amin(squares, axis=1).mean() + library.xp.amin(squares, axis=0).mean()


def chamfer_loops(first: Array, second: Array) -> Array:
    total = 0.0
    for own, other in ((first, second), (second, first)):
        xs, ys, zs = own[:, 0].copy(), own[:, 1].copy(), own[:, 2].copy()
        nearest = np.full(len(own), 1e30, np.float32)
        # Numba vectorises a minimum between arrays, but not one along an array.
        for block in prange((len(own) + 511) // 512):
            start, stop = 512 * block, 512 * block + 512
            x, y, z, best = xs[start:stop], ys[start:stop], zs[start:stop], nearest[start:stop]
            for j in range(len(other)):
                a, b, c = other[j, 0], other[j, 1], other[j, 2]
                for i in range(len(best)):
                    best[i] = min(best[i], (x[i] - a) ** 2 + (y[i] - b) ** 2 + (z[i] - c) ** 2)
        total += nearest.mean()
    return np.array(total, np.float32)


CASES = [
    # Rounding can swap two points that are almost equally near.
    *program(
        nearest_neighbours,
        search_inputs,
        small=(8, 64, 8),
        large=(512, 10_000, 64),
        peers=("numpy", "torch"),
        tolerance=5e-3,
    ),
    *program(chamfer_distance, scan_inputs, small=(48,), large=(6000,), numba=chamfer_loops),
]
