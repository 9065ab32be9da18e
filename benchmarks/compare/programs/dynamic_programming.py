"""Tables in which each entry depends on earlier ones."""

import numpy as np

from ..case import Array
from ..draw import Draw
from ..libraries import ArrayLibrary
from .program import prange, program

# Stands for infinity, which Numba's `fastmath` assumes away.
FAR = 1e30


def series_inputs(draw: Draw, pairs: int, length: int) -> tuple[Array, ...]:
    return draw.normal(pairs, length), draw.normal(pairs, length)


def time_warping(library: ArrayLibrary, firsts: Array, seconds: Array) -> Array:
    """The dynamic time warping distance of each pair of series."""
    xp = library.xp

    def distance(first: Array, second: Array) -> Array:
        far = xp.full_like(second[0], FAR)

        def cell(left: Array, known: Array) -> Array:
            cost, from_above = known
            total = cost + xp.minimum(left, from_above)
            return total, total

        def row(above: Array, x: Array) -> Array:
            known = abs(x - second), xp.minimum(above[:-1], above[1:])
            return xp.concatenate([far[None], library.scan(cell, far, known)[1]]), None

        edge = xp.concatenate([xp.zeros_like(far)[None], xp.full_like(second, FAR)])
        return library.scan(row, edge, first)[0][-1]

    return library.vmap(distance)(firsts, seconds)


def time_warping_loops(firsts: Array, seconds: Array) -> Array:
    distances, length = np.empty(len(firsts), np.float32), seconds.shape[1]
    for pair in prange(len(firsts)):
        row = np.full(length, FAR, np.float32)
        for i in range(firsts.shape[1]):
            left, diagonal = np.float32(FAR), np.float32(FAR if i else 0)
            for j in range(length):
                left = abs(firsts[pair, i] - seconds[pair, j]) + min(left, min(diagonal, row[j]))
                diagonal, row[j] = row[j], left
        distances[pair] = row[-1]
    return distances


def sequence_inputs(draw: Draw, length: int) -> tuple[Array, ...]:
    return draw.below(4, length, dtype=np.uint8), draw.below(4, length, dtype=np.uint8)


def edit_distance(library: ArrayLibrary, first: Array, second: Array) -> Array:
    """Levenshtein's distance, by rows. A running maximum accounts for the insertions."""
    xp = library.xp
    columns = xp.arange(len(second) + 1, dtype=xp.int32)

    def row(above: Array, letter: Array) -> Array:
        best = xp.minimum(above[1:] + 1, above[:-1] + (letter != second))
        best = xp.concatenate([above[:1] + 1, best])
        return columns - library.cummax(columns - best, 0), None

    return library.scan(row, columns, first)[0][-1]


def edit_distance_loops(first: Array, second: Array) -> Array:
    row = np.arange(1, len(second) + 1).astype(np.int32)
    for i in range(len(first)):
        diagonal, left = i, i + 1
        for j in range(len(second)):
            left = min(left + 1, min(row[j] + 1, diagonal + (first[i] != second[j])))
            diagonal, row[j] = row[j], left
    return row[-1:].reshape(())


def item_inputs(draw: Draw, items: int, capacity: int) -> tuple[Array, ...]:
    """Weights, values, and the best value for each capacity before any item."""
    return (
        1 + draw.below(capacity // 8, items),
        draw.below(1000, items),
        np.zeros(capacity, np.int32),
    )


def knapsack(library: ArrayLibrary, weights: Array, values: Array, empty: Array) -> Array:
    xp = library.xp
    capacities = xp.arange(len(empty))

    def consider(best: Array, item: Array) -> Array:
        weight, value = item
        taken = xp.where(capacities >= weight, xp.roll(best, weight) + value, 0)
        return xp.maximum(best, taken), None

    return library.scan(consider, empty, (weights, values))[0]


def knapsack_loops(weights: Array, values: Array, empty: Array) -> Array:
    best, updated = empty.copy(), np.empty_like(empty)
    for item in range(len(weights)):
        weight, value = weights[item], values[item]
        for capacity in range(weight):
            updated[capacity] = best[capacity]
        without, out = best[weight:], updated[weight:]
        for rest in range(len(out)):
            out[rest] = max(without[rest], np.int32(best[rest] + value))
        best, updated = updated, best
    return best


CASES = [
    *program(
        time_warping, series_inputs, small=(4, 24), large=(256, 256), numba=time_warping_loops
    ),
    *program(edit_distance, sequence_inputs, small=(48,), large=(3000,), numba=edit_distance_loops),
    *program(knapsack, item_inputs, small=(20, 200), large=(1000, 100_000), numba=knapsack_loops),
]
