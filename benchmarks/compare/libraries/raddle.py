"""raddle, with its default settings."""

from collections.abc import Callable
from typing import Any

import raddle as rd
from numpy.typing import NDArray

from ..case import Array, Case
from ..draw import Bfloat16
from .base import ArrayLibrary


class Raddle(ArrayLibrary):
    dialect = "raddle"
    xp = rd

    def __init__(self) -> None:
        self.fori_loop, self.while_loop, self.scan = rd.fori_loop, rd.while_loop, rd.scan
        self.grad, self.value_and_grad, self.jvp = rd.grad, rd.value_and_grad, rd.jvp
        self.vmap = rd.vmap
        # It is imported at its first use, which must not be inside a timed call.
        self.nn = rd.nn

    def prepare(self, case: Case) -> Callable[[], Array]:
        jitted, arguments = rd.jit(self.function(case)), tuple(self.arguments(case))
        return lambda: rd.block_until_ready(jitted(*arguments))

    def report(self, case: Case) -> str:
        return str(rd.jit(self.function(case)).compile(*self.arguments(case)).report)

    def from_numpy(self, x: NDArray[Any]) -> Array:
        dtype = rd.bfloat16 if isinstance(x, Bfloat16) else None
        return rd.block_until_ready(rd.asarray(x, dtype=dtype))

    def conv(self, x: Array, kernel: Array, stride: int, padding: int, groups: int = 1) -> Array:
        return rd.conv(x, kernel, stride=stride, padding=padding, groups=groups)

    def top_k(self, x: Array, count: int) -> tuple[Array, Array]:
        return rd.top_k(x, count)

    def cummax(self, x: Array, axis: int) -> Array:
        return rd.cummax(x, axis)

    def relu(self, x: Array) -> Array:
        return self.nn.relu(x)

    def sigmoid(self, x: Array) -> Array:
        return self.nn.sigmoid(x)

    def logsumexp(self, x: Array, axis: int) -> Array:
        return rd.logsumexp(x, axis)

    def softmax(self, x: Array) -> Array:
        return self.nn.softmax(x)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        return self.nn.cross_entropy(logits, labels)
