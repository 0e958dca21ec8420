"""The widths of what is learned, and whether it fits in memory."""

from itertools import pairwise

from metricknn.data.memory import require_memory
from metricknn.data.validation import check_count
from metricknn.learning.methods import Method
from metricknn.learning.scatter import lda
from metricknn.learning.schedule import Schedule
from metricknn.learning.supervision import Supervision
from metricknn.learning.validation import sample_size

_NARROWEST_NETWORK_OUTPUT = 32


def plan_widths(
    method: Method,
    teacher: Supervision,
    schedule: Schedule,
    features: int,
    pca: int | str | None,
    dim: int | None,
    memory: int | str | None,
) -> tuple[int | None, int]:
    """The principal components to take first, if any, and the embedding's width, from `learn`'s keywords.

    It refuses weights with their gradient and optimiser's state, a PCA or a batch that cannot fit.
    """
    if pca == "auto":
        widest = max(method.widest or features, dim or 0)
        pca = widest if widest < features else None
    components = None if pca is None else check_count("pca", pca)
    width = components or features
    if width > features:
        raise ValueError(f"pca is {pca}, but there are only {features} features; lower `pca`")
    batch = schedule.batch_rows(teacher.size)
    if schedule.hidden:
        dim = dim or max(width, _NARROWEST_NETWORK_OUTPUT)
        weights = sum(inputs * outputs for inputs, outputs in pairwise((width, *schedule.hidden, dim)))
        size = 48 * weights + 32 * batch * sum(schedule.hidden)
        require_memory(size, f"a network of {weights:,} weights", "lower `hidden`", memory)
    else:
        most = min(width, int(teacher.codes.max())) if method.solver is lda else width
        dim = dim or most
        if dim > most:
            limit = "the number of features" if most == width else "one less than the number of classes"
            raise ValueError(f"dim is {dim}, but {method.name} finds at most {most}, which is {limit}; lower `dim`")
    if dim < width and not (method.trained or method.reduces):
        components = width = dim

    height, remedy = (dim, "`dim` or `pca`") if method.trained else (width, "`pca`")
    what = f"learning a {height:,} by {width:,} matrix"
    require_memory(40 * height * width, what, f"set {remedy} to a smaller width", memory)
    if height < features:
        size = 32 * features * min(features, teacher.units.count, sample_size(features))
        require_memory(size, f"a PCA of {features:,} features", "raise `memory` or use fewer features", memory)
    if method.trained:
        require_memory(32 * batch * (batch + features), f"a batch of {batch:,} rows", "lower `batch_size`", memory)
    return components, dim
