"""Random inputs, which are the same in every process."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Bfloat16(np.ndarray[Any, np.dtype[np.float32]]):
    """Marks `float32` values that a library should hold as `bfloat16`, which NumPy lacks."""


class Draw:
    def __init__(self) -> None:
        self.generator = np.random.default_rng(0)

    def normal(self, *shape: int, scale: float = 1, dtype: DTypeLike = np.float32) -> NDArray[Any]:
        return np.asarray(scale * self.generator.standard_normal(shape, np.float32), dtype)

    def between(
        self, low: float, high: float, *shape: int, dtype: DTypeLike = np.float32
    ) -> NDArray[Any]:
        return self.generator.uniform(low, high, shape).astype(dtype, copy=False)

    def below(self, bound: int, *shape: int, dtype: DTypeLike = np.int32) -> NDArray[Any]:
        return self.generator.integers(bound, size=shape).astype(dtype, copy=False)

    def bfloat16(self, *shape: int) -> Bfloat16:
        """Normal numbers that lose nothing in the conversion."""
        bits = self.normal(*shape).view(np.uint32) & np.uint32(0xFFFF0000)
        return bits.view(np.float32).view(Bfloat16)

    def layers(self, *widths: int) -> list[NDArray[Any]]:
        """The weight and the bias of each layer of a perceptron, in one flat list."""
        parameters = []
        for inputs, outputs in itertools.pairwise(widths):
            parameters.append(self.normal(inputs, outputs, scale=inputs**-0.5))
            parameters.append(self.normal(outputs, scale=0.1))
        return parameters
