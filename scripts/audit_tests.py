"""Measures the random programs: which compiler code they reach, and which planted faults they catch.

It builds a copy of the tree in target/audit with coverage counters, and with each fault behind
a switch. It needs rustup's `llvm-tools`. The lines that nothing reached are left in
target/audit/unreached.txt. It fails if a fault goes unnoticed.
"""

import argparse
import functools
import os
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
AUDIT = ROOT / "target/audit"
CRATES = ["base", "graph", "transform", "compiler", "kernel", "codegen"]
# Another processor's back end, and what only prints.
UNMEASURED = r"aarch64|print\.rs|report"

# What is wrong, the file, its text with the expression between « and », the wrong expression,
# and the family to try first.
FAULTS = [
    (
        "Simplify: x + 0 is x",
        "compiler/src/optimise/simplify.rs",
        "Binary(Add) if «is(1, -0.0)»",
        "is(1, 0.0)",
        "constants_and",
    ),
    (
        "Ranges: a remainder's bound is one short",
        "compiler/src/optimise/ranges.rs",
        "Some((0, «y.1 - 1»))",
        "y.1 - 2",
        "small_carries",
    ),
    (
        "Joined trips: the index falls behind",
        "compiler/src/optimise/trips.rs",
        "round * «joined», joined",
        "joined - 1",
        "joined_trips",
    ),
    (
        "Transpose: a scan keeps its direction",
        "transform/src/reverse/transpose.rs",
        "reverse: «!reverse»",
        "reverse",
        "small_carries",
    ),
    (
        "Batching: a scan keeps its axis",
        "transform/src/batch/rules.rs",
        "Op::Scan { axis: «axis + 1»",
        "axis",
        "small_carries",
    ),
    (
        "Hoisting: a read leaves its check behind",
        "graph/src/hoist.rs",
        "is_checked |= «self[value].has_effect»",
        "false",
        "no_read_comes",
    ),
    (
        "Lowering: an update takes a buffer one step early",
        "compiler/src/lower/ownership.rs",
        "is_none_or(|last| «last <= now»)",
        "last.saturating_sub(2) <= *now",
        "small_carries",
    ),
    (
        "Merging: a neighbour is read before it is stored",
        "compiler/src/schedule/merge.rs",
        "false => «is_stored(host, &own)» &&",
        "true",
        "small_carries",
    ),
    (
        "Banding: offsets are ignored",
        "compiler/src/schedule/sharing.rs",
        "&& «self.offset == other.offset»",
        "true",
        "shifted_windows",
    ),
    (
        "Planning: a reversed loop is taken to run forward",
        "compiler/src/schedule/overlap.rs",
        "direction) = if «reverse» {",
        "false",
        "rows_built",
    ),
    (
        "Packing: a buffer is freed one step early",
        "compiler/src/plan/pack.rs",
        "filter(|x| «x.0.0 < first»)",
        "x.0.0 <= first",
        "small_carries",
    ),
    (
        "Emission: a scan starts from +0",
        "compiler/src/emit/accumulate.rs",
        "vec![«combiner.identity(dtype)»]",
        "combiner.neutral(dtype)",
        "constants_and",
    ),
    (
        "AVX2: an integer <= is a <",
        "codegen/src/x86/select/condition.rs",
        "=> «(self.apply(greater, x, y), true)»",
        "(self.apply(greater, y, x), false)",
        "small_carries",
    ),
    (
        "GPU: a barrier is left out",
        "compiler/src/emit/gpu/crew.rs",
        "«self.barrier(builder)»;\n            (before, distance)",
        "()",
        "small_programs",
    ),
]


def output(*command: str | Path, **options: object) -> str:
    return str(subprocess.check_output(command, text=True, **options))  # type: ignore[call-overload]


def planted(name: str, text: str) -> str:
    """The file with its faults, on the same lines."""
    for number, (fault, path, marked, wrong, _) in enumerate(FAULTS):
        before, right, after = re.split("[«»]", marked)
        if name == f"crates/raddle-{path}":
            if text.count(before + right + after) != 1:
                sys.exit(f"{name} no longer has the place for “{fault}”")
            is_on = f'|| std::env::var("RADDLE_FAULT") == Ok("{number}".into())'
            switch = f"static ON: std::sync::LazyLock<bool> = std::sync::LazyLock::new({is_on});"
            either = f"({{ {switch} if *ON {{ {wrong} }} else {{ {right} }} }})"
            text = text.replace(before + right + after, before + either + after)
    return text


def build() -> Path:
    listed = output("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines()
    for copy in (AUDIT / "tree").glob("crates/**/*.rs"):
        if str(copy.relative_to(AUDIT / "tree")) not in listed:
            copy.unlink()
    for name in listed:
        text, copy = (ROOT / name).read_bytes(), AUDIT / "tree" / name
        text = planted(name, text.decode()).encode() if name.endswith(".rs") else text
        # An untouched file needs no new build.
        if not copy.exists() or copy.read_bytes() != text:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(text)
    wrapper = AUDIT / "count"
    # The test program itself must have the flag too, to write the counters out.
    names = "|".join([*(f"raddle_{crate}" for crate in CRATES), "differential"])
    wrapper.write_text(
        f"#!/bin/sh\ncase $CARGO_CRATE_NAME in {names})\n"
        '  exec "$@" -C instrument-coverage --cap-lints allow;;\nesac\nexec "$@"\n'
    )
    wrapper.chmod(0o755)
    messages = output(
        *["cargo", "build", "-p", "raddle", "--test", "differential"],
        "--message-format=json-render-diagnostics",
        cwd=AUDIT / "tree",
        env=os.environ | {"RUSTC_WORKSPACE_WRAPPER": str(wrapper)},
    )
    return Path(re.findall(r'"executable":"([^"]+)"', messages)[-1])


def families(tests: Path) -> list[str]:
    """The tests of random programs, the quickest to find a fault first."""
    quiet = os.environ | {"LLVM_PROFILE_FILE": os.devnull}
    names = re.findall(r"(\S+): test", output(tests, "--list", "programs::", env=quiet))
    return sorted(names, key=lambda name: ("small_programs" not in name, "shapes" not in name))


def measure_reach(tests: Path) -> None:
    tools = Path(output("rustc", "--print", "target-libdir").strip()).parent / "bin"
    merged = AUDIT / "counts.profdata"

    # Threads of one process would fight over the counters.
    def count(name: str) -> Path:
        counts = AUDIT / f"{name.split('::')[-1]}.profraw"
        output(tests, "--exact", name, env=os.environ | {"LLVM_PROFILE_FILE": str(counts)})
        return counts

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        output(tools / "llvm-profdata", "merge", "-o", merged, *pool.map(count, families(tests)))
    options = [f"-instr-profile={merged}", f"-ignore-filename-regex={UNMEASURED}", "-format=lcov"]
    lines, reached, unreached = Counter[str](), Counter[str](), []
    for record in output(tools / "llvm-cov", "export", tests, *options).split("SF:")[1:]:
        path = Path(record.partition("\n")[0])
        if crate := re.search(r"crates/(raddle-\w+)/", str(path)):
            text = path.read_text().splitlines()
            for line, runs in re.findall(r"^DA:(\d+),(\d+)", record, re.MULTILINE):
                lines[crate[1]] += 1
                reached[crate[1]] += runs != "0"
                place = f"{path.relative_to(AUDIT / 'tree/crates')}:{line}"
                unreached += [f"{place}: {text[int(line) - 1].strip()}\n"] * (runs == "0")
    (AUDIT / "unreached.txt").write_text("".join(unreached))
    for name, total in [*lines.items(), ("All", lines.total())]:
        print(f"| {name} | {total} | {reached.get(name, reached.total()) / total:.1%} |")


@functools.cache
def failure_of(tests: Path, name: str, fault: str) -> bytes | None:
    """What a family prints, if it fails, crashes or hangs."""
    switches = {"RADDLE_FAULT": fault, "RADDLE_FIRST_FAILURE": "1", "LLVM_PROFILE_FILE": os.devnull}
    command = ["timeout", "900", str(tests), "--exact", name]
    ran = subprocess.run(command, env=os.environ | switches, capture_output=True, check=False)
    return ran.stdout + ran.stderr if ran.returncode else None


def first_failure(tests: Path, fault: int) -> str | None:
    """The first family of programs to fail."""
    for name in sorted(families(tests), key=lambda name: FAULTS[fault][-1] not in name):
        if (failure := failure_of(tests, name, str(fault))) is not None:
            if failure_of(tests, name, "none") is not None:
                sys.exit(f"{name} fails without a fault")
            (AUDIT / f"fault-{fault}.txt").write_bytes(failure)
            return str(name.split("::")[-1])
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="`reach` or faults' numbers; by default, all")
    parts = parser.parse_args().parts or ["reach", *map(str, range(len(FAULTS)))]
    tests, missed = build(), 0
    for part in parts:
        if part == "reach":
            measure_reach(tests)
        else:
            caught = first_failure(tests, int(part))
            missed += caught is None
            print(f"| {FAULTS[int(part)][0]} | {caught or 'not caught'} |", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
