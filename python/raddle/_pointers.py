"""The addresses and the signatures of C functions from ctypes, cffi and Numba."""

import ctypes
import importlib
from _ctypes import CFuncPtr
from typing import Any, NamedTuple

import numpy as np

# The flag of a ctypes function that calls Python's own API, and so needs its lock.
_NEEDS_THE_LOCK = 4


class Pointer(NamedTuple):
    """A C function. A type is the name of a dtype, or `None` for a pointer."""

    name: str
    address: int
    parameters: list[str | None]
    result: str | None


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def pointer_of(function: Any) -> Pointer | None:
    """What `function` points to, unless it is no C function."""
    if type(function).__module__ == "_cffi_backend":
        return _from_cffi(function)
    is_numba = type(function).__module__.startswith("numba.") and hasattr(function, "address")
    own = function.ctypes if is_numba else function
    return _from_ctypes(name_of(function), own) if isinstance(own, CFuncPtr) else None


def _from_ctypes(name: str, function: Any) -> Pointer:
    if function.argtypes is None:
        raise TypeError(f"`{name}` needs its `argtypes` and `restype` to be set")
    if function._flags_ & _NEEDS_THE_LOCK:
        raise TypeError(f"`{name}` needs the interpreter's lock; call it from a Python function")

    def dtype(kind: Any) -> str | None:
        code = getattr(kind, "_type_", "void")
        if code == "P" or isinstance(kind, type) and issubclass(kind, ctypes._Pointer):
            return None
        if code not in tuple("?bBhHiIlLqQfd"):
            raise TypeError(f"`{name}` has the type {kind}, which is not supported")
        return np.dtype(code).name

    address = ctypes.cast(function, ctypes.c_void_p).value or 0
    return Pointer(name, address, [*map(dtype, function.argtypes)], dtype(function.restype))


def _from_cffi(function: Any) -> Pointer:
    ffi = importlib.import_module("cffi").FFI()
    signature = ffi.typeof(function)
    if signature.kind != "function" or signature.ellipsis:
        raise TypeError(f"`{signature.cname}` is no function with a fixed list of parameters")

    def dtype(kind: Any) -> str | None:
        if kind.kind == "pointer":
            return None
        if named := {"float": "float32", "double": "float64", "_Bool": "bool"}.get(kind.cname):
            return named
        is_other = any(word in kind.cname.lower() for word in ("double", "complex"))
        if kind.kind not in ("primitive", "enum") or is_other or kind.cname == "char":
            raise TypeError(
                f"`{signature.cname}` has the type {kind.cname}, which is not supported"
            )
        return f"{'' if int(ffi.cast(kind, -1)) < 0 else 'u'}int{8 * ffi.sizeof(kind)}"

    address = int(ffi.cast("uintptr_t", function))
    return Pointer(signature.cname, address, [*map(dtype, signature.args)], dtype(signature.result))
