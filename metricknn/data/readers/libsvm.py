"""LIBSVM and SVMlight files: a label, then ``index:value`` for each feature that is not 0. The rows stay sparse."""

import io
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from metricknn.data.readers.contents import Dataset, dataset_of
from metricknn.data.readers.lines import whole_text
from metricknn.data.readers.options import ReadOptions
from metricknn.data.readers.stored import plain_values
from metricknn.data.sparse import SparseRows

_COUNTS = re.compile(r"(\d+) (\d+) \d+ *\n")  # the numbers of rows, features and labels
_GROWTH = 4


def open_libsvm(path: Path, options: ReadOptions) -> Dataset:
    """The features are named by their indices, which tells a later file whether those start at 0 or at 1."""
    if options.named.keys() - {"labels"} or options.drop:
        raise ValueError(f"{path.name} is a LIBSVM file, which has no columns to name; give `groups` as a file")
    text = whole_text(path, options, _GROWTH)
    counts = _COUNTS.match(text)
    matrix, labels = _parsed(path.name, text[counts.end() if counts else 0 :], options)
    if counts and int(counts[1]) != matrix.shape[0]:
        raise ValueError(
            f"{path.name} has {matrix.shape[0]:,} rows, but its first line says {counts[1]}; mend that line"
        )
    stated = int(counts[2]) if counts else 0
    first = _first_index(path.name, matrix, stated, options)
    width = options.schema.width or max(matrix.shape[1] - first, stated)
    options.require_room(64 * width, f"a row of {width:,} features in {path.name}")
    stored = matrix.nnz
    matrix.resize(matrix.shape[0], first + width)
    matrix = matrix[:, first:]
    names = None if options.like else tuple(map(str, range(first, first + width)))
    vectors = {"labels": labels} if options.labelled else {}
    found = dataset_of(path.name, SparseRows.of(matrix, path.name), options, vectors, names=names)
    if unknown := stored - matrix.nnz:
        return found.noting(f"{path.name}: left out {unknown:,} values of features that the references lack.")
    return found


def _parsed(file: str, text: str, options: ReadOptions) -> tuple[Any, np.ndarray]:
    from sklearn.datasets import load_svmlight_file

    as_sets = options.kind.may_be_blank or not options.labelled
    try:
        matrix, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True, multilabel=as_sets)
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"{file} is not valid LIBSVM ({error}); a line holds one number as its label, or "
            'several under `task="multilabel"`, and then index:value in rising order'
        ) from None
    if as_sets:
        return matrix, np.fromiter((plain_values(np.array(row)).tolist() for row in labels), object)
    return matrix, plain_values(labels)


def _first_index(file: str, matrix: Any, stated_width: int, options: ReadOptions) -> int:
    names = options.schema.names
    if names and names[0] in ("0", "1"):
        return int(names[0])
    if 0 in matrix.indices or matrix.shape[1] <= stated_width:
        return 0
    if matrix.shape[1] <= options.schema.width:
        warnings.warn(
            f"{file} does not show whether its indices start at 0 or at 1, and 1 was taken; "
            "if they start at 0, put 0:0 after the first label",
            stacklevel=2,
        )
    return 1
