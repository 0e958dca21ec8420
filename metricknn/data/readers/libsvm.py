"""LIBSVM and SVMlight files: a label, then ``index:value`` for each feature that is not 0. The rows stay sparse."""

import io
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.readers.options import FileRows, ReadOptions
from metricknn.data.readers.stored import plain_values
from metricknn.data.readers.text import text_lines
from metricknn.data.sparse import SparseRows

_ROW = re.compile(r"[-+\d.,eE]*(\s+qid:\d+)?(?:\s+(\d+):[-+\d.eE]+)*\s*")


def is_libsvm(lines: list[str]) -> bool:
    """Whether a text file's first lines are of this format."""
    rows = [line.partition("#")[0] for line in lines]
    return any(":" in row for row in rows) and all(map(_ROW.fullmatch, rows))


def read_libsvm(path: Path, options: ReadOptions) -> FileRows:
    """The features are named by their indices, which tells a later file whether those start at 0 or at 1."""
    from sklearn.datasets import load_svmlight_file

    if options.group_column or options.id_column or options.drop:
        raise ValueError(f"{path.name} is a LIBSVM file, which has no columns to name; give `groups` as a file")
    text = "".join(text_lines(path, options)).encode()
    try:
        matrix, labels = load_svmlight_file(io.BytesIO(text), zero_based=True, multilabel=options.task == "multilabel")
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"{path.name} is not valid LIBSVM ({error}); a line holds one number as its label, or "
            'several under `task="multilabel"`, and then index:value in rising order'
        ) from None
    if options.task == "multilabel":
        labels = np.fromiter((plain_values(np.array(row)).tolist() for row in labels), object)
    else:
        labels = plain_values(labels)
    first = _first_index(path.name, matrix, options)
    width = options.width or matrix.shape[1] - first
    options.require_room(64 * width, f"a row of {width:,} features in {path.name}")
    stored = matrix.nnz
    matrix.resize(matrix.shape[0], first + width)
    matrix = matrix[:, first:]
    table = FileRows(
        SparseRows.of(matrix, path.name),
        labels if options.labelled else None,
        feature_names=tuple(map(str, range(first, first + width))),
    )
    if unknown := stored - matrix.nnz:
        return table.noting(f"{path.name}: left out {unknown:,} values of features that the references lack.")
    return table


def _first_index(file: str, matrix: Any, options: ReadOptions) -> int:
    if options.names and options.names[0] in ("0", "1"):
        return int(options.names[0])
    if 0 in matrix.indices:
        return 0
    if options.width and matrix.shape[1] <= options.width:
        warnings.warn(
            f"{file} does not show whether its indices start at 0 or at 1, and 1 was taken; "
            "if they start at 0, put 0:0 after the first label",
            stacklevel=2,
        )
    return 1
