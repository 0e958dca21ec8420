"""Each audience gets its own spelling: keywords in Python, and flags on the command line."""

import ast
import re
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main


def error_of(message, monkeypatch, line="eval"):
    def fail(*_, **__):
        raise ValueError(message)

    monkeypatch.setattr("metricknn.data.dataset.load_dataset", fail)
    return CliRunner().invoke(main, line.split()).stderr.removeprefix("Error: ").removesuffix("\n")


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("lower `k_max`, or `k`.", "lower --k-max, or --k."),
        ('use `backend="cpu"`', "use --backend cpu"),
        ("set `retrieval=True` (`header=False`)", "set --retrieval (--no-header)"),
        ("try `cv=None` or `test_size=0`", "try --cv none or --test-size 0"),
        ("give `drop=['a b', 'c']`", "give --drop-column 'a b' --drop-column c"),
        ("give `label_column=NAME`", "give --label-column NAME"),
        ("`metric` and `metrics` and `queries`", "--metric and --metric and --test"),
        ("the model's `k` and the rows' `seed` aren't", "the model's --k and the rows' --seed aren't"),
    ],
)
def test_keywords_become_flags(message, shown, monkeypatch):
    assert error_of(message, monkeypatch) == shown


@pytest.mark.parametrize("text", ["a `k` b", "it's `k`", "'\" `k`", "\\' `k` "])
def test_quoted_text_stays(text, monkeypatch):
    assert error_of(f"no column {text!r}; give `k`", monkeypatch) == f"no column {text!r}; give --k"


def test_a_typed_name_stays(monkeypatch):
    assert error_of("cannot read `k`.csv; give `k`", monkeypatch, "eval `k`.csv") == "cannot read `k`.csv; give --k"


def test_only_the_running_commands_flags_are_named(monkeypatch):
    assert error_of("`time_limit` or `k`", monkeypatch, "tune") == "--time-limit or `k`"


@pytest.mark.parametrize("name", main.list_commands(click.Context(main)))
def test_every_flag_is_explained(name):
    options = [option for option in main.get_command(None, name).params if isinstance(option, click.Option)]
    assert [option.name for option in options if not option.help] == []


@pytest.mark.parametrize("name", main.list_commands(click.Context(main)))
def test_a_repeated_flag_is_refused(name):
    for option in main.get_command(None, name).params:
        if isinstance(option, click.Option) and not option.multiple:
            spellings = [*option.opts, *option.secondary_opts]
            value = [] if option.is_flag else ["1"]
            result = CliRunner().invoke(main, [name, spellings[0], *value, spellings[-1], *value])
            assert (result.exit_code, "is given 2 times" in result.stderr) == (2, True), option.name


def test_no_text_outside_the_command_line_names_a_flag():
    package = Path(mk.__file__).parent
    named = [
        f"{file.relative_to(package)}:{node.lineno}"
        for file in package.rglob("*.py")
        if file.parent.name != "cli"
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Constant) and re.search(r"(?<![\w-])(--[a-z]|--$|-o\b)", str(node.value))
        if node.value != "--"  # a dashed line
    ]
    assert named == []
