"""Results shrunk to a few numbers, so that they can be saved and compared with a later run's.

Each element gets a fixed random sign and is added to one of a few buckets. That map is linear and
keeps lengths in expectation, so the distance between two sketches estimates the distance between
the whole arrays, and every element counts.
"""

import functools
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

BUCKETS = 31
# Integers and bools must be exact.
TOLERANCES = {"float16": 5e-3, "float32": 1e-4, "complex64": 1e-4, "float64": 1e-9}


class Sketch(TypedDict):
    layout: str
    dtype: str
    buckets: list[float]


@functools.lru_cache(maxsize=4)
def _signs(count: int) -> NDArray[np.int8]:
    return 2 * np.random.default_rng(0).integers(2, size=count, dtype=np.int8) - 1


def sketch(array: NDArray[Any]) -> Sketch:
    # PyTorch sums unsigned integers as signed ones.
    dtype = "int64" if array.dtype == np.uint64 else array.dtype.name
    flat = np.ravel(array)
    flat = flat.view(flat.real.dtype)
    signed = np.zeros(flat.size + -flat.size % BUCKETS)
    signed[: flat.size] = flat
    signed *= _signs(signed.size)
    buckets = signed.reshape(-1, BUCKETS).sum(0)[: flat.size]
    return Sketch(layout=f"{dtype}{list(array.shape)}", dtype=dtype, buckets=buckets.tolist())


def mismatch(given: list[Sketch], expected: list[Sketch], tolerance: float | None) -> str | None:
    """How the results differ, if by more than rounding."""
    layouts = [" ".join(each["layout"] for each in results) for results in (given, expected)]
    if layouts[0] != layouts[1]:
        return "gives {} instead of {}".format(*layouts)
    for position, (own, other) in enumerate(zip(given, expected, strict=True)):
        allowed = TOLERANCES.get(own["dtype"], 0) if tolerance is None else tolerance
        distance = np.linalg.norm(np.subtract(own["buckets"], other["buckets"]))
        error = distance / (np.linalg.norm(other["buckets"]) or 1)
        if not error <= allowed:
            return f"result {position} has a relative error of {error:.1e}, above {allowed:g}"
    return None
