"""What a type checker sees of the package from a user's program."""

import ast
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Unpack, get_origin

import pytest

import metricknn as mk

PROGRAM = """
import numpy as np
import metricknn as mk

rows = np.eye(4)
labels = [0, 0, 1, 1]
result: mk.Result = mk.evaluate(rows, labels, k=1, backend="cpu", threads=2)
model: mk.Model = mk.tune(rows, labels, memory="1GB").model
pipeline: mk.Pipeline = model.pipeline
found: mk.Neighbors = mk.Index(rows, "minkowski", p=3, threads=1).nearest(k=1)
learned: mk.Projection = mk.learn(rows, labels, "nca", epochs=2)
gain: mk.Estimate = mk.compare(result, result).gain
mk.KNNClassifier(n_neighbors=3).fit(rows, labels)
mk.report.write_json(result, "result.json")

mk.evalute(rows, labels)  # attr-defined
mk.evaluate(rows, labels, bakend="cpu")  # call-arg
mk.evaluate(rows, labels, threads="two")  # arg-type
mk.nearest(rows, k="5")  # arg-type
mk.tune(rows, labels, thread=2)  # call-arg
mk.learn(rows, labels, epoch=2)  # call-arg
mk.study("all", rows, labels, exact_ranks="all")  # arg-type
mk.load_dataset("data.csv", label_colum="y")  # call-arg
mk.load("model.npz").predict(rows, backend=0)  # arg-type
name: str = mk.load("model.npz").k  # assignment
"""


def test_type_checkers_and_the_loader_have_the_same_names():
    imports = [node for node in ast.walk(ast.parse(inspect.getsource(mk))) if isinstance(node, ast.ImportFrom)]
    assert sorted(name.asname for node in imports for name in node.names if name.asname) == mk.__all__
    assert all(getattr(mk, name) is not None for name in mk.__all__)


@pytest.mark.parametrize("name", mk.__all__)
def test_no_keyword_hides_behind_any(name):
    found = getattr(mk, name)
    members = [getattr(found, key) for key in vars(found)] if inspect.isclass(found) else [found]
    for function in filter(inspect.isfunction, members):
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD and function.__module__.startswith("metricknn"):
                assert get_origin(parameter.annotation) is Unpack, function.__qualname__


@pytest.mark.slow
def test_mypy_passes_a_users_program_and_finds_its_slips(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM + "".join(f"reveal_type(mk.{name})\n" for name in mk.__all__))
    root = Path(mk.__file__).parents[1]
    options = ["--follow-imports=silent", "--ignore-missing-imports", "--no-implicit-reexport"]
    command = [sys.executable, "-m", "mypy", *options, "--cache-dir", root / ".mypy_cache" / "user", "program.py"]
    environment = os.environ | {"MYPYPATH": str(root)}
    output = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    errors = re.findall(r"^program.py:(\d+): error: .*\[([\w-]+)\]$", output, re.MULTILINE)
    slips = [(str(number), line.split("# ")[1]) for number, line in enumerate(PROGRAM.split("\n"), 1) if "# " in line]
    assert errors == slips, output
    revealed = re.findall(r'Revealed type is "(.*)"', output)
    assert len(revealed) == len(mk.__all__)
    assert not {"Any", "builtins.object", "object"} & set(revealed)
