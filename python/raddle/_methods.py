"""The methods of `Array` that are other spellings of functions. `_core.pyi` has their types."""

import functools
import operator
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from . import _core, _creation, _elementwise, _manipulation, _products, _reductions, _searching
from ._core import Array
from ._dtypes import bfloat16, float32, uint16
from ._info import API_VERSIONS, MAIN_MEMORY, together
from ._types import ArrayLike, DTypeLike, Order
from ._updates import At

Function = TypeVar("Function", bound=Callable[..., Any])


def _method(function: Function) -> Function:
    setattr(Array, function.__name__, function)
    return function


@_method
def reshape(x: Array, /, *shape: Any, order: Order = "C") -> Array:
    """As `raddle.reshape`, which also takes the extents one by one."""
    return _manipulation.reshape(x, shape[0] if len(shape) == 1 else shape, order)


@_method
def transpose(x: Array, /, *axes: Any) -> Array:
    """As `raddle.transpose`, which also takes the axes one by one."""
    return _manipulation.transpose(x, axes[0] if len(axes) == 1 else axes or None)


@_method
def flatten(x: Array, /, order: Order = "C") -> Array:
    """A copy of `ravel`."""
    return +_manipulation.ravel(x, order)


@_method
def fill(x: Array, value: ArrayLike, /) -> None:
    """Assigns `value` to every element."""
    x[...] = value


@_method
def view(x: Array, dtype: DTypeLike, /) -> Array:
    """The same bits, read as another type of the same width."""
    return _core.view(x, dtype)


@_method
def tolist(x: Array, /) -> Any:
    """The elements as nested lists of Python numbers."""
    _refuse_traced(x, "`tolist`", "return it, and read it outside")
    return __array__(x).tolist()


@_method
def block_until_ready(x: Array, /) -> Array:
    """Computes the array, and returns it."""
    return _core.block_until_ready(x)


@_method
def to_device(x: Array, device: str, /, *, stream: None = None) -> Array:
    """The array on `device`, such as "cpu", "cuda" or "opencl:1"."""
    if stream is not None:
        raise ValueError("to_device: each device has one stream")
    return x if x.device == device and not x._is_traced else _core.to_device(x, device)


@_method
def __array_namespace__(x: Array, /, *, api_version: str | None = None) -> ModuleType:
    if api_version is not None and api_version not in API_VERSIONS:
        raise ValueError(f"the Array API's versions are {API_VERSIONS}, not {api_version!r}")
    return sys.modules["raddle"]


def _refuse_traced(value: object, reader: str, remedy: str) -> None:
    if isinstance(value, Array) and value._is_being_traced:
        raise TypeError(f"{reader} cannot read a traced array, which has no value yet; {remedy}")


@_method
def __array__(x: Array, /, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
    _refuse_traced(x, "NumPy", "use raddle's functions, and index `raddle.asarray(table)` with it")
    if copy is False and not x.device.startswith("cpu"):
        raise ValueError(f"the array is on {x.device}, so NumPy needs a copy")
    if x.dtype is bfloat16:
        if copy is False:
            raise ValueError("NumPy has no bfloat16, and converting to float32 needs a copy")
        x = _core.astype(x, float32)
    return np.array(memoryview(x), dtype=dtype, copy=copy)


# NumPy's names for the functions behind its operators, and Python's.
_OPERATORS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "divmod": divmod,
    "power": operator.pow,
    "matmul": operator.matmul,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}


@_method
def __array_ufunc__(x: Array, /, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    # An operator with a NumPy array on its left is raddle's, but `+=` must land in that array.
    operation: Any = _OPERATORS.get(ufunc.__name__)
    if operation and method == "__call__" and not options:
        first, second = inputs
        is_numpy = isinstance(first, np.ndarray | np.generic)
        return operation(*(together(first, second) if is_numpy else inputs))
    written = (*options.get("out", ()), *inputs[: method == "at"])
    if any(isinstance(target, Array) for target in written):
        raise TypeError(f"NumPy's {ufunc.__name__} cannot write to a raddle array")

    is_ours = method == "__call__" and hasattr(sys.modules["raddle"], ufunc.__name__)
    remedy = f"use `raddle.{ufunc.__name__}`" if is_ours else "use raddle's functions"

    def plain(value: Any) -> Any:
        _refuse_traced(value, f"NumPy's {ufunc.__name__}", remedy)
        return np.asarray(value) if isinstance(value, Array) else value

    named = {name: plain(value) for name, value in options.items()}
    return getattr(ufunc, method)(*map(plain, inputs), **named)


@_method
def __dlpack__(
    x: Array,
    /,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    # Some libraries write to a capsule that says it is read-only, so sharing must be asked for.
    own, copy = _core.dlpack_device(x), copy is not False
    if own != MAIN_MEMORY and dl_device in (None, own):
        return _core.to_capsule(x, max_version is not None and max_version[0] >= 1, copy)
    if not copy and not x.device.startswith("cpu"):
        raise BufferError(f"an array on {x.device} has to be copied to main memory")
    shared = np.asarray(memoryview(x))
    return shared.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)


@_method
def __dlpack_device__(x: Array, /) -> tuple[int, int]:
    return _core.dlpack_device(x)


@_method
def __complex__(x: Array, /) -> complex:
    return complex(x.item())


@_method
def __iter__(x: Array, /) -> Iterator[Array]:
    return map(x.__getitem__, range(len(x)))


@_method
def __reversed__(x: Array, /) -> Iterator[Array]:
    return map(x.__getitem__, reversed(range(len(x))))


@_method
def __contains__(x: Array, value: ArrayLike, /) -> bool:
    return bool(_reductions.any(x == value))


@_method
def __divmod__(x: Array, other: ArrayLike, /) -> tuple[Array, Array]:
    return x // other, x % other


@_method
def __rdivmod__(x: Array, other: ArrayLike, /) -> tuple[Array, Array]:
    return divmod(_core.operand(other), x)


@_method
def __round__(x: Array, digits: int | None = None, /) -> Any:
    return round(x.item(), digits)


@_method
def __copy__(x: Array, memo: object = None, /) -> Array:
    return +x if x.weak_type else _creation.copy(x)


@_method
def __reduce__(x: Array, /) -> tuple[Any, ...]:
    if x.dtype is bfloat16:
        return _unpickle, (__array__(view(x, uint16)), x.dtype)
    return _unpickle, (__array__(x), x.dtype)


def _unpickle(elements: ArrayLike, dtype: DTypeLike) -> Array:
    x = _creation.asarray(elements)
    return x if x.dtype is dtype else _creation.copy(view(x, dtype))


@_method
def __repr__(x: Array, /) -> str:
    if x._is_traced:
        shape = ", ".join(str(n) if isinstance(n, int) else "?" for n in x.shape)
        return f"Array(<traced>, shape=[{shape}], dtype={x.dtype})"
    elements = np.array2string(__array__(x), separator=", ", prefix="Array(")
    extents = f", shape={x.shape}" if x.size == 0 or "..." in elements else ""
    return f"Array({elements}{extents}, dtype={x.dtype})"


@_method
def __str__(x: Array, /) -> str:
    return repr(x) if x._is_traced else str(__array__(x))


@_method
def __format__(x: Array, specification: str, /) -> str:
    if not specification:
        return str(x)
    _refuse_traced(x, "`format`", "use `raddle.debug.print`")
    return format(__array__(x), specification)


def _in_place(apply: Callable[[Array, Any], Any]) -> Callable[[Array, Any], Any]:
    def update(x: Array, other: Any, /) -> Any:
        result = apply(x, other)
        if x._is_scalar or not isinstance(result, Array):
            return result
        if "buifc".index(result.dtype.kind) > "buifc".index(x.dtype.kind):
            raise TypeError(f"a {result.dtype} result cannot be stored in a {x.dtype} array")
        x._assign(result)
        return x

    return update


def _for_numpy(function: Callable[..., Array]) -> Callable[..., Array]:
    """`numpy.sum(x)` and its like call the method, and pass None for what they were not given."""

    @functools.wraps(function)
    def method(
        x: Array, /, *args: Any, out: None = None, dtype: Any = None, **kwargs: Any
    ) -> Array:
        if out is not None:
            raise TypeError(f"{function.__name__}: results are new arrays, so there is no `out`")
        if dtype is not None:
            kwargs["dtype"] = dtype
        return function(x, *args, **kwargs)

    return method


_IN_PLACE = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"


def _attributes() -> Iterator[tuple[str, object]]:
    for name in _IN_PLACE.split():
        yield f"__i{name}__", _in_place(getattr(operator, f"__{name}__"))
    for module, names in [
        (_elementwise, "clip round"),
        (_manipulation, "take"),
        (_reductions, "all any argmax argmin cumprod cumsum max mean min prod std sum var"),
    ]:
        yield from ((name, _for_numpy(getattr(module, name))) for name in names.split())
    for module, names in [
        (_creation, "astype copy"),
        (_elementwise, "conj conjugate"),
        (_manipulation, "diagonal ravel repeat squeeze swapaxes"),
        (_products, "dot trace"),
        (_searching, "argsort nonzero searchsorted"),
    ]:
        yield from ((name, getattr(module, name)) for name in names.split())
    yield "at", property(At)
    yield "T", property(_core.transpose, doc="The array with its axes in reverse order.")
    yield "mT", property(_manipulation.matrix_transpose)
    yield "real", property(_elementwise.real)
    yield "imag", property(_elementwise.imag)
    yield "device", property(_core.device_of, doc="Where the elements are.")
    yield "itemsize", property(lambda x: x.dtype.itemsize, doc="The bytes of one element.")
    yield "nbytes", property(lambda x: x.size * x.itemsize, doc="The bytes of all the elements.")
    yield "__deepcopy__", __copy__
    yield "__hash__", None


for _name, _attribute in _attributes():
    setattr(Array, _name, _attribute)
