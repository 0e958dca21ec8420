"""Libraries that only some formats and features need."""

from importlib import import_module
from typing import Any


def import_extra(module: str, package: str, purpose: str) -> Any:
    """The module, or an error that gives the command that installs its ``package``."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ValueError(f"{purpose} needs {package}; install it with: pip install {package}") from error
