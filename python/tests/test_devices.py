"""Arrays on a GPU. The emulator stands in for one, unless RADDLE_TEST_DEVICES names others."""

import os

import numpy as np
import pytest
import raddle as rd
from numpy.testing import assert_allclose, assert_array_equal

NAMES = os.environ.get("RADDLE_TEST_DEVICES", "emulator").split(",")
pytestmark = pytest.mark.parametrize("device", [name.split("/")[0] for name in NAMES])


def test_work_runs_where_its_arrays_are(device):
    source = np.arange(12.0).reshape(3, 4)
    x = rd.asarray(source, device=device)
    slope = rd.grad(lambda x: rd.sum(rd.tril(x) ** 2 * source))
    for result in slope(x), rd.jit(slope)(x):
        assert result.device == device
        assert_allclose(np.asarray(result), 2 * np.tril(source) * source)
    x[[0, 2], 1] = -1
    assert (x.to_device("cpu").device, x[2, 1].item()) == ("cpu", -1)
    with rd.default_device(device):
        assert rd.linspace(0, 1, 3).device == rd.zeros_like(x).device == device
    assert rd.ones(1).device == "cpu"


def test_mixing_names_both_and_a_missing_device_says_why(device):
    with pytest.raises(ValueError, match=f"on cpu and another on {device}"):
        rd.ones(3) + rd.ones(3, device=device)
    with pytest.raises(RuntimeError, match="cuda:99 cannot be used"):
        rd.ones(3, device="cuda:99")
    with pytest.raises(MemoryError, match="out of memory"):
        rd.ones(2**40, device=device).block_until_ready()


@pytest.mark.parametrize("dtype", [rd.bool, rd.int16, rd.bfloat16, rd.complex64])
def test_dlpack_gives_back_what_it_was_given(device, dtype):
    class Foreign:
        def __init__(self, x):
            self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__

    if device.startswith("opencl") and dtype is rd.bfloat16:
        pytest.skip("OpenCL's arrays go through NumPy, which has no bfloat16")
    x = rd.arange(6, device=device).reshape(2, 3).astype(dtype)
    back = rd.from_dlpack(Foreign(x), device=device)
    assert (back.dtype, back.shape, bool(rd.all(back == x))) == (dtype, (2, 3), True)


def test_pytorch_shares_memory(device):
    if not device.startswith("cuda"):
        pytest.skip("PyTorch has no such device")
    torch = pytest.importorskip("torch")
    x = rd.arange(6.0, device=device)
    first, second = (torch.from_dlpack(x.__dlpack__(copy=False)) for _ in range(2))
    assert first.data_ptr() == second.data_ptr() != torch.from_dlpack(x).data_ptr()
    strided = (first.reshape(2, 3) * 2).T
    assert_array_equal(np.asarray(rd.from_dlpack(strided)), strided.cpu().numpy())


def test_what_is_made_for_an_array_goes_where_it_is(device, tmp_path):
    x, source = rd.arange(6.0, device=device), np.arange(6.0)
    assert rd.allclose(np.sqrt(4) * x, 2 * source) and rd.array_equal(source + x, 2 * source)
    assert x[rd.nonzero(x > 3)].tolist() == [4, 5]
    layer = rd.nn.Linear.init(rd.random.key(0).to_device(device), 6, 1)
    optimizer = rd.optim.Adam(0.1)
    stepped = optimizer.step(layer, layer, optimizer.init(layer))
    rd.save(tmp_path / "state.safetensors", stepped)
    loaded = rd.load(tmp_path / "state.safetensors", like=stepped)
    made = [layer, stepped, loaded, rd.hstack([x, 1.0]), rd.unique_counts(x)]
    assert {leaf.device for leaf in rd.tree_leaves(made)} == {device}
