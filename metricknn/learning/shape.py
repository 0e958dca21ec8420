"""The widths of what is learned, and whether it fits in memory."""

from dataclasses import dataclass
from itertools import pairwise

from metricknn.data.memory import require_memory
from metricknn.data.validation import check_count
from metricknn.learning.methods import Method
from metricknn.learning.supervision import Classes, Supervision
from metricknn.learning.validation import sample_size

_NARROWEST_NETWORK_OUTPUT = 32


@dataclass(frozen=True)
class Shape:
    """The widths from the normalised rows to the embedding.

    Attributes:
        components: The principal components to take first, if any.
        hidden: A network's hidden layers.
        dim: The embedding's width.
        asked: Whether the caller set ``dim`` or ``pca``.
    """

    components: int | None
    hidden: tuple[int, ...]
    dim: int
    asked: bool

    def require_memory(self, learner: Method, table: tuple[int, ...], batch: int, memory: int | str | None) -> None:
        """Refuse weights with their gradient and optimiser's state, a PCA or a batch that cannot fit."""
        rows, features = table
        width = self.components or features
        height = self.dim if learner.trained else width
        remedy = "set `dim` or `pca` to a smaller width" if learner.trained else "set `pca` to a smaller width"
        require_memory(40 * height * width, f"learning a {height:,} by {width:,} matrix", remedy, memory)
        if self.hidden:
            weights = sum(inputs * outputs for inputs, outputs in pairwise((width, *self.hidden, self.dim)))
            size = 48 * weights + 32 * batch * sum(self.hidden)
            require_memory(size, f"a network of {weights:,} weights", "lower `hidden`", memory)
        if height < features:
            size = 32 * features * min(features, rows, sample_size(features))
            require_memory(size, f"a PCA of {features:,} features", "raise `memory` or use fewer features", memory)
        if learner.trained:
            require_memory(32 * batch * (batch + features), f"a batch of {batch:,} rows", "lower `batch_size`", memory)


def plan_shape(
    name: str,
    learner: Method,
    features: int,
    supervision: Supervision,
    *,
    pca: int | str | None,
    dim: int | None,
    hidden: tuple[int, ...],
) -> Shape:
    """The shape that these keywords of `learn` stand for."""
    asked = dim is not None or pca not in ("auto", None)
    if pca == "auto":
        widest = max(learner.widest or features, dim or 0)
        pca = widest if widest < features else None
    components = None if pca is None else check_count("pca", pca)
    width = components or features
    if width > features:
        raise ValueError(f"pca is {pca}, but there are only {features} features; lower `pca`")
    if hidden:
        return Shape(components, hidden, dim or max(width, _NARROWEST_NETWORK_OUTPUT), asked)
    most = width
    where = f"in {width} features"
    if name == "lda" and not learner.trained and isinstance(supervision, Classes):
        classes = int(supervision.codes.max()) + 1
        most = min(width, classes - 1)
        where += f" and {classes} classes"
    dim = dim or most
    if dim > most:
        raise ValueError(f"dim is {dim}, but {name} finds at most {most} {where}; lower `dim`")
    if dim < width and not (learner.trained or learner.reduces):
        components = dim
    return Shape(components, hidden, dim, asked)
