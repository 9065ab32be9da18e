"""Random indices and einsums, well formed or not, against NumPy.

`RADDLE_FUZZ=N` runs N inputs in each test, or a share where most compile.
Input number `seed` is the same in every run.
"""

import os
import random
import re

import numpy as np
import raddle as rd

COUNT = int(os.environ.get("RADDLE_FUZZ", "1000"))
# A value needs a compilation, which takes a hundred times as long as a shape.
VALUE_PERIOD = 25
# A panic or an internal error is none of these, and so fails the test.
REFUSALS = (IndexError, OverflowError, TypeError, ValueError)
HUGE = [
    sign * (2**bits + near) for sign in (1, -1) for bits in (31, 48, 63, 64) for near in (-1, 0)
]
INTEGER_TYPES = ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"]


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except REFUSALS as error:
        return error


def is_unchecked(selection, expected):
    """An index array need not be checked if it selects nothing."""
    is_empty = getattr(selection, "size", None) == 0
    return is_empty and isinstance(expected, IndexError) and "bounds" in str(expected)


def compare(found, expected, seed=0):
    """Requires two results to be equal, or both refusals. Gives whether they are results."""
    if isinstance(expected, Exception):
        # An index array is checked when its program runs.
        if not isinstance(found, Exception) and not is_unchecked(found, expected):
            assert isinstance(outcome(np.asarray, found), Exception), f"NumPy says: {expected}"
        return False
    if isinstance(found, Exception):
        raise found
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if seed % VALUE_PERIOD == 0:
        np.testing.assert_array_equal(np.asarray(found), expected)
    return True


def fuzz(generate, check, count=COUNT):
    """Reports the shortest inputs that fail, and requires a fair share to have been valid."""
    failures, valid = [], 0
    for seed in range(count):
        case = generate(random.Random(seed))
        try:
            valid += check(seed, *case)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # noqa: BLE001, since a panic is no `Exception`
            failures.append(f"seed {seed}: {case!r}: {error!r:.300}")
    print(f"{valid} of {count} inputs are valid")
    assert not failures, "\n".join([f"{len(failures)} fail", *sorted(failures, key=len)[:20]])
    assert count / 5 < valid < count


def sample(shape, dtype="int64"):
    """Small numbers with no pattern that would hide a mixed-up axis."""
    return ((np.arange(np.prod(shape, dtype=int)) + 2) ** 2 % 101).reshape(shape).astype(dtype)


def random_shape(chance, most_axes):
    return tuple(chance.choices([0, 1, 2, 3, 5], [1, 4, 6, 6, 3], k=chance.randint(0, most_axes)))


# Indexing


class Integral:
    """An integer of another library."""

    def __init__(self, value):
        self.value = value

    def __index__(self):
        return self.value

    def __repr__(self):
        return f"Integral({self.value})"


def random_integer(chance, reach):
    value = chance.choice(HUGE) if chance.random() < 0.05 else chance.randint(-reach, reach)
    dtype = np.dtype(chance.choice(INTEGER_TYPES))
    forms = [value] * 6 + [Integral(value)]
    # NumPy takes the upper half of `uint64` as negative, where raddle finds it out of range.
    if np.iinfo(dtype).min <= value <= min(np.iinfo(dtype).max, 2**63 - 1):
        forms += [dtype.type(value), np.array(value, dtype)]
    return chance.choice(forms)


def random_slice(chance):
    def part(reach):
        if chance.random() < 0.02:
            return chance.choice([1.0, "1", True, [1], np.array([1, 2]), np.array(1.0), ...])
        return random_integer(chance, reach) if chance.random() < 0.6 else None

    return slice(part(6), part(6), part(3))


def random_item(chance, extents):
    """One item of an index, which is likely to suit axes of `extents`."""
    extent = extents[0] if extents else 1
    kind = chance.choices("isnepmx", [5, 7, 2, 1.5, 5, 3, 1])[0]
    if kind in "isne":
        position, part = random_integer(chance, max(extent - 1, 1)), random_slice(chance)
        return {"i": position, "s": part, "n": None, "e": ...}[kind]
    if kind == "x":
        return chance.choice([
            1.0, 1j, "a", "0", b"\0", {0}, {}, len, [0.0], [None], [...], [slice(1)], [[0], [0, 0]],
            [], [[]], (), ((),), range(0), range(1), [True, 0], [2**63], [2**64], np.zeros(0),
            np.zeros(1), np.float32(0), np.array([0], object), np.array([0], ">i4"), [np.int8(0)],
            [np.array([0])], [np.True_], [Integral(0)], bytearray(1),
        ])  # fmt: skip
    if kind == "p":
        shape = random_shape(chance, 2)
        reach = max(extent + (chance.random() < 0.1), 1)
        dtype = chance.choice(INTEGER_TYPES)
        least = 0 if dtype.startswith("u") else -reach
        cells = [chance.randrange(least, reach) for _ in np.ndindex(shape)]
    else:
        shape = extents[: chance.randint(0, 2)] if chance.random() < 0.9 else (chance.randrange(4),)
        cells, dtype = [chance.random() < 0.6 for _ in np.ndindex(shape)], bool
    array = np.array(cells, dtype).reshape(shape)
    return chance.choice([array, array, array.tolist()])


def random_index(chance):
    shape, items, axis = random_shape(chance, 4), [], 0
    for _ in range(chance.randint(0, len(shape) + 1)):
        items.append(random_item(chance, shape[axis:]))
        axis += items[-1] is not None
    return shape, items[0] if len(items) == 1 and chance.random() < 0.5 else tuple(items)


def test_reading_by_an_index():
    def check(seed, shape, index):
        x = sample(shape)
        return compare(
            outcome(rd.asarray(x).__getitem__, index), outcome(x.__getitem__, index), seed
        )

    fuzz(random_index, check)


def test_assigning_by_an_index():
    def generate(chance):
        shape, index = random_index(chance)
        target = getattr(outcome(sample(shape).__getitem__, index), "shape", ())
        fitting = [extent if chance.random() < 0.8 else 1 for extent in target]
        forms = [(), target, fitting[chance.randint(0, len(target)) :], random_shape(chance, 2)]
        return shape, index, tuple(chance.choice(forms))

    def assign(x, index, values):
        x[index] = values
        return x

    def check(seed, shape, index, values_shape):
        values = -sample(values_shape)
        found = outcome(assign, rd.asarray(sample(shape)), index, values)
        # NumPy ignores leading axes of 1, except for one cell or a lone mask. raddle always does.
        while values.shape[:1] == (1,):
            values = values[0]
        expected = outcome(assign, sample(shape), index, values)
        if is_unchecked(outcome(rd.zeros(shape).__getitem__, index), expected):
            return False
        return compare(found, expected, seed)

    # An assignment through an array compiles at once.
    fuzz(generate, check, COUNT // 5)


def test_reading_and_adding_by_a_traced_index():
    def map_arrays(function, item):
        if isinstance(item, slice):
            return slice(*map_arrays(function, (item.start, item.stop)), item.step)
        if isinstance(item, tuple):
            return tuple(map_arrays(function, part) for part in item)
        is_array = isinstance(item, np.ndarray | np.integer) and item.dtype.kind in "biuf"
        return function(item) if is_array or (type(item) is int and abs(item) < 2**63) else item

    def check(_, shape, index):
        def traced(x, arrays):
            rest = iter(arrays)
            same = map_arrays(lambda _: next(rest), index)
            return x[same], x.at[same].add(1000)

        x, arrays = sample(shape), []
        map_arrays(arrays.append, index)
        found, expected = outcome(rd.jit(traced), x, arrays), outcome(x.__getitem__, index)
        has_mask = any(np.asarray(array).dtype == bool for array in arrays)
        if has_mask and isinstance(found, ValueError) and "do not broadcast" in str(found):
            return False  # The count of a traced mask does not broadcast, even where it is 1.
        if not compare(found if isinstance(found, Exception) else found[0], expected):
            return False
        cells = np.arange(x.size).reshape(shape)[index].ravel()
        return compare(found[1], x + 1000 * np.bincount(cells, minlength=x.size).reshape(shape))

    fuzz(random_index, check, COUNT // VALUE_PERIOD)


# Einsum


def mutate(chance, text):
    for _ in range(chance.choices([0, 1, 2, 5], [10, 6, 2, 1])[0]):
        at = chance.randint(0, len(text))
        new = chance.choice([*"abAz,.->  ()+*019_é:", "", "", "", "...", "->", "9" * 15, "9" * 20])
        text = text[:at] + new + text[at + chance.randint(0, 1) :]
    return text


def random_einsum(chance):
    extents = dict(zip("abcAZ", chance.choices([0, 1, 2, 3], [1, 4, 10, 10], k=5), strict=True))
    batch, terms, shapes = random_shape(chance, 2), [], []
    for _ in range(chance.choices([1, 2, 3, 4, 6, 9], [6, 8, 4, 2, 1, 0.2])[0]):
        term = chance.choices(list(extents), k=chance.randint(0, 3))
        shape = [extents[letter] for letter in term]
        if chance.random() < 0.3:
            at = chance.randint(0, len(term))
            term[at:at], shape[at:at] = ["..."], batch[chance.randint(0, len(batch)) :]
        terms.append("".join(term))
        shapes.append([x if chance.random() < 0.95 else chance.choice([1, 1, 2]) for x in shape])
    text = ",".join(terms)
    if chance.random() < 0.7:
        used = sorted(set(text) & set(extents)) + ["..."] * (chance.random() < 0.1)
        result = chance.sample(used, chance.randint(0, len(used)))
        if "..." in text and "..." not in result and chance.random() < 0.9:
            result.insert(chance.randint(0, len(result)), "...")
        text += "->" + "".join(result)
    dtypes = chance.choice([["int64"], ["float64"], ["bool"], ["bool", "int8", "uint8", "int32"]])
    return mutate(chance, text), [(tuple(shape), chance.choice(dtypes)) for shape in shapes]


def test_einsum():
    def check(seed, text, operands):
        operands = [(sample(shape) % 5).astype(dtype) for shape, dtype in operands]
        found = outcome(rd.einsum, text, *operands)
        if re.search(r"[0-9(]|->.*([a-zA-Z]).*\1", text) and not isinstance(found, Exception):
            # NumPy lacks these forms, so they only have to run.
            return np.asarray(found).shape == found.shape
        empty = isinstance(found, ValueError) and re.search("`(.)` has extents 0 and", str(found))
        if empty and any(term.count(empty[1]) > 1 for term in text.split("->")[0].split(",")):
            # NumPy does not compare the sides of a diagonal if the first is empty.
            return False
        return compare(found, outcome(np.einsum, text, *operands), seed)

    fuzz(random_einsum, check)


def test_einsum_with_sums_of_indices():
    def generate(chance):
        def term():
            number = abs(chance.choice(HUGE)) if chance.random() < 0.03 else chance.randrange(4)
            letter = chance.choice("ij")
            return chance.choice("+++-") + chance.choice(
                [letter, f"{number}*{letter}", f"{number}"]
            )

        position = "".join(term() for _ in range(chance.randint(1, 4))).removeprefix("+")
        return mutate(chance, position), chance.randrange(20), *chance.choices([2, 3], k=2)

    def read(position, length, rows, columns):
        """The cells at `position`, which Python's own parser evaluates."""
        term = r" *([0-9]+|([0-9]+ *\* *)?[ij]) *"
        if not re.fullmatch(f"( *-)?{term}([+-]{term})*", position):
            raise ValueError("not a sum")
        if any(int(number) > 2**48 for number in re.findall("[0-9]+", position)):
            raise ValueError("beyond any axis")
        i, j = np.indices((rows, columns))
        at = 0 * i + eval(re.sub(r"\b0+(?=[0-9])", "", position), {"i": i, "j": j})
        return sample(length)[np.where(at < 0, length, at)]

    def check(seed, position, length, rows, columns):
        operands = sample(length), np.ones((rows, columns), int)
        found = outcome(rd.einsum, f"({position}),ij->ij", *operands)
        if re.search("[abAz]", position) and not isinstance(found, Exception):
            # Another letter takes the extent that fits, and is summed over.
            return np.asarray(found).shape == (rows, columns)
        return compare(found, outcome(read, position, length, rows, columns), seed)

    fuzz(generate, check)
