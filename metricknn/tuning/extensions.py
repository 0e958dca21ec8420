"""Candidates with more references than the labelled rows: rows that labels spread to, and the classes' names."""

from dataclasses import dataclass, replace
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
from metricknn.scoring import Search, Space
from metricknn.scoring.probabilities import Evidence
from metricknn.search import Index, Metric
from metricknn.transforms.chain import Lesson
from metricknn.tuning.candidates import Candidate
from metricknn.tuning.fold_calibration import from_folds
from metricknn.tuning.folds import Folds
from metricknn.tuning.race import Entry, Race, best_of
from metricknn.tuning.trial import until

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
    """Folds whose judges also meet the ``extra`` rows. They share transforms that were fitted on all rows.

    Attributes:
        links: The graph of those rows, if labels are to spread.
    """

    extra: ExtraRows
    links: csr_array | None

    @cached_property
    def data(self) -> Data:
        """The references of the model: every row that gets a label once none is held out."""
        data, numbers = self._taught(np.arange(len(self.fitter.data)), np.arange(0))
        return data.select(numbers)

    def search(self, rows: Rows, metric: Metric, fold: int) -> Search:
        teach, judge, _, _ = self.split.folds[fold]
        data, meet = self._taught(teach, judge)
        space = Space(data, rows, metric, self.fitter.engine)
        return space.of_fold(Fold(teach, judge, meet), self.split.units.sampled)

    def calibration(self, entry: Entry, rows: Rows) -> Calibration:
        """That of the folds, where ``rows`` are the `data` under the entry's transforms.

        Familiarity is measured on unlabelled rows, as chosen rows lie where rows are densest.
        """
        data = self.data
        source = "labelled references, each without the labels of its fold"
        calibration = from_folds(entry.records, entry.choice, self, entry.records[0].unit, source)
        first = len(self.fitter.data) + len(self.extra.names)
        if len(data) - first < len(calibration.novelty):
            return calibration
        judge = np.sort(np.random.default_rng(0).permutation(np.arange(first, len(data)))[:_TYPICAL_ROWS])
        space = Space(data, rows, entry.candidate.pipeline.metric, self.fitter.engine)
        search = space.of_fold(Fold.among_all(data.units().codes)._replace(judge=judge))
        found = search.nearest(min(calibration.depth, search.most_neighbors))
        return calibration.with_novelty_of(Evidence.of(found, data.task.targets, search.truth.targets))

    def _taught(self, teach: np.ndarray, judge: np.ndarray) -> tuple[Data, np.ndarray]:
        return self.extra.taught(teach, judge, self.links, self.fitter.engine.memory)


class Extensions:
    """What `tune` may add to the labelled rows.

    Args:
        given: Sets of rows without labels; None stands for none.
        notes: Sentences for the user, to which it adds.
        any_space: Whether the user has left it open which normalisations and distances to try.

    Attributes:
        usual: The space to try the rows without labels in, if it was left open.
    """

    def __init__(
        self, evaluator: Evaluator, split: Split, given: list[Any], notes: list[str], *, any_space: bool
    ) -> None:
        training = evaluator.training
        test = evaluator.test
        goal = evaluator.goal
        obstacles = {
            "only classes can spread": training.task.name != "classification",
            "later rows would teach earlier ones": training.moments is not None,
            'they cannot serve `validate="classes"`': split.by_class,
            "test rows share groups with training rows": test and test.shares_groups_with(training),
            "scores of retrieval or pairs would take guessed labels for true ones": evaluator.retrieval
            or goal.by_k is not goal,
        }
        obstacle = next((text for text, applies in obstacles.items() if applies), None)
        parts = [part for part in given if part is not None]
        if parts and obstacle:
            raise ValueError(f"the rows without labels cannot be used: {obstacle}; leave them out")
        self.notes = notes
        self.usual = [Candidate(usual_space(training))] if parts and any_space else []
        self._with_names = any_space and not obstacle
        self._unlabelled = self._new_rows(without_labels(training, parts), evaluator) if parts else None

    def _new_rows(self, rows: Data, evaluator: Evaluator) -> Data | None:
        """The rows that are distinct, and neither training rows nor test rows, nor of a test row's group."""
        test = evaluator.test
        numbers = new_rows(rows, evaluator.training, test)
        if test and test.groups and rows.groups:
            codes = test.groups.compacted().aligned(rows.groups).codes
            numbers = numbers[codes[numbers] >= len(np.unique(test.groups.codes))]
        self.notes += [f"Of {len(rows):,} rows without labels, {len(numbers):,} are distinct and new.", _CHOSEN_ROWS]
        if len(numbers) > _MOST_UNLABELLED:
            numbers = np.sort(np.random.default_rng(evaluator.seed).permutation(numbers)[:_MOST_UNLABELLED])
            self.notes.append(f"Labels were spread over a sample of {_MOST_UNLABELLED:,} of them.")
        return rows.select(numbers) if len(numbers) else None

    def enter(self, race: Race) -> None:
        """Race each extension in the usual space or, if that has fallen behind, in the best of the fixed ones."""
        folds = race.folds
        names = None
        try:
            names = class_names(folds.data) if self._with_names else None
        except (ImportError, ValueError) as error:  # rows that were embedded elsewhere need no encoder here
            self.notes.append(f"The classes' names were not tried as rows: {error}.")
        if not (names or self._unlabelled):
            return
        fixed = [
            entry
            for entry in race.running
            if not any(step.method or step.lessons for step in entry.candidate.pipeline.transforms)
        ]
        best = best_of([entry for entry in fixed if entry.candidate in self.usual] or fixed).candidate
        pipeline = best.pipeline
        extra = ExtraRows.of(folds.data, names, self._unlabelled)
        progress = until(race.deadline, race.progress, "linking rows")
        fitter = replace(folds.fitter, data=replace(extra.data, labels=None))
        links = None
        try:
            projection, rows = fitter.fit(pipeline.transforms)
            rows = folds.loaded(rows)
            if self._unlabelled:
                k = min(LINKS, len(extra.data) - 1)
                found = Index(rows, pipeline.metric, fitter.engine).nearest(k=k, exact_ranks=k, progress=progress)
                links = links_of(found.indices)
        except ValueError as error:
            self.notes.append(f"Only the labelled rows were tried, since under {pipeline.name}, {error}.")
            return

        # The references' labels are made from each other's, so the projection says that none may judge it.
        taught = extra.data.signatures
        projection = replace(projection, lessons=(Lesson(len(projection.steps), taught, taught[:0]),))
        shared = pipeline.transforms, replace(fitter, start=projection, start_rows=rows)
        whole = ExtendedFolds(folds.fitter, folds.split, shared, extra=extra, links=links)
        kinds = {}
        if names:
            kinds[_NAMES] = replace(whole, links=None)
        if self._unlabelled:
            kinds["spread labels"] = replace(whole, extra=replace(extra, names=np.arange(0)))
        if names and self._unlabelled:
            kinds["spread labels and class names"] = whole
        race.folds = replace(folds, extensions=kinds)
        named = [best, *race.rules.under_ridge(best)]
        # A held-out label leaves a hole, so validation would choose more neighbours than new rows need.
        spread = [Candidate(replace(pipeline, k=pipeline.k or min(LINKS, race.rules.k_max)))]
        candidates = [replace(one, extension=kind) for kind in kinds for one in (named if kind == _NAMES else spread)]
        race.run(candidates, "extra rows")
