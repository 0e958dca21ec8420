"""Animals with Attributes 2 as its authors publish it: ``AwA2-features.zip``, zipped or unpacked."""

import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.readers.faults import reading
from metricknn.data.readers.options import FileRows, ReadOptions
from metricknn.data.readers.text import TextPath, read_text, text_lines

FEATURES = "AwA2-features.txt"
_LABELS = "AwA2-labels.txt"
_FILENAMES = "AwA2-filenames.txt"
_CLASSES = "classes.txt"
_FOLDERS = ("Animals_with_Attributes2", "Features", "ResNet101")
_MOST_CHARACTERS_PER_NUMBER = 26


def awa2_files(path: Path) -> list[Path]:
    """The files on disk that `read_awa2` would read, given the features file or a folder above it."""
    folder = _find_folder(path)
    return [folder / name for name in (FEATURES, _LABELS, _FILENAMES, f"../../{_CLASSES}")] if folder else []


def read_awa2(path: Path, options: ReadOptions) -> FileRows:
    """The features, with the labels (as names, where ``classes.txt`` is there) and the images' names as identifiers."""
    if path.is_dir() or path.name == FEATURES:
        return _read(path, _find_folder(path), options)
    with reading(path):
        archive = zipfile.ZipFile(path)
    with archive:
        for member in archive.infolist():
            if Path(member.filename).name == FEATURES:
                options.require_room(member.file_size / _MOST_CHARACTERS_PER_NUMBER * 8, f"the table in {path.name}")
                return _read(path, zipfile.Path(archive, member.filename).parent, options)
    return _read(path, None, options)


def _find_folder(path: Path) -> Path | None:
    top = (path.parent if path.name == FEATURES else path).resolve()
    folders = (top.joinpath(*_FOLDERS[depth:]) for depth in range(len(_FOLDERS) + 1))
    return next((folder for folder in folders if (folder / FEATURES).is_file()), None)


def _read(path: Path, folder: Any, options: ReadOptions) -> FileRows:
    if folder is None:
        raise ValueError(
            f"{path} is a folder or an archive without {FEATURES}; name the file of features itself, unpacked"
        )
    labels = _lines(folder / _LABELS, options) if options.labelled else []
    if options.labelled and not labels:
        raise ValueError(f"there is no {_LABELS} beside {FEATURES}; give the labels with `labels`")
    plain = ReadOptions(header=False, decimal=".", memory=options.memory, width=options.width, rows=len(labels))
    table = read_text(folder / FEATURES, plain)
    if ids := _lines(folder / _FILENAMES, options):
        table = replace(table, ids=np.array(ids))
    if not labels:
        return table
    listed = _lines(folder.parent.parent / _CLASSES, options)
    names = dict(pair for line in listed if len(pair := line.split(maxsplit=1)) == 2)
    if set(labels) <= set(names):
        return replace(table, labels=np.array([names[label] for label in labels]))
    return replace(table, labels=np.array(labels, int if all(map(str.isdecimal, labels)) else str))


def _lines(path: TextPath, options: ReadOptions) -> list[str]:
    return list(filter(None, map(str.strip, text_lines(path, options)))) if path.exists() else []
