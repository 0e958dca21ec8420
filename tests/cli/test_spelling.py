"""Each audience gets its own spelling: keywords in Python, and flags on the command line."""

import ast
import re
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main
from metricknn.cli.spelling import with_flags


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


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("slow; lower `time_limit` or `k`", "slow; lower --time-limit"),
        ("slow; lower `k` or `time_limit`.", "slow; lower --time-limit."),
        ("slow; lower `k`, or raise `threads`", "slow; raise --threads"),
        ("slow; raise `threads`, or take a smaller `k`", "slow; raise --threads"),
        ("It stopped (raise `epochs`) early; lower `pca`. So it lost.", "It stopped early. So it lost."),
        ("slow; to be quick, lower `k`", "slow"),
        ("jax failed; use `where`", "jax failed; use `where`"),
    ],
)
def test_only_the_running_commands_flags_are_named(message, shown, monkeypatch):
    assert error_of(message, monkeypatch, "tune") == shown


def library_advice():
    """Each text outside the command line that gives advice with a keyword in it."""
    for file in Path(mk.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
        inner = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        inner |= {id(part) for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values}
        for node in nodes:
            if isinstance(node, ast.Constant | ast.JoinedStr) and id(node) not in inner and file.parent.name != "cli":
                parts = getattr(node, "values", [node])
                text = "".join(str(part.value) if isinstance(part, ast.Constant) else "7" for part in parts)
                if re.fullmatch(r"[^`]*[;(].*`\w.*", text):
                    yield text


def test_no_command_advises_a_flag_that_it_lacks():
    commands = [main.get_command(None, name) for name in main.list_commands(None)]
    flags = {
        one: {flag for option in one.params for flag in (*option.opts, *option.secondary_opts)} for one in commands
    }
    advice = list(library_advice())
    assert len(advice) > 50
    for command, own in flags.items():
        with click.Context(command, click.Context(main)) as context:
            context.meta["running"] = context
            for message in advice:
                shown = with_flags(message)
                left = {f"--{word.replace('_', '-')}" for word in re.findall(r"`(\w+)", shown)}
                assert set(re.findall(r"--[\w-]+", shown)) <= own, (command.name, shown)
                assert not left & set().union(*flags.values()), (command.name, shown)
                assert not re.search(r"\0|([;,]| or| and)\.?$|; or ", shown), (command.name, shown)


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
