"""Which format a path has: by its first bytes where they tell, and otherwise by its suffix."""

import glob
import os
import re
import zipfile
from pathlib import Path

from metricknn.data.readers.faults import check_input, pickle_refusal, reading

COMPRESSED = (".gz", ".bz2", ".xz")
_SUFFIXES = {
    "npy": ".npy",
    "npz": ".npz",
    "matlab": ".mat",
    "safetensors": ".safetensors",
    "hdf5": ".h5 .hdf5 .hdf .he5",
    "h5ad": ".h5ad",
    "vecs": ".fvecs .bvecs .ivecs",
    "parquet": ".parquet .pq .parq .pqt",
    "json": ".jsonl .ndjson .json",
    "arff": ".arff",
    "libsvm": ".libsvm .svm .svmlight",
    "zip": ".zip",
    "torch": ".pt .pth",
    "pickle": ".pkl .pickle .joblib",
    "a spreadsheet": ".xlsx .xls .ods",
    "an Arrow file": ".arrow .feather",
    "an R file": ".rds .rdata",
    "a tar archive": ".tar .tgz",
}
_BY_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_SIGNATURES = {
    rb"\x93NUMPY": "npy",
    rb"PAR1\x15": "parquet",
    rb"MATLAB \d\.\d MAT": "matlab",
    rb"\x89HDF": "hdf5",
    rb"PK\x03\x04": "zip",
    rb"\x1f\x8b\x08": ".gz",
    rb"BZh\d1AY": ".bz2",
    rb"\xfd7zXZ": ".xz",
    rb"\x80[\x02-\x05][\x8a\x95c(}\]]": "pickle",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18": "compressed by zstd, 7-Zip, RAR or LZ4",
    rb"\xd0\xcf\x11\xe0": "a spreadsheet",
    rb"ARROW1\0|\xff\xff\xff\xff..\0\0\x10": "an Arrow file",
    rb"SQLite format 3": "a SQLite database",
    rb"Ix[FMP].\S?.{0,4}\0|Iw[FPS].{0,4}\0": "a Faiss index",
    rb"\d+ \d+\n\S+ .{0,300}[\x00-\x08\x0e-\x1f]": "word2vec's binary form",
    rb"# Created by Octave": "in Octave's text form (save it with -v7)",
    rb"version https://git-lfs": "a Git LFS pointer to the data (fetch that with git lfs pull)",
    rb"(?i)\s*<(!doctype html|html)": "a web page, as a failed download leaves",
}
_TEXT = ("text", "json", "arff", "libsvm")
_READ = ("npy", "npz", "matlab", "safetensors", "hdf5", "h5ad", "vecs", "parquet", "zip", "folder", *_TEXT)
_CONVERSIONS = {
    "torch": "import numpy as np, torch; d = torch.load({!r}, map_location='cpu', weights_only=True); "
    "np.savez('plain.npz', **{{k: v.tolist() if torch.is_tensor(v) else v "
    "for k, v in (d if isinstance(d, dict) else {{'X': d}}).items()}})",
    "pickle": "import numpy as np, pandas as pd; d = pd.read_pickle({!r}); "
    "d.to_csv('plain.csv') if hasattr(d, 'to_csv') "
    "else np.savez('plain.npz', **(d if isinstance(d, dict) else {{'X': d}}))",
}


def file_format(path: Path) -> str:
    """The name of a format that can be read, or an error that says what the file is."""
    if path.is_dir() or _is_glob(path):
        if parquet_parts(path):
            return "parquet"
        if path.is_dir():
            return "folder"
        raise ValueError(f"no Parquet file matches {path}; check the pattern, and name any other format's file in full")
    check_input(path)
    name = _format_name(path)
    if name in _CONVERSIONS:
        raise pickle_refusal(path, _CONVERSIONS[name].format(str(path)))
    if name in COMPRESSED:
        raise ValueError(f"{path} is compressed; unpack it or, if it is text, end its name with {name}")
    if name not in _READ:
        raise ValueError(
            f"cannot read {path}: it is {name}. The formats are CSV and other text, JSON lines, ARFF, LIBSVM, .npz, "
            ".npy, Parquet, HDF5, .h5ad, MATLAB, safetensors and .fvecs; save it as one of those"
        )
    return name


def _format_name(path: Path) -> str:
    suffix = path.suffix.lower()
    by_suffix = _BY_SUFFIX.get(suffix, "text")
    signed = None if by_suffix in ("safetensors", "vecs") else signature(path)
    if suffix in COMPRESSED and signed in (None, suffix):
        inner = _BY_SUFFIX.get(Path(path.stem).suffix.lower(), "text")
        return inner if inner in _TEXT else suffix
    if signed == "zip":
        return _zip_format(path, by_suffix)
    if signed == "hdf5" and by_suffix == "h5ad":
        return by_suffix
    binary = by_suffix in _READ and by_suffix not in _TEXT
    if binary and not signed and path.is_file() and re.fullmatch(rb"[ -~\s]{64,}", _first_bytes(path)):
        return "text, although its suffix says otherwise (end its name with .csv or .txt)"
    return signed or by_suffix


def _first_bytes(path: Path) -> bytes:
    with reading(path), path.open("rb") as file:
        return file.read(512)


def signature(path: Path) -> str | None:
    """The format that a file's first bytes announce. A pipe is not looked at, since that would use it up."""
    if not path.is_file():
        return None
    start = _first_bytes(path)
    return next((name for pattern, name in _SIGNATURES.items() if re.match(pattern, start, re.S)), None)


def _zip_format(path: Path, by_suffix: str) -> str:
    with reading(path), zipfile.ZipFile(path) as archive:
        members = archive.namelist()
    if any(member.endswith("/data.pkl") for member in members):
        return "torch"
    if "[Content_Types].xml" in members or "mimetype" in members:
        return "a spreadsheet"
    return "npz" if by_suffix == "npz" or all(member.endswith(".npy") for member in members) else "zip"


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
    return _BY_SUFFIX.get(path.suffix.lower()) == "parquet" or signature(path) == "parquet"
