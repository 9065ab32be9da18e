"""Arrays on a mesh: in one process, and on MPI's ranks if raddle was built with them."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import raddle as rd
from numpy.testing import assert_array_equal

SOURCE = np.arange(35.0).reshape(7, 5)
START = """
import os, sys, numpy as np, raddle as rd
mesh, source = rd.Mesh.world(), np.arange(35.0).reshape(7, 5)
x = rd.from_parts((7, 5), mesh, 0, lambda rows: source[rows])
def fails(call):
    try:
        call()
    except Exception as error:
        os.write(1, f"{type(error).__name__} {error}\\n".encode())
"""


def on_ranks(count, program, succeeds=True):
    if not (shutil.which("mpirun") and rd._core.has_mpi):
        pytest.skip("it needs mpirun, and raddle built with the feature `mpi`")
    command = ["mpirun", "-n", str(count), sys.executable, "-c", START + program]
    environment = os.environ | {"RADDLE_THREADS": "1"}
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=environment, check=False
    )
    assert (done.returncode == 0) == succeeds, done.stderr
    return done.stdout.splitlines()


def test_parts_and_collectives_are_as_asked():
    mesh = rd.Mesh(["cpu", "cpu:1", "emulator"])
    x = rd.shard(SOURCE, mesh, 0, lengths=[4, 0, 3])
    assert [(part.shape[0], part.device) for part in rd.parts(x)] == list(
        zip([4, 0, 3], mesh.devices, strict=True)
    )
    centre = rd.jit(lambda x: x - x.sum(0))
    assert rd.sharding(centre(x)) == (mesh, 0, (4, 0, 3))
    assert_array_equal(np.asarray(centre(x)), SOURCE - SOURCE.sum(0))
    [(name, _, runs, line)] = centre.compile(x).report.transfers
    assert (name, runs) == ("all-reduce", 1) and __file__ in line
    with pytest.raises(ValueError, match="add up to 7"):
        rd.shard(SOURCE, mesh, 0, lengths=[4, 4, 0])


@pytest.mark.parametrize("count", [2, 3])
def test_ranks_that_disagree_or_fail_all_get_an_error(count):
    lines = on_ranks(
        count,
        """
fails(lambda: rd.shard(np.ones(4 + mesh.rank), mesh, 0))
fails(lambda: rd.shard(np.ones(4) * mesh.rank, mesh))
fails(lambda: (x.sum() if mesh.rank else x.max()).item())
fails(lambda: (x * mesh.rank).sum().item())
fails(lambda: rd.arange(34)[x.astype(int)].sum().item())
assert x.sum().item() == source.sum()
if mesh.rank:
    fails(lambda: x.min().item())
""",
    )
    assert sum("the ranks disagree" in line for line in lines) == 4 * count
    assert sum("IndexError" in line and "34" in line for line in lines) == count
    assert sum("rank 0 has exited" in line for line in lines) == count - 1


def test_a_killed_rank_ends_the_job_and_the_last_checkpoint_loads_on_other_ranks(tmp_path):
    path = str(tmp_path / "state.npy")
    saving = f"""
for step in range(1000):
    x = x + 1
    rd.save({path!r}, x)
    if step == 5 and mesh.rank == 1:
        os.kill(os.getpid(), 9)
"""
    on_ranks(3, saving, succeeds=False)
    loading = f"""
x = rd.from_parts((7, 5), mesh, 1, lambda part: np.load({path!r}, mmap_mode="r")[:, part])
assert np.array_equal(x, source + 6)
"""
    on_ranks(2, loading)


def test_an_optimisers_state_is_split_as_its_model():
    x = rd.shard(SOURCE, rd.Mesh(["cpu", "cpu:1"]), 1)
    assert rd.sharding(rd.optim.Adam(0.1).init(x).mean) == rd.sharding(x)
