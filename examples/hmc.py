"""Samples a robust regression's posterior with many Hamiltonian Monte Carlo chains, and plots it.

The sampler is written for one chain. `grad` gives it its forces, `scan` and `fori_loop` repeat its
steps, `vmap` runs many chains side by side, and `jit` compiles all of that to one program.
"""

import argparse
from typing import Any, NamedTuple

import numpy as np
import raddle as rd
from matplotlib.figure import Figure

NAMES = ["intercept", "slope", "log scale"]
TRUTH = [1.0, 2.0, -0.7]
DEGREES_OF_FREEDOM = 4
LEAPFROG_STEPS = 10
TARGET_ACCEPTANCE = 0.8


# 1. The model: a line with Student's t noise, whose posterior has no closed form.


def simulate() -> tuple[rd.Array, rd.Array]:
    generator = np.random.default_rng(2)
    x = generator.uniform(-2, 2, 60)
    noise = np.exp(TRUTH[2]) * generator.standard_t(DEGREES_OF_FREEDOM, x.shape)
    return rd.asarray(x), rd.asarray(TRUTH[0] + TRUTH[1] * x + noise)


def log_posterior(parameters: rd.Array, x: rd.Array, y: rd.Array) -> rd.Array:
    """Up to a constant, with a normal prior of standard deviation 5 on each parameter."""
    intercept, slope, log_scale = parameters
    residuals = (y - intercept - slope * x) * rd.exp(-log_scale)
    misfits = (DEGREES_OF_FREEDOM + 1) / 2 * rd.log1p(residuals**2 / DEGREES_OF_FREEDOM)
    return -rd.sum(misfits + log_scale) - rd.sum(parameters**2) / 50


# 2. One transition of one chain. A named tuple is a tree, so it can be a loop's carry.


class Point(NamedTuple):
    position: rd.Array
    log_density: rd.Array
    force: rd.Array


def transition(locate: Any, start: Point, step: rd.Array, key: rd.Array) -> tuple[Point, rd.Array]:
    """The chain's next point, and the probability that the move had of being accepted."""
    momentum_key, step_key, accept_key = rd.random.split(key, 3)
    kick = rd.random.normal(momentum_key, start.position.shape)
    # A step of varying length keeps paths from returning to where they began.
    step = step * rd.random.uniform(step_key, minval=0.5, maxval=1.5)

    def leapfrog(_: rd.Array, carry: tuple[Point, rd.Array]) -> tuple[Point, rd.Array]:
        point, momentum = carry
        momentum = momentum + step / 2 * point.force
        point = locate(point.position + step * momentum)
        return point, momentum + step / 2 * point.force

    end, momentum = rd.fori_loop(0, LEAPFROG_STEPS, leapfrog, (start, kick))
    gain = end.log_density - start.log_density + rd.sum(kick**2 - momentum**2) / 2
    # A path that diverges ends in NaN, and is refused.
    acceptance = rd.where(rd.isnan(gain), 0.0, rd.exp(rd.minimum(gain, 0.0)))
    is_accepted = rd.random.uniform(accept_key) < acceptance
    return rd.cond(is_accepted, lambda: end, lambda: start), acceptance


# 3. One chain. `scan` traces its function once, and stacks what each trip gives.


def chain(key: rd.Array, x: rd.Array, y: rd.Array, draws: int) -> tuple[rd.Array, rd.Array]:
    """Tunes the step for `draws` transitions, and gives the positions and acceptances of as many."""
    start_key, key = rd.random.split(key)

    def locate(position: rd.Array) -> Point:
        return Point(position, *rd.value_and_grad(log_posterior)(position, x, y))

    def advance(carry: tuple[Point, rd.Array], number: rd.Array) -> Any:
        point, step = carry
        point, acceptance = transition(locate, point, step, rd.random.fold_in(key, number))
        # The step must stop changing before draws are kept, or they would be biased.
        rate = rd.where(number < draws, 1 / rd.sqrt(number + 1.0), 0.0)
        step = step * rd.exp(rate * (acceptance - TARGET_ACCEPTANCE))
        return (point, step), (point.position, acceptance)

    start = locate(rd.random.normal(start_key, len(NAMES)))
    _, (positions, acceptances) = rd.scan(advance, (start, 0.05), rd.arange(2 * draws))
    return positions[draws:], acceptances[draws:]


# 4. Many chains: each has its own key, and all share the data.


@rd.jit(static_argnames="draws")
def sample(keys: rd.Array, x: rd.Array, y: rd.Array, draws: int) -> Any:
    return rd.vmap(lambda key: chain(key, x, y, draws))(keys)


def r_hat(positions: rd.Array) -> rd.Array:
    """The spread of all draws over that within a chain, which nears 1 as the chains agree."""
    return rd.sqrt(positions.var((0, 1)) / positions.var(1).mean(0))


# 5. The plot. `np.asarray` reads an array without copying it.


def plot(path: str, x: rd.Array, y: rd.Array, positions: rd.Array) -> None:
    figure = Figure(figsize=(13, 3.4), layout="constrained")
    fit, *marginals = figure.subplots(1, 4, width_ratios=[2, 1, 1, 1])
    ends = np.array([-2.0, 2.0])
    for intercept, slope, _ in np.asarray(positions[:100, -1]):
        fit.plot(ends, intercept + slope * ends, color="C0", alpha=0.1)
    fit.plot(np.asarray(x), np.asarray(y), "k.")
    fit.set(title="The data, and lines from the posterior", xlabel="x", ylabel="y")
    for at, axes in enumerate(marginals):
        axes.hist(np.asarray(positions[..., at]).ravel(), bins=60, density=True)
        axes.axvline(TRUTH[at], color="C3")
        axes.set(title=f"{NAMES[at]} (true value in red)", yticks=[])
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", default="hmc.png", help="the image to write")
    parser.add_argument("--chains", type=int, default=256)
    parser.add_argument(
        "--draws", type=int, default=500, help="for each chain, after as many to tune it"
    )
    options = parser.parse_args()
    if min(options.chains, options.draws) < 2:
        parser.error("--chains and --draws must be at least 2")

    x, y = simulate()
    keys = rd.random.split(rd.random.key(0), options.chains)
    positions, acceptances = sample(keys, x, y, options.draws)

    print(f"{'':10}{'true':>8}{'mean':>8}{'sd':>8}{'R-hat':>8}")
    columns = TRUTH, positions.mean((0, 1)), positions.std((0, 1)), r_hat(positions)
    for name, *row in zip(NAMES, *columns, strict=True):
        print(f"{name:10}" + "".join(f"{value:8.3f}" for value in row))
    print(f"acceptance {acceptances.mean():.2f}")
    plot(options.plot, x, y, positions)


if __name__ == "__main__":
    main()
