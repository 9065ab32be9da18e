"""Python and C functions, called from compiled code."""

import dataclasses
import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _core, tree
from ._core import Array, Structure
from ._creation import asarray, zeros
from ._dtypes import DType, as_dtype
from ._pointers import name_of, pointer_of
from ._types import ArrayLike, DTypeLike

__all__ = ["ShapeDtypeStruct", "c_function", "pure_callback"]

_VMAP_METHODS = (None, "sequential", "sequential_unrolled", "expand_dims", "broadcast_all")


class ShapeDtypeStruct:
    """The shape and the type of an array, without its elements."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike) -> None:
        self.shape: tuple[int, ...] = tuple(map(operator.index, shape))
        self.dtype: DType = as_dtype(dtype)

    def __repr__(self) -> str:
        return f"ShapeDtypeStruct(shape={self.shape}, dtype={self.dtype})"


@dataclasses.dataclass(frozen=True)
class _Use:
    """A function, by identity, with the structures of its arguments and its result."""

    function: Any = dataclasses.field(compare=False)
    identity: tuple[int, ...]
    arguments: Structure
    result: Structure


# Each callback compiles its own code, so one use of a function must not make a new one each time.
@functools.lru_cache(maxsize=256)
def _callback(use: _Use) -> _core.Callback:
    if pointer := pointer_of(use.function):
        if pointer.parameters != [None, None] or pointer.result != "int32":
            raise TypeError(
                "pure_callback: a C function must be `int f(void **operands, void **results)`; "
                "for one of scalars, use `c_function`"
            )
        return _core.Callback(pointer.name, use.function, pointer.address)

    def flat(arrays: list[Array]) -> list[Array]:
        args, kwargs = use.arguments.unflatten(np.asarray(array) for array in arrays)
        result = use.function(*args, **kwargs)
        return [asarray(leaf) for leaf in tree.leaves_like(use.result, result)]

    return _core.Callback(name_of(use.function), flat)


def pure_callback(
    callback: Any,
    result_shape_dtypes: Any,
    *args: Any,
    vmap_method: str | None = None,
    **kwargs: Any,
) -> Any:
    """Calls `callback(*args, **kwargs)` on read-only NumPy arrays, from wherever the code runs.

    Its result must match `result_shape_dtypes`, a tree of anything with a `shape` and a `dtype`. It
    must be pure: calls may be repeated, merged, dropped or made from other threads. An exception
    that it raises is raised by the compiled call. Under `vmap` it is called for each element,
    whatever `vmap_method` says. `custom_jvp` or `custom_vjp` gives it a derivative.

    `callback` may also be a pointer from ctypes, cffi or Numba to a C function
    `int f(void **operands, void **results)`, which runs without the interpreter's lock.
    """
    if not callable(callback):
        raise TypeError(f"pure_callback: {callback!r} is not a function")
    if vmap_method not in _VMAP_METHODS:
        raise ValueError(f"pure_callback: vmap_method is one of {_VMAP_METHODS}")
    operands, arguments = tree.flatten((args, kwargs))
    kinds, result = tree.flatten(result_shape_dtypes)
    if not all(hasattr(kind, "shape") and hasattr(kind, "dtype") for kind in kinds):
        raise TypeError("pure_callback: each leaf of result_shape_dtypes needs a shape and a dtype")
    like = [zeros(kind.shape, dtype=kind.dtype) for kind in kinds]
    # A bound method is a new object each time that it is named.
    parts = (callback.__self__, callback.__func__) if inspect.ismethod(callback) else (callback,)
    use = _Use(callback, tuple(map(id, parts)), arguments, result)
    return result.unflatten(_callback(use)(operands, like))


def c_function(
    function: Any, /, *, derivative: Callable[..., Any] | None = None
) -> Callable[..., Array]:
    """A C function of scalars, applied to each element of arrays that are broadcast together.

    `function` is a pointer from ctypes, cffi or Numba whose types are declared. It must be pure,
    and runs on several threads without the interpreter's lock. `derivative` takes the same
    arguments, and gives the derivative by each, element by element: a tuple, or one array for one.
    """
    pointer = pointer_of(function)
    if pointer is None:
        raise TypeError(f"c_function: {function!r} is no C function; use `pure_callback`")
    names = [pointer.result, *pointer.parameters]
    dtypes = [as_dtype(name) for name in names if name is not None]
    if len(dtypes) < len(names):
        raise TypeError(f"c_function: `{pointer.name}` must take and give numbers, not pointers")

    partials = derivative and (lambda operands: derivative(*operands))
    core = _core.Elementwise(pointer.name, function, pointer.address, dtypes, partials)

    def call(*args: ArrayLike) -> Array:
        return core(list(args))

    call.__name__ = call.__qualname__ = pointer.name
    return call
