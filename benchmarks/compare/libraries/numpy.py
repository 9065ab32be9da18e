"""NumPy."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..case import Array, Function
from .eager import EagerLibrary


def taps(shape: tuple[int, ...], window: tuple[int, ...], stride: int) -> Iterator[tuple[Any, Any]]:
    """For each place in a window, its index in the kernel and the slices of the input it meets."""
    for tap in np.ndindex(window):
        axes = zip(tap, shape[-len(window) :], window, strict=True)
        met = (slice(start, start + extent - width + 1, stride) for start, extent, width in axes)
        yield (..., *tap), (..., *met)


class NumPy(EagerLibrary):
    dialect = "numpy"
    xp = np

    def vmap(self, function: Function) -> Function:
        return lambda *arrays: np.stack([function(*row) for row in zip(*arrays, strict=True)])

    def conv(self, x: Array, kernel: Array, stride: int, padding: int, groups: int = 1) -> Array:
        x, kernel = self._grouped(x, kernel, padding, groups)
        total: Array = sum(
            np.einsum("bgi...,goi->bgo...", x[met], kernel[tap], optimize=True)
            for tap, met in taps(x.shape, kernel.shape[3:], stride)
        )
        return total.reshape(len(x), -1, *total.shape[3:])

    def conv_input_gradient(
        self, x: Array, kernel: Array, slope: Array, stride: int, padding: int, groups: int
    ) -> Array:
        padded, kernel = self._grouped(x, kernel, padding, groups)
        slope, total = slope.reshape(len(x), groups, -1, *slope.shape[2:]), np.zeros_like(padded)
        for tap, met in taps(padded.shape, kernel.shape[3:], stride):
            total[met] += np.einsum("bgo...,goi->bgi...", slope, kernel[tap], optimize=True)
        return total[..., *(slice(padding, padding + n) for n in x.shape[2:])].reshape(x.shape)

    def conv_weight_gradient(
        self, x: Array, kernel: Array, slope: Array, stride: int, padding: int, groups: int
    ) -> Array:
        x, grouped = self._grouped(x, kernel, padding, groups)
        slope, total = slope.reshape(len(x), *grouped.shape[:2], -1), np.empty_like(grouped)
        for tap, met in taps(x.shape, grouped.shape[3:], stride):
            total[tap] = (slope @ x[met].reshape(*x.shape[:3], -1).mT).sum(0)
        return total.reshape(kernel.shape)

    def _grouped(self, x: Array, kernel: Array, padding: int, groups: int) -> tuple[Array, Array]:
        """The padded input and the kernel, each with an axis for the groups."""
        x = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * (x.ndim - 2))
        x = x.reshape(len(x), groups, -1, *x.shape[2:])
        return x, kernel.reshape(groups, -1, *kernel.shape[1:])

    def top_k(self, x: Array, count: int) -> tuple[Array, Array]:
        positions = np.argpartition(x, -count)[..., -count:]
        order = np.argsort(-np.take_along_axis(x, positions, -1))
        positions = np.take_along_axis(positions, order, -1)
        return np.take_along_axis(x, positions, -1), positions

    def cummax(self, x: Array, axis: int) -> Array:
        return np.maximum.accumulate(x, axis)

    def replace(self, x: Array, index: Any, values: Array) -> Array:
        x = x.copy()
        x[index] = values
        return x

    def segment_sum(self, values: Array, segments: Array, count: int) -> Array:
        total = np.zeros((count, *values.shape[1:]), values.dtype)
        np.add.at(total, segments, values)
        return total
