"""The functions that are written in Python in terms of others, against NumPy's and known values."""

import math
import warnings
from typing import Any

import numpy as np
import pytest
import raddle as rd
from numpy.testing import assert_allclose
from reference import assert_same, sample

# `x` and `y` are 3 by 4 by 2, `m` is 3 by 4, `v` has 7 elements, and `gaps` is `m` with some NaN.
CASES = """
    xp.atleast_1d(v[0]), xp.atleast_2d(v), xp.atleast_3d(v), xp.atleast_3d(m), xp.array(v, ndmin=3)
    xp.dstack([m, m]), xp.column_stack([v, v]), xp.column_stack([m, v[:3]]), xp.append(m, v)
    xp.block([[m, m[:, :1]], [v[:5]]]), xp.block([v, v[0]]), xp.append(m, m[:1], axis=0)
    xp.insert(v, 2, v[0]), xp.insert(v, [1, -1, 1], v[:3]), xp.insert(m, 1, v[:3], axis=1)
    xp.insert(m, [1], m[:, :2], axis=1), xp.delete(v, [0, -2]), xp.delete(x, slice(1, 3), 1)
    xp.array_split(v, 3), xp.array_split(x, [1], -2), xp.hsplit(m, 2), xp.vsplit(m, [1])
    xp.flipud(m), xp.fliplr(x), [xp.rot90(x, k, (2, 1)) for k in range(-1, 3)]
    xp.take(v, [-9, 2, 9], mode="clip"), xp.take(m, indices=[-9, 9], axis=1, mode="wrap")
    xp.tile(v, reps=2), xp.repeat(v, repeats=2), xp.clip(v, a_min=0, a_max=1), xp.zeros_like(v, shape=2)
    xp.select([m > 1, m < 0], [m, 2 * m], 7), xp.fmod(x, y), xp.fmax(gaps, m[0]), xp.fmin(m[0], gaps)
    xp.cbrt(m), xp.deg2rad(m), xp.degrees(m), xp.exp2(m), xp.fabs(m), xp.sinc(m), xp.heaviside(x, y)
    xp.nan_to_num(gaps), xp.nan_to_num(m / 0), xp.nan_to_num(m / 0, nan=1, posinf=2, neginf=3)
    xp.inner(x, y), xp.inner(v[0], m), xp.vdot(x, y), xp.cross(m.T, v[:3]), xp.kron(m, v), xp.kron(x, m)
    xp.lexsort([x[0, :, 0], m[0] > 0]), xp.lexsort(x, 0), xp.argsort(v, kind="stable")
    xp.partition(v, 3)[3], v[xp.argpartition(v, 3)[3]], xp.argwhere(m > 0), xp.flatnonzero(m)
    [xp.digitize(m, edges, right) for edges in ([-1, 0, 2], [2, 0, -1]) for right in (False, True)]
    xp.union1d(m, v), xp.intersect1d(m, v), xp.setdiff1d(m, v)
    m.sum(1, where=m > 0), m.prod(where=m != 0), m.mean(0, where=m > -2), xp.ptp(x, (0, 2))
    m.max(1, initial=1), m.min(0, where=m > 0, initial=5), m[:0].max(0, initial=3)
    xp.average(m), xp.average(m, 0, [1, 2, 4], keepdims=True), xp.average(x, (0, 1), abs(y) + 1)
    xp.median(m), xp.median(x, (0, 2), keepdims=True), xp.median(gaps, 1), xp.nanmedian(gaps, 0)
    xp.quantile(m, 0.3), xp.percentile(x, np.array([[0, 35.0, 100]]), 1), xp.nanpercentile(gaps, 70, 1)
    [xp.quantile(v, 0.45, method=way) for way in ("lower", "higher", "midpoint", "nearest")]
    xp.nansum(gaps, 0), xp.nanmean(gaps, 1), xp.nanvar(gaps, 0, ddof=1), xp.nanstd(gaps)
    xp.nanmax(gaps, 1), xp.nanmin(gaps, 0), xp.nanargmax(gaps), xp.nanargmin(gaps, 0)
    xp.cov(m), xp.cov(v), xp.cov(m, m + 1, rowvar=False, bias=True), xp.corrcoef(m), xp.corrcoef(v, -v)
    xp.histogram(x, 4), xp.histogram(x, 4, (-1, 1), weights=y), xp.histogram(x, [-2, 0, 1], density=True)
    [xp.convolve(v[:n], m[0], way) for n in (2, 7) for way in ("full", "same", "valid")]
    [xp.correlate(v[:n], m[0], way) for n in (2, 3, 7) for way in ("full", "same", "valid")]
    xp.gradient(v), xp.gradient(x, 0.5), xp.gradient(m, [0, 1, 3], 2), xp.gradient(m, axis=1)
    xp.trapezoid(v), xp.trapezoid(m, v[:3], axis=0), xp.trapezoid(x, y, axis=1), xp.trapezoid(m, dx=2)
    xp.polyval(v[:3], m), xp.vander(v, 3), xp.polyfit(v, v * v + v[::-1], 2), xp.polyfit(m[0], m.T, 1)
    xp.unravel_index(abs(v).astype(int), (3, 4)), xp.ravel_multi_index([abs(v).astype(int), 1], (10, 2))
    m[xp.ix_([0, 2], np.array([True, False, True, True]))], m[xp.triu_indices(3, 1, 4)]
    xp.vectorize(lambda a, b, k: a * b + len(k), excluded={2})(m, v[:4], "ab")
    xp.vectorize(lambda a, b: (a @ b, b.sum()), signature="(m,n),(n)->(m),()")(x, y[0, :1])
    xp.apply_along_axis(lambda a, k: xp.outer(a, a) * k, 1, x, 2), xp.apply_along_axis(xp.sum, 0, m)
    m.reshape(2, 6, order="F"), x.flatten("F"), xp.ravel(x, "F"), xp.roll(m, np.array([1, 2]), (0, 1))
    xp.pad(m, (5, 1), "symmetric"), xp.pad(m, np.array([[1, 1], [0, 2]])), xp.meshgrid(v, m[0], v, sparse=True)
    xp.linalg.pinv(m, rcond=0.5), np.reshape(m, (2, 6)), np.clip(m, 0, 1), np.round(m), np.take(v, [1])
    xp.linalg.cond(m), xp.linalg.cond(m @ m.T, 1)
"""


@pytest.mark.parametrize("text", [line.strip() for line in CASES.strip().splitlines()])
@pytest.mark.parametrize(("dtype", "jitted"), [("float32", False), ("int64", True)])
def test_against_numpy(text: str, dtype: str, jitted: bool) -> None:
    shapes = {"x": (3, 4, 2), "y": (3, 4, 2), "m": (3, 4), "v": (7,)}
    given = {name: sample(seed, shape, dtype) for seed, (name, shape) in enumerate(shapes.items())}
    given["gaps"] = np.where([[1, 0, 0, 1], [0, 0, 0, 0], [1, 1, 1, 1]], np.nan, given["m"])

    def run(xp: Any, arrays: dict[str, Any]) -> Any:
        return eval(text, {"xp": xp, "np": np, **arrays})

    with warnings.catch_warnings(action="ignore"):
        want = run(np, given)
    got = (rd.jit(run) if jitted else run)(rd, rd.tree_map(rd.asarray, given))
    assert_same(rd.block_until_ready(got), want)


@pytest.mark.parametrize(
    "text",
    [
        "xp.logspace(0, 2, 5), xp.geomspace(-2, -32, 4, False), xp.linspace(start=0, stop=1, num=3)",
        "xp.indices((2, 3)), xp.mgrid[:2, 0:1:3j], xp.mgrid[1:7:2], xp.tri(2, 3, 1)",
        "xp.diag_indices(2), xp.tril_indices(3, -1), xp.histogram([2.0, 2.0], 2)",
        "xp.median([-xp.inf, 1.0]), xp.quantile([1.0, 2.0, 4.0], [0, 1]), xp.cbrt([27e300, 0, -8])",
        "xp.fmod([-128, 7, -7], [3, -4, -4]), xp.correlate([1j, 2], [1, 2j, 3], 'full')",
        "xp.nan_to_num([complex(xp.nan, xp.inf)], posinf=2), xp.cov([[1j, 2, 0], [1, 1j, 3]])",
    ],
)
def test_values_at_the_edges(text: str) -> None:
    assert_same(eval(text, {"xp": rd}), eval(text, {"xp": np}))


NAMES = {"A": np.array, "np": np, "inf": math.inf, "nan": math.nan}
CORNERS = """
    xp.trapezoid(A([[1, 2, 3.0], [4, 5, 7]]), dx=A([[1.0, 2, 3]]), axis=0)
    xp.insert(A([1, 2, 3]), A([False, False, True]), 9), xp.insert(A([1, 2]), [], 9)
    xp.fmod(7.5, A([-128], "i1")), xp.fmod(A([-128], "i1"), 7.5), xp.signbit(xp.fmod(-0.0, 2))
    xp.select([A([True]), A([False])], [A([1], "f4"), 2], 0)
    xp.select([A([False]), A([False])], [A([1], "f4"), A([1], "u1")], -1)
    [xp.convolve([1, 2, 3], v, way) for v in ([1, inf], [inf, 1, inf]) for way in ("full", "same")]
    xp.convolve([True, False, True], [True, True]), xp.convolve(A([99, 2], "i1"), A([2, 3], "i1"))
    xp.geomspace(1j, 1000j, 4), xp.geomspace(1, 1j, 3), xp.geomspace(2, 5, 1)
    [xp.linalg.cond(A([[[0, 0], [0, 0]], [[1, 2], [3, 4]]]), p) for p in (None, -2, 1, "fro")]
    xp.nan_to_num([complex(1, inf), complex(2, -inf)], posinf=inf, neginf=-inf)
    xp.median([]), xp.nanmedian([]), xp.median(np.ones((2, 0), int), 1), xp.histogram([])
    xp.vander([1, 2], 0), xp.unravel_index(5, 7), xp.ravel_multi_index([5], 7)
    [xp.average(A([[1, 2], [4, 8]]), axis, [1, 3]) for axis in (np.int64(0), (0,), -1)]
    xp.average(np.arange(24).reshape(2, 3, 4), (2, 0), np.arange(8).reshape(4, 2))
    xp.append(A([1], "u1"), -1), xp.hstack([A([1], "u1"), -1]), xp.block([A([1], "f4"), 0.1])
"""


@pytest.mark.parametrize("text", [line.strip() for line in CORNERS.strip().splitlines()])
def test_corners_against_numpy(text: str) -> None:
    with warnings.catch_warnings(action="ignore"):
        want = eval(text, {"xp": np, **NAMES})
    assert_same(eval(text, {"xp": rd, **NAMES}), want)


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("rd.nanmean([7.0, 7, 7, nan, nan])", 7),
        ("rd.nanvar([7.0, 7, 7, nan, nan])", 0),
        ("rd.mean(rd.full(9000, 2**-14, 'f2'), where=rd.arange(9000) < 1)", 2**-14),
        ("rd.nanstd(A([-(2**-14), 2**-14, nan], 'f2'))", 2**-14),
        ("rd.jit(lambda x: rd.max(x[x > 5], initial=0.0))(rd.ones(3))", 0),
        ("rd.jit(lambda x, n: x[:n].min(0, initial=4))(rd.ones((3, 2)), 0)", [4, 4]),
        ("rd.jit(lambda x: rd.isnan(rd.median(x[x > 5])))(rd.arange(3))", True),
        ("rd.grad(rd.fmod)(0.0, 2.0)", 1),
        ("rd.geomspace(1e-200, 1e200, 3)", [1e-200, 1, 1e200]),
        ("rd.nn.celu([-1, 2.0], -2.0).round(2)", [-1.3, 2]),
        ("rd.arange(3).at[A([2**64 - 1], 'u8')].get(mode='fill', fill_value=9)", [9]),
        ("rd.segment_sum([1], A([2**64 - 1], 'u8'), 2)", [0, 0]),
        ("rd.take(rd.arange(7), A([9, 2**64 - 1], 'u8'), mode='wrap')", [2, 1]),
        ("rd.take(rd.arange(7), A([1, 2**64 - 1], 'u8'), mode='clip')", [1, 6]),
    ],
)
def test_exact_values(text: str, want: Any) -> None:
    assert eval(text, {"rd": rd, **NAMES}).tolist() == want


def test_statistics_have_derivatives_and_take_run_time_extents() -> None:
    x = rd.asarray([3.0, rd.nan, 1.0, 2.0, 9.0])
    assert rd.grad(rd.nanmedian)(x).tolist() == [0.5, 0, 0, 0.5, 0]
    assert_allclose(rd.grad(rd.nanvar)(x), np.array([-0.75, 0, -2.75, -1.75, 5.25]) / 2)
    assert_allclose(rd.grad(rd.grad(rd.sinc))(0.0), -(math.pi**2) / 3)
    middle = rd.jit(lambda x, n: rd.nanmedian(x[:n]))
    assert [middle(x, n).item() for n in (1, 3, 5)] == [3, 2, 2.5]


@pytest.mark.parametrize("wrap", [lambda f: f, rd.jit])
def test_dynamic_slices_move_to_fit(wrap: Any) -> None:
    @wrap
    def parts(x, i):
        block = rd.lax.dynamic_slice(x, (1, i), (2, 2))
        assert block.shape == (2, 2)
        column = rd.lax.dynamic_index_in_dim(x, i, 1, keepdims=False)
        moved = rd.lax.dynamic_update_index_in_dim(x, -column, i, 1)
        return block, moved, rd.lax.dynamic_update_slice(x, -block, (1, i))

    x = np.arange(12).reshape(3, 4)
    for i, start, column in [(1, 1, 1), (9, 2, 3), (-3, 1, 1), (-9, 0, 0)]:
        negated = x.copy()
        negated[1:, start : start + 2] *= -1
        want = x[1:, start : start + 2], np.where(np.arange(4) == column, -x, x), negated
        assert_same(parts(x, i), want)
    assert rd.lax.map(lambda row: row.sum(), x).tolist() == [6, 22, 38]


def test_a_mode_says_what_a_position_out_of_range_does() -> None:
    x, far = rd.arange(6.0).reshape(2, 3), rd.asarray([-1, 3, -4])
    assert x.at[..., far].get(mode="clip").tolist() == [[2, 2, 0], [5, 5, 3]]
    assert x.at[1, far].get(fill_value=9).tolist() == [5, 9, 9]
    assert rd.isnan(x.at[None, 2].get(mode="fill")).tolist() == [[True] * 3]
    assert x.at[:, far].set(7, mode="drop").tolist() == [[0, 1, 7], [3, 4, 7]]
    assert x.at[0, far].subtract(1, mode="clip").tolist() == [[-1, 1, 0], [3, 4, 5]]
    assert x.at[1, [1, 1]].divide(2).tolist() == [[0, 1, 2], [3, 1, 5]]
    assert rd.segment_sum(x.T, [1, -1, 1], 2).tolist() == [[0, 0], [2, 8]]


def test_trees_as_vectors() -> None:
    tree = {"a": rd.ones((2, 1), rd.float32), "b": rd.asarray(3.0)}
    vector, unravel = rd.ravel_pytree(tree)
    assert vector.tolist() == [1, 1, 3]
    assert_same(rd.tree_leaves(rd.device_get(unravel(vector))), rd.tree_leaves(tree))
    assert rd.tree.map(lambda x, pair: pair[x], {"a": [0, 1]}, {"a": ["uv", (8, 9)]}) == {
        "a": ["u", 9]
    }
    with pytest.raises(ValueError, match="trees differ"):
        rd.tree.map(max, {"a": [0, 1]}, {"a": [(8, 9)]})
    assert rd.tree.reduce(lambda total, x: total + x.size, tree, 0) == 3


def test_windows_sizes_and_scalars() -> None:
    x = sample(0, (3, 4), "int64")
    windows = np.lib.stride_tricks.sliding_window_view
    assert_same(rd.sliding_window_view(x, (2, 3)), windows(x, (2, 3)))
    assert_same(rd.sliding_window_view(x, (2, 2), (1, -1)), windows(x, (2, 2), (1, -1)))
    assert rd.size(x, -1) == 4
    assert [*map(rd.isscalar, [1.0, rd.sum(x), rd.asarray(1), x])] == [True, True, False, False]

    @rd.jit
    def first_three(x):
        (found,) = rd.nonzero(x, size=3, fill_value=-1)
        assert found.shape == (3,)
        return found

    assert [first_three(x).tolist() for x in np.tri(5)[[0, 4]]] == [[0, -1, -1], [0, 1, 2]]
