"""The table of transforms, and chains of them as a user writes them, such as ``l2+center``."""

import re
from collections.abc import Iterable

import numpy as np

from metricknn.transforms.encoding import ScaledTableEncoding, TableEncoding
from metricknn.transforms.linear import PCA, Linear, TruncatedSVD
from metricknn.transforms.network import Network
from metricknn.transforms.scaling import Center, Sqrt, UnitRows, ZScore
from metricknn.transforms.transform import Transform

TRANSFORMS: dict[str, type[Transform]] = {
    "unit-rows": UnitRows,
    "center": Center,
    "zscore": ZScore,
    "categorical": TableEncoding,
    "categorical-zscore": ScaledTableEncoding,
    "sqrt": Sqrt,
    "linear": Linear,
    "network": Network,
}
"""Each by its name in a model file. One that needs no settings can also be named so in a ``norm`` chain."""


def chain_name(transforms: Iterable[Transform]) -> str:
    """As ``l2+center``, or ``none``."""
    return "+".join(transform.name for transform in transforms if transform.name != "none") or "none"


def parse_chain(norm: str, pca: int | None = None) -> tuple[Transform, ...]:
    """The transforms that a chain names, not yet fitted, and then a PCA to that many components if one is given."""
    if isinstance(norm, Transform):
        raise TypeError("a norm is text, such as 'l2+center'; give a transform as metricknn.Pipeline(transform)")
    names = [name.strip().lower() for name in str(norm).split("+")]
    steps = tuple(_named(name) for name in names if name != "none")
    return steps if pca is None else (*steps, PCA(pca))


def _named(name: str) -> Transform:
    if name == "max":
        return UnitRows(np.inf)
    if re.fullmatch(r"l\d*\.?\d+", name) and float(name[1:]) > 0:
        return UnitRows(float(name[1:]))
    if re.fullmatch(r"svd\d+", name):
        return TruncatedSVD(int(name[3:]))
    choices = [choice for choice, kind in TRANSFORMS.items() if kind not in (UnitRows, Linear, Network)]
    if name not in choices:
        raise ValueError(
            f"unknown norm {name!r}; choose from none, l1, l2, lP for any P above 0 (as in l3 or l0.5), "
            f"max, svdN (as in svd256), {', '.join(choices)}, or a chain such as l2+center"
        )
    return TRANSFORMS[name]()
