"""Which parameters of a jitted function are static, are donated, or have dynamic axes."""

import dataclasses
import inspect
import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import Parameter
from typing import Any, NamedTuple, TypeAlias


@dataclasses.dataclass(frozen=True)
class Dimension:
    """An extent from `min` to `max` that may change between calls without a new compilation.

    Give it to `jit` in `dynamic_axes`. Axes with equal dimensions must have one extent. Work is cut
    up for `max`, and memory follows the actual extent. Even where that is 1, it does not broadcast.
    """

    name: str
    _: dataclasses.KW_ONLY
    max: int
    min: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise TypeError(f"Dimension: the name is a string, not {self.name!r}")
        if not 0 <= operator.index(self.min) <= operator.index(self.max) <= 2**48:
            raise ValueError(f"{self} does not have 0 <= min <= max <= 2**48")


Positions: TypeAlias = int | Sequence[int]
Names: TypeAlias = str | Sequence[str]
DynamicAxes: TypeAlias = Mapping[Any, Mapping[int, Dimension]]


class _Chosen(NamedTuple):
    """Parameters by position and by name, so that they count however they are passed."""

    positions: list[int]
    names: list[str]

    def overlaps(self, other: "_Chosen") -> bool:
        return not {*self.positions, *self.names}.isdisjoint([*other.positions, *other.names])


def _items(given: Any, option: str, kind: str, is_item: Callable[[Any], bool]) -> list[Any]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    items = list(given) if is_several else [] if given is None else [given]
    if not all(map(is_item, items)):
        raise TypeError(f"jit: {option} takes {kind}, not {given!r}")
    return items


def _is_position(item: Any) -> bool:
    return hasattr(item, "__index__") and not isinstance(item, bool)


def _chosen(fun: Callable[..., Any], positions: Any, names: Any, options: Sequence[str]) -> _Chosen:
    """Checks what the two `options` give against the signature of `fun`, if it has one."""
    chosen = _Chosen(
        [*map(operator.index, _items(positions, options[0], "positions", _is_position))],
        _items(names, options[1], "names", lambda item: isinstance(item, str)),
    )
    if not any(chosen):
        return chosen
    try:
        signature = inspect.signature(fun)
    except ValueError:
        return chosen

    def of_kind(*kinds: object) -> list[str]:
        return [name for name, each in signature.parameters.items() if each.kind in kinds]

    ordered = of_kind(Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
    named = of_kind(Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    described = f"{getattr(fun, '__name__', 'the function')}({', '.join(signature.parameters)})"
    if not of_kind(Parameter.VAR_POSITIONAL):
        for position in chosen.positions:
            if not -len(ordered) <= position < len(ordered):
                problem = f"{described} takes {len(ordered)} by position"
                raise ValueError(f"jit: {options[0]} has {position}, but {problem}")
    for name in chosen.names:
        if name not in named and not of_kind(Parameter.VAR_KEYWORD):
            raise ValueError(f"jit: {options[1]} has {name!r}, which is no keyword of {described}")
    for position, name in enumerate(ordered):
        if name in named and (position in chosen.positions or name in chosen.names):
            chosen.positions.append(position)
            chosen.names.append(name)
    return chosen


def _declaration(fun: Callable[..., Any], argument: Any, axes: Any) -> tuple[_Chosen, list[Any]]:
    if not isinstance(axes, Mapping) or not all(
        _is_position(axis) and isinstance(each, Dimension) for axis, each in axes.items()
    ):
        raise TypeError(
            f"jit: dynamic_axes[{argument!r}] must be {{axis: Dimension}}, not {axes!r}"
        )
    position, name = (None, argument) if isinstance(argument, str) else (argument, None)
    chosen = _chosen(fun, position, name, ["dynamic_axes"] * 2)
    return chosen, [(axis, each.name, each.min, each.max) for axis, each in axes.items()]


def roles(
    fun: Callable[..., Any],
    static: tuple[Positions, Names],
    donated: tuple[Positions, Names],
    dynamic_axes: DynamicAxes,
) -> tuple[Any, Any, Any]:
    """The static parameters, the donated ones, and those with dynamic axes, as `Jit` takes them."""
    fixed = _chosen(fun, *static, ["static_argnums", "static_argnames"])
    given_away = _chosen(fun, *donated, ["donate_argnums", "donate_argnames"])
    if not isinstance(dynamic_axes, Mapping):
        raise TypeError("jit: dynamic_axes must be {position or name: {axis: Dimension}}")
    dynamic = [_declaration(fun, *entry) for entry in dynamic_axes.items()]
    shaped = [chosen for chosen, _ in dynamic]
    if any(map(fixed.overlaps, [given_away, *shaped])):
        raise ValueError("jit: a static argument cannot be donated or have dynamic axes")
    if any(first.overlaps(second) for first, second in itertools.combinations(shaped, 2)):
        raise ValueError("jit: dynamic_axes names an argument twice")
    return fixed, given_away, dynamic
