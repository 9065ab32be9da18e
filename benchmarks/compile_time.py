"""Times tracing and compiling functions of 10,000 and of 100,000 operations, of several kinds."""

import sys
import time
from collections.abc import Callable

import raddle as rd

Step = Callable[[rd.Array, int], rd.Array]

# Each step, with about how many operations it has.
STEPS: dict[str, tuple[Step, int]] = {
    "arithmetic": (lambda x, _: x * 1.0001 + 0.5, 2),
    "sines": (lambda x, _: rd.sin(x) + x, 2),
    "reductions": (lambda x, _: x - x.sum() * 0.1, 4),
    "updates": (lambda x, i: x.at[i % 60].set(x[(i + 7) % 60] + 1), 4),
    "stencils": (lambda x, _: x.at[1:-1].set(0.5 * (x[2:] + x[:-2])), 5),
    "products": (lambda x, _: rd.tanh(x.reshape(8, 8) @ x.reshape(8, 8)).reshape(64), 4),
    "loops": (lambda x, _: rd.fori_loop(0, 50, lambda _, y: y[::-1] * 0.5 + 1, x), 10),
    "branches": (lambda x, _: rd.cond(x[0] > 0, lambda: x - 1, lambda: x * 2), 10),
}


def seconds(step: Step, count: int, is_gradient: bool) -> float:
    def chain(x: rd.Array) -> rd.Array:
        for number in range(count):
            x = step(x, number)
        return x.sum()

    start = time.perf_counter()
    rd.jit(rd.grad(chain) if is_gradient else chain).compile(rd.ones(64))
    return time.perf_counter() - start


def main() -> None:
    for name in sys.argv[1:] or [*STEPS, "sines gradient"]:
        kind, *gradient = name.split()
        step, operations = STEPS[kind]
        # A gradient has about three operations for each of the function's.
        operations *= 3 if gradient else 1
        # The sizes take turns, in case the machine's speed moves.
        counts = [10_000 // operations, 100_000 // operations] * 3
        times = [seconds(step, count, bool(gradient)) for count in counts]
        short, long = min(times[::2]), min(times[1::2])
        print(f"| {name} | {short:.2f} | {long:.2f} | {long / short:.1f} |", flush=True)


if __name__ == "__main__":
    main()
