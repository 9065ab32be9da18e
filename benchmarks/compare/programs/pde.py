"""Solvers of partial differential equations on regular grids."""

import numpy as np

from ..case import Array
from ..draw import Draw
from ..libraries import ArrayLibrary
from .program import prange, program

WAVE_STEPS = 12
SWEEPS = 10
WATER_STEPS = 20
# The time step over the spacing of the grid, with gravity at 1.
COURANT = np.float32(0.1)
ITERATIONS = 30


def wave_inputs(draw: Draw, side: int) -> tuple[Array, ...]:
    pressure = np.pad(draw.normal(side, side, side), 1)
    return pressure, 0.9 * pressure, draw.between(0.1, 0.3, side, side, side)


def wave_3d(library: ArrayLibrary, now: Array, before: Array, stiffness: Array) -> Array:
    """Leapfrog steps of the acoustic wave equation in an uneven medium."""

    def step(_: Array, fields: Array) -> Array:
        u, before = fields
        centre = u[1:-1, 1:-1, 1:-1]
        around = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
        around = around + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:]
        after = 2 * centre - before[1:-1, 1:-1, 1:-1] + stiffness * (around - 6 * centre)
        return library.pad(after, 1), u

    return library.fori_loop(0, WAVE_STEPS, step, (now, before))[0]


def wave_loops(now: Array, before: Array, stiffness: Array) -> Array:
    u, other, side = now.copy(), before.copy(), len(stiffness)
    for _ in range(WAVE_STEPS):
        for i in prange(side):
            for j in range(side):
                row, out = u[i + 1, j + 1], other[i + 1, j + 1]
                below, above = u[i, j + 1], u[i + 2, j + 1]
                north, south = u[i + 1, j], u[i + 1, j + 2]
                for k in range(side):
                    centre = row[k + 1]
                    around = below[k + 1] + above[k + 1] + north[k + 1] + south[k + 1]
                    curvature = around + row[k] + row[k + 2] - np.float32(6) * centre
                    out[k + 1] = centre + centre - out[k + 1] + stiffness[i, j, k] * curvature
        u, other = other, u
    return u


def poisson_inputs(draw: Draw, side: int) -> tuple[Array, ...]:
    return (draw.normal(side, side, dtype=np.float64),)


def _neighbour_sum(padded: Array) -> Array:
    return padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]


def gauss_seidel(library: ArrayLibrary, source: Array) -> Array:
    """Red-black sweeps on Poisson's equation."""
    xp = library.xp
    line = xp.arange(len(source))
    red = (line[:, None] + line) % 2 == 0

    def sweep(_: Array, u: Array) -> Array:
        for colour in (red, ~red):
            relaxed = xp.where(colour, 0.25 * (_neighbour_sum(u) + source), u[1:-1, 1:-1])
            u = library.replace(u, np.s_[1:-1, 1:-1], relaxed)
        return u

    return library.fori_loop(0, SWEEPS, sweep, library.pad(xp.zeros_like(source), 1))


def gauss_seidel_loops(source: Array) -> Array:
    side = len(source)
    u = np.zeros((side + 2, side + 2))
    for half_sweep in range(2 * SWEEPS):
        for i in prange(side):
            north, row, south = u[i], u[i + 1], u[i + 2]
            for j in range((np.int64(i) + half_sweep) % 2, side, 2):
                around = north[j + 1] + south[j + 1] + row[j] + row[j + 2]
                row[j + 1] = 0.25 * (around + source[i, j])
    return u


def water_inputs(draw: Draw, side: int) -> tuple[Array, ...]:
    return draw.between(0.9, 1.1, side, side), *draw.normal(2, side, side, scale=0.05)


def shallow_water(library: ArrayLibrary, depth: Array, u: Array, v: Array) -> Array:
    """Forward-backward steps on a staggered grid with periodic edges."""
    roll, courant = library.xp.roll, float(COURANT)

    def step(_: Array, state: Array) -> Array:
        depth, u, v = state
        u = u - courant * (roll(depth, -1, 1) - depth)
        v = v - courant * (roll(depth, -1, 0) - depth)
        east, south = u * depth, v * depth
        return depth - courant * (east - roll(east, 1, 1) + south - roll(south, 1, 0)), u, v

    return library.fori_loop(0, WATER_STEPS, step, (depth, u, v))


def water_loops(depth: Array, u: Array, v: Array) -> Array:
    h, u, v, after, side = depth.copy(), u.copy(), v.copy(), np.empty_like(depth), len(depth)
    for _ in range(WATER_STEPS):
        for i in prange(side):
            row, below = h[i], h[(np.int64(i) + 1) % side]
            for j in range(side - 1):
                u[i, j] -= COURANT * (row[j + 1] - row[j])
            u[i, -1] -= COURANT * (row[0] - row[-1])
            for j in range(side):
                v[i, j] -= COURANT * (below[j] - row[j])
        for i in prange(side):
            row, above, inflow = h[i], h[np.int64(i) - 1], v[np.int64(i) - 1]
            for j in range(side):
                outflow = (u[i, j] + v[i, j]) * row[j] - inflow[j] * above[j]
                after[i, j] = row[j] - COURANT * outflow
            after[i, 0] += COURANT * u[i, -1] * row[-1]
            for j in range(side - 1):
                after[i, j + 1] += COURANT * u[i, j] * row[j]
        h, after = after, h
    return h, u, v


def conjugate_gradients(library: ArrayLibrary, source: Array) -> Array:
    """Poisson's equation again, with the matrix applied as a stencil."""

    def iterate(_: Array, state: Array) -> Array:
        x, residual, direction, error = state
        image = 4 * direction - _neighbour_sum(library.pad(direction, 1))
        length = error / (direction * image).sum()
        residual = residual - length * image
        new_error = (residual * residual).sum()
        return x + length * direction, residual, residual + new_error / error * direction, new_error

    start = library.xp.zeros_like(source), source, source, (source * source).sum()
    return library.fori_loop(0, ITERATIONS, iterate, start)[0]


def conjugate_gradients_loops(source: Array) -> Array:
    side = len(source)
    x, residual, image = np.zeros_like(source), source.copy(), np.empty_like(source)
    direction = np.zeros((side + 2, side + 2))
    error, kept = (source * source).sum(), 0.0
    for _ in range(ITERATIONS):
        for i in prange(side):
            row = direction[i + 1]
            for j in range(side):
                row[j + 1] = residual[i, j] + kept * row[j + 1]
        curvature = 0.0
        for i in prange(side):
            north, row, south = direction[i], direction[i + 1], direction[i + 2]
            for j in range(side):
                value = 4 * row[j + 1] - north[j + 1] - south[j + 1] - row[j] - row[j + 2]
                image[i, j] = value
                curvature += value * row[j + 1]
        length, new_error = error / curvature, 0.0
        for i in prange(side):
            row = direction[i + 1]
            for j in range(side):
                x[i, j] += length * row[j + 1]
                residual[i, j] -= length * image[i, j]
                new_error += residual[i, j] ** 2
        kept, error = new_error / error, new_error
    return x


CASES = [
    *program(wave_3d, wave_inputs, small=(12,), large=(150,), numba=wave_loops),
    *program(gauss_seidel, poisson_inputs, small=(24,), large=(1200,), numba=gauss_seidel_loops),
    *program(shallow_water, water_inputs, small=(20,), large=(900,), numba=water_loops),
    *program(
        conjugate_gradients,
        poisson_inputs,
        small=(20,),
        large=(640,),
        numba=conjugate_gradients_loops,
    ),
]
