"""Element types, and the functions that ask about them."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _core

if TYPE_CHECKING:
    from ._types import ArrayLike, DTypeLike

__all__ = [
    "DType", "bfloat16", "bool", "bool_", "can_cast", "complex64", "complex128", "finfo", "float16",
    "float32", "float64", "iinfo", "int8", "int16", "int32", "int64", "intp", "isdtype",
    "result_type", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip

BY_RUST_NAME: dict[str, DType] = {}
_BY_NAME: dict[str, DType] = {}
_BY_NUMPY: dict[np.dtype[Any], DType] = {}


class DType:
    """The type of an array's elements. It equals NumPy's type of that name, and converts to it."""

    __slots__ = ("_numpy", "itemsize", "kind", "name")
    name: str
    kind: str
    itemsize: int

    def __init__(self, name: str, rust_name: str) -> None:
        self._numpy = None if name == "bfloat16" else np.dtype(name)
        like = np.dtype("float16") if self._numpy is None else self._numpy
        self.name, self.kind, self.itemsize = name, like.kind, like.itemsize
        BY_RUST_NAME[rust_name] = _BY_NAME[name] = self
        if self._numpy is not None:
            _BY_NUMPY[like] = self

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's type, which NumPy itself looks for under this name."""
        if self._numpy is None:
            raise TypeError("NumPy has no bfloat16; use `astype(raddle.float32)`")
        return self._numpy

    __numpy_dtype__ = dtype

    def __call__(self, value: ArrayLike) -> _core.Array:
        """`value` as an array of this type."""
        return _core.full(_core.operand(value).shape, value, self)

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, DType):
            return self is other
        if isinstance(other, str):
            return other == self.name
        try:
            return isinstance(other, np.dtype | type) and as_dtype(other) is self
        except TypeError:
            return False

    def __hash__(self) -> int:
        return hash(self.name if self._numpy is None else self._numpy)

    def __repr__(self) -> str:
        return f"raddle.{self.name}"

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name


bool = DType("bool", "bool")
int8 = DType("int8", "i8")
int16 = DType("int16", "i16")
int32 = DType("int32", "i32")
int64 = DType("int64", "i64")
uint8 = DType("uint8", "u8")
uint16 = DType("uint16", "u16")
uint32 = DType("uint32", "u32")
uint64 = DType("uint64", "u64")
float16 = DType("float16", "f16")
bfloat16 = DType("bfloat16", "bf16")
float32 = DType("float32", "f32")
float64 = DType("float64", "f64")
complex64 = DType("complex64", "complex64")
complex128 = DType("complex128", "complex128")
bool_, intp = bool, int64

_NAMES_A_TYPE = DType | np.dtype | type | str
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


def as_dtype(dtype: DTypeLike) -> DType:
    """The type that a NumPy type, a Python type or a name stands for."""
    if isinstance(dtype, DType):
        return dtype
    if isinstance(dtype, str) and dtype in _BY_NAME:
        return _BY_NAME[dtype]
    like = dtype if isinstance(dtype, np.dtype) else np.dtype(dtype)
    found = _BY_NUMPY.get(like) or _BY_NAME.get(like.name)
    if found is None:
        raise TypeError(f"arrays cannot hold elements of type {like}")
    return found


def _dtype_of(thing: DTypeLike | ArrayLike) -> DType:
    if isinstance(thing, _NAMES_A_TYPE):
        return as_dtype(thing)
    return _core.operand(thing).dtype


def result_type(*arrays_and_dtypes: DTypeLike | ArrayLike) -> DType:
    """The type of a result computed from these arrays, types and Python numbers."""
    if not arrays_and_dtypes:
        raise ValueError("result_type: needs at least one array or type")
    return _core.result_type(
        [_core.zeros((), x) if isinstance(x, _NAMES_A_TYPE) else x for x in arrays_and_dtypes]
    )


def can_cast(from_: DTypeLike | ArrayLike, to: DTypeLike, /) -> builtins.bool:
    """Whether promotion can take the first type to the second."""
    return result_type(_dtype_of(from_), to) is as_dtype(to)


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> builtins.bool:
    """Whether `dtype` is a given type, or of a kind such as "integral" or "real floating"."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return as_dtype(dtype) is as_dtype(kind)
    if kind not in _KINDS:
        raise ValueError(f"isdtype: the kind is one of {list(_KINDS)}, not {kind!r}")
    return as_dtype(dtype).kind in _KINDS[kind]


class FloatInfo(NamedTuple):
    """The limits of a floating-point type."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """NumPy's name for `smallest_normal`."""
        return self.smallest_normal


class IntegerInfo(NamedTuple):
    """The limits of an integer type."""

    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: DTypeLike | ArrayLike, /) -> FloatInfo:
    """The limits of a floating-point type, or of the parts of a complex one."""
    dtype = _dtype_of(type)
    if dtype is bfloat16:
        greatest = (2 - 2.0**-7) * 2.0**127
        return FloatInfo(16, 2.0**-7, greatest, -greatest, 2.0**-126, dtype)
    info = np.finfo(dtype.dtype)
    eps, greatest, least = float(info.eps), float(info.max), float(info.smallest_normal)
    return FloatInfo(info.bits, eps, greatest, -greatest, least, as_dtype(info.dtype))


def iinfo(type: DTypeLike | ArrayLike, /) -> IntegerInfo:
    """The limits of an integer type."""
    dtype = _dtype_of(type)
    info = np.iinfo(dtype.dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)
