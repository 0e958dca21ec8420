"""Animals with Attributes 2 as its authors publish it: ``AwA2-features.zip``, or xlsa17's split."""

import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.names import listing
from metricknn.data.readers.containers import read_arrays
from metricknn.data.readers.contents import Dataset, dataset_of, read_parts
from metricknn.data.readers.faults import reading
from metricknn.data.readers.lines import TextPath, text_lines
from metricknn.data.readers.matlab import open_matlab
from metricknn.data.readers.options import ReadOptions
from metricknn.data.rows import read

FEATURES = "AwA2-features.txt"
SPLITS = "att_splits.mat"
_MATLAB_FEATURES = "res101.mat"
_LABELS = "AwA2-labels.txt"
_FILENAMES = "AwA2-filenames.txt"
_CLASSES = "classes.txt"
_FOLDERS = ("Animals_with_Attributes2", "Features", "ResNet101")


def awa2_files(path: Path) -> list[Path]:
    """The files on disk that `open_awa2` would read."""
    if path.name == SPLITS or (path / SPLITS).is_file():
        top = path if path.is_dir() else path.parent
        return [top / SPLITS, top / _MATLAB_FEATURES]
    folder = _find_folder(path)
    return [folder / name for name in (FEATURES, _LABELS, _FILENAMES, f"../../{_CLASSES}")] if folder else []


def open_awa2(path: Path, options: ReadOptions) -> Dataset:
    """The features, with the labels (as names, where ``classes.txt`` is there) and the images' names as identifiers."""
    match awa2_files(path):
        case [splits, features]:
            return _read_unseen_split(splits, features, options)
        case [features, *_]:
            return _read(features.parent, options)
    if path.is_file():
        with reading(path):
            archive = zipfile.ZipFile(path)
        with archive:
            for name in archive.namelist():
                if Path(name).name == FEATURES:
                    return _read(zipfile.Path(archive, name).parent, options)
    raise ValueError(
        f"the folder or archive {path} holds neither images, Parquet parts nor {FEATURES}; "
        "name the file of features itself, unpacked"
    )


def _read_unseen_split(path: Path, source: Path, options: ReadOptions) -> Dataset:
    """xlsa17's split: the training rows of the seen classes, and the test rows of the unseen ones."""
    if not source.is_file():
        raise ValueError(f"{path} only numbers the rows of {_MATLAB_FEATURES}; put that file beside it")
    splits = open_matlab(path, options)
    parts = {"train": "trainval_loc", "test": "test_unseen_loc"}
    if absent := set(parts.values()) - set(splits):
        raise ValueError(f"{path} lacks {listing(sorted(absent))}; take the file from xlsa17")
    whole = read_arrays(source.name, open_matlab(source, options), replace(options, labelled=True, like=None))
    labels = whole.labels
    if "allclasses_names" in splits:
        labels = splits["allclasses_names"].vector(options)[labels - 1]

    def part(name: str, how: ReadOptions) -> Dataset:
        numbers = splits[name].vector(how).astype(int) - 1  # MATLAB counts from 1
        if not 0 <= numbers.min() <= numbers.max() < len(labels):
            raise ValueError(f"{path} numbers rows that {source} lacks; take both files from one data set")
        return dataset_of(
            path.name, read(whole.training.rows, numbers), how, {"labels": labels[numbers], "ids": numbers}
        )

    note = f"{path.name}: the training rows are trainval_loc, and the test rows test_unseen_loc, of unseen classes."
    return read_parts(path.name, parts, part, options).noting(note)


def _find_folder(path: Path) -> Path | None:
    top = (path.parent if path.name == FEATURES else path).resolve()
    folders = (top.joinpath(*_FOLDERS[depth:]) for depth in range(len(_FOLDERS) + 1))
    return next((folder for folder in folders if (folder / FEATURES).is_file()), None)


def _read(folder: Any, options: ReadOptions) -> Dataset:
    from metricknn.data.readers.text import open_text

    vectors = {}
    if ids := _lines(folder / _FILENAMES, options):
        vectors["ids"] = np.array(ids)
    if options.labelled:
        if not (labels := _lines(folder / _LABELS, options)):
            raise ValueError(f"there is no {_LABELS} beside {FEATURES}; give the labels with `labels`")
        listed = _lines(folder.parent.parent / _CLASSES, options)
        names = dict(pair for line in listed if len(pair := line.split(maxsplit=1)) == 2)
        if set(labels) <= set(names):
            labels = [names[label] for label in labels]
        vectors["labels"] = np.array(labels, int if all(map(str.isdecimal, labels)) else str)
    plain = ReadOptions(header=False, decimal=".", memory=options.memory)
    table = open_text(folder / FEATURES, plain)
    return dataset_of(FEATURES, table.numbers(table.columns, plain), options, vectors)


def _lines(path: TextPath, options: ReadOptions) -> list[str]:
    return list(filter(None, map(str.strip, text_lines(path, options)))) if path.exists() else []
