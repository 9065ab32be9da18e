"""The cases of `benchmarks.compare`, each called once at its small size."""

from typing import Any

import numpy as np

from benchmarks.compare import libraries
from benchmarks.compare.measurement import measure
from benchmarks.compare.sketch import mismatch, sketch
from benchmarks.compare.suites import SUITES
from benchmarks.compare.worker import measure_apart


def test_every_case_agrees_with_an_independent_evaluation(monkeypatch: Any) -> None:
    cases = [case for suite in SUITES.values() for case in suite.cases if case.size == "small"]
    assert len({case.key for case in cases}) == len(cases)

    expected, differentiated = {}, []
    for case in cases:
        try:
            expected[case.key] = measure(case, libraries.load("numpy"), 0)
        except AttributeError as error:
            assert error.name in ("grad", "value_and_grad")
            differentiated.append(case)
    with monkeypatch.context() as patch:
        patch.setenv("RADDLE_BACKEND", "reference")
        expected |= {case.key: found for case, found in measure_apart(differentiated, "raddle", 0)}

    problems = {}
    for case, given in measure_apart(cases, "raddle", 0):
        wanted = expected[case.key]
        problem = given.problem or wanted.problem
        if problem := problem or mismatch(given.sketches, wanted.sketches, case.tolerance):
            problems[case.key] = problem
    assert not problems


def test_a_sketch_shows_one_wrong_element_or_another_order() -> None:
    right = np.arange(10_000)
    for wrong in (right + (right == 7777), right[::-1], right.astype(np.int32), right[:, None]):
        assert mismatch([sketch(wrong)], [sketch(right)], None)
    assert mismatch([sketch(np.array([np.nan]))], [sketch(np.ones(1))], None)
