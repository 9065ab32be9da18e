"""Operands for raddle and NumPy alike, and the comparison of what each makes of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import raddle as rd
from hypothesis import strategies as st

INTEGERS = ["int8", "uint8", "int16", "uint32", "int64"]
FLOATS = ["float32", "float64"]
COMPLEX = ["complex64", "complex128"]
REAL = INTEGERS + FLOATS
INEXACT = FLOATS + COMPLEX
NUMBERS = REAL + COMPLEX
BITS = ["bool", *INTEGERS]
ALL = ["bool", *NUMBERS]
SEEDS = st.integers(0, 2**32)


def sample(seed: int, shape: tuple[int, ...], dtype: str) -> Any:
    """Small values, so that there are ties and zeros, and sums are exact."""
    parts = np.random.default_rng(seed).integers(-9, 10, (2, *shape))
    if dtype in COMPLEX:
        return np.asarray(parts[0] / 4 + 0.125 + 1j * (parts[1] / 4 + 0.125), dtype)
    return np.asarray(parts[0] / 4 if dtype in FLOATS else parts[0]).astype(dtype)


def assert_same(got: Any, want: Any) -> None:
    if isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if want.dtype.kind in "fc":
        tolerance = 200 * float(np.finfo(want.dtype).eps)
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(got, want)


def check(function: Callable[..., Any], operands: list[Any], jitted: bool) -> None:
    with np.errstate(all="ignore"):
        want = function(np, *operands)

    def ours(*given: Any) -> Any:
        return function(rd, *given)

    assert_same((rd.jit(ours) if jitted else ours)(*map(rd.asarray, operands)), want)


def rows(*groups: tuple[list[str], str]) -> list[Any]:
    split = [
        (dtypes, text.split("\n") if "\n" in text else text.split()) for dtypes, text in groups
    ]
    lines = [(line.strip(), dtypes) for dtypes, texts in split for line in texts if line.strip()]
    return [pytest.param(line, dtypes, id=line) for line, dtypes in lines]
