"""Devices, and the Array API's inspection interface."""

from __future__ import annotations

import os
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from . import _core, _nvidia, tree
from ._dtypes import BY_RUST_NAME, DType, complex128, float64, int64, isdtype

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from ._core import Array
    from ._types import DTypeLike

# DLPack's name for it.
MAIN_MEMORY = (1, 0)
API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def placed(device: str | None, make: Callable[..., Array], *arguments: object) -> Array:
    """`make(*arguments)` on `device`, or else where it goes by itself."""
    return make(*arguments) if device is None else _core.make_on(device, make, arguments)


def is_traced(x: object) -> TypeGuard[Array]:
    """Whether `x` is an array that a transform has traced."""
    return isinstance(x, _core.Array) and x._is_traced


def device_among(*values: object) -> str | None:
    """Where the first of the arrays among `values` is, unless they are all traced."""
    return next((x.device for x in values if isinstance(x, _core.Array) and not x._is_traced), None)


def together(*values: object) -> list[Array]:
    """Each value as an array. Those that are not yet one go where the first array is."""
    device = device_among(*values)
    return [x if isinstance(x, _core.Array) else placed(device, _core.operand, x) for x in values]


def devices() -> tuple[str, ...]:
    """The CPU, and each GPU whose driver starts: "cuda", "cuda:1", "opencl" and so on."""
    _nvidia.load()
    return tuple(_core.devices())


@contextmanager
def default_device(device: str) -> Iterator[None]:
    """Within this context, the thread's new arrays go to `device`."""
    before = _core.default_device()
    _core.set_default_device(device)
    try:
        yield
    finally:
        _core.set_default_device(before)


def device_put(x: Any, device: str | None = None) -> Any:
    """A tree of arrays, with each of them on `device`, or else on the default one."""
    return tree.map(lambda leaf: _core.to_device(leaf, device or _core.default_device()), x)


def device_get(x: Any) -> Any:
    """The same tree, with a NumPy array for each of raddle's."""
    ready = _core.block_until_ready(x)
    return tree.map(lambda leaf: np.asarray(leaf) if isinstance(leaf, _core.Array) else leaf, ready)


class Info:
    """What this implementation of the Array API supports."""

    def capabilities(self) -> dict[str, bool | int]:
        """The optional parts of the standard, and the greatest number of axes."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 32}

    def default_device(self) -> str:
        """Where new arrays go."""
        return _core.default_device()

    def devices(self) -> tuple[str, ...]:
        """Where arrays can be."""
        return devices()

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        """The types that Python numbers and indices take."""
        _core.open_device(device or "cpu")
        inexact = {"real floating": float64, "complex floating": complex128}
        return {**inexact, "integral": int64, "indexing": int64}

    def dtypes(
        self, *, device: str | None = None, kind: DTypeLike | tuple[DTypeLike, ...] | None = None
    ) -> dict[str, DType]:
        """The standard's types by name. It does not list the 16-bit floats."""
        _core.open_device(device or "cpu")
        standard = (x for x in BY_RUST_NAME.values() if not x.name.endswith("float16"))
        return {x.name: x for x in standard if kind is None or isdtype(x, kind)}


def __array_namespace_info__() -> Info:
    """What this implementation of the Array API supports."""
    return Info()


if os.environ.get("RADDLE_DEVICE", "").startswith("cuda"):
    _nvidia.load()
