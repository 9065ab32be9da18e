"""Loops that run several trips on each strip of rows, against NumPy."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import raddle as rd
from numpy.testing import assert_array_equal

# Each has about 2 MB of `int32`, as only a loop that overflows a core's cache is swept.
SHAPES = [(500_003,), (701, 703), (4001, 125), (16_001, 31), (130, 61, 63), (3, 1301, 128)]
DRIVERS = ["counted", "run-time", "scan", "reverse", "nested", "branch"]
ALL = slice(None)

# From the array library, the fields, the loop's index and a scanned scalar to the new fields.
Step = Callable[[Any, list[Any], Any, Any], list[Any]]


def put(x: Any, index: Any, value: Any) -> Any:
    if not isinstance(x, np.ndarray):
        return x.at[index].set(value)
    x = x.copy()
    x[index] = value
    return x


def random_step(rng: random.Random, shape: tuple[int, ...], count: int) -> Step:
    axis = int(shape[0] == 3)
    rows, own, other = shape[axis], rng.randrange(count), rng.randrange(count)
    up, down, row = rng.randint(0, 3), rng.randint(1, 3), rng.randrange(rows)
    parity, stride = rng.randrange(2), rng.choice([2, 2, 3])
    columns = (..., slice(1, -1)) if len(shape) > 1 and rng.randrange(2) else (...,)

    def at(*bounds: int | None) -> Any:
        return (ALL,) * axis + (slice(*bounds),)

    def interior(xp: Any, x: Any, y: Any, i: Any, s: Any) -> Any:
        inner = at(up, -down)
        value = x[inner] + 3 * y[at(-up - down)] + 5 * y[at(up + down, None)]
        return put(x, inner + columns, value[columns])

    def padded(xp: Any, x: Any, y: Any, i: Any, s: Any) -> Any:
        widths = [(up, down) if k == axis else (0, 0) for k in range(len(shape))]
        wide = xp.pad(y * 3 + 1, widths)
        return x + wide[at(rows)] - 2 * wide[at(up + down, None)]

    def joined(xp: Any, x: Any, y: Any, i: Any, s: Any) -> Any:
        middle = x[at(-2)] + 3 * x[at(2, None)] + y[at(1, -1)]
        return xp.concatenate([x[at(1)], middle, x[at(-1, None)]], axis=axis)

    def shifted(xp: Any, x: Any, y: Any, i: Any, s: Any) -> Any:
        return xp.concatenate([y[at(down, None)] + x[at(-down)], x[at(-down, None)]], axis=axis)

    def strided(xp: Any, x: Any, y: Any, i: Any, s: Any) -> Any:
        above, here, below = (at(parity + k, rows - 3 + k, stride) for k in range(3))
        return put(x, here, x[here] + 3 * y[above] + y[below])

    def edges(xp: Any, x: Any, y: Any, i: Any, s: Any) -> Any:
        x = put(x, at(1), y[at(down, down + 1)] + 1)
        return put(x, at(-1, None), x[at(-2, -1)])

    def walls(xp: Any, x: Any, y: Any, i: Any, s: Any) -> Any:
        return put(put(x, (..., 0), 7), (..., -1), y[..., -2])

    def source(xp: Any, x: Any, y: Any, i: Any, s: Any) -> Any:
        cell = tuple(row if k == axis else 1 for k in range(len(shape)))
        return put(x, cell, y[cell] + s)

    def forced(xp: Any, x: Any, y: Any, i: Any, s: Any) -> Any:
        return 3 * x + y * (2 * s + 1) + i

    def mirrored(xp: Any, x: Any, y: Any, i: Any, s: Any) -> Any:
        return 2 * x + y[..., ::-1]

    # These reach too far for a sweep, which has to notice.
    def periodic(xp: Any, x: Any, y: Any, i: Any, s: Any) -> Any:
        return 2 * x + xp.roll(y, down, axis)

    def flipped(xp: Any, x: Any, y: Any, i: Any, s: Any) -> Any:
        return 2 * x + y[at(None, None, -1)]

    def reshaped(xp: Any, x: Any, y: Any, i: Any, s: Any) -> Any:
        flat = y.reshape(-1)
        return x + put(flat, slice(1, None), flat[1:] + flat[:-1]).reshape(shape)

    def moving(xp: Any, x: Any, y: Any, i: Any, s: Any) -> Any:
        return put(x, (ALL,) * axis + (i,), s)

    def broadcast(xp: Any, x: Any, y: Any, i: Any, s: Any) -> Any:
        return x + 2 * y[at(row, row + 1)]

    near = [interior, interior, padded, joined, shifted, strided, edges, walls, source, forced]
    far = [mirrored, periodic, flipped, reshaped, moving, broadcast]
    change = rng.choice(far if rng.random() < 0.08 else near)

    def step(xp: Any, fields: list[Any], i: Any, s: Any) -> list[Any]:
        new = change(xp, fields[own], fields[other], i, s)
        return [new if k == own else field for k, field in enumerate(fields)]

    step.__name__ = f"{change.__name__}({own}, {other})"
    return step


def check_random_loop(seed: int) -> bool:
    """Compares one loop with NumPy in wrapping integers, which forget no error. Was it swept?"""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    shape, count, driver = rng.choice(SHAPES), rng.randint(1, 3), DRIVERS[seed % len(DRIVERS)]
    steps = [random_step(rng, shape, count) for _ in range(rng.randint(1, 4))]
    turn, trips, donates = rng.randrange(count), rng.randint(3, 13), rng.random() < 0.5
    start = [numbers.integers(-99, 99, shape, np.int32) for _ in range(count)]
    scalars = numbers.integers(-99, 99, trips, np.int32)
    indices, stacks = np.arange(trips, dtype=np.int32), rng.random() < 0.5

    def body(xp: Any, fields: list[Any], i: Any, s: Any) -> list[Any]:
        for step in steps:
            fields = step(xp, fields, i, s)
        return fields[turn:] + fields[:turn]

    def probe(fields: list[Any]) -> list[Any]:
        return [fields[0][..., 1] if len(shape) > 1 else fields[0]] if stacks else []

    def program(fields: list[Any], scalars: Any, n: Any) -> list[Any]:
        def loop(fields: list[Any], n: Any = trips) -> Any:
            return rd.fori_loop(0, n, lambda i, x: body(rd, x, i, scalars[0]), fields)

        def scanned(fields: list[Any], inputs: Any) -> Any:
            fields = body(rd, fields, *inputs)
            return fields, probe(fields)

        if driver in ("scan", "reverse"):
            fields, seen = rd.scan(scanned, fields, (indices, scalars), reverse=driver == "reverse")
            return fields + seen
        if driver == "nested":
            return rd.fori_loop(0, 2, lambda _, x: loop(x)[::-1], fields)
        if driver == "branch":
            return rd.cond(n > 0, loop, lambda x: x, fields)
        return loop(fields, n if driver == "run-time" else trips)

    def expected(n: int) -> list[Any]:
        fields, seen = start, {}
        for _ in range(2 if driver == "nested" else 1):
            for i in range(n)[:: -1 if driver == "reverse" else 1]:
                fields = body(np, fields, i, scalars[i if driver in ("scan", "reverse") else 0])
                seen[i] = probe(fields)
            fields = fields[::-1] if driver == "nested" else fields
        if stacks and driver in ("scan", "reverse"):
            return [*fields, np.stack([seen[i][0] for i in range(n)])]
        return fields

    def arguments(n: int) -> Any:
        return [rd.asarray(x.copy()) for x in start], scalars, n

    compiled = rd.jit(program, donate_argnums=(0,) if donates else ()).compile(*arguments(trips))
    story = f"seed {seed}: {driver} on {shape} of {[step.__name__ for step in steps]}"
    for n in {"run-time": [-1, 0, 1, trips], "branch": [0, trips]}.get(driver, [trips]):
        with np.errstate(over="ignore"):
            wanted = expected(n)
        for own, right in zip(compiled(*arguments(n)), wanted, strict=True):
            assert_array_equal(own, right, f"{story}, {n} trips")
    return "trips at a time" in str(compiled.report)


def test_random_loops_agree_with_numpy() -> None:
    swept = [check_random_loop(seed) for seed in range(36)]
    assert sum(swept) >= len(swept) // 3
