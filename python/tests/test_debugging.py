"""Printing, checks, and errors that name their line."""

import contextlib
from collections.abc import Iterator
from typing import Any

import pytest
import raddle as rd


@contextlib.contextmanager
def raises_at(line: str, error: type[Exception], message: str) -> Iterator[None]:
    """Expects an error that names the line of this file which holds the code `line`."""
    with pytest.raises(error, match=message) as caught:
        yield
    with open(__file__) as file:
        numbers = [n for n, text in enumerate(file, 1) if line in text and "raises_at" not in text]
    assert any(f"{__file__}:{number})" in str(caught.value) for number in numbers), caught.value


def test_lines_are_printed_in_the_order_of_the_program(capsys: Any) -> None:
    @rd.jit
    def count(x: Any) -> Any:
        def trip(i: Any, x: Any) -> Any:
            rd.debug.print("{{trip {}}} {x} {name}", i, x=x[: i + 1], name="{0}")
            rd.cond(i == 1, lambda: rd.debug.print("odd"), lambda: None)
            return x + 1

        rd.debug.print("start")
        x = rd.fori_loop(0, 3, trip, x)
        rd.debug.print("end {:.1f}", x.mean())
        return x

    lines = ["start", "{trip 0} [0] {0}", "{trip 1} [1 2] {0}", "odd", "{trip 2} [2 3 4] {0}"]
    for _ in range(2):
        count(rd.arange(3))
        assert capsys.readouterr().out.splitlines() == [*lines, "end 4.0"]


def noisy(x: Any) -> Any:
    rd.debug.print("{}", x)
    return x * x


@pytest.mark.parametrize("count", [3, 20_000])
def test_each_mapped_element_prints_once_and_in_order(count: int, capsys: Any) -> None:
    rd.jit(rd.vmap(noisy))(rd.arange(count))
    assert capsys.readouterr().out.split() == [str(number) for number in range(count)]


@pytest.mark.parametrize(
    "repeat",
    [
        lambda x: noisy(noisy(x)),
        lambda x: rd.fori_loop(0, 2, lambda _, x: noisy(x), x),
        lambda x: rd.while_loop(lambda x: x < 10, noisy, x),
        lambda x: rd.fori_loop(0, 2, lambda _, x: rd.checkpoint(noisy)(x), x),
    ],
)
def test_a_gradient_does_not_print_again(repeat: Any, capsys: Any) -> None:
    assert rd.grad(repeat)(2.0) == rd.jit(rd.grad(repeat))(2.0) == 32
    assert capsys.readouterr().out.split() == ["2.0", "4.0"] * 2


def test_a_check_fails_only_where_it_is_reached() -> None:
    def root(x: Any) -> Any:
        rd.debug.check(x >= 0, "{0} is not in {x >= 0}")
        return rd.sqrt(x)

    guarded = rd.jit(rd.vmap(lambda x: rd.cond(x > -5, root, rd.negative, x)))
    assert guarded(rd.asarray([4.0, -9.0])).tolist() == [2, 9]
    for function, x in [(root, -1.0), (rd.grad(root), -1.0), (guarded, [4.0, -1.0])]:
        with raises_at("rd.debug.check(x >= 0", ValueError, r"\{0\} is not in \{x >= 0\}"):
            function(rd.asarray(x))


def test_the_first_nan_is_traced_to_its_line() -> None:
    @rd.jit
    def length(x: Any) -> Any:
        total = rd.fori_loop(0, 2, lambda i, total: total + x[i], 0.0)
        root = rd.sqrt(total)
        return root * root

    zero, negative = rd.zeros(2), -rd.ones(2)
    with rd.debug.check_nans():
        assert length(zero) == 0
        with raises_at("root = rd.sqrt(total)", ValueError, "NaN"):
            length(negative)
        with raises_at("root = rd.sqrt(total)", ValueError, "NaN"):
            rd.jit(rd.grad(length))(zero)
    assert rd.isnan(length(negative))


def test_a_carry_keeps_its_shape_type_and_structure() -> None:
    start = {"state": rd.zeros(3, rd.float32)}
    with raises_at('c["state"][1:]', ValueError, r"`state`.*f32\[3\].*f32\[2\]"):
        rd.fori_loop(0, 4, lambda i, c: {"state": c["state"][1:]}, start)
    with raises_at('c["state"] > 0', TypeError, r"`state`.*f32\[3\].*bool\[3\]"):
        rd.while_loop(lambda c: True, lambda c: {"state": c["state"] > 0}, start)
    with pytest.raises(TypeError, match="scan: .*state.*other"):
        rd.scan(lambda c, _: ({"other": c["state"]}, None), start, length=2)


def test_a_value_that_escapes_its_loop_is_named() -> None:
    def leak(x: Any) -> Any:
        leaked = []
        rd.fori_loop(0, 3, lambda i, x: leaked.append(x * 2) or x, x)
        return leaked[0] + 1

    with raises_at("return leaked[0] + 1", TypeError, r"f64\[5\] made at .*test_debugging\.py:"):
        rd.jit(leak)(rd.ones(5))
    with pytest.raises(TypeError, match=r"traced f64\[5\] made at .*py:\d+ was used outside"):
        leak(rd.ones(5))


def test_an_index_that_goes_out_of_range_late_is_named() -> None:
    @rd.jit
    def total(x: Any, trips: Any) -> Any:
        def trip(i: Any, total: Any) -> Any:
            return total + x[i]

        return rd.fori_loop(0, trips, trip, 0.0)

    with raises_at("return total + x[i]", IndexError, "9000"):
        total(rd.ones(9000), 10_000)
    assert total(rd.ones(9000), 9000) == 9000
