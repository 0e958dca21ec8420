"""The table of transforms."""

from metricknn.transforms import encoding, linear, network, roots, scaling
from metricknn.transforms.transform import Transform

TRANSFORMS: dict[str, type[Transform]] = {
    "unit-rows": scaling.UnitRows,
    "center": scaling.Center,
    "zscore": scaling.ZScore,
    "categorical": encoding.TableEncoding,
    "categorical-zscore": encoding.ScaledTableEncoding,
    "sqrt": roots.Sqrt,
    "linear": linear.Linear,
    "network": network.Network,
}
"""Each by its name in a model file. One that needs no settings can also be named so in a ``norm`` chain."""
