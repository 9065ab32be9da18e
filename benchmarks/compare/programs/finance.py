"""Option pricing and time series."""

import math

import numpy as np

from ..case import Array
from ..draw import Draw
from ..libraries import ArrayLibrary
from .program import prange, program

RATE = 0.03
WINDOW = 20


def path_inputs(draw: Draw, steps: int, paths: int) -> tuple[Array, ...]:
    """The spot price, the volatility and the interest rate, and the shocks."""
    return np.array([100, 0.2, RATE]), draw.normal(steps, paths, dtype=np.float64)


def monte_carlo_greeks(library: ArrayLibrary, market: Array, shocks: Array) -> Array:
    """The price of an Asian call over a year, with its delta, vega and rho."""
    xp, interval = library.xp, 1 / len(shocks)

    def price(market: Array) -> Array:
        spot, volatility, rate = market
        drift, spread = (rate - volatility**2 / 2) * interval, volatility * interval**0.5

        def step(state: Array, shock: Array) -> Array:
            level = state[0] * xp.exp(drift + spread * shock)
            return (level, state[1] + level), None

        start = spot * xp.ones_like(shocks[0]), xp.zeros_like(shocks[0])
        (_, total), _ = library.scan(step, start, shocks)
        return xp.exp(-rate) * library.relu(total * interval - 100).mean()

    return library.value_and_grad(price)(market)


def option_inputs(draw: Draw, options: int, depth: int) -> tuple[Array, ...]:
    """Strikes for a spot price of 1, volatilities, and each leaf's rises less its falls."""
    strikes = draw.between(0.8, 1.2, options, dtype=np.float64)
    volatilities = draw.between(0.1, 0.5, options, dtype=np.float64)
    return strikes, volatilities, np.arange(-depth, depth + 1.0, 2)


def binomial_tree(
    library: ArrayLibrary, strikes: Array, volatilities: Array, leaves: Array
) -> Array:
    """American puts on a Cox-Ross-Rubinstein tree. A level keeps its width, as JAX needs."""
    xp, depth = library.xp, len(leaves) - 1
    growth = math.exp(RATE / depth)

    def price(strike: Array, volatility: Array) -> Array:
        up = xp.exp(volatility / depth**0.5)
        chance = (growth - 1 / up) / (up - 1 / up)

        def step_back(_: Array, level: Array) -> Array:
            values, spots = level[0], level[1] * up
            held = (chance * xp.roll(values, -1) + (1 - chance) * values) / growth
            return xp.maximum(held, strike - spots), spots

        spots = up**leaves
        return library.fori_loop(0, depth, step_back, (library.relu(strike - spots), spots))[0][0]

    return library.vmap(price)(strikes, volatilities)


def binomial_loops(strikes: Array, volatilities: Array, leaves: Array) -> Array:
    depth, prices = len(leaves) - 1, np.empty_like(strikes)
    growth = math.exp(RATE / depth)
    for option in prange(len(strikes)):
        strike, up = strikes[option], math.exp(volatilities[option] / depth**0.5)
        chance = (growth - 1 / up) / (up - 1 / up)
        rise, fall = chance / growth, (1 - chance) / growth
        spots, values, spot = np.empty(depth + 1), np.empty(depth + 1), up ** leaves[0]
        for node in range(depth + 1):
            spots[node], values[node] = spot, max(strike - spot, 0.0)
            spot *= up * up
        for width in range(depth, 0, -1):
            for node in range(width):
                spots[node] *= up
                values[node] = max(
                    rise * values[node + 1] + fall * values[node], strike - spots[node]
                )
        prices[option] = values[0]
    return prices


def return_inputs(draw: Draw, assets: int, days: int) -> tuple[Array, ...]:
    return (draw.normal(assets, days, scale=0.01, dtype=np.float64),)


def rolling_statistics(library: ArrayLibrary, returns: Array) -> Array:
    """Each asset's rolling Sharpe ratio, and its worst drawdown."""
    xp = library.xp
    level, squares = xp.cumsum(returns, axis=1), xp.cumsum(returns * returns, axis=1)
    mean = (level[:, WINDOW:] - level[:, :-WINDOW]) / WINDOW
    variance = (squares[:, WINDOW:] - squares[:, :-WINDOW]) / WINDOW - mean * mean
    return mean / xp.sqrt(variance), xp.amax(library.cummax(level, 1) - level, axis=1)


def rolling_loops(returns: Array) -> Array:
    assets, days = returns.shape
    ratios, drawdowns = np.empty((assets, days - WINDOW)), np.empty(assets)
    for asset in prange(assets):
        row, level, squares = returns[asset], np.empty(days), np.empty(days)
        total, total_square, peak, drawdown = 0.0, 0.0, row[0], 0.0
        for day in range(days):
            total, total_square = total + row[day], total_square + row[day] ** 2
            level[day], squares[day], peak = total, total_square, max(peak, total)
            drawdown = max(drawdown, peak - total)
        for day in range(days - WINDOW):
            mean = (level[day + WINDOW] - level[day]) / WINDOW
            variance = (squares[day + WINDOW] - squares[day]) / WINDOW - mean * mean
            ratios[asset, day] = mean / math.sqrt(variance)
        drawdowns[asset] = drawdown
    return ratios, drawdowns


CASES = [
    *program(monte_carlo_greeks, path_inputs, small=(12, 64), large=(64, 40_000), peers=("torch",)),
    *program(binomial_tree, option_inputs, small=(4, 32), large=(512, 500), numba=binomial_loops),
    *program(
        rolling_statistics, return_inputs, small=(4, 250), large=(2000, 2520), numba=rolling_loops
    ),
]
