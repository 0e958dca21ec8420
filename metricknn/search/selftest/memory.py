"""The verdicts that cards have been given, on disk. Reading them does not start CUDA."""

import json
from importlib.metadata import version

from metricknn.search.compiling.cache import read_note, write_note
from metricknn.search.compiling.jit import source_digest
from metricknn.search.distances.metric import Metric
from metricknn.search.selftest.verdict import FAILED, Check

Verdicts = dict[tuple[str, Check], str]
"""By the description of a card, and the check."""


def remembered() -> Verdicts:
    """All verdicts on this version of the code, under the installed compilers."""
    return {(card, Check(*check)): verdict for card, check, verdict in json.loads(read_note(_key()) or "[]")}


def remember(card: str, verdicts: dict[Check, str]) -> None:
    """Replace those verdicts. One that is neither a pass nor a real failure is not kept, so its check runs again."""
    known = remembered() | {(card, check): verdict for check, verdict in verdicts.items()}
    kept = [(*key, verdict) for key, verdict in known.items() if not verdict or verdict.startswith(FAILED)]
    write_note(_key(), json.dumps(kept))


def has_passed(metric: Metric) -> bool:
    """Whether some card has passed a search with this metric, whose kernels are then on disk too."""
    own = Check.of("", metric)
    passed = [(check.metric, check.p) for (_, check), verdict in remembered().items() if not verdict]
    return (own.metric, own.p) in passed


def _key() -> str:
    code = [source_digest(f"metricknn.search.{module}") for module in ("cuda.shard", "selftest.cases")]
    return repr((version("numba-cuda"), version("numpy"), code))
