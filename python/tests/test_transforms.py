"""`jit`, derivatives and trees."""

import gc
import weakref
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pytest
import raddle as rd


class Pair(NamedTuple):
    first: Any
    second: Any


@dataclass(frozen=True)
class Scaled:
    weight: Any
    power: int = field(metadata={"static": True})


def test_trees_pass_through_jit() -> None:
    tree = {"b": [Pair(1.0, None), (np.float32(2), "name")], "a": OrderedDict(z=Scaled(3, 2))}
    result = rd.jit(lambda x: x)(tree)
    assert rd.tree_structure(result) == rd.tree_structure(tree)
    named = [(name, str(leaf)) for name, leaf in rd.tree.named_leaves(result)]
    assert named == [("a.z.weight", "3"), ("b.0.first", "1.0"), ("b.1.0", "2.0"), ("b.1.1", "name")]
    assert rd.tree_map(lambda x, y: x + y, Pair(1, [2]), Pair(3, [4])) == Pair(4, [6])
    with pytest.raises(ValueError, match="differ"):
        rd.tree_map(max, [1], (1,))


def test_what_compiles_again() -> None:
    traces = []

    @rd.jit(static_argnames="mode")
    def function(x: Any, mode: Any = None) -> Any:
        traces.append(mode)
        return x

    calls: list[tuple[bool, Any, Any]] = [
        (True, 1, 1),
        (False, 2, 1),
        (True, 2.0, 1),
        (True, 2, 1.0),
        (True, 2, True),
        (True, 2, (0.0,)),
        (True, 2, (-0.0,)),
        (True, 2, -1),
        (True, 2, -2),
        (True, Scaled(1.0, 2), None),
        (False, Scaled(5.0, 2), None),
        (True, Scaled(1.0, 3), None),
        (True, {"a": 1, "b": 2}, None),
        (False, {"b": 1, "a": 2}, None),
        (True, {"a": 1, "c": 2}, None),
    ]
    for is_new, x, mode in calls:
        traces.clear()
        function(x, mode)
        assert len(traces) == is_new, (x, mode)
    assert function(mode=3, x=4) == 4 and type(traces[-1]) is int
    with pytest.raises(TypeError, match="hashable"):
        function(1, [])


def test_a_traced_slice_bound_compiles_once() -> None:
    def tail(x: rd.Array, n: int) -> tuple[rd.Array, rd.Array]:
        n += 1
        return x[:n].mean(), x[n:] + rd.arange(x[n:].shape[0]) + rd.ones_like(x[n:])

    compiled = rd.jit(tail).compile(rd.arange(4.0), 0)
    assert [y.tolist() for y in compiled(rd.arange(4.0), 1)] == [0.5, [3, 5]]
    with pytest.raises(ValueError, match="compiled for"):
        compiled(rd.arange(5.0), 1)


def test_donation_reuses_memory_and_ends_the_array() -> None:
    step = rd.jit(lambda x, i: x.at[i].set(1.0), donate_argnums=0)
    x = rd.block_until_ready(rd.zeros(1000))
    address = np.asarray(x).ctypes.data
    y = step(x, 3)
    assert np.asarray(y).ctypes.data == address and y.sum() == 1
    with pytest.raises(ValueError, match="donated"):
        x + 1
    report = step.compile(y, 0).report
    assert report.copied_bytes < 100 and "test_transforms.py" in str(report)


def test_a_write_to_a_captured_array_shows_in_the_next_call() -> None:
    weights = rd.ones(3)
    tail = weights[1:]
    total = rd.jit(lambda scale: rd.sum(tail) * scale)
    compiled = total.compile(1.0)
    assert total(2.0) == 4
    for wanted in (6, 8):
        weights[2] += 1
        assert total(2.0) == wanted
    with pytest.raises(TypeError, match="captured"):
        compiled(2.0)


def test_an_exception_passes_through_and_an_escaped_value_is_refused() -> None:
    kept = []

    def broken(x: Any) -> Any:
        kept.append(x)
        raise KeyError("mine")

    for transform in (rd.jit, rd.grad, lambda f: rd.jit(rd.grad(f))):
        with pytest.raises(KeyError, match="mine"):
            transform(broken)(1.0)
        with pytest.raises(TypeError, match="outside"):
            kept[-1] + 1


def test_a_jitted_method_is_bound_and_a_cycle_is_collected() -> None:
    class Model:
        def __init__(self) -> None:
            self.twice = rd.jit(self.double_twice)

        def double_twice(self, x: Any) -> Any:
            return self.double(self.double(x))

        @rd.jit(static_argnums=0)
        def double(self, x: Any) -> Any:
            return 2 * x

    model = Model()
    assert model.twice(3) == 12
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("wrap", [rd.jit, lambda function: function])
def test_derivatives(wrap: Any) -> None:
    def loss(layer: Scaled, x: Any, *, shift: float = 0.0) -> tuple[Any, Any]:
        return rd.sum(layer.weight**layer.power * x) + shift, {"twice": 2 * x, "note": "text"}

    layer, x = Scaled(rd.asarray([1.0, 2.0]), 3), np.array([3.0, 4.0])
    (value, aux), slopes = wrap(rd.value_and_grad(loss, (0, 1), has_aux=True))(layer, x, shift=1.0)
    assert (value, aux["twice"].tolist(), aux["note"]) == (36, [6, 8], "text")
    assert (slopes[0].weight.tolist(), slopes[1].tolist()) == ([9, 48], [1, 8])
    assert wrap(rd.grad(rd.grad(lambda x: x**3)))(2.0) == 12
    assert wrap(lambda x: rd.jvp(rd.multiply, (x, 3.0), (1.0, 2.0)))(5.0) == (15, 13)

    def pulled(x: Any) -> Any:
        _, pullback, aux = rd.vjp(lambda x: ([x * x], rd.log(x * 0)), x, has_aux=True)
        return pullback([3.0]), aux

    assert wrap(pulled)(2.0) == ((12,), -np.inf)
    for function, argument in [(lambda x: x, 1), (lambda x: (x, x), 1.0), (rd.sin, x)]:
        with pytest.raises(TypeError, match="float"):
            wrap(rd.grad(function))(argument)


def test_an_object_that_could_change_unnoticed_is_refused() -> None:
    class Model:
        weight = 2.0

    with pytest.raises(TypeError, match="static_argnums"):
        rd.jit(lambda model, x: x * model.weight)(Model(), rd.ones(1))
    assert rd.jit(lambda function, x: function(x))(rd.sqrt, rd.full(1, 4.0)).tolist() == [2]


def test_equal_static_records_that_hold_other_types_compile_apart() -> None:
    class Pair(NamedTuple):
        factor: Any

    @dataclass(frozen=True)
    class Record:
        factor: Any

    scale = rd.jit(lambda x, settings: x * settings.factor, static_argnums=1)
    for kind in (Pair, Record):
        assert [scale(rd.arange(2), kind(k)).dtype for k in (1, 1.0)] == [rd.int64, rd.float64]


def test_attributes_that_are_not_fields_survive_a_transform() -> None:
    @dataclass
    class Scaled:
        weight: Any
        scale = 1.0

        def __post_init__(self) -> None:
            self.scale = 5.0

        def apply(self) -> Any:
            return self.weight * self.scale

    assert rd.jit(Scaled.apply)(Scaled(rd.ones(1))).tolist() == [5]
    with pytest.raises(TypeError, match="unnoticed"):
        rd.jit(lambda method: method())(Scaled(rd.ones(1)).apply)
