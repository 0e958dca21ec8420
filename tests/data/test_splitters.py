"""A splitter sees the rows and groups that were given, and labels that are read already keep their task."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, KFold, PredefinedSplit

import metricknn as mk

ROWS = np.random.default_rng(0).normal(size=(60, 3))
LABELS = np.arange(60) % 2
YEARS = 2030 - np.arange(60) // 5


@dataclass
class Own:
    """One fold, which judges the rows that a function of the rows and their groups marks."""

    marks: Any
    form: Any = np.flatnonzero

    def split(self, rows, labels, groups):
        judged = self.marks(rows, groups)
        yield self.form(~judged), self.form(judged)


def judged_rows(cv, **options):
    return np.asarray(mk.evaluate(ROWS, LABELS, k=1, cv=cv, **options).scored)


@pytest.mark.parametrize("form", [np.flatnonzero, np.asarray, lambda marks: np.flatnonzero(marks).tolist()])
def test_a_splitter_may_read_the_rows_or_the_groups(form):
    np.testing.assert_array_equal(judged_rows(Own(lambda rows, _: rows[:, 0] > 0, form)), ROWS[ROWS[:, 0] > 0])
    np.testing.assert_array_equal(judged_rows(Own(lambda _, years: years > 2028, form), groups=YEARS), ROWS[:10])


@pytest.mark.parametrize("cv", [GroupKFold(3), GroupShuffleSplit(1, random_state=0)])
def test_folds_of_groups_are_scikit_learns(cv):
    judged = np.concatenate([judge for _, judge in cv.split(ROWS, LABELS, YEARS)])
    np.testing.assert_array_equal(judged_rows(cv, groups=YEARS), ROWS[judged])


def test_slips_in_a_splitter_are_explained():
    with pytest.raises(ValueError, match="numbers of the 60 training rows"):
        judged_rows(PredefinedSplit(np.arange(80) % 2))
    with pytest.raises(ValueError, match="cv must be"):
        judged_rows(KFold)


def test_labels_that_are_read_already_refuse_another_task():
    data = mk.KNNClassifier().fit(ROWS, LABELS).model_.data
    assert "labels" not in data.columns
    assert mk.evaluate(data, k=1, task="classification").task == "classification"
    for verb in (mk.evaluate, mk.tune, mk.learn, mk.Pipeline(k=1).fit):
        with pytest.raises(ValueError, match="read for classification, not regression"):
            verb(data, task="regression")
