"""Measures cases in a process that loads only one library, and survives that process's death."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from . import libraries
from .case import Case
from .measurement import Measurement, measure
from .suites import SUITES

SECONDS_ALLOWED_A_CASE = 180
# glibc would hand each large result back to the kernel, and the next call would fault it in again.
# raddle keeps such memory by itself, so the peers are spared that too.
KEEP_FREED_MEMORY = f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**36}"


def measure_apart(
    cases: Sequence[Case], library: str, budget: float
) -> Iterator[tuple[Case, Measurement]]:
    """Measures the cases in one new process. If a case kills it, another takes over the rest."""
    tuning = {} if library == "raddle" else {"GLIBC_TUNABLES": KEEP_FREED_MEMORY}
    waiting = list(cases)
    while waiting:
        keys = [case.key for case in waiting]
        with subprocess.Popen(
            [sys.executable, "-m", __name__, library, str(budget), *keys],
            cwd=Path(__file__).parents[2],
            env=os.environ | tuning,
            stdout=subprocess.PIPE,
        ) as process:
            assert process.stdout
            for line in process.stdout:
                yield waiting.pop(0), Measurement(**json.loads(line))
        if waiting:
            status = process.returncode
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            yield waiting.pop(0), Measurement(problem=f"the process ended: {cause}")


def _serve(library: str, budget: str, *keys: str) -> None:
    # Whatever a library prints goes to the error stream, and so cannot corrupt the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    cases = {case.key: case for suite in SUITES.values() for case in suite.cases}
    for key in keys:
        # Left unhandled, the alarm ends the process even inside compiled code.
        signal.alarm(SECONDS_ALLOWED_A_CASE)
        try:
            measurement = measure(cases[key], libraries.load(library), float(budget))
        except Exception as error:  # noqa: BLE001 (no case may stop the others)
            summary = str(error).strip().partition("\n")[0]
            measurement = Measurement(problem=f"{type(error).__name__}: {summary}")
        measurement.cold = key == keys[0]
        print(json.dumps(asdict(measurement)), file=answers, flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
