"""Assignment, types, printing, and exchange with other libraries."""

import copy
import inspect
import pickle
from typing import Any

import numpy as np
import pytest
import raddle as rd
from numpy.testing import assert_array_equal

# Each leaves its results in `x` and `y`, which must be NumPy's.
ASSIGNMENTS = [
    "y = x; x += 1",
    "y = x[1]; y[0] = 9",
    "y = x[:, 1:][::-1]; y *= 2",
    "y = x[1:]; x[1, 1] = -1",
    "y = x[0]; z = x[:, 0]; z += 5",
    "y = x.T; x[0] = 7",
    "y = x.reshape(-1); x -= 1",
    "y = x.copy(); x[...] = 0",
    "y = x[[0, 1]]; y += 1",
    "y = x[0, 0]; y += 1",
    "y = x[0, 0]; x[0, 0] = x[1, 1]; x[1, 1] = y",
    "z = x.sum(); y = z; z += 1",
    "y = xp.zeros(()); z = y; z += 1",
    "y = xp.arange(4).reshape(2, 2).T; z = y[0]; y[0, 1] = 8; y = z",
    "y = x + 0; x[x > 2] = 0; y[1:] = y[:-1]",
    "y = xp.asarray(x); y[0, :2] = [4, 5]",
    "y = xp.unstack(x)[1]; y[:] = 3",
    "y = xp.ones(2, dtype=xp.float32); y /= xp.asarray([2.0, 4.0])",
    "z = xp.zeros((2, 0), dtype=bool); x[z] = 9; y = x[z[0]]",
    "for y in x: y += 2",
]


@pytest.mark.parametrize("text", ASSIGNMENTS)
@pytest.mark.parametrize("jitted", [False, True])
def test_assignment_is_numpys(text: str, jitted: bool) -> None:
    def run(xp: Any, start: Any) -> tuple[Any, Any]:
        names = {"xp": xp, "x": start * 1}
        exec(text, names)
        return names["x"], names["y"]

    start = np.arange(6).reshape(2, 3)
    ours = rd.jit(run, static_argnums=0) if jitted else run
    for got, want in zip(ours(rd, rd.asarray(start)), run(np, start), strict=True):
        assert_array_equal(np.asarray(got), want, strict=True)


def test_a_long_chain_of_views_is_read_and_dropped_without_recursion() -> None:
    x = rest = rd.zeros(3)
    for _ in range(50_000):
        rest = rest[:]
    x[0] = 1
    assert rest.tolist() == [1, 0, 0]
    del rest


def test_types_equal_numpys() -> None:
    x = rd.ones(2, np.float32)
    assert x.dtype is rd.float32 and x.dtype == np.float32 and np.dtype("f4") == x.dtype
    assert np.dtype(x.dtype) in {x.dtype} and x.dtype != np.float64 and rd.bfloat16 != np.float16
    assert rd.result_type(rd.int8, x, 1.0) == "float32" and rd.can_cast(rd.int8, rd.int16)
    assert rd.finfo(rd.bfloat16).eps == 2**-7 and rd.iinfo(np.int8).min == -128
    assert rd.isdtype(x.dtype, ("integral", "real floating"))
    assert len(rd.__array_namespace_info__().dtypes(kind="integral")) == 8


def test_numpy_operands_give_raddle_arrays() -> None:
    x = rd.ones(2, rd.float32)
    results: list[Any] = [np.ones(2) + x, np.float64(2) * x, [1, 2] - x, np.sum(x), np.max(x, 0)]
    assert [type(y) for y in results] == [rd.Array] * 5
    assert results[1].dtype == rd.float64 and (2.0 * x).dtype == rd.float32
    assert rd.asarray(np.arange(6, dtype=">i2")[::-2]).tolist() == [5, 3, 1]


def test_reading_shares_memory_that_stays_as_it_was() -> None:
    x = rd.asarray([1.0, 2.0])
    first, second = np.asarray(x), np.from_dlpack(x, copy=False)
    assert not np.shares_memory(first, np.from_dlpack(x))
    assert np.shares_memory(first, second) and not first.flags.writeable
    assert rd.jit(lambda y: y + 1, donate_argnums=0)(x).tolist() == [2, 3]
    assert first.tolist() == rd.from_dlpack(second).tolist() == [1, 2]


@pytest.mark.parametrize("dtype", [rd.bool, rd.uint64, rd.float16, rd.bfloat16, rd.complex64])
def test_pickling_and_copying(dtype: rd.DType) -> None:
    x = rd.eye(2, 3, dtype=dtype)
    copies = [pickle.loads(pickle.dumps(x)), copy.copy(x), copy.deepcopy(x)]
    x[0] = 0
    assert [(y.dtype, y.tolist()) for y in copies] == [(dtype, [[1, 0, 0], [0, 1, 0]])] * 3


def test_printing_and_python_numbers() -> None:
    x = rd.asarray([1.5, 2], dtype=rd.float32)
    assert (repr(x), str(x)) == ("Array([1.5, 2. ], dtype=float32)", "[1.5 2. ]")
    assert (f"{x[0]:.2f}", int(x[0]), complex(x[1]), 2 in x) == ("1.50", 1, 2, True)
    assert "abc"[rd.argmax(x)] == "b"


def test_every_public_name_has_a_docstring() -> None:
    for module in (rd, rd.fft, rd.lax, rd.linalg, rd.nn, rd.optim, rd.random, rd.special, rd.tree):
        things = [getattr(module, name) for name in dir(module) if not name.startswith("_")]
        ours = [x for x in things if inspect.isfunction(x) or inspect.isclass(x)]
        assert [x for x in ours if x.__module__.startswith("raddle") and not x.__doc__] == []


def test_numpy_adds_in_place_to_its_own_array() -> None:
    total = alias = np.zeros(3)
    total += rd.ones(3)
    assert total is alias and alias.tolist() == [1, 1, 1]
    assert isinstance(alias + rd.ones(3), rd.Array)
    assert np.sqrt(rd.full(1, 4.0)).tolist() == [2]


def test_a_bad_index_array_leaves_the_target_whole() -> None:
    x = rd.arange(3)
    with pytest.raises(IndexError, match="99"):
        x[[99]] = 1
    assert x.tolist() == [0, 1, 2]


def test_a_write_through_an_einsum_view_is_refused() -> None:
    x = rd.ones((2, 2))
    with pytest.raises(TypeError):
        rd.einsum("ii->i", x)[:] = 0
    assert rd.einsum("ii->i", x).tolist() == [1, 1]


def test_padding_takes_a_value_for_each_end() -> None:
    for values in [(3, 4), ((1, 2), (3, 4))]:
        wanted = np.pad(np.zeros((2, 2)), ((1, 1), (2, 0)), constant_values=values)
        padded = rd.pad(rd.zeros((2, 2)), ((1, 1), (2, 0)), constant_values=values)
        assert padded.tolist() == wanted.tolist()


@pytest.mark.parametrize(
    "source",
    [
        "[xp.unique(x)]",
        "xp.unique(x, return_counts=True)",
        "xp.unique(x, return_index=True, return_inverse=True)",
        "xp.unique(x, True, True, True)",
        "xp.where(x > 1)",
        "[xp.linalg.svd(x, compute_uv=False)]",
    ],
)
def test_numpys_options_choose_what_is_returned(source: str) -> None:
    x = np.array([[3.0, 1.0, 3.0], [0.0, 1.0, 3.0]])
    found, expected = (eval(source, {"xp": xp, "x": xp.asarray(x)}) for xp in (rd, np))
    for own, numpys in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.asarray(own), numpys, strict=True)
