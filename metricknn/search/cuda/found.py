"""Neighbours that lie on a card."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from metricknn.search.cuda.ordering import Results


class Found:
    """A slab's results, which the host copies only if a reducer asks for them."""

    def __init__(self, kind: Any, results: Results, ends: np.ndarray) -> None:
        """``kind`` is the kind of shard that found them."""
        self.kind = kind
        self.results = results
        self.ends = ends

    @cached_property
    def on_host(self) -> list[np.ndarray]:
        return self.kind.card.download(self.results.distances, self.results.indices)


class ResultArray(NamedTuple):
    """The distances or the indices of a slab."""

    found: Found
    is_distances: bool

    @property
    def on_card(self) -> Any:
        return self.found.results.distances if self.is_distances else self.found.results.indices

    def to_host(self) -> np.ndarray:
        return self.found.on_host[0 if self.is_distances else 1]

    def column(self, at: int) -> np.ndarray:
        if self.is_distances and at in (0, self.on_card.shape[1] - 1):
            return self.found.ends[:, 1 if at else 0]
        return self.to_host()[:, at]
