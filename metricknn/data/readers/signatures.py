"""Which format a path has: by its first bytes where they tell, and otherwise by its suffix or its first lines."""

import glob
import json
import os
import re
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from metricknn.data.cell_values import is_number
from metricknn.data.encoders.images import image_files
from metricknn.data.files import FilePath
from metricknn.data.names import listing
from metricknn.data.readers.faults import check_input, reading
from metricknn.data.readers.lines import COMPRESSIONS, text_lines
from metricknn.data.readers.options import ReadOptions


class Format(NamedTuple):
    """How a format is known, and which module has its function ``open_NAME(path, options)``.

    That function gives a `Table`, a dictionary of `Stored` arrays, or a finished `Dataset`.

    Attributes:
        signature: A pattern for a binary file's first bytes.
        member: A pattern for a name that marks a zip archive as of this format.
        starts: For a format of text, whether a file with these first lines has it, whatever its suffix.
        takes: Which of the `LAYOUT` settings its reader has a use for.
    """

    module: str
    suffixes: str = ""
    signature: bytes = b"(?!)"
    member: str = "(?!)"
    starts: Callable[[list[str], ReadOptions], Any] | None = None
    takes: str = "samples"


def _is_arff(lines: list[str], _: ReadOptions) -> bool:
    return next((line for line in lines if not line.startswith("%")), "").lstrip().lower().startswith("@relation")


def _is_json(lines: list[str], _: ReadOptions) -> bool:
    with suppress(ValueError, RecursionError):
        return bool(re.fullmatch(r'\{".*\}|\[[^][]*,[^][]*\]', lines[0].strip()) and json.loads(lines[0]))
    return False


def _is_libsvm(lines: list[str], _: ReadOptions) -> bool:
    rows = [line.partition("#")[0] for line in lines[bool(re.fullmatch(r"\d+ \d+ \d+ *", lines[0])) :]]
    row = re.compile(r"[-+\d.,eE]*(\s+qid:\d+)?(\s+\d+:[-+\d.eE]+)*\s*")
    return ":" in "".join(rows) and all(map(row.fullmatch, rows))


def _is_orange(lines: list[str], _: ReadOptions) -> Any:
    return re.match(r".*\n(.*\t)?(c|continuous|d|discrete)(\t.*)?\n(.*\t)?(class\b|c\b)", "\n".join(lines[:3]))


def _are_word_vectors(lines: list[str], options: ReadOptions) -> bool:
    """Whether a line of counts comes first and then words with numbers, or the words at once."""
    rows = [line.rstrip().split(" ") for line in lines]
    if len(rows) < 3:
        return False
    if re.fullmatch(r"\d+ \d+", lines[0].strip()):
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


FORMATS = {
    "npy": Format("numpy_files", ".npy", rb"\x93NUMPY"),
    "vecs": Format("numpy_files", ".fvecs .bvecs .ivecs"),
    "safetensors": Format("tensors", ".safetensors"),
    "torch": Format("tensors", ".pt .pth", member=r"/data\.pkl$"),
    "excel": Format("excel", ".xlsx .xlsm", member=r"^xl/workbook\.xml$", takes="header decimal"),
    "awa2": Format("awa2", ".zip", member=r"AwA2-features\.txt$", takes="encoding"),
    "images": Format("items", takes=""),
    "npz": Format("numpy_files", ".npz", member=r"\.npy$"),
    "parquet": Format("parquet", ".parquet .pq .parq .pqt", rb"PAR1\x15", takes="decimal"),
    "matlab": Format("matlab", ".mat", rb"MATLAB \d\.\d MAT"),
    "hdf5": Format("hdf5", ".h5 .hdf5 .hdf .he5", rb"\x89HDF"),
    "h5ad": Format("h5ad", ".h5ad", rb"\x89HDF"),
    "arff": Format("arff", ".arff", starts=_is_arff, takes="decimal encoding"),
    "json": Format("json_records", ".jsonl .ndjson .json", starts=_is_json, takes="decimal encoding"),
    "libsvm": Format("libsvm", ".libsvm .svm .svmlight", starts=_is_libsvm, takes="encoding"),
    "orange": Format("orange", starts=_is_orange),
    "word_vectors": Format("word_vectors", starts=_are_word_vectors),
    "text": Format("text", takes="header decimal encoding"),
}
LAYOUT = {"samples": "arrays of features", "header": "tables of text", "decimal": "text", "encoding": "text files"}
"""The settings that only some formats take, and what each is for."""
_BY_SUFFIX = {suffix: name for name, form in FORMATS.items() for suffix in form.suffixes.split()}


def open_file(path: Path, options: ReadOptions, name: str | None = None) -> Any:
    """What the reader of the file's format, or of the format ``name``, makes of it."""
    name = name or file_format(path)
    if name == "text" and path.is_file() and not options.is_table:  # to look at a pipe would use it up
        lines = list(islice(filter(str.strip, text_lines(path, options)), 20)) or [""]
        name = next((name for name, form in FORMATS.items() if form.starts and form.starts(lines, options)), name)
    return getattr(import_module(f"{__package__}.{FORMATS[name].module}"), f"open_{name}")(path, options)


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


def file_format(path: Path) -> str:
    """The name of the format that the path's first bytes or its suffix give, and otherwise ``text``."""
    if path.is_dir() or _is_glob(path):
        if parquet_parts(path):
            return "parquet"
        if path.is_dir():
            return "images" if image_files(path) else "awa2"
        raise ValueError(f"no Parquet file matches {path}; check the pattern, and name any other format's file in full")
    check_input(path)
    unpacked = Path(path.stem) if path.suffix.lower() in COMPRESSIONS else path
    by_suffix = _BY_SUFFIX.get(unpacked.suffix.lower(), "text")
    signed = _signed_formats(path)
    if unpacked is not path and not signed and by_suffix != "text" and not FORMATS[by_suffix].starts:
        raise ValueError(f"{path} is compressed, which only text may be; unpack it")
    return by_suffix if by_suffix in signed or not signed else signed[0]


def _signed_formats(path: Path) -> list[str]:
    if not path.is_file():
        return []
    with reading(path), path.open("rb") as file:
        start = file.read(32)
        members = "\n".join(zipfile.ZipFile(file).namelist()) if start.startswith(b"PK\x03\x04") else ""
    return [
        name
        for name, form in FORMATS.items()
        if re.match(form.signature, start) or re.search(form.member, members, re.M)
    ]


def _is_glob(path: Path) -> bool:
    return not path.exists() and any(mark in str(path) for mark in "*?[")


def parquet_parts(path: Path) -> dict[Path, str]:
    """The Parquet files that a path stands for, in the order of their numbers, each with its name below that path."""
    if not (path.is_dir() or _is_glob(path)):
        return {path: path.name}
    if (path / "_delta_log").is_dir():
        raise ValueError(f"{path} is a Delta table, whose folder also keeps deleted rows; export it as plain Parquet")
    top = path
    while _is_glob(top):
        top = top.parent
    matches = [path] if path.is_dir() else map(Path, glob.glob(os.fspath(path), recursive=True))
    files = {file for match in matches for file in (match, *match.rglob("*")) if file.is_file()}
    names = {file: file.relative_to(top).as_posix() for file in files}
    # Spark and Dask keep their own notes in files and folders such as _metadata, _temporary and .part-0.crc.
    parts = [file for file in files if not re.search(r"(^|/)[._]", names[file]) and _is_parquet(file)]
    parts.sort(key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), names[file]))
    return {file: names[file] for file in parts}


def _is_parquet(path: Path) -> bool:
    """A part that is cut short counts, so that it is refused and not passed over."""
    with reading(path), path.open("rb") as file:
        return _BY_SUFFIX.get(path.suffix.lower()) == "parquet" or file.read(4) == b"PAR1"
