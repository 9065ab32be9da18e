"""Random numbers from explicit keys. The same key and shape give the same numbers.

A key is an array of two `uint32`. Derive a fresh one for each draw, with `split` or `fold_in`.
"""

import operator

import numpy as np

from . import _core
from ._core import Array
from ._dtypes import float64, int64
from ._manipulation import take
from ._types import ArrayLike, DTypeLike, Shape

__all__ = [
    "bernoulli",
    "categorical",
    "fold_in",
    "key",
    "normal",
    "permutation",
    "randint",
    "split",
    "uniform",
]


def key(seed: int) -> Array:
    """The key for a seed."""
    return _core.key(operator.index(seed) % 2**64)


def split(key: ArrayLike, num: int = 2) -> Array:
    """`num` independent keys, as the rows of an array."""
    return _core.split(key, num)


def fold_in(key: ArrayLike, data: ArrayLike) -> Array:
    """An independent key for each value of an integer, which may be traced."""
    return _core.fold_in(key, data)


def uniform(
    key: ArrayLike,
    shape: Shape = (),
    dtype: DTypeLike = float64,
    minval: ArrayLike = 0.0,
    maxval: ArrayLike = 1.0,
) -> Array:
    """Floats spread evenly from `minval` to `maxval`, which broadcast to `shape`."""
    return _core.uniform(key, shape, dtype, minval, maxval)


def normal(key: ArrayLike, shape: Shape = (), dtype: DTypeLike = float64) -> Array:
    """Floats from the normal distribution with mean 0 and variance 1."""
    return _core.normal(key, shape, dtype)


def randint(
    key: ArrayLike, shape: Shape, minval: ArrayLike, maxval: ArrayLike, dtype: DTypeLike = int64
) -> Array:
    """Integers from `minval` up to `maxval`, which is left out."""
    return _core.randint(key, shape, minval, maxval, dtype)


def bernoulli(key: ArrayLike, p: ArrayLike = 0.5, shape: Shape | None = None) -> Array:
    """Bools that are true with probability `p`, by default in its shape."""
    return _core.bernoulli(key, _core.operand(p).shape if shape is None else shape, p)


def categorical(
    key: ArrayLike, logits: ArrayLike, axis: int = -1, shape: Shape | None = None
) -> Array:
    """Positions along `axis`, drawn with the probabilities that the softmax of `logits` gives."""
    logits = _core.operand(logits)
    axis = np.lib.array_utils.normalize_axis_index(axis, logits.ndim)
    logits = _core.permute_dims(logits, sorted(range(logits.ndim), key=lambda each: each == axis))
    return _core.categorical(key, logits.shape[:-1] if shape is None else shape, logits)


def permutation(key: ArrayLike, x: ArrayLike, axis: int = 0) -> Array:
    """An array shuffled along `axis`, or the numbers below an integer in a random order."""
    x = _core.operand(x)
    if x.ndim == 0:
        return _core.permutation(key, x)
    return take(x, _core.permutation(key, x.shape[axis]), axis)
