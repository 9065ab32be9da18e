"""Arithmetic, casts and elementary functions."""

from ..case import Case
from .operation import DTYPES, MILLION, Operand, f32, operation


def _call(name: str, *operands: Operand) -> list[Case]:
    return operation(name, lambda library, *arrays: getattr(library.xp, name)(*arrays), *operands)


def _pair(name: str, dtype: str, length: int = MILLION) -> list[Case]:
    return _call(name, *[Operand(dtype, (length,))] * 2)


def _cast(source: str, target: str) -> list[Case]:
    # A negative float has no defined value as an unsigned integer.
    operand = Operand(source, (MILLION,), adjust=lambda x: 40 * abs(x) if target == "u8" else x)
    stand_in = "float32" if target == "bf16" else DTYPES[target]
    return operation(
        f"cast_to_{target}",
        lambda library, x: library.cast(x, DTYPES[target]),
        operand,
        numpy=lambda _, x: x.astype(stand_in),
    )


def _positive(dtype: str) -> Operand:
    return Operand(dtype, (MILLION,), adjust=lambda x: abs(x) + 1)


OPERATIONS = [
    *(_pair("add", dtype) for dtype in DTYPES),
    *(_pair("add", "f32", length) for length in (1, 1009, 65_537, 8 * MILLION)),
    *(_pair("multiply", dtype) for dtype in ("u8", "i64", "c64")),
    _pair("less", "f32"),
    _call("floor_divide", Operand("i32", (MILLION,)), _positive("i32")),
    _call("add", f32(1021, 1031), f32(1021, 1)),
    _call("add", f32(349_529, 3), f32(3)),
    *(
        _call("where", Operand("bool", (MILLION,)), *[Operand(dtype, (MILLION,))] * 2)
        for dtype in ("u8", "f32")
    ),
    *(_cast(source, "f32") for source in DTYPES if source not in ("f32", "c64")),
    *(_cast("f32", target) for target in ("bool", "u8", "i32", "i64", "f16", "bf16", "f64", "c64")),
    *(
        _call(name, Operand(dtype, (MILLION,)))
        for name in ("exp", "sin", "tanh")
        for dtype in ("f32", "f64")
    ),
    *(_call("log", _positive(dtype)) for dtype in ("f32", "f64")),
    *(_call("exp", Operand(dtype, (MILLION,))) for dtype in ("f16", "bf16")),
    _call("sqrt", _positive("f32")),
    _call("pow", _positive("f32"), f32(MILLION)),
    _pair("arctan2", "f32"),
    _call("abs", Operand("c64", (MILLION,))),
]
