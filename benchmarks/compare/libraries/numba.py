"""Numba, on a case's loops, with the liberties that a Numba user takes for speed."""

import functools
from collections.abc import Callable
from types import FunctionType

import numba

from ..case import Array, Case
from .base import Library


class Numba(Library):
    dialect = "numba"
    parallel = False

    def __init__(self) -> None:
        # Kept, so that a program's two sizes share a compilation.
        self.compile = functools.cache(self._compile)

    def _compile(self, loops: FunctionType) -> Callable[..., Array]:
        # The loops name a stand-in for `prange`, so that their modules load without Numba.
        loops = FunctionType(loops.__code__, loops.__globals__ | {"prange": numba.prange})
        options = {"fastmath": True, "error_model": "numpy", "parallel": self.parallel}
        compiled: Callable[..., Array] = numba.njit(**options)(loops)
        return compiled

    def prepare(self, case: Case) -> Callable[[], Array]:
        return functools.partial(self.compile(case.idioms[self.dialect]), *self.arguments(case))


class ParallelNumba(Numba):
    parallel = True
