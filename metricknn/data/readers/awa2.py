"""Animals with Attributes 2 as its authors publish it: ``AwA2-features.zip``, or xlsa17's split."""

import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.names import listing
from metricknn.data.readers.containers import read_arrays
from metricknn.data.readers.contents import Dataset, dataset_of, read_parts
from metricknn.data.readers.source import Source, reading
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
    top = (path.parent if path.name in (SPLITS, FEATURES) else path).resolve()
    if path.name != FEATURES and (top / SPLITS).is_file():
        return [top / SPLITS, top / _MATLAB_FEATURES]
    for depth in range(len(_FOLDERS) + 1):
        folder = top.joinpath(*_FOLDERS[depth:])
        if (folder / FEATURES).is_file():
            return [folder / name for name in (FEATURES, _LABELS, _FILENAMES, f"../../{_CLASSES}")]
    return []


def open_awa2(source: Source) -> Dataset:
    """The features, with the labels (as names, where ``classes.txt`` is there) and the images' names as identifiers."""
    path = source.path
    match awa2_files(path):
        case [splits, features]:
            return _read_unseen_split(replace(source, path=splits), features)
        case [features, *_]:
            return _read(source, features.parent)
    if path.is_file():
        with reading(path):
            archive = zipfile.ZipFile(path)
        with archive:
            for name in archive.namelist():
                if Path(name).name == FEATURES:
                    return _read(source, zipfile.Path(archive, name).parent)
    raise ValueError(
        f"the folder or archive {path} holds neither images, Parquet parts nor {FEATURES}; "
        "name the file of features itself, unpacked"
    )


def _read_unseen_split(source: Source, features: Path) -> Dataset:
    """xlsa17's split: the training rows of the seen classes, and the test rows of the unseen ones."""
    from metricknn.data.readers.matlab import open_matlab

    if not features.is_file():
        raise ValueError(f"{source.path} only numbers the rows of {_MATLAB_FEATURES}; put that file beside it")
    splits = open_matlab(source)
    parts = {"train": "trainval_loc", "test": "test_unseen_loc"}
    if absent := set(parts.values()) - set(splits):
        raise ValueError(f"{source.path} lacks {listing(sorted(absent))}; take the file from xlsa17")
    every_row = replace(source, path=features, labelled=True, like=None)
    whole = read_arrays(every_row, open_matlab(every_row))
    labels = whole.labels
    if "allclasses_names" in splits:
        labels = splits["allclasses_names"].vector(source)[labels - 1]

    def read_part(part: Source, name: str) -> Dataset:
        numbers = splits[name].vector(part).astype(int) - 1  # MATLAB counts from 1
        if not 0 <= numbers.min() <= numbers.max() < len(labels):
            raise ValueError(f"{source.path} numbers rows that {features} lacks; take both files from one data set")
        return dataset_of(part, read(whole.training.rows, numbers), {"labels": labels[numbers], "ids": numbers})

    note = f"{source.name}: the training rows are trainval_loc, and the test rows test_unseen_loc, of unseen classes."
    return read_parts(source, parts, read_part).noting(note)


def _read(source: Source, folder: Any) -> Dataset:
    from metricknn.data.readers.text import open_text

    def lines(path: Any) -> list[str]:
        return [line.strip() for _, line in replace(source, path=path).lines()] if path.exists() else []

    vectors = {}
    if ids := lines(folder / _FILENAMES):
        vectors["ids"] = np.array(ids)
    if source.labelled:
        if not (labels := lines(folder / _LABELS)):
            raise ValueError(f"there is no {_LABELS} beside {FEATURES}; give the labels with `labels`")
        names = dict(pair for line in lines(folder.parent.parent / _CLASSES) if len(pair := line.split(None, 1)) == 2)
        if set(labels) <= set(names):
            labels = [names[label] for label in labels]
        vectors["labels"] = np.array(labels, int if all(map(str.isdecimal, labels)) else str)
    table = open_text(Source(path=folder / FEATURES, header=False, decimal=".", memory=source.memory))
    return dataset_of(replace(source, path=table.source.path), table.numbers(table.columns), vectors)
