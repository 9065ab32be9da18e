"""`jit`, derivatives and trees."""

import gc
import os
import re
import weakref
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
import raddle as rd
from numpy.testing import assert_allclose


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


def test_threads_share_a_function() -> None:
    total = rd.jit(lambda x, n: rd.sum(x * n))
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: float(total(rd.ones(100_000 + n % 3), n)), range(60))
    assert list(results) == [n * (100_000 + n % 3) for n in range(60)]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_computes() -> None:
    total, x = rd.jit(lambda x: rd.sum(rd.exp(x))), rd.zeros(2_000_000)
    assert total(x) == 2_000_000
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if total(x) + rd.sum(x + 1) == 4_000_000 else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_random_numbers() -> None:
    first, second = rd.random.split(rd.random.key(0))
    normal = rd.random.normal(first, 10_000)
    assert rd.array_equal(normal, rd.jit(lambda key: rd.random.normal(key, 10_000))(first))
    assert_allclose([normal.mean(), normal.std()], [0, 1], atol=0.05)
    assert_allclose(rd.random.uniform(second, 10_000, rd.float32, 2, 4).mean(), 3, atol=0.05)
    assert_allclose(rd.random.bernoulli(rd.random.fold_in(first, 1), 0.2, 9999).mean(), 0.2, 0.1)
    assert rd.unique(rd.random.randint(first, 100, 3, 6)).tolist() == [3, 4, 5]
    assert rd.random.categorical(first, [[0.0, 99], [99, 0], [0, 0]], axis=0).tolist() == [1, 0]
    assert sorted(rd.random.permutation(first, [7, 8, 9]).tolist()) == [7, 8, 9]


def test_layers_and_losses() -> None:
    nn, key = rd.nn, rd.random.key(0)
    x = np.asarray(rd.random.normal(key, (2, 4, 6), rd.float32))
    scores = np.exp(x) / np.exp(x).sum(-1, keepdims=True)
    standard = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
    norm, running = nn.BatchNorm.init(4)
    conv, table = nn.Conv.init(key, 4, 3, [3], padding=[1]), nn.Embedding.init(key, 5, 2)
    for got, want in [
        (nn.relu(x), np.maximum(x, 0)),
        (nn.leaky_relu(x, 0.5), np.maximum(x, x / 2)),
        (nn.elu(x), np.where(x > 0, x, np.expm1(x))),
        (nn.silu(x), x * nn.sigmoid(x)),
        (nn.softplus(x), np.logaddexp(x, 0)),
        (nn.gelu(x, approximate=False), x * (1 + rd.erf(x / 2**0.5)) / 2),
        (nn.softmax(x), scores),
        (nn.log_softmax(x), np.log(scores)),
        (nn.dropout(key, x, 0.0), x),
        (nn.one_hot([1], 3), [[0, 1, 0]]),
        (nn.attention(x, x, x, is_causal=True)[:, 0], x[:, 0]),
        (nn.max_pool(x, [2]), x.reshape(2, 4, 3, 2).max(-1)),
        (nn.avg_pool(x, [2]), x.reshape(2, 4, 3, 2).mean(-1)),
        (nn.cross_entropy(x, np.zeros((2, 4), int)), -np.log(scores[..., 0]).mean()),
        (nn.binary_cross_entropy(x, x * 0), np.logaddexp(x, 0).mean()),
        (nn.huber(x, x * 0, 99.0), nn.mse(x, x * 0) / 2),
        (nn.LayerNorm.init(6)(x), standard),
        (nn.GroupNorm.init(4, 4)(x), standard),
        (nn.RmsNorm.init(6)(standard), standard),
        (norm(x, running), x),
        (norm.train(x, running)[1].mean, x.mean((0, 2)) / 10),
        (rd.jit(lambda layer: layer(x))(conv), rd.conv(x, conv.weight, padding=1)),
        (table([4]), table.weight[4:]),
    ]:
        assert_allclose(np.asarray(got), np.asarray(want), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("suffix", ["npz", "safetensors"])
def test_training_and_checkpoints(suffix: str, tmp_path: Path) -> None:
    rate = rd.optim.warmup(rd.optim.cosine_schedule(0.2, 0.0, 200), 5)
    optimizer: Any = rd.optim.Adam(rate) if suffix == "npz" else rd.optim.Sgd(rate, momentum=0.5)
    x = rd.random.normal(rd.random.key(0), (64, 3), rd.float32)

    def loss(model: rd.nn.Linear) -> rd.Array:
        return rd.nn.mse(model(x), 2 * x[:, :1] + 1)

    @rd.jit(donate_argnums=(0, 1))
    def step(model: rd.nn.Linear, state: Any) -> Any:
        return optimizer.step(model, rd.optim.clip_by_global_norm(rd.grad(loss)(model), 5), state)

    model = rd.nn.Linear.init(rd.random.key(1), 3, 1)
    state = optimizer.init(model)
    for _ in range(200):
        model, state = step(model, state)
    path = tmp_path / f"checkpoint.{suffix}"
    rd.save(path, {"model": model, "state": state})
    restored = rd.load(path, like={"model": model, "state": state})
    assert loss(restored["model"]) < 1e-4 and rd.load(path)["state.step"] == 200
    with pytest.raises(OSError, match="model.bias"):
        rd.load(path, like={"model": {"bias": rd.zeros(9)}})
    rd.save(tmp_path / "x.npy", x)
    assert rd.array_equal(np.load(tmp_path / "x.npy"), rd.load(tmp_path / "x.npy"))


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/from-numpy-and-jax.md",
        "docs/interop.md",
        "docs/devices.md",
        "docs/walkthrough.md",
    ],
)
def test_the_examples_in_the_docs_run(page: str) -> None:
    examples = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[2] / page).read_text(), re.DOTALL
    )
    assert examples
    for example in examples:
        exec(example, {"__name__": "__main__"})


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
