"""Threads and forks, and bits that no number of threads may change.

Run as a script, this prints a digest of each result of the cases that its argument names.
"""

import hashlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
import pytest
import raddle as rd
from numpy.testing import assert_array_equal


def test_threads_share_a_function() -> None:
    total = rd.jit(lambda x, n: rd.sum(x * n))
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: float(total(rd.ones(100_000 + n % 3), n)), range(60))
    assert list(results) == [n * (100_000 + n % 3) for n in range(60)]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_computes() -> None:
    total, x = rd.jit(lambda x: rd.sum(rd.exp(x))), rd.zeros(2_000_000)
    assert total(x) == 2_000_000
    if (child := os.fork()) == 0:
        signal.alarm(60)
        try:
            os._exit(0 if total(x) + rd.sum(x + 1) == 4_000_000 else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def smooth(xp: Any, x: Any) -> Any:
    return xp.concatenate([x[:1], x[:-2] + x[1:-1] + 3 * x[2:], x[-1:]])


def stencils() -> Iterator[Any]:
    numbers = np.random.default_rng(0)
    # Many trips and narrow rows make the wedges between the threads' segments as wide as they get.
    for shape, trips in [((4000, 128), 40), ((1100, 160), 150), ((1500, 320), 40)]:
        start = expected = numbers.integers(0, 99, shape, np.int32)
        for _ in range(trips):
            expected = smooth(np, expected)
        found = rd.jit(lambda x, n=trips: rd.fori_loop(0, n, lambda _, x: smooth(rd, x), x))(start)
        assert_array_equal(found, expected)
        yield found

    def diffuse(x: Any) -> Any:
        def step(_: Any, x: Any) -> Any:
            around = x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]
            return x.at[1:-1, 1:-1].set(0.6 * x[1:-1, 1:-1] + 0.1 * around)

        return rd.fori_loop(0, 21, step, x)

    plate = numbers.standard_normal((1801, 301), np.float32)
    yield rd.jit(diffuse)(plate)
    yield rd.jit(rd.grad(lambda x: rd.sum(diffuse(x) ** 2)))(plate)


def products() -> Iterator[Any]:
    def normal(*shape: int) -> Any:
        return np.random.default_rng(shape).standard_normal(shape, np.float32) / 8

    def layers(weights: list[Any], x: Any) -> Any:
        for weight in weights[:-1]:
            x = rd.tanh(x @ weight)
        return x @ weights[-1]

    for rows, depth, columns in [(768, 768, 768), (1001, 515, 333), (70, 3000, 900)]:
        yield rd.jit(rd.matmul)(normal(rows, depth), normal(depth, columns))
    # A narrow band of the first network's last layer has too few points to be tiled.
    for rows, *widths in [(2048, 2048, 12, 2), (512, 256, 512, 10)]:
        weights = [normal(*pair) for pair in pairwise(widths)]
        x = normal(rows, widths[0])
        yield rd.jit(layers)(weights, x)
        yield from rd.jit(rd.grad(lambda weights, x: rd.sum(layers(weights, x) ** 2)))(weights, x)


CASES = {"stencils": stencils, "products": products}


@pytest.mark.parametrize("cases", CASES)
def test_bits_are_the_same_on_any_number_of_threads(cases: str) -> None:
    def digests(threads: int) -> list[bytes]:
        environment = os.environ | {"RADDLE_THREADS": str(threads)}
        command = [sys.executable, __file__, cases]
        return subprocess.check_output(command, env=environment, timeout=300).split()

    alone = digests(1)
    assert alone
    for threads in (2, 64):
        assert digests(threads) == alone, f"{threads} threads"


if __name__ == "__main__":
    for result in CASES[sys.argv[1]]():
        print(hashlib.sha256(np.asarray(result).tobytes()).hexdigest())
