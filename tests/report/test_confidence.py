"""The report's section on confidence, against what `assess` gives."""

import naive_evaluation as naive
import numpy as np
import pytest
from sklearn.metrics import log_loss

import metricknn as mk
from metricknn.evaluation.confidence import ConfidenceScores
from metricknn.report.section import RowNames

NAMES = np.array(["<z>", "m", "a"])  # in another order than their codes
ROWS, LABELS, QUERIES, TRUTH = naive.split(400)
DATA = (ROWS, NAMES[LABELS], QUERIES, NAMES[TRUTH])


@pytest.fixture(scope="module")
def result():
    return mk.evaluate(*DATA, k=3)


@pytest.fixture(scope="module")
def seen(result):
    return result.calibrated_model.assess(QUERIES)


def section_of(result):
    return next(section for section in result.sections if section.title == "Confidence")


def test_the_figures(result, seen):
    scores = ConfidenceScores.of(result)
    hits = seen.labels == NAMES[TRUTH]
    assert scores.log_loss == pytest.approx(log_loss(NAMES[TRUTH], seen.probabilities))
    tenths = np.floor(10 * seen.confidence)
    gaps = [abs(hits[tenths == tenth].mean() - seen.confidence[tenths == tenth].mean()) for tenth in tenths]
    assert scores.calibration_error == pytest.approx(np.mean(gaps))
    for threshold, share, accuracy in zip(*scores.by_threshold(), strict=True):
        answered = seen.confidence >= threshold
        assert (share, accuracy) == pytest.approx((answered.mean(), hits[answered].mean()))


def test_the_worst_mistake_with_its_runner_up_and_neighbours(result, seen):
    worst = np.argmax(seen.confidence * (seen.labels != NAMES[TRUTH]))
    names = RowNames([f"r{row}" for row in range(240)], [f"q{row}" for row in range(160)])
    row = section_of(result).make_page_tables(names)[-1].rows[0]
    second = np.argsort(seen.probabilities[worst])[-2]
    assert (row["Test row"], row["Label"]) == (f"q{worst}", NAMES[TRUTH[worst]])
    assert row["Answer"] == f"{seen.labels[worst]} ({seen.confidence[worst]:.3f})"
    assert row["Runner-up"] == f"{sorted(NAMES)[second]} ({seen.probabilities[worst, second]:.3f})"
    for rank, neighbor in enumerate(naive.ranked(ROWS, QUERIES)[worst][:3], 1):
        assert row[f"Neighbour {rank}"].startswith(f"r{neighbor}: {NAMES[LABELS[neighbor]]}, {1 / result.k:.0%}")


def test_only_a_page_or_a_plot_pays_for_it(monkeypatch, tmp_path, quick_maps):
    result = mk.evaluate(*DATA, k=3)
    with monkeypatch.context() as patch:
        patch.setattr(mk.Model, "calibrate", None)
        assert "Worst mistakes" not in result._repr_html_()
    mk.report.write_report(result, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    for text in ("Worst mistakes", 'alt="Reliability"', 'alt="Accuracy against the share of rows answered"'):
        assert text in page
    assert "<z>" not in page


def test_a_class_that_training_lacks_is_a_mistake():
    with pytest.warns(UserWarning, match="absent"):
        scores = ConfidenceScores.of(mk.evaluate(ROWS, LABELS, QUERIES[:3], [7, 8, 0], k=3))
    assert {0, 1} <= set(scores.worst_mistakes())
    assert 0 < scores.true_chances[0] == scores.true_chances[1] < 0.1


def test_a_metric_learned_from_every_row_says_why_there_is_none():
    projection = mk.learn(ROWS, NAMES[LABELS], "lda", holdout=0, ridge=0.1, norm="none")
    section = section_of(mk.evaluate(*DATA, k=3, projection=projection))
    assert section.charts == []
    assert "No training rows were held out" in section.make_page_tables(RowNames())[0].html()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize(("first_test_group", "is_shown"), [(0, False), (1000, True)])
def test_the_model_is_not_asked_about_rows_of_its_own_groups(task, first_test_group, is_shown):
    groups = {"groups": np.arange(240) // 4, "query_groups": first_test_group + np.arange(160) // 4}
    result = mk.evaluate(ROWS, LABELS, QUERIES, TRUTH, k=3, task=task, **groups)
    titles = [table.title for section in result.sections for table in section.make_page_tables(RowNames())]
    assert ("Worst mistakes" in titles) == bool(titles) == is_shown
