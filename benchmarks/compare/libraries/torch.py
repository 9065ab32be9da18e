"""PyTorch, eager and under `torch.compile`."""

import warnings
from typing import Any

import torch
from numpy.typing import NDArray
from torch.nn import functional

from ..case import Array, Case, Function
from ..draw import Bfloat16
from .eager import EagerLibrary


class Torch(EagerLibrary):
    dialect = "torch"
    xp = torch

    def __init__(self) -> None:
        warnings.filterwarnings("ignore", "Sparse|`torch.jit")
        self.grad, self.jvp, self.vmap = torch.func.grad, torch.func.jvp, torch.func.vmap

    def from_numpy(self, x: NDArray[Any]) -> Array:
        # The copy has PyTorch's own alignment.
        return torch.tensor(x, dtype=torch.bfloat16 if isinstance(x, Bfloat16) else None)

    def to_numpy(self, x: Array) -> NDArray[Any]:
        return super().to_numpy((x.float() if x.dtype == torch.bfloat16 else x).numpy(force=True))

    def value_and_grad(self, function: Function) -> Function:
        def both(parameters: Array) -> tuple[Array, Array]:
            is_list = isinstance(parameters, list)
            leaves = [
                x.detach().requires_grad_() for x in (parameters if is_list else [parameters])
            ]
            value = function(leaves if is_list else leaves[0])
            slopes = torch.autograd.grad(value, leaves, materialize_grads=True)
            return value.detach(), list(slopes) if is_list else slopes[0]

        return both

    def conv(self, x: Array, kernel: Array, stride: int, padding: int, groups: int = 1) -> Array:
        convolve = functional.conv1d if x.ndim == 3 else functional.conv2d
        return convolve(x, kernel, stride=stride, padding=padding, groups=groups)

    def top_k(self, x: Array, count: int) -> tuple[Array, Array]:
        values, positions = torch.topk(x, count)
        return values, positions

    def cummax(self, x: Array, axis: int) -> Array:
        return torch.cummax(x, axis).values

    def cast(self, x: Array, dtype: str) -> Array:
        return x.to(getattr(torch, dtype))

    def pad(self, x: Array, width: int) -> Array:
        return functional.pad(x, [width] * (2 * x.ndim))

    def sort(self, x: Array, axis: int = -1) -> Array:
        return torch.sort(x, axis).values

    def replace(self, x: Array, index: Any, values: Array) -> Array:
        x = x.clone()
        x[index] = values
        return x

    def segment_sum(self, values: Array, segments: Array, count: int) -> Array:
        return values.new_zeros((count, *values.shape[1:])).index_add_(0, segments, values)

    def relu(self, x: Array) -> Array:
        return torch.relu(x)

    def sigmoid(self, x: Array) -> Array:
        return torch.sigmoid(x)

    def logsumexp(self, x: Array, axis: int) -> Array:
        return torch.logsumexp(x, axis)

    def softmax(self, x: Array) -> Array:
        return torch.softmax(x, -1)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        return functional.cross_entropy(logits, labels)


class CompiledTorch(Torch):
    def function(self, case: Case) -> Function:
        # Earlier cases would count towards the limit on recompiling, past which it runs eagerly.
        torch.compiler.reset()
        compiled: Function = torch.compile(super().function(case), dynamic=False)
        return compiled

    def value_and_grad(self, function: Function) -> Function:
        # Unlike `autograd.grad`, this is traced, so both passes are compiled as one graph.
        return lambda parameters: torch.func.grad_and_value(function)(parameters)[::-1]
