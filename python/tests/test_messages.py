"""What the transforms say about functions and arguments that do not fit them."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import raddle as rd

x, integers = rd.ones(3), rd.arange(3)
mixed = {"a": x, "n": [integers]}


def nothing(*_: Any) -> Any:
    return None


@pytest.mark.parametrize("rule", [lambda x: x, lambda x: (x, x, x), nothing])
def test_a_rule_must_give_a_pair(rule: Callable[[Any], Any]) -> None:
    forward, reverse = rd.custom_jvp(rd.sin), rd.custom_vjp(rd.sin)
    forward.defjvp(lambda _, tangents: rule(tangents[0]))
    reverse.defvjp(rule, lambda residual, seed: (residual * seed,))
    with pytest.raises(TypeError, match=r"must give a pair: \(result, tangent\)"):
        rd.jvp(forward, (x[:2],), (x[:2],))
    with pytest.raises(TypeError, match=r"forward rule must give a pair: \(result, residuals\)"):
        rd.grad(lambda x: reverse(x).sum())(x[:2])


@pytest.mark.parametrize(
    "call",
    [
        lambda: rd.fori_loop(0, 2, nothing, x),
        lambda: rd.while_loop(lambda x: x[0] < 2, nothing, x),
        lambda: rd.while_loop(nothing, lambda x: x, x),
        lambda: rd.scan(nothing, 0.0, x),
        lambda: rd.cond(x[0] > 0, nothing, lambda: x),
        lambda: rd.cond(x[0] > 0, lambda: x, nothing),
        lambda: rd.switch(integers[0], [lambda: x, nothing]),
    ],
)
def test_none_for_arrays_suggests_a_missing_return(call: Callable[[], Any]) -> None:
    with pytest.raises(TypeError, match="may have forgotten to return"):
        call()


def test_vmap_counts_the_entries_of_in_axes() -> None:
    with pytest.raises(ValueError, match="in_axes has 1 entry for 2 positional arguments"):
        rd.vmap(rd.add, (0,))(x, x)


def test_vmap_names_an_argument_that_lacks_the_axis() -> None:
    mapped = rd.vmap(lambda x, scale: x)
    with pytest.raises(np.exceptions.AxisError, match=r"argument 1 has rank 0.*it, give it `None`"):
        mapped(x, 1.0)
    with pytest.raises(np.exceptions.AxisError, match=r"`b` of argument 'scale'.*by position"):
        mapped(x, scale={"a": x, "b": 1.0})


def unmapped(fun: Callable[[Any], Any]) -> Any:
    return rd.vmap(fun, out_axes=None)(x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rd.grad(lambda d: d["a"].sum())(mixed), "grad: `n.0` of argument 0 is i64"),
        (lambda: rd.grad(lambda a, *_: a.sum(), (0, 2))(x, x, integers), "grad: argument 2 is"),
        (lambda: rd.jvp(lambda d: d, (mixed,), (mixed,)), "`n.0` of argument 0"),
        (lambda: rd.vjp(lambda a, _: a, x, mixed), "`n.0` of argument 1"),
        (lambda: rd.jacrev(lambda d: d["a"])(mixed), "`n.0` of argument 0"),
        (lambda: unmapped(lambda a: a), "vmap: the result differs"),
        (lambda: unmapped(lambda a: {"u": 1.0, "v": a}), "vmap: `v` of the result differs"),
        (lambda: rd.vmap(lambda _: unmapped(lambda a: (1.0, a)))(x), "vmap: `1` of the result"),
        (lambda: rd.scan(lambda c, i: (c, {"y": x[:i]}), 0, integers), "`y` of the body's output"),
        (lambda: rd.cond(x[0] > 0, lambda: x, lambda: x[:2]), "gives the result as"),
        (lambda: rd.cond(x[0] > 0, lambda: {"k": x}, lambda: {"k": x[:2]}), "`k` of the result"),
    ],
)
def test_an_error_names_a_leaf_by_its_path(call: Callable[[], Any], message: str) -> None:
    with pytest.raises((TypeError, ValueError), match=re.escape(message)):
        call()


def test_checkpoint_accepts_static_argnums() -> None:
    power = rd.checkpoint(lambda word, x: x ** len(word), static_argnums=(0,))
    assert rd.grad(power, 1)("ab", 3.0) == 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rd.numpy, "its names are in `raddle` itself"),
        (lambda: rd.loadtxt, "use NumPy's"),
        (lambda: rd.lax.cumsum, "see `raddle.cumsum`"),
        (lambda: rd.random.randn, "use `normal(key, shape)`"),
        (lambda: rd.random.normal(0, 1, (3,)), "must be one key, not int64[]; `key(seed)`"),
        (lambda: rd.sin(None), "None does not convert"),
        (lambda: rd.select(x > 0, x, x), "see `where`"),
        (lambda: rd.cond(True, x, x), "the branches are functions"),
        (lambda: rd.gradient(rd.sin), "use `grad`"),
        (lambda: rd.percentile(x, 101), "from 0 to 100"),
        (lambda: rd.vmap(rd.add)(x, x[:2]), "3 for argument 0 and 2 for argument 1"),
        (lambda: rd.jit(lambda x: f"{x[0]:.2f}")(x), "use `raddle.debug.print`"),
        (lambda: rd.jit(lambda i: np.ones(3)[i])(0), "index `raddle.asarray(table)`"),
        (lambda: rd.jit(lambda n: x.reshape(n, -1))(3), "in `static_argnums`"),
    ],
)
def test_a_habit_from_numpy_or_jax_is_told_its_remedy(
    call: Callable[[], Any], message: str
) -> None:
    with pytest.raises((AttributeError, TypeError, ValueError), match=re.escape(message)):
        call()
