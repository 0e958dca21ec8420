"""``metricknn info``."""

import platform

import click

from metricknn import __version__
from metricknn.cli.terminal import say

_LIBRARIES = ("numpy", "scipy", "numba", "jax", "optax", "scikit-learn", "pandas")
_EXTRAS = {
    "numba-cuda": "cuda13",
    "distributed": "dask",
    "pyarrow": "formats",
    "h5py": "formats",
    "safetensors": "formats",
}


@click.command("info")
def command() -> None:
    """Show versions, devices, and the code path in use and why."""
    from metricknn.search import describe_devices

    versions = {"metricknn": __version__, "Python": f"{platform.python_version()} on {platform.platform()}"}
    versions |= {library: _version(library) for library in (*_LIBRARIES, *_EXTRAS)}
    sections = {"Versions": versions, "Devices": describe_devices()}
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
        extra = f"[{_EXTRAS[library]}]" if library in _EXTRAS else ""
        return f"not installed (pip install 'metricknn{extra}')"
