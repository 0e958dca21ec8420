"""Candidates run fold by fold on the same rows, and those that fall behind are dropped."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import inf

from metricknn.progress import Progress
from metricknn.scoring import Score, paired
from metricknn.search import Vote
from metricknn.search.shards.cluster import spread
from metricknn.transforms import Projection
from metricknn.tuning.candidates import Candidate
from metricknn.tuning.choice import Choice, Record, choose
from metricknn.tuning.folds import Folds
from metricknn.tuning.trial import OutOfTime, Trial, TrialResult, run_trial
from metricknn.tuning.votes import Rules

_MUCH_LOWER_LOSS = 0.05
"""In nats a row."""
_CUTS_OF_TRAINED = {4000: (1, 1), 2000: (2, 1), 1000: (3, 1), 0: (3, 2)}
_CUTS_OF_OTHERS = {4000: (2, 2), 2000: (4, 2), 0: (inf, 2)}
"""From so many predicted rows: how many fits go on, and within how many standard errors of the leader."""


@dataclass(eq=False)
class Entry:
    """A candidate's run so far: a record for each fold, its latest projection, and why it stopped, if it did.

    Two entries are always compared on the folds that both ran, each at its best vote and K there.
    """

    candidate: Candidate
    score: Score
    votes: Sequence[Vote]
    records: list[Record] = field(default_factory=list)
    projection: Projection | None = None
    seconds: float = 0.0
    stopped: str = ""
    _choices: dict[tuple[int, int], Choice] = field(default_factory=dict)

    @property
    def folds(self) -> int:
        return len(self.records)

    @property
    def plain(self) -> "Entry":
        """The entry as it would be with only its simplest vote."""
        return replace(self, votes=self.votes[:1])

    @property
    def choice(self) -> Choice:
        """Its best vote and K on all the folds that it ran."""
        return self.on(self.folds)

    def on(self, folds: int) -> Choice:
        """Its best vote and K on the first so many folds."""
        key = folds, len(self.votes)
        if key not in self._choices:
            self._choices[key] = choose(self.records[:folds], self.votes, self.candidate.pipeline.k)
        return self._choices[key]

    def gap(self, other: "Entry") -> float:
        """How much better it is than the other."""
        folds = min(self.folds, other.folds)
        return self.score.sign * (self.on(folds).value - other.on(folds).value)

    def leads(self, other: "Entry", errors: float = 1) -> bool:
        """Whether it is ahead by more than so many standard errors of the paired difference."""
        folds = min(self.folds, other.folds)
        return self.gap(other) > 0 and paired(self.score, other.on(folds).outcome, self.on(folds).outcome).leads(errors)


def best_of(entries: Sequence[Entry]) -> Entry:
    """The one that no other beats; of equals, the simplest.

    If a race that was stopped leaves no such one, those with the fewest folds give way.
    """
    unbeaten = [one for one in entries if all(other.gap(one) <= 0 for other in entries)]
    if unbeaten:
        return min(unbeaten, key=lambda one: (one.candidate.complexity, -one.folds))
    fewest = min(one.folds for one in entries)
    return best_of([one for one in entries if one.folds > fewest])


@dataclass(eq=False)
class Race:
    """All that has been tried. It is whole between trials, so that it can be stopped at any time.

    Attributes:
        baselines: The usual baseline, and the one that takes its place if that has been run and is clearly better.
    """

    folds: Folds
    rules: Rules
    baselines: tuple[Candidate, Candidate]
    deadline: float
    scheduler: object
    progress: Progress
    entries: dict[Candidate, Entry] = field(default_factory=dict)

    @property
    def running(self) -> list[Entry]:
        """The entries that have a score, and have neither failed nor been dropped."""
        return [entry for entry in self.entries.values() if entry.folds and not entry.stopped]

    @property
    def baseline(self) -> Entry:
        """What the winner is measured against, under the simplest vote."""
        usual = self.entries[self.baselines[0]].plain
        other = self.entries.get(self.baselines[1])
        return other.plain if other and other in self.running and other.plain.leads(usual) else usual

    def run(self, candidates: Sequence[Candidate], stage: str) -> None:
        """Take new candidates through the folds, against each other and against those that have finished."""
        new = {one: Entry(one, self.rules.score, self.rules.votes_of(one)) for one in candidates}
        self.entries |= new
        count = len(self.folds.split.folds) if new else 0
        for fold in range(count):
            trials = self._trials([one for one, entry in new.items() if not entry.stopped], fold)
            late = False
            for done, (trial, result) in enumerate(self._results(trials), 1):
                if result is None:
                    late = True
                else:
                    self._enter(trial, result)
                self.progress(f"{stage}: fold {fold + 1} of {count}", done, len(trials))
            if late:
                raise OutOfTime
            if fold + 1 < count:
                self._drop(candidates, fold + 1)

    def winner(self) -> Entry:
        """The best pipeline still in; or the baseline, unless that is over one standard error behind it.

        Where there is a finer loss, that picks among those which are not clearly behind the best. A standard error is
        then several points, so the baseline also gives way to a pick that scores no worse at a much lower loss.
        """
        best = pick = best_of(self.running)
        if best.choice.loss < inf:
            level = [one for one in self.running if one.folds == best.folds and not best.leads(one, errors=2)]
            pick = min([best, *level], key=lambda one: one.choice.loss)
        baseline = self.baseline
        saved = self.entries[baseline.candidate].choice.loss - pick.choice.loss
        is_surer = _MUCH_LOWER_LOSS < saved < inf and pick.gap(baseline) >= 0
        return pick if is_surer or best.leads(baseline) else baseline

    def _trials(self, candidates: Sequence[Candidate], fold: int) -> list[Trial]:
        """A learner's candidates share a trial. The baseline's first fold has no deadline: something must win."""
        fits: dict[Hashable, list[Candidate]] = {}
        for candidate in candidates:
            fits.setdefault(candidate.fit, []).append(candidate)
        unhurried = [self.baselines[0]] if fold == 0 else None
        return [Trial(fit, fold, inf if fit == unhurried else self.deadline) for fit in fits.values()]

    def _results(self, trials: list[Trial]) -> Iterator[tuple[Trial, TrialResult | None]]:
        if self.scheduler is None:
            return ((trial, run_trial(trial, self.folds, self.rules, self.progress)) for trial in trials)
        return spread(run_trial, trials, self.scheduler, shared=(self.folds, self.rules))

    def _enter(self, trial: Trial, result: TrialResult) -> None:
        for candidate, answer in zip(trial.candidates, result.answers, strict=True):
            entry = self.entries[candidate]
            entry.seconds += result.seconds
            if not isinstance(answer, str):
                entry.projection = result.projection
                entry.records.append(answer)
            elif candidate == self.baselines[0]:
                raise ValueError(answer)
            else:
                entry.stopped = f"failed: in fold {entry.folds + 1}, {answer}"

    def _drop(self, new: Sequence[Candidate], folds: int) -> None:
        """Of the new candidates, drop what is clearly behind the leader, or too far down to be worth its cost.

        The baseline stays, and so do the best start for a learner and the leader under its other votes.
        """
        leader, *others = sorted(self.running, key=lambda entry: -entry.score.sign * entry.on(folds).value)
        ranked = [entry.candidate for entry in (leader, *others)]
        safe = [self.baselines[0], self.baseline.candidate, next(one for one in ranked if one.starts_learning)]
        safe += [one for one in ranked if one.search == leader.candidate.search]
        for trained, cuts in ((True, _CUTS_OF_TRAINED), (False, _CUTS_OF_OTHERS)):
            places, errors = next(cuts[rows] for rows in cuts if leader.on(folds).rows >= rows)
            alike = [one for one in ranked if one in new and one.trained == trained]
            fits = list(dict.fromkeys(one.fit for one in alike))
            for one in alike:
                if one not in safe and (fits.index(one.fit) >= places or leader.leads(self.entries[one], errors)):
                    self.entries[one].stopped = f"dropped after fold {folds}"
