"""Rows and their means, as aligned text or as Markdown."""

from collections.abc import Iterator, Sequence
from statistics import geometric_mean

from .case import SIZES
from .measurement import Measurement
from .results import Row


def duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms")
    value = seconds * scale
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def _time(measurement: Measurement | None) -> str:
    return duration(measurement.seconds) if measurement else "failed"


class Table:
    def __init__(self, names: Sequence[str], cliff: float | None, markdown: bool) -> None:
        self.cliff, self.markdown = cliff, markdown
        self.ratio_name = "Time ratio" if cliff else "Speed-up"
        self.name_width = max(map(len, names))

    def _line(self, name: str, *cells: str) -> str:
        if self.markdown:
            return f"| {' | '.join([name, *cells])} |"
        columns = zip(cells, ("<5", ">9", ">9", "<14", ">10", ">10"), strict=True)
        return "  ".join([name.ljust(self.name_width), *(format(*column) for column in columns)])

    def _quoted(self, speedup: float) -> float:
        return 1 / speedup if self.cliff else speedup

    def _is_flagged(self, row: Row) -> bool:
        return row.speedup is not None and 1 / row.speedup > (self.cliff or 1)

    def heading(self) -> str:
        titles = ["Case", "Size", "raddle", "Peer", "Fastest peer", self.ratio_name, "First call"]
        return self._line(*titles) + ("\n" + "|---" * len(titles) + "|" if self.markdown else "")

    def line(self, row: Row) -> str:
        own, peer = row.valid("raddle"), row.fastest_peer or ""
        ratio = f"{self._quoted(row.speedup):.2f}" if row.speedup else ""
        if self._is_flagged(row):
            ratio = f"**{ratio}**" if self.markdown else f"! {ratio}"
        first_call = duration(own.first_call) if own else ""
        times = _time(own), _time(row.valid(peer))
        return self._line(row.name, row.size, *times, peer, ratio, first_call)

    def summary(self, rows: list[Row]) -> Iterator[str]:
        """The flagged rows, worst first, then the means and the failures."""
        flagged = sorted(filter(self._is_flagged, rows), key=lambda row: row.speedup or 0)
        if flagged:
            verdict = f"take over {self.cliff} times as long as" if self.cliff else "lose to"
            yield f"\n{len(flagged)} of {len(rows)} {verdict} the fastest peer:\n"
            yield self.heading()
            yield from map(self.line, flagged)
        yield ""
        for size in SIZES:
            yield from self._means(size, [row for row in rows if row.size == size])
        for row in rows:
            for library, measurement in row.measurements.items():
                if measurement.problem:
                    yield f"- FAILED {row.key} with {library}: {measurement.problem}"

    def _means(self, size: str, rows: list[Row]) -> Iterator[str]:
        if speedups := [row.speedup for row in rows if row.speedup]:
            mean, worst = self._quoted(geometric_mean(speedups)), self._quoted(min(speedups))
            yield (
                f"- {self.ratio_name}, {len(speedups)} {size} cases: "
                f"geometric mean {mean:.2f}, worst {worst:.2f}"
            )
        pairs = [
            (own, jax)
            for row in rows
            if (own := row.valid("raddle")) and (jax := row.valid("jax")) and jax.cold
        ]
        if pairs:
            mean = geometric_mean(jax.first_call / own.first_call for own, jax in pairs)
            caveat = "" if all(own.cold for own, _ in pairs) else " (raddle's process was warm)"
            yield (
                f"- First call, JAX's time over raddle's, {len(pairs)} {size} cases: "
                f"geometric mean {mean:.1f}{caveat}"
            )
