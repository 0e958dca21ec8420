"""The experiments of the two papers, rerun on the caller's rows.

A study is a function from a `StudyRunner` to a `Chapter`. ``report/study_layouts.py`` has its tables and charts.
"""

from typing import Any, Unpack

from metricknn.data.rows import Selected
from metricknn.data.splits import hold_out
from metricknn.data.validation import check_choice, check_count
from metricknn.evaluation.data_warnings import warn_copies
from metricknn.evaluation.problem import Problem
from metricknn.progress import Progress, silent
from metricknn.search import Engine, EngineOptions
from metricknn.studies import fixed, learned
from metricknn.studies.claims import Chapter, Study
from metricknn.studies.runner import NotApplicable, StudyRunner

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
    references: Any,
    labels: Any,
    queries: Any = None,
    query_labels: Any = None,
    *,
    k: int = 10,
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
        references: Training rows, shaped (n, features), with their ``labels``.
        queries: Test rows, with their ``query_labels``; by default 40% of the references, as in the papers.
        k: The K at which pipelines are compared. ``distances`` chooses K by 5 folds, and ``dimension`` uses 5.
        pca: Learn on at most this many principal components, which is much quicker on wide rows.
        recipe: How losses are trained, for at most ``epochs``: ``default``, or ``paper``.
        engine: The fields of `Engine`.
    """
    check_choice("study", name, [*STUDIES, "all"])
    problem = Problem.of(references, labels, queries, query_labels, groups, query_groups)
    if queries is None:
        problem = _split(problem, seed)
    warn_copies(problem)
    training = {"recipe": check_choice("recipe", recipe, ("default", "paper")), "epochs": epochs}
    pca = None if pca is None else check_count("pca", pca)
    options = {"seed": seed, "progress": progress, **Engine(**engine).options}
    run = StudyRunner(problem, check_count("k", k), k_max, ties, pca, training, options)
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


def _split(problem: Problem, seed: int) -> Problem:
    rows = problem.references
    labels = problem.labels.classes[problem.labels.codes]
    kept, held = hold_out(problem.labels.codes, 0.4, seed=seed, groups=problem.groups)
    groups = () if problem.groups is None else (problem.groups[kept], problem.groups[held])
    return Problem.of(Selected(rows, kept), labels[kept], Selected(rows, held), labels[held], *groups)
