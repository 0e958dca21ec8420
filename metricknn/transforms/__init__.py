"""Maps from raw rows to the space in which distances are taken.

To add one, subclass `Transform` in a file of its own and give it a line in `names.TRANSFORMS`.
"""

from metricknn.transforms.encoding import TableEncoding
from metricknn.transforms.linear import PCA, TruncatedSVD
from metricknn.transforms.names import TRANSFORMS
from metricknn.transforms.projection import Fitter, Projection
from metricknn.transforms.transform import TrainingRows, Transform

__all__ = ["PCA", "TRANSFORMS", "Fitter", "Projection", "TableEncoding", "TrainingRows", "Transform", "TruncatedSVD"]
