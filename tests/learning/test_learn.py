import subprocess
import sys
import tracemalloc
from functools import partial

import naive_learning as naive
import numpy as np
import pandas as pd
import pytest
from projections import last_steps, norm_of
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_iris

import metricknn as mk
from metricknn import learn
from metricknn.learning import METHODS

# Most tests share these shapes, so that each loss compiles once.
ROWS, LABELS = naive.noisy_blobs()
QUERIES, TRUTH = naive.noisy_blobs(seed=1)
ON_COSINES = ("cosine-nca", "supcon", "multi-similarity", "proxy-nca", "arcface")


def accuracy(projection, rows=ROWS, queries=QUERIES):
    return naive.one_nn(projection.transform(rows), LABELS, projection.transform(queries), TRUTH)


@pytest.mark.parametrize("method", [name for name in METHODS if name not in ("mmc-diagonal", "mlkr")])
@pytest.mark.slow
def test_each_learner_finds_classes_that_plain_knn_misses(method):
    projection = learn(ROWS, LABELS, method, **({"pairs": 1000} if method == "itml" else {}))
    assert naive.one_nn(ROWS, LABELS, QUERIES, TRUTH) < 0.6
    assert accuracy(projection) > 0.85
    assert projection.method == method and projection.notes[-1].startswith("Learning helped")
    assert last_steps(projection) == (["l2"] if method in ON_COSINES else [])


@pytest.mark.parametrize("unit", [1e-150, 1e-3, 1000, 1e150])
def test_nca_learns_in_any_units(unit):
    (rows, _), (queries, _) = (naive.blobs(150, d=10, gap=3.0, seed=seed) for seed in (0, 1))
    loudness = unit * np.r_[1, 1, np.full(8, 5)]
    assert accuracy(learn(rows * loudness, LABELS, "nca"), rows * loudness, queries * loudness) > 0.9


def test_columns_in_different_units_are_evened_out_first():
    (rows, _), (queries, _) = (naive.blobs(150, d=10, gap=3.0, seed=seed) for seed in (0, 1))
    units = np.r_[1e-4, 1e-3, 10.0 ** np.arange(8)]
    projection = learn(rows * units + 5, LABELS, "nca")
    assert accuracy(projection, rows * units + 5, queries * units + 5) > 0.9
    assert any("one spread" in note for note in projection.notes)


def test_auto_takes_unit_rows_only_where_they_validate_better():
    rng = np.random.default_rng(0)
    directions = naive.blobs(150, d=10, gap=4.0)[0] * np.exp(3 * rng.normal(size=(150, 1)))
    lengths = (1 + rng.normal(size=(150, 10)) / 20) * (1 + LABELS[:, None])
    for rows, norm in ((directions, "l2"), (lengths, "none")):
        projection = learn(rows, LABELS, "whiten")
        assert norm_of(projection) == norm and projection.notes[0].startswith(f"Normalisation: {norm}")
    assert norm_of(learn(lengths, LABELS, "whiten", norm="l1+zscore")) == "l1+zscore"


@pytest.mark.parametrize("method", ["semihard", "itml"])
def test_one_seed_gives_one_matrix_whatever_the_labels_are_called(method):
    first = learn(ROWS, LABELS, method, seed=3, epochs=5).matrix
    assert np.array_equal(first, learn(ROWS, np.array(["owl", "elk", "fox"])[LABELS], method, seed=3, epochs=5).matrix)
    assert not np.array_equal(first, learn(ROWS, LABELS, method, seed=4, epochs=5).matrix)


@pytest.mark.parametrize("method", ["nca", "lda", "mmc"])
def test_held_out_rows_teach_nothing(method):
    """Noise in 100 features can be fitted, so a row that was learned from gives itself away."""
    rows = np.random.default_rng(0).normal(size=(150, 100))
    settings = {"nca": {"early_stopping": False, "epochs": 50}, "lda": {"ridge": 1e-3}, "mmc": {}}[method]
    projection = learn(rows, LABELS, method, norm="none", **settings)
    found, held = projection.transform(rows), projection.held_out
    kept = np.setdiff1d(np.arange(150), held)
    assert len(held) == 30
    assert naive.one_nn(found[kept[::2]], LABELS[kept[::2]], found[kept[1::2]], LABELS[kept[1::2]]) > 0.8
    assert naive.one_nn(found[kept], LABELS[kept], found[held], LABELS[held]) < 0.55
    assert projection.notes[-1].startswith("Learning did not help")


def test_groups_are_held_out_whole():
    groups = np.array([f"patient {row // 5}" for row in range(150)])
    held = learn(ROWS, LABELS, "lda", groups=groups).held_out
    assert len(held) and not set(groups[held]) & set(np.delete(groups, held))


@pytest.mark.parametrize("method", ["nca", "lda"])
@pytest.mark.parametrize("seed", range(3))
def test_copies_are_held_out_together_so_that_random_labels_teach_nothing(method, seed):
    rng = np.random.default_rng(seed)
    originals = rng.permutation(150) % 50
    projection = learn(rng.normal(size=(50, 10))[originals], LABELS[originals], method, seed=seed)
    held = projection.held_out
    assert len(held) == 30 and not set(originals[held]) & set(np.delete(originals, held))
    assert projection.notes[-1].startswith("Learning did not help") and "on 10 held-out" in projection.notes[-1]


def test_a_seed_keeps_its_released_split():
    assert learn(ROWS, LABELS, "lda", seed=7).held_out[:8].tolist() == [2, 12, 20, 28, 36, 40, 41, 45]


def test_rows_on_a_gpu_give_the_same_matrix():
    from numba import cuda

    assert np.array_equal(learn(cuda.to_device(ROWS), LABELS, "lda").matrix, learn(ROWS, LABELS, "lda").matrix)


def test_training_stops_early_and_keeps_the_best_step():
    projection = learn(ROWS, LABELS, "nca", epochs=1000)
    epochs, scores = projection.history["epoch"], projection.history["validation"]
    best = int(epochs[scores.argmax()])
    assert 0 < best < epochs[-1] < 1000 and len(projection.history["loss"]) == len(epochs)
    assert np.array_equal(projection.matrix, learn(ROWS, LABELS, "nca", epochs=best, early_stopping=False).matrix)


def test_paper_recipe_takes_pytorchs_rmsprop_steps_from_the_identity():
    rows, labels = naive.blobs(12, d=2)

    def slopes(frozen):
        def loss(matrix):
            return naive.binomial(rows @ matrix.T, rows @ frozen.T, labels, "adaptive", alpha=2, negative_cost=1)

        return naive.gradient(loss, frozen)

    projection = learn(rows, labels, "binomial", recipe="paper")
    np.testing.assert_allclose(projection.matrix, naive.rmsprop(slopes, np.eye(2), 1e-4, 10), atol=2e-6)
    assert norm_of(projection) == "none" and len(projection.held_out) == 0
    assert projection.history["epoch"].tolist() == list(range(11))


def test_paper_recipe_gives_nca_unit_rows_and_can_still_hold_rows_out():
    projection = learn(ROWS, LABELS, "nca", recipe="paper", holdout=0.2)
    assert norm_of(projection) == "l2" and len(projection.held_out) == 30
    assert 0 < np.abs(projection.matrix - np.eye(10)).max() < 0.02


@pytest.mark.parametrize(
    ("method", "margin"), [("contrastive", "adaptive"), pytest.param("semihard", 0, marks=pytest.mark.slow)]
)
@pytest.mark.slow
def test_the_scale_does_not_collapse_without_a_fixed_margin(method, margin):
    projection = learn(ROWS, LABELS, method, margin=margin, early_stopping=False)
    assert projection.transform(ROWS).var(axis=0).sum() > 0.01 and accuracy(projection) > 0.85


@pytest.mark.parametrize("shape", [(150, 10), (20, 40)])
def test_dim_starts_from_pca(shape):
    rows = np.random.default_rng(0).normal(size=shape) * np.linspace(1.4, 1, shape[1])
    projection = learn(rows, LABELS[: len(rows)], "mcml", dim=3, norm="none", epochs=1, learning_rate=1e-9)
    axes = np.linalg.svd(rows - rows.mean(axis=0))[2][:3]
    found = projection.matrix / np.linalg.norm(projection.matrix, axis=1, keepdims=True)
    np.testing.assert_allclose(np.abs(found @ axes.T), np.eye(3), atol=1e-4)


def test_pca_is_folded_into_the_matrix():
    rows = np.c_[ROWS, ROWS @ np.random.default_rng(0).normal(size=(10, 20)) / 5]
    projection = learn(rows, LABELS, "nca", pca=10)
    found = projection.transform(rows)
    assert projection.matrix.shape == (10, 30)
    assert naive.one_nn(found[:100], LABELS[:100], found[100:], LABELS[100:]) > 0.85


def test_rows_on_disk_give_the_same_matrix(tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    lazy = learn(np.load(tmp_path / "rows.npy", mmap_mode="r"), LABELS, "nca", epochs=20, memory="10MB")
    assert np.array_equal(lazy.matrix, learn(ROWS, LABELS, "nca", epochs=20).matrix)


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "width"), [(5000, 5), (150_000, 128)])
def test_training_makes_no_array_of_rows_by_rows_and_no_copy_of_the_rows(rows, width):
    features = np.random.default_rng(0).standard_normal((rows, width), np.float32)

    def stop(stage, done, total):
        if done == 12:
            raise TimeoutError

    learn(ROWS, LABELS, "nca", epochs=1)  # so that importing JAX is not counted
    tracemalloc.start()
    with pytest.raises(TimeoutError):
        learn(features, np.arange(rows) % 3, "nca", norm="l2", progress=stop)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 70e6


def test_progress_shows_the_loss_at_every_step():
    calls = []
    learn(ROWS, LABELS, "nca", epochs=3, progress=lambda *call: calls.append(call))
    assert [call[1:] for call in calls if "epoch" in call[0] and "loss" in call[0]] == [(1, 3), (2, 3), (3, 3)]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5))])
@pytest.mark.parametrize(("method", "most"), [("nca", 0.15), ("lmnn", 0.25)])
@pytest.mark.slow
def test_iris_is_parted_as_well_as_metric_learns_own_tests_ask(method, most, seed):
    rows, labels = load_iris(return_X_y=True)
    lengths = squareform(pdist(learn(rows, labels, method, seed=seed).transform(rows)))
    ratios = [lengths[own][:, own].mean() / lengths[own][:, ~own].mean() for own in labels == np.arange(3)[:, None]]
    assert np.mean(ratios) < most


def test_a_run_of_few_steps_says_so():
    assert "That is only 10 steps" in learn(ROWS, LABELS, "nca", recipe="paper").notes[-2]
    assert not any("too few" in note for note in learn(ROWS, LABELS, "nca", recipe="paper", epochs=50).notes)


def test_mlkr_finds_the_features_that_numbers_depend_on():
    rows, queries = np.random.default_rng(0).normal(size=(2, 150, 10))
    values, truth = (1e6 * np.sin(part[:, 0] + part[:, 1]) for part in (rows, queries))
    projection = learn(rows, values, "mlkr")
    assert projection.notes[-1].startswith("Learning helped in validation: R squared")
    score = partial(mk.evaluate, rows, values, queries, truth, task="regression", k=5)
    assert score(projection=projection).test_score > 0.9 > 0.6 > score().test_score


def test_a_users_loss_gets_numbers_with_mean_0_and_variance_1():
    def moments(embeddings, values):
        return 0 * embeddings.sum() + values[:, 1].mean() + values[:, 1].var()

    projection = learn(ROWS, 7 + 3 * QUERIES[:, :2], moments, task="regression", holdout=0, epochs=1)
    assert projection.history["loss"][0] == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("norm", ["auto", "categorical-zscore"])
def test_a_table_with_text_and_gaps_is_encoded_first(norm):
    table = pd.DataFrame({"noise": np.r_[np.nan, ROWS[1:, 0]], "kind": np.array(["elk", "fox", "owl"])[LABELS]})
    projection = learn(table, LABELS, "lda", categorical=True, missing="median", norm=norm)
    assert projection.name.count("categorical") == 1
    found = projection.transform(table)
    assert naive.one_nn(found[:100], LABELS[:100], found[100:], LABELS[100:]) == 1
    assert set(projection.held_out) == set(np.flatnonzero(projection.may_validate(mk.Pipeline(projection).read(table))))


def test_wide_sparse_rows_get_a_truncated_svd_and_are_never_made_dense():
    rng = np.random.default_rng(0)
    words = np.c_[rng.integers(10, size=(150, 5)) + 10 * LABELS[:, None], rng.integers(30, 100_000, size=(150, 5))]
    rows = sparse.csr_array((np.ones(1500), (np.repeat(np.arange(150), 10), words.ravel())), shape=(150, 100_000))
    projection = learn(rows, LABELS, "lda", pca=20, memory="100MB")
    assert norm_of(projection).startswith("l2+svd20") and projection.notes[0].startswith("A truncated SVD first")
    found = projection.transform(rows)
    assert naive.one_nn(found[:100], LABELS[:100], found[100:], LABELS[100:]) == 1


def test_three_rows_are_enough():
    projection = learn([[0.0, 1], [1, 1], [5, 0]], ["a", "a", "b"], "whiten")
    assert np.isfinite(projection.matrix).all() and projection.notes[-1].startswith("No rows were held out")


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("ncaa", {}, "unknown method 'ncaa'; choose from cosine-nca, nca"),
        ("nca", {"margin": 1}, "nca has no setting `margin`; its settings are `loss_temperature`"),
        ("nca", {"loss_temperature": 0}, "loss_temperature must be above 0"),
        ("nca", {"learning_rate": float("nan")}, "learning_rate must be above 0"),
        ("nca", {"epochs": 0}, "epochs must be at least 1"),
        ("nca", {"batch_size": 2}, "batch_size must be at least 4"),
        ("nca", {"dim": 11}, "dim is 11, but nca finds at most 10"),
        ("nca", {"pca": 11}, "pca is 11, but there are only 10 features"),
        ("nca", {"holdout": 1}, "holdout must be at least 0 and at most 0.9"),
        ("nca", {"recipe": "best"}, "unknown recipe 'best'"),
        ("nca", {"groups": [1, 2]}, "groups has 2 values"),
        ("nca", {"memory": "100kB"}, "a batch of 150 rows needs .* lower `batch_size`"),
        ("lmnn", {"mu": 1.5}, "mu must be at least 0 and at most 1"),
        ("semihard", {"margin": "adaptive"}, "'adaptive' for contrastive and binomial"),
        ("semihard", {"margin": 0, "band": True}, "the band holds no triplets"),
        ("nca", {"task": "regression"}, "nca cannot learn from numbers or several labels a row; choose from mlkr"),
        ("nca", {"score": "f1"}, "unknown score 'f1'; choose from accuracy, map, mrr"),
        ("lda", {"parameters": {"ridge": 1.0}}, "lda is solved, and trains no `parameters`"),
        ("nca", {"parameters": {"scale": 1.0}}, "nca has no setting `scale`"),
        ("arcface", {"parameters": {"scale": 1.0}, "scale": 2}, "both as a setting and among the `parameters`"),
        (lambda rows, labels, t: t, {"parameters": {"t": "a"}}, "`parameters` must hold finite numbers"),
        (lambda rows, labels: 0, {"parameters": {"t": 1}}, "cannot be called as .* unexpected keyword argument 't'"),
        ("arcface", {"parameters": [10.0]}, r"`parameters` must give each .* as in {'scale': 10.0}, but is \[10.0\]"),
        ("arcface", {"margin": 28.6}, "`margin` is in radians"),
        ("lda", {"dim": 3}, "lda finds at most 2"),
        ("lda", {"epochs": 3}, "lda is not trained on batches, so it has no `epochs`"),
        ("itml", {"pairs": 10**13}, "pairs needs .* lower `pairs`"),
    ],
)
def test_bad_options_are_named(method, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        learn(ROWS, LABELS, method, **options)


def test_a_learner_refuses_a_list_of_parameters_when_it_is_made():
    with pytest.raises(TypeError, match="`parameters` must give each first value under the loss's keyword"):
        mk.Learner("arcface", parameters=["scale"])


def test_a_norm_that_narrows_the_rows_bounds_the_width():
    assert learn(ROWS, LABELS, "whiten", norm="svd4").dim == 4
    with pytest.raises(ValueError, match="dim is 6, but nca finds at most 4"):
        learn(ROWS, LABELS, "nca", norm="svd4", dim=6)


def test_labels_that_nothing_can_be_learned_from_are_named():
    with pytest.raises(ValueError, match="every label is 'elk'"):
        learn(ROWS, ["elk"] * 150, "nca")
    with pytest.raises(ValueError, match="every row has a label of its own"):
        learn(ROWS, np.arange(150), "nca")


@pytest.mark.parametrize(("method", "remedy"), [("nca", "`dim` or `pca`"), ("whiten", "`pca`")])
def test_a_matrix_that_cannot_fit_is_refused(method, remedy):
    with pytest.raises(ValueError, match=f"a 1,000,000 by 1,000,000 matrix needs 40.0 TB.* set {remedy}"):
        learn(np.zeros((4, 10**6), np.uint8), [0, 0, 1, 1], method)


@pytest.mark.slow
def test_solved_learners_do_not_import_jax():
    code = "import sys, metricknn as mk; mk.learn([[0], [1], [5], [7]], list('aabb'), 'itml'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "metricknn.learning" in modules and "jax" not in modules
