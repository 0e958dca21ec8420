"""``metricknn info``."""

import platform

import click

from metricknn import __version__
from metricknn.cli.options import refuse_given
from metricknn.cli.paths import CheckedCommand
from metricknn.cli.progress import show_progress
from metricknn.cli.terminal import say

_LIBRARIES = ("numpy", "scipy", "numba", "jax", "optax", "scikit-learn", "pyarrow", "narwhals")
_EXTRAS = ("numba-cuda", "distributed", "h5py", "openpyxl", "safetensors")


@click.command("info", cls=CheckedCommand)
@click.option("--check", is_flag=True, help="Also test this machine's kernels against float64, and time them.")
@click.option("--backend", metavar="auto|cpu|cuda", default="auto", help="The device to test.  [default: each]")
def command(check: bool, backend: str) -> None:
    """Show versions, devices, and the code path in use and why."""
    from metricknn.search.devices import check_devices, describe_devices

    if not check:
        refuse_given(["backend"], "no device is tested without --check")
    versions = {"metricknn": __version__, "Python": f"{platform.python_version()} on {platform.platform()}"}
    versions |= {library: _version(library) for library in (*_LIBRARIES, *_EXTRAS)}
    sections = {"Versions": versions, "Devices": describe_devices()}
    _show(sections)
    if check:
        with show_progress() as progress:
            checks = check_devices(backend, progress=progress)
        _show({f"Check of the {one.device}": one.findings for one in checks})
        if not all(one.passed for one in checks):
            raise click.ClickException("a check did not pass; please paste all of the text above into a bug report")


def _show(sections: dict[str, dict[str, str]]) -> None:
    width = max(len(name) for facts in sections.values() for name in facts)
    for title, facts in sections.items():
        say(title, style="bold")
        for name, fact in facts.items():
            say(f"  {name:{width}}  {fact}")


def _version(library: str) -> str:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version(library)
    except PackageNotFoundError:
        return f"not installed (pip install {library})"
