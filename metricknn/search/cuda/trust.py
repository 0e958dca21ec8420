"""Which kernels a card may run. Each is tested before its first use, and the verdict is kept on disk."""

import json
import threading
import warnings
from functools import cache
from importlib.metadata import version

from metricknn.search.compiling.cache import read_note, write_note
from metricknn.search.compiling.jit import source_digest
from metricknn.search.cuda.card import Card, Gpu
from metricknn.search.cuda.faults import PLEA, CardFull, FailedSelfTest
from metricknn.search.cuda.multipliers import fast_formats
from metricknn.search.cuda.probe import SIMULATED
from metricknn.search.cuda.shard import CudaShard
from metricknn.search.distances.metric import Metric
from metricknn.search.precision.formats import Format
from metricknn.search.selftest.verdict import FULL, NoVerdict, Verdict, checks_for, run_checks, tested_as
from metricknn.search.shards.local import LocalSearch
from metricknn.search.shards.shard import ReferenceSet

_ONE_TEST_AT_A_TIME = threading.Lock()


def search_on(card: Card, references: ReferenceSet, least_free: int) -> LocalSearch:
    """A search by those kernels that have passed on that card. Raises a `CardFault` if it is too full or none has."""
    Gpu(card.label, frozenset(), card).free_memory(least_free)
    formats: frozenset[Format] = frozenset()
    if not SIMULATED:
        with _ONE_TEST_AT_A_TIME:
            formats, plain_failures = trusted_formats(card, tested_as(references.metric.metric))
        if plain_failures:
            raise FailedSelfTest(card.name, plain_failures)
    if references.engine.precision == "float32":
        formats = frozenset()
    return LocalSearch(references, Gpu(card.label, formats, card), CudaShard)


def test_again(card: Card, metric: Metric) -> Verdict:
    """Run the self-test, and remember its verdict in place of any other."""
    verdict = run_checks(metric, checks_for(metric, fast_formats(card.capability)), card.number)
    write_note(_key(card, metric), json.dumps(list(verdict.results.values())))
    return verdict


@cache
def trusted_formats(card: Card, metric: Metric) -> tuple[frozenset[Format], str]:
    """The fast formats that passed, and the plain kernels' failures. It is cached, so each warning is given once."""
    try:
        verdict = _remembered(card, metric) or test_again(card, metric)
    except NoVerdict as error:
        if str(error) == FULL:
            raise CardFull(card.name) from None
        # As on a card that admits one process at a time. Every search still checks its bounds.
        message = f"the GPU ({card.name}) could not be tested in a child process ({error}), so only plain kernels run"
        warnings.warn(message, stacklevel=2)
        return frozenset(), ""
    if failures := verdict.failures(fast=True):
        message = f"a fast kernel failed its test on the GPU ({card.name}), so a plainer one takes its place"
        warnings.warn(f"{message} ({failures}); {PLEA}", stacklevel=2)
    return verdict.fast_formats, verdict.failures(fast=False)


def _remembered(card: Card, metric: Metric) -> Verdict | None:
    note = read_note(_key(card, metric))
    checks = checks_for(metric, fast_formats(card.capability))
    return None if note is None else Verdict(dict(zip(checks, json.loads(note), strict=False)))


def _key(card: Card, metric: Metric) -> str:
    code = [source_digest(module) for module in (__name__, "metricknn.search.selftest.cases")]
    return repr((card.name, card.capability, card.driver, card.compiler, version("numba-cuda"), code, metric.label))
