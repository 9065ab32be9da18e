"""Every function against NumPy's, on random shapes and types, with and without `jit`."""

from typing import Any

import numpy as np
import pytest
import raddle as rd
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from reference import (
    ALL,
    BITS,
    FLOATS,
    INEXACT,
    NUMBERS,
    REAL,
    SEEDS,
    assert_same,
    check,
    rows,
    sample,
)

OF_ONE = rows(
    (INEXACT, "acos acosh angle asin asinh atan atanh cos cosh exp expm1 log log10 log1p log2"),
    (INEXACT, "reciprocal sin sinh sqrt tan tanh"),
    (NUMBERS, "abs conj imag negative positive real round sign square"),
    (REAL, "ceil floor signbit trunc"),
    (ALL, "copy isfinite isinf isnan logical_not ones_like ravel zeros_like"),
    (BITS, "bitwise_invert"),
)
OF_TWO = rows(
    (NUMBERS, "add divide multiply subtract"),
    (ALL, "equal isclose logical_and logical_or logical_xor not_equal"),
    (REAL, "floor_divide greater greater_equal less less_equal maximum minimum remainder"),
    (FLOATS, "atan2 copysign hypot logaddexp nextafter pow"),
    (BITS, "bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor"),
)
REDUCTIONS = rows(
    (ALL, "all any count_nonzero mean sum"),
    (NUMBERS, "prod"),
    (REAL, "argmax argmin max min std var"),
)
# In these, `x` and `y` have one shape of two to four axes, and `a` is one of the axes.
EXPRESSIONS = rows(
    (
        ALL,
        """
        xp.array_equal(x, y), xp.allclose(x, x)
        xp.astype(x, xp.complex128), x.astype(bool)
        xp.broadcast_arrays(x[:1], y[..., :1]), xp.broadcast_to(x, (2, *x.shape))
        xp.concat([x, y], axis=a), xp.concatenate([x, y], axis=None)
        xp.diag(x.ravel()[:3], -1), xp.diagonal(x, 1), x.diagonal(-1, -1, 0)
        xp.expand_dims(x, a), xp.squeeze(x[:1], 0), x[:1].squeeze()
        xp.flip(x, a), xp.flip(x), xp.full_like(x, 1)
        xp.hstack([x, y]), xp.vstack([x, y]), xp.stack([x, y], axis=a)
        xp.matrix_transpose(x), x.T, x.mT, xp.swapaxes(x, a, 0), xp.transpose(x)
        xp.meshgrid(x.ravel()[:3], y.ravel()), xp.meshgrid(x.ravel(), y.ravel(), indexing="ij")
        xp.moveaxis(x, a, -1), xp.moveaxis(x, (0, -1), (1, 0))
        xp.nonzero(x), x[x != y]
        xp.pad(x, (1, 2)), xp.pad(x, 1, "edge"), xp.pad(x, 2, "wrap")
        xp.permute_dims(x, (*range(1, x.ndim), 0)), xp.reshape(x, (-1, x.shape[0])), x.flatten()
        xp.repeat(x, 2, axis=a), xp.repeat(x, 2), xp.tile(x, (2, 1))
        xp.roll(x, 2), xp.roll(x, -1, axis=a), xp.roll(x, (1, 2), axis=(0, a))
        xp.split(x, [1, 2], a), xp.split(x, x.shape[0]), xp.unstack(x, axis=a)
        xp.take(x, xp.asarray([0, -1]), axis=a), xp.take(x, [[0], [-1]])
        xp.tril(x, k=1), xp.triu(x, k=-1), xp.where(x == y, x, y[0])
        x[0], x[-1, ::-1], x[..., None, 1::2], x[[0, -1], ..., [0, 0]], x[:, []]
        """,
    ),
    (
        NUMBERS,
        """
        xp.cumulative_sum(x, axis=a, include_initial=True), xp.cumsum(x), x.cumsum(a)
        xp.cumulative_prod(x, axis=a), xp.cumprod(x, a), xp.sum(x, dtype=xp.complex128)
        xp.diff(x, axis=a), xp.diff(x, n=2, axis=a, prepend=y, append=x)
        xp.einsum("i...,i...->...", x, y), xp.vecdot(x, y), xp.outer(x, y), xp.trace(x)
        x @ y.mT, xp.matmul(x.mT, y), xp.dot(x, y.mT), xp.tensordot(x, y, axes=([a], [a]))
        2 + x, 3 - x, x * 1.5, 1 / x, x**2, -x, +x, abs(x), x == 1
        """,
    ),
    (
        REAL,
        """
        xp.argsort(x, axis=a, stable=True), xp.sort(x, axis=a), xp.sort(x, axis=None)
        xp.clip(x, 1, 2), xp.clip(x, max=y), xp.clip(x, 0, None)
        xp.interp(x, xp.asarray([-1.0, 0.5, 2.0]), xp.asarray([3.0, 1.0, 2.0]), 9.0)
        xp.isin(x, y[0]), xp.isin(x, y[0], invert=True)
        xp.searchsorted(xp.sort(x.ravel()), y), xp.sort(y.ravel()).searchsorted(x, "right")
        xp.take_along_axis(x, xp.argsort(y, axis=a, stable=True), axis=a)
        xp.unique_all(x), xp.unique_counts(x), xp.unique_inverse(x), xp.unique(x)
        x // 2, 7 % x, divmod(x, y), x < y, 1 >= x, x.var(ddof=-1)
        """,
    ),
)


@pytest.mark.parametrize(("name", "dtypes"), OF_ONE)
@given(st.data(), SEEDS, arrays.array_shapes(min_dims=0, min_side=0, max_side=9), st.booleans())
def test_functions_of_one(
    name: str, dtypes: list[str], data: Any, seed: int, shape: Any, jitted: bool
) -> None:
    x = sample(seed, shape, data.draw(st.sampled_from(dtypes)))
    check(lambda xp, x: getattr(xp, name)(x), [x], jitted)


@pytest.mark.parametrize(("name", "dtypes"), OF_TWO)
@given(
    st.data(), SEEDS, arrays.mutually_broadcastable_shapes(num_shapes=2, max_side=9), st.booleans()
)
def test_functions_of_two(
    name: str, dtypes: list[str], data: Any, seed: int, shapes: Any, jitted: bool
) -> None:
    operands = [
        sample(seed + place, shape, data.draw(st.sampled_from(dtypes)))
        for place, shape in enumerate(shapes.input_shapes)
    ]
    check(lambda xp, x, y: getattr(xp, name)(x, y), operands, jitted)


@pytest.mark.parametrize(("name", "dtypes"), REDUCTIONS)
@given(st.data(), SEEDS, arrays.array_shapes(max_dims=3, max_side=3), st.booleans(), st.booleans())
def test_reductions(
    name: str, dtypes: list[str], data: Any, seed: int, shape: Any, keep: bool, jitted: bool
) -> None:
    x = sample(seed, shape, data.draw(st.sampled_from(dtypes)))
    axes: Any = st.none() | st.integers(-len(shape), len(shape) - 1)
    axis = data.draw(axes if "arg" in name else axes | arrays.valid_tuple_axes(len(shape)))
    check(lambda xp, x: getattr(xp, name)(x, axis=axis, keepdims=keep), [x], jitted)


@pytest.mark.parametrize(("text", "dtypes"), EXPRESSIONS)
@given(st.data(), SEEDS, arrays.array_shapes(min_dims=2, max_dims=4, max_side=4), st.booleans())
def test_expressions(
    text: str, dtypes: list[str], data: Any, seed: int, shape: Any, jitted: bool
) -> None:
    dtype = data.draw(st.sampled_from(dtypes))
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    operands = [sample(seed, shape, dtype), sample(seed + 1, shape, dtype)]
    check(lambda xp, x, y: eval(text, {"xp": xp, "x": x, "y": y, "a": axis}), operands, jitted)


@pytest.mark.parametrize(
    "text",
    [
        "xp.arange(5), xp.arange(2, 11, 3), xp.arange(1, 0, -0.25), xp.arange(3, dtype=xp.uint8)",
        "xp.linspace(0, 1, 5), xp.linspace(0, 1j, 4, endpoint=False)",
        "xp.eye(3), xp.eye(2, 4, k=1, dtype=xp.int8), xp.identity(2), xp.eye(2, k=2**70)",
        "xp.zeros(3), xp.ones((2, 0), xp.bool), xp.full((2, 2), 7), xp.full(2, 1j)",
        "xp.asarray([[1, 2.5]]), xp.asarray(True), xp.array([xp.ones(2), [1, 2]]), xp.asarray([])",
        "xp.zeros(xp.asarray([2, 1])), xp.round(xp.asarray([1.256]), 2), xp.round([15, 26], -1)",
        "xp.asarray(range(3)), xp.asarray(2**63), xp.asarray([1, 2], dtype=xp.float16)",
        "xp.bincount(xp.asarray([1, 3, 1])), xp.bincount([0, 2], [0.5, 2.0], minlength=4)",
        "xp.repeat(xp.arange(3), xp.asarray([2, 0, 1])), xp.pad(xp.arange(3), 2, 'reflect')",
    ],
)
def test_creation(text: str) -> None:
    check(lambda xp: eval(text, {"xp": xp}), [], jitted=False)


@given(st.data(), SEEDS, arrays.array_shapes(max_dims=3, max_side=5))
def test_indexing_and_assignment(data: Any, seed: int, shape: Any) -> None:
    want = sample(seed, shape, "int64")
    got = rd.asarray(want)
    index = data.draw(arrays.basic_indices(shape, allow_newaxis=True))
    assert_same(got[index], want[index])
    added = got.at[index].add(3)
    got[index] += 3
    want[index] += 3
    assert_same((got, added), (want, want))


def test_the_standard_decides_where_it_differs_from_numpy() -> None:
    quotients = rd.asarray([rd.inf, -1.0, 1.0]) // rd.asarray([-2.0, rd.inf, 0.1])
    assert str(quotients.tolist()) == "[-inf, -0.0, 9.0]"
    assert str(rd.sign(rd.asarray([-0j])).tolist()) == "[0j]"
    assert str(rd.sign(rd.asarray([-0.0])).tolist()) == "[0.0]"


def test_functions_that_numpy_lacks() -> None:
    x = sample(0, (3, 7), "float64")
    assert_same(rd.logsumexp(x, 1), np.log(np.exp(x).sum(1)))
    assert_same(rd.rsqrt(x * x + 1), (x * x + 1) ** -0.5)
    assert_same(rd.erf(np.array([0.0, 1.0])), np.array([0.0, 0.8427007929497149]))
    assert_same(rd.cummax(x, 1), np.maximum.accumulate(x, 1))
    assert_same(rd.cummin(x, 0), np.minimum.accumulate(x, 0))
    assert_same(rd.sort(x, descending=True), -np.sort(-x))
    assert_same(rd.top_k(x, 2), (-np.sort(-x)[:, :2], np.argsort(-x, stable=True)[:, :2]))
    assert_same(rd.sliding_window_view(x, 3), np.lib.stride_tricks.sliding_window_view(x, 3, -1))
    smoothed = rd.conv(x[None, :1], x[None, 1:2, :3], padding=1, stride=2)
    assert_same(smoothed[0, 0], np.correlate(x[0], x[1, :3], "same")[::2])
