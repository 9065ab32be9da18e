"""The values that `jit` compiles in, and how it tells them apart."""

import dataclasses
import functools
import struct
from collections.abc import Hashable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from . import _core


def identity(value: Any) -> Any:
    """`value`, told apart from the equal ones that hold another type or another zero."""
    if isinstance(value, np.generic):
        return value.dtype, value.tobytes()
    if isinstance(value, float | complex):
        return type(value), struct.pack("dd", value.real, value.imag)
    if isinstance(value, frozenset):
        return type(value), frozenset(map(identity, value))
    if isinstance(value, tuple):
        return type(value), tuple(map(identity, value))
    is_record = hasattr(type(value), "__dataclass_fields__")
    fields = [x for x in dataclasses.fields(value) if x.compare] if is_record else []
    inner = [getattr(value, x.name) for x in fields]
    return type(value), value, tuple(identity(x) for x in inner if isinstance(x, Hashable))


def require_unchanging(leaf: Any) -> None:
    """Refuses an object that can change while its hash does not, or a method of one."""
    if isinstance(leaf, MethodType):
        leaf = leaf.__self__
    hashing: object = type(leaf).__hash__
    code = (FunctionType, ModuleType, type, functools.partial, np.ufunc, _core.Jit)
    has_state = hasattr(leaf, "__dict__") or hasattr(leaf, "__slots__")
    if hashing in (object.__hash__, None) and has_state and not isinstance(leaf, code):
        raise TypeError(
            f"jit: a change to this {type(leaf).__name__} would go unnoticed; make it a dataclass, "
            "call `tree.register_node` for it, or name it in `static_argnums`"
        )
