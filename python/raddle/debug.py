"""Looking inside compiled code."""

import builtins
import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import _core, tree
from ._core import Array

__all__ = ["check", "check_nans", "print"]


def print(fmt: str, /, *args: Any, **kwargs: Any) -> None:
    """Prints `fmt.format(*args, **kwargs)` each time the code gets here, with the arrays' values.

    Lines come in the order of the program and of the trips, and under `vmap` there is one for each
    element that differs. Reverse mode does not repeat them.
    """
    leaves, structure = tree.flatten((args, kwargs))
    fixed = {position: x for position, x in enumerate(leaves) if type(x) is not Array}

    def printer(arrays: list[Array]) -> None:
        values = (np.asarray(array)[()] for array in arrays)
        found = (fixed[x] if x in fixed else next(values) for x in range(structure.num_leaves))
        positional, keywords = structure.unflatten(found)
        builtins.print(fmt.format(*positional, **keywords))

    _core.show(repr((fmt, structure, fixed)), [x for x in leaves if type(x) is Array], printer)


def check(condition: Any, message: str, /) -> None:
    """Makes the call raise `ValueError` with `message` unless all of `condition` is true.

    A check that is not reached, as in a branch not taken, raises nothing.
    """
    _core.check(condition, message)


@contextlib.contextmanager
def check_nans(enabled: bool = True, /) -> Iterator[None]:
    """While this lasts, the first operation to make a NaN raises `ValueError` with its line.

    That holds in derivatives too, for whatever this thread calls or reads. Programs are several
    times slower. `RADDLE_CHECK_NANS=1` turns it on everywhere.
    """
    before = _core.check_nans(enabled)
    try:
        yield
    finally:
        _core.check_nans(before)
