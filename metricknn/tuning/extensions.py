"""Candidates with more references than the labelled rows: rows that labels spread to, and the classes' names."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from metricknn.data.data import Data
from metricknn.data.rows import Rows
from metricknn.data.split import Fold, Split
from metricknn.data.unlabelled import new_rows, without_labels
from metricknn.evaluation.stages import Evaluator
from metricknn.labelling.extra_rows import ExtraRows, class_names
from metricknn.labelling.graph import LINKS, links_of, usual_space
from metricknn.model import Calibration
from metricknn.progress import Progress
from metricknn.scoring import Search, Space
from metricknn.scoring.probabilities import Evidence
from metricknn.search import Index, Metric
from metricknn.transforms import Projection, Transform
from metricknn.transforms.chain import Lesson
from metricknn.tuning.candidates import Candidate
from metricknn.tuning.choice import Record
from metricknn.tuning.fold_calibration import from_folds
from metricknn.tuning.folds import Folds
from metricknn.tuning.race import Race, Standing
from metricknn.tuning.trial import until
from metricknn.tuning.votes import with_ridge

_MOST_UNLABELLED = 50_000
_NAMES = "class names"
_TYPICAL_ROWS = 2000
_CHOSEN_ROWS = (
    "If select chose the labelled rows, they are no random sample: those of the first round are easier than average, "
    "and later ones harder. Their validation score is then no test score, and the model's confidence may be off; "
    "label some random rows to test on."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class ExtendedFolds(Folds):
    """The same folds, whose judges also meet the ``extra`` rows.

    Attributes:
        projection: Fitted once on all the rows, without their labels; ``rows`` are they under it.
        links: The graph of those rows, if labels are to spread.
    """

    extra: ExtraRows
    projection: Projection
    rows: Rows
    links: csr_array | None

    @cached_property
    def data(self) -> Data:
        """The references of the model: every row that gets a label once none is held out."""
        data, numbers = self._taught(np.arange(len(self.fitter.data)), np.arange(0))
        return data.select(numbers)

    def fit(self, transforms: tuple[Transform, ...], fold: int | None, progress: Progress) -> tuple[Projection, Rows]:
        """The references' labels were made from each other's, so the projection says that none may judge it."""
        taught = self.extra.data.signatures
        lesson = Lesson(len(self.projection.steps), taught, taught[:0])
        return replace(self.projection, lessons=(lesson,)), self.rows

    def search(self, rows: Rows, metric: Metric, fold: int) -> Search:
        teach, judge, _, _ = self.split.folds[fold]
        data, meet = self._taught(teach, judge)
        space = Space(data, rows, metric, self.fitter.engine)
        return space.of_fold(Fold(teach, judge, meet), self.split.units.sampled)

    def calibration(self, records: list[Record], standing: Standing) -> Calibration:
        """That of the folds. Familiarity is measured on unlabelled rows, as chosen rows lie where rows are densest."""
        data = self.data
        metric = standing.candidate.pipeline.metric
        calibration = from_folds(records, [1.0] * len(records), standing.choice, data.task)
        source = f"{standing.rows:,} labelled references, each without the labels of its fold"
        calibration = replace(calibration, source=source)
        first = len(self.fitter.data) + len(self.extra.names)
        if len(data) - first < len(calibration.novelty):
            return calibration
        judge = np.sort(np.random.default_rng(0).permutation(np.arange(first, len(data)))[:_TYPICAL_ROWS])
        space = Space(data, self.projection.view(data.rows), metric, self.fitter.engine)
        search = space.of_fold(Fold.among_all(data.units().codes)._replace(judge=judge))
        found = search.nearest(min(calibration.depth, search.most_neighbors))
        return calibration.with_novelty_of(Evidence.of(found, data.task.targets, search.truth.targets))

    def _taught(self, teach: np.ndarray, judge: np.ndarray) -> tuple[Data, np.ndarray]:
        return self.extra.taught(teach, judge, self.links, self.fitter.engine.memory)


@dataclass(frozen=True, eq=False)
class Extensions:
    """What `tune` may add to the labelled rows.

    Attributes:
        unlabelled: Distinct rows that are neither training rows nor test rows, nor of a test row's group.
        usual: The space to try them in, unless the user has said which spaces to try.
        with_names: Whether the classes' names may be tried.
        notes: Sentences for the user, to which it adds.
    """

    unlabelled: Data | None = None
    usual: tuple[Candidate, ...] = ()
    with_names: bool = False
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, evaluator: Evaluator, split: Split, given: list[Any], *, any_space: bool, retrieval: bool
    ) -> "Extensions":
        """From each of the ``given`` sets of rows without labels. ``any_space`` says that the user has named none."""
        training = evaluator.training
        test = evaluator.test
        goal = evaluator.goal
        obstacles = {
            "only classes can spread": training.task.name != "classification",
            "later rows would teach earlier ones": training.moments is not None,
            'they cannot serve `validate="classes"`': split.by_class,
            "test rows share groups with training rows": test and test.shares_groups_with(training),
            "scores of retrieval or pairs would take guessed labels for true ones": retrieval or goal.by_k is not goal,
        }
        obstacle = next((text for text, applies in obstacles.items() if applies), None)
        parts = [part for part in given if part is not None]
        if not parts:
            return cls(with_names=any_space and not obstacle)
        if obstacle:
            raise ValueError(f"the rows without labels cannot be used: {obstacle}; leave them out")
        unlabelled = without_labels(training, parts)
        numbers = new_rows(unlabelled, training, test)
        if test and test.groups and unlabelled.groups:
            codes = test.groups.compacted().codes_of(unlabelled.groups)
            numbers = numbers[codes[numbers] >= len(np.unique(test.groups.codes))]
        notes = [f"Of {len(unlabelled):,} rows without labels, {len(numbers):,} are distinct and new.", _CHOSEN_ROWS]
        if len(numbers) > _MOST_UNLABELLED:
            numbers = np.sort(np.random.default_rng(evaluator.seed).permutation(numbers)[:_MOST_UNLABELLED])
            notes.append(f"Labels were spread over a sample of {_MOST_UNLABELLED:,} of them.")
        usual = (Candidate(usual_space(training)),) if any_space else ()
        return cls(unlabelled.select(numbers) if len(numbers) else None, usual, any_space, notes)

    def enter(self, race: Race, *, ridge: bool) -> None:
        """Race each extension in the usual space or, if that has fallen behind, in the best of the fixed ones."""
        folds = race.folds
        names = self._names(folds.data) if self.with_names else None
        if not (names or self.unlabelled):
            return
        running = [entry.candidate for entry in race.entries.values() if not entry.stopped]
        fixed = [one for one in running if not any(step.method or step.lessons for step in one.pipeline.transforms)]
        pipeline = race.best([one for one in self.usual if one in fixed] or fixed).pipeline
        extra = ExtraRows.of(folds.data, names, self.unlabelled)
        progress = until(race.deadline, race.progress, "linking rows")
        fitter = replace(folds.fitter, data=replace(extra.data, labels=None))
        try:
            projection, rows = fitter.fit(pipeline.transforms)
            rows = folds.loaded(rows)
            links = _links(Index(rows, pipeline.metric, fitter.engine), progress) if self.unlabelled else None
        except ValueError as error:
            self.notes.append(f"Only the labelled rows were tried, since under {pipeline.name}, {error}.")
            return

        def extended(extra: ExtraRows, links: csr_array | None) -> Folds:
            return ExtendedFolds(folds.fitter, folds.split, extra=extra, projection=projection, rows=rows, links=links)

        kinds = {}
        if names:
            kinds[_NAMES] = extended(extra, None)
        if self.unlabelled:
            kinds["spread labels"] = extended(replace(extra, names=np.arange(0)), links)
        if names and self.unlabelled:
            kinds["spread labels and class names"] = extended(extra, links)
        race.folds = replace(folds, extensions=kinds)
        rules = race.rules
        named = [Candidate(pipeline), *(with_ridge(Candidate(pipeline), rules.votes, rules.k_max) if ridge else ())]
        # A held-out label leaves a hole, so validation would choose more neighbours than new rows need.
        spread = [Candidate(replace(pipeline, k=pipeline.k or min(LINKS, rules.k_max)))]
        candidates = [replace(one, extension=kind) for kind in kinds for one in (named if kind == _NAMES else spread)]
        race.run(candidates, "extra rows")

    def _names(self, training: Data) -> Data | None:
        try:
            return class_names(training)
        except (ImportError, ValueError) as error:  # rows that were embedded elsewhere need no encoder here
            self.notes.append(f"The classes' names were not tried as rows: {error}.")
            return None


def _links(index: Index, progress: Progress) -> csr_array:
    k = min(LINKS, index.references.shape[0] - 1)
    return links_of(index.nearest(k=k, exact_ranks=k, progress=progress).indices)
