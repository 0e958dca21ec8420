"""Which format a path has: by its first bytes where they tell, and otherwise by its suffix or its first lines."""

import glob
import re
import zipfile
from collections.abc import Sequence
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from metricknn.data.cell_values import is_number
from metricknn.data.encoders.images import image_files
from metricknn.data.files import FilePath
from metricknn.data.names import listing
from metricknn.data.readers.awa2 import awa2_files
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.source import Source, reading


class Format(NamedTuple):
    """How a format is known, and which module has its function ``open_NAME(source)``.

    That function gives a `Table`, a dictionary of `Stored` arrays, or a finished `Dataset`.

    Attributes:
        suffix: A pattern for the end of a file's name, after a dot.
        signature: A pattern for a binary file's first bytes, which in a zip archive are followed by its members' names.
        start: For a format of text, a pattern for its first lines that are not blank. It counts under any suffix.
        takes: Which of the `LAYOUT` settings its reader has a use for.
    """

    module: str
    suffix: str = "(?!)"
    signature: str = "(?!)"
    start: str = "(?!)"
    takes: str = "samples"


_ZIP = "PK\x03\x04"
_PACKED = r"(\.gz|\.bz2|\.xz)?"
_ARFF_START = r"(?i)(%.*\n)*\s*@relation"
# An object, or a list of two values or more.
_JSON_VALUE = r'\s*(-?\d+(\.\d+)?([eE][-+]?\d+)?|"[^"]*"|true|false|null)\s*'
_JSON_START = rf'\s*(\{{"[^"]*"\s*:.*\}}|\[{_JSON_VALUE}(,{_JSON_VALUE})+\])\n'
# Perhaps a line of counts; then only labels with index:value, of which there is at least one.
_LIBSVM_START = r"(?=(.*\n)*[^#\n]*:)(\d+ \d+ \d+\n)?([-+\d.,eE]*([ \t]+(qid|\d+):[-+\d.eE]+)*[ \t]*(#.*)?\n)++\Z"
# Names, types and roles.
_ORANGE_START = r".*\n(.*\t)?(c|continuous|d|discrete)(\t.*)?\n(.*\t)?(class|c)\b"

FORMATS = {
    "npy": Format("numpy_files", "npy", "\x93NUMPY"),
    "vecs": Format("numpy_files", "[fbi]vecs"),
    "safetensors": Format("tensors", "safetensors"),
    "torch": Format("tensors", "pth?", rf"{_ZIP}.*/data\.pkl$"),
    "excel": Format("excel", "xls[xm]", rf"{_ZIP}.*^xl/workbook\.xml$", takes="header decimal"),
    "awa2": Format("awa2", "zip", rf"{_ZIP}.*AwA2-features\.txt$", takes="encoding"),
    "images": Format("items", takes=""),
    "npz": Format("numpy_files", "npz", rf"{_ZIP}.*\.npy$"),
    "parquet": Format("parquet", "parquet|pq|parq|pqt", "PAR1\x15", takes="decimal"),
    "matlab": Format("matlab", "mat", r"MATLAB \d\.\d MAT"),
    "hdf5": Format("hdf5", "h5|hdf5?|he5", "\x89HDF"),
    "h5ad": Format("h5ad", "h5ad", "\x89HDF"),
    "arff": Format("arff", f"arff{_PACKED}", start=_ARFF_START, takes="decimal encoding"),
    "json": Format("json_records", f"(jsonl?|ndjson){_PACKED}", start=_JSON_START, takes="decimal encoding"),
    "libsvm": Format("libsvm", f"(libsvm|svm|svmlight){_PACKED}", start=_LIBSVM_START, takes="encoding"),
    "orange": Format("text", start=_ORANGE_START),
    "word_vectors": Format("word_vectors"),
    "text": Format("text", takes="header decimal encoding"),
}
LAYOUT = {"samples": "arrays of features", "header": "tables of text", "decimal": "text", "encoding": "text files"}
"""The settings that only some formats take, and what each is for."""


def open_file(source: Source) -> Any:
    """What the reader of the file's format makes of it."""
    name = source_format(source)
    return getattr(import_module(f"{__package__}.{FORMATS[name].module}"), f"open_{name}")(source)


def source_format(source: Source) -> str:
    """The `file_format`, unless the files nearby, the options or the first lines of a text show another."""
    path = source.path
    if source.expects_items and image_files(path):
        return "images"
    if path.exists() and awa2_files(path):
        return "awa2"
    name = file_format(path)
    if name != "text" or source.is_table or not path.is_file():  # to look at a pipe would use it up
        return name
    lines = [line for _, line in islice(source.lines(), 20)]
    for name, form in FORMATS.items():
        if re.match(form.start, "\n".join(lines) + "\n"):
            return name
    return "word_vectors" if len(lines) > 2 and _are_word_vectors(lines, source) else "text"


def file_format(path: Path) -> str:
    """The name of the format that the path's first bytes or its suffix give, and otherwise ``text``."""
    if not path.exists() or path.is_dir():
        if parquet_parts(path):
            return "parquet"
        if path.is_dir():
            return "images" if image_files(path) else "awa2"
        raise ValueError(
            f"there is no file {path} (as a pattern, no Parquet file matches it); check its name and folder"
        )
    head = ""
    if path.is_file():
        with reading(path), path.open("rb") as file:
            head = file.read(32).decode("latin-1")
            if head.startswith(_ZIP):
                head = "\n".join([head, *zipfile.ZipFile(file).namelist()])
        if not head:
            raise ValueError(f"{path} is empty; copy or export it again")
    signed = [name for name, form in FORMATS.items() if re.match(form.signature, head, re.M | re.S)]
    by_suffix = [name for name in signed or FORMATS if _has_suffix(path, name)]
    return (by_suffix or signed or ["text"])[0]


def _has_suffix(path: Path, format_name: str) -> bool:
    return bool(re.search(rf"\.({FORMATS[format_name].suffix})$", path.name.lower()))


def _are_word_vectors(lines: list[str], options: ReadOptions) -> bool:
    """Whether a line of counts comes first and then words with numbers, or the words at once."""
    rows = [line.split(" ") for line in lines]
    if re.fullmatch(r"\d+ \d+", lines[0]):
        return len(rows[1]) == len(rows[2]) == int(rows[0][1]) + 1 > 2
    if options.labelled or options.header or options.drop or options.named.keys() - {"ids"}:
        return False
    words = [row[0] for row in rows]
    distinct_words = len(set(words)) == len(words) and 2 * sum(map(is_number, words)) < len(words)
    return distinct_words and len(rows[0]) == len(rows[1]) and all(map(_is_word_vector, rows[:3]))


def _is_word_vector(cells: list[str]) -> bool:
    word, *numbers = cells
    holds_a_number = re.search(r"[\t,;|]-?\d*\.\d", word)  # then the file has another separator
    text = "".join(numbers)
    return len(numbers) > 1 and all(map(is_number, numbers)) and "." in text and "," not in text and not holds_a_number


def check_layout(options: ReadOptions, files: Sequence[FilePath | None], side_files: Sequence[FilePath | None]) -> None:
    """Refuse a setting that none of these files of features, these side files and the ``other_files`` takes."""
    own = [path for path in (*files, *side_files) if path]
    for name, purpose in LAYOUT.items():
        if getattr(options, name) == getattr(ReadOptions, name):
            continue
        paths = [*(files if name == "samples" else own), *set(options.other_files).difference(own)]
        if not any(name in FORMATS[file_format(Path(path))].takes for path in paths if path):
            cause = f"none is read from {listing(Path(path).name for path in own)}" if own else "no file is read"
            raise ValueError(f"`{name}` is for {purpose}, but {cause}; leave out `{name}`")


def parquet_parts(path: Path) -> dict[str, Path]:
    """The Parquet files of a folder or a glob, by their names below it and in the order of their numbers.

    Any other file stands for itself.
    """
    if path.exists() and not path.is_dir():
        return {path.name: path}
    if (path / "_delta_log").is_dir():
        raise ValueError(f"{path} is a Delta table, whose folder also keeps deleted rows; export it as plain Parquet")
    top = next(filter(Path.exists, [path, *path.parents]))
    matches = [path] if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))
    files = {file.relative_to(top).as_posix(): file for match in matches for file in (match, *match.rglob("*"))}
    # Spark and Dask keep their own notes in files and folders such as _metadata, _temporary and .part-0.crc.
    names = [name for name, file in files.items() if not re.search(r"(^|/)[._]", name) and _is_parquet(file)]
    names.sort(key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(20), name))
    return {name: files[name] for name in names}


def _is_parquet(path: Path) -> bool:
    """A part that is cut short counts, so that it is refused and not passed over."""
    if not path.is_file():
        return False
    with reading(path), path.open("rb") as file:
        return _has_suffix(path, "parquet") or file.read(4) == b"PAR1"
