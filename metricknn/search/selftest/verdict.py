"""Which of a device's kernels give right answers. A fault in the child that finds out cannot harm this process."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metricknn.search.distances.metric import FittedMetric, Metric
from metricknn.search.precision.formats import Format, formats_to_try

REPORT = "metricknn self-test: "
FULL = "out of memory"
"""What the child reports where the device is too full for any verdict."""
CHILD = ("-m", "metricknn.search.selftest.child")
SECONDS = 240
"""The time that each check may take, compiling included."""

_STAND_INS = {"custom": "canberra", "bregman": "kl"}  # a user's functions cannot be sent to another process


class Check(NamedTuple):
    name: str
    """``search``, or ``votes`` or ``transforms`` after a search."""
    format: Format
    is_fast: bool = False
    """Whether a plain kernel can take its place."""

    @property
    def label(self) -> str:
        return self.format.label if self.name == "search" else self.name


@dataclass(frozen=True)
class Verdict:
    """For each check that ran, why it failed or nothing. No check runs after a plain one has failed."""

    results: dict[Check, str]

    @property
    def fast_formats(self) -> frozenset[Format]:
        return frozenset(check.format for check, failure in self.results.items() if check.is_fast and not failure)

    def failures(self, *, fast: bool) -> str:
        """What went wrong with the fast kernels, or with the plain ones, in words."""
        failed = [(check, failure) for check, failure in self.results.items() if failure and check.is_fast == fast]
        return "; ".join(f"{check.label}: {failure}" for check, failure in failed)


class NoVerdict(Exception):
    """The child could not start, or found the device full. That says nothing of the kernels."""


def tested_as(metric: Metric) -> Metric:
    """A built-in metric that runs the same kernels."""
    return Metric(_STAND_INS.get(metric.name, metric.name), metric.p)


def checks_for(metric: Metric, fast: frozenset[Format]) -> list[Check]:
    """A check of each kernel that a search may use, plain ones first. ``fast`` holds the optional formats."""
    distance = FittedMetric(metric, np.zeros(1)).distance
    formats = formats_to_try(distance, features=64, count=1 << 30, k=1, fast=fast)
    plain = [Check("search", format) for format in formats if format not in fast]
    others = [Check("votes", plain[0].format), Check("transforms", Format.FLOATS)]
    return [*plain, *others, *(Check("search", format, is_fast=True) for format in formats if format in fast)]


def run_checks(metric: Metric, checks: list[Check], card_number: int | None) -> Verdict:
    """On that card, or on the CPU. After a failure the rest run in a new child, since a fault outlasts its kernel."""
    results: dict[Check, str] = {}
    while left := checks[len(results) :]:
        with closing(_reports(metric, left, card_number)) as reports:
            if failure := next(reports):
                raise NoVerdict(failure)
            for check, failure in zip(left, reports, strict=False):
                if failure == FULL:
                    raise NoVerdict(FULL)
                results[check] = failure
                if failure:
                    break
        if failure and not check.is_fast:
            break
    return Verdict(results)


def _reports(metric: Metric, checks: list[Check], card_number: int | None) -> Generator[str]:
    """A child's failures, empty for none: that of its start, and then that of each check until it ends."""
    names = [(check.name, check.format.name) for check in checks]
    job = json.dumps({"card": card_number, "metric": metric.name, "p": metric.p, "checks": names})
    child = subprocess.Popen(
        [sys.executable, "-P", *CHILD, job],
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
