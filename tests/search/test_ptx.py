"""Every CUDA kernel compiles for a real card, to the instructions that the bounds assume."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


def test_every_kernel_compiles_to_the_intended_instructions():
    pytest.importorskip("numba_cuda")
    from metricknn.search import cuda

    script, environment = Path(__file__).with_name("compile_kernels.py"), os.environ | {"NUMBA_ENABLE_CUDASIM": "0"}
    run = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    compiled = json.loads(run.stdout)
    declared = {
        f"{cuda.__name__}.{path.stem}.{name}"
        for path in Path(cuda.__file__).parent.glob("*.py")
        for names in re.findall(r"@(?:runtime\.)?kernel\s+def (\w+)|return runtime\.kernel\((\w+)", path.read_text())
        for name in filter(None, names)
    }
    assert {entry["kernel"] for entry in compiled} == declared
    for entry in compiled:
        name, case, ptx = entry["kernel"].removeprefix(f"{cuda.__name__}."), entry["case"], entry["ptx"]
        if name in ("tiles.tile", "tensor._tile") and case != "custom":
            assert ".f64" not in ptx, f"{name} for {case} proposes in float64"
            assert ".local" not in ptx, f"{name} for {case} keeps its sums outside registers"
            assert ("mma.sync.aligned.m16n8k32" in ptx) == (name == "tensor._tile")
        # The library's pow and log are made of fused products; these kernels call neither.
        if name == "rows.map_rows" or (name, case) in {("rows.rescore", "kl"), ("rows.prepare_rows", "correlation")}:
            assert "mul.rn.f64" in ptx
            assert "fma.rn.f64" not in ptx, f"{name} for {case} fuses a deciding product"
