import io
import subprocess
import sys
import warnings

import pytest
from click.testing import CliRunner
from forms import sample, write_awa2
from rich.console import Console

from metricknn import __version__
from metricknn.cli import main, progress


def info_after(action, monkeypatch, *flags):
    monkeypatch.setattr("metricknn.search.devices.describe_devices", lambda: action() or {})
    return CliRunner().invoke(main, [*flags, "info"])


def raiser(error):
    def act():
        raise error

    return act


def test_help_loads_no_heavy_library():
    code = (
        "import sys; from metricknn.cli import main\n"
        "for name in ([], *([name] for name in main.list_commands(None))):\n"
        "    main([*name, '--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'numba', 'jax', 'pandas', 'sklearn', 'matplotlib', 'rich'} & set(sys.modules)"
    )
    assert "predict" in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout


def test_info_names_versions_and_devices():
    output = CliRunner().invoke(main, ["info"]).stdout
    assert all(word in output for word in (__version__, "numba", "Devices", "CPU"))


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (ValueError("bad [bold]\x1b[2J"), 1, "Error: bad [bold]\\x1b[2J\n"),
        (MemoryError(), 1, "ran out of memory\n"),
        (KeyboardInterrupt(), 130, "Interrupted.\n"),
    ],
)
def test_an_error_is_one_plain_line(error, code, message, monkeypatch):
    result = info_after(raiser(error), monkeypatch)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (code, "", 1)
    assert result.stderr.endswith(message)


def test_the_traceback_flag_lets_an_error_through(monkeypatch):
    assert isinstance(info_after(raiser(ValueError()), monkeypatch, "--traceback").exception, ValueError)


def test_a_warning_is_shown_once_on_standard_error(monkeypatch):
    def warn_twice():
        for _ in range(2):
            warnings.warn("[red]odd", stacklevel=1)

    assert info_after(warn_twice, monkeypatch).stderr == "Warning: [red]odd\n"


def test_no_file_of_an_input_folder_is_overwritten(tmp_path):
    labels = write_awa2(tmp_path, *sample()) / "AwA2-labels.txt"
    assert "also an input" in CliRunner().invoke(main, ["eval", str(tmp_path), "--json", str(labels)]).stderr


def test_piped_progress_is_a_few_plain_lines(capsys):
    with progress.show_progress() as report:
        for step in range(1000):
            report(f"training: loss {step}", step, 1000)
        report("searching", 0, 5)
    assert capsys.readouterr() == ("", "training: loss 0 (0 of 1,000)\nsearching (0 of 5)\n")


def test_a_terminal_gets_one_bar_for_a_stage_whose_detail_changes(monkeypatch):
    screen = io.StringIO()
    console = Console(file=screen, force_terminal=True, force_interactive=True, width=99)
    monkeypatch.setattr(progress, "console", lambda stderr: console)
    monkeypatch.setenv("TERM", "xterm")
    with progress.show_progress() as report:
        report("searching", 5, 5)
        report("training: loss 9", 1, 4)
        report("training: [bold]", 2, 4)
        (display,) = report.args
        assert [task.description for task in display.tasks] == ["training: [bold]"]
    assert "training: [bold]" in screen.getvalue()
    assert "50%" in screen.getvalue()
