"""The CSV that people fill in: the rows that have labels so far, and then those that are to get one."""

import csv
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from metricknn.data.csv_output import write_csv
from metricknn.data.data import Data
from metricknn.data.files import FilePath
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.source_rows import source_columns
from metricknn.data.stacked import stack
from metricknn.data.unlabelled import new_rows


class Source(NamedTuple):
    """A file, all its rows, and the ``numbers`` of those that take part."""

    path: FilePath
    data: Data
    numbers: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        """The label of each row that takes part, as text that is empty if it has none."""
        if self.data.labels is None:
            return np.full(len(self.numbers), "", object)
        return np.array(self.data.task.class_names, object)[self.data.task.targets[self.numbers]]


class Sheet(NamedTuple):
    """The rows to choose from, in one file or two, and the name of their column of labels."""

    sources: Sequence[Source]
    label_name: str

    @classmethod
    def of(cls, path: FilePath, data: Data) -> "Sheet":
        return cls([Source(path, data, np.arange(len(data)))], data.columns.get("labels", ("label",))[0])

    def after(self, path: FilePath, earlier: Data) -> "Sheet":
        """This sheet with the labelled rows of an earlier one first, in the place of their copies."""
        done = np.flatnonzero(Source(path, earlier, np.arange(len(earlier))).labels != "")
        rest = [source._replace(numbers=new_rows(source.data, earlier.select(done))) for source in self.sources]
        return self._replace(sources=[Source(path, earlier, done), *rest])

    @property
    def rows(self) -> Data:
        parts = [source.data.select(source.numbers) for source in self.sources]
        return Data(stack([part.rows for part in parts]), parts[-1].schema)

    @property
    def labels(self) -> np.ndarray:
        """One for each of the `rows`; empty text where there is none."""
        return np.concatenate([source.labels for source in self.sources])

    def write(self, output: FilePath, picks: np.ndarray, options: ReadOptions) -> None:
        """Write the labelled `rows`, and then the ``picks`` among them. The labels are the second column."""
        lines: list[dict[str, Any]] = []
        places = np.concatenate([np.flatnonzero(self.labels != ""), picks])
        for source in self.sources:
            own = places[(places >= 0) & (places < len(source.numbers))]
            places = places - len(source.numbers)
            columns = source_columns(source.path, source.data, source.numbers[own], options, output)
            columns[self.label_name] = source.labels[own].tolist()
            lines += [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
        first, *others = dict.fromkeys(name for line in lines for name in line if name != self.label_name)
        header = [first, self.label_name, *others]
        write_csv(output, header, ([line.get(name) for name in header] for line in lines), options.encoding)


def check_output(output: str) -> None:
    """Refuse to write over any file but a sheet that is still empty, since labels cost people's time."""
    if Path(output).is_file():
        with open(output, encoding="utf-8", errors="replace", newline="") as file, suppress(csv.Error):
            if all(cells[1:2] == [""] for cells in islice(csv.reader(file), 1, None)):
                return
        raise ValueError(f"{output} exists, and may hold labels; give `output` another name, or delete it")
