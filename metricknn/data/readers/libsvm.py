"""LIBSVM and SVMlight files: a label, then ``index:value`` for each feature that is not 0. The rows stay sparse."""

import io
import re
import warnings

import numpy as np

from metricknn.data.readers.contents import Dataset, dataset_of
from metricknn.data.readers.source import Source
from metricknn.data.readers.stored import plain_values
from metricknn.data.sparse import SparseRows

_COUNTS = re.compile(r"(\d+) (\d+) \d+ *\n")  # the numbers of rows, features and labels
_GROWTH = 4


def open_libsvm(source: Source) -> Dataset:
    """The features are named by their indices, which tells a later file whether those start at 0 or at 1."""
    from sklearn.datasets import load_svmlight_file

    file = source.name
    known = source.schema
    if source.named.keys() - {"labels"} or source.drop:
        raise ValueError(f"{file} is a LIBSVM file, which has no columns to name; give `groups` as a file")
    text = source.text(_GROWTH)
    counts = _COUNTS.match(text)
    body = io.BytesIO(text[counts.end() if counts else 0 :].encode())
    as_sets = source.kind.may_be_blank or not source.labelled
    try:
        matrix, labels = load_svmlight_file(body, zero_based=True, multilabel=as_sets)
    except (ValueError, OverflowError) as error:
        raise ValueError(
            f"{file} is not valid LIBSVM ({error}); a line holds one number as its label, or "
            'several under `task="multilabel"`, and then index:value in rising order'
        ) from None
    count, end = matrix.shape
    if counts and int(counts[1]) != count:
        raise ValueError(f"{file} has {count:,} rows, but its first line says {counts[1]}; mend that line")
    stated_width = int(counts[2]) if counts else 0
    first = 0 if 0 in matrix.indices or end <= stated_width else 1
    if known.names and known.names[0] in ("0", "1"):
        first = int(known.names[0])
    elif first and end <= known.width:
        warnings.warn(
            f"{file} does not show whether its indices start at 0 or at 1, and 1 was taken; "
            "if they start at 0, put 0:0 after the first label",
            stacklevel=2,
        )
    width = known.width or max(end - first, stated_width)
    source.require_room(64 * width, f"a row of {width:,} features in {file}")
    stored = matrix.nnz
    matrix.resize(count, first + width)
    matrix = matrix[:, first:]
    names = None if source.like else tuple(map(str, range(first, first + width)))
    if as_sets:
        labels = np.fromiter((plain_values(np.array(row)).tolist() for row in labels), object)
    else:
        labels = plain_values(labels)
    vectors = {"labels": labels} if source.labelled else {}
    found = dataset_of(source, SparseRows.of(matrix, file), vectors, names=names)
    if unknown := stored - matrix.nnz:
        return found.noting(f"{file}: left out {unknown:,} values of features that the references lack.")
    return found
