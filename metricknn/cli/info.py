"""``metricknn info``."""

import platform

import click

from metricknn.cli.flags import flag
from metricknn.cli.progress import show_progress
from metricknn.cli.run import Run
from metricknn.cli.subcommand import subcommand
from metricknn.cli.terminal import say

_OTHER_LIBRARIES = ("pyarrow", "narwhals", "numba-cuda", "distributed", "h5py", "openpyxl", "safetensors")


@subcommand(
    "info",
    flag("--check", bool, "Also test this machine's kernels against float64, and time them."),
    flag("--backend", "auto|cpu|cuda", "The device to test.  [default: each]", default="auto", show_default=False),
)
def command(run: Run, check: bool, backend: str) -> None:
    """Show versions, devices, and the code path in use and why."""
    from metricknn.report.page import versions
    from metricknn.search.devices import check_devices, describe_devices

    if not check:
        run.refuse(["backend"], "no device is tested without --check")
    software = versions(*_OTHER_LIBRARIES)
    software["Python"] += f" on {platform.platform()}"
    _show({"Versions": software, "Devices": describe_devices()})
    if check:
        with show_progress() as progress:
            checks = check_devices(backend, progress=progress)
        _show({f"Check of the {one.device}": one.findings for one in checks})
        if not all(one.passed for one in checks):
            raise click.ClickException("a check did not pass; please paste all of the text above into a bug report")


def _show(sections: dict[str, dict[str, str]]) -> None:
    width = max(len(name) for facts in sections.values() for name in facts)
    for title, facts in sections.items():
        say(title, "bold")
        for name, fact in facts.items():
            say(f"  {name:{width}}  {fact}")
