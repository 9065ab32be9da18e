"""Times fused chains against a copy, and on CUDA matrix products against PyTorch's."""

import argparse
import time
from collections.abc import Callable

import raddle as rd

# Each with the number of arrays that it must read or write.
CHAINS: dict[str, tuple[Callable[[rd.Array, rd.Array], rd.Array], int]] = {
    "axpy": (lambda x, y: 2 * x + y, 3),
    "gelu": (lambda x, y: rd.nn.gelu(x), 2),
    "softmax": (lambda x, y: rd.nn.softmax(x), 2),
    "normalise": (lambda x, y: (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True), 2),
    "dot": (lambda x, y: rd.sum(x * y), 2),
    "column sums": (lambda x, y: x.sum(0), 1),
    "transpose": (lambda x, y: x.T + 1, 2),
}


def seconds(
    wait: Callable[[object], object], call: Callable[..., object], *inputs: object
) -> float:
    """The time of a call, in the first run of queued calls to last a quarter of a second."""
    wait(call(*inputs))
    count = 1
    while True:
        start = time.perf_counter()
        for _ in range(count):
            result = call(*inputs)
        wait(result)
        if (elapsed := time.perf_counter() - start) > 0.25:
            return elapsed / count
        count *= 2


def time_chains(x: rd.Array, y: rd.Array, copy_seconds: float) -> None:
    print(f"{'copy':14}{2 * x.nbytes / copy_seconds / 1e9:8.0f} GB/s")
    for name, (chain, arrays) in CHAINS.items():
        taken = seconds(rd.block_until_ready, rd.jit(chain), x, y)
        share = arrays / 2 * copy_seconds / taken
        print(f"{name:14}{arrays * x.nbytes / taken / 1e9:8.0f} GB/s {share:5.0%} of a copy")


def time_on_cuda(x: rd.Array, y: rd.Array) -> None:
    import torch

    def wait(_: object) -> None:
        torch.cuda.synchronize(x.device)

    time_chains(x, y, seconds(wait, torch.clone, torch.from_dlpack(x)))
    for dtype in rd.bfloat16, rd.float16, rd.float32, rd.float64:
        factors = [x.astype(dtype), y.astype(dtype)]
        own = seconds(rd.block_until_ready, rd.jit(rd.matmul), *factors)
        peer = seconds(wait, torch.matmul, *map(torch.from_dlpack, factors))
        rate = 2 * x.shape[0] ** 3 / own / 1e12
        print(f"{dtype!s:14}{rate:8.1f} TFLOP/s {peer / own:5.0%} of PyTorch")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", default="cuda")
    parser.add_argument("--side", type=int, default=8192, help="of the square arrays")
    options = parser.parse_args()
    with rd.default_device(options.device):
        shape = (options.side, options.side)
        x, y = (rd.random.normal(rd.random.key(seed), shape, rd.float32) for seed in (0, 1))
    rd.block_until_ready((x, y))
    if options.device.startswith("cuda"):
        time_on_cuda(x, y)
    else:
        time_chains(x, y, seconds(rd.block_until_ready, rd.jit(rd.negative), x))


if __name__ == "__main__":
    main()
