"""Runs and times one case with one library, in this process."""

import statistics
import timeit
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter

from .case import Array, Case
from .libraries import Library
from .sketch import Sketch, sketch

# Calls are timed in batches of about this many seconds, which hides the clock's own cost.
BATCH_SECONDS = 0.002
FEWEST_BATCHES = 3


@dataclass
class Measurement:
    seconds: float = 0
    # Includes tracing and compiling.
    first_call: float = 0
    # Whether that was also the first call that its process made.
    cold: bool = False
    sketches: list[Sketch] = field(default_factory=list)
    # Why the times do not count: the call failed, or its results are wrong.
    problem: str | None = None


def median_seconds(call: Callable[[], object], budget: float) -> float:
    timer, deadline, calls = timeit.Timer(call), perf_counter() + budget, 1
    # Finding the batch's size also warms the caches and the threads.
    while timer.timeit(calls) < BATCH_SECONDS:
        calls *= 2
    batches: list[float] = []
    while len(batches) < FEWEST_BATCHES or perf_counter() < deadline:
        batches.append(timer.timeit(calls))
    return statistics.median(batches) / calls


def _leaves(results: Array) -> list[Array]:
    if isinstance(results, tuple | list):
        return [leaf for result in results for leaf in _leaves(result)]
    return [results]


def measure(case: Case, library: Library, budget: float) -> Measurement:
    """With a budget of no seconds, there is only the first call."""
    call = library.prepare(case)
    start = perf_counter()
    results = call()
    first_call = perf_counter() - start
    arrays = map(library.to_numpy, _leaves(results))
    sketches = [sketch(case.statistic(x) if case.statistic else x) for x in arrays]
    del results, arrays
    seconds = median_seconds(call, budget) if budget else first_call
    return Measurement(seconds, first_call, sketches=sketches)
