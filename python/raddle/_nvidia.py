"""NVIDIA's libraries as pip installs them, where the system's loader does not look."""

import ctypes
import functools
import importlib.util
from pathlib import Path


@functools.cache
def load() -> None:
    """Loads NVRTC and cuBLASLt, which can then be found by name."""
    package = importlib.util.find_spec("nvidia")
    for root in (package and package.submodule_search_locations) or ():
        for name in ("libnvrtc.so.1[23]", "libcublasLt.so.1[23]"):
            for path in Path(root).glob(f"*/lib/{name}"):
                ctypes.CDLL(str(path))
