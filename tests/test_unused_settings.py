"""A setting is used or refused."""

from pathlib import Path

import naive_evaluation as naive
import numpy as np
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main

ROWS, LABELS, QUERIES, TRUTH = DATA = naive.split()
NUMBERS = ROWS[:, 0]


def test_cv_scores_a_given_k_on_the_training_rows():
    chosen = mk.evaluate(*DATA, cv=4)
    given = mk.evaluate(*DATA, cv=4, k=70)
    assert (given.k, given.validation_score) == (70, chosen.validation.curve[69])
    assert given.validation_score < chosen.validation_score
    assert given.verdict.endswith("as given.")
    alone = mk.evaluate(ROWS, LABELS, cv=4, k=70)
    assert (alone.rows_name, alone.test_accuracy) == ("cross-validated", given.validation_score)


@pytest.mark.parametrize(
    ("setting", "call"),
    [
        ("cv", lambda: mk.evaluate(*DATA, cv=2, k=100)),
        ("validate", lambda: mk.evaluate(*DATA, validate="classes")),
        ("validate", lambda: mk.evaluate(ROWS, LABELS, validate="classes")),
        ("ties", lambda: mk.evaluate(ROWS, NUMBERS, task="regression", ties="lowest")),
        ("ties", lambda: mk.tune(ROWS, NUMBERS, task="regression", ties="lowest")),
        ("ties", lambda: mk.Pipeline.of(ties="lowest", k=1).fit(ROWS, ROWS > 0, task="multilabel")),
        ("scheduler", lambda: mk.learn(ROWS, LABELS, "lda", scheduler=object())),
    ],
)
def test_a_setting_without_a_use_is_refused(setting, call):
    with pytest.raises(ValueError, match=f"`{setting}`"):
        call()


def test_settings_that_programs_pass_to_every_call_change_nothing():
    model = mk.Pipeline(k=3).fit(ROWS, LABELS)
    assert model.predict(QUERIES, exact_ranks=1).tolist() == model.predict(QUERIES).tolist()
    with pytest.warns(UserWarning, match="`recipe`"):
        projection = mk.learn(ROWS, LABELS, "lda", recipe="paper", exact_ranks=1)
    assert projection.matrix.tolist() == mk.learn(ROWS, LABELS, "lda").matrix.tolist()


@pytest.mark.slow
def test_a_setting_that_another_stage_uses_is_not_refused(folder, quick_maps):
    assert mk.evaluate(*DATA, pipeline=mk.Pipeline(mk.Learner("lda"), k=3), exact_ranks=1).test_accuracy > 0.5
    assert mk.KNNClassifier(3, exact_ranks=1).fit(ROWS, LABELS).score(QUERIES, TRUTH) > 0.5
    np.savez("data.npz", X=ROWS, y=np.arange(len(ROWS)) % 6)
    CliRunner().invoke(main, "learn lda data.npz --validate classes --exact-ranks 1 --report r.html")
    assert "Worst mistakes" in Path("r.html").read_text("utf-8")
