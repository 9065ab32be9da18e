"""Random numbers. Each library has its own generator, so only the distributions are compared."""

import numpy as np

from ..case import Array, Case, Function
from .operation import DTYPES, MILLION, Operand, operation

GENERATOR = np.random.default_rng(0)


def _deciles(x: Array) -> Array:
    return np.quantile(x, np.arange(1, 10) / 10).astype(x.dtype)


def _sample(
    label: str, dtype: str, count: int, by_raddle: Function, by_numpy: Function, by_torch: Function
) -> list[Case]:
    """Each function ends with the count and the type. raddle's key is the one operand."""
    name = DTYPES[dtype]
    # Both sizes have this count, because a few samples would say nothing of a distribution.
    return operation(
        f"random_{label}_{dtype}:{count}",
        lambda library, key: by_raddle(library.xp.random, key, count, name),
        Operand("i64", (2,), adjust=lambda x: x.astype(np.uint32)),
        tolerance=0.03,
        statistic=_deciles,
        numpy=lambda library, key: by_numpy(count, name),
        torch=lambda library, key: by_torch(library.xp, count, getattr(library.xp, name)),
    )


def _uniform(dtype: str) -> list[Case]:
    return _sample(
        "uniform",
        dtype,
        MILLION,
        lambda random, key, count, dtype: random.uniform(key, (count,), dtype),
        GENERATOR.random,
        lambda torch, count, dtype: torch.rand(count, dtype=dtype),
    )


def _normal(dtype: str) -> list[Case]:
    return _sample(
        "normal",
        dtype,
        MILLION,
        lambda random, key, count, dtype: random.normal(key, (count,), dtype),
        GENERATOR.standard_normal,
        lambda torch, count, dtype: torch.randn(count, dtype=dtype),
    )


def _integers(dtype: str) -> list[Case]:
    return _sample(
        "integers",
        dtype,
        MILLION,
        lambda random, key, count, dtype: random.randint(key, (count,), 0, 1009, dtype),
        lambda count, dtype: GENERATOR.integers(1009, size=count, dtype=dtype),
        lambda torch, count, dtype: torch.randint(1009, (count,), dtype=dtype),
    )


OPERATIONS = [
    *(family(dtype) for family in (_uniform, _normal) for dtype in ("f32", "f64")),
    *(_integers(dtype) for dtype in ("i32", "i64")),
    _sample(
        "permutation",
        "i64",
        100_003,
        lambda random, key, count, _: random.permutation(key, count),
        lambda count, _: GENERATOR.permutation(count),
        lambda torch, count, _: torch.randperm(count),
    ),
]
