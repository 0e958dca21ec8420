"""Animals with Attributes 2 as its authors publish it: ``AwA2-features.zip``, zipped or unpacked."""

import zipfile
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from metricknn.data.readers.faults import reading
from metricknn.data.readers.options import FileRows, ReadOptions
from metricknn.data.readers.text import TextPath, open_lines, read_text

FEATURES = "AwA2-features.txt"
_LABELS, _FILENAMES, _CLASSES = "AwA2-labels.txt", "AwA2-filenames.txt", "classes.txt"
_FOLDERS = ("Animals_with_Attributes2", "Features", "ResNet101")
_MOST_CHARACTERS_PER_NUMBER = 26


def awa2_files(path: Path) -> list[Path]:
    """The files on disk that `read_awa2` would read, given the features file or a folder above it."""
    folder = _find_folder(path)
    if folder is None:
        return []
    return [*(folder / name for name in (FEATURES, _LABELS, _FILENAMES)), Path(str(_classes_file(folder)))]


def read_awa2(path: Path, layout: ReadOptions) -> FileRows:
    """The features, with the labels (as names, where ``classes.txt`` is there) and the images' names as identifiers."""
    if path.is_dir() or path.name == FEATURES:
        return _read(path, _find_folder(path), layout)
    with reading(path):
        archive = zipfile.ZipFile(path)
    with archive:
        members = [member for member in archive.infolist() if Path(member.filename).name == FEATURES]
        for member in members:
            layout.require_room(member.file_size / _MOST_CHARACTERS_PER_NUMBER * 8, f"the table in {path.name}")
        folder = zipfile.Path(archive, members[0].filename.removesuffix(FEATURES)) if members else None
        return _read(path, folder, layout)


def _find_folder(path: Path) -> Path | None:
    top = (path.parent if path.name == FEATURES else path).resolve()
    folders = (top.joinpath(*_FOLDERS[depth:]) for depth in range(len(_FOLDERS) + 1))
    return next((folder for folder in folders if (folder / FEATURES).is_file()), None)


def _read(path: Path, folder: TextPath | None, layout: ReadOptions) -> FileRows:
    if folder is None:
        kind = "a folder" if path.is_dir() else "an archive"
        raise ValueError(f"{path} is {kind} without {FEATURES}; name the file of features itself, unpacked")
    labels = _lines(folder / _LABELS, layout) if layout.labelled else None
    if layout.labelled and labels is None:
        raise ValueError(f"there is no {_LABELS} beside {FEATURES}; give the labels with --labels")
    plain = ReadOptions(header=False, decimal=".", memory=layout.memory, width=layout.width, rows=len(labels or ()))
    table = read_text(folder / FEATURES, plain)
    ids = _lines(folder / _FILENAMES, layout)
    table = replace(table, ids=None if ids is None else np.array(ids))
    if labels is None:
        return table
    listed = _lines(_classes_file(folder), layout) or []
    names = dict(pair for line in listed if len(pair := line.split(maxsplit=1)) == 2)
    if set(labels) <= set(names):
        return replace(table, labels=np.array([names[label] for label in labels]))
    return replace(table, labels=np.array(labels, int if all(map(str.isdecimal, labels)) else str))


def _classes_file(folder: TextPath) -> TextPath:
    if isinstance(folder, Path):
        return folder.parent.parent / _CLASSES
    return zipfile.Path(folder.root, str(PurePosixPath(folder.at).parent.parent / _CLASSES))


def _lines(path: TextPath, layout: ReadOptions) -> list[str] | None:
    if not path.exists():
        return None
    with open_lines(path, layout) as lines:
        return [line.strip() for line in lines if line.strip()]
