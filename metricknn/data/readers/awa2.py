"""Animals with Attributes 2 as its authors publish it: ``AwA2-features.zip``, or xlsa17's split."""

import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.names import listing
from metricknn.data.readers.containers import choose_table
from metricknn.data.readers.faults import reading
from metricknn.data.readers.matlab import open_matlab
from metricknn.data.readers.options import FileRows, ReadOptions
from metricknn.data.readers.text import TextPath, open_text, text_lines
from metricknn.data.rows import read

FEATURES = "AwA2-features.txt"
SPLITS = "att_splits.mat"
_MATLAB_FEATURES = "res101.mat"
_LABELS = "AwA2-labels.txt"
_FILENAMES = "AwA2-filenames.txt"
_CLASSES = "classes.txt"
_FOLDERS = ("Animals_with_Attributes2", "Features", "ResNet101")
_MOST_CHARACTERS_PER_NUMBER = 26


def awa2_files(path: Path) -> list[Path]:
    """The files on disk that `read_awa2` would read."""
    if path.name == SPLITS or (path / SPLITS).is_file():
        top = path if path.is_dir() else path.parent
        return [top / SPLITS, top / _MATLAB_FEATURES]
    folder = _find_folder(path)
    return [folder / name for name in (FEATURES, _LABELS, _FILENAMES, f"../../{_CLASSES}")] if folder else []


def read_awa2(path: Path, options: ReadOptions) -> FileRows:
    """The features, with the labels (as names, where ``classes.txt`` is there) and the images' names as identifiers."""
    if path.name == SPLITS or (path / SPLITS).is_file():
        return _read_unseen_split(path if path.name == SPLITS else path / SPLITS, options)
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


def _read_unseen_split(path: Path, options: ReadOptions) -> FileRows:
    """xlsa17's split: the training rows of the seen classes, and the test rows of the unseen ones."""
    source = path.with_name(_MATLAB_FEATURES)
    if not source.is_file():
        raise ValueError(f"{path} only numbers the rows of {_MATLAB_FEATURES}; put that file beside it")
    splits = open_matlab(path)
    if absent := {"trainval_loc", "test_unseen_loc"} - set(splits):
        raise ValueError(f"{path} lacks {listing(sorted(absent))}; take the file from xlsa17")
    table = choose_table(source.name, open_matlab(source), replace(options, labelled=True, width=None))
    labels = np.asarray(table.labels)
    if "allclasses_names" in splits:
        labels = splits["allclasses_names"].vector(options)[labels - 1]

    def part(name: str) -> FileRows:
        numbers = splits[name].vector(options).astype(int) - 1  # MATLAB counts from 1
        if not 0 <= numbers.min() <= numbers.max() < table.count:
            raise ValueError(f"{path} numbers rows that {source} lacks; take both files from one data set")
        return FileRows(read(table.features, numbers), labels[numbers], numbers)

    if options.width:
        return part("test_unseen_loc")
    note = f"{path.name}: the training rows are trainval_loc, and the test rows test_unseen_loc, of unseen classes."
    return replace(part("trainval_loc"), test=part("test_unseen_loc")).noting(note)


def _find_folder(path: Path) -> Path | None:
    top = (path.parent if path.name == FEATURES else path).resolve()
    folders = (top.joinpath(*_FOLDERS[depth:]) for depth in range(len(_FOLDERS) + 1))
    return next((folder for folder in folders if (folder / FEATURES).is_file()), None)


def _read(path: Path, folder: Any, options: ReadOptions) -> FileRows:
    if folder is None:
        raise ValueError(
            f"the folder or archive {path} holds neither Parquet parts nor {FEATURES}; "
            "name the file of features itself, unpacked"
        )
    labels = _lines(folder / _LABELS, options) if options.labelled else []
    if options.labelled and not labels:
        raise ValueError(f"there is no {_LABELS} beside {FEATURES}; give the labels with `labels`")
    plain = ReadOptions(header=False, decimal=".", memory=options.memory, width=options.width, rows=len(labels))
    table = open_text(folder / FEATURES, plain).table(plain)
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
