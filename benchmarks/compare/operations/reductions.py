"""Reductions and running totals, in each type and along each axis."""

import numpy as np

from ..case import Case
from .operation import DTYPES, MILLION, Operand, f32, operation


def _reduce(name: str, operand: Operand, axis: int | None = None) -> list[Case]:
    label = name if axis is None else f"{name}_axis{axis}"
    return operation(label, lambda library, x: getattr(library.xp, name)(x, axis=axis), operand)


def _cummax(operand: Operand, axis: int) -> list[Case]:
    return operation(f"cummax_axis{axis}", lambda library, x: library.cummax(x, axis), operand)


SQUARE = f32(1024, 1024)
OPERATIONS = [
    *(_reduce("sum", Operand(dtype, (1024, 1024)), 1) for dtype in DTYPES),
    *(
        _reduce("amax", Operand(dtype, (MILLION,)))
        for dtype in ("u8", "i16", "i64", "f16", "bf16", "f64")
    ),
    _reduce("any", Operand("bool", (1024, 1024), adjust=np.zeros_like), 1),
    *(_reduce("sum", f32(length)) for length in (1, 1009, 8 * MILLION)),
    _reduce("sum", SQUARE, 0),
    *(
        _reduce(name, f32(101, 103, 107), axis)
        for name in ("sum", "amax", "argmax")
        for axis in range(3)
    ),
    *(_reduce("sum", f32(349_529, 3), axis) for axis in range(2)),
    _reduce("argmax", f32(349_529, 3), 1),
    _reduce("argmax", f32(MILLION)),
    _reduce("argmax", Operand("u8", (1024, 1024)), 1),
    *(_reduce("cumsum", Operand(dtype, (MILLION,)), 0) for dtype in ("i64", "f64")),
    *(_reduce("cumsum", SQUARE, axis) for axis in range(2)),
    _reduce("cumsum", f32(101, 103, 107), 1),
    _reduce("cumprod", Operand("f32", (1021, 1031), adjust=lambda x: 1 + x / 100), 1),
    *(_cummax(SQUARE, axis) for axis in range(2)),
]
