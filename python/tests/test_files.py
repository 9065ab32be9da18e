"""Files as NumPy, `safetensors` and PyTorch write and read them, whole or damaged.

`RADDLE_FUZZ=N` damages N files of each format at random.
"""

import io
import json
import os
import random
import signal
import struct
import sys
import zipfile

import numpy as np
import pytest
import raddle as rd
import safetensors.numpy
from processes import run_alone

TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
SHAPES = [(), (0,), (2, 0, 3), (5,), (2, 3, 4)]
SUFFIXES = ["npy", "npz", "safetensors"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mes données 日本").mkdir()
    return tmp_path / "mes données 日本"


def sample(shape, dtype):
    """Random bits, so subnormals and signalling NaN too."""
    dtype, generator = np.dtype(dtype), np.random.default_rng(0)
    cells = generator.integers(0, 2 if dtype.kind == "b" else 256, (*shape, dtype.itemsize), "u1")
    return cells.view(dtype).reshape(shape)


def samples(types):
    return {f"é/{dtype} {shape}": sample(shape, dtype) for dtype in types for shape in SHAPES}


def contents(arrays):
    def describe(array):
        array = np.asarray(array)
        native = array.dtype.newbyteorder("=")
        return native, array.shape, array.astype(native).tobytes()

    return {name: describe(array) for name, array in arrays.items()}


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def npz(member, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr(zipfile.ZipInfo("x.npy"), member, method)
    return file.getvalue()


def with_header(table, elements, padding=0):
    header = json.dumps(table).encode() + b" " * padding
    return struct.pack("<Q", len(header)) + header + elements


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("order", "CF")
def test_numpys_npy_files_load(version, byte_order, order, folder):
    for name, array in samples(byte_order + dtype for dtype in TYPES).items():
        (folder / "à b.npy").write_bytes(npy(np.array(array, order=order), version))
        assert contents({name: rd.load(folder / "à b.npy")}) == contents({name: array})


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_numpys_npz_files_load(save, folder):
    arrays = samples([*TYPES, ">f4", ">c16"])
    arrays |= {"fortran": sample((2, 3, 4), "f4").T, "larger than its file": np.ones(100_000)}
    save(folder / "x.npz", arrays["fortran"], **arrays)
    assert contents(rd.load(folder / "x.npz")) == contents(arrays | {"arr_0": arrays["fortran"]})
    save(folder / "x.npz")
    assert rd.load(folder / "x.npz") == {}


@pytest.mark.parametrize("padding", range(8))
def test_safetensors_files_load_at_every_alignment(padding, folder):
    arrays = samples(TYPES[:-1])
    file = safetensors.numpy.save(arrays, {"format": "np"})
    end = 8 + struct.unpack_from("<Q", file)[0]
    path = folder / "à b.safetensors"
    path.write_bytes(with_header(json.loads(file[8:end]), file[end:], padding))
    assert contents(rd.load(path)) == contents(arrays)


def test_a_sharded_checkpoint_loads_by_its_index(folder):
    arrays = {"a": sample((2, 3), "f2"), "b.0": sample((), "i8"), "b.1": sample((0,), "?")}
    homes = {name: f"modèle {len(name)}.safetensors" for name in arrays}
    for home in homes.values():
        shard = {name: arrays[name] for name in arrays if homes[name] == home}
        safetensors.numpy.save_file(shard, folder / home)
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {"total_size": 20}, "weight_map": homes}, indent=2))
    assert contents(rd.load(index)) == contents(arrays)
    like = {"b": [rd.zeros((), rd.int64), rd.zeros(0, rd.bool)]}
    assert rd.load(index, like=like)["b"][0] == arrays["b.0"]
    (folder / homes["a"]).unlink()
    with pytest.raises(OSError, match="modèle 1.safetensors"):
        rd.load(index)
    with pytest.raises(ValueError, match="does not end in"):
        rd.save(index, arrays)


def test_what_raddle_writes_loads_in_numpy_and_safetensors(folder):
    arrays = samples(TYPES)
    for name, array in arrays.items():
        rd.save(folder / "x.npy", rd.asarray(array))
        assert contents({name: np.load(folder / "x.npy")}) == contents({name: array})
    rd.save(folder / "x.npz", arrays)
    assert contents(np.load(folder / "x.npz")) == contents(arrays)
    arrays = samples(TYPES[:-1])
    rd.save(folder / "x.safetensors", arrays)
    assert contents(safetensors.numpy.load_file(folder / "x.safetensors")) == contents(arrays)


def test_pytorch_reads_back_the_bits_that_it_wrote(folder):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    tensors = {name: torch.from_numpy(array) for name, array in samples(TYPES[:-1]).items()}
    tensors["bfloat16"] = torch.tensor([[1.5, -0.0], [3e38, 1e-40]], dtype=torch.bfloat16)
    save_file(tensors, folder / "x.safetensors", {"format": "pt"})
    loaded = rd.load(folder / "x.safetensors")
    assert loaded["bfloat16"].tolist() == tensors["bfloat16"].tolist()
    rd.save(folder / "y.safetensors", loaded)

    def bits(tensors):
        return {
            name: (x.dtype, x.shape, x.numel() and x.flatten().view(torch.uint8).tolist())
            for name, x in tensors.items()
        }

    assert bits(load_file(folder / "y.safetensors")) == bits(tensors)
    for is_zip in (True, False):
        torch.save(torch.ones(1), folder / "x.safetensors", _use_new_zipfile_serialization=is_zip)
        with pytest.raises(OSError, match="PyTorch"):
            rd.load(folder / "x.safetensors")


@pytest.mark.parametrize("name", ["", "a/", "/a", "../a", "a\\b", "a\0b", "__MACOSX/a"])
def test_a_name_comes_back_from_an_npz_file_or_is_refused(name, folder):
    try:
        rd.save(folder / "x.npz", {name: rd.ones(1)})
    except ValueError as error:
        assert "name" in str(error) and not os.listdir(folder)
    else:
        assert list(rd.load(folder / "x.npz")) == list(np.load(folder / "x.npz")) == [name]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_array_must_be_like_its_template(suffix, folder):
    path = folder / f"X.{suffix.upper()}"
    rd.save(path, rd.arange(3))
    assert rd.load(path, like=rd.zeros(3, rd.int64)).tolist() == [0, 1, 2]
    for like in (rd.zeros(3), rd.zeros(4, rd.int64)):
        with pytest.raises(OSError, match=r"64\[3\], not"):
            rd.load(path, like=like)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{}, None]), "Python objects"),
        (np.array(["a"]), "strings"),
        (np.zeros(1, "M8[ns]"), "dates"),
        (np.zeros(1, [("é日", "f4")]), "structured"),
        (np.zeros(1, [(f"field {n}", "f4") for n in range(4000)]), "structured"),
        (np.zeros((1,) * 33), "33 axes"),
        (np.zeros((1,) * 32, "c8"), "32 axes"),
    ],
)
@pytest.mark.filterwarnings("ignore:Stored array in format")
def test_what_no_array_can_hold_is_named(array, cause, folder):
    np.save(folder / "x.npy", array)
    np.savez(folder / "x.npz", fine=np.ones(1), odd=array)
    with pytest.raises(OSError, match=f"x.npy.*{cause}"):
        rd.load(folder / "x.npy")
    with pytest.raises(OSError, match=f"x.npz.*odd.*{cause}"):
        rd.load(folder / "x.npz")


@pytest.mark.parametrize("count", [0, 1])
def test_an_npz_file_that_counts_too_few_members_is_refused(count, folder):
    np.savez(folder / "x.npz", a=np.ones(1), b=np.ones(1))
    file = bytearray((folder / "x.npz").read_bytes())
    struct.pack_into("<HH", file, len(file) - 14, count, count)
    (folder / "x.npz").write_bytes(file)
    with pytest.raises(OSError, match="more members than"):
        rd.load(folder / "x.npz")


@on_linux
def test_sizes_that_lie_allocate_nothing(folder):
    size = 2**32 - 2
    short = npy(np.zeros(1000, "u1"))[:-1]
    lying = short.replace(b"(1000,), }      ", b"(4000000000,), }")
    files = {"1.npy": lying, "2.npy": b"\x93NUMPY\2\0" + struct.pack("<I", size)}
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        files[f"short {method}.npz"] = npz(short, method)
        honest = files[f"header {method}.npz"] = npz(lying, method)
        # The archive's own directory backs the header up.
        files[f"both {method}.npz"] = honest.replace(
            *(struct.pack("<I", n) for n in (len(lying), size))
        )
    table = {"x": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}
    files["1.safetensors"] = with_header(table, b"\0")
    files["2.safetensors"] = struct.pack("<Q", 99_000_000) + b"{}"
    for name, file in files.items():
        (folder / name).write_bytes(file)
    script = """
        import resource, sys, raddle as rd
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**24, used + 2**24))
        for path in sys.argv[1:]:
            try:
                rd.load(path)
            except OSError as error:
                print(error)
    """
    messages = run_alone(script, *(folder / name for name in files)).splitlines()
    for name, message in zip(files, messages, strict=True):
        cause = {"2.npy": "damaged", "both 0.npz": "checksum"}.get(name, "truncated")
        assert name in message and cause in message


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_save_leaves_a_mapping_of_the_old_file_whole(suffix, folder):
    path = folder / f"x.{suffix}"
    rd.save(path, rd.arange(10_000))
    before, mapped = path.read_bytes(), np.memmap(path, mode="r")
    rd.save(path, rd.ones(1))
    assert mapped.tobytes() == before
    assert rd.load(path, like=rd.zeros(1)).tolist() == [1]


@on_linux
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_save_that_runs_out_of_room_or_is_killed_leaves_the_old_file(suffix, is_killed, folder):
    path = folder / f"x.{suffix}"
    rd.save(path, rd.arange(3))
    before = path.read_bytes()
    # Past the limit a write fails, or if the signal is not ignored the process dies in it.
    script = f"""
        import resource, signal, sys, raddle as rd
        x = rd.block_until_ready(rd.arange(100_000))
        signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if is_killed else "SIG_IGN"})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        try:
            rd.save(sys.argv[1], x)
        except OSError as error:
            print(error)
    """
    message = run_alone(script, path, status=-signal.SIGXFSZ if is_killed else 0)
    assert path.read_bytes() == before
    if not is_killed:
        assert path.name in message and "too large" in message
        assert os.listdir(folder) == [path.name]


def damage(chance, file):
    """Changes a few places, mostly to what means something in a header."""
    words = [
        *(bytes([letter]) for letter in b"\0\1\x7f\xff\n 019-+.,:'\"\\()[]{}<>|Lejx"),
        *(b"\xff" * 4, b"\xff" * 8, b"\0" * 4, b"9" * 19, b"\\N{", b"\\U9999", b"\\777", b"True"),
    ]
    file = bytearray(file)
    for _ in range(chance.choice([1, 1, 2, 4])):
        at = chance.randrange(len(file))
        new = chance.choice(
            [chance.choice(words), chance.randbytes(1), file[chance.randrange(len(file)) :][:8]]
        )
        file[at : at + chance.choice([len(new)] * 8 + [0, 9])] = new
    return bytes(file)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_is_refused_or_read_as_its_own_library_reads_it(suffix, folder):
    arrays = {"a": sample((2, 3), "f4"), "b": sample((0,), "i2"), "c": sample((), "c8")}
    wholes = {
        "npy": [npy(arrays["a"]), npy(arrays["b"], (2, 0)), npy(sample((2,), ">i8"), (3, 0))],
        "npz": [
            npz(npy(arrays["a"]), method) for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        ],
        "safetensors": [safetensors.numpy.save(arrays, {"format": "np"})],
    }[suffix]
    path = folder / f"x.{suffix}"
    if suffix == "npz":
        np.savez(path, **arrays)
        wholes.append(path.read_bytes())
    for seed in range(int(os.environ.get("RADDLE_FUZZ", "300"))):
        chance = random.Random(seed)
        path.unlink(missing_ok=True)
        path.write_bytes(damage(chance, chance.choice(wholes)))
        try:
            found = rd.load(path)
        except OSError as error:
            assert path.name in str(error), seed
            continue
        try:
            expected = (
                safetensors.numpy.load_file(path) if suffix == "safetensors" else np.load(path)
            )
            if suffix == "npy":
                found, expected = {"": found}, {"": expected}
            expected = contents(expected)
        except Exception:  # noqa: BLE001, S112
            continue  # It minds damage to a part that raddle has no use for.
        # If an archive's directory has a wrong size, NumPy may miss a member that is whole.
        assert contents(found) in (expected, contents({"x": arrays["a"]})), seed
