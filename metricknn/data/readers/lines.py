"""The text of a file, which may be compressed, in blocks of whole lines."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from metricknn.data.readers.faults import reading
from metricknn.data.readers.options import ReadOptions

TextPath = Path | zipfile.Path
COMPRESSIONS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
LONGEST_LINE = 1 << 26

_FIRST_BLOCK = 1 << 20  # characters; each later block is four times as large, up to the next size
_LARGEST_BLOCK = 1 << 24
_MOST_BLANKS = 1 << 22
_FAULTS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)


def text_blocks(path: TextPath, options: ReadOptions) -> Iterator[str]:
    """Blocks of lines, each of which ends in ``\\n`` whatever the file has."""
    encoding = "utf-8-sig" if options.encoding.lower() in ("utf-8", "utf8") else options.encoding
    unpack = COMPRESSIONS.get(path.suffix.lower(), lambda raw: raw)
    size = _FIRST_BLOCK
    try:
        with reading(path, _FAULTS), path.open("rb") as raw, io.TextIOWrapper(unpack(raw), encoding) as file:
            while block := file.read(min(size, _LARGEST_BLOCK)):
                rest = file.readline(LONGEST_LINE)
                if len(rest) == LONGEST_LINE:
                    raise ValueError(f"{path} has a line of over {LONGEST_LINE:,} characters; check that it is a table")
                if len(block) >= _MOST_BLANKS and block.isspace():
                    raise ValueError(f"{path} has over {_MOST_BLANKS:,} blanks in a row; check that it is a table")
                block += rest
                yield block if block.endswith("\n") else block + "\n"
                size *= 4
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {options.encoding} text, nor of a binary format that can be read. If it is text, give "
            "`encoding`, such as cp1252 or utf-16; otherwise save it as CSV, .xlsx, Parquet, .npz or HDF5"
        ) from error


def text_lines(path: TextPath, options: ReadOptions) -> Iterator[str]:
    """Each line, without its end."""
    for block in text_blocks(path, options):
        yield from block[:-1].split("\n")


def whole_text(path: TextPath, options: ReadOptions, growth: int) -> str:
    """All the text, if it fits in memory once parsing has made it ``growth`` times as large."""
    blocks = []
    for block in text_blocks(path, options):
        blocks.append(block)
        options.require_room(growth * sum(map(len, blocks)), f"the table in {path.name}, so far,")
    return "".join(blocks)
