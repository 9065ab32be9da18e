"""Functions that say how they are differentiated, with JAX's signatures."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from . import _core, tree
from ._core import Array, Structure
from ._creation import zeros_like
from ._naming import as_pair, call_naming, leaf_names
from ._parameters import Positions

__all__ = ["checkpoint", "custom_jvp", "custom_vjp", "remat"]


def checkpoint(fun: Callable[..., Any], *, static_argnums: Positions = ()) -> Callable[..., Any]:
    """The same function, of which reverse mode stores only the inputs and computes the rest again.

    A long loop inside it, or one whose body calls it, is differentiated in chunks, so T trips take
    memory in proportion to the square root of T. Every argument is passed as it is, so JAX's
    `static_argnums` is accepted and ignored.
    """

    @functools.wraps(fun, updated=())
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        structures = list[Structure]()

        def flat() -> list[Any]:
            leaves, structure = tree.flatten(fun(*args, **kwargs))
            structures.append(structure)
            return leaves

        results = call_naming(lambda: leaf_names(structures[0]), _core.checkpoint, flat)
        return structures[0].unflatten(results)

    return checkpointed


remat = checkpoint


class _Custom:
    """A function with a rule, which takes the fixed arguments, the others, and the seeds."""

    _is_reverse = False

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, fun)
        self.fun, self.nondiff_argnums = fun, sorted(nondiff_argnums)
        self._rule: Callable[..., Any] | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs:
            bound = inspect.signature(self.fun).bind(*args, **kwargs)
            bound.apply_defaults()
            if bound.kwargs:
                raise TypeError(f"{type(self).__name__}: {list(bound.kwargs)} must go by position")
            args = bound.args
        fixed = [args[position] for position in self.nondiff_argnums]
        free = tuple(x for position, x in enumerate(args) if position not in self.nondiff_argnums)
        (leaves, inputs), outputs = tree.flatten(free), []

        def arguments(arrays: list[Array]) -> list[Any]:
            own = list(inputs.unflatten(arrays))
            for position, argument in zip(self.nondiff_argnums, fixed, strict=True):
                own.insert(position, argument)
            return own

        def flat(arrays: list[Array]) -> list[Any]:
            results, structure = tree.flatten(self.fun(*arguments(arrays)))
            outputs.append(structure)
            return results

        def rule(arrays: list[Array], seeds: list[Array]) -> list[Any]:
            if self._rule is None:
                raise TypeError(f"{self.fun.__name__} is differentiated, but has no rule yet")
            primals = inputs.unflatten(arrays)
            if not self._is_reverse:
                given = self._rule(*fixed, primals, inputs.unflatten(seeds))
                tangent = as_pair(given, "custom_jvp: the rule", "(result, tangent)")[1]
                return tree.leaves_like(outputs[0], tangent)
            found = self._rule(arguments(arrays), fixed, outputs[0].unflatten(seeds))
            if not isinstance(found, tuple | list) or len(found) != len(primals):
                raise TypeError(
                    f"custom_vjp: the backward rule must give a tuple of {len(primals)}"
                )
            pairs = zip(found, primals, strict=True)
            real = tuple(tree.map(zeros_like, primal) if x is None else x for x, primal in pairs)
            return tree.leaves_like(inputs, real)

        results = call_naming(
            lambda: leaf_names(outputs[0]), _core.custom, flat, rule, leaves, self._is_reverse
        )
        return outputs[0].unflatten(results)


class custom_jvp(_Custom):
    """A function whose derivatives, in both modes, come from the rule given to `defjvp`.

    Whatever is differentiated must be an argument, not captured. The arguments at `nondiff_argnums`
    are passed as they are, and go to the rule first.
    """

    def defjvp(self, jvp: Callable[..., Any]) -> Callable[..., Any]:
        """Sets the rule, `jvp(primals, tangents) -> (result, tangent)`, and gives it back."""
        self._rule = jvp
        return jvp


class custom_vjp(_Custom):
    """A function whose derivatives, in both modes, come from the rules given to `defvjp`.

    Whatever is differentiated must be an argument, not captured. The arguments at `nondiff_argnums`
    are passed as they are, and go to the backward rule first.
    """

    _is_reverse = True

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Sets the rules: `fwd(*args) -> (result, residuals)`, and `bwd(residuals, cotangent)`.

        That gives a tuple with a cotangent, or `None`, for each argument.
        """

        def rule(arguments: list[Any], fixed: list[Any], seeds: Any) -> Any:
            given = fwd(*arguments)
            _, residuals = as_pair(given, "custom_vjp: the forward rule", "(result, residuals)")
            return bwd(*fixed, residuals, seeds)

        self._rule = rule
