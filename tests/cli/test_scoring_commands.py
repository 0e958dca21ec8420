import csv
import json
import re
import shutil
from pathlib import Path

import naive_evaluation as naive
import numpy as np
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main

NAMES = np.array(["[bold]", "=1+1", "\x1b[2J"])
ROWS, LABELS, QUERIES, TRUTH = naive.split()
DATA = (ROWS, NAMES[LABELS], QUERIES, NAMES[TRUTH])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", **dict(zip(("X_train", "y_train", "X_test", "y_test"), DATA, strict=True)))


def run(line, code=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def results(line):
    return json.loads(run(f"{line} --json -").stdout)["results"]


def test_eval_shows_the_verdict_and_one_table_and_the_rest_on_request():
    expected = mk.evaluate(*DATA, cv="loo")
    brief, verbose = run("eval data.npz").stdout, run("eval data.npz --verbose").stdout
    assert brief.splitlines()[-1] == verbose.splitlines()[-1] == expected.verdict
    assert len(brief.splitlines()) == 8
    for text in ("K=50", f"K={expected.k} ", f"{100 * expected.validation_score:.2f}"):
        assert text in brief
    for text in (
        "Choosing K",
        "Macro-F1",
        "the searches:",
        f"Device: {expected.device}",
        expected.path,
        "[bold]",
    ):
        assert text in verbose
        assert text not in brief


def test_per_class_adds_its_table_alone():
    output = run("eval data.npz --per-class").stdout
    assert "[bold]" in output
    assert "\x1b" not in output
    assert "Device" not in output


@pytest.mark.parametrize(
    "line",
    [
        "learn lda data.npz",
        "tune data.npz --method none --cv 2",
        "compare data.npz same.npz",
        "study distances data.npz",
    ],
)
@pytest.mark.slow
def test_no_command_shows_times_or_secondary_scores_unasked(line):
    shutil.copy("data.npz", "same.npz")
    assert not re.search("Seconds|Device|Path|F1|by K", run(line).stdout)


@pytest.mark.parametrize("classes", [2, 5, 6])
def test_top5_is_shown_only_where_it_can_fail(classes):
    np.savez("some.npz", X=ROWS, y=np.arange(len(ROWS)) % classes)
    assert ("Top-5" in run("eval some.npz -v").stdout) == (classes > 5)


@pytest.mark.slow
def test_prices_have_no_exponent(tmp_path):
    np.savez("prices.npz", X=ROWS, y=4e6 + 1e6 * ROWS[:, 0])
    shown = run("eval prices.npz --task regression --score rmse -v --plot p.svg").output
    ticks = re.findall(r"<text[^>]*>([^<]*)", (tmp_path / "p.svg").read_text(encoding="utf-8"))
    assert "4,000,000" in ticks
    assert not re.search(r"\de[+-]?\d", " ".join([shown, *ticks]))


@pytest.mark.slow
def test_a_grid_is_printed_whole_and_a_leaderboard_to_five():
    metrics = ("euclidean", "cosine", "manhattan")
    flags = " ".join(f"--metric {name}" for name in metrics) + " --norm none --norm zscore --norm center"
    assert len(re.findall(f"^(?:{'|'.join(metrics)})", run(f"eval data.npz {flags}").stdout, re.M)) == 9
    tuning = f"tune data.npz {flags} --method none --cv 2 --json r.json"
    brief, verbose = (run(line).stdout.split("Validation accuracy")[1] for line in (tuning, f"{tuning} -v"))
    candidates = len(json.loads(Path("r.json").read_text())["leaderboard"])
    assert f"and {candidates - 5} more, under --verbose" in brief
    assert [len(re.findall(f"^(?:{'|'.join(metrics)})", text, re.M)) for text in (brief, verbose)] == [5, candidates]


def test_eval_without_data_runs_on_digits():
    result = run("eval --json - --cv none")
    (entry,) = json.loads(result.stdout)["results"]
    assert "digits" in result.stderr
    assert (entry["method"], entry["k"], entry["test_accuracy"]) == (None, None, None)
    assert entry["accuracy"][0] > 0.95


def test_a_grid_gives_each_setting_to_its_own_metric():
    found = results("eval data.npz --metric minkowski --p 1 --metric cosine --norm none --norm zscore --cv 3 --seed 2")
    assert [entry["norm"] for entry in found] == ["none", "zscore"] * 2
    for entry, metric in zip(found, ["manhattan", "manhattan", "cosine", "cosine"], strict=True):
        expected = mk.evaluate(*DATA, metric=metric, norm=entry["norm"], cv=3, seed=2)
        assert (entry["k"], entry["accuracy"]) == (expected.k, expected.accuracy.tolist())


def test_eval_writes_every_kind_of_output(tmp_path):
    run("eval data.npz --metric cosine --metric euclidean --retrieval -o m.npz --json r.json --csv r.csv")
    found = json.loads((tmp_path / "r.json").read_text())["results"]
    best = max(found, key=lambda entry: max(entry["validation"]["curve"]))
    assert (mk.load("m.npz").predict(QUERIES) == DATA[3]).mean() == best["test_accuracy"]
    assert 0 < best["scores"]["map_at_r"]["value"] < best["scores"]["r_precision"]["value"]
    lines = list(csv.DictReader((tmp_path / "r.csv").read_text().splitlines()))
    assert [float(line["accuracy"]) for line in lines if line["chosen"] == "1"] == [e["test_accuracy"] for e in found]


@pytest.mark.usefixtures("quick_maps")
def test_warnings_reach_standard_error_and_the_report(tmp_path):
    np.savez("copies.npz", X_train=ROWS, y_train=LABELS, X_test=ROWS[:9], y_test=LABELS[:9])
    result = run("eval copies.npz --report r.html --seed 41")
    assert "exact copies" in result.stderr
    assert "exact copies" not in result.stdout
    for text in ("exact copies", "120 training rows", ">41<"):
        assert text in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.usefixtures("quick_maps")
def test_advice_names_flags_in_every_output(tmp_path):
    advice = "give --k, or let --cv choose one"
    assert advice in run("eval data.npz --cv none --json r.json --plot p.svg").stdout
    assert advice in json.loads((tmp_path / "r.json").read_text())["verdict"]
    assert "Test accuracy against K" in (tmp_path / "p.svg").read_text(encoding="utf-8")
    assert "give `k`, or let `cv` choose one" in mk.evaluate(*DATA).verdict


def test_a_label_that_looks_like_a_keyword_stays_as_written():
    np.savez("odd.npz", X_train=ROWS, y_train=DATA[1], X_test=QUERIES, y_test=["see `seed`", *DATA[3][1:]])
    result = run("eval odd.npz --per-class")
    assert "'see `seed`'" in result.stderr
    assert "see `seed`" in result.stdout


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_labels_outside_the_streams_encoding(encoding):
    names = np.array(["猫", "é", "🙂"])
    np.savez("wide.npz", X=ROWS, y=names[LABELS])
    runner = CliRunner(charset=encoding)
    shown = runner.invoke(main, ["eval", "wide.npz", "--per-class", "-o", "m.npz"], catch_exceptions=False)
    assert shown.exit_code == 0
    assert b"\\u732b" in shown.stdout_bytes
    lines = runner.invoke(main, ["predict", "m.npz", "wide.npz"]).stdout_bytes.decode("utf-8").splitlines()
    assert {line["label"] for line in csv.DictReader(lines)} == set(names)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval data.npz --plot p.gif", ".png, .svg or .pdf"),
        ("eval data.npz --report -", "only --json"),
        ("eval data.npz --json data.npz", "also an input"),
        ("eval data.npz --cv none -o m.npz", "needs a K"),
        ("eval data.npz --p 3", "only to the metric minkowski"),
        ("eval data.npz --norm l2 --norm l0", "unknown norm"),
        ("study speed data.npz", "choose from distances"),
    ],
)
def test_bad_flags_are_refused_before_any_data_is_read(line, message):
    result = run(line, 1)
    assert message in result.stderr
    assert "Read " not in result.stderr


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        ("eval data.npz --k 3 --cv 5", "--cv"),
        ("learn lda data.npz --k 3 --cv 5", "--cv"),
        ("eval data.npz --cv none --per-class", "--per-class"),
        ("tune plain.npz --test-size 0 --per-class", "--per-class"),
        ("eval plain.npz --task regression --per-class", "--per-class"),
        ("eval plain.npz --test plain.npz --test-size 0", "--test-size"),
        ("eval --decimal ,", "--decimal"),
        ("learn itml rows.npy --pairs-file pairs.csv --k 3", "--k"),
        ("audit plain.npz --k 3", "--k"),
        ("study distances data.npz --epochs 3", "--epochs"),
        ("study distances data.npz --k 3", "--k"),
        ("update m.npz --remove 1 --label-column y -o new.npz", "--label-column"),
        ("calibrate m.npz --no-header -o new.npz", "--header"),
        ("neighbors m.npz --id-column id", "--id-column"),
        ("info --backend cpu", "--backend"),
    ],
)
def test_a_flag_that_would_go_unused_is_refused(line, flag):
    np.savez("plain.npz", X=ROWS, y=LABELS)
    np.save("rows.npy", ROWS)
    Path("pairs.csv").write_text("0,1\n2,3\n")
    mk.Pipeline(k=1).fit(ROWS, LABELS).save("m.npz")
    assert re.search(f"; leave out .*{flag}$", run(line, 1).stderr)


def test_groups_of_no_queries_are_refused():
    with pytest.raises(ValueError, match="`query_groups` are those of the queries"):
        mk.evaluate(ROWS, LABELS, query_groups=TRUTH)


def test_tune_prints_a_leaderboard_and_saves_its_winner(tmp_path):
    output = run("tune data.npz --method lda --metric cosine --metric kl --norm none -o m.npz --json r.json").stdout
    for text in ("linear probe", "The winner is", "takes no negative features"):
        assert text in output
    winner = json.loads((tmp_path / "r.json").read_text())["results"][0]
    assert (mk.load("m.npz").predict(QUERIES) == DATA[3]).mean() == winner["test_accuracy"]


@pytest.mark.slow
def test_study_trains_real_learners():
    found = {entry["name"]: entry for entry in results("study semihard data.npz --epochs 2 --k 3")}
    assert (found["lite"]["method"], found["full, unit rows"]["norm"]) == ("semihard-lite", "l2")
    assert found["euclidean"]["test_accuracy"] == mk.evaluate(*DATA, k=3).test_accuracy


def test_a_study_that_reads_no_data_has_a_report(monkeypatch):
    monkeypatch.setattr(mk, "study", lambda *_, **__: mk.Study({}))
    run("study dimension --report r.html")
    assert "findings of the papers" in Path("r.html").read_text(encoding="utf-8")
