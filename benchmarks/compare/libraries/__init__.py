"""An adapter for each contender. A library is imported only when its adapter is asked for."""

import functools
import importlib

from .base import ArrayLibrary, Library

__all__ = ["NUMBA", "PEERS", "TORCH", "ArrayLibrary", "Library", "load"]

_ADAPTERS = {
    "raddle": ("raddle", "Raddle"),
    "jax": ("jax", "Jax"),
    "numpy": ("numpy", "NumPy"),
    "torch": ("torch", "Torch"),
    "torch.compile": ("torch", "CompiledTorch"),
    "numba": ("numba", "Numba"),
    "numba-parallel": ("numba", "ParallelNumba"),
}
PEERS = tuple(name for name in _ADAPTERS if name != "raddle")
NUMBA = ("numba", "numba-parallel")
TORCH = ("torch", "torch.compile")


@functools.cache
def load(name: str) -> Library:
    module, adapter = _ADAPTERS[name]
    library: Library = getattr(importlib.import_module(f".{module}", __name__), adapter)()
    return library
