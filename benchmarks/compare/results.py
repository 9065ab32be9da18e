"""Every library's measurement of a case, and the file that keeps them."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from .measurement import Measurement


@dataclass
class Row:
    name: str
    size: str
    peers: list[str]
    measurements: dict[str, Measurement]

    @property
    def key(self) -> str:
        return f"{self.name}/{self.size}"

    def valid(self, library: str) -> Measurement | None:
        measurement = self.measurements.get(library)
        return measurement if measurement and not measurement.problem else None

    @property
    def fastest_peer(self) -> str | None:
        finishers = filter(self.valid, self.peers)
        return min(finishers, key=lambda peer: self.measurements[peer].seconds, default=None)

    @property
    def speedup(self) -> float | None:
        """The fastest peer's time over raddle's."""
        own, peer = self.valid("raddle"), self.fastest_peer
        return self.measurements[peer].seconds / own.seconds if own and peer else None


def save(rows: list[Row], path: Path) -> None:
    path.write_text("[\n" + ",\n".join(json.dumps(asdict(row)) for row in rows) + "\n]\n")


def load(path: Path) -> list[Row]:
    rows = []
    for fields in json.loads(path.read_text()):
        measurements = {name: Measurement(**x) for name, x in fields["measurements"].items()}
        rows.append(Row(fields["name"], fields["size"], fields["peers"], measurements))
    return rows
