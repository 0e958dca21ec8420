"""CSV, TSV and whitespace tables. pandas parses them, a block of lines at a time."""

import bz2
import gzip
import io
import lzma
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from metricknn.data.memory import budget
from metricknn.data.readers.batches import Batch, ColumnFile
from metricknn.data.readers.cells import LONGEST_LINE, WHITESPACE, closed_records
from metricknn.data.readers.columns import Column
from metricknn.data.readers.dialect import Dialect, find_dialect
from metricknn.data.readers.faults import reading
from metricknn.data.readers.options import ReadOptions

TextPath = Path | zipfile.Path
COMPRESSIONS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

_BLOCK_CHARACTERS = 1 << 25
_SAMPLE_ROWS = 200
_LEAST_SAMPLE_ROWS = 20
_SAMPLE_CHARACTERS = 1 << 18
_NUL = "\uffff"  # stands in for NUL, at which pandas would end a cell
_BINARY = re.compile(rb"(?!\xff\xfe|\xfe\xff)(?>.*?[\x01-\x08\x10-\x19]){5}", re.S)  # control bytes, and no UTF-16 mark
_OPENING_QUOTE = re.compile(r'(?:^|[\t;,| ])"')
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
        if _BINARY.match(getattr(error, "object", b"")[:512]):
            raise ValueError(f"{path} is binary, in a form that is not known; save it as .npy or Parquet") from error
        raise ValueError(
            f"{path} is not {options.encoding} text; save it as UTF-8, or give `encoding`, such as cp1252 or utf-16"
        ) from error


def open_text(path: TextPath, options: ReadOptions) -> ColumnFile:
    """The table in a text file."""
    lines = text_lines(path, options)
    sample = _sample(lines)
    if sample and 4 * sample[0].count("\0") > len(sample[0]):
        raise ValueError(f"{path} is full of zero bytes; if it is UTF-16 text, give `encoding`, such as utf-16-le")
    dialect = find_dialect(path.name, sample, options)

    def batches(wanted: list[Column]) -> Iterator[Batch]:
        skipped = dialect.skipped
        size = min(_BLOCK_CHARACTERS, budget(options.memory) // 16)  # parsing a block takes several times its size
        for block in _blocks(chain(sample[skipped:], lines), size):
            yield _parse(path.name, block, skipped, dialect, wanted)
            skipped += len(block)

    return ColumnFile(path.name, dialect.columns, batches, dialect.notes, dialect.decimal)


def as_written(cell: str) -> str:
    """A cell's text. An accent is the same whether it was saved as one character or two."""
    return unicodedata.normalize("NFC", cell.strip())


def _ends_in_quotes(line: str, starts_in_quotes: bool) -> bool:
    """Whether a cell goes on in the next line. A quote in the middle of a word, as in 5", opens none."""
    if line.count('"') % 2 == 0:
        return starts_in_quotes
    return not starts_in_quotes and bool(_OPENING_QUOTE.search(line))


def _sample(lines: Iterator[str]) -> list[str]:
    """The lines of the first rows."""
    sample = []
    rows = size = 0
    in_quotes = False
    for line in lines:
        sample.append(line)
        in_quotes = _ends_in_quotes(line, in_quotes)
        rows += not in_quotes and bool(line.strip(",; \t\n"))
        size += len(line)
        enough = rows >= _SAMPLE_ROWS or (rows >= _LEAST_SAMPLE_ROWS and size > _SAMPLE_CHARACTERS)
        if (enough and not in_quotes) or (in_quotes and size > 32 * _SAMPLE_CHARACTERS):
            break
    return sample


def _blocks(lines: Iterable[str], characters: int) -> Iterator[list[str]]:
    """Runs of lines that do not end inside quotes."""
    block = []
    size = 0
    in_quotes = False
    for line in lines:
        block.append(line)
        size += len(line)
        if '"' in line:
            in_quotes = _ends_in_quotes(line, in_quotes)
        if size >= characters and not in_quotes:
            yield block
            block = []
            size = 0
    yield block


def _parse(file: str, lines: list[str], skipped: int, dialect: Dialect, wanted: list[Column]) -> Batch:
    import pandas as pd

    count = len(dialect.columns)
    separator = dialect.separator
    # A first row of empty cells sets the width. Its last column is a spare, which shows the rows that are too long.
    text = "".join([separator.join(['""'] * (count + 1)), "\n", *lines])
    numbers = {column.place for column in wanted if column.holds_numbers}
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
    frame = frame.iloc[1:]
    if frame[count - 1].hasnans:
        frame = frame.dropna(how="all")
    # pandas fills a short row with blanks, and does not look beyond the spare column.
    crowded = (line for line in lines if separator != WHITESPACE and line.count(separator) > count)
    beyond = any("".join(line.split('"')[::2]).count(separator) > count for line in crowded)
    if beyond or frame[count].notna().any() or frame[count - 1].hasnans:
        check_lines()
    return Batch(file, frame, lambda row: f"line {check_lines()[row]}")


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
