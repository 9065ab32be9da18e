"""Dynamic dimensions, extents that are known only at run time, and strided views."""

from typing import Any

import numpy as np
import pytest
import raddle as rd
from numpy.testing import assert_allclose

BATCH = rd.Dimension("batch", max=4096)

# Each runs with NumPy and with raddle, on an `x` of `n` rows and 4 columns.
USES_OF_AN_EXTENT = """
x.sum(0) / n + x * n**-0.5 + x.size
x - x.mean() + x.mean(0) / x.std(0)
xp.zeros((n + 1, n))
xp.ones((n // 2, xp.minimum(n, 3), n % 4))
xp.arange(n, dtype=xp.float32)
xp.arange(1, n) * x[1:, 0]
xp.arange(3, n, 2)[:, None] * xp.arange(n - 1, -1, -3)
xp.arange(n, 3)
xp.linspace(0.0, 1.0, n) @ xp.eye(n)
x.reshape(n, 2, 2)
x.reshape(n // 2, 8)
x.reshape(-1, 8)
x[: n // 2] + xp.split(x, 2)[1]
xp.repeat(x[0], n) + xp.tile(x[1], n)
xp.roll(x, n // 2, 0)
xp.tril(x @ x.T)
"""


@pytest.mark.parametrize("source", USES_OF_AN_EXTENT.strip().splitlines())
def test_a_dynamic_extent_serves_as_a_number(source: str) -> None:
    def function(x: Any, xp: Any = rd) -> Any:
        return eval(source, {"x": x, "n": x.shape[0], "xp": xp})

    compiled = rd.jit(function, dynamic_axes={0: {0: BATCH}}).compile(np.ones((8, 4)))
    for rows in (2, 6, 38):
        x = np.random.default_rng(rows).random((rows, 4))
        assert_allclose(np.asarray(compiled(x)), function(x, np), atol=1e-12, strict=True)


def test_one_trace_serves_every_extent_however_arguments_are_passed() -> None:
    traces = []

    @rd.jit(dynamic_axes={0: {0: BATCH}, "y": {-1: BATCH}})
    def slope(data: Any, weights: Any, y: Any) -> Any:
        traces.append(y.shape)
        return rd.grad(lambda w: rd.mean((data["x"] @ w + data["bias"] - y) ** 2))(weights)

    for rows in (1, 5, 4096):
        x, y, weights = np.cos(np.arange(rows * 3.0)).reshape(-1, 3), np.ones(rows), np.ones(3)
        data, expected = {"x": x, "bias": 2 * y}, 2 * (x @ weights + y) @ x / rows
        assert_allclose(slope(data, weights, y), expected)
        assert_allclose(slope(y=y, data=data, weights=weights), expected)
    assert len(traces) == 2


def test_dynamic_extents_bound_loops_scans_and_maps() -> None:
    time = rd.Dimension("time", min=0, max=1000)

    @rd.jit(dynamic_axes={"x": {0: BATCH, 1: time}}, donate_argnums=0)
    def sums(x: Any) -> Any:
        steps = x.shape[1]
        looped = rd.fori_loop(0, steps, lambda i, total: total + x[:, i], rd.zeros(x.shape[0]))
        mapped = rd.vmap(lambda row: rd.scan(lambda sum, v: (sum + v, sum + v), 0.0, row)[1])(x)
        counted = rd.scan(lambda count, _: (count + 1, count), 0, length=steps)[1]
        return looped, mapped, counted, rd.associative_scan(rd.add, x, axis=1)

    for shape in [(1, 0), (3, 1), (21, 7)]:
        x = np.random.default_rng(0).random(shape)
        expected = x.sum(1), x.cumsum(1), np.arange(shape[1]), x.cumsum(1)
        for found, wanted in zip(sums(x), expected, strict=True):
            assert_allclose(np.asarray(found), wanted, strict=True)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([0, 0], "`batch` is 0, which is not within its range"),
        ([4097, 4097], "`batch` is 4097"),
        ([3, 1], "`batch` is both 3 and 1"),
        ([(), 3], "has no axis 0"),
    ],
)
def test_a_call_that_breaks_a_declaration_is_refused(shapes: Any, message: str) -> None:
    add = rd.jit(lambda x, y: x + y, dynamic_axes={0: {0: BATCH}, 1: {0: BATCH}})
    with pytest.raises(ValueError, match=message):
        add(*map(rd.ones, shapes))
    assert add(rd.ones(2), rd.ones(2)).tolist() == [2, 2]
    with pytest.raises(ValueError, match=message):
        add(*map(rd.ones, shapes))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"static_argnums": 2}, ValueError, r"has 2, but <lambda>\(x, y, z\) takes 2 by position"),
        ({"donate_argnums": (0, -3)}, ValueError, "donate_argnums has -3"),
        ({"static_argnames": "w"}, ValueError, "static_argnames has 'w'"),
        ({"donate_argnames": ["x"]}, ValueError, "'x', which is no keyword"),
        ({"static_argnums": "y"}, TypeError, "takes positions"),
        ({"static_argnames": 1}, TypeError, "takes names"),
        ({"static_argnums": 1, "donate_argnames": "y"}, ValueError, "cannot be donated"),
        ({"static_argnums": 1, "dynamic_axes": {"y": {0: BATCH}}}, ValueError, "dynamic axes"),
        ({"dynamic_axes": {"w": {0: BATCH}}}, ValueError, "dynamic_axes has 'w'"),
        ({"dynamic_axes": {0: {0: "batch"}}}, TypeError, "axis: Dimension"),
        ({"dynamic_axes": {1: {0: BATCH}, "y": {1: BATCH}}}, ValueError, "twice"),
    ],
)
def test_jit_checks_its_options_at_once(options: Any, error: Any, message: str) -> None:
    with pytest.raises(error, match=message):
        rd.jit(lambda x, /, y, *, z: x, **options)


def test_variadic_functions_take_any_position_or_name() -> None:
    count = rd.jit(
        lambda *xs, **ys: rd.ones(len(range(xs[3], ys["n"]))), static_argnums=3, static_argnames="n"
    )
    assert count(0, 0, 0, 2, n=5).shape == (3,)


def test_a_dimension_has_a_range() -> None:
    with pytest.raises(ValueError, match="min <= max"):
        rd.Dimension("batch", min=5, max=4)


def test_within_checks_its_range_on_every_call() -> None:
    square = rd.jit(lambda n: rd.eye(rd.within(n, 0, 100)))
    assert [square(n).shape for n in (0, 100)] == [(0, 0), (100, 100)]
    with pytest.raises(ValueError, match=r"101 is not within .* 0\.\.=100"):
        square(101)


def test_strided_views_and_updates_walk_a_wavefront() -> None:
    @rd.jit
    def pascal(table: Any) -> Any:
        def diagonal(k: Any, table: Any) -> Any:
            above, left = (rd.strided(table, k + start, k, 5) for start in (0, 5))
            return rd.with_strided(table, k + 6, 5, above + left)

        return rd.fori_loop(1, 6, diagonal, table)

    table = np.asarray(pascal(rd.ones((6, 6), rd.int32)))
    assert np.fliplr(table).diagonal().tolist() == [1, 5, 10, 10, 5, 1]


def test_strided_views_are_checked_and_have_derivatives() -> None:
    x = rd.arange(6.0).reshape(2, 3)
    assert rd.strided(x, 5, (2, 2), (-1, -2)).tolist() == [[5, 3], [4, 2]]
    slope = rd.grad(lambda x: rd.strided(x, 0, (3, 2), (1, 1)).sum())(x)
    assert slope.tolist() == [[1, 2, 2], [1, 0, 0]]
    with pytest.raises(IndexError, match="position 6"):
        rd.jit(lambda x, offset: rd.strided(x, offset, 3, 2))(x, 2)
    with pytest.raises(ValueError, match="one position"):
        rd.with_strided(x, 0, (1, 1), rd.ones((2, 2)))


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("rd.bincount(x)", "`length=`"),
        ("rd.repeat(x, x)", "`total_repeat_length=`"),
        ("np.sin(x)", r"NumPy's sin .* use `raddle\.sin`"),
        ("np.concatenate([x, x])", "use raddle's functions"),
        ("rd.arange(0, 9, x[0])", "not the step"),
        ("range(x[0])", "`fori_loop`"),
    ],
)
def test_advice_about_traced_values_is_in_pythons_terms(source: str, advice: str) -> None:
    with pytest.raises(TypeError, match=advice):
        rd.jit(lambda x: eval(source, {"x": x, "rd": rd, "np": np}))(rd.arange(3))
