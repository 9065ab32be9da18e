"""Sparse work on graphs, whose edges are sorted by target.

Array code takes each edge's target. Numba and PyTorch take the start of each target's edges instead.
"""

import numpy as np

from ..case import Array
from ..draw import Draw
from ..libraries import ArrayLibrary
from .program import prange, program

DAMPING = 0.85
ITERATIONS = 10


def graph_inputs(draw: Draw, nodes: int, edges: int) -> tuple[Array, ...]:
    """Sources, targets, starts, and weights that share each source evenly among its edges."""
    sources, targets = draw.below(nodes, edges), np.sort(draw.below(nodes, edges))
    starts = np.searchsorted(targets, np.arange(nodes + 1)).astype(np.int32)
    return sources, targets, starts, (1 / np.bincount(sources)[sources]).astype(np.float32)


def _sparse_matrix(library: ArrayLibrary, sources: Array, starts: Array, weights: Array) -> Array:
    shape = (len(starts) - 1,) * 2
    return library.xp.sparse_csr_tensor(starts, sources, weights, shape, check_invariants=False)


def pagerank(
    library: ArrayLibrary, sources: Array, targets: Array, starts: Array, weights: Array
) -> Array:
    nodes = len(starts) - 1

    def iterate(_: Array, ranks: Array) -> Array:
        return 1 - DAMPING + DAMPING * library.segment_sum(ranks[sources] * weights, targets, nodes)

    return library.fori_loop(0, ITERATIONS, iterate, library.xp.ones(nodes, dtype=weights.dtype))


def pagerank_torch(
    library: ArrayLibrary, sources: Array, targets: Array, starts: Array, weights: Array
) -> Array:
    links = _sparse_matrix(library, sources, starts, weights)
    ranks = ones = library.xp.ones(len(links))
    for _ in range(ITERATIONS):
        ranks = library.xp.addmv(ones, links, ranks, beta=1 - DAMPING, alpha=DAMPING)
    return ranks


def pagerank_loops(sources: Array, targets: Array, starts: Array, weights: Array) -> Array:
    nodes = len(starts) - 1
    ranks, updated = np.ones(nodes, np.float32), np.empty(nodes, np.float32)
    for _ in range(ITERATIONS):
        for node in prange(nodes):
            total = np.float32(0)
            for edge in range(np.uint32(starts[node]), np.uint32(starts[node + 1])):
                total += ranks[np.uint32(sources[edge])] * weights[edge]
            updated[node] = 1 - DAMPING + DAMPING * total
        ranks, updated = updated, ranks
    return ranks


def layer_inputs(draw: Draw, nodes: int, edges: int, width: int) -> tuple[Array, ...]:
    graph = list(graph_inputs(draw, nodes, edges))
    return graph, draw.normal(nodes, width), *draw.layers(width, width)


def graph_convolution(
    library: ArrayLibrary, graph: Array, features: Array, weight: Array, bias: Array
) -> Array:
    sources, targets, _, shares = graph
    messages = (features @ weight)[sources] * shares[:, None]
    return library.relu(library.segment_sum(messages, targets, len(features)) + bias)


def graph_convolution_torch(
    library: ArrayLibrary, graph: Array, features: Array, weight: Array, bias: Array
) -> Array:
    sources, _, starts, shares = graph
    links = _sparse_matrix(library, sources, starts, shares)
    return (links @ (features @ weight)).add_(bias).relu_()


CASES = [
    *program(
        pagerank,
        graph_inputs,
        small=(64, 512),
        large=(200_000, 2_000_000),
        peers=("torch",),
        torch=pagerank_torch,
        numba=pagerank_loops,
    ),
    *program(
        graph_convolution,
        layer_inputs,
        small=(32, 128, 16),
        large=(50_000, 500_000, 64),
        peers=("torch",),
        torch=graph_convolution_torch,
    ),
]
