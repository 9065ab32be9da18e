"""Times the other libraries for the `benchmark` program.

Each line of input names a function and its arguments, and is answered with that function's numbers.
"""

import functools
import importlib
import math
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

MODEL = "openai-community/gpt2"
PROMPT = "The history of the loom begins"
TOKENS = 100


def median_seconds(work: Callable[[], object], seconds: float) -> float:
    work()
    samples: list[float] = []
    while len(samples) < 3 or sum(samples) < seconds:
        start = time.perf_counter()
        work()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def matmul(bits: str, size: str, flip_left: str, flip_right: str) -> list[float]:
    import numpy as np

    shape = (2, int(size), int(size))
    left, right = np.random.default_rng(0).standard_normal(shape).astype(f"float{bits}")
    left, right = left.T if int(flip_left) else left, right.T if int(flip_right) else right
    # Writing into one array spares NumPy the fresh pages that raddle does not pay for either.
    out = np.empty(shape[1:], left.dtype)
    return [median_seconds(lambda: np.matmul(left, right, out=out), 0.15)]


@functools.cache
def training_step(
    mode: str, layers: int, width: int, heads: int, context: int, batch: int
) -> Callable[[], None]:
    """The model and the step of the `train` example, with PyTorch's fused operations."""
    import torch
    from torch import nn
    from torch.nn import functional

    def block() -> Any:
        sizes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
        norms = [nn.LayerNorm(width), nn.LayerNorm(width)]
        return nn.ModuleList([*norms, *(nn.Linear(*size) for size in sizes)])

    blocks = [block() for _ in range(layers)]
    tokens, positions = nn.Embedding(256, width), nn.Embedding(context, width)
    final_norm, head = nn.LayerNorm(width), nn.Linear(width, 256)
    weights = list(nn.ModuleList([tokens, positions, *blocks, final_norm, head]).parameters())

    def loss(passages: Any) -> Any:
        x = tokens(passages[:, :-1]) + positions.weight
        for first_norm, second_norm, query_key_value, mix, widen, narrow in blocks:
            parts = query_key_value(first_norm(x)).view(batch, context, 3, heads, -1)
            query, key, value = parts.permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
            x = x + mix(mixed.transpose(1, 2).reshape(x.shape))
            x = x + narrow(functional.gelu(widen(second_norm(x)), approximate="tanh"))
        logits = head(final_norm(x))
        return functional.cross_entropy(logits.flatten(0, 1), passages[:, 1:].flatten())

    forward = torch.compile(loss) if mode == "compiled" else loss
    optimizer = torch.optim.AdamW(weights, 1e-4, (0.9, 0.95), weight_decay=0.1, fused=True)
    passages = torch.randint(256, (batch, context + 1))

    def step() -> None:
        optimizer.zero_grad()
        forward(passages).backward()
        nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimizer.step()

    return step


def train(mode: str, *sizes: str) -> list[float]:
    return [median_seconds(training_step(mode, *map(int, sizes)), 1.0)]


def jax_training_step(
    layers: int, width: int, heads: int, context: int, batch: int
) -> Callable[[], None]:
    """The same model and step in JAX, with the state donated."""
    import jax
    import jax.numpy as jnp
    import numpy as np

    random = np.random.default_rng(0)

    def table(rows: int, columns: int) -> Any:
        return jnp.asarray(0.02 * random.standard_normal((rows, columns), np.float32))

    def linear(inputs: int, outputs: int) -> Any:
        return table(inputs, outputs), jnp.asarray(np.zeros(outputs, np.float32))

    def norm() -> Any:
        return [jnp.asarray(np.full(width, value, np.float32)) for value in (1, 0)]

    def block() -> Any:
        sizes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
        return [norm(), norm(), *(linear(*size) for size in sizes)]

    def project(layer: Any, x: Any) -> Any:
        return x @ layer[0] + layer[1]

    def normalise(layer: Any, x: Any) -> Any:
        return jax.nn.standardize(x) * layer[0] + layer[1]

    def loss(weights: Any, passages: Any) -> Any:
        tokens, positions, blocks, final_norm, head = weights
        x = tokens[passages[:, :-1]] + positions
        for first_norm, second_norm, query_key_value, mix, widen, narrow in blocks:
            parts = project(query_key_value, normalise(first_norm, x))
            query, key, value = jnp.unstack(parts.reshape(batch, context, 3, heads, -1), axis=2)
            mixed = jax.nn.dot_product_attention(query, key, value, is_causal=True)
            x = x + project(mix, mixed.reshape(x.shape))
            x = x + project(narrow, jax.nn.gelu(project(widen, normalise(second_norm, x))))
        logits = jax.nn.log_softmax(project(head, normalise(final_norm, x)))
        return -jnp.take_along_axis(logits, passages[:, 1:, None], -1).mean()

    def advance(state: Any, passages: Any) -> Any:
        weights, means, squares, count = state
        slopes, count = jax.grad(loss)(weights, passages), count + 1
        length = jnp.sqrt(sum(jnp.sum(slope**2) for slope in jax.tree.leaves(slopes)))
        slopes = jax.tree.map(lambda slope: slope / jnp.maximum(length, 1.0), slopes)
        means = jax.tree.map(lambda mean, slope: 0.9 * mean + 0.1 * slope, means, slopes)
        squares = jax.tree.map(lambda old, slope: 0.95 * old + 0.05 * slope**2, squares, slopes)

        def descend(weight: Any, mean: Any, square: Any) -> Any:
            scale = jnp.sqrt(square / (1 - 0.95**count)) + 1e-8
            return weight - 1e-4 * (mean / (1 - 0.9**count) / scale + 0.1 * weight)

        return jax.tree.map(descend, weights, means, squares), means, squares, count

    blocks = [block() for _ in range(layers)]
    weights = [table(256, width), table(context, width), blocks, norm(), linear(width, 256)]
    means, squares = (jax.tree.map(jnp.zeros_like, weights) for _ in range(2))
    state = weights, means, squares, jnp.zeros((), jnp.float32)
    compiled = jax.jit(advance, donate_argnums=0)
    passages = jnp.asarray(random.integers(256, size=(batch, context + 1)))

    def step() -> None:
        nonlocal state
        state = jax.block_until_ready(compiled(state, passages))

    return step


def resident_bytes(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024.0


def train_peak(library: str, steps: str, *sizes: str) -> list[float]:
    """The resident bytes with the library loaded, and at the peak of training. Ask it first."""
    importlib.import_module(library)
    idle = resident_bytes("VmRSS")
    numbers = map(int, sizes)
    step = jax_training_step(*numbers) if library == "jax" else training_step("eager", *numbers)
    for _ in range(int(steps)):
        step()
    return [idle, resident_bytes("VmHWM")]


def gpt2_weight_bytes() -> list[float]:
    """The bytes of the f32 weights. The file also holds causal masks, which nothing reads."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download(MODEL, "model.safetensors"), "numpy") as file:
        names = [name for name in list(file.keys()) if not name.endswith(".attn.bias")]
        return [sum(4 * math.prod(file.get_slice(name).get_shape()) for name in names)]


def run_example(program: str) -> tuple[str, float, float]:
    """The text, the tokens a second and the peak resident bytes of the `gpt2` example."""
    command = [program, "--model", MODEL, "--tokens", str(TOKENS), PROMPT]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        assert process.stdout and process.stderr
        text, log = process.stdout.read(), process.stderr.read()
        usage = os.wait4(process.pid, 0)[2]
    speed = re.search(r"([\d.]+) tokens a second", log)
    if not speed:
        raise RuntimeError(log)
    return text, float(speed[1]), usage.ru_maxrss * 1024.0


def gpt2_raddle(program: str) -> list[float]:
    return list(run_example(program)[1:])


def gpt2_transformers(program: str) -> list[float]:
    """The tokens a second of transformers, and 1 if the example prints the same text."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer: Any = AutoTokenizer.from_pretrained(MODEL)
    model: Any = AutoModelForCausalLM.from_pretrained(MODEL)
    prompt = tokenizer(PROMPT, return_tensors="pt")

    def generate() -> Any:
        return model.generate(**prompt, max_new_tokens=TOKENS, do_sample=False)[0]

    speed = TOKENS / median_seconds(generate, 0.0)
    return [
        speed,
        float(run_example(program)[0].rstrip("\n") == tokenizer.decode(generate()).rstrip("\n")),
    ]


def main() -> None:
    functions: list[Callable[..., list[float]]]
    functions = [matmul, train, train_peak, gpt2_weight_bytes, gpt2_raddle, gpt2_transformers]
    by_name = {function.__name__: function for function in functions}
    for line in sys.stdin:
        name, *arguments = line.rstrip("\n").split("\t")
        numbers = by_name[name](*arguments)
        # The libraries' threads spin for a while after their work, and would slow the next turn.
        time.sleep(0.2)
        print(*numbers, flush=True)


if __name__ == "__main__":
    main()
