"""Fits the polynomials of the elementary functions and writes them, with their constants, as Rust.

Run it with no arguments; it needs mpmath. Each polynomial is the shortest whose weighted error,
with the coefficients rounded to their format, is within a tolerance.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import mpmath as mp

OUTPUT = Path(__file__).parents[1] / "crates/raddle-kernel/src/elementary/coefficients.rs"
PRECISIONS = {"single": 24, "double": 53}
GRID_POINTS = 400
TURN_WORDS = 19

Function = Callable[[mp.mpf], mp.mpf]


@dataclass(frozen=True)
class Fit:
    """A polynomial P close to `target`. An error in P(v), times `weight(v)`, counts in units of
    2^-precision: a weight that gives the function's relative error bounds its error in ULP."""

    name: str
    meaning: str
    low: mp.mpf
    high: mp.mpf
    target: Function
    weight: Function
    tolerance: float


@dataclass(frozen=True)
class Sample:
    """The value that a polynomial should have at one point, and how much that matters."""

    point: mp.mpf
    target: mp.mpf
    weight: mp.mpf


def odd(name: str, meaning: str, function: Function, limit: mp.mpf, tolerance: float) -> Fit:
    """The P of `function(x) = x + x^3 P(x^2)`, for |x| up to `limit`."""
    return Fit(
        name,
        f"{meaning} = x + x^3 P(x^2)",
        0,
        mp.mpf(limit) ** 2,
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        tolerance,
    )


def fits(precision: int) -> Iterator[Fit]:
    """Every polynomial of one format. The intervals leave room for inexact reductions."""
    single = precision == 24
    reduced = mp.log(2) / 2 + 1e-4
    yield Fit(
        "EXP",
        "exp(x) = 1 + x P(x)",
        -reduced,
        reduced,
        lambda x: mp.expm1(x) / x,
        lambda x: -x if x < 0 else x / 2,
        1.3,
    )
    yield Fit(
        "EXPM1",
        "exp(x) = 1 + x + x^2 P(x)",
        -reduced,
        reduced,
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: abs(x**2 / mp.expm1(x)),
        0.35,
    )
    root = mp.sqrt(2)
    ratio = 2 * (root - 1) / (root + 1) + 1e-6
    if single:
        yield Fit(
            "LOG",
            "Single: log(1 + x) = x + x^2 P(x). Double: 2 atanh(x / 2) = x + x^3 P(x^2)",
            1 / root - 1,
            root - 1,
            lambda x: (mp.log1p(x) - x) / x**2,
            lambda x: abs(x**2 / mp.log1p(x)),
            0.6,
        )
    else:
        yield odd("LOG", "2 atanh(x / 2)", lambda x: 2 * mp.atanh(x / 2), ratio, 0.1)
    yield Fit(
        "POWER_LOG",
        "2 atanh(x / 2) = x + x^3 / 12 + x^5 P(x^2)",
        0,
        ratio**2,
        lambda z: (2 * mp.atanh(mp.sqrt(z) / 2) / mp.sqrt(z) - 1 - z / 12) / z**2,
        # A power multiplies the logarithm's relative error by up to the range of `exp`.
        lambda z: z**2 * (104 if single else 745),
        0.15,
    )
    quarter = mp.pi / 4 + (0.01 if single else 1e-6)
    yield odd("SINE", "sin(x)", mp.sin, quarter, 0.15)
    yield Fit(
        "COSINE",
        "cos(x) = 1 + x^2 P(x^2)",
        0,
        quarter**2,
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z,
        0.15,
    )
    if single:
        yield odd("WIDE_SINE", "Up to a quarter turn, sin(x)", mp.sin, mp.pi / 2 + 0.01, 0.3)
    yield odd("ASIN", "asin(x)", mp.asin, 0.5, 0.2)
    yield odd("ATAN", "atan(x)", mp.atan, 0.5, 0.15)
    yield odd("SINH", "sinh(x)", mp.sinh, 1, 0.5)
    yield odd("TANH", "tanh(x)", mp.tanh, 0.7, 0.6)
    yield Fit(
        "ERF",
        "erf(x) = x + x P(x^2)",
        0,
        1,
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        0.9,
    )
    slack = mp.ldexp(0.25, -precision)
    yield Fit(
        "ERFC",
        "erfc(1 + x) = P(x)^4",
        0,
        3 if single else 5,
        lambda x: mp.root(mp.erfc(1 + x), 4),
        # The fourth power is far from linear where erfc is below the rounding error.
        lambda x: slack / (mp.root(mp.erfc(1 + x) + slack, 4) - mp.root(mp.erfc(1 + x), 4)),
        0.3,
    )


def errors_of(coefficients: Sequence[mp.mpf], samples: Sequence[Sample]) -> list[mp.mpf]:
    """The weighted error at each sample."""
    return [(mp.polyval(coefficients[::-1], s.point) - s.target) * s.weight for s in samples]


def minimax(samples: Sequence[Sample], terms: int) -> list[mp.mpf]:
    """The coefficients with the least greatest error, by the Remez exchange."""
    reference = [(2 * i + 1) * len(samples) // (2 * terms + 2) for i in range(terms + 1)]
    while True:
        chosen = [samples[i] for i in reference]
        rows = [
            [s.point**power for power in range(terms)] + [(-1) ** i / s.weight]
            for i, s in enumerate(chosen)
        ]
        *coefficients, level = mp.lu_solve(rows, [s.target for s in chosen])
        errors = errors_of(coefficients, samples)
        sizes = [abs(error) for error in errors]
        if max(sizes) <= 1.001 * abs(level):
            return list(coefficients)
        # Peaks below the level are left out, so that the level rises and the exchange ends.
        high = [i for i, size in enumerate(sizes) if size >= 0.999999 * abs(level)]
        runs = groupby(high, key=[error > 0 for error in errors].__getitem__)
        reference = [max(run, key=sizes.__getitem__) for _, run in runs]
        while len(reference) > terms + 1:
            reference.pop(0 if sizes[reference[0]] < sizes[reference[-1]] else -1)


def rounded_minimax(samples: Sequence[Sample], terms: int, precision: int) -> list[mp.mpf]:
    """Rounds one coefficient at a time, and lets the later ones make up for it."""
    if terms == 0:
        return []
    first = mp.mpf(minimax(samples, terms)[0], prec=precision)
    rest = [Sample(s.point, (s.target - first) / s.point, s.weight * abs(s.point)) for s in samples]
    return [first, *rounded_minimax(rest, terms - 1, precision)]


def solve(fit: Fit, precision: int) -> list[mp.mpf]:
    """The shortest polynomial that meets the tolerance."""
    nodes = [(1 - mp.cospi((i + 0.5) / mp.mpf(GRID_POINTS))) / 2 for i in range(GRID_POINTS)]
    points = [fit.low + (fit.high - fit.low) * node for node in nodes]
    samples = [Sample(v, fit.target(v), mp.ldexp(fit.weight(v), precision)) for v in points]

    def worst(coefficients: Sequence[mp.mpf]) -> float:
        return float(max(map(abs, errors_of(coefficients, samples))))

    for terms in range(2, 30):
        if worst(minimax(samples, terms)) <= fit.tolerance:
            coefficients = rounded_minimax(samples, terms, precision)
            if (error := worst(coefficients)) <= fit.tolerance:
                print(f"{fit.name}, {precision} bits: {terms} terms, error {error:.2f}")
                return coefficients
    raise ValueError(f"no polynomial meets the tolerance of {fit.name}")


def split(value: mp.mpf, count: int, precision: int) -> list[mp.mpf]:
    """Positive floats, each far below the one before, that add up to `value`."""
    if count == 1:
        return [mp.mpf(value, prec=precision)]
    first = mp.mpf(value, prec=precision, rounding="d")
    return [first, *split(value - first, count - 1, precision)]


def turn_words() -> list[int]:
    """The fraction 1 / (2 pi) in little-endian words, and a word for its integer part."""
    with mp.workprec(64 * TURN_WORDS + 64):
        bits = int(mp.ldexp(1 / (2 * mp.pi), 64 * TURN_WORDS))
    return [bits >> 64 * i & (1 << 64) - 1 for i in range(TURN_WORDS + 1)]


def rust_slice(items: Sequence[str], indent: str) -> str:
    """A slice literal with three items on a line."""
    rows = [f"{indent}    {', '.join(items[i : i + 3])},\n" for i in range(0, len(items), 3)]
    return f"&[\n{''.join(rows)}{indent}]" if rows else "&[]"


def main() -> None:
    """Writes the file."""
    mp.mp.prec = 256
    constants = [
        ("PI", "pi", mp.pi, 3),
        ("LN_2", "log(2)", mp.log(2), 2),
        ("LOG2_E", "log2(e)", 1 / mp.log(2), 2),
        ("LOG10_E", "log10(e)", 1 / mp.log(10), 2),
        ("LOG10_2", "log10(2)", mp.log10(2), 2),
        ("TWELFTH", "1 / 12", mp.mpf(1) / 12, 2),
    ]
    tables: dict[str, dict[str, list[mp.mpf]]] = {}
    meanings: dict[str, str] = {}
    for field, precision in PRECISIONS.items():
        for name, meaning, value, count in constants:
            meanings[name] = f"Positive parts that add up to {meaning}"
            tables.setdefault(name, {})[field] = split(+value, count, precision)
        for fit in fits(precision):
            meanings.setdefault(fit.name, fit.meaning)
            tables.setdefault(fit.name, {})[field] = solve(fit, precision)

    lines = [
        "//! Written by `scripts/fit_coefficients.py`. Polynomials start with the constant term.",
        "#![allow(clippy::approx_constant)]\n",
        "use super::Numbers;\n",
    ]
    for name, table in tables.items():
        lines += [f"/// {meanings[name]}.", f"pub const {name}: Numbers = Numbers {{"]
        for field in PRECISIONS:
            numbers = [repr(float(number)) for number in table.get(field, [])]
            lines.append(f"    {field}: {rust_slice(numbers, '    ')},")
        lines.append("};\n")
    words = rust_slice([f"{word:#018x}" for word in turn_words()], "")
    lines.append("/// 1 / (2 pi) in little-endian words, of which the last is the integer part.")
    lines.append(f"pub static TURNS_PER_RADIAN: &[u64] = {words};\n")
    OUTPUT.write_text("\n".join(lines))


if __name__ == "__main__":
    main()
