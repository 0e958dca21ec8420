import csv
import errno
import os
import signal
import subprocess
import sys

import pytest

from metricknn.data.csv_output import write_csv
from metricknn.data.files import atomic_output, check_outputs


@pytest.fixture
def earlier(tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    return tmp_path / "out.csv"


@pytest.mark.parametrize(
    ("fault", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), ValueError)]
)
def test_a_fault_leaves_the_earlier_file_whole_and_no_draft(fault, raised, earlier):
    with pytest.raises(raised) as error, atomic_output(earlier) as draft:
        draft.write_text("half")
        raise fault
    assert raised is KeyboardInterrupt or "out.csv: No space left" in str(error.value)
    assert earlier.read_text() == "earlier"
    assert os.listdir(earlier.parent) == ["out.csv"]


def test_replacing_keeps_the_mode_and_writes_through_a_link(earlier):
    earlier.chmod(0o600)
    link = earlier.with_name("link.csv")
    link.symlink_to(earlier)
    with atomic_output(link) as draft:
        draft.write_text("later")
    assert link.is_symlink()
    assert (earlier.read_text(), earlier.stat().st_mode & 0o777) == ("later", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_csv(tmp_path / "pipe", ["a"], [[1]])
    assert os.read(reader, 99) == b"a\n1\n"
    os.close(reader)


def test_an_input_is_recognised_under_any_name(earlier):
    earlier.with_name("soft").symlink_to(earlier)
    earlier.with_name("hard").hardlink_to(earlier)
    for name in ("out.csv", "soft", "hard", f"../{earlier.parent.name}/out.csv"):
        with pytest.raises(ValueError, match="also an input"):
            check_outputs([earlier.parent / name], [earlier])


def test_paths_that_cannot_be_written(tmp_path):
    cases = {"no folder": [tmp_path / "none" / "a"], "is a folder": [tmp_path], "two outputs": [tmp_path / "a"] * 2}
    for message, outputs in cases.items():
        with pytest.raises(ValueError, match=message):
            check_outputs(outputs)
    assert not os.listdir(tmp_path)


def test_formulas_stay_text_and_all_else_stays_as_it_is(earlier):
    formulas = ["=1+1", "+A1", "-1+2", "@SUM(A1)", "\t=1", " =1"]
    others = ["-1", "+1.5e3", "007", "[bold]", 'a "b", c', "two\nlines", "a\rb", "é", "\x1b[31m"]
    write_csv(earlier, ["=name", "share"], [[cell, -0.5] for cell in formulas + others])
    with earlier.open(newline="", encoding="utf-8") as file:
        assert list(csv.reader(file)) == [
            ["'=name", "share"],
            *([f"'{cell}", "-0.5"] for cell in formulas),
            *([cell, "-0.5"] for cell in others),
        ]


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_draft_is_never_more_readable_than_the_file_it_replaces(mode, earlier):
    earlier.chmod(mode)
    os.utime(earlier, (0, 0))
    with atomic_output(earlier) as draft:
        assert draft.stat().st_mode & 0o777 == 0o600
    assert earlier.stat().st_mode & 0o777 == mode
    assert earlier.stat().st_mtime > 0


def test_a_new_file_has_the_usual_mode(earlier):
    write_csv(earlier.with_name("new.csv"), ["a"], [])
    assert earlier.with_name("new.csv").stat().st_mode == earlier.stat().st_mode


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to any group")
@pytest.mark.parametrize("allowed", [True, False])
def test_no_other_group_gains_access(allowed, earlier, monkeypatch):
    def refuse(*_):
        raise PermissionError

    os.chown(earlier, 12, 34)
    earlier.chmod(0o640)
    if not allowed:
        monkeypatch.setattr(os, "chown", refuse)
    write_csv(earlier, ["a"], [])
    now = earlier.stat()
    assert (now.st_uid, now.st_gid, now.st_mode & 0o777) == ((12, 34, 0o640) if allowed else (0, os.getegid(), 0o600))


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_a_signal_leaves_no_draft(name, earlier):
    script = (
        "import signal; from metricknn.data.files import atomic_output\n"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL), signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"with atomic_output('out.csv'), atomic_output('new.csv'): signal.raise_signal(signal.{name})"
    )
    ended = subprocess.run([sys.executable, "-c", script], cwd=earlier.parent, capture_output=True)
    assert ended.returncode == -signal.Signals[name]
    assert (os.listdir(earlier.parent), earlier.read_text()) == (["out.csv"], "earlier")


def test_a_programs_own_signal_handlers_stay(earlier):
    before = signal.signal(signal.SIGTERM, print)
    hangup = signal.getsignal(signal.SIGHUP)
    with atomic_output(earlier):
        assert signal.getsignal(signal.SIGTERM) is print
    assert (signal.signal(signal.SIGTERM, before), signal.getsignal(signal.SIGHUP)) == (print, hangup)
