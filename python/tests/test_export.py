"""Compiled functions inside C programs."""

import subprocess
from pathlib import Path

import pytest
import raddle as rd


def test_an_export_has_the_names_of_the_parameters(tmp_path: Path) -> None:
    table = rd.arange(2000.0)

    @rd.jit(static_argnums=1, dynamic_axes={"picks": {0: rd.Dimension("n", max=99)}})
    def look_up(model, mode, *, picks):
        return {"values": table[picks] * model["scale"], "mode": mode}

    compiled = look_up.compile({"scale": 2.0}, "plain", picks=rd.arange(3))
    paths = compiled.export(tmp_path / "out", "look up")
    assert [path.name for path in paths] == ["look_up.c", "look_up.h", "look_up.bin"]
    for parameter in ["double in_model_scale", "const int64_t *in_picks", "double *out_values"]:
        assert parameter in paths[1].read_text()
    (tmp_path / "main.c").write_text("""
        #include "out/look_up.h"
        static double constants[4000], scratch[4000];
        int main(void) {
          raddle_context context = {.scratch = scratch, .scratch_bytes = sizeof scratch};
          double found[2];
          return look_up_load(&context, "out/look_up.bin", constants, sizeof constants)
            || look_up_call(&context, 2, 0.5, (int64_t[]){10, -2}, found)
            || found[0] != 5 || found[1] != 999;
        }""")
    command = ["cc", "-Wall", "-Werror", "main.c", paths[0], "-lm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], cwd=tmp_path, check=True)
    with pytest.raises(OSError, match="main.c"):
        compiled.export(tmp_path / "main.c", "f")


def test_an_export_does_not_hide_a_standard_header(tmp_path: Path) -> None:
    _, header = rd.jit(rd.sin).compile(rd.ones(2)).export(tmp_path, "string")
    assert header.name == "function_string.h"
