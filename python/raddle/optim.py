"""Optimisers, gradient clipping and learning-rate schedules.

An optimiser holds only settings. All that changes is in its state, a tree, so one compiled step
serves a whole run. A rate is a number, or a function of the number of steps already taken.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from . import _core, tree
from ._core import Array
from ._types import ArrayLike

Schedule: TypeAlias = Callable[[ArrayLike], Array]
_Model = TypeVar("_Model")


def cosine_schedule(start: float, end: float, steps: int) -> Schedule:
    """Falls from `start` to `end` along half a cosine wave in `steps` steps, and stays there."""
    return lambda step: _core.cosine_rate(step, start, end, steps)


def step_schedule(start: float, factor: float, period: int) -> Schedule:
    """Begins at `start`, and is multiplied by `factor` after every `period` steps."""
    return lambda step: _core.stepped_rate(step, start, factor, period)


def warmup(rate: Schedule | ArrayLike, steps: int) -> Schedule:
    """Rises in `steps` equal steps to the first value of `rate`, and then follows that."""

    def schedule(step: ArrayLike) -> Array:
        since = _core.maximum(_core.subtract(step, steps), 0)
        return _core.warmup_rate(step, _rate_at(rate, since), steps)

    return schedule


def _rate_at(rate: Schedule | ArrayLike, step: Array) -> ArrayLike:
    return rate(step) if callable(rate) else rate


def _start(model: Any) -> tuple[Array, Any]:
    """The count of steps before the first, and zeros for the moments of `model`."""
    leaves, structure = tree.flatten(model)
    step, zeros = _core.optimiser_start(leaves)
    return step, structure.unflatten(zeros)


def _updated(rule: Callable[..., Any], trees: list[Any], *settings: Any) -> list[Any]:
    structure = tree.structure(trees[0])
    results = rule(*(tree.leaves_like(structure, each) for each in trees), *settings)
    return [structure.unflatten(leaves) for leaves in results]


class SgdState(NamedTuple):
    """What `Sgd` carries from step to step."""

    step: Array
    velocity: Any


@dataclass(frozen=True)
class Sgd:
    """Stochastic gradient descent, with momentum. Weight decay is added to the gradient."""

    rate: Schedule | ArrayLike
    momentum: float = 0.0
    nesterov: bool = False
    weight_decay: float = 0.0

    def init(self, model: Any) -> SgdState:
        """The state before the first step."""
        return SgdState(*_start(model))

    def step(self, model: _Model, gradients: _Model, state: SgdState) -> tuple[_Model, SgdState]:
        """The model and the state after one step."""
        trees, rate = [model, gradients, state.velocity], _rate_at(self.rate, state.step)
        settings = (self.momentum, self.nesterov, self.weight_decay)
        model, velocity = _updated(_core.sgd, trees, state.step, rate, *settings)
        return model, SgdState(state.step + 1, velocity)


class AdamState(NamedTuple):
    """What `Adam` carries from step to step."""

    step: Array
    mean: Any
    mean_square: Any


@dataclass(frozen=True)
class Adam:
    """Adam, which is AdamW if it has a weight decay."""

    rate: Schedule | ArrayLike
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = 0.0

    def init(self, model: Any) -> AdamState:
        """The state before the first step."""
        return AdamState(*_start(model), _start(model)[1])

    def step(self, model: _Model, gradients: _Model, state: AdamState) -> tuple[_Model, AdamState]:
        """The model and the state after one step."""
        trees = [model, gradients, state.mean, state.mean_square]
        rate = _rate_at(self.rate, state.step)
        settings = (self.beta1, self.beta2, self.epsilon, self.weight_decay)
        model, mean, mean_square = _updated(_core.adam, trees, state.step, rate, *settings)
        return model, AdamState(state.step + 1, mean, mean_square)


def global_norm(gradients: Any) -> Array:
    """The Euclidean length of all the float arrays of a tree together."""
    return _core.global_norm(tree.leaves(gradients))


def clip_by_global_norm(gradients: _Model, limit: ArrayLike) -> _Model:
    """`gradients`, scaled down together if their `global_norm` is over `limit`."""
    leaves, structure = tree.flatten(gradients)
    return cast(_Model, structure.unflatten(_core.clip_by_global_norm(leaves, limit)))


def clip_by_value(gradients: _Model, limit: ArrayLike) -> _Model:
    """`gradients`, with each element brought within `limit` of 0."""
    leaves, structure = tree.flatten(gradients)
    return cast(_Model, structure.unflatten(_core.clip_by_value(leaves, limit)))
