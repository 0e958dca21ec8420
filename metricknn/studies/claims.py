"""The papers' findings as claims that can be tested, and the record that `study` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from metricknn.evaluation import Result, compare
from metricknn.evaluation.findings import Findings
from metricknn.scoring import Estimate

HOLDS = "holds"
FAILS = "does not hold"
NOISE = "within noise"


class Claim(NamedTuple):
    """A finding of the papers, what was measured, and whether it `HOLDS`, `FAILS` or is within `NOISE` here."""

    statement: str
    evidence: str
    status: str


def judged(statement: str, evidence: str, holds: bool, fails: bool = True) -> Claim:
    """A claim that neither holds nor fails is within noise."""
    if holds:
        return Claim(statement, evidence, HOLDS)
    return Claim(statement, evidence, FAILS if fails else NOISE)


def beats(statement: str, winner: Result, loser: Result) -> Claim:
    """The claim that one pipeline is more accurate than another."""
    comparison = compare(loser, winner)
    return judged(statement, _points(comparison.gain), comparison.finding == "better", comparison.finding == "worse")


def matches(statement: str, first: Result, second: Result) -> Claim:
    """The claim that the choice between two pipelines matters little: by under one point, either way."""
    gain = compare(second, first).gain
    within = gain.low > -0.01 and gain.high < 0.01
    beyond = gain.low > 0.01 or gain.high < -0.01
    return judged(statement, _points(gain), within, beyond)


def positive(statement: str, found: Estimate, evidence: str = "") -> Claim:
    """The claim that a quantity is above 0."""
    return judged(statement, evidence or _points(found), found.low > 0, found.high < 0)


def _points(gain: Estimate) -> str:
    return "{:+.2f} ({:+.2f} to {:+.2f})".format(*(100 * share for share in gain))


@dataclass(frozen=True)
class Chapter:
    """One study: its results by name, and what they show.

    Attributes:
        series: The results again, by what is held fixed and then by what varies.
        baselines: What each learned result is compared with.
        distances: Samples of distances that a claim rests on.
    """

    name: str
    title: str
    results: Mapping[str, Result]
    claims: Sequence[Claim] = ()
    series: Mapping[Any, Mapping[Any, Result]] = field(default_factory=dict)
    baselines: Mapping[str, Result] = field(default_factory=dict)
    distances: dict[str, np.ndarray] = field(default_factory=dict)
    notes: Sequence[str] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Study(Findings):
    """What `study` found: a chapter for each study, by name."""

    view_name = "study"

    chapters: Mapping[str, Chapter]

    @property
    def claims(self) -> list[Claim]:
        """Every finding that was tested."""
        return [claim for chapter in self.chapters.values() for claim in chapter.claims]
