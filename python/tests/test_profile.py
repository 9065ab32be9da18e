"""What a profile counts. Its times are not checked."""

import json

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
