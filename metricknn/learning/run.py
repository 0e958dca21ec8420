"""One run of a learner: hold rows out, solve, and say whether it helped."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from metricknn.data.rows import Rows, Selected, read
from metricknn.learning.schedule import Schedule
from metricknn.learning.shape import Shape
from metricknn.learning.start import folded, plain_start, read_float32, reduced, unscaled
from metricknn.learning.supervision import Supervision, UnseenClasses
from metricknn.learning.training_set import Solution, TrainingSet
from metricknn.learning.validation import Validation, pair_threshold, sample_size
from metricknn.progress import Progress
from metricknn.search import Engine
from metricknn.transforms import Projection, Transform
from metricknn.transforms.network import Network
from metricknn.transforms.scaling import UnitRows

_MOST_TURNS = 3


@dataclass(frozen=True, eq=False)
class Attempt:
    """A solution, and the ``held`` rows' scores under it and under the normalisation alone. All is NaN without any."""

    solution: Solution
    held: np.ndarray
    validation: Validation | None
    learned: np.ndarray
    plain: np.ndarray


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
        rng: The source of every random choice but the split.
    """

    features: Rows
    start: Projection
    survey: Validation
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
        projection = self._with_threshold(projection, attempt.validation or self.survey)
        return replace(projection, notes=(*projection.notes, verdict), held_out=attempt.held)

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
        plain = validation.measure(read_float32(plain_start(self.start).view(sample)))
        return Attempt(solution, held, validation, learned, plain)

    def _verdict_on_classes(
        self, attempt: Attempt, supervision: UnseenClasses, share: float, seed: int
    ) -> tuple[bool, str]:
        """Whether learning clearly helps classes that it has not seen.

        A class's rows gain or lose together, so the classes are the sample. While they leave the answer open, the
        learning is repeated with other classes held out.
        """
        first = attempt.validation
        assert first is not None
        by_class: dict[int, tuple[float, float]] = {}
        by_row = []
        for turn in range(1, _MOST_TURNS + 1):
            if attempt.validation is not None:
                by_row.append((attempt.plain, attempt.learned))
                codes = supervision.codes[attempt.validation.rows]
                for code in set(codes.tolist()) - set(by_class):
                    by_class[code] = attempt.plain[codes == code].mean(), attempt.learned[codes == code].mean()
            before, after = np.transpose(list(by_class.values()))
            pooled = replace(first, units=None)
            # A turn's classes are scored against each other, so two of them are one observation.
            helped = pooled.compare(before, after).with_size(len(by_class) - turn).leads(1.96)
            # Each turn's rows chose its step or setting, which gives all turns a like gain even from noise.
            helped &= pooled.compare(*np.concatenate(by_row, axis=1)).leads(3)
            all_tried = len(by_class) >= len(supervision.testable)
            if helped or after.mean() <= before.mean() or all_tried or turn == _MOST_TURNS:
                break
            attempt = self._attempt(replace(supervision, turn=turn), share, seed)

        measure = f"{first.score.title} among {len(before):,} held-out classes"
        change = f"{measure} went from {before.mean():.1%} to {after.mean():.1%}"
        if helped:
            return True, f"Learning helped in validation: {change}."
        beyond = " beyond noise" if after.mean() > before.mean() else ""
        return False, f"Learning did not help{beyond}: {change}. So it was undone, and the metric is the plain one."

    def _as_projection(self, solution: Solution) -> Projection:
        # Under the paper's recipe a scale was only the temperature's unit: the paper starts from the identity.
        start = unscaled(self.start) if self.schedule.paper and not solution.layers else self.start
        linear = folded(start, solution.matrix)
        step: Transform = linear
        if solution.layers:
            layers = (folded(start, solution.layers[0]).matrix, *solution.layers[1:])
            step = Network(np.asarray(linear.mean), linear.matrix, layers, solution.biases)
        projection = self._ending_in(step, *([UnitRows()] if self.cosine else []))
        return replace(projection, history=solution.history, notes=solution.notes)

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
        """The projection with the distance under which rows are alike, if it is judged by pairs."""
        if scored.pairs is None:
            return projection
        embeddings = read(projection.view(Selected(self.features, scored.rows)))
        threshold = pair_threshold(scored.pairs, embeddings)
        auc = float(scored.measure(embeddings).mean())
        source = "the pairs learned from, which flatter it" if scored is self.survey else "held-out pairs"
        against = "random" if scored.pairs.drawn else "unlike"
        note = f"Rows nearer than {threshold:.4g} count as alike. The AUC against {against} pairs is {auc:.3f}"
        return replace(projection, threshold=threshold, auc=auc, notes=(*projection.notes, f"{note}, on {source}."))


def _verdict(validation: Validation, plain: np.ndarray, learned: np.ndarray) -> str:
    """Whether the held-out rows do better than under the same normalisation alone."""
    change = (
        f"{validation.score.title} on {len(plain):,} held-out {validation.noun}{'s' * (len(plain) > 1)} "
        f"went from {plain.mean():.1%} to {learned.mean():.1%}"
    )
    # These rows chose the best of several steps or settings, so two standard errors would be too easily met.
    if validation.compare(plain, learned).leads(2.5):
        return f"Learning helped in validation: {change}."
    if learned.mean() > plain.mean():
        return f"Learning did not help beyond noise: {change}."
    return f"Learning did not help: {change}."
