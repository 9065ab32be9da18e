"""Sorting, selecting and searching."""

import numpy as np

from ..case import Array, Case
from .operation import MILLION, Operand, f32, operation


def _distinct(x: Array) -> Array:
    """Values without ties, whose order every library would be free to choose."""
    return np.random.default_rng(0).permutation(x.size).astype(x.dtype).reshape(x.shape)


def _sort(operand: Operand, axis: int = -1) -> list[Case]:
    label = "sort" if axis == -1 else f"sort_axis{axis}"
    return operation(label, lambda library, x: library.sort(x, axis), operand)


def _argsort(*shape: int) -> list[Case]:
    operand = Operand("f32", shape, adjust=_distinct)
    return operation("argsort", lambda library, x: library.xp.argsort(x), operand)


def _top_k(count: int, *shape: int) -> list[Case]:
    operand = Operand("f32", shape, adjust=_distinct)
    return operation(f"top_{count}", lambda library, x: library.top_k(x, count), operand)


def _searchsorted(length: int) -> list[Case]:
    operands = Operand("f32", (length,), adjust=np.sort), f32(100_003)
    return operation(
        "searchsorted", lambda library, *both: library.xp.searchsorted(*both), *operands
    )


ROWS = [(262_144,), (8192, 32), (257, 1009)]
OPERATIONS = [
    *(_sort(f32(*shape)) for shape in [*ROWS, (1009,)]),
    *(_sort(Operand(dtype, (262_144,))) for dtype in ("u8", "i32", "f64")),
    _sort(f32(512, 512), axis=0),
    *(_argsort(*shape) for shape in ROWS),
    _top_k(16, MILLION),
    _top_k(4, 8192, 32),
    _top_k(16, 32, 50_257),
    _searchsorted(127),
    _searchsorted(MILLION),
]
