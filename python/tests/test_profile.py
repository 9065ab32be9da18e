"""What a profile counts. Its times are not checked."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import raddle as rd

MATRIX = rd.asarray(np.ones((20, 20), np.float32))
FLOPS = 2 * 20**3


@rd.jit
def square(x):
    return x @ x


def counts(profile):
    return [(kernel.runs, kernel.flops) for kernel in profile.kernels]


def test_a_profile_counts_runs_and_names_lines():
    square(MATRIX)
    with rd.profile() as profile:
        results = [square(MATRIX) for _ in range(3)]
    square(MATRIX)
    np.testing.assert_array_equal(results[2], np.full((20, 20), 20))
    assert counts(profile) == [(3, 3 * FLOPS)]
    assert profile.kernels[0].bytes == 3 * 2 * 20 * 20 * 4
    assert "test_profile.py:" in profile.kernels[0].lines[0]
    assert profile.kernels[0].lines[0] in repr(profile)


@pytest.mark.parametrize("calls", [0, 2])
def test_a_saved_profile_is_json_with_an_event_for_each_run(tmp_path, calls):
    with rd.profile() as profile:
        for _ in range(calls):
            square(MATRIX)
    profile.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())
    assert [event["ph"] for event in events] == ["X"] * calls
    assert all(event["args"]["lines"] == profile.kernels[0].lines for event in events)


def test_an_exception_ends_only_the_inner_profile_and_both_keep_what_ran():
    with rd.profile() as outer:
        square(MATRIX)
        with pytest.raises(KeyError), rd.profile() as inner:
            square(MATRIX)
            raise KeyError
        square(MATRIX)
    assert counts(inner) == [(1, FLOPS)]
    assert counts(outer) == [(3, 3 * FLOPS)]


def test_profiles_may_end_out_of_order_and_on_another_thread():
    first, second = rd.profile(), rd.profile()
    outer, inner = first.__enter__(), second.__enter__()
    square(MATRIX)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(first.__exit__, None, None, None).result()
    square(MATRIX)
    second.__exit__(None, None, None)
    assert counts(outer) == [(1, FLOPS)]
    assert counts(inner) == [(2, 2 * FLOPS)]


def test_only_the_points_that_ran_count():
    total, x = rd.jit(lambda x, n: rd.sum(x[:n] * 2)), rd.asarray(np.ones(10**6, np.float32))
    with rd.profile() as profile:
        total(x, 10)
    assert 20 <= sum(kernel.flops for kernel in profile.kernels) < 1000


def test_a_swept_loop_runs_once_a_trip():
    def step(_, x):
        return x.at[1:-1].set(x[:-2] + x[2:])

    with rd.profile() as profile:
        rd.jit(lambda x: rd.fori_loop(0, 50, step, x))(np.ones((4002, 256), np.float32))
    assert (50, 50 * 4000 * 256) in counts(profile)


def test_scaled_operands_of_a_product_count_once():
    with rd.profile() as profile:
        rd.jit(lambda a, b: (a * 2) @ (b * 3))(MATRIX, MATRIX)
    assert sum(kernel.flops for kernel in profile.kernels) == FLOPS + 2 * 20**2


def test_code_outside_jit_has_its_own_lines_and_names():
    with rd.profile() as profile:
        rd.block_until_ready(MATRIX @ MATRIX)
        rd.block_until_ready(MATRIX @ MATRIX)
        rd.block_until_ready(rd.linalg.det(MATRIX))
    lines = {line for kernel in profile.kernels for line in kernel.lines}
    assert sum("test_profile.py" in line and "contract" in line for line in lines) == 2
    assert any(line.endswith("det") for line in lines)
