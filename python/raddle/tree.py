"""Trees: nested tuples, lists, dicts, named tuples, dataclasses and None, around leaves.

A dict's entries are taken in the order of their keys. A dataclass field declared with
`field(metadata={"static": True})` belongs to the structure, so `jit` compiles for each of its values.
"""

import functools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

from . import _core
from ._core import Structure

__all__ = [
    "Structure", "flatten", "leaves", "map", "named_leaves", "reduce", "register_node", "structure",
    "unflatten",
]  # fmt: skip

_Node = TypeVar("_Node")
_IsLeaf: TypeAlias = Callable[[Any], bool] | None
_REGISTERED: dict[type, tuple[Callable[..., Any], Callable[..., Any]]] = {}


def register_node(
    kind: type[_Node],
    flatten: Callable[[_Node], tuple[Iterable[Any], Hashable]],
    unflatten: Callable[[Any, tuple[Any, ...]], _Node],
) -> None:
    """Makes `kind` a container: `flatten` gives `(children, rest)`, for `unflatten(rest, children)`."""
    _REGISTERED[kind] = flatten, unflatten


def _split(node: Any) -> tuple[tuple[type, tuple[Any, ...], Any], tuple[Any, ...]] | None:
    """A container's type, its children's names and the rest of it, and then its children."""
    kind = type(node)
    if kind in _REGISTERED:
        children, rest = _REGISTERED[kind][0](node)
        return (kind, (), rest), tuple(children)
    if hasattr(kind, "__dataclass_fields__"):
        from dataclasses import fields

        names = tuple(x.name for x in fields(kind) if not x.metadata.get("static"))
        fixed = tuple((x.name, getattr(node, x.name)) for x in fields(kind) if x.name not in names)
        # Attributes set in `__post_init__` or later are children too, or they would be lost.
        names += tuple(
            sorted(getattr(node, "__dict__", {}).keys() - kind.__dataclass_fields__.keys())
        )
        return (kind, names, fixed), tuple(getattr(node, name) for name in names)
    if isinstance(node, tuple) and hasattr(kind, "_fields"):
        return (kind, kind._fields, None), tuple(node)
    if kind is OrderedDict or kind is defaultdict:
        keys = tuple(node if kind is OrderedDict else sorted(node))
        return (kind, keys, getattr(node, "default_factory", None)), tuple(node[x] for x in keys)
    return None


def _join(recipe: tuple[Any, tuple[Any, ...], Any], children: tuple[Any, ...]) -> Any:
    kind, names, rest = recipe
    if kind in _REGISTERED:
        return _REGISTERED[kind][1](rest, children)
    if issubclass(kind, tuple):
        return tuple.__new__(kind, children)
    entries = zip(names, children, strict=True)
    if kind is OrderedDict or kind is defaultdict:
        return OrderedDict(entries) if kind is OrderedDict else defaultdict(rest, entries)
    # The constructor is passed over, as it may take other arguments than the fields.
    node = object.__new__(kind)
    for name, value in (*entries, *rest):
        object.__setattr__(node, name, value)
    return node


def flatten(tree: Any, is_leaf: _IsLeaf = None) -> tuple[list[Any], Structure]:
    """The leaves of `tree`, and its structure."""
    return _core.flatten(tree, is_leaf)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """The tree that has this structure and these leaves."""
    return structure.unflatten(leaves)


def leaves(tree: Any, is_leaf: _IsLeaf = None) -> list[Any]:
    """The leaves of `tree`, in order."""
    return flatten(tree, is_leaf)[0]


def structure(tree: Any, is_leaf: _IsLeaf = None) -> Structure:
    """The containers of `tree`, without its leaves."""
    return flatten(tree, is_leaf)[1]


def leaves_like(expected: Structure, tree: Any, is_leaf: _IsLeaf = None) -> list[Any]:
    """The leaves of a tree that must have the `expected` structure."""
    found, actual = flatten(tree, is_leaf)
    if actual != expected:
        raise ValueError(f"the trees differ: one is {expected}, and the other {actual}")
    return found


def children(node: Any) -> tuple[list[Any], Structure]:
    """`flatten`, to a depth of one."""
    return flatten(node, lambda child: child is not node)


def _up_to(prefix: Any, expected: Structure, tree: Any, is_leaf: _IsLeaf) -> list[Any]:
    """What `tree` has in place of each leaf of `prefix`, whose structure is `expected`."""
    found, actual = flatten(tree, is_leaf)
    if actual == expected:
        return found
    if expected == structure(0):
        return [tree]
    (own, outline), (others, other_outline) = children(prefix), children(tree)
    if outline != other_outline:
        return leaves_like(expected, tree, is_leaf)
    pairs = zip(own, others, strict=True)
    return [x for one, other in pairs for x in _up_to(one, structure(one, is_leaf), other, is_leaf)]


def map(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: _IsLeaf = None) -> Any:
    """The tree of `f` at each leaf of `tree`, and at what each of `rest` has in the same place."""
    first, shared = flatten(tree, is_leaf)
    others = (_up_to(tree, shared, other, is_leaf) for other in rest)
    return shared.unflatten(f(*each) for each in zip(first, *others, strict=True))


def reduce(function: Callable[[Any, Any], Any], tree: Any, *initializer: Any) -> Any:
    """`functools.reduce` over the leaves of `tree`."""
    return functools.reduce(function, leaves(tree), *initializer)


def _named(node: Any, path: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    children: Iterable[tuple[Any, Any]]
    if type(node) is dict:
        children = ((key, node[key]) for key in sorted(node))
    elif node is None or type(node) in (tuple, list):
        children = enumerate(node or ())
    elif parts := _split(node):
        children = zip(parts[0][1] or range(len(parts[1])), parts[1], strict=True)
    else:
        yield ".".join(str(name) for name in path), node
        return
    for name, child in children:
        yield from _named(child, (*path, name))


def named_leaves(tree: Any) -> list[tuple[str, Any]]:
    """The leaves in order, with their paths, such as "blocks.0.weight"."""
    return list(_named(tree, ()))
