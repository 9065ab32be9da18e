"""What the harness asks of a library, and what a program may ask of one."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..case import Array, Case, Function
from ..draw import Draw


class Library(ABC):
    # The key of this library's versions in `Case.idioms`.
    dialect: str

    @abstractmethod
    def prepare(self, case: Case) -> Callable[[], Array]:
        """A call of the case that returns finished results. Nothing is compiled before it."""

    def from_numpy(self, x: NDArray[Any]) -> Array:
        return np.asarray(x)

    def to_numpy(self, x: Array) -> NDArray[Any]:
        return np.asarray(x)

    def arguments(self, case: Case) -> list[Array]:
        def convert(x: Array) -> Array:
            return [convert(item) for item in x] if isinstance(x, list) else self.from_numpy(x)

        return [convert(x) for x in case.inputs(Draw())]


class ArrayLibrary(Library):
    """`xp` serves for whatever the libraries spell alike, and the other members for the rest.

    A method here is the plain NumPy-style form, which a library overrides with its own fused one.
    """

    xp: Any
    # These have JAX's signatures. `value_and_grad` is only for the outermost derivative, for which
    # PyTorch has a cheaper way, and NumPy has no derivatives.
    fori_loop: Function
    while_loop: Function
    scan: Function
    vmap: Callable[..., Function]
    grad: Callable[..., Function]
    value_and_grad: Callable[..., Function]
    jvp: Function

    def function(self, case: Case) -> Function:
        return functools.partial(case.idioms.get(self.dialect, case.function), self)

    def prepare(self, case: Case) -> Callable[[], Array]:
        return functools.partial(self.function(case), *self.arguments(case))

    @abstractmethod
    def conv(self, x: Array, kernel: Array, stride: int, padding: int, groups: int = 1) -> Array:
        """The cross-correlation of `[batch, inputs, *space]` and `[outputs, inputs, *window]`."""

    @abstractmethod
    def top_k(self, x: Array, count: int) -> tuple[Array, Array]:
        """The greatest elements of each row, greatest first, and their positions."""

    @abstractmethod
    def cummax(self, x: Array, axis: int) -> Array:
        """The greatest element so far."""

    def cast(self, x: Array, dtype: str) -> Array:
        return x.astype(getattr(self.xp, dtype))

    def pad(self, x: Array, width: int) -> Array:
        """Zeros around every axis."""
        return self.xp.pad(x, width)

    def sort(self, x: Array, axis: int = -1) -> Array:
        return self.xp.sort(x, axis=axis)

    def replace(self, x: Array, index: Any, values: Array) -> Array:
        return x.at[index].set(values)

    def segment_sum(self, values: Array, segments: Array, count: int) -> Array:
        """For each number below `count`, the sum of the rows that have it in sorted `segments`."""
        return self.xp.zeros((count, *values.shape[1:]), values.dtype).at[segments].add(values)

    def relu(self, x: Array) -> Array:
        return self.xp.maximum(x, 0)

    def sigmoid(self, x: Array) -> Array:
        return 1 / (1 + self.xp.exp(-x))

    def logsumexp(self, x: Array, axis: int) -> Array:
        peak = self.xp.amax(x, axis=axis, keepdims=True)
        return self.xp.log(self.xp.exp(x - peak).sum(axis=axis)) + self.xp.squeeze(peak, axis)

    def softmax(self, x: Array) -> Array:
        weights = self.xp.exp(x - self.xp.amax(x, axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        chosen = self.xp.take_along_axis(logits, labels[:, None], axis=1)[:, 0]
        return (self.logsumexp(logits, 1) - chosen).mean()
