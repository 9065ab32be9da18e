"""Gathers, scatters, transposes and joins."""

import numpy as np

from ..case import Array, Case
from ..libraries import ArrayLibrary
from .operation import MILLION, Operand, f32, operation


def _positions(bound: int, *shape: int) -> Operand:
    return Operand("i64", shape, bound)


def _gather(table: Operand, count: int, axis: int = 0) -> list[Case]:
    return operation(
        f"gather_axis{axis}",
        lambda library, x, positions: library.xp.take(x, positions, axis=axis),
        table,
        _positions(table.shape[axis], count),
        torch=lambda _, x, positions: x.index_select(axis, positions),
    )


def _take_along_axis(axis: int) -> list[Case]:
    return operation(
        f"take_along_axis{axis}",
        lambda library, x, positions: library.xp.take_along_axis(x, positions, axis=axis),
        f32(1021, 1021),
        _positions(1021, 1021, 1021),
        torch=lambda _, x, positions: x.gather(axis, positions),
    )


def _add_at(_: ArrayLibrary, table: Array, positions: Array, values: Array) -> Array:
    table = table.copy()
    np.add.at(table, positions, values)
    return table


def _scatter_add(rows: int, count: int, *row: int) -> list[Case]:
    return operation(
        "scatter_add",
        lambda _, table, positions, values: table.at[positions].add(values),
        f32(rows, *row),
        _positions(rows, count),
        f32(count, *row),
        numpy=_add_at,
        torch=lambda _, table, positions, values: table.index_add(0, positions, values),
    )


def _transpose(operand: Operand, *axes: int) -> list[Case]:
    # The peers' transposes are views, so they are made to copy, as a jitted function's result is.
    return operation(
        f"transpose_{''.join(map(str, axes))}",
        lambda _, x: x.transpose(axes),
        operand,
        numpy=lambda _, x: x.transpose(axes).copy(),
        torch=lambda _, x: x.permute(axes).contiguous(),
    )


def _concatenate(operand: Operand, axis: int) -> list[Case]:
    return operation(
        f"concatenate_axis{axis}",
        lambda library, *parts: library.xp.concatenate(parts, axis=axis),
        *[operand] * 3,
    )


OPERATIONS = [
    _gather(f32(MILLION), MILLION),
    _gather(Operand("u8", (256,)), MILLION),
    _gather(f32(30_011, 128), 8192),
    _gather(f32(1024, 1024), 509, axis=1),
    *(_take_along_axis(axis) for axis in range(2)),
    _scatter_add(256, MILLION),
    _scatter_add(MILLION, MILLION),
    _scatter_add(4099, 16_384, 64),
    *(_transpose(Operand(dtype, (1024, 1024)), 1, 0) for dtype in ("u8", "f16", "f32", "f64")),
    _transpose(f32(1021, 1031), 1, 0),
    *(_transpose(f32(101, 103, 107), *axes) for axes in [(0, 2, 1), (1, 0, 2), (2, 1, 0)]),
    _transpose(Operand("u8", (720, 1280, 3)), 2, 0, 1),
    _transpose(Operand("u8", (3, 720, 1280)), 1, 2, 0),
    *(_concatenate(f32(509, 1024), axis) for axis in range(2)),
    _concatenate(f32(262_144, 1), 1),
]
