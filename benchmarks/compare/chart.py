"""Draws each case's speed-up over its fastest peer."""

import math
from pathlib import Path
from statistics import geometric_mean

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from .results import Row

# The background is transparent, so each colour is a middle tone that shows on white and on black.
INK = "#7d8590"
MARKS = {"large": ("#2f81f7", "o"), "small": ("#d9730d", "D")}
STYLE = {
    "font.size": 9,
    # Text stays text, which keeps the file small, and the salt fixes the names of its elements.
    "svg.fonttype": "none",
    "svg.hashsalt": "raddle",
    "text.color": INK,
    "axes.labelcolor": INK,
    "xtick.color": INK,
    "ytick.color": INK,
}


def draw(rows: list[Row], path: Path) -> None:
    speedups = {
        size: {row.name: row.speedup for row in rows if row.size == size and row.speedup}
        for size in MARKS
    }
    ranking = speedups["small"] | speedups["large"]
    names = sorted({row.name for row in rows}, key=lambda name: (ranking.get(name, 0), name))
    failed = {row.name for row in rows if not row.speedup}
    values = [1, *speedups["small"].values(), *speedups["large"].values()]
    low, high = min(values) / 1.3, max(values) * 1.3
    powers = range(math.ceil(math.log2(low)), math.floor(math.log2(high)) + 1)

    with matplotlib.style.context(["default", STYLE]):
        figure = Figure(figsize=(7.5, 1.1 + 0.19 * len(names)), layout="constrained")
        axes = figure.add_subplot(xscale="log", xlim=(low, high), ylim=(-0.7, len(names) - 0.3))
        axes.axvspan(low, 1, color=INK, alpha=0.12, linewidth=0)
        axes.axvline(1, color=INK, linewidth=1)
        for size, (colour, marker) in MARKS.items():
            if series := speedups[size]:
                label = f"{size}: geometric mean {geometric_mean(series.values()):.2f}"
                heights = [names.index(name) for name in series]
                axes.plot(list(series.values()), heights, marker, color=colour, ms=5, label=label)
        axes.set_xticks(
            [2.0**power for power in powers],
            [f"{2**power}×" if power >= 0 else f"1/{2**-power}" for power in powers],
        )
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_yticks(range(len(names)), [x + " (failed)" * (x in failed) for x in names])
        axes.set_xlabel("raddle's speed over the fastest peer's; it loses in the shaded part")
        axes.tick_params(length=0)
        axes.grid(color=INK, alpha=0.2, linewidth=0.6)
        axes.spines[:].set_visible(False)
        figure.legend(loc="outside upper center", ncols=2, frameon=False)
        figure.savefig(path, format="svg", transparent=True, metadata={"Date": None})
