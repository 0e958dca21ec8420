"""Libraries that come with an optional extra."""

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """The module, or an error that gives the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        library = module.partition(".")[0]
        raise ValueError(f"{purpose} needs {library}; install it with: pip install 'metricknn[{extra}]'") from error
