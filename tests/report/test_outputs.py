import json
import re
import shutil
from xml.etree import ElementTree

import naive_evaluation as naive
import numpy as np
import pytest
from scipy.spatial.distance import pdist

import metricknn as mk
from metricknn import report
from metricknn.evaluation.sample import DistanceSample
from metricknn.report import figure, result_charts
from metricknn.report.charts import Bars, PointMap
from metricknn.report.comparisons import PERCENT
from metricknn.report.section import RowNames

pytestmark = pytest.mark.xdist_group("report")
NAMES = np.array(["<script>alert(1)</script>", "[bold]", "$x^$", "=1+1", "_hidden", "猫\x1b[31m", "long" * 40])


@pytest.fixture(scope="module")
def summary(quick_maps):
    rows, labels, queries, truth = naive.split(140, classes=len(NAMES))
    data = (rows, NAMES[labels], queries, NAMES[truth])
    projection = mk.learn(*data[:2], "itml")
    return mk.Summary([mk.evaluate(*data, cv="loo"), mk.evaluate(*data, projection=projection, cv="loo")])


@pytest.fixture(scope="module")
def page(summary, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    report.write_report(summary, path, title="<b>$title", data=["<i>rows"], warnings=["<u>"], settings={"--seed": 41})
    return path


def test_a_learned_metric_is_pictured_before_and_after(summary):
    titles = [chart.title for chart in summary.charts]
    assert [sum(title.startswith(start) for title in titles) for start in ("Before", "After")] == [2, 2]
    assert {"Test accuracy against K", "Training loss"} <= set(titles)
    bars = next(chart for chart in summary.charts if isinstance(chart, Bars))
    outcome = summary.best.outcome
    mistakes = list(zip(outcome.truth[~outcome.hits], outcome.predictions[~outcome.hits], strict=True))
    assert bars.values[0] == max(map(mistakes.count, mistakes))


def test_the_histograms_hold_the_learned_distances(summary):
    result = summary.best
    distances, same = (
        pdist(result.projection.transform(result.scored)),
        pdist(result.outcome.truth[:, None]) == 0,
    )
    samples = result_charts.distances("", DistanceSample(result)).samples
    np.testing.assert_allclose(samples["same class"], distances[same], rtol=1e-3)
    np.testing.assert_allclose(samples["other class"], distances[~same], rtol=1e-3)


def test_mahalanobis_is_pictured_with_the_references_covariance():
    rows, _, queries, _ = data = naive.split()
    expected = pdist(queries, "mahalanobis", VI=np.linalg.inv(np.cov(rows.T)))
    np.testing.assert_allclose(DistanceSample(mk.evaluate(*data, metric="mahalanobis")).pairs, expected, rtol=1e-3)


def test_labels_stay_text_in_a_plot(summary, tmp_path):
    report.write_plot([chart for chart in summary.charts if isinstance(chart, PointMap)][:1], tmp_path / "plot.svg")
    texts = {
        element.text for element in ElementTree.parse(tmp_path / "plot.svg").iter() if element.tag.endswith("text")
    }
    assert {*NAMES[:5], "猫\\x1b[31m"} <= texts


@pytest.mark.parametrize(("suffix", "magic"), [("png", b"\x89PNG"), ("PDF", b"%PDF")])
def test_plot_formats(summary, tmp_path, suffix, magic):
    report.write_plot(summary.charts[:1], tmp_path / f"plot.{suffix}")
    assert (tmp_path / f"plot.{suffix}").read_bytes().startswith(magic)


def test_a_map_of_150_classes_names_ten_and_keeps_its_room():
    points = np.random.default_rng(0).normal(size=(600, 2))
    whole = figure(
        [PointMap("", points, np.arange(600) % 150, {code: f"a long name {code} " * 6 for code in range(150)})]
    )
    whole.draw_without_rendering()
    legend = whole.subfigs[0].legends[0]
    assert len(legend.get_texts()) == 11
    assert legend.get_window_extent().width <= whole.bbox.width
    assert not legend.get_window_extent().overlaps(whole.axes[0].bbox)
    assert whole.axes[0].bbox.height > whole.bbox.height / 2


def test_a_notebook_gets_tables_and_a_figure(summary):
    html = summary.best._repr_html_()
    assert "<table>" in html
    assert "&lt;script&gt;" in html
    assert "<script>" not in html
    assert len(summary.best.plot().axes) == len(summary.best.charts)
    assert figure(summary.charts[:1])._repr_png_().startswith(b"\x89PNG")


def test_json_gives_the_baseline_first(summary):
    record = json.loads(report.to_json(summary))
    assert [entry["method"] for entry in record["results"]] == [None, "itml"]
    gain = record["results"][1]["test_accuracy"] - record["results"][0]["test_accuracy"]
    assert record["comparisons"][0]["gain"]["value"] == pytest.approx(gain)


def test_the_page_records_how_it_was_made(page):
    html = page.read_text(encoding="utf-8")
    for text in ("&lt;i&gt;rows", "--seed</td>", ">41<", mk.__version__, np.__version__, "Warning: &lt;u&gt;"):
        assert text in html
    assert "<script" not in html


def test_a_page_opens_with_five_candidates_and_folds_the_rest():
    data = naive.split()
    grid = [mk.evaluate(*data, pca=pca, cv="loo") for pca in (1, 2, 3, 4) for _ in "ab"]
    shown, folded, *_ = mk.Summary(grid)._repr_html_().split("<details>")
    assert [part.count("<tr><td") for part in (shown, folded)] == [5, 3]
    assert mk.Summary(grid).best.name in shown.split("<tr><td")[2]


@pytest.mark.slow
def test_the_page_in_a_browser_wide_and_narrow(summary, page):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        requests, complaints = [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: complaints.append(message.text))
        tab.goto(page.as_uri())
        assert tab.locator("table").first.is_visible()
        assert not tab.get_by_text("Device:").is_visible()
        for folded in tab.locator("summary").all():
            folded.click()
        assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
        assert complaints == []
        assert tab.title() == "<b>$title"
        assert tab.locator("p").first.inner_text() == summary.verdict
        assert set(NAMES[:5]) <= set(tab.locator("details td").all_inner_texts())
        assert tab.locator("script, b, i, u").count() == 0
        for width, columns in ((1280, 2), (360, 1)):
            tab.set_viewport_size({"width": width, "height": 740})
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            images = tab.evaluate("[...document.images].map(image => [image.naturalWidth, image.width, image.x])")
            assert len(images) == len(summary.charts)
            assert all(natural > 0 and shown > 300 for natural, shown, _ in images)
            assert len({x for *_, x in images}) == columns


def test_zero_has_no_minus_sign():
    assert [PERCENT.figure(-0.0), PERCENT.figure(-1e-9, "+")] == ["0.00", "+0.00"]


def test_without_test_rows_tune_writes_its_validation_curve(tmp_path):
    rows = np.random.default_rng(0).normal(size=(60, 3))
    tuning = mk.tune(rows, rows[:, 0] > 0, methods=(), metrics="euclidean", norms="none", k_max=5)
    report.write_curves(tuning, tmp_path / "curves.csv")
    lines = (tmp_path / "curves.csv").read_text().splitlines()[1:6]
    assert [float(line.split(",")[-2]) for line in lines] == pytest.approx(tuning.winner.validation.curve)
    assert "first fold alone" in tuning.sections[0].tables[0].note


def test_a_neighbour_s_numbers_are_rounded():
    rows = np.random.default_rng(0).normal(size=(60, 3))
    result = mk.evaluate(rows[:40], rows[:40, :2], rows[40:], rows[40:, :2], task="regression", k=3)
    (table,) = result.sections[-1].make_page_tables(RowNames())
    assert not re.search(r"\d{9}", table.html())


def test_an_audit_of_poor_labels_has_its_charts_and_advice():
    rows, labels = naive.blobs(600, gap=4)
    found = mk.audit(rows, (labels + (np.arange(600) % 5 < 2)) % 3)
    charts = {chart.title: chart for chart in found.charts}
    assert {"Commonest suspected mistakes", "Distance from each row to its nearest other"} <= set(charts)
    assert len(charts["Suspicion of each label"].lines[0].x) < 400
    assert "try another `norm` or `metric`" in found.sections[0].sentences[-1]
