"""Loops, branches and batching, and derivatives through them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import raddle as rd
from numpy.testing import assert_allclose


def random(*shape: int) -> Any:
    return np.random.default_rng(shape).uniform(0.5, 1.5, shape)


def assert_close(found: Any, expected: Any, tolerance: float = 1e-10) -> None:
    assert rd.tree_structure(found) == rd.tree_structure(expected)
    for own, wanted in zip(rd.tree_leaves(found), rd.tree_leaves(expected), strict=True):
        assert own.shape == np.shape(wanted)
        assert_allclose(own, wanted, rtol=tolerance, atol=tolerance)


def differences(function: Callable[[Any], Any], x: Any) -> Any:
    """The Jacobian at the vector `x`, by central differences."""
    steps = 1e-6 * np.eye(len(x))
    return np.stack([np.asarray(function(x + h) - function(x - h)) / 2e-6 for h in steps], -1)


@pytest.mark.parametrize("trips", [-1, 0, 1, 2, 7])
def test_carries_swap_and_transpose_for_any_number_of_trips(trips: int) -> None:
    def body(i: Any, carry: Any) -> Any:
        first, second = carry["pair"]
        return {"pair": (second, first + i), "matrix": carry["matrix"].T, "empty": carry["empty"]}

    start = {"pair": (random(3), np.ones(3)), "matrix": random(20, 20), "empty": np.zeros((0, 2))}
    expected = functools.reduce(lambda carry, i: body(i, carry), range(2, 2 + trips), start)
    assert_close(rd.fori_loop(2, 2 + trips, body, start, unroll=2), expected)
    assert_close(rd.jit(lambda n, x: rd.fori_loop(2, 2 + n, body, x))(trips, start), expected)
    assert rd.fori_loop(0, trips, lambda i, nothing: nothing, ()) == ()


def test_slices_follow_the_index_and_a_carry_can_be_assigned_to() -> None:
    lower, b = np.tril(random(9, 9)) + np.eye(9), random(9)

    @rd.jit
    def solve(lower: Any, b: Any) -> Any:
        def row(i: Any, x: Any) -> Any:
            x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
            return x

        return rd.fori_loop(0, len(b), row, rd.zeros_like(b))

    assert_close(solve(lower, b), np.linalg.solve(lower, b))
    for jacobian in (rd.jacfwd, rd.jacrev):
        assert_close(jacobian(solve, 1)(lower, b), np.linalg.inv(lower))


def test_code_does_not_grow_with_the_trips() -> None:
    def kernels(trips: int) -> int:
        loop = rd.jit(lambda x: rd.fori_loop(0, trips, lambda i, x: rd.sin(x) + x[::-1], x))
        return loop.compile(rd.ones(1000)).report.kernels

    assert kernels(10) == kernels(10_000_000)


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_stacks_its_outputs_in_the_order_of_the_rows(reverse: bool) -> None:
    def step(total: Any, row: Any) -> Any:
        return total + row["x"] * row["weight"], [total, None]

    x, weight, order = random(5, 2), random(5), slice(None, None, -1 if reverse else 1)
    terms = x * weight[:, None]
    found = rd.scan(step, rd.zeros(2), {"x": x, "weight": weight}, reverse=reverse, unroll=4)
    assert_close(found, (terms.sum(0), [terms[order].cumsum(0)[order] - terms, None]))
    powers = rd.jit(lambda n: rd.scan(lambda x, _: (2 * x, x), 1, length=n, reverse=reverse)[1])
    assert [powers(n).tolist() for n in (0, 3)] == [[], [1, 2, 4][order]]


def collatz(n: Any) -> Any:
    def step(carry: Any) -> Any:
        n, count = carry
        return rd.cond(n % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, n), count + 1

    return rd.while_loop(lambda carry: carry[0] != 1, step, (n, 0))[1]


def test_each_element_makes_its_own_trips() -> None:
    assert [collatz(n).item() for n in (1, 6, 27)] == [0, 8, 111]
    counts = rd.jit(rd.vmap(collatz))(rd.arange(1, 10_000))
    assert (counts.argmax() + 1, counts.max()) == (6171, 261)


def test_switch_clamps_its_index() -> None:
    def choose(index: Any) -> Any:
        return rd.switch(index, [rd.add, rd.subtract, rd.multiply], 6.0, 2.0)

    assert [choose(index).item() for index in range(-1, 4)] == [8, 8, 4, 12, 12]
    assert rd.vmap(choose)(rd.arange(-1, 4)).tolist() == [8, 8, 4, 12, 12]


def test_a_branch_not_taken_neither_fails_nor_spins_nor_spoils_a_gradient() -> None:
    table = rd.asarray([10, 20])
    look_up = rd.vmap(lambda i: rd.cond(i < 2, lambda: table[i], lambda: -i))
    assert look_up(rd.asarray([1, 99, 0])).tolist() == [20, -99, 10]
    guarded = rd.vmap(lambda n: rd.cond(n > 0, collatz, lambda n: n, n))
    assert guarded(rd.asarray([0, 6, -5])).tolist() == [0, 8, -5]
    root = rd.vmap(lambda x: rd.cond(x > 0, rd.sqrt, rd.negative, x))
    assert rd.grad(lambda x: root(x).sum())(rd.asarray([4.0, 0.0, -1.0])).tolist() == [0.25, -1, -1]


@pytest.mark.parametrize("length", [1, 2, 13])
def test_operators_need_not_commute(length: int) -> None:
    matrices = random(length, 2, 2)
    products = np.stack([functools.reduce(np.matmul, matrices[: n + 1]) for n in range(length)])
    assert_close(rd.reduce(matrices, rd.eye(2), rd.matmul), products[-1])
    assert_close(rd.associative_scan(rd.matmul, matrices), products)
    backward = rd.associative_scan(rd.matmul, np.moveaxis(matrices[::-1], 0, 2), True, axis=2)
    assert_close(backward, np.moveaxis(products[::-1], 0, 2))


def test_reduce_takes_trees_and_several_axes() -> None:
    def better(first: Any, second: Any) -> Any:
        return rd.tree_map(functools.partial(rd.where, first[0] >= second[0]), first, second)

    x = random(3, 4, 5)
    found = rd.reduce((x, -x), (-np.inf, 0.0), better, (0, 2))
    assert_close(found, (x.max((0, 2)), -x.max((0, 2))))


def test_vmap_takes_trees_of_axes_and_nests() -> None:
    def function(parts: Any, scale: Any, *, shift: Any) -> Any:
        return {"each": parts["x"] * parts["y"] * scale + shift, "shared": (2 * scale,)}

    x, y, shift = random(2, 3), random(2), random(3)
    mapped = rd.vmap(function, ({"x": 1, "y": None}, None), {"each": -1, "shared": None})
    found = mapped({"x": x, "y": y}, rd.asarray(3.0), shift=shift)
    assert_close(found, {"each": x * y[:, None] * 3 + shift, "shared": (6.0,)})
    outer = rd.vmap(rd.vmap(rd.subtract, (None, 0)), (0, None), 1)
    assert_close(outer(y, shift), y - shift[:, None])


@pytest.mark.parametrize(
    ("in_axes", "out_axes", "message"),
    [
        (0, 0, "2 for argument 0 and 3 for argument 1"),
        (None, 0, "no argument has an axis"),
        ((0,), 0, "in_axes has"),
        ((0, None), None, "differs between elements"),
        ((1, None), 0, "no axis 1"),
    ],
)
def test_vmap_refuses_axes_that_do_not_fit(in_axes: Any, out_axes: Any, message: str) -> None:
    with pytest.raises(ValueError, match=message):
        rd.vmap(rd.add, in_axes, out_axes)(rd.ones(2), rd.ones(3))


def grown(x: Any) -> Any:
    return rd.while_loop(lambda v: v.sum() < 40, lambda v: v * (1.1 + rd.sin(x) ** 2), x)


def each_grown(x: Any) -> Any:
    return rd.vmap(grown)(x)


def scanned(x: Any) -> Any:
    return rd.scan(lambda h, v: (rd.tanh(h * v + x[0]), h * h), x[1], x, reverse=True)[1]


def nested(x: Any) -> Any:
    def row(i: Any, y: Any) -> Any:
        inner = rd.fori_loop(0, i, lambda j, total: total * rd.cos(y[j]), y[i:].sum())
        return y.at[i].set(rd.cond(inner > 1, rd.log, rd.square, inner))

    return rd.fori_loop(0, 4, row, x)


def combined(x: Any) -> Any:
    return rd.associative_scan(rd.logaddexp, x) * rd.reduce(x, 1.0, rd.multiply)


@pytest.mark.parametrize("function", [grown, each_grown, scanned, nested, combined])
def test_derivatives_agree_with_differences_to_second_order(function: Any) -> None:
    x, function = random(4), rd.jit(function)
    for jacobian in (rd.jacfwd, rd.jacrev):
        assert_close(jacobian(function)(x), differences(function, x), 1e-5)

    def total(x: Any) -> Any:
        return rd.sum(function(x) ** 2)

    expected = differences(rd.jit(rd.grad(total)), x)
    assert_close(rd.hessian(total)(x), expected, 1e-5)
    assert_close(rd.jacrev(rd.grad(total))(x), expected, 1e-5)


@pytest.mark.parametrize("jacobian", [rd.jacfwd, rd.jacrev])
def test_a_jacobian_is_a_tree_of_trees(jacobian: Any) -> None:
    x = random(3)
    found = jacobian(lambda x, k: ({"y": k * x}, x + 1), (0, 1), has_aux=True)(x, 2.0)
    assert_close(found, ({"y": (2 * np.eye(3), x)}, x + 1))


# Both rules claim that the slope of a square is its cube, which shows wherever they are used.
@rd.custom_jvp
def forward_square(x: Any) -> Any:
    return x * x


forward_square.defjvp(lambda xs, tangents: (forward_square(*xs), xs[0] ** 3 * tangents[0]))


@rd.custom_vjp
def reverse_square(x: Any) -> Any:
    return x * x


reverse_square.defvjp(lambda x: (reverse_square(x), x**3), lambda cube, seed: (cube * seed,))


@pytest.mark.parametrize("square", [forward_square, reverse_square])
def test_a_custom_rule_holds_under_every_transform(square: Any) -> None:
    def twice(x: Any) -> Any:
        return rd.fori_loop(0, 2, lambda _, x: square(x), x)

    def until_large(x: Any) -> Any:
        return rd.while_loop(lambda x: x < 10, square, x)

    x = rd.asarray([2.0, 5.0])
    assert rd.jit(square)(x).tolist() == [4, 25]
    assert rd.jvp(square, (x,), (rd.ones(2),))[1].tolist() == [8, 125]
    assert rd.vmap(rd.grad(square))(x).tolist() == [8, 125]
    assert rd.grad(lambda x: rd.vmap(square)(x).sum())(x).tolist() == [8, 125]
    assert rd.grad(twice)(2.0) == 8 * 64
    assert rd.grad(lambda x: rd.vmap(until_large)(x).sum())(x).tolist() == [8 * 64, 125]
    assert rd.grad(rd.grad(square))(2.0) == rd.hessian(square)(2.0) == 12


def test_a_backward_rule_takes_fixed_arguments_and_may_give_none() -> None:
    clipped = rd.custom_vjp(lambda limit, x, y: x + y, nondiff_argnums=(0,))
    clipped.defvjp(
        lambda limit, x, y: (x + y, None), lambda limit, _, seed: (rd.minimum(seed, limit), None)
    )
    assert_close(rd.grad(lambda x, y: 5 * clipped(2.0, x, y), (0, 1))(1.0, 1.0), (2.0, 0.0))


def test_a_checkpointed_scan_takes_the_square_root_of_the_memory() -> None:
    def slope(steps: int, wrap: Any) -> Any:
        step = wrap(lambda h, _: (h + 1e-3 * rd.sin(h), None))
        total = rd.grad(lambda x: rd.scan(step, x, length=steps)[0].sum())
        return rd.jit(total).compile(x)

    x = rd.asarray(random(256))
    plain = slope(1000, lambda step: step)
    short, long = (slope(steps, rd.checkpoint) for steps in (1000, 100_000))
    assert_close(short(x), plain(x))
    assert 0 < short.report.scratch_bytes < plain.report.scratch_bytes / 4
    assert long.report.scratch_bytes < 15 * short.report.scratch_bytes


def test_checkpoint_accepts_static_argnums() -> None:
    power = rd.checkpoint(lambda word, x: x ** len(word), static_argnums=(0,))
    assert rd.grad(power, 1)("ab", 3.0) == 6
