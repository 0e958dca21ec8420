import json
from pathlib import Path

import naive_learning as naive
import numpy as np
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main
from metricknn.learning import METHODS

pytestmark = pytest.mark.slow

ROWS, LABELS = naive.noisy_blobs()
QUERIES, TRUTH = naive.noisy_blobs(seed=1)
LOSS = """
from metricknn import losses

def my_loss(embeddings, labels, loss_temperature):
    return losses.mcml(embeddings, labels, loss_temperature=loss_temperature)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", X_train=ROWS, y_train=LABELS, X_test=QUERIES, y_test=TRUTH)
    (tmp_path / "mine.py").write_text(LOSS)
    (tmp_path / "broken.py").write_text("x = 1\nimport no_such_module\n")


def run(line):
    return CliRunner().invoke(main, ["learn", *line.split()], catch_exceptions=False)


def results(line):
    return json.loads(run(f"{line} --json -").stdout)["results"]


def test_baseline_comes_first_under_the_same_norm_and_the_model_repeats_the_headline():
    baseline, learned = results("nca data.npz --norm l2 -o model.npz")
    assert (baseline["method"], learned["method"]) == (None, "nca")
    assert baseline["norm"] == learned["norm"] == "l2"
    assert learned["test_accuracy"] > baseline["test_accuracy"] + 0.2
    assert np.mean(mk.load("model.npz").predict(QUERIES) == TRUTH) == pytest.approx(learned["test_accuracy"])


def test_results_go_to_standard_output_and_progress_to_standard_error():
    result = run("nca data.npz")
    assert "Normalisation: " in result.stdout and "Learning helped" in result.stdout
    assert "training" in result.stderr


def test_test_labels_change_no_choice():
    np.savez("shuffled.npz", X_train=ROWS, y_train=LABELS, X_test=QUERIES, y_test=np.roll(TRUTH, 1))
    first, second = (results(f"lda {name}.npz -o {name}-model.npz")[-1] for name in ("data", "shuffled"))
    assert first["k"] == second["k"] and first["test_accuracy"] > second["test_accuracy"]
    assert np.array_equal(*(mk.load(f"{name}-model.npz").transform(ROWS) for name in ("data", "shuffled")))


def test_with_no_rows_held_out_k_is_the_baselines():
    baseline, learned = results("lda data.npz --holdout 0")
    assert learned["k"] == baseline["k"]


def test_a_loss_from_a_file_takes_its_flags_and_can_be_saved():
    learned = results("mine.py:my_loss data.npz --loss-temperature 0.05 --dim 9 --epochs 30 -o model.npz")[-1]
    assert learned["method"] == "my_loss" and mk.load("model.npz").transform(QUERIES).shape == (150, 9)


def test_help_names_every_learner_and_setting():
    words = run("--help").stdout.replace(",", " ").split()
    for name, method in METHODS.items():
        assert {name, *(f"--{setting.replace('_', '-')}" for setting in method.settings)} <= set(words)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("data.npz", "unknown method 'data.npz'"),
        ("mine.py data.npz", "as in mine.py:my_loss"),
        ("mine.py:other data.npz", "mine.py has no function other; it defines my_loss"),
        ("absent.py:loss data.npz", "there is no file absent.py"),
        ("broken.py:loss data.npz", "broken.py failed at line 2: ModuleNotFoundError"),
        ("mine.py:my_loss data.npz -o mine.py", "mine.py"),
        ("nca data.npz --mu 0.5", "nca has no setting --mu"),
        ("contrastive data.npz --margin wide", "'wide' is not a valid float"),
        ("nca data.npz --hidden 8,x", "'x' is not a valid integer"),
        ("lda data.npz --hidden 8,8", "leave --hidden out"),
        ("nca data.npz --pairs-file a.csv --triplets-file b.csv", "give --pairs-file, --triplets-file or"),
        ("nca data.npz --pairs-file mine.py --test-size 0.2", "so it is not split"),
        ("nca data.npz --pairs-file absent.csv", "absent.csv"),
        ("nca data.npz --cv none -o model.npz", "a model needs a K"),
    ],
)
def test_bad_input_ends_with_one_message(line, message):
    result = run(line)
    assert result.exit_code != 0 and message in result.stderr and not result.stdout


def write_lines(name, lines):
    with open(name, "w") as file:
        file.writelines(",".join(map(str, line)) + "\n" for line in lines)


PAIRS = np.random.default_rng(0).integers(150, size=(400, 2))
SIMILAR = LABELS[PAIRS[:, 0]] == LABELS[PAIRS[:, 1]]


def test_pairs_by_identifier_need_no_labels_and_give_the_librarys_metric():
    names = np.array([f"item-{row}" for row in range(150)])
    write_lines("rows.csv", [["id", *"abcdefghij"], *np.c_[names, ROWS]])
    write_lines("pairs.csv", [["left", "right", "same"], *np.c_[names[PAIRS], SIMILAR]])
    found = json.loads(run("rca rows.csv --pairs-file pairs.csv --holdout 0.4 -o model.npz --json -").stdout)
    expected = mk.learn(ROWS, method="rca", pairs=PAIRS, similar=SIMILAR, holdout=0.4)
    assert (found["threshold"], found["auc"]) == pytest.approx((expected.threshold, expected.auc))
    assert found["verdict"].startswith("Learning helped")
    assert mk.load("model.npz").predict(ROWS[:3]).tolist() == names[:3].tolist()


def test_flags_about_labels_are_refused_without_any():
    np.save("rows.npy", ROWS)
    write_lines("pairs.csv", PAIRS)
    assert "give labels that say" in run("rca rows.npy --pairs-file pairs.csv --validate classes").stderr
    assert "the rows have none" in run("rca rows.npy --pairs-file pairs.csv --task regression").stderr
    assert "leave out --keep-items" in run("rca rows.npy --pairs-file pairs.csv -o m.npz --keep-items").stderr


def test_triplets_by_row_number_are_scored_by_any_labels_that_the_data_has():
    write_lines("triplets.csv", [[a, b, np.argmax(LABELS[a] != LABELS)] for a, b in PAIRS[SIMILAR]])
    baseline, learned = results("rca data.npz --triplets-file triplets.csv")
    assert learned["test_accuracy"] > baseline["test_accuracy"] + 0.2


def test_labels_beside_pairs_name_the_identities_to_hold_out():
    labels = np.arange(150) % 15
    np.savez("people.npz", X_train=ROWS, y_train=labels, X_test=QUERIES, y_test=labels)
    write_lines("pairs.csv", np.c_[0:75, 75:150])
    run("rca people.npz --pairs-file pairs.csv --validate classes -o model.npz")
    held = mk.load("model.npz").projection.held_out
    assert len(held) == 40 and len(set(labels[held])) == 4


def test_mlkr_takes_the_labels_as_numbers():
    np.savez(
        "numbers.npz",
        X_train=ROWS,
        y_train=ROWS[:, 0] - ROWS[:, 1],
        X_test=QUERIES,
        y_test=QUERIES[:, 0] - QUERIES[:, 1],
    )
    baseline, learned = results("mlkr numbers.npz")
    assert learned["task"] == "regression" and learned["test_score"] > baseline["test_score"]


def test_unseen_classes_are_scored_among_themselves():
    labels = np.arange(150) % 15
    np.savez("unseen.npz", X_train=ROWS, y_train=labels, X_test=QUERIES, y_test=TRUTH + 15)
    shown = run("whiten unseen.npz --validate classes --score map-at-r --ridge auto").stdout
    assert "held-out classes" in shown and "MAP@R" in shown
    assert "share no class" in run("whiten unseen.npz").stderr


@pytest.mark.parametrize("keep", ["", "--keep-items"])
def test_ids_that_are_texts_are_hidden_among_the_classes_too(keep):
    texts = [f"a secret note on the {word} of row {row}" for row, word in enumerate(["cards", "fees"] * 20)]
    write_lines("rows.csv", [["id", "text"], *zip(texts, texts, strict=True)])
    write_lines("pairs.csv", [["left", "right"], *zip(texts[:-2], texts[2:], strict=True)])
    result = run(f"rca rows.csv --id-column id --text-column text --pairs-file pairs.csv -o m.npz {keep}")
    assert result.exit_code == 0, result.output
    assert any("secret".encode(code) in Path("m.npz").read_bytes() for code in ("ascii", "utf-32-le")) == bool(keep)
    model = mk.load("m.npz")
    assert model.predict(texts[:2]).tolist() == model.reference_ids[:2].tolist()
