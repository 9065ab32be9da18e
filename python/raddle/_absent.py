"""What to write in place of the names of NumPy and JAX that raddle lacks."""

import functools
import sys
from typing import NoReturn

import numpy as np

_INSTEAD = {
    "raddle": {
        "numpy": "its names are in `raddle` itself",
        "scipy": "see `raddle.special` and `raddle.linalg`",
        "tree_util": "see `raddle.tree`",
        "config": "`float64` is always there, and `raddle.debug.check_nans` finds NaN",
        "ops": "use `raddle.segment_sum`, or `x.at[index]`",
        "pmap shard_map": "pass arrays from `raddle.shard` to a function under `jit`",
        "make_jaxpr": "print `jit(f).compile(*args).report`",
        "linearize": "use `jvp` under `jit`, which shares the work on the primals",
        "r_ c_": "use `hstack` or `column_stack`",
        "put putmask place copyto fill_diagonal put_along_axis": "assign to `x[index]`",
        "ascontiguousarray asanyarray": "use `asarray`",
        "issubdtype floating integer": "use `isdtype`",
    },
    "raddle.lax": {
        "conv conv_general_dilated": "use `raddle.conv`",
        "reduce_window": "use `nn.max_pool`, `nn.avg_pool` or `raddle.sliding_window_view`",
        "dot_general": "use `raddle.einsum`",
        "max min": "use `raddle.maximum` and `raddle.minimum`",
        "psum pmean all_gather": "a reduction over a split axis communicates by itself",
    },
    "raddle.linalg": {"LinAlgError": "a factorisation that fails raises `ValueError`"},
    "raddle.nn": {
        "dot_product_attention": "use `attention`, which takes the heads before the positions",
        "initializers": "scale a draw from `raddle.random`, or use a layer's `init`",
    },
    "raddle.random": {
        "seed default_rng RandomState": "draws take a key, which `key(seed)` makes",
        "rand random": "use `uniform(key, shape)`",
        "randn standard_normal": "use `normal(key, shape)`",
        "integers": "use `randint(key, shape, low, high)`",
        "shuffle": "use `permutation(key, x)`",
    },
}


def refuse(module: str, name: str) -> NoReturn:
    """Raises the error for a name that `module` lacks."""
    advice = [text for names, text in _INSTEAD[module].items() if name in names.split()]
    if module == "raddle" and name in np.__all__:
        advice.append("use NumPy's, or on traced arrays call that through `pure_callback`")
    if module == "raddle.lax" and not name.startswith("_") and name in dir(sys.modules["raddle"]):
        advice.append(f"see `raddle.{name}`")
    raise AttributeError(": ".join([f"module {module!r} has no attribute {name!r}", *advice[:1]]))


def advise(module: str) -> None:
    """Has `module` call `refuse`. Type checkers would take a plain `__getattr__` for every name."""
    vars(sys.modules[module])["__getattr__"] = functools.partial(refuse, module)
