"""A model's file under several writers and readers at once, and under Windows' rule for open files."""

import os
import re
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main
from metricknn.data.locks import locked

pytestmark = pytest.mark.usefixtures("model")
ROWS = np.random.default_rng(0).normal(size=(3000, 64))
LABELS = (ROWS[:, 0] > 0).astype(int)


@pytest.fixture
def model(folder):
    fitted = mk.Pipeline(k=3).fit(ROWS, LABELS)
    fitted.save("m.npz")
    return fitted


@pytest.mark.slow
def test_commands_that_change_one_model_take_turns(model):
    """All start while the lock is held, so without turns all would read the same file."""
    lines = ["update m.npz --remove 1 -o m.npz", "update link.npz --remove 2 -o m.npz", "calibrate m.npz -o m.npz"]
    Path("link.npz").symlink_to("m.npz")
    with locked(Path("m.npz")):
        runs = [
            subprocess.Popen([sys.executable, "-m", "metricknn", *line.split()], stderr=subprocess.PIPE, text=True)
            for line in lines
        ]
        first_lines = [run.stderr.readline() for run in runs]
        model.remove([0]).save("m.npz")
    assert [(run.communicate(), run.returncode)[1] for run in runs] == [0, 0, 0]
    assert all(line.startswith("Waiting for another command") for line in first_lines)
    changed = mk.load("m.npz")
    assert changed.reference_ids.tolist() == list(range(3, len(ROWS)))
    assert changed.calibration is not None
    assert sorted(os.listdir()) == ["link.npz", "m.npz"]


def test_one_holds_the_lock_at_a_time():
    def count(_):
        with locked(Path("count")):
            seen = Path("count").read_text()
            Path("count").write_text(seen + "x")

    Path("count").write_text("")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(200)))
    assert len(Path("count").read_text()) == 200


def test_a_plain_save_waits_for_an_update(model):
    with ThreadPoolExecutor() as pool, locked(Path("m.npz")):
        saving = pool.submit(model.remove([0, 1]).save, "m.npz")
        with pytest.raises(TimeoutError):
            saving.result(0.3)
        model.remove([0]).save("m.npz")
    assert len(mk.load("m.npz").reference_ids) == len(ROWS) - 2


@pytest.mark.parametrize("memory", [None, "4MB"])
def test_a_load_during_a_save_gets_one_whole_model(memory, model, monkeypatch):
    """The file is replaced before every read of an array."""
    open_member = zipfile.ZipFile.open
    model.remove(range(100)).save("other.npz")
    other = Path("other.npz").read_bytes()

    def replace_and_open(*arguments, **keywords):
        Path("other.npz").write_bytes(other)
        os.replace("other.npz", "m.npz")
        return open_member(*arguments, **keywords)

    monkeypatch.setattr(zipfile.ZipFile, "open", replace_and_open)
    np.testing.assert_array_equal(mk.load("m.npz", memory=memory).references, ROWS)


def holds(path):
    """Whether this process has the file open or mapped."""
    names = re.findall(r" (/.*)", Path("/proc/self/maps").read_text())
    for handle in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            names.append(os.readlink(handle))
    return str(Path(path).resolve()) in names


@pytest.fixture
def as_on_windows(monkeypatch):
    """No file can be replaced while it is open or mapped. Gives the list of refusals."""
    if sys.platform != "linux":
        pytest.skip("it reads /proc")
    replace = Path.replace
    refused = []

    def replace_unless_held(source, target):
        if holds(target):
            refused.append(target)
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_held)
    return refused


@pytest.mark.parametrize("line", ["update m.npz --remove 7", "calibrate m.npz"])
@pytest.mark.slow
def test_a_command_replaces_the_model_that_it_has_mapped(line, as_on_windows):
    before = Path("m.npz").read_bytes()
    result = CliRunner().invoke(main, f"{line} -o m.npz --memory 10MB".split())
    assert result.exit_code == 0, result.output
    assert len(as_on_windows) == 1
    assert Path("m.npz").read_bytes() != before


@pytest.mark.slow
def test_a_mapped_model_keeps_its_rows_when_its_file_is_replaced(model, as_on_windows):
    mapped = mk.load("m.npz", memory="4MB")
    answers = mapped.predict(ROWS[:50])
    assert holds("m.npz")
    mapped.remove(range(100)).save("m.npz")
    np.testing.assert_array_equal(mapped.references, ROWS)
    np.testing.assert_array_equal(mapped.predict(ROWS[:50]), answers)
    np.testing.assert_array_equal(mk.load("m.npz").references, ROWS[100:])
    assert os.listdir() == ["m.npz"]


def test_a_file_that_another_holds_open_stays_whole(model, as_on_windows):
    with open("m.npz", "rb"), pytest.raises(ValueError, match="close what has it open"):
        model.remove([0]).save("m.npz")
    assert (os.listdir(), len(mk.load("m.npz").reference_ids)) == (["m.npz"], len(ROWS))


def test_no_advice_installs_our_name_from_an_index_or_needs_single_quotes():
    root = Path(__file__).parents[2]
    files = [*root.glob("*.md"), *root.glob("docs/**/*.md"), *root.glob("metricknn/**/*.py")]
    assert [file.name for file in files if re.search(r"metricknn\[|pip install '", file.read_text("utf-8"))] == []
