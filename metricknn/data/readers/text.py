"""CSV, TSV and whitespace tables. pandas reads a block at a time; a block that it refuses is read cell by cell."""

import bz2
import csv
import gzip
import io
import lzma
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.memory import budget
from metricknn.data.readers.cells import WHITESPACE, Record, closed_records, list_items, parse_number
from metricknn.data.readers.columns import Column, Roles, assign_roles
from metricknn.data.readers.dialect import Dialect, find_dialect
from metricknn.data.readers.faults import reading
from metricknn.data.readers.options import FileRows, ReadOptions

TextPath = Path | zipfile.Path
COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

_BLOCK_CHARACTERS = 1 << 25
_LONGEST_LINE = 1 << 26
_SAMPLE_LINES, _SAMPLE_CHARACTERS, _LEAST_SAMPLE_LINES = 200, 1 << 18, 20
_FAULTS = (OSError, EOFError, csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)

_Block = tuple[np.ndarray, dict[str, list[str]]]


@contextmanager
def open_lines(path: TextPath, layout: ReadOptions) -> Iterator[Iterator[str]]:
    """The lines of a text file, which may be compressed."""
    encoding = "utf-8-sig" if layout.encoding.lower() in ("utf-8", "utf8") else layout.encoding
    unpack = COMPRESSIONS.get(path.suffix.lower(), lambda raw: raw)
    try:
        with reading(path, _FAULTS), path.open("rb") as raw, io.TextIOWrapper(unpack(raw), encoding) as file:
            yield _bounded_lines(file, path)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {layout.encoding} text; save it as UTF-8, or give --encoding, such as cp1252 or utf-16"
        ) from error


def read_text(path: TextPath, layout: ReadOptions) -> FileRows:
    """The table in a text file."""
    with open_lines(path, layout) as lines:
        sample = _sample(lines)
        dialect = find_dialect(path.name, sample, layout)
        roles = assign_roles(path.name, dialect.columns, layout)
        roles = replace(roles, notes=[*dialect.notes, *roles.notes])
        parser = _Parser(path.name, dialect, roles, layout)
        features, cells = parser.read(chain(sample[dialect.skipped :], lines))
    return roles.table(path.name, features, {role: as_written(values) for role, values in cells.items()}, layout)


def as_written(cells: Iterable[str]) -> np.ndarray:
    """Cells as text. An accent is the same whether it was saved as one character or two."""
    return np.array([unicodedata.normalize("NFC", cell) for cell in cells], str)


def _bounded_lines(file: io.TextIOWrapper, path: TextPath) -> Iterator[str]:
    while line := file.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise ValueError(f"{path} has a line of over {_LONGEST_LINE:,} characters; check that it is a text table")
        yield line


def _sample(lines: Iterator[str]) -> list[str]:
    sample, filled, size = [], 0, 0
    for line in lines:
        sample.append(line)
        filled, size = filled + bool(line.strip(",; \t\n")), size + len(line)
        if filled >= _SAMPLE_LINES or (filled >= _LEAST_SAMPLE_LINES and size > _SAMPLE_CHARACTERS):
            break
    return sample


def _line_blocks(lines: Iterable[str], characters: int) -> Iterator[list[str]]:
    """Runs of lines that do not end inside quotes."""
    block, size, quotes = [], 0, 0
    for line in lines:
        block.append(line)
        size, quotes = size + len(line), quotes + ('"' in line and line.count('"'))
        if size >= characters and quotes % 2 == 0:
            yield block
            block, size = [], 0
    yield block


@dataclass
class _Parser:
    file: str
    dialect: Dialect
    roles: Roles
    layout: ReadOptions
    width: int = 0

    def read(self, lines: Iterable[str]) -> _Block:
        values = bytearray()  # grows in place, where joining blocks would need the memory twice
        cells: dict[str, list[str]] = {role: [] for role in self.roles.vectors}
        line = self.dialect.skipped + 1
        self.layout.require_room(8 * (self.layout.rows or 0) * len(self.roles.features), f"the table in {self.file}")
        # Parsing a block takes several times its size.
        for block in _line_blocks(lines, min(_BLOCK_CHARACTERS, budget(self.layout.memory) // 16)):
            features, found = self._plain_block(block) or self._careful_block(block, line)
            self.layout.require_room(len(values) + features.nbytes, f"the table in {self.file}, so far,")
            values += np.ascontiguousarray(features).ravel().data
            for role, column in found.items():
                cells[role] += column
            line += len(block)
        return np.frombuffer(values).reshape(-1, self.width), cells

    def _plain_block(self, lines: list[str]) -> _Block | None:
        """The block through pandas; None unless it is plainly right."""
        import pandas as pd

        text, count = "".join(lines), len(self.dialect.columns)
        places = [column.place for column in self.roles.features]
        if "\0" in text or self.roles.features[0].kind == "list":
            return None
        try:
            frame = pd.read_csv(
                io.BytesIO(text.encode()),
                sep=r"\s+" if self.dialect.separator == WHITESPACE else self.dialect.separator,
                header=None,
                # A dtype for each column would cost a wide table more than the parsing does.
                converters=dict.fromkeys(set(range(count)) - set(places), str),
                decimal=self.dialect.decimal,
                na_filter=False,
                skipinitialspace=True,
                low_memory=False,
            )
        except (ValueError, IndexError):
            return None
        # pandas fills a short row with blanks, so a blank in the last column may hide a missing cell.
        if frame.shape[1] < count or (frame.iloc[:, count:] != "").any(axis=None) or (frame[count - 1] == "").any():
            return None
        numbers = frame[places]
        if any(dtype.kind not in "biuf" for dtype in set(numbers.dtypes)):
            return None
        features = numbers.to_numpy(np.float64)
        cells = {role: [cell.strip() for cell in frame[column.place]] for role, column in self.roles.vectors.items()}
        self.width = len(places)
        return (features, cells) if np.isfinite(features).all() and all(map(all, cells.values())) else None

    def _careful_block(self, lines: list[str], first_line: int) -> _Block:
        rows = []
        cells: dict[str, list[str]] = {role: [] for role in self.roles.vectors}
        for record in closed_records(self.file, lines, self.dialect.separator, first_line):
            self._check_width(record)
            rows.append(np.array(self._features(record)))
            for role, column in self.roles.vectors.items():
                if not record.cells[column.place] and role != "ids":
                    raise ValueError(f"{self._cell(record, column)} is empty; fill it in or delete the row")
                cells[role].append(record.cells[column.place])
        return np.array(rows, np.float64), cells

    def _check_width(self, record: Record) -> None:
        count = len(self.dialect.columns)
        if len(record.cells) < count or record.width > count:
            cells = max(record.width, min(len(record.cells), count))
            raise ValueError(
                f"line {record.line} of {self.file} has {cells} cell{'s' * (cells != 1)}, but "
                f"the table has {count} columns; mend or delete the line, and quote any text that holds the separator"
            )

    def _features(self, record: Record) -> list[float]:
        columns, decimal = self.roles.features, self.dialect.decimal
        cells = [record.cells[column.place] for column in columns]
        if columns[0].kind == "list":
            cells, decimal = list_items(cells[0]) or cells, "."
            columns = columns * len(cells)
        values = []
        for cell, column in zip(cells, columns, strict=True):
            value = parse_number(cell, decimal, mark_is_certain=self.layout.decimal is not None)
            if value is None:
                raise self._bad_cell(record, column, cell)
            values.append(value)
        self.width = self.width or len(values)
        if len(values) != self.width:
            raise ValueError(
                f"{self._cell(record, columns[0])} holds {len(values)} numbers, but earlier rows hold {self.width}; "
                "all lists must be equally long"
            )
        return values

    def _bad_cell(self, record: Record, column: Column, cell: str) -> ValueError:
        fault = f"holds {cell[:40]!r}, which is not a finite number" if cell else "is empty"
        remedy = f"correct it, or leave the column out with --drop-column {column.place + 1}"
        if any(parse_number(cell, mark, mark_is_certain=True) is not None for mark in ".,"):
            remedy = "correct it, or give the decimal mark with --decimal"
        return ValueError(f"{self._cell(record, column)} {fault}; {remedy}")

    def _cell(self, record: Record, column: Column) -> str:
        return f"line {record.line}, column {column.place + 1}{f' ({column})' * bool(column.name)} of {self.file}"
