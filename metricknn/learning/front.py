"""The steps, fitted without supervision, that turn a table with text or wide sparse rows into rows to learn on."""

from typing import NamedTuple

from metricknn.data.rows import Rows, read
from metricknn.data.sparse import stays_sparse
from metricknn.transforms.encoding import encoding_of
from metricknn.transforms.linear import TruncatedSVD
from metricknn.transforms.normalization import chain_name, parse_chain
from metricknn.transforms.projection import Projection, fit_transforms
from metricknn.transforms.scaling import UnitRows
from metricknn.transforms.transform import TrainingRows


class Front(NamedTuple):
    """The steps, the rows after them, and what is left for the learner to do of ``norm`` and ``pca``."""

    projection: Projection
    rows: Rows
    norm: str
    pca: int | str | None
    notes: tuple[str, ...] = ()


def fit_front(training: TrainingRows, norm: str, pca: int | str | None, dim: int | None) -> Front:
    """Wide sparse rows get a truncated SVD in the place of PCA, unless ``norm`` or ``pca=None`` asks for dense ones."""
    width = training.rows.shape[1]
    chain = parse_chain("l2" if norm == "auto" else norm)
    if encoding_of(chain):
        projection = fit_transforms(chain[:1], training)
        return Front(projection, projection.view(training.rows), chain_name(chain[1:]), pca)
    keeps_zeros = all(isinstance(step, UnitRows | TruncatedSVD) for step in chain)
    if not (stays_sparse(training.rows) and keeps_zeros and pca is not None and width > TruncatedSVD.components):
        projection = fit_transforms((), training)
        return Front(projection, projection.view(training.rows), norm, pca)
    if not any(isinstance(step, TruncatedSVD) for step in chain):
        chain += (TruncatedSVD(max(TruncatedSVD.components, dim or 0) if isinstance(pca, str) else pca),)
        pca = None
    projection = fit_transforms(chain, training)
    note = f"A truncated SVD first brought the {width:,} sparse features down to {projection.dim:,}."
    return Front(projection, read(projection.view(training.rows)), "auto" if norm == "auto" else "none", pca, (note,))
