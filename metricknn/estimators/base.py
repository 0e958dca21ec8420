"""What scikit-learn asks of every estimator: tags, and checks that record the features' names."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from metricknn.data.arrays import column_names, is_anndata, schema_of, to_numpy
from metricknn.data.names import match_columns
from metricknn.data.schema import Schema
from metricknn.data.sparse import is_sparse, read_sparse


class Estimator(BaseEstimator):
    """An estimator that takes sparse rows. Its parameters are the fields of a dataclass."""

    _schema: Schema

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def validate_input(estimator: Estimator, *given: Any, **checks: Any) -> Any:
    """X, or X and y, as arrays; a sparse X stays sparse."""
    tags = get_tags(estimator).input_tags
    if tags.pairwise and getattr(given[0], "format", None) in ("bsr", "dia", "dok"):
        raise TypeError(
            f"Sparse matrix in {given[0].format!r} format is not supported due to its handling of explicit zeros, "
            "which are distances here; build the graph as CSR"
        )
    finite = "allow-nan" if tags.allow_nan else True
    valid = validate_data(estimator, *map(_from_tensor, given), accept_sparse="csr", ensure_all_finite=finite, **checks)
    if checks.get("reset", True):
        own = schema_of(given[0]) or Schema(0)
        names = column_names(given[0])
        estimator._schema = Schema(estimator.n_features_in_, names, encoder=own.encoder, item_columns=own.item_columns)
    return valid


def validate_queries(estimator: Estimator, X: Any) -> Any:
    """X for a fitted estimator. Where scikit-learn sees no names, as in AnnData, the columns are matched here."""
    check_is_fitted(estimator)
    if schema := schema_of(X):
        estimator._schema.check_encoder(schema.encoder, "X", with_prompt=True)
    rows = validate_input(estimator, X, reset=False)
    given, known = column_names(X), estimator._schema.names
    return rows[:, match_columns(given, known, "X")] if given and known and given != known else rows


def _from_tensor(array: Any) -> Any:
    """scikit-learn takes frames and lists, but not a tensor with a gradient, in bfloat16 or on a GPU."""
    if schema_of(array) and is_sparse(array.rows):
        return read_sparse(array.rows)
    if is_anndata(array):
        return array.to_memory().X
    return to_numpy(array) if hasattr(array, "__dlpack__") else array
