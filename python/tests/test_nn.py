"""Activations, layers, losses and optimisers."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import raddle as rd
from numpy.testing import assert_allclose
from reference import assert_same


def test_activations() -> None:
    x, nn = np.array([[-7.0, -0.5, 0.25, 8.0]]), rd.nn
    assert_same(nn.relu6(x), x.clip(0, 6))
    assert_same(nn.celu(x, 2), np.where(x > 0, x, 2 * np.expm1(x / 2)))
    assert_same(nn.log_sigmoid(x), -np.logaddexp(0, -x))
    assert_same(nn.mish(x), x * np.tanh(np.logaddexp(0, x)))
    assert_same((nn.soft_sign(x), nn.hard_tanh(x)), (x / (1 + abs(x)), x.clip(-1, 1)))
    assert_same(nn.glu(x), x[:, :2] / (1 + np.exp(-x[:, 2:])))
    assert_same(nn.standardize(x, epsilon=0), (x - x.mean()) / x.std())
    assert_same(nn.one_hot([1, 0, 1], 2, axis=0), np.array([[0.0, 1, 0], [1, 0, 1]]))
    grid = np.linspace(-9, 9, 4001)
    moments = np.asarray(nn.selu(grid)) ** [[1], [2]] @ np.exp(-(grid**2) / 2)
    assert_allclose(moments * (grid[1] - grid[0]) / math.sqrt(2 * math.pi), [0, 1], atol=1e-5)
    assert_same(nn.softmax(x.reshape(2, 1, 2), (0, 2)), nn.softmax(x).reshape(2, 1, 2))
    keep = np.array([[True, False, True, False], [False] * 4])
    weights = np.exp(x) * keep / np.exp(x[0, ::2]).sum()
    assert_same(nn.softmax(np.vstack([x, x]), where=keep), weights)
    slopes = rd.grad(lambda x: nn.softmax(x, where=keep)[:, 0].sum())(np.vstack([x, x]))
    assert_same(slopes[1], np.zeros(4))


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
