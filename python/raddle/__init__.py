"""A differentiable array compiler: the Array API standard, with JAX's transforms.

Operations are recorded, and compiled together when a value is read. `jit` compiles a whole function.
"""

import importlib as _importlib
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import _absent
from . import _methods as _methods
from . import debug as debug
from . import tree as tree
from ._callbacks import *
from ._control import *
from ._core import Array as Array
from ._core import Compiled as Compiled
from ._core import Jit as Jit
from ._core import KernelProfile as KernelProfile
from ._core import Profile as Profile
from ._core import Report as Report
from ._core import __version__ as __version__
from ._core import block_until_ready as block_until_ready
from ._creation import *
from ._custom import *
from ._dtypes import *
from ._elementwise import *
from ._files import *
from ._indices import *
from ._info import API_VERSIONS as _API_VERSIONS
from ._info import __array_namespace_info__ as __array_namespace_info__
from ._info import default_device as default_device
from ._info import device_get as device_get
from ._info import device_put as device_put
from ._info import devices as devices
from ._joining import *
from ._manipulation import *
from ._products import *
from ._profile import profile as profile
from ._reductions import *
from ._sampled import *
from ._searching import *
from ._shards import *
from ._statistics import *
from ._transforms import *
from ._updates import *
from ._vectorize import *

__array_api_version__ = _API_VERSIONS[-1]
ndarray, newaxis = Array, None
tree_flatten, tree_leaves, tree_map = tree.flatten, tree.leaves, tree.map
tree_structure, tree_unflatten = tree.structure, tree.unflatten

if _TYPE_CHECKING:
    from . import fft as fft
    from . import lax as lax
    from . import linalg as linalg
    from . import nn as nn
    from . import optim as optim
    from . import random as random
    from . import special as special
else:
    # These load at their first use, which keeps `import raddle` quick.
    _SUBMODULES = ("fft", "lax", "linalg", "nn", "optim", "random", "special")

    def __getattr__(name: str) -> object:
        if name not in _SUBMODULES:
            _absent.refuse(__name__, name)
        return _importlib.import_module(f"raddle.{name}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_SUBMODULES})
