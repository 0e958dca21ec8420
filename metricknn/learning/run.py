"""One run of a learner: hold rows out, solve, and say whether it helped."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from metricknn.data.rows import Rows, Selected, read
from metricknn.learning.input_space import InputSpace
from metricknn.learning.schedule import Schedule
from metricknn.learning.shape import Shape
from metricknn.learning.supervision import Supervision, UnseenClasses
from metricknn.learning.training_set import Solution, TrainingSet
from metricknn.learning.validation import Criterion, PairAuc, clearly_better, sample_size
from metricknn.progress import Progress
from metricknn.search import Engine
from metricknn.transforms.network import Network
from metricknn.transforms.normalization import Normalization
from metricknn.transforms.projection import Projection
from metricknn.transforms.scaling import UnitRows

_MOST_TURNS = 3


@dataclass(frozen=True, eq=False)
class Attempt:
    """A solution, and the ``held`` rows' scores under it and under the normalisation alone. All is NaN without any."""

    solution: Solution
    held: np.ndarray
    validation: Criterion | None
    learned: np.ndarray
    plain: np.ndarray


@dataclass(frozen=True, eq=False)
class Run:
    """All that `learn` has settled. ``survey`` scores a sample of all rows, and ``solve`` is the learner."""

    features: Rows
    space: InputSpace
    survey: Criterion
    solve: Callable[[TrainingSet], Solution]
    shape: Shape
    cosine: bool
    schedule: Schedule
    engine: Engine
    rng: np.random.Generator
    progress: Progress

    def projection(self, supervision: Supervision, share: float, seed: int) -> Projection:
        """What is learned with this share of the rows held out."""
        attempt = self._attempt(supervision, share, seed)
        projection = self._as_projection(attempt.solution)
        if attempt.validation is None:
            verdict = "No rows were held out, so only test rows can show whether learning helped."
        elif isinstance(supervision, UnseenClasses):
            helped, verdict = self._verdict_on_classes(attempt, supervision, share, seed)
            if not helped:
                projection = replace(self._unlearned(), history=projection.history, notes=projection.notes)
        else:
            verdict = _verdict(attempt.validation, attempt.plain, attempt.learned)
        scored = attempt.validation or self.survey
        if isinstance(scored, PairAuc):
            projection = self._with_threshold(projection, scored, held_out=scored is not self.survey)
        return replace(projection, notes=(*projection.notes, verdict), held_out=attempt.held)

    def _attempt(self, supervision: Supervision, share: float, seed: int) -> Attempt:
        kept, held = supervision.split(share, seed)
        size = sample_size(self.features.shape[1])
        validation = supervision.validation(held, size, self.engine, self.rng) if len(held) else None
        sample = Selected(self.features, validation.rows if validation else held)
        data = TrainingSet(
            rows=self.space.view(Selected(self.features, kept)),
            supervision=supervision.select(kept),
            validation=validation,
            sample=self.space.read(sample),
            overview=self.space.view(Selected(self.features, self.survey.rows)),
            dim=self.shape.dim,
            hidden=self.shape.hidden,
            cosine=self.cosine,
            schedule=self.schedule,
            engine=self.engine,
            rng=self.rng,
            progress=self.progress,
        )
        self.progress("preparing", 1, 1)
        solution = self.solve(data)
        solution = replace(solution, notes=(*supervision.split_notes(kept, held), *solution.notes))
        learned = data.scores(solution)
        if validation is None:
            return Attempt(solution, held, None, learned, learned)
        plain = validation.scores(self.space.plain().read(sample))
        return Attempt(solution, held, validation, learned, plain)

    def _verdict_on_classes(
        self, attempt: Attempt, supervision: UnseenClasses, share: float, seed: int
    ) -> tuple[bool, str]:
        """Whether learning clearly helps classes that it has not seen.

        A class's rows gain or lose together, so the classes are the sample. While they leave the answer open, the
        learning is repeated with other classes held out.
        """
        plain: dict[int, float] = {}
        learned: dict[int, float] = {}
        row_gains = []
        for turn in range(1, _MOST_TURNS + 1):
            if attempt.validation is not None:
                measure = attempt.validation.measure
                row_gains.append(attempt.learned - attempt.plain)
                codes = supervision.codes[attempt.validation.rows]
                for code in set(codes.tolist()) - set(plain):
                    plain[code] = attempt.plain[codes == code].mean()
                    learned[code] = attempt.learned[codes == code].mean()
            before = np.array(list(plain.values()))
            after = np.array(list(learned.values()))
            # A turn's classes are scored against each other, so two of them are one observation.
            helped = _significant(after - before, observations=len(plain) - turn)
            # Each turn's rows chose its step or setting, which gives all turns a like gain even from noise.
            helped &= clearly_better(np.concatenate(row_gains), np.zeros(1), errors=3)
            all_tried = len(plain) >= len(supervision.testable)
            if helped or after.mean() <= before.mean() or all_tried or turn == _MOST_TURNS:
                break
            attempt = self._attempt(replace(supervision, turn=turn), share, seed)
        change = f"{measure} among {len(plain):,} held-out classes went from {before.mean():.1%} to {after.mean():.1%}"
        if helped:
            return True, f"Learning helped in validation: {change}."
        beyond = " beyond noise" if after.mean() > before.mean() else ""
        return False, f"Learning did not help{beyond}: {change}. So it was undone, and the metric is the plain one."

    def _as_projection(self, solution: Solution) -> Projection:
        # Under the paper's recipe a scale was only the temperature's unit: the paper starts from the identity.
        space = self.space.unscaled() if self.schedule.paper and not solution.layers else self.space
        matrix = space.fold(solution.matrix)
        unit_rows = (UnitRows(),) if self.cosine else ()
        start = Projection(self.features.shape[1], space.before, history=solution.history, notes=solution.notes)
        if not solution.layers:
            return replace(start, mean=space.mean, matrix=matrix, after=Normalization(unit_rows))
        layers = (space.fold(solution.layers[0]), *solution.layers[1:])
        return replace(start, after=Normalization((Network(space.mean, matrix, layers, solution.biases), *unit_rows)))

    def _unlearned(self) -> Projection:
        """The normalisation alone, and principal axes if the caller asked for fewer features."""
        width = self.features.shape[1]
        matrix = np.eye(width)
        if self.shape.asked and self.shape.dim < width:
            sample = Selected(self.features, self.survey.rows)
            plain = self.space.plain().reduced(sample, self.shape.dim)
            matrix = plain.fold(np.eye(self.shape.dim))
        return Projection(width, self.space.before, self.space.mean, matrix)

    def _with_threshold(self, projection: Projection, pairs: PairAuc, *, held_out: bool) -> Projection:
        embeddings = read(projection.view(Selected(self.features, pairs.rows)))
        threshold = pairs.threshold(embeddings)
        auc = float(pairs.scores(embeddings).mean())
        source = "held-out pairs" if held_out else "the pairs learned from, which flatter it"
        against = "random" if pairs.drawn else "unlike"
        note = f"Rows nearer than {threshold:.4g} count as alike. The AUC against {against} pairs is {auc:.3f}"
        return replace(projection, threshold=threshold, auc=auc, notes=(*projection.notes, f"{note}, on {source}."))


def _significant(gains: np.ndarray, observations: int) -> bool:
    """Whether the mean gain is above 0 by Student's test at 2.5%, if the gains count as only so many observations."""
    if observations < 2:
        return False
    error = gains.std() / np.sqrt(observations - 1)
    return bool(gains.mean() > stdtrit(observations - 1, 0.975) * error)


def _verdict(validation: Criterion, plain: np.ndarray, learned: np.ndarray) -> str:
    """Whether the held-out rows do better than under the same normalisation alone."""
    change = (
        f"{validation.measure} on {len(plain):,} held-out {validation.unit}{'s' * (len(plain) > 1)} "
        f"went from {plain.mean():.1%} to {learned.mean():.1%}"
    )
    # These rows chose the best of several steps or settings, so two standard errors would be too easily met.
    if clearly_better(learned, plain, errors=2.5):
        return f"Learning helped in validation: {change}."
    if learned.mean() > plain.mean():
        return f"Learning did not help beyond noise: {change}."
    return f"Learning did not help: {change}."
