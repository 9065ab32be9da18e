"""Times the installed Python package beside NumPy, and prints a Markdown table."""

import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import raddle as rd


def in_turns(repeats: int, *contenders: Callable[[], object]) -> list[float]:
    """The median seconds of each contender, over turns of `repeats` calls."""
    rounds = [[timeit.timeit(x, number=repeats) / repeats for x in contenders] for _ in range(15)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def small_loop(xp: Any) -> Callable[[], float]:
    x = v = xp.linspace(0.0, 1.0, 100) + 0
    y = x + 1

    def one_pass() -> float:
        nonlocal v
        v = v * 0.9 + xp.tanh(x - v) * y
        return float((v * v).sum())

    return one_pass


def large_expression(xp: Any) -> Callable[[], object]:
    x, y = (xp.asarray(row) for row in np.random.default_rng(0).random((2, 10_000_000)))
    return lambda: np.asarray(2.5 * x + y * (x - 1.0) / 3.0)


def import_seconds() -> float:
    code = (
        "import numpy, time; t = time.perf_counter(); import raddle; print(time.perf_counter() - t)"
    )
    runs = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(11))
    return statistics.median(map(float, runs))


def main() -> None:
    axpy, x = rd.jit(lambda x, y: 2.5 * x + y), rd.asarray(np.ones(16, np.float32))
    (call,) = in_turns(20_000, lambda: axpy(x, x))
    small = in_turns(5_000, small_loop(rd), small_loop(np))
    large = in_turns(3, large_expression(rd), large_expression(np))
    print("| Python | raddle | NumPy |\n|---|---|---|")
    print(f"| Steady jitted call of `2.5 * x + y` on 16 elements | {call * 1e6:.2f} µs | |")
    row = "| Outside `jit`: {} | {:.1f} {unit} | {:.1f} {unit} |"
    print(row.format("7 operations on 100 elements, read", *(t * 1e6 for t in small), unit="µs"))
    print(row.format("5 operations on 10 million elements", *(t * 1e3 for t in large), unit="ms"))
    print(f"| `import raddle`, after NumPy | {import_seconds() * 1e3:.0f} ms | |")


if __name__ == "__main__":
    main()
