"""JAX, under `jit`."""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax
from numpy.typing import NDArray

from ..case import Array, Case
from .base import ArrayLibrary


class Jax(ArrayLibrary):
    dialect = "jax"
    xp = jax.numpy

    def __init__(self) -> None:
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_enable_x64", True)
        # Every call is waited for, so handing it to another thread would only add latency.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        self.fori_loop, self.while_loop, self.scan = lax.fori_loop, lax.while_loop, lax.scan
        self.grad, self.value_and_grad, self.jvp = jax.grad, jax.value_and_grad, jax.jvp
        self.vmap = jax.vmap

    def prepare(self, case: Case) -> Callable[[], Array]:
        jitted, arguments = jax.jit(self.function(case)), tuple(self.arguments(case))

        def call() -> Array:
            results = first = jitted(*arguments)
            # The results finish together, and waiting for one is cheaper than for a tree of them.
            while isinstance(first, tuple | list):
                first = first[0]
            first.block_until_ready()
            return results

        return call

    def from_numpy(self, x: NDArray[Any]) -> Array:
        return jax.device_put(x).block_until_ready()

    def conv(self, x: Array, kernel: Array, stride: int, padding: int, groups: int = 1) -> Array:
        axes = x.ndim - 2
        strides, ends = [stride] * axes, [(padding, padding)] * axes
        return lax.conv_general_dilated(x, kernel, strides, ends, feature_group_count=groups)

    def top_k(self, x: Array, count: int) -> tuple[Array, Array]:
        values, positions = lax.top_k(x, count)
        return values, positions

    def cummax(self, x: Array, axis: int) -> Array:
        return lax.cummax(x, axis)

    def segment_sum(self, values: Array, segments: Array, count: int) -> Array:
        return jax.ops.segment_sum(values, segments, count, indices_are_sorted=True)

    def relu(self, x: Array) -> Array:
        return jax.nn.relu(x)

    def sigmoid(self, x: Array) -> Array:
        return jax.nn.sigmoid(x)

    def logsumexp(self, x: Array, axis: int) -> Array:
        return jax.nn.logsumexp(x, axis)

    def softmax(self, x: Array) -> Array:
        return jax.nn.softmax(x)
