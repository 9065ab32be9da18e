"""Prints each function's worst error in ULP, as Markdown, and fails if one is over its bound.

Where a function's arguments have at most 32 bits in all, every input is tried, against the same
function in `float64`. Every function and type is also sampled against NumPy's `longdouble`, which
makes that reference trustworthy. mpmath then confirms each real function's worst case.

It needs mpmath, and a `longdouble` that is wider than `float64`, as on Linux.
"""

import argparse
import hashlib
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import mpmath as mp
import numpy as np
import raddle as rd

# The same formulas serve raddle's arrays, NumPy's and mpmath's numbers.
Values = Any
Function = Callable[..., Values]

SAMPLES = 1 << 20
COMPLEX_SAMPLES = 1 << 18
COMPLEX_BOUND = 8
ROW = 1 << 12
PI = 4 * np.arctan(np.longdouble(1))


@dataclass(frozen=True)
class Format:
    """A floating-point type, and the unsigned integer of its width."""

    dtype: rd.DType
    unsigned: rd.DType
    fraction_bits: int
    bias: int

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    def round(self, x: Values) -> Values:
        """The nearest numbers of this type, as `float64`."""
        return np.asarray(rd.asarray(np.asarray(x, float)).astype(self.dtype).astype(rd.float64))

    def ulp(self, size: Values) -> Values:
        """The spacing of this type's numbers, in a wider type of either library."""
        if isinstance(size, rd.Array):
            power = (size.view(rd.int64) & 0x7FF << 52).view(rd.float64)
        else:
            power = np.ldexp(np.longdouble(0.5), np.frexp(size)[1]) * (size != 0)
        xp = power.__array_namespace__()
        return xp.clip(power, 2.0 ** (1 - self.bias), 2.0**self.bias) * 2.0**-self.fraction_bits

    def errors(self, got: Values, exact: Values, size: Values | None = None) -> Values:
        """Errors in ULP of `size`, or else of `exact`. A wrong NaN or zero, or sign, is infinite."""
        xp = got.__array_namespace__()
        # An overflow counts as the number after the greatest.
        beyond = xp.asarray(2.0, dtype=got.dtype) ** (self.bias + 1)
        nearest = xp.where(xp.isinf(got), xp.maximum(xp.abs(exact), beyond), xp.abs(got))
        if size is None:
            distance = xp.abs(nearest - xp.abs(exact)) / self.ulp(exact)
            is_wrong = (xp.signbit(got) != xp.signbit(exact)) | ((exact == 0) & (got != 0))
            error = xp.where(is_wrong, math.inf, xp.where(got == exact, 0.0, distance))
        else:
            distance = xp.abs(xp.copysign(nearest, got) - exact) / self.ulp(size)
            error = xp.where(got == exact, 0.0, distance)
        error = xp.where(xp.isnan(error), math.inf, error)
        is_nan = xp.isnan(exact)
        return xp.where(xp.isnan(got) == is_nan, xp.where(is_nan, 0.0, error), math.inf)


SINGLE = Format(rd.float32, rd.uint32, 23, 127)
DOUBLE = Format(rd.float64, rd.uint64, 52, 1023)
FORMATS = [
    SINGLE,
    DOUBLE,
    Format(rd.float16, rd.uint16, 10, 15),
    Format(rd.bfloat16, rd.uint16, 7, 127),
]


def landmarks(format: Format) -> Values:
    """Where some function has a zero or a pole, changes its formula, overflows or underflows."""
    depths = [0.5, 1.5, format.fraction_bits + 2, format.bias + format.fraction_bits]
    depths += [format.bias + step for step in (-1, 1, 2)]
    ordinary = [0.25, 0.5, 0.5**0.5, 0.7, 1, 2**0.5, 2, 4, 6, 10, 20, math.pi / 4, math.pi / 2]
    exponents = [1 - format.bias, -format.fraction_bits - 2, 17, 30, format.bias // 2, format.bias]
    exponents += [sign * (format.fraction_bits // 2 + 2) for sign in (-1, 1)]
    return np.concatenate([ordinary, np.multiply(depths, math.log(2)), np.exp2(exponents)])


def special_values(format: Format) -> Values:
    """Zeros, infinities, NaN, the ends of each range, and numbers that matter to `pow`."""
    epsilon, least = 2.0**-format.fraction_bits, 2.0 ** (1 - format.bias)
    sizes = [0, least * epsilon, least * (1 - epsilon), least, (2 - epsilon) * 2.0**format.bias]
    sizes += [0.5, 1 - epsilon / 2, 1, 1 + epsilon, 2, 3, 1 / epsilon + 1, math.inf, math.nan]
    # The `float64` that is nearest to a multiple of a quarter turn.
    sizes.append(6381956970095103 * 2.0**797)
    return np.concatenate([sizes, np.negative(sizes)])


def around(centres: Values, format: Format, random: np.random.Generator) -> Values:
    """A number near each centre, at any distance from one ULP to half its size."""
    reach = np.exp2(random.uniform(-format.fraction_bits - 1, -1, centres.shape))
    return centres * (1 + reach * random.uniform(-1, 1, centres.shape))


def numbers(format: Format, count: int, random: np.random.Generator) -> Values:
    """A shuffled mix of all exponents, moderate numbers, and the neighbours of hard ones."""
    share = count // 8

    def spread(low: float, high: float) -> Values:
        return np.ldexp(random.uniform(1, 2, share), random.integers(int(low), int(high), share))

    kinds = [
        spread(-format.bias - format.fraction_bits, format.bias + 1),
        spread(-format.fraction_bits - 4, format.fraction_bits + 4),
        spread(-6, 6),
        random.uniform(0, 1, share),
        random.uniform(0, 4, share),
        random.uniform(0, (format.bias + format.fraction_bits) * 0.7, share),
        around(random.choice(landmarks(format), share), format, random),
        (np.rint(spread(0, 40)) * PI / 2).astype(float),
    ]
    return random.permutation(np.concatenate(kinds)) * random.choice([-1.0, 1.0], count)


def arguments(arity: int, format: Format, count: int, random: np.random.Generator) -> Values:
    """A row for each argument, with every combination of special values."""
    rows = np.stack([numbers(format, count, random) for _ in range(arity)])
    if arity == 2:
        x, y = rows.reshape(2, 4, -1)
        # Arguments of like size, powers over the whole range of results, and whole exponents.
        y[0] = x[0] * random.uniform(-3, 3, x[0].shape)
        x[1] = np.abs(x[1])
        depth = format.bias + format.fraction_bits
        y[1] = random.uniform(-depth, depth, x[1].shape) / np.log2(x[1])
        y[2, ::2] = np.rint(y[2, ::2])
    grid = np.reshape(np.meshgrid(*[special_values(format)] * arity), (arity, -1))
    return format.round(np.concatenate([rows, grid], axis=1))


def erf(x: Values) -> Values:
    """NumPy has none. This series has no cancellation, and from 6.5 on the result rounds to 1."""
    result = np.sign(x)
    for low, high, terms in [(0, 1, 24), (1, 6.5, 130)]:
        chosen = (low <= abs(x)) & (abs(x) < high)
        square, total = x[chosen] ** 2, np.longdouble(1)
        for term in range(terms, 0, -1):
            total = 1 + total * square / (term + 0.5)
        result[chosen] = 2 / np.sqrt(PI) * np.exp(-square) * total * x[chosen]
    return result


class Wide:
    """NumPy's functions on `longdouble`, and what the formulas below need besides."""

    pi, erf = PI, staticmethod(erf)

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)


class Exact:
    """The same names in mpmath."""

    pow, maximum, minimum = map(staticmethod, (mp.power, max, min))

    def log2(self, x: Values) -> Values:
        return mp.log(x, 2)

    def __getattr__(self, name: str) -> Any:
        return getattr(mp, name)


@dataclass(frozen=True)
class Case:
    """A function, and its definition in terms of a library's names."""

    name: str
    function: Function
    definition: Function
    arity: int = 1
    bound: float = 2
    # What the ULP is of, where terms cancel so that the result's own would be meaningless.
    size: Function | None = None
    is_swept: bool = True
    # 1 if even and -1 if odd, where the reference is so dear that both signs should share it.
    parity: int = 0

    def run(self, format: Format, inputs: Values) -> Values:
        """raddle's results, as `float64`. Only under `jit` is a host scalar a constant."""
        result = rd.jit(self.function)(*(rd.asarray(row).astype(format.dtype) for row in inputs))
        return np.asarray(result.astype(rd.float64))

    def errors(self, format: Format, inputs: Values, got: Values, exact: Values) -> Values:
        size = self.size and self.size(got.__array_namespace__(), exact, *inputs)
        return format.errors(got, exact, size)


def named(name: str, arity: int = 1, bound: float = 2) -> Case:
    def definition(xp: Any, *x: Values) -> Values:
        return getattr(xp, name)(*x)

    parity = {"sin": -1, "cos": 1, "tan": -1}.get(name, 0)
    return Case(name, getattr(rd, name), definition, arity, bound, parity=parity)


def power(exponent: float, is_swept: bool) -> Case:
    """Constant exponents have code of their own."""

    def definition(xp: Any, x: Values) -> Values:
        # NumPy would take a square root for a lone exponent of 1/2, which differs at -0 and -inf.
        return xp.pow(x, np.full_like(x, exponent) if isinstance(x, np.ndarray) else exponent)

    name = f"x ** {exponent:g}" if is_swept else "x ** other constants"
    return Case(name, lambda x: x**exponent, definition, is_swept=is_swept)


def sigmoid(xp: Any, x: Values) -> Values:
    return 1 / (1 + xp.exp(-x))


def softplus(xp: Any, x: Values) -> Values:
    return xp.maximum(x, 0) + xp.log1p(xp.exp(-abs(x)))


def logaddexp(xp: Any, x: Values, y: Values) -> Values:
    if isinstance(x, np.ndarray):
        return np.logaddexp(x, y)
    return xp.maximum(x, y) + xp.log1p(xp.exp(-abs(x - y)))


def gelu(xp: Any, x: Values) -> Values:
    return x / 2 * (1 + xp.erf(x * xp.sqrt(xp.pi / xp.pi / 2)))


def gelu_tanh(xp: Any, x: Values) -> Values:
    return x / 2 * (1 + xp.tanh(xp.sqrt(2 / xp.pi) * (x + x * x * x * 44715 / 1000000)))


ONE_ARGUMENT = [
    *("exp", "expm1", "log", "log1p", "log2", "log10"),
    *("sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
]
SWEPT_EXPONENTS = [-2, -0.5, 1.5, 3, 4]
OTHER_EXPONENTS = [half / 2 for half in range(-34, 35) if half / 2 not in SWEPT_EXPONENTS]
ELEMENTARY = [
    named("sqrt", bound=0.501),
    Case("rsqrt", rd.rsqrt, lambda xp, x: 1 / xp.sqrt(x)),
    *map(named, [*ONE_ARGUMENT, "erf"]),
    *(named(name, 2) for name in ("atan2", "hypot", "pow")),
    *(power(exponent, True) for exponent in SWEPT_EXPONENTS),
    *(power(exponent, False) for exponent in OTHER_EXPONENTS),
]
COMPOSITIONS = [
    Case("sigmoid", rd.nn.sigmoid, sigmoid, bound=4),
    Case("softplus", rd.nn.softplus, softplus, bound=4),
    Case("silu", rd.nn.silu, lambda xp, x: x * sigmoid(xp, x), bound=400),
    Case("gelu", lambda x: rd.nn.gelu(x, False), gelu, size=lambda xp, exact, x: x),
    Case("gelu_tanh", rd.nn.gelu, gelu_tanh, size=lambda xp, exact, x: x),
    Case(
        "logaddexp",
        rd.logaddexp,
        logaddexp,
        arity=2,
        bound=40,
        size=lambda xp, exact, x, y: xp.maximum(abs(exact), abs(xp.maximum(x, y))),
    ),
]


@dataclass(frozen=True, order=True)
class Worst:
    """The greatest error found, and its arguments."""

    error: float
    inputs: tuple[float, ...]


def decode(rows: Values, columns: Values, format: Format) -> Values:
    """The numbers at these places in a table of all bit patterns."""
    return (rows[:, None] * ROW + columns).astype(format.unsigned).view(format.dtype)


def parabola(terms: Values, columns: Values) -> Values:
    return (terms[2] * columns + terms[1]) * columns + terms[0]


def fit(case: Case, rows: Values) -> tuple[Values, Values]:
    """Whether a parabola can stand for the reference along each row, and a model of the row.

    The model is the first result, the ULP, and the parabola's terms in ULP from that result. Three
    values of the reference make the parabola, and three more test it.
    """
    half = ROW // 2 - 1
    columns = np.array([0, half, 2 * half, half // 2, 3 * half // 2, ROW - 1], np.uint32)
    x = decode(rows, columns, SINGLE).astype(rd.float64)
    exact = case.function(x)
    rounded = exact.astype(rd.float32)
    start, ulp = rounded[:, :1], SINGLE.ulp(abs(case.size(rd, exact, x) if case.size else exact))
    rise = (exact - start) / ulp[:, :1]
    first, middle, last = (rise[:, column, None] for column in range(3))
    slope = (4 * middle - 3 * first - last) / (2 * half)
    terms = [first, slope, (first - 2 * middle + last) / (2 * half**2)]
    is_close = abs(parabola(terms, columns) - rise) < 0.001
    # A short rise keeps the rounding of `screen`'s own arithmetic small.
    is_smooth = rd.all(is_close & (abs(rise) < 2**15) & (ulp == ulp[:, :1]), axis=1)
    is_flat = rd.all(rd.isnan(exact), axis=1) | rd.all(rd.isinf(start) & (rounded == start), axis=1)
    return is_smooth | is_flat, rd.stack([start, ulp[:, :1], *terms]).astype(rd.float32)


def screen(case: Case, rows: Values, model: Values) -> Values:
    """The worst `float32` error in each row against its model, which is right to 0.01 ULP."""
    start, ulp, *terms = model
    got = case.function(decode(rows, rd.arange(ROW, dtype=rd.uint32), SINGLE))
    errors = abs((got - start) / ulp - parabola(terms, rd.arange(ROW, dtype=rd.float32)))
    is_flat = (rd.isinf(start) & (got == start)) | (rd.isnan(start) & rd.isnan(got))
    has_other_sign = got.view(rd.int32) ^ start.view(rd.int32) < 0
    return rd.max(rd.where(is_flat, 0, rd.where(has_other_sign, math.nan, errors)), axis=1)


def suspect_rows(case: Case, rows: Values) -> Values:
    """The rows that may hold the worst `float32` error. Screening is several times quicker."""
    is_modelled, model = map(np.asarray, rd.jit(partial(fit, case))(rows))
    peaks = np.full(len(rows), math.nan)
    peaks[is_modelled] = rd.jit(partial(screen, case))(rows[is_modelled], model[:, is_modelled])
    return rows[~(peaks < peaks[np.isfinite(peaks)].max() - 0.02)]


def sweep(case: Case, format: Format) -> Worst:
    """Tries every bit pattern. The reference's own error is below 2^-27 ULP of a narrower type."""
    rows = np.arange(2**format.bits // ROW, dtype=np.uint32)
    half = len(rows) // 2
    if format is SINGLE:
        rows = suspect_rows(case, rows)
    if case.parity:
        rows = np.unique(rows % half)

    def arguments_and_errors(rows: Values) -> list[tuple[Values, Values]]:
        x = decode(rows, rd.arange(ROW, dtype=rd.uint32), format)
        exact = case.function(x.astype(rd.float64))
        sides = [(x, exact), (-x, exact * case.parity)] if case.parity else [(x, exact)]
        return [
            (x, case.errors(format, [x.astype(float)], case.function(x).astype(float), exact))
            for x, exact in sides
        ]

    @rd.jit
    def peaks(rows: Values) -> Values:
        return rd.max(rd.stack([rd.max(e, axis=1) for _, e in arguments_and_errors(rows)]), axis=0)

    row = rows[None, int(rd.argmax(peaks(rows)))]
    sides = rd.jit(arguments_and_errors)(row)
    return max(Worst(float(rd.max(e)), (float(x[0, rd.argmax(e)]),)) for x, e in sides)


def sample(case: Case, format: Format, count: int) -> Worst:
    """Tries a mix of arguments, and then as many again near the worst of those."""
    random = np.random.default_rng(0)

    def errors(inputs: Values) -> Values:
        wide = inputs.astype(np.longdouble)
        got = case.run(format, inputs).astype(np.longdouble)
        return case.errors(format, wide, got, case.definition(Wide(), *wide)).astype(float)

    inputs = arguments(case.arity, format, count, random)
    peaks = inputs[:, np.argpartition(errors(inputs), -64)[-64:]]
    near = around(np.tile(peaks, count // 64), format, random)
    inputs = np.concatenate([peaks, format.round(near)], axis=1)
    found = errors(inputs)
    return Worst(float(found.max()), tuple(inputs[:, found.argmax()].tolist()))


def confirm(case: Case, format: Format, worst: Worst) -> float:
    """The error at the worst case, by mpmath."""
    inputs = np.array(worst.inputs)[:, None]
    exact = case.definition(Exact(), *map(mp.mpf, worst.inputs))
    wide = np.array([np.longdouble(mp.nstr(exact, 30))])
    got = case.run(format, inputs).astype(np.longdouble)
    return float(case.errors(format, inputs.astype(np.longdouble), got, wide)[0])


def measure(case: Case, format: Format, is_quick: bool) -> Iterator[tuple[Worst, str | None]]:
    """Each method's worst case, and what is wrong with it."""
    is_small = case.arity == 1 and format is not DOUBLE
    is_dense = case.is_swept and not is_small and not is_quick
    found = [sample(case, format, SAMPLES if is_dense else SAMPLES // 32)]
    if is_small and case.is_swept and not is_quick:
        found.append(sweep(case, format))
    for worst in found:
        fault = None
        if worst.error > case.bound:
            fault = f"{worst.error:.3f} ULP is over the bound of {case.bound}"
        elif worst.error > 0 and abs((error := confirm(case, format, worst)) - worst.error) > 0.02:
            fault = f"{worst.error:.3f} ULP is {error:.3f} by mpmath"
        yield worst, fault


def figure(error: float) -> str:
    """Rounded up, but for the reference's own error."""
    return f"{np.ceil(error * 100 - 0.1) / 100 + 0:.2f}"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*cells: object) -> None:
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def real_table(title: str, cases: Sequence[Case], is_quick: bool) -> Iterator[str]:
    """Prints a row for each name, and yields the faults."""
    print_heading(title, "Bound", *(format.dtype for format in FORMATS), "Worst float32 input")
    for name in dict.fromkeys(case.name for case in cases):
        group = [case for case in cases if case.name == name]
        peaks = []
        for format in FORMATS:
            results = [result for case in group for result in measure(case, format, is_quick)]
            peaks.append(max(worst for worst, _ in results))
            for worst, fault in results:
                if fault:
                    yield f"{name} of {format.dtype} at {worst.inputs}: {fault}"
        inputs = ", ".join(str(np.float32(x)) for x in peaks[0].inputs)
        print_row(f"`{name}`", group[0].bound, *(figure(peak.error) for peak in peaks), inputs)


def complex_expm1(z: Values) -> Values:
    """NumPy's `expm1` and `log1p` lose the digits of a small complex number."""
    near = np.expm1(z.real) * np.cos(z.imag) - 2 * np.sin(z.imag / 2) ** 2
    return np.where(abs(z.real) < 1, near + 1j * np.exp(z).imag, np.exp(z) - 1)


def complex_log1p(z: Values) -> Values:
    near = np.log1p(z.real * (z.real + 2) + z.imag**2) / 2 + 1j * np.arctan2(z.imag, 1 + z.real)
    # Adding 1 to the real part alone keeps the sign of a zero imaginary one.
    far = z.copy()
    far.real += 1
    return np.where(abs(z) < 0.5, near, np.log(far))


def size_of_power(xp: Any, exact: Values, z: Values, w: Values) -> Values:
    """`exp` magnifies the rounding of `w log z`. Where that is huge, nothing is promised."""
    gain = abs(w * xp.log(z))
    return xp.where(gain < 1000, abs(exact) * xp.maximum(gain, 1), math.inf)


COMPLEX = [
    *(named(name, bound=COMPLEX_BOUND) for name in ["abs", "sign", "sqrt", *ONE_ARGUMENT]),
    *(named(name, 2, COMPLEX_BOUND) for name in ("multiply", "divide")),
    Case("pow", rd.pow, lambda xp, z, w: xp.pow(z, w), 2, COMPLEX_BOUND, size_of_power),
]
COMPLEX_DEFINITIONS = {"expm1": complex_expm1, "log1p": complex_log1p}


def sample_complex(case: Case, format: Format, count: int) -> tuple[float, list[complex]]:
    """The worst distance from the exact result, in ULP of its magnitude, where that is in range."""
    random = np.random.default_rng(0)
    inputs = []
    for _ in range(case.arity):
        z = numbers(format, count, random) * np.exp(1j * numbers(format, count, random))
        z.real[::2], z.imag[::2] = numbers(format, count, random).reshape(2, -1)
        inputs.append(z.astype(np.result_type(format.dtype.dtype, np.complex64)))
    wide = [z.astype(np.clongdouble) for z in inputs]
    special = COMPLEX_DEFINITIONS.get(case.name)
    exact = special(*wide) if special else case.definition(np, *wide)
    size = case.size(np, exact, *wide) if case.size else abs(exact)
    errors = abs(np.asarray(case.function(*inputs)) - exact) / format.ulp(size)
    is_in_range = (size < rd.finfo(format.dtype).max) & np.isfinite(inputs).all(axis=0)
    errors = np.where(is_in_range, np.where(np.isnan(errors), np.inf, errors), 0)
    return float(errors.max()), [complex(z[errors.argmax()]) for z in inputs]


def complex_table(cases: Sequence[Case], is_quick: bool) -> Iterator[str]:
    """Prints a row for each case, and yields the faults."""
    print_heading("Complex function", "Bound", "complex64", "complex128")
    count = COMPLEX_SAMPLES // (32 if is_quick else 1)
    for case in cases:
        results = [sample_complex(case, format, count) for format in (SINGLE, DOUBLE)]
        print_row(f"`{case.name}`", case.bound, *(figure(error) for error, _ in results))
        for error, inputs in results:
            if error > case.bound:
                yield f"{case.name} at {inputs}: {error:.3f} ULP is over the bound of {case.bound}"


def checksum(cases: Sequence[Case]) -> str:
    """A digest of the results on samples, in which every NaN is the same."""
    digest = hashlib.sha256()
    for format in FORMATS:
        random = np.random.default_rng(0)
        inputs = {arity: arguments(arity, format, SAMPLES // 8, random) for arity in (1, 2)}
        for case in cases:
            got = case.run(format, inputs[case.arity])
            digest.update(np.where(np.isnan(got), np.nan, got).tobytes())
    return digest.hexdigest()


def main() -> None:
    """Prints the tables, and the faults to standard error."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the functions to measure; by default all")
    parser.add_argument("--quick", action="store_true", help="take a few samples, and no sweep")
    parser.add_argument("--checksum", action="store_true", help="print only a digest of results")
    options = parser.parse_args()
    if np.finfo(np.longdouble).nmant < 63:
        parser.error("this system's longdouble is too narrow to be a reference")
    if unknown := set(options.names) - {case.name for case in ELEMENTARY + COMPOSITIONS + COMPLEX}:
        parser.error(f"no function is named {', '.join(sorted(unknown))}")
    mp.mp.prec = 200
    np.seterr(all="ignore")

    def chosen(cases: Sequence[Case]) -> list[Case]:
        return [case for case in cases if case.name in options.names or not options.names]

    if options.checksum:
        print(checksum(chosen(ELEMENTARY + COMPOSITIONS)))
        return
    faults = [
        *real_table("Function", chosen(ELEMENTARY), options.quick),
        *real_table("Composition", chosen(COMPOSITIONS), options.quick),
        *complex_table(chosen(COMPLEX), options.quick),
    ]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
