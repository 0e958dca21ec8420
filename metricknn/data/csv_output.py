"""CSV in which a user's text stays text when a spreadsheet opens it."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from types import SimpleNamespace
from typing import Any

from metricknn.data.files import FilePath, atomic_output
from metricknn.data.labels import as_text

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_SIGNED_NUMBER = re.compile(r"[+-](\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")

GUARDED = f"^'({_FORMULA.pattern})"
"""The start of a cell that `write_csv` kept from running. The pattern's group is the cell's own start."""


def write_csv(path: FilePath, header: Iterable[str], rows: Iterable[Iterable[Any]], encoding: str = "utf-8") -> None:
    """Write the rows as they come, atomically. Text that would run as a formula gets a leading ``'``."""
    with atomic_output(path) as draft, draft.open("w", encoding=encoding, newline="") as file:
        file.writelines(f"{line}\n" for line in csv_lines(header, rows))


def csv_lines(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> Iterator[str]:
    """The records that `write_csv` writes, without their line ends."""
    writer = csv.writer(SimpleNamespace(write=str))  # writerow then returns the line
    for row in chain([header], rows):
        yield writer.writerow(map(_inert, row)).removesuffix("\r\n")


def _inert(cell: Any) -> Any:
    if isinstance(cell, bytes):
        cell = as_text(cell)
    if isinstance(cell, str) and _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
