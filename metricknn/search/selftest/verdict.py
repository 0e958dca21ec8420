"""Which of a device's kernels give right answers. A fault in the child that finds out cannot harm this process."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple

from metricknn.search.distances.metric import Metric

REPORT = "metricknn self-test: "
FAILED = "FAILED: "
"""Begins the verdict on a kernel that gave a wrong answer or an error. The verdict on a right one is empty."""
UNTESTED = "NOT TESTED: "
"""Begins the verdict where the child could not start, or ran out of memory. That says nothing of the kernels."""
CHILD = ("-m", "metricknn.search.selftest.child")
SECONDS = 240
"""The time that each check may take, compiling included."""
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
    """The verdicts on that card, or on the CPU. A fault outlasts its kernel, so the rest then run in a new child."""
    verdicts: dict[Check, str] = {}
    while left := checks[len(verdicts) :]:
        with closing(_reports(left, card_number)) as reports:
            if cause := next(reports):
                return verdicts | dict.fromkeys(left, UNTESTED + cause)
            for check, verdict in zip(left, reports, strict=False):
                verdicts[check] = verdict
                if verdict:
                    break
    return verdicts


def _reports(checks: list[Check], card_number: int | None) -> Generator[str]:
    """What went wrong in a child, or nothing: at its start, and then in each check until it ends."""
    child = subprocess.Popen(
        [sys.executable, "-P", *CHILD, json.dumps([card_number, checks])],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    with child:
        try:
            while True:
                yield _next_report(child)
        finally:
            child.kill()


def _next_report(child: "subprocess.Popen[str]") -> str:
    assert child.stdout is not None
    timer = threading.Timer(SECONDS, child.kill)
    timer.start()
    last_words = ""
    try:
        for line in child.stdout:
            if line.startswith(REPORT):
                return json.loads(line.removeprefix(REPORT))
            last_words = line.strip() or last_words
        code = child.wait()
        if code and timer.finished.wait(0.1):
            return f"no answer within {SECONDS} s"
        return f"the test's process ended with code {code} {last_words[:300]}".strip()
    finally:
        timer.cancel()
