"""Compilation and derivatives, with JAX's signatures."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar, overload

from . import _core, tree
from ._core import Array, Jit, Structure
from ._naming import argument_names, as_pair, call_naming
from ._parameters import Dimension, DynamicAxes, Names, Positions, roles

__all__ = [
    "Dimension", "grad", "hessian", "jacfwd", "jacobian", "jacrev", "jit", "jvp", "stop_gradient",
    "value_and_grad", "vjp",
]  # fmt: skip

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


@overload
def jit(
    fun: Callable[Parameters, Result],
    /,
    *,
    static_argnums: Positions = (),
    static_argnames: Names = (),
    donate_argnums: Positions = (),
    donate_argnames: Names = (),
    dynamic_axes: DynamicAxes | None = None,
) -> Jit[Parameters, Result]: ...


@overload
def jit(
    *,
    static_argnums: Positions = (),
    static_argnames: Names = (),
    donate_argnums: Positions = (),
    donate_argnames: Names = (),
    dynamic_axes: DynamicAxes | None = None,
) -> Callable[[Callable[Parameters, Result]], Jit[Parameters, Result]]: ...


def jit(
    fun: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: Positions = (),
    static_argnames: Names = (),
    donate_argnums: Positions = (),
    donate_argnames: Names = (),
    dynamic_axes: DynamicAxes | None = None,
) -> Any:
    """Compiles `fun` the first time that it is called with each structure, shapes and types.

    Arrays and Python numbers among the arguments are traced. A static argument is passed as it is,
    and compiles for each of its values. A donated one gives its memory to the results, and cannot
    be used again. Without `fun`, this gives a decorator.

    `dynamic_axes` maps an argument's position or name to `{axis: Dimension}`. That axis of each of
    its arrays may then have any extent of the dimension, and one compilation serves them all.
    """

    def decorate(fun: Callable[..., Any]) -> Any:
        if not callable(fun):
            raise TypeError(f"jit: {fun!r} is not a function")
        static, donated = (static_argnums, static_argnames), (donate_argnums, donate_argnames)
        jitted = Jit(fun, *roles(fun, static, donated, dynamic_axes or {}))
        return functools.update_wrapper(jitted, fun, updated=())

    return decorate if fun is None else decorate(fun)


class _Flat:
    """A function of trees as one from a list of arrays to another, which notes what it returned."""

    def __init__(
        self,
        fun: Callable[..., Any],
        inputs: Sequence[Any],
        has_aux: bool,
        positions: Sequence[int] = (),
    ) -> None:
        self.fun, self.has_aux = fun, has_aux
        self.positions = positions or range(len(inputs))
        self.leaves, self.inputs = tree.flatten(tuple(inputs))

    def __call__(self, leaves: list[Array]) -> list[Any]:
        result = self.fun(*self.inputs.unflatten(leaves))
        pair = result if self.has_aux else (result, None)
        value, aux = as_pair(pair, "with `has_aux`, the function", "(value, aux)")
        values, self.outputs = tree.flatten(value)
        self.aux_leaves, self.aux_structure = tree.flatten(aux)
        return values + [_core.stop_gradient(x) for x in self.aux_leaves if isinstance(x, Array)]

    def input_names(self) -> list[str]:
        return argument_names(zip(self.positions, self.inputs.unflatten(self.leaves), strict=True))

    def value(self, results: Sequence[Array]) -> Any:
        return self.outputs.unflatten(results[: self.outputs.num_leaves])

    def aux(self, results: Sequence[Array]) -> Any:
        arrays = iter(results[self.outputs.num_leaves :])
        leaves = (next(arrays) if isinstance(x, Array) else x for x in self.aux_leaves)
        return self.aux_structure.unflatten(leaves)


_LEAF: Structure = tree.structure(0)


def _of_chosen(
    fun: Callable[..., Any], argnums: Positions, has_aux: bool, args: Sequence[Any], kwargs: Any
) -> _Flat:
    """`fun` as a function of the arguments `argnums`, with the others as given."""
    positions = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-len(args) <= position < len(args) for position in positions):
        raise TypeError(f"argnums is {argnums}, but {len(args)} are passed by position")
    if len({position % len(args) for position in positions}) < len(positions):
        raise ValueError(f"argnums {argnums} names an argument twice")

    def of_chosen(*chosen: Any) -> Any:
        arguments = list(args)
        for position, argument in zip(positions, chosen, strict=True):
            arguments[position] = argument
        return fun(*arguments, **kwargs)

    return _Flat(of_chosen, [args[position] for position in positions], has_aux, positions)


def value_and_grad(
    fun: Callable[..., Any], argnums: Positions = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """As `grad`, giving `(value, gradient)`, or with `has_aux` `((value, aux), gradient)`."""

    @functools.wraps(fun, updated=())
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        def scalar(leaves: list[Array]) -> list[Any]:
            results = flat(leaves)
            if flat.outputs != _LEAF:
                raise TypeError(f"grad: the function must give one float, not {flat.outputs}")
            return results

        flat = _of_chosen(fun, argnums, has_aux, args, kwargs)
        results, slopes = call_naming(flat.input_names, _core.value_and_grad, scalar, flat.leaves)
        gradients = flat.inputs.unflatten(slopes)
        value = (results[0], flat.aux(results)) if has_aux else results[0]
        return value, gradients[0] if isinstance(argnums, int) else gradients

    return both


def grad(
    fun: Callable[..., Any], argnums: Positions = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The gradient of a function that gives one float, with respect to the arguments `argnums`.

    It is a tree like that argument, or a tuple of them. With `has_aux` the function gives
    `(value, aux)`, and the result is `(gradient, aux)`.
    """
    both = value_and_grad(fun, argnums, has_aux)

    @functools.wraps(fun, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, slopes = both(*args, **kwargs)
        return (slopes, value[1]) if has_aux else slopes

    return gradient


def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`fun(*primals)`, its derivative along `tangents`, and any aux: forward mode."""
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError("jvp: the primals and the tangents are tuples, with an item an argument")
    flat = _Flat(fun, primals, has_aux)
    seeds = tree.leaves_like(flat.inputs, tuple(tangents))
    results, slopes = call_naming(flat.input_names, _core.jvp, flat, flat.leaves, seeds)
    return flat.value(results), flat.value(slopes), *([flat.aux(results)] if has_aux else [])


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)`, its pullback, and any aux: reverse mode.

    The pullback takes a cotangent of the result to a tuple with one for each primal.
    """
    flat = _Flat(fun, primals, has_aux)
    results, flat_pullback = call_naming(flat.input_names, _core.vjp, flat, flat.leaves)
    unused = [_core.zeros(x.shape, x.dtype) for x in results[flat.outputs.num_leaves :]]

    def pullback(cotangent: Any) -> Any:
        seeds = tree.leaves_like(flat.outputs, cotangent) + unused
        return flat.inputs.unflatten(flat_pullback(seeds))

    return flat.value(results), pullback, *([flat.aux(results)] if has_aux else [])


def _jacobian(
    fun: Callable[..., Any], argnums: Positions, has_aux: bool, reverse: bool
) -> Callable[..., Any]:
    @functools.wraps(fun, updated=())
    def derivative(*args: Any, **kwargs: Any) -> Any:
        flat = _of_chosen(fun, argnums, has_aux, args, kwargs)
        results, blocks = call_naming(
            flat.input_names,
            _core.jacobian,
            flat,
            flat.leaves,
            lambda: flat.outputs.num_leaves,
            reverse,
        )
        trees = (flat.inputs.unflatten(block) for block in blocks)
        found = flat.outputs.unflatten(x[0] if isinstance(argnums, int) else x for x in trees)
        return (found, flat.aux(results)) if has_aux else found

    return derivative


def jacfwd(
    fun: Callable[..., Any], argnums: Positions = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The Jacobian with respect to the arguments `argnums`, in forward mode, for few inputs.

    It is a tree like the result, of trees like the arguments, whose arrays have the result's axes
    and then the argument's.
    """
    return _jacobian(fun, argnums, has_aux, reverse=False)


def jacrev(
    fun: Callable[..., Any], argnums: Positions = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """As `jacfwd`, in reverse mode, for few outputs."""
    return _jacobian(fun, argnums, has_aux, reverse=True)


jacobian = jacrev


def hessian(
    fun: Callable[..., Any], argnums: Positions = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The second derivatives: `jacfwd` of `jacrev`."""
    return jacfwd(jacrev(fun, argnums, has_aux), argnums, has_aux)


def stop_gradient(x: Any, /) -> Any:
    """The same tree, whose arrays derivatives treat as constants."""
    return tree.map(_core.stop_gradient, x)
