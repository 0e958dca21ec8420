"""One run of a learner: hold rows out, solve, and say whether it helped."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from metricknn.data.memory import require_room_for_jax
from metricknn.data.rows import read
from metricknn.data.schema import Schema
from metricknn.learning.methods import Method
from metricknn.learning.start import read_float32
from metricknn.learning.supervision import Supervision
from metricknn.learning.training_set import Solution, TrainingSet
from metricknn.learning.validation import sample_size
from metricknn.scoring.roc import Roc, auc, rates
from metricknn.transforms import Projection, Transform
from metricknn.transforms.linear import Linear
from metricknn.transforms.network import Network
from metricknn.transforms.scaling import UnitRows


class WorseThanPlain(UserWarning):
    """What was learned is kept, although held-out rows do clearly better without it."""


class Run(NamedTuple):
    """Runs one learner on checked rows, and judges what it finds.

    Attributes:
        whole: The training set of all the rows, with none held out.
        judge: It holds out a ``share`` of the rows, which the ``seed`` draws.
        keeps_dim: Whether the caller chose the embedding's width, so that even the plain metric must have it.
    """

    method: Method
    whole: TrainingSet
    judge: Supervision
    share: float
    seed: int
    keeps_dim: bool

    def projection(self) -> Projection:
        """What is learned, as a map of the features. Its last note is the verdict."""
        data, notes = self._hold_out(self.judge)
        solution = self._solve(data)
        notes += solution.notes
        steps = self._learned(solution)
        verdict = "No rows were held out, so only test rows can show whether learning helped."
        if data.validates:
            verdict, undone = self._verdict(data, solution)
            if undone:
                steps = self._unlearned()
                verdict += " So it was undone, and the metric is the plain one."
        threshold = area = None
        if data.validation.roc:
            roc = data.validation.roc(read(data.start.view(data.validation.rows, *steps)))
            source = "held-out pairs" if data.validates else "the pairs learned from, which flatter it"
            threshold, area, note = _threshold(roc, data.validation.near_misses, source)
            notes += (note,)
        before = data.start.before
        return Projection(
            Schema(len(data.start.mean)),
            before + steps,
            learned=range(len(before), len(before + steps)),
            history=solution.history,
            notes=(*notes, verdict),
            held_out=data.held,
            threshold=threshold,
            auc=area,
            parameters={name: solution.parameters[name] for name in self.method.parameters},
        )

    def _hold_out(self, judge: Supervision) -> tuple[TrainingSet, tuple[str, ...]]:
        """The training set with rows held out, unless that would leave nothing to learn; and notes on the split."""
        whole = self.whole
        if self.share:
            kept, held = judge.hold_out(self.share, self.seed)
            teacher = whole.supervision.select(kept)
            if len(held) and teacher.usable:
                validation = judge.validation(held, sample_size(len(whole.start.mean)), whole.engine, whole.rng)
                data = replace(
                    whole, rows=whole.start.rows(kept), supervision=teacher, held=held, validation=validation
                )
                return data, whole.supervision.split_notes(kept, held)
        return whole, ()

    def _solve(self, data: TrainingSet) -> Solution:
        data.progress("preparing", 1, 1)
        if self.method.solver:
            return self.method.solver(data, **self.method.given)
        require_room_for_jax()
        from metricknn.learning.training import train

        return train(data, self.method)

    def _verdict(self, data: TrainingSet, solution: Solution) -> tuple[str, bool]:
        """The verdict as a sentence, and whether the learning must be undone.

        While the judge leaves the answer open, the learning is repeated with other rows held out.
        """
        judge = self.judge
        turns = [data.validation]
        first = scores = _before_and_after(data, solution)
        verdict = judge.verdict(turns, *scores)
        while verdict.is_open:
            judge = replace(judge, turn=judge.turn + 1)
            again, _ = self._hold_out(judge)
            if again.validates:
                turns.append(again.validation)
                scores = np.c_[scores, _before_and_after(again, self._solve(again))]
            verdict = judge.verdict(turns, *scores)
        before, after = scores.mean(axis=1)
        if not verdict.helped:
            finding = "Learning did not help" + " beyond noise" * bool(after > before)
        elif _owes_all_to_start(data, solution, *first):
            finding = "Only the start helped, which centres and scales the rows, and learning added nothing clear"
        else:
            finding = "Learning helped in validation"
        sentence = f"{finding}: {data.validation.title} {verdict.sample} went from {before:.1%} to {after:.1%}."
        return sentence, verdict.undone or self._loses_to_plain(data, solution, *first)

    def _loses_to_plain(self, data: TrainingSet, solution: Solution, plain: np.ndarray, learned: np.ndarray) -> bool:
        """Whether held-out rows that chose among the steps of a training would rather have none of them.

        Where they chose no step, the result is the method's own, and a clear loss gets a warning.
        """
        if learned.mean() >= plain.mean():
            return False
        rival = data.validation.measure(read(data.start.view(data.validation.rows, *self._unlearned())))
        if solution.start is None:
            if data.validation.clearly_better(rival, learned):
                message = (
                    f"on held-out rows, {self.method.name} does clearly worse than the plain metric "
                    f"({learned.mean():.1%} against {rival.mean():.1%}); do without it, or let tune choose a learner"
                )
                warnings.warn(message, WorseThanPlain, stacklevel=5)
            return False
        if np.array_equal(solution.start.matrix, solution.matrix):
            return rival.mean() > learned.mean()
        return data.prefers(rival, learned)

    def _learned(self, solution: Solution) -> tuple[Transform, ...]:
        """The steps that do to normalised features what the solution does to the start's rows."""
        start = self.whole.start
        step: Transform
        if solution.layers:
            first, *others = solution.layers
            step = Network(start.mean, start.folded(solution.matrix), (start.folded(first), *others), solution.biases)
        else:
            # Under the paper's recipe a scale was only the temperature's unit: the paper starts from the identity.
            start = start.unscaled() if self.whole.schedule.paper else start
            step = Linear(start.folded(solution.matrix), start.mean)
        return (step, UnitRows()) if self.whole.cosine else (step,)

    def _unlearned(self) -> tuple[Transform, ...]:
        """The steps of the plain metric: centring, and principal axes if the caller asked for fewer features."""
        start = self.whole.start
        dim = self.whole.dim
        width = len(start.mean)
        is_narrow = self.keeps_dim and dim < width
        return (Linear(start.plain().reduced(dim).folded(np.eye(dim)) if is_narrow else np.eye(width), start.mean),)


def _before_and_after(data: TrainingSet, solution: Solution) -> np.ndarray:
    """The held-out rows' scores under the plain metric and under the solution, shaped (2, scores)."""
    plain = read_float32(data.start.plain().rows(data.validation.rows))
    return np.array([data.validation.measure(plain), data.scores(solution)])


def _owes_all_to_start(data: TrainingSet, solution: Solution, plain: np.ndarray, learned: np.ndarray) -> bool:
    """Whether the held-out rows do clearly better before any learning, and no better after it."""
    clearly_better = data.validation.clearly_better
    start = data.scores(solution.start or Solution(np.eye(data.width)))
    return learned.mean() <= start.mean() or (clearly_better(start, plain) and not clearly_better(learned, start))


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
