"""The README's examples run, its test command is CI's, and the docs' links lead somewhere."""

import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from metricknn.cli import main

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8")


def test_the_python_examples_run():
    names = {}
    for example in re.findall(r"```python\n(.*?)```", README, re.DOTALL):
        exec(example, names)
    assert names["result"].test_accuracy > 0.9
    assert names["projection"].matrix.shape == (9, 64)


def test_the_output_shown_is_the_first_commands():
    shown = re.search(r"```text\n(.*?)```", README, re.DOTALL)[1]
    assert CliRunner().invoke(main, ["eval"]).stdout.split() == shown.split()


def test_the_manual_lists_every_page():
    assert [page.name for page in ROOT.glob("docs/*.md") if f"](docs/{page.name})" not in README] == []


def test_ci_runs_the_readmes_two_commands_in_order():
    install, test = re.findall(r"^python3 -m venv.*$", README, re.MULTILINE)
    assert f"{install}\n{test}\n" in (ROOT / ".ci" / "run").read_text()


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([\w./#-]+)\)", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)$", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
