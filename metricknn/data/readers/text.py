"""CSV, TSV and whitespace tables. pandas parses them, a block of lines at a time."""

import bz2
import gzip
import io
import lzma
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from metricknn.data.memory import budget
from metricknn.data.readers.batches import Batch, join_batches
from metricknn.data.readers.cells import LONGEST_LINE, WHITESPACE, closed_records
from metricknn.data.readers.columns import Roles, assign_roles
from metricknn.data.readers.dialect import Dialect, find_dialect
from metricknn.data.readers.faults import reading
from metricknn.data.readers.options import FileRows, ReadOptions

TextPath = Path | zipfile.Path
COMPRESSIONS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

_BLOCK_CHARACTERS = 1 << 25
_SAMPLE_LINES = 200
_LEAST_SAMPLE_LINES = 20
_SAMPLE_CHARACTERS = 1 << 18
_NUL = "\uffff"  # stands in for NUL, at which pandas would end a cell
_FAULTS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)


def text_lines(path: TextPath, options: ReadOptions) -> Iterator[str]:
    """The lines of a text file, which may be compressed."""
    encoding = "utf-8-sig" if options.encoding.lower() in ("utf-8", "utf8") else options.encoding
    unpack = COMPRESSIONS.get(path.suffix.lower(), lambda raw: raw)
    try:
        with reading(path, _FAULTS), path.open("rb") as raw, io.TextIOWrapper(unpack(raw), encoding) as file:
            while line := file.readline(LONGEST_LINE):
                if len(line) == LONGEST_LINE:
                    raise ValueError(f"{path} has a line of over {LONGEST_LINE:,} characters; check that it is a table")
                yield line
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {options.encoding} text; save it as UTF-8, or give `encoding`, such as cp1252 or utf-16"
        ) from error


def read_text(path: TextPath, options: ReadOptions) -> FileRows:
    """The table in a text file."""
    lines = text_lines(path, options)
    sample = _sample(lines)
    dialect = find_dialect(path.name, sample, options)
    roles = assign_roles(path.name, dialect.columns, options, dialect.notes)

    def batches() -> Iterator[Batch]:
        skipped = dialect.skipped
        size = min(_BLOCK_CHARACTERS, budget(options.memory) // 16)  # parsing a block takes several times its size
        for block in _blocks(chain(sample[skipped:], lines), size):
            yield _parse(path.name, block, skipped, dialect, roles)
            skipped += len(block)

    return join_batches(path.name, batches(), roles, options, dialect.decimal)


def as_written(cell: str) -> str:
    """A cell's text. An accent is the same whether it was saved as one character or two."""
    return unicodedata.normalize("NFC", cell.strip())


def _sample(lines: Iterator[str]) -> list[str]:
    sample = []
    filled = size = 0
    for line in lines:
        sample.append(line)
        filled += bool(line.strip(",; \t\n"))
        size += len(line)
        if filled >= _SAMPLE_LINES or (filled >= _LEAST_SAMPLE_LINES and size > _SAMPLE_CHARACTERS):
            break
    return sample


def _blocks(lines: Iterable[str], characters: int) -> Iterator[list[str]]:
    """Runs of lines that do not end inside quotes."""
    block = []
    size = quotes = 0
    for line in lines:
        block.append(line)
        size += len(line)
        quotes += '"' in line and line.count('"')
        if size >= characters and quotes % 2 == 0:
            yield block
            block = []
            size = 0
    yield block


def _parse(file: str, lines: list[str], skipped: int, dialect: Dialect, roles: Roles) -> Batch:
    import pandas as pd

    count = len(dialect.columns)
    separator = dialect.separator
    # A first row of empty cells sets the width. Its last column is a spare, which shows the rows that are too long.
    text = "".join([separator.join(['""'] * (count + 1)), "\n", *lines])
    numbers = {column.place for column in roles.features if column.kind != "list"}
    # pandas reads numbers to the last bit since 3.1, and before that on request.
    exact = {"float_precision": "round_trip"} if pd.__version__ < "3.1" else {}
    check_lines = partial(_row_lines, file, lines, skipped, dialect)
    try:
        frame = pd.read_csv(
            io.BytesIO(text.replace("\0", _NUL).encode()),
            sep=r"\s+" if separator == WHITESPACE else separator,
            header=None,
            usecols=range(count + 1),
            # A dtype for each column would cost a wide table more than the parsing does.
            converters=dict.fromkeys(set(range(count)) - numbers, str),
            decimal=dialect.decimal,
            keep_default_na=False,
            na_values="",
            skipinitialspace=True,
            low_memory=False,
            **exact,
        )
    except pd.errors.ParserError:
        check_lines()
        raise
    frame = frame.copy()  # joins the columns of each type, which makes all that follows quick on a wide table
    for place in frame.select_dtypes(exclude="number"):
        cells = frame[place].to_numpy(object, na_value="")
        tidied = {cell: as_written(str(cell)).replace(_NUL, "\0") or None for cell in set(cells)}
        frame[place] = pd.Series(list(map(tidied.get, cells)), dtype=object)
    frame = frame.dropna(how="all")
    # pandas fills a short row with blanks, and does not look beyond the spare column.
    crowded = (line for line in lines if separator != WHITESPACE and line.count(separator) > count)
    beyond = any("".join(line.split('"')[::2]).count(separator) > count for line in crowded)
    if beyond or frame[count].notna().any() or frame[count - 1].hasnans:
        check_lines()
    return Batch(frame, lambda row: f"line {check_lines()[row]}")


def _row_lines(file: str, lines: list[str], skipped: int, dialect: Dialect) -> list[int]:
    """The line on which each row starts, which pandas does not tell. A row of another width is refused."""
    count = len(dialect.columns)
    starts = []
    for record in closed_records(file, lines, dialect.separator, skipped):
        cells = max(record.width, min(len(record.cells), count))
        if cells != count:
            raise ValueError(
                f"line {record.line} of {file} has {cells} cell{'s' * (cells != 1)}, but the table has {count} "
                "columns; mend or delete the line, and quote any text that holds the separator"
            )
        starts.append(record.line)
    return starts
