"""One run of a learner: hold rows out, solve, and say whether it helped."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from metricknn.data.rows import Rows, Selected, read
from metricknn.learning.schedule import Schedule
from metricknn.learning.shape import Shape
from metricknn.learning.start import folded, plain_start, read_float32, reduced, unscaled
from metricknn.learning.supervision import Supervision
from metricknn.learning.training_set import Solution, TrainingSet
from metricknn.learning.validation import Trial, Validation, sample_size
from metricknn.progress import Progress
from metricknn.scoring.roc import auc, rates
from metricknn.search import Engine
from metricknn.transforms import Projection, Transform
from metricknn.transforms.network import Network
from metricknn.transforms.scaling import UnitRows


@dataclass(frozen=True, eq=False)
class Attempt:
    """The solution from some ``data``, and the ``trial`` of the ``held`` rows; None without any."""

    data: TrainingSet
    solution: Solution
    held: np.ndarray
    trial: Trial | None

    @property
    def owes_all_to_start(self) -> bool:
        """Whether the held-out rows do clearly better before any learning, and no better after it."""
        assert self.trial is not None
        validation, plain, learned = self.trial
        start = self.data.scores(self.solution.start or Solution(np.eye(self.data.rows.shape[1])))
        clear = validation.clearly_better(start, plain) and not validation.clearly_better(learned, start)
        return clear or learned.mean() <= start.mean()


@dataclass(frozen=True, eq=False)
class Run:
    """Runs one learner on checked rows, and judges what it finds.

    Attributes:
        features: The rows, as dense numbers.
        start: The chain on whose output the learner works.
        survey: It scores a sample of all the rows, held out or not.
        solve: The learner.
        shape: The widths of what is learned.
        cosine: Whether the embeddings are made unit rows.
        parameters: The first values of the loss's own trained parameters.
        rng: The source of every random choice but the split.
    """

    features: Rows
    start: Projection
    survey: Validation
    solve: Callable[[TrainingSet], Solution]
    shape: Shape
    cosine: bool
    parameters: dict[str, np.ndarray]
    schedule: Schedule
    engine: Engine
    rng: np.random.Generator
    progress: Progress

    def projection(self, supervision: Supervision, share: float, seed: int) -> Projection:
        """What is learned with this share of the rows held out."""
        attempt = self._attempt(supervision, share, seed)
        projection = self._as_projection(attempt.solution)
        verdict = "No rows were held out, so only test rows can show whether learning helped."
        if trial := attempt.trial:
            found = supervision.verdict(trial, lambda other: self._attempt(other, share, seed).trial)
            if not found.helped:
                verdict = "Learning did not help" + " beyond noise" * bool(found.after > found.before)
            elif attempt.owes_all_to_start:
                verdict = "Only the start helped, which centres and scales the rows, and learning added nothing clear"
            else:
                verdict = "Learning helped in validation"
            verdict += f": {found.subject} went from {found.before:.1%} to {found.after:.1%}."
            if found.undone or self._loses_to_plain(attempt, trial):
                projection = self._unlearned()
                verdict += " So it was undone, and the metric is the plain one."
        projection = self._with_threshold(projection, trial.validation if trial else self.survey)
        solution = attempt.solution
        notes = (*solution.notes, *projection.notes, verdict)
        return replace(
            projection, history=solution.history, notes=notes, held_out=attempt.held, parameters=solution.parameters
        )

    def _attempt(self, supervision: Supervision, share: float, seed: int) -> Attempt:
        kept, held = supervision.hold_out(share, seed)
        size = sample_size(self.features.shape[1])
        validation = supervision.validation(held, size, self.engine, self.rng) if len(held) else None
        sample = Selected(self.features, validation.rows if validation else held)
        data = TrainingSet(
            rows=self.start.view(Selected(self.features, kept)),
            supervision=supervision.select(kept),
            validation=validation,
            sample=read_float32(self.start.view(sample)),
            overview=self.start.view(Selected(self.features, self.survey.rows)),
            dim=self.shape.dim,
            hidden=self.shape.hidden,
            cosine=self.cosine,
            parameters=self.parameters,
            schedule=self.schedule,
            engine=self.engine,
            rng=self.rng,
            progress=self.progress,
        )
        self.progress("preparing", 1, 1)
        solution = self.solve(data)
        solution = replace(solution, notes=(*supervision.split_notes(kept, held), *solution.notes))
        if validation is None:
            return Attempt(data, solution, held, None)
        plain = validation.measure(read_float32(plain_start(self.start).view(sample)))
        return Attempt(data, solution, held, Trial(validation, plain, data.scores(solution)))

    def _loses_to_plain(self, attempt: Attempt, trial: Trial) -> bool:
        """Whether held-out rows that chose among the steps of a training would rather have none of them."""
        validation, plain, learned = trial
        start = attempt.solution.start
        if start is None or learned.mean() >= plain.mean():
            return False
        rival = validation.measure(self._embedded(self._unlearned(), validation))
        if np.array_equal(start.matrix, attempt.solution.matrix):
            return bool(rival.mean() > learned.mean())
        return attempt.data.prefers(rival, learned)

    def _embedded(self, projection: Projection, validation: Validation) -> np.ndarray:
        return read(projection.view(Selected(self.features, validation.rows)))

    def _as_projection(self, solution: Solution) -> Projection:
        # Under the paper's recipe a scale was only the temperature's unit: the paper starts from the identity.
        start = unscaled(self.start) if self.schedule.paper and not solution.layers else self.start
        linear = folded(start, solution.matrix)
        step: Transform = linear
        if solution.layers:
            layers = (folded(start, solution.layers[0]).matrix, *solution.layers[1:])
            step = Network(np.asarray(linear.mean), linear.matrix, layers, solution.biases)
        return self._ending_in(step, *([UnitRows()] if self.cosine else []))

    def _unlearned(self) -> Projection:
        """The normalisation alone, and principal axes if the caller asked for fewer features."""
        width = self.features.shape[1]
        start = unscaled(plain_start(self.start))
        if self.shape.asked and self.shape.dim < width:
            start = reduced(plain_start(self.start), Selected(self.features, self.survey.rows), self.shape.dim)
        return self._ending_in(folded(start, np.eye(start.dim)))

    def _ending_in(self, *learned: Transform) -> Projection:
        """The start's normalisation, and then these steps."""
        at = self.start.learned.start
        return Projection(self.start.schema, self.start.steps[:at] + learned, learned=range(at, at + len(learned)))

    def _with_threshold(self, projection: Projection, scored: Validation) -> Projection:
        """The projection with the distance under which rows are alike, if it is judged by pairs.

        That has the best Matthews correlation, which suits any share of alike pairs, and needs only some to be known.
        """
        if scored.roc is None:
            return projection
        roc = scored.roc(self._embedded(projection, scored))
        tar, far = rates(roc.alike), rates(roc.unlike)
        # A row has more near misses in a whole set than in a sample of it, so there they count twice.
        accepted = rates(roc.alike + (1 + scored.near_misses) * roc.unlike)
        best = np.argmax(((tar - far) / np.sqrt(accepted * (1 - accepted) + 1e-100))[1:-1]) + 1
        threshold = max(float(roc.thresholds[best : min(best + 2, len(far) - 1)].mean()), 0.0)
        rivals = roc.unlike.clip(max=roc.alike[-1]) if scored.near_misses else roc.unlike
        area = float(auc(roc.alike, rivals))
        source = "the pairs learned from, which flatter it" if scored is self.survey else "held-out pairs"
        against = "near misses, the nearest pairs not known to be alike," if scored.near_misses else "unlike pairs"
        note = (
            f"Rows within {threshold:.4g} count as alike. On {source}, that accepts {tar[best]:.1%} of the alike pairs "
            f"and {100 * far[best]:.2g}% of the others. The AUC against {against} is {area:.3f}."
        )
        return replace(projection, threshold=threshold, auc=area, notes=(note,))
