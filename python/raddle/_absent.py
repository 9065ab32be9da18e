"""What to write in place of the names of NumPy and JAX that raddle lacks."""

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
    "raddle.random": {
        "seed default_rng RandomState": "draws take a key, which `key(seed)` makes",
        "rand random": "use `uniform(key, shape)`",
        "randn standard_normal": "use `normal(key, shape)`",
        "integers": "use `randint(key, shape, low, high)`",
        "shuffle": "use `permutation(key, x)`",
    },
}


def error(module: str, name: str) -> AttributeError:
    """The error for a name that `module` lacks."""
    advice = [text for names, text in _INSTEAD[module].items() if name in names.split()]
    if module == "raddle" and name in np.__all__:
        advice.append(
            "NumPy's takes raddle's arrays, unless they are traced; then see `pure_callback`"
        )
    return AttributeError(": ".join([f"module {module!r} has no attribute {name!r}", *advice[:1]]))
