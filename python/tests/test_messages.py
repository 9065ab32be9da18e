"""What operations and transforms say about arguments and functions that do not fit them."""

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


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        ("x.reshape(-1)[0] = 1", TypeError, "through a reshaped"),
        ("y = x.T; y += 1", TypeError, "through a reshaped"),
        ("y = x.T.reshape(-1); x[0] = 1; y + 1", TypeError, "may or may not"),
        ("rd.jit(lambda y: y.__setitem__(0, 1))(x)", TypeError, "argument or a captured"),
        ("rd.jit(lambda: x[0].__iadd__(1))()", TypeError, "argument or a captured"),
        ("rd.grad(lambda y: y.__imul__(2))(rd.ones(()))", TypeError, "argument or a captured"),
        ("x += 0.5", TypeError, "cannot be stored"),
        ("x[0] += x", ValueError, "cannot replace"),
        ("x + x.T", ValueError, r"\[2, 3\]"),
        ("x + 'text'", TypeError, "unsupported operand"),
        ("x[2]", IndexError, "2"),
        ("x[[True]]", IndexError, "mask"),
        ("x[0.5]", IndexError, "use integers"),
        ("x[2**70]", IndexError, "out of range"),
        ("x.sum(2)", np.exceptions.AxisError, "no axis 2"),
        ("x.astype(rd.uint8) + 300", OverflowError, "300"),
        ("rd.zeros(2**46).tolist()", MemoryError, "bytes"),
        ("rd.zeros(-1)", ValueError, "-1"),
        ("bool(x)", ValueError, "`any` or `all`"),
        ("rd.asarray(['a'])", TypeError, "cannot hold"),
        ("rd.asarray(np.ones(2), copy=False)", ValueError, "copied"),
        ("rd.ones(2, device='gpu')", ValueError, "device"),
        ("rd.jit(lambda y: y if y[0, 0] else -y)(x)", TypeError, "raddle.where"),
        ("rd.jit(lambda y: np.asarray(y))(x)", TypeError, "no value yet"),
        ("hash(x)", TypeError, "unhashable"),
        ("rd.max(np.array([1, 2], 'u1'), initial=-1)", OverflowError, "does not fit"),
        ("rd.insert([1, 2], [0.5], 9)", TypeError, "takes integers"),
        ("rd.geomspace(0, 1)", ValueError, "cannot be 0"),
        ("rd.gradient([1, 2, 4, 8], [0, 1])", ValueError, "a coordinate for each"),
        ("rd.sum([1, 2], where=np.ones((3, 2), bool))", ValueError, "does not broadcast"),
        ("rd.max([1], initial=0, where=[True, True])", ValueError, "does not broadcast"),
        ("rd.histogram([1, 2], weights=[1])", ValueError, "the weights"),
        ("rd.average(np.ones((2, 2)), weights=[[1, 2]])", ValueError, "the weights"),
        ("rd.average(np.ones((2, 2)), 0, [1])", ValueError, "the weights"),
        ("rd.digitize([1], [0, 2, 1])", ValueError, "ascend or descend"),
        ("rd.vectorize(rd.add, signature='(n),(n)->(n)')([1], [1, 2])", ValueError, "one name"),
    ],
)
def test_refusals(text: str, kind: type[Exception], words: str) -> None:
    with pytest.raises(kind, match=words):
        exec(text, {"np": np, "rd": rd, "x": rd.arange(6).reshape(2, 3) + 0})


@pytest.mark.parametrize("wrap", [rd.jit, lambda function: function])
def test_an_error_at_run_time_names_the_line(wrap: Callable[..., Any]) -> None:
    def pick(x: rd.Array, i: rd.Array) -> rd.Array:
        return rd.take(x, i)

    line = pick.__code__.co_firstlineno + 1
    with pytest.raises(IndexError, match=rf"7.*test_messages.py:{line}\)"):
        np.asarray(wrap(pick)(rd.ones(3), rd.asarray([7])))
