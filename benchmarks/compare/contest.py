"""Gives each library its turn on each case, and checks the results."""

import itertools
from collections.abc import Collection, Iterator, Mapping

from .case import Case
from .measurement import Measurement
from .results import Row
from .sketch import mismatch
from .worker import measure_apart


def _check(case: Case, measurement: Measurement, expected: Measurement) -> None:
    if measurement.problem or measurement is expected:
        return
    if expected.problem:
        measurement.problem = f"unchecked, because {case.reference} failed"
    else:
        measurement.problem = mismatch(measurement.sketches, expected.sketches, case.tolerance)
    # Only the reference's results are worth saving.
    measurement.sketches = []


def _run_together(
    cases: list[Case], budget: float, saved: Mapping[str, Row], only: Collection[str] | None
) -> Iterator[Row]:
    rows, turns = {}, dict[str, list[Case]]()
    for case in cases:
        known = dict(saved[case.key].measurements) if case.key in saved else {}
        rows[case.key] = Row(case.name, case.size, list(case.peers), known)
        peers = [peer for peer in case.peers if only is None or peer in only]
        for library in dict.fromkeys([case.reference, *peers]):
            if library not in known:
                turns.setdefault(library, []).append(case)
    # The reference goes first, and raddle last, so that each of its answers completes a row.
    order = sorted(turns.items(), key=lambda turn: turn[0] != cases[0].reference)
    for library, own_cases in [*order, ("raddle", cases)]:
        for case, measurement in measure_apart(own_cases, library, budget):
            row = rows[case.key]
            row.measurements[library] = measurement
            _check(case, measurement, row.measurements[case.reference])
            if library == "raddle":
                yield row


def run(
    cases: list[Case],
    *,
    budget: float,
    isolated: bool,
    saved: Mapping[str, Row],
    only: Collection[str] | None,
) -> Iterator[Row]:
    """The row of each case. A peer runs if `only` allows it and `saved` lacks its measurement."""
    for _, group in itertools.groupby(cases, lambda case: isolated and case.name):
        yield from _run_together(list(group), budget, saved, only)
