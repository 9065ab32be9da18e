"""Times raddle beside its peers on whole programs or single operations, and checks the results.

Each library gets a process of its own, and a fresh one for each program. A time is the median over
batches of calls. Programs are checked against JAX and operations against NumPy, and a library
whose results are wrong sets no time. The exit status is 1 if raddle fails or is wrong anywhere.
"""

import argparse
import sys
from pathlib import Path

from . import contest, libraries, results
from .case import SIZES, Case
from .suites import PROGRAMS, SUITES
from .table import Table


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.compare", description=__doc__)
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        metavar="NAME",
        help="`programs` (the default) or `operations`, then parts of the names of the cases to run",
    )
    add("--size", choices=[*SIZES, "both"], help="default: both for programs, large for operations")
    add("--seconds", type=float, help="how long to time each case; 0 only checks a first call")
    add(
        "--peer",
        action="append",
        choices=libraries.PEERS,
        help="run no other peer but the reference; may repeat",
    )
    add("--json", type=Path, metavar="FILE", help="save the measurements")
    add("--markdown", action="store_true", help="print the tables as Markdown")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the speed-ups")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--peers-from", type=Path, metavar="FILE", help="reuse the peers' saved measurements")
    mode("--show", type=Path, metavar="FILE", help="print or draw saved measurements; run nothing")
    mode("--report", action="store_true", help="print what raddle compiles; time nothing")
    mode("--list", action="store_true", help="print the cases and their peers; run nothing")
    return parser


def _print_reports(cases: list[Case]) -> int:
    from .libraries.raddle import Raddle

    status = 0
    for case in cases:
        try:
            print(f"{case.key}\n{Raddle().report(case)}\n")
        except Exception as error:  # noqa: BLE001 (no case may stop the others)
            print(f"FAILED {case.key}: {error!r}\n")
            status = 1
    return status


def main() -> int:
    parser = _parser()
    options = parser.parse_intermixed_args()
    names = options.names
    suite = SUITES[names.pop(0)] if names and names[0] in SUITES else PROGRAMS
    sizes = {None: suite.default_sizes, "both": SIZES}.get(options.size, (options.size,))
    for name in names:
        if not any(name in case.name for case in suite.cases):
            parser.error(f"none of the {suite.name} has {name!r} in its name; see --list")
    cases = [
        case
        for case in suite.cases
        if case.size in sizes and (not names or any(name in case.name for name in names))
    ]
    if options.list:
        print(*(f"{case.key}: {', '.join(case.peers)}" for case in cases), sep="\n")
        return 0
    if options.report:
        return _print_reports(cases)

    for path in filter(None, (options.json, options.chart)):
        if not path.parent.is_dir():
            parser.error(f"cannot write {path}: there is no such folder")
        if path.is_dir():
            parser.error(f"cannot write {path}: it is a folder")
    if options.chart and (options.chart.suffix != ".svg" or options.seconds == 0):
        parser.error("--chart needs a name that ends in .svg, and timed calls")
    if options.seconds is not None and options.seconds < 0:
        parser.error("--seconds cannot be negative")
    source = options.show or options.peers_from
    try:
        saved = {row.key: row for row in results.load(source)} if source else {}
    except (OSError, KeyError, TypeError, ValueError) as error:
        parser.error(f"cannot read {source}: {error}")
    if options.show:
        arriving = iter([saved[case.key] for case in cases if case.key in saved])
        if not any(case.key in saved for case in cases):
            parser.error(f"{source} has none of the chosen {suite.name}")
    else:
        budget = suite.seconds if options.seconds is None else options.seconds
        isolated = suite.isolated and not options.peers_from
        arriving = contest.run(
            cases, budget=budget, isolated=isolated, saved=saved, only=options.peer
        )

    table, rows = Table([case.name for case in cases], suite.cliff, options.markdown), []
    if options.seconds == 0:
        print("All times are of first calls, compiling included.\n")
    print(table.heading(), flush=True)
    try:
        for row in arriving:
            rows.append(row)
            print(table.line(row), flush=True)
    finally:
        # An interrupted run keeps its rows, and `--peers-from` then measures only what is missing.
        if options.json:
            results.save(list((saved | {row.key: row for row in rows}).values()), options.json)
    print(*table.summary(rows), sep="\n")
    if options.chart:
        from . import chart

        chart.draw(rows, options.chart)
    return 0 if all(row.valid("raddle") for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
