"""Where and how a search runs. No choice here but ``exact_ranks`` changes the answer."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict, cast

from metricknn.data.memory import parse_size
from metricknn.data.validation import check_choice, check_count

BACKENDS = ("auto", "cpu", "cuda")
PRECISIONS = ("auto", "float32", "integer")


class EngineOptions(TypedDict, total=False):
    """The fields of `Engine` as keywords: annotate them with ``**engine: Unpack[EngineOptions]``."""

    backend: str
    exact_ranks: int | None
    threads: int | None
    precision: str
    memory: int | str | None
    scheduler: Any


@dataclass(frozen=True)
class Engine:
    """Settings that every function which searches takes as keywords.

    Attributes:
        backend: ``cuda``, ``cpu``, or ``auto`` for a GPU where there is a usable one.
        exact_ranks: By default every rank is the float64 score's own. With a number, only so many of the first are
            sure to be, and later ones are good to 1e-3. That is quicker for a large k.
        threads: CPU threads; by default one for each core that the process may use.
        precision: What proposes candidates. ``auto`` takes the quickest kernels known to be right on the device,
            ``float32`` the plain ones, and ``integer`` those of bytes and of 16 bits wherever they apply.
        memory: A bound on working memory, in bytes or as text such as ``"1GB"``; by default what is free.
        scheduler: The address of a Dask scheduler, or a Dask client, over whose workers to spread the search.
    """

    backend: str = "auto"
    exact_ranks: int | None = None
    threads: int | None = None
    precision: str = "auto"
    memory: int | str | None = None
    scheduler: Any = None

    def __post_init__(self) -> None:
        check_choice("backend", self.backend, BACKENDS)
        check_choice("precision", self.precision, PRECISIONS)
        if self.exact_ranks is not None:
            check_count("exact_ranks", self.exact_ranks, 0)
        if self.threads is not None:
            check_count("threads", self.threads)
        if self.memory is not None:
            parse_size(self.memory)

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "Engine":
        """The engine of a function that passes on all the keywords which are not its own."""
        check_keywords(keywords, EngineOptions.__annotations__)
        return cls(**keywords)

    def ranks_covering(self, k: int) -> int | None:
        """`exact_ranks`, raised so that a prediction from k neighbours is exact."""
        return None if self.exact_ranks is None else max(self.exact_ranks, k)

    @property
    def options(self) -> EngineOptions:
        """These settings as keywords, to pass on."""
        return cast(EngineOptions, dict(vars(self)))


def check_keywords(given: Collection[str], known: Collection[str]) -> None:
    """Refuse a keyword that is not ``known``. Python's own message would name a function that the user never called."""
    for name in given:
        if name not in known:
            raise TypeError(f"unexpected keyword {name!r}; beside its own, this function takes {', '.join(known)}")
