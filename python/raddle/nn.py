"""Layers, activations and losses.

A layer is a dataclass, and so a tree of its weights, which start as `float32`. Its `init` makes one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from . import _absent, _core
from ._core import Array
from ._dtypes import float32, float64, result_type
from ._elementwise import tanh
from ._info import together
from ._joining import split
from ._manipulation import moveaxis, ndim
from ._products import Padding, PerAxis
from ._reductions import logsumexp
from ._types import ArrayLike, Axes, DTypeLike, Extent

__all__ = [
    "BatchNorm", "Conv", "Embedding", "GroupNorm", "LayerNorm", "Linear", "RmsNorm", "Statistics",
    "attention", "avg_pool", "binary_cross_entropy", "celu", "cross_entropy", "cross_entropy_each",
    "dropout", "elu", "gelu", "glu", "hard_tanh", "huber", "leaky_relu", "log_sigmoid",
    "log_softmax", "logsumexp", "max_pool", "mish", "mse", "one_hot", "relu", "relu6", "selu",
    "sigmoid", "silu", "soft_sign", "softmax", "softplus", "standardize", "swish", "tanh",
]  # fmt: skip

_STATIC = {"static": True}


def relu(x: ArrayLike) -> Array:
    """`max(x, 0)`. Its slope at 0 is 0."""
    return _core.relu(x)


def leaky_relu(x: ArrayLike, negative_slope: float = 0.01) -> Array:
    """`x` where it is positive, and `negative_slope * x` elsewhere."""
    return _core.leaky_relu(x, negative_slope)


def elu(x: ArrayLike, alpha: float = 1.0) -> Array:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return _core.elu(x, alpha)


def sigmoid(x: ArrayLike) -> Array:
    """`1 / (1 + exp(-x))`."""
    return _core.sigmoid(x)


def silu(x: ArrayLike) -> Array:
    """`x * sigmoid(x)`."""
    return _core.silu(x)


def softplus(x: ArrayLike) -> Array:
    """`log(1 + exp(x))`."""
    return _core.softplus(x)


def gelu(x: ArrayLike, approximate: bool = True) -> Array:
    """`x` times the normal distribution function at `x`, or the `tanh` approximation of that."""
    return _core.gelu(x, approximate)


def relu6(x: ArrayLike) -> Array:
    """`relu`, capped at 6."""
    return _core.where(_core.greater_equal(x, 6), 6, relu(x))


def selu(x: ArrayLike) -> Array:
    """`elu`, with the constants that keep a mean of 0 and a variance of 1."""
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


def celu(x: ArrayLike, alpha: float = 1.0) -> Array:
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    x = _core.multiply(x, 1.0)
    return _core.where(x > 0, x, alpha * _core.expm1(_core.where(x > 0, 0, x) / alpha))


def log_sigmoid(x: ArrayLike) -> Array:
    """The logarithm of `sigmoid`, which stays finite where that rounds to 0."""
    return -softplus(_core.multiply(x, -1.0))


def soft_sign(x: ArrayLike) -> Array:
    """`x / (1 + abs(x))`."""
    return x / (1 + _core.abs(x))


def hard_tanh(x: ArrayLike) -> Array:
    """`x`, brought within 1 of 0."""
    return _core.clip(x, -1, 1)


def mish(x: ArrayLike) -> Array:
    """`x * tanh(softplus(x))`."""
    return tanh(softplus(x)) * x


def glu(x: ArrayLike, axis: int = -1) -> Array:
    """The first half along `axis`, times the sigmoid of the second."""
    values, gates = split(x, 2, axis)
    return values * sigmoid(gates)


def standardize(x: ArrayLike, axis: Axes = -1, *, epsilon: float = 1e-5) -> Array:
    """`x` less its mean along `axis`, over the square root of its variance plus `epsilon`."""
    return (x - _core.mean(x, axis, True)) * _core.rsqrt(_core.var(x, axis, True, 0) + epsilon)


def _among(
    function: Callable[..., Array], x: ArrayLike, axis: Axes, where: ArrayLike | None, rest: float
) -> Array:
    """`function` along `axis` of the elements at which `where` is true, and `rest` for the others."""
    if where is not None:
        x, where = together(x, where)
        where = _core.broadcast_to(where, x.shape)
        # A line with nothing in it would make NaN, in derivatives too.
        left_out = _core.where(where.any(axis, keepdims=True), -math.inf, 0.0)
        x = _core.where(where, x, left_out.astype(result_type(x, 1.0)))
        return _core.where(where, _among(function, x, axis, None, rest), rest)
    if axis is not None and not isinstance(axis, Sequence):
        return function(x, axis)
    axes = list(range(ndim(x)) if axis is None else axis)
    last = list(range(-len(axes), 0))
    moved = moveaxis(x, axes, last)
    lines = moved.reshape(*moved.shape[: moved.ndim - len(axes)], -1)
    return +moveaxis(function(lines, -1).reshape(moved.shape), last, axes)


def softmax(x: ArrayLike, axis: Axes = -1, where: ArrayLike | None = None) -> Array:
    """`exp(x)`, scaled to sum to 1 along `axis`. Elements that `where` leaves out give 0."""
    return _among(_core.softmax, x, axis, where, 0.0)


def log_softmax(x: ArrayLike, axis: Axes = -1, where: ArrayLike | None = None) -> Array:
    """The logarithm of `softmax`, which stays finite where that rounds to 0."""
    return _among(_core.log_softmax, x, axis, where, -math.inf)


swish = silu


def dropout(key: ArrayLike, x: ArrayLike, rate: float) -> Array:
    """Zeroes each element with probability `rate`, and scales the others to keep the mean."""
    return _core.dropout(key, x, rate)


def one_hot(
    x: ArrayLike, num_classes: Extent, *, dtype: DTypeLike = float64, axis: int = -1
) -> Array:
    """For each integer, a new `axis` with 1 at that position and 0 elsewhere."""
    found = _core.one_hot(x, num_classes, dtype)
    return found if axis == -1 else +moveaxis(found, -1, axis)


def attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    is_causal: bool = False,
) -> Array:
    """`softmax(query @ key.mT / sqrt(depth)) @ value`, over the last two axes.

    `mask` has bools that are true where a query may attend, or floats to add to the scores. With
    `is_causal` instead, each query sees the keys up to its own, and the last sees them all.
    """
    if is_causal and mask is not None:
        raise ValueError("attention: takes a `mask` or `is_causal`, not both")
    return _core.attention(query, key, value, mask, is_causal)


def _extents(window: object) -> Sequence[int]:
    if not isinstance(window, Sequence):
        raise TypeError(
            f"`window` needs an entry for each pooled axis, as in (2, 2), not {window!r}"
        )
    return window


def max_pool(
    x: ArrayLike, window: Sequence[int], stride: PerAxis | None = None, padding: Padding = 0
) -> Array:
    """The greatest element of each window over the last axes, one for each entry of `window`.

    Elements that tie share the derivative equally.
    """
    return _core.max_pool(x, _extents(window), window if stride is None else stride, padding)


def avg_pool(
    x: ArrayLike, window: Sequence[int], stride: PerAxis | None = None, padding: Padding = 0
) -> Array:
    """As `max_pool`, for the mean. Padding counts as zeros."""
    return _core.avg_pool(x, _extents(window), window if stride is None else stride, padding)


def cross_entropy(logits: ArrayLike, labels: ArrayLike) -> Array:
    """The mean negative log-probability of integer `labels` under the softmax of `logits`."""
    return _core.cross_entropy(logits, labels)


def cross_entropy_each(logits: ArrayLike, labels: ArrayLike) -> Array:
    """As `cross_entropy`, for each example alone."""
    return _core.cross_entropy_each(logits, labels)


def binary_cross_entropy(logits: ArrayLike, targets: ArrayLike) -> Array:
    """The mean negative log-likelihood of `targets`, 0 to 1, under the sigmoid of `logits`."""
    return _core.binary_cross_entropy(logits, targets)


def mse(predictions: ArrayLike, targets: ArrayLike) -> Array:
    """The mean squared error."""
    return _core.mse(predictions, targets)


def huber(predictions: ArrayLike, targets: ArrayLike, delta: float = 1.0) -> Array:
    """The mean of half the squared error, which grows linearly beyond `delta`."""
    return _core.huber(predictions, targets, delta)


@dataclass(eq=False)
class Linear:
    """`x @ weight + bias`, with a weight of `[inputs, outputs]`."""

    weight: Array
    bias: Array | None = None

    @classmethod
    def init(cls, key: ArrayLike, inputs: int, outputs: int, *, bias: bool = True) -> Self:
        """A layer with weights spread evenly within `1 / sqrt(inputs)` of 0, and a bias of 0."""
        weight, zeros = _core.new_linear(key, inputs, outputs)
        return cls(weight, zeros if bias else None)

    def __call__(self, x: ArrayLike) -> Array:
        return _core.linear(x, self.weight, self.bias)


@dataclass(eq=False)
class Conv:
    """`raddle.conv` and a bias. `options` are its stride, padding, dilation and groups."""

    weight: Array
    bias: Array | None = None
    options: tuple[Any, ...] = field(default=(1, 0, 1, 1), metadata=_STATIC)

    @classmethod
    def init(
        cls,
        key: ArrayLike,
        inputs: int,
        outputs: int,
        kernel: Sequence[int],
        *,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> Self:
        """A layer from `inputs` channels to `outputs`, which starts as `Linear` does."""
        given = (stride, padding, dilation, groups)
        options = tuple(tuple(x) if isinstance(x, Sequence) else x for x in given)
        weight, zeros = _core.new_conv(key, inputs, outputs, kernel, options)
        return cls(weight, zeros if bias else None, options)

    def __call__(self, x: ArrayLike) -> Array:
        return _core.conv_layer(x, self.weight, self.bias, self.options)


@dataclass(eq=False)
class Embedding:
    """A table of `[count, width]`, with a vector for each integer."""

    weight: Array

    @classmethod
    def init(cls, key: ArrayLike, count: int, width: int) -> Self:
        """A table of normal numbers with variance `1 / width`."""
        return cls(_core.new_embedding(key, count, width))

    def __call__(self, indices: ArrayLike) -> Array:
        return _core.embedding(indices, self.weight)


def _identity(width: int) -> tuple[Array, Array]:
    return _core.ones(width, float32), _core.zeros(width, float32)


@dataclass(eq=False)
class LayerNorm:
    """Standardises the last axis, then scales and shifts it."""

    weight: Array
    bias: Array
    epsilon: float = field(default=1e-5, metadata=_STATIC)

    @classmethod
    def init(cls, width: int) -> Self:
        """A layer that only standardises."""
        return cls(*_identity(width))

    def __call__(self, x: ArrayLike) -> Array:
        return _core.layer_norm(x, self.weight, self.bias, self.epsilon)


@dataclass(eq=False)
class RmsNorm:
    """Divides the last axis by its root mean square, then scales it."""

    weight: Array
    epsilon: float = field(default=1e-5, metadata=_STATIC)

    @classmethod
    def init(cls, width: int) -> Self:
        """A layer that only normalises."""
        return cls(_core.ones(width, float32))

    def __call__(self, x: ArrayLike) -> Array:
        return _core.rms_norm(x, self.weight, self.epsilon)


@dataclass(eq=False)
class GroupNorm:
    """Standardises each group of channels of each example, then scales and shifts each channel."""

    weight: Array
    bias: Array
    groups: int = field(metadata=_STATIC)
    epsilon: float = field(default=1e-5, metadata=_STATIC)

    @classmethod
    def init(cls, groups: int, channels: int) -> Self:
        """A layer that only standardises."""
        return cls(*_identity(channels), groups)

    def __call__(self, x: ArrayLike) -> Array:
        return _core.group_norm(x, self.weight, self.bias, self.groups, self.epsilon)


class Statistics(NamedTuple):
    """The running figures of a `BatchNorm`, kept apart so that optimisers leave them alone."""

    mean: Array
    variance: Array


@dataclass(eq=False)
class BatchNorm:
    """Standardises each channel across the batch, then scales and shifts it."""

    weight: Array
    bias: Array
    momentum: float = field(default=0.1, metadata=_STATIC)
    epsilon: float = field(default=1e-5, metadata=_STATIC)

    @classmethod
    def init(cls, channels: int) -> tuple[Self, Statistics]:
        """A layer that only standardises, and its first statistics."""
        return cls(*_identity(channels)), Statistics(*reversed(_identity(channels)))

    def __call__(self, x: ArrayLike, running: Statistics) -> Array:
        return _core.batch_norm(x, running, self.weight, self.bias, self.epsilon)

    def train(self, x: ArrayLike, running: Statistics) -> tuple[Array, Statistics]:
        """Standardises by the batch's own statistics, and moves the running ones towards them."""
        settings = (self.weight, self.bias, self.epsilon, self.momentum)
        result, mean, variance = _core.train_batch_norm(x, running, *settings)
        return result, Statistics(mean, variance)


_absent.advise(__name__)
