"""How an operation and its operands are declared."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..case import SIZES, Array, Case, Function
from ..draw import Draw

DTYPES = {
    "bool": "bool",
    "u8": "uint8",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
}
# The small size cuts every extent down to this, so extents that agree still do.
SMALL_EXTENT = 19
MILLION = 2**20


@dataclass(frozen=True)
class Operand:
    """Normal floats, or integers below `bound` or else spread over much of their type."""

    dtype: str
    shape: tuple[int, ...]
    # An extent, which shrinks with the others.
    bound: int | None = None
    # Applied to the values drawn, for an operation that needs them positive, sorted or the like.
    adjust: Function = np.asanyarray

    def __str__(self) -> str:
        return f"{self.dtype}:{'x'.join(map(str, self.shape))}"

    def shrunk(self) -> Self:
        shape = tuple(min(extent, SMALL_EXTENT) for extent in self.shape)
        return type(self)(
            self.dtype, shape, self.bound and min(self.bound, SMALL_EXTENT), self.adjust
        )

    def values(self, draw: Draw) -> Array:
        dtype = DTYPES[self.dtype]
        match self.dtype:
            case "bf16":
                values: Array = draw.bfloat16(*self.shape)
            case "c64":
                values = draw.normal(*self.shape, 2).view(dtype)[..., 0]
            case "f16" | "f32" | "f64":
                values = draw.normal(*self.shape, dtype=dtype)
            case _:
                bound = self.bound or (2 if dtype == "bool" else MILLION)
                values = draw.below(bound, *self.shape, dtype=dtype)
        return self.adjust(values)


def f32(*shape: int) -> Operand:
    return Operand("f32", shape)


def operation(
    label: str,
    function: Function,
    *operands: Operand,
    tolerance: float | None = None,
    statistic: Function | None = None,
    **idioms: Function,
) -> list[Case]:
    """A case for each size, named by the label and the first two operands of the large one."""
    name = ",".join([label, *dict.fromkeys(map(str, operands[:2]))])
    peers: tuple[str, ...] = ("numpy", "torch")
    if "bf16" in name:
        # NumPy stands in with `float32`, which gives the results but not a fair time.
        peers, tolerance = ("torch",), 2e-2

    def case(size: str, operands: list[Operand]) -> Case:
        def inputs(draw: Draw) -> tuple[Array, ...]:
            return tuple(operand.values(draw) for operand in operands)

        return Case(name, size, inputs, function, idioms, "numpy", peers, tolerance, statistic)

    return list(map(case, SIZES, ([operand.shrunk() for operand in operands], list(operands))))
