"""The two sets of cases, and how each is run and judged."""

from dataclasses import dataclass

from . import operations, programs
from .case import SIZES, Case


@dataclass(frozen=True)
class Suite:
    name: str
    cases: list[Case]
    default_sizes: tuple[str, ...]
    # How long each library is timed on each case.
    seconds: float
    # Whether each name gets fresh processes, so that its first call is a cold one.
    isolated: bool
    # A search for cliffs quotes raddle's time over the peer's, and flags those above this. Without
    # it the quoted ratio is the inverse, a speed-up.
    cliff: float | None = None


PROGRAMS = Suite("programs", programs.CASES, SIZES, seconds=0.3, isolated=True)
OPERATIONS = Suite("operations", operations.CASES, ("large",), 0.05, isolated=False, cliff=1.5)
SUITES = {suite.name: suite for suite in (PROGRAMS, OPERATIONS)}
