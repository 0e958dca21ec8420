"""Which of a device's kernels give right answers. A fault in the child that finds out cannot harm this process.

The verdicts on cards are kept on disk, and reading them does not start CUDA.
"""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import version
from typing import NamedTuple

from metricknn.search.compiling.cache import read_note, write_note
from metricknn.search.compiling.jit import source_digest
from metricknn.search.distances.metric import Metric

REPORT = "metricknn self-test: "
FAILED = "FAILED: "
"""Begins the verdict on a kernel that gave a wrong answer or an error. The verdict on a right one is empty."""
UNTESTED = "NOT TESTED: "
"""Begins the verdict where the child could not start, or ran out of memory. That says nothing of the kernels."""
CHILD = ("-m", "metricknn.search.selftest.child")
SECONDS = 240
"""The time that a child may take, compiling included. Another then takes over the checks that are left."""
SMALL_K = 128
"""A card has other kernels for longer lists."""

_STAND_INS = {"custom": "canberra", "bregman": "kl"}  # a user's functions cannot be sent to another process


class Check(NamedTuple):
    """Kernels that are tested together. It is sent to the child, and stored, as JSON."""

    name: str
    """The label of a format in which to search; or ``votes``, ``ridge`` or ``transforms``."""
    metric: str = "euclidean"
    p: float | None = None
    is_deep: bool = False
    """Whether k is above `SMALL_K`."""

    @classmethod
    def of(cls, name: str, metric: Metric, k: int = 1) -> "Check":
        """The check under a built-in metric that runs the same kernels."""
        return cls(name, _STAND_INS.get(metric.name, metric.name), metric.p, k > SMALL_K)

    @property
    def label(self) -> str:
        return f"{Metric(self.metric, self.p).label}, {self.name}{', large k' * self.is_deep}"


def run_checks(checks: list[Check], card_number: int | None) -> dict[Check, str]:
    """The verdicts on that card, or on the CPU. A child that dies is blamed on a check only if that was its first."""
    verdicts: dict[Check, str] = {}
    while left := checks[len(verdicts) :]:
        reports, ending = _run_child(left, card_number)
        if not reports:
            return verdicts | dict.fromkeys(left, UNTESTED + ending)
        verdicts.update(zip(left, reports[1:] or [ending], strict=False))
    return verdicts


def _run_child(checks: list[Check], card_number: int | None) -> tuple[list[str], str]:
    """A child's reports, one when it has started and then one for each check; and in words how it ended."""
    command = [sys.executable, "-P", *CHILD, json.dumps([card_number, checks])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    try:
        child = subprocess.run(command, env=environment, input=b"", capture_output=True, timeout=SECONDS, check=False)
    except subprocess.TimeoutExpired as late:
        output = late.stdout or b""
        ending = f"no answer within {SECONDS} s"
    else:
        output = child.stdout
        last_words = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        ending = f"the test's process ended with code {child.returncode} {last_words[:300]}".strip()
    return [json.loads(report) for report in re.findall(f"{REPORT}(.*)", output.decode(errors="replace"))], ending


def remembered() -> dict[tuple[str, Check], str]:
    """All verdicts on this version of the code under the installed compilers, by a card's description and check."""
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
    code = [source_digest(f"metricknn.search.{module}") for module in ("cuda.shard", "selftest.child")]
    return repr((version("numba-cuda"), version("numpy"), code))
