"""The experiments of the two papers, rerun on the caller's rows.

A study is a function from a `StudyRunner` to a `Chapter`. ``report/study_layouts.py`` has its tables and charts.
"""

import warnings
from dataclasses import replace
from typing import Any, Unpack

from metricknn.data.data import Data
from metricknn.data.units import Units
from metricknn.data.validation import check_choice, check_count
from metricknn.evaluation.inputs import read_test, warn_of_copies
from metricknn.progress import Progress, silent
from metricknn.search import Engine, EngineOptions
from metricknn.studies import fixed, learned
from metricknn.studies.claims import Chapter, Study
from metricknn.studies.runner import NotApplicable, StudyRunner

_K = 10

STUDIES = {
    "distances": fixed.distances,
    "normalization": fixed.normalization,
    "dimension": fixed.dimension,
    "divergences": fixed.divergences,
    "learners": learned.learners,
    "lmnn": learned.lmnn,
    "semihard": learned.semihard,
}

__all__ = ["STUDIES", "Study", "study"]


def study(
    name: str,
    references: Any = None,
    labels: Any = None,
    queries: Any = None,
    query_labels: Any = None,
    *,
    k: int = _K,
    k_max: int | None = None,
    pca: int | None = None,
    recipe: str = "default",
    epochs: int | None = None,
    ties: str = "first",
    groups: Any = None,
    query_groups: Any = None,
    seed: int = 0,
    progress: Progress = silent,
    **engine: Unpack[EngineOptions],
) -> Study:
    """Rerun one of `STUDIES`, or ``all``, and test each of the papers' findings that it bears on.

    Args:
        references: Training rows, shaped (n, features), with their ``labels``. ``dimension`` needs none.
        queries: Test rows, with their ``query_labels``; by default 40% of the references, as in the papers.
        k: The K at which pipelines are compared. ``distances`` chooses K by 5 folds, and ``dimension`` uses 5.
        pca: Learn on at most this many principal components, which is much quicker on wide rows.
        recipe: How losses are trained, for at most ``epochs``: ``default``, or ``paper``.
        engine: The fields of `Engine`.
    """
    check_choice("study", name, [*STUDIES, "all"])
    if name in vars(fixed) and (pca, recipe, epochs) != (None, "default", None):
        raise ValueError(f"the study {name} learns nothing; leave out `pca`, `recipe` and `epochs`")
    if name in ("distances", "dimension") and k != _K:
        raise ValueError(f"the study {name} has its own K; leave out `k`")
    data: Any = None
    test: Any = None
    if name != "dimension":
        data = Data.of(references).labelled(labels, None, groups)
        data, test = _split(data, queries, query_labels, query_groups, seed)
    elif references is not None:
        warnings.warn("the study dimension draws its own rows, and does not use yours; leave them out", stacklevel=2)
    training = {"recipe": check_choice("recipe", recipe, ("default", "paper")), "epochs": epochs}
    pca = None if pca is None else check_count("pca", pca)
    options = {"seed": seed, "progress": progress, **Engine.of(engine).options}
    run = StudyRunner(data, test, check_count("k", k), k_max, ties, pca, training, options)
    names = list(STUDIES) if name == "all" else [name]
    chapters = {}
    for done, one in enumerate(names):
        progress(f"studies: {one}", done, len(names))
        try:
            chapters[one] = STUDIES[one](run)
        except NotApplicable as reason:
            if name != "all":
                raise
            chapters[one] = Chapter(one, one.capitalize(), {}, notes=[f"Skipped: {reason}."])
    return Study(chapters)


def _split(data: Data, queries: Any, query_labels: Any, query_groups: Any, seed: int) -> tuple[Data, Data]:
    """The training rows and the test rows, which are 40% of the data unless there are queries."""
    test = read_test(data, queries, query_labels, query_groups)
    if test is None:
        kept, held = Units(len(data), data.group_codes, moments=data.moments).hold_out(data.task.strata, 0.4, seed)
        teaching = data.select(kept)
        teaching = replace(teaching, labels=teaching.task.compacted())
        data, test = teaching, teaching.aligned(data.select(held))
    warn_of_copies(data, test)
    return data, test
