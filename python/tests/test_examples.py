"""The example programs and those in the docs, run as a user runs them."""

import re
import runpy
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import raddle as rd
from numpy.testing import assert_allclose


def test_hmc_agrees_with_quadrature(tmp_path: Path, monkeypatch: Any, capsys: Any) -> None:
    script, plot = Path(__file__).parents[2] / "examples" / "hmc.py", tmp_path / "posterior.png"
    monkeypatch.setattr(sys, "argv", ["hmc.py", str(plot), "--chains=37", "--draws=300"])
    example = runpy.run_path(str(script), run_name="__main__")
    table = [line.split()[-3:] for line in capsys.readouterr().out.splitlines()[1:4]]
    means, deviations, r_hats = np.array(table, float).T

    axes = [np.linspace(centre - 0.8, centre + 0.8, 41) for centre in example["TRUTH"]]
    grid = np.stack(np.meshgrid(*axes), -1).reshape(-1, 3)
    densities = rd.vmap(example["log_posterior"], (0, None, None))(grid, *example["simulate"]())
    weights = np.asarray(rd.nn.softmax(densities))
    assert_allclose(means, weights @ grid, atol=0.01)
    assert_allclose(deviations, np.sqrt(weights @ (grid - weights @ grid) ** 2), rtol=0.06)
    assert max(r_hats) < 1.05
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        "docs/from-numpy-and-jax.md",
        "docs/interop.md",
        "docs/devices.md",
        "docs/walkthrough.md",
    ],
)
def test_the_examples_in_the_docs_run(page: str) -> None:
    examples = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[2] / page).read_text(), re.DOTALL
    )
    assert examples
    for example in examples:
        exec(example, {"__name__": "__main__"})
