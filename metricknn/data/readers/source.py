"""A file that is being read: its text, and one error for every way in which it cannot be read."""

import bz2
import gzip
import io
import lzma
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metricknn.data.files import FilePath
from metricknn.data.names import place_of, places_of
from metricknn.data.readers.options import ReadOptions

LONGEST_LINE = 1 << 26

_COMPRESSIONS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_FIRST_BLOCK = 1 << 20  # characters; each later block is four times as large, up to the next size
_LARGEST_BLOCK = 1 << 24
_MOST_BLANKS = 1 << 22


class Refusal(ValueError):
    """An error that names its cause already."""


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Around a library's call: each library has its own exceptions for a file that is cut short or is junk."""
    try:
        yield
    except (MemoryError, Refusal):
        raise
    except PermissionError as error:
        raise Refusal(f"cannot read {name}: permission denied") from error
    except Exception as error:
        reason = " ".join(str(error).split())[:120] or type(error).__name__
        raise Refusal(
            f"cannot read {name}: it is truncated, damaged or of another format, or else locked or encrypted "
            f"({reason}); close any program that has it open, or copy or export it again"
        ) from error


@dataclass(frozen=True, kw_only=True)
class Source(ReadOptions):
    """A file, with what its reader is told about it. Text may also be read from a ``zipfile.Path``."""

    path: Path

    @classmethod
    def of(cls, path: FilePath, options: ReadOptions) -> "Source":
        return cls(path=Path(path), **vars(options))

    @property
    def name(self) -> str:
        return self.path.name

    def places(self, keyword: str, names: Sequence[str]) -> list[int]:
        """Where, among these ``names``, the columns are that were given as ``drop`` or ``keep``."""
        # Queries may lack a column that only the references had.
        given = (name for name in getattr(self, keyword) if not self.like or places_of(name, names))
        return [place_of(name, names, self.name, f"`{keyword}`") for name in given]

    def blocks(self) -> Iterator[str]:
        """The file's text, unpacked, in blocks of lines. Each line ends in ``\\n`` whatever the file has."""
        encoding = "utf-8-sig" if self.encoding.lower() in ("utf-8", "utf8") else self.encoding
        unpack = _COMPRESSIONS.get(self.path.suffix.lower(), lambda raw: raw)
        size = _FIRST_BLOCK
        with reading(self.path), self.path.open("rb") as raw, io.TextIOWrapper(unpack(raw), encoding) as file:
            try:
                while block := file.read(min(size, _LARGEST_BLOCK)):
                    rest = file.readline(LONGEST_LINE)
                    if len(rest) == LONGEST_LINE or (len(block) >= _MOST_BLANKS and block.isspace()):
                        raise Refusal(
                            f"{self.path} has a line of over {LONGEST_LINE:,} characters, or over {_MOST_BLANKS:,} "
                            "blanks in a row; check that it is a table"
                        )
                    block += rest
                    yield block if block.endswith("\n") else block + "\n"
                    size *= 4
            except UnicodeError as error:
                raise Refusal(
                    f"{self.path} is not {self.encoding} text, nor of a binary format that can be read. If it is text, "
                    "give `encoding`, such as cp1252 or utf-16; if it is a compressed binary file, unpack it; "
                    "otherwise save it as CSV, .xlsx, Parquet, .npz or HDF5"
                ) from error

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line that is not blank, after its number from 1. It has no blanks at its end."""
        lines = (line.rstrip() for block in self.blocks() for line in block[:-1].split("\n"))
        return ((number, line) for number, line in enumerate(lines, 1) if line)

    def text(self, growth: int) -> str:
        """All the text, if it fits in memory once parsing has made it ``growth`` times as large."""
        blocks = []
        for block in self.blocks():
            blocks.append(block)
            self.require_room(growth * sum(map(len, blocks)), f"the table in {self.name}, so far,")
        return "".join(blocks)
