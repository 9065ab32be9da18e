"""Compiled loops and branches, and batching, with JAX's signatures."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _core, tree
from ._core import Array, Structure
from ._manipulation import moveaxis, reshape
from ._naming import argument_names, as_pair, call_naming, leaf_names, reminder

__all__ = [
    "associative_scan", "cond", "fori_loop", "reduce", "scan", "switch", "vmap", "while_loop",
    "within",
]  # fmt: skip


def _leaves(expected: Structure, given: Any, problem: str) -> list[Any]:
    leaves, structure = tree.flatten(given)
    if structure != expected:
        raise TypeError(f"{problem} {expected}, but gives {structure}{reminder(given is None)}")
    return leaves


def fori_loop(
    lower: int | Array,
    upper: int | Array,
    body_fun: Callable[[Any, Any], Any],
    init_val: Any,
    *,
    unroll: int | bool | None = None,
) -> Any:
    """Takes `init_val` through `body_fun(i, carry)` for each `i` in `range(lower, upper)`.

    The body is traced once, and the ends may be traced values. It must give a carry of the
    structure, shapes and types that it takes, and may assign to it. Slices may start and stop at
    `i`, as in `x[i + 1 :]`. JAX's `unroll` is accepted and ignored.
    """
    structure = tree.structure(init_val)

    def trip(index: list[Array], carry: list[Array]) -> list[Any]:
        given = body_fun(index[0], structure.unflatten(carry))
        return _leaves(structure, given, "fori_loop: the body takes the carry as")

    return structure.unflatten(_core.fori_loop(lower, upper, trip, tree.named_leaves(init_val)))


def while_loop(
    cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any
) -> Any:
    """Takes `init_val` through `body_fun` for as long as `cond_fun` gives true for it.

    It has derivatives in both modes. Ctrl-C stops one that never ends.
    """
    structure = tree.structure(init_val)

    def holds(carry: list[Array]) -> list[Any]:
        given = cond_fun(structure.unflatten(carry))
        if given is None:
            raise TypeError(f"while_loop: the condition gives None{reminder(True)}")
        return [given]

    def trip(carry: list[Array]) -> list[Any]:
        given = body_fun(structure.unflatten(carry))
        return _leaves(structure, given, "while_loop: the body takes the carry as")

    return structure.unflatten(_core.while_loop(holds, trip, tree.named_leaves(init_val)))


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | Array | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """Takes `init` through `f(carry, x) -> (carry, y)` with each row `x` of the arrays of `xs`.

    Gives the last carry, and the `y`s stacked in the order of the rows, also with `reverse`.
    Without `xs`, `length` is the number of steps. JAX's `unroll` is accepted and ignored.
    """
    carried, scanned, stacked = tree.structure(init), tree.structure(xs), []

    def step(carry: list[Array], row: list[Array]) -> list[Any]:
        given = f(carried.unflatten(carry), scanned.unflatten(row))
        next_carry, y = as_pair(given, "scan: the function", "(carry, y)")
        outputs, structure = tree.flatten(y)
        stacked.append(structure)
        return _leaves(carried, next_carry, "scan: the function takes the carry as") + outputs

    def names() -> list[str]:
        return leaf_names(stacked[-1], "the body's output")

    start, rows = tree.named_leaves(init), tree.named_leaves(xs)
    last, stacks = call_naming(names, _core.scan, step, start, rows, length, reverse)
    return carried.unflatten(last), stacked[-1].unflatten(stacks)


def _branch(selector: Any, arms: Sequence[Callable[..., Any]], operands: Any, name: str) -> Any:
    if not all(map(callable, arms)):
        raise TypeError(f"{name}: the branches are functions; to choose among arrays, use `where`")
    (leaves, structure), results = tree.flatten(operands), list[Structure]()

    def flat(arm: Callable[..., Any], arrays: list[Array]) -> list[Any]:
        given = arm(*structure.unflatten(arrays))
        outputs, own = tree.flatten(given)
        results.append(own)
        if own != results[0]:
            ending = reminder(tree.structure(None) in results)
            raise TypeError(f"{name}: one branch gives {results[0]}, and another {own}{ending}")
        return outputs

    flat_arms = [functools.partial(flat, arm) for arm in arms]
    arrays = call_naming(
        lambda: leaf_names(results[0]), _core.branch, selector, flat_arms, leaves, name == "cond"
    )
    return results[0].unflatten(arrays)


def cond(
    pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any
) -> Any:
    """`true_fun(*operands)` if `pred` holds, and otherwise `false_fun(*operands)`.

    Both are traced, and must give the same structure, shapes and types. Only one runs, so the other
    raises nothing and adds nothing to a derivative, under `vmap` too.
    """
    return _branch(pred, [false_fun, true_fun], operands, "cond")


def switch(index: int | Array, branches: Sequence[Callable[..., Any]], *operands: Any) -> Any:
    """`branches[index](*operands)`, with the index clamped to the list. See `cond`."""
    if not branches:
        raise ValueError("switch: there are no branches")
    return _branch(index, branches, operands, "switch")


def _spread(axes: Any, over: Any, name: str) -> list[int | None]:
    """An axis for each leaf of `over`, from a tree of axes that may stop short of the leaves."""
    if axes is None or hasattr(axes, "__index__"):
        return [axes] * tree.structure(over).num_leaves
    if isinstance(axes, list) and type(over) is tuple:
        axes = tuple(axes)
    (own, structure), (children, actual) = tree.children(axes), tree.children(over)
    if structure != actual or own and own[0] is axes:
        raise ValueError(f"vmap: {name} has {axes!r} for {tree.structure(over)}")
    pairs = zip(own, children, strict=True)
    return [axis for entry, child in pairs for axis in _spread(entry, child, name)]


def _input_axes(in_axes: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[int | None]:
    """An axis for each leaf of the arguments, which the leaf is checked to have."""
    if isinstance(in_axes, tuple | list) and len(in_axes) != len(args):
        entries = "1 entry" if len(in_axes) == 1 else f"{len(in_axes)} entries"
        arguments = "argument" if len(args) == 1 else "arguments"
        raise ValueError(f"vmap: in_axes has {entries} for {len(args)} positional {arguments}")
    positional = _spread(in_axes, args, "in_axes")
    axes = positional + _spread(0, kwargs, "in_axes")
    first_with_extent = dict[int, int]()

    def name(position: int) -> str:
        return argument_names([*enumerate(args), *sorted(kwargs.items())])[position]

    for position, (leaf, axis) in enumerate(zip(tree.leaves((args, kwargs)), axes, strict=True)):
        if axis is None:
            continue
        if not -(rank := np.ndim(leaf)) <= axis < rank:
            first = "" if position < len(positional) else "pass it by position and "
            raise np.exceptions.AxisError(
                f"vmap: {name(position)} has rank {rank}, so no axis {axis}; "
                f"if all elements share it, {first}give it `None` in `in_axes`"
            )
        if isinstance(extent := np.shape(leaf)[axis], int):
            first_with_extent.setdefault(extent, position)
    if len(first_with_extent) > 1:
        extents = " and ".join(f"{n} for {name(at)}" for n, at in first_with_extent.items())
        raise ValueError(f"vmap: the mapped axes differ in extent: {extents}; see `in_axes`")
    return axes


def vmap(fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """Applies `fun` to each element along an axis of its arguments, and stacks the results.

    `in_axes` and `out_axes` are an axis, `None` for what all elements share, or a tree of those
    like the arguments or the result. Keyword arguments are mapped along axis 0. Each element takes
    its own branches and makes its own number of trips.
    """

    @functools.wraps(fun, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = tree.flatten((args, kwargs))
        axes = _input_axes(in_axes, args, kwargs)
        named = tree.named_leaves(args) + tree.named_leaves(kwargs)
        chosen = [position for position, axis in enumerate(axes) if axis is not None]
        results, result_axes = [], []

        def element(arrays: list[Array]) -> list[Any]:
            own = dict(zip(chosen, arrays, strict=True))
            positional, keywords = structure.unflatten(own.get(*pair) for pair in enumerate(leaves))
            given = fun(*positional, **keywords)
            results.append(tree.structure(given))
            result_axes.extend(_spread(out_axes, given, "out_axes"))
            return tree.leaves(given)

        if not chosen:
            raise ValueError("vmap: no argument has an axis to map over")
        inputs, along = [named[x] for x in chosen], [axes[x] for x in chosen]
        stacks = call_naming(
            lambda: leaf_names(results[0]), _core.vmap, element, inputs, along, result_axes
        )
        return results[0].unflatten(stacks)

    return mapped


def _operator(fn: Callable[[Any, Any], Any], structure: Structure, name: str) -> Callable[..., Any]:
    def flat(first: list[Array], second: list[Array]) -> list[Any]:
        given = fn(structure.unflatten(first), structure.unflatten(second))
        return _leaves(structure, given, f"{name}: the operator takes")

    return flat


def reduce(
    operands: Any,
    init_values: Any,
    computation: Callable[[Any, Any], Any],
    dimensions: int | Sequence[int] = 0,
) -> Any:
    """Combines `init_values` and the slices of `operands` along `dimensions`, in order.

    `computation` takes two slices, and must be associative. It need not be commutative. Several
    dimensions count as one, in row-major order.
    """
    structure = tree.structure(operands)
    axes = [dimensions] if isinstance(dimensions, int) else list(dimensions)

    def flattened(x: Any) -> Any:
        front = moveaxis(x, axes, list(range(len(axes))))
        count = functools.reduce(lambda product, x: product * x, front.shape[: len(axes)], 1)
        return reshape(front, (count, *front.shape[len(axes) :]))

    tree.leaves_like(structure, init_values)
    start, rows = tree.named_leaves(init_values), tree.named_leaves(tree.map(flattened, operands))
    return structure.unflatten(
        _core.reduce(_operator(computation, structure, "reduce"), start, rows, 0)
    )


def associative_scan(
    fn: Callable[[Any, Any], Any], elems: Any, reverse: bool = False, axis: int = 0
) -> Any:
    """Each slice of `elems` along `axis` combined with all before it, or all after it if `reverse`.

    `fn` takes what has been combined so far and what comes next, and must be associative.
    """
    structure = tree.structure(elems)
    operator = _operator(fn, structure, "associative_scan")
    return structure.unflatten(
        _core.associative_scan(operator, tree.named_leaves(elems), axis, reverse)
    )


def within(n: int | Array, lower: int | Array, upper: int | Array, /) -> Any:
    """The integer `n`, with the promise that `lower <= n <= upper`, which every call checks.

    Indices and slices made from it then need no checks or clamps of their own.
    """
    return _core.within(n, lower, upper)
