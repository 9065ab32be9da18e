"""What messages call the leaves of trees, and say about the results of functions."""

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from . import tree
from ._core import Structure

_Result = TypeVar("_Result")
_BY_POSITION = re.compile(
    r"`(\d+)`(?: of the result| of the body's output|(?= is \w+, and only floats))"
)


def leaf_names(structure: Structure, whole: str = "the result") -> list[str]:
    """A name for each leaf of a tree called `whole`."""
    named = tree.named_leaves(structure.unflatten(range(structure.num_leaves)))
    return [f"`{path}` of {whole}" if path else whole for path, _ in named]


def argument_names(arguments: Iterable[tuple[int | str, Any]]) -> list[str]:
    """A name for each leaf of the arguments, which come with their positions or keywords."""
    return [
        name for key, x in arguments for name in leaf_names(tree.structure(x), f"argument {key!r}")
    ]


def exported_names(
    function: Callable[..., Any], keywords: list[str], trees: list[Any], marker: object
) -> tuple[list[str], list[str]]:
    """The path of each `marker` in the arguments, and in the result, which is the last of `trees`."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    known = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    *arguments, result = trees
    positions = range(len(arguments) - len(keywords))
    names = [known[x] if x < len(known) else str(x) for x in positions] + keywords

    def paths(root: Any) -> list[str]:
        return [path for path, leaf in tree.named_leaves(root) if leaf is marker]

    pairs = zip(names, arguments, strict=True)
    return [path for name, x in pairs for path in paths({name: x})], paths(result)


def reminder(is_none: bool) -> str:
    """The end of a message about a function's result."""
    return "; it may have forgotten to return" if is_none else ""


def as_pair(given: Any, giver: str, parts: str) -> Sequence[Any]:
    """What a function gave, which must be a pair. An array could be unpacked too, but is none."""
    if not (isinstance(given, tuple | list) and len(given) == 2):
        raise TypeError(f"{giver} must give a pair: {parts}{reminder(given is None)}")
    return given


def call_naming(
    names: Callable[[], list[str]], transform: Callable[..., _Result], *args: Any
) -> _Result:
    """Calls a transform of flat lists, and puts a name where its error has a leaf's position."""
    try:
        return transform(*args)
    except (TypeError, ValueError) as error:
        # A longer traceback comes from the traced function, and is about other leaves.
        is_own = error.__traceback__ and not error.__traceback__.tb_next
        if is_own and (found := _BY_POSITION.search(str(error))):
            error.args = (str(error).replace(found[0], names()[int(found[1])], 1),)
        raise
