"""One run of a learner: hold rows out, solve, and say whether it helped."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from metricknn.data.rows import Selected, read
from metricknn.data.schema import Schema
from metricknn.learning.start import Start, read_float32, through
from metricknn.learning.supervision import Supervision
from metricknn.learning.training_set import Solution, TrainingSet
from metricknn.learning.validation import Validation, sample_size
from metricknn.scoring.roc import Roc, auc, rates
from metricknn.transforms import Projection, Transform
from metricknn.transforms.linear import Linear
from metricknn.transforms.network import Network
from metricknn.transforms.scaling import UnitRows


class Trial(NamedTuple):
    """The solution from some ``data``, and the scores of the ``held`` rows under the plain metric and under it."""

    data: TrainingSet
    solution: Solution
    held: np.ndarray
    plain: np.ndarray
    learned: np.ndarray

    @property
    def owes_all_to_start(self) -> bool:
        """Whether the held-out rows do clearly better before any learning, and no better after it."""
        clearly_better = self.data.validation.clearly_better
        start = self.data.scores(self.solution.start or Solution(np.eye(self.data.width)))
        is_clear = clearly_better(start, self.plain) and not clearly_better(self.learned, start)
        return is_clear or self.learned.mean() <= start.mean()


@dataclass(frozen=True, eq=False)
class Run:
    """Runs one learner on checked rows, and judges what it finds.

    Attributes:
        whole: The training set of all the rows, with none held out.
        start: What made its rows of the features.
        survey: It scores a sample of all the rows.
        solve: The learner.
        judge: It holds out a ``share`` of the rows, which the ``seed`` draws.
        keeps_dim: Whether the caller chose the embedding's width, so that even the plain metric must have it.
    """

    whole: TrainingSet
    start: Start
    survey: Validation
    solve: Callable[[TrainingSet], Solution]
    judge: Supervision
    share: float
    seed: int
    keeps_dim: bool

    def projection(self) -> Projection:
        """What is learned, as a map of the features. Its last note is the verdict."""
        trial = self._trial(self.judge)
        solution = trial.solution
        steps = self._learned(solution)
        scored = self.survey
        verdict = "No rows were held out, so only test rows can show whether learning helped."
        if trial.data.validates:
            scored = trial.data.validation
            verdict, undone = self._verdict(trial)
            if undone or self._loses_to_plain(trial):
                steps = self._unlearned()
                verdict += " So it was undone, and the metric is the plain one."
        threshold = area = None
        notes = list(solution.notes)
        if scored.roc:
            source = "held-out pairs" if trial.data.validates else "the pairs learned from, which flatter it"
            threshold, area, note = _threshold(scored.roc(self._embedded(steps, scored)), scored.near_misses, source)
            notes.append(note)
        before = self.start.before
        return Projection(
            Schema(len(self.start.mean)),
            before + steps,
            learned=range(len(before), len(before + steps)),
            history=solution.history,
            notes=(*notes, verdict),
            held_out=trial.held,
            threshold=threshold,
            auc=area,
            parameters=solution.parameters,
        )

    def _trial(self, judge: Supervision) -> Trial:
        """Hold rows out and solve. None are held out if that would leave nothing to learn."""
        data = self.whole
        nothing = np.arange(0)
        kept, held = judge.hold_out(self.share, self.seed) if self.share else (nothing, nothing)
        teacher = data.supervision.select(kept)
        notes: tuple[str, ...] = ()
        if len(held) and teacher.usable:
            notes = data.supervision.split_notes(kept, held)
            validation = judge.validation(held, sample_size(len(self.start.mean)), data.engine, data.rng)
            sample = read_float32(self.start.rows(validation.rows))
            data = replace(data, rows=self.start.rows(kept), supervision=teacher, validation=validation, sample=sample)
        else:
            held = nothing
        data.progress("preparing", 1, 1)
        solution = self.solve(data)
        plain = data.validation.measure(read_float32(self.start.plain.rows(data.validation.rows)))
        return Trial(data, replace(solution, notes=notes + solution.notes), held, plain, data.scores(solution))

    def _verdict(self, trial: Trial) -> tuple[str, bool]:
        """The verdict as a sentence, and whether the learning must be undone.

        While the judge leaves the answer open, the learning is repeated with other rows held out.
        """
        judge = self.judge
        turns = [trial.data.validation]
        plain, learned = trial.plain, trial.learned
        verdict = judge.verdict(turns, plain, learned)
        while verdict.is_open:
            judge = replace(judge, turn=judge.turn + 1)
            again = self._trial(judge)
            if again.data.validates:
                turns.append(again.data.validation)
                plain = np.r_[plain, again.plain]
                learned = np.r_[learned, again.learned]
            verdict = judge.verdict(turns, plain, learned)
        if not verdict.helped:
            finding = "Learning did not help" + " beyond noise" * bool(learned.mean() > plain.mean())
        elif trial.owes_all_to_start:
            finding = "Only the start helped, which centres and scales the rows, and learning added nothing clear"
        else:
            finding = "Learning helped in validation"
        change = f"went from {plain.mean():.1%} to {learned.mean():.1%}"
        return f"{finding}: {turns[0].title} {verdict.sample} {change}.", verdict.undone

    def _loses_to_plain(self, trial: Trial) -> bool:
        """Whether held-out rows that chose among the steps of a training would rather have none of them."""
        data, solution, _, plain, learned = trial
        if solution.start is None or learned.mean() >= plain.mean():
            return False
        rival = data.validation.measure(self._embedded(self._unlearned(), data.validation))
        if np.array_equal(solution.start.matrix, solution.matrix):
            return rival.mean() > learned.mean()
        return data.prefers(rival, learned)

    def _learned(self, solution: Solution) -> tuple[Transform, ...]:
        """The steps that do to normalised features what the solution does to the start's rows."""
        start = self.start
        step: Transform
        if solution.layers:
            first, *others = solution.layers
            step = Network(start.mean, start.folded(solution.matrix), (start.folded(first), *others), solution.biases)
        else:
            # Under the paper's recipe a scale was only the temperature's unit: the paper starts from the identity.
            start = start.unscaled if self.whole.schedule.paper else start
            step = Linear(start.folded(solution.matrix), start.mean)
        return (step, UnitRows()) if self.whole.cosine else (step,)

    def _unlearned(self) -> tuple[Transform, ...]:
        """The steps of the plain metric: centring, and principal axes if the caller asked for fewer features."""
        start = self.start.plain
        width = len(start.mean)
        if self.keeps_dim and self.whole.dim < width:
            width = self.whole.dim
            start = start.reduced(self.survey.rows, width)
        else:
            start = start.unscaled
        return (Linear(start.folded(np.eye(width)), start.mean),)

    def _embedded(self, steps: tuple[Transform, ...], validation: Validation) -> np.ndarray:
        return read(through(self.start.before + steps, Selected(self.start.features, validation.rows)))


def _threshold(roc: Roc, near_misses: bool, source: str) -> tuple[float, float, str]:
    """The distance under which rows are alike, that test's AUC, and a note on the pairs from this ``source``.

    It has the best Matthews correlation, which suits any share of alike pairs, and needs only some to be known.
    """
    tar, far = rates(roc.alike), rates(roc.unlike)
    # A row has more near misses in a whole set than in a sample of it, so there they count twice.
    accepted = rates(roc.alike + (1 + near_misses) * roc.unlike)
    best = np.argmax(((tar - far) / np.sqrt(accepted * (1 - accepted) + 1e-100))[1:-1]) + 1
    threshold = max(float(roc.thresholds[:-1][best : best + 2].mean()), 0.0)
    area = float(auc(roc.alike, roc.unlike.clip(max=roc.alike[-1]) if near_misses else roc.unlike))
    against = "near misses, the nearest pairs not known to be alike," if near_misses else "unlike pairs"
    note = (
        f"Rows within {threshold:.4g} count as alike. On {source}, that accepts {tar[best]:.1%} of the alike pairs "
        f"and {100 * far[best]:.2g}% of the others. The AUC against {against} is {area:.3f}."
    )
    return threshold, area, note
