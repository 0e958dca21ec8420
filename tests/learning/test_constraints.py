"""Learning from pairs and triplets."""

import naive_learning as naive
import numpy as np
import pytest
from sklearn.metrics import matthews_corrcoef, roc_auc_score

import metricknn as mk
from metricknn.data.units import Units
from metricknn.learning.supervision.pairs import RowPairs
from metricknn.learning.supervision.triplets import RowTriplets

pytestmark = pytest.mark.slow

ROWS, LABELS = naive.noisy_blobs()
QUERIES, TRUTH = naive.noisy_blobs(seed=1)
RNG = np.random.default_rng(0)
ANY = np.array([RNG.choice(150, 3, replace=False) for _ in range(2000)])
PAIRS = ANY[:600, :2]
SIMILAR = LABELS[PAIRS[:, 0]] == LABELS[PAIRS[:, 1]]
TRIPLETS = ANY[(LABELS[ANY[:, 0]] == LABELS[ANY[:, 1]]) & (LABELS[ANY[:, 0]] != LABELS[ANY[:, 2]])]
GIVEN = {
    "alike pairs": {"pairs": PAIRS[SIMILAR]},
    "pairs": {"pairs": PAIRS, "similar": SIMILAR},
    "triplets": {"triplets": TRIPLETS},
}
QUICK = {"batch_size": 120, "epochs": 30}  # one shape, so that each loss compiles once
HELPED_180 = "Learning helped in validation: pair log AUC on 180 held-out"


def accuracy(projection):
    return naive.one_nn(projection.transform(ROWS), LABELS, projection.transform(QUERIES), TRUTH)


def lengths(embeddings, pairs):
    return np.linalg.norm(embeddings[pairs[:, 0]] - embeddings[pairs[:, 1]], axis=1)


@pytest.mark.parametrize("kind", GIVEN)
@pytest.mark.parametrize("method", ["cosine-nca", "itml", "mmc", "rca"])
def test_each_kind_finds_classes_that_plain_knn_misses(method, kind):
    projection = mk.learn(ROWS, method=method, **GIVEN[kind], **(QUICK if method == "cosine-nca" else {}))
    assert accuracy(projection) > 0.8
    assert any(note.startswith("Dropped") for note in projection.notes)
    assert (projection.threshold is None) == (kind == "triplets")


@pytest.mark.parametrize("kind", ["pairs", "triplets"])
@pytest.mark.parametrize("method", ["nca", "semihard", "lmnn", "contrastive", "supcon"])
def test_other_losses_take_them_too(method, kind):
    assert accuracy(mk.learn(ROWS, method=method, **GIVEN[kind], **QUICK)) > 0.8


def test_a_users_loss_reads_them_through_pair_masks():
    def hinge(embeddings, labels):
        total, _ = mk.losses.triplet_hinge(mk.losses.distances(embeddings), *mk.losses.pair_masks(labels), 0.5)
        return total

    assert accuracy(mk.learn(ROWS, method=hinge, triplets=TRIPLETS, **QUICK)) > 0.8
    with pytest.raises(TypeError, match=r"read them with metricknn\.losses\.pair_masks"):
        mk.learn(ROWS, method=lambda embeddings, labels: (labels[:, None] == labels).mean(), pairs=PAIRS)


def test_graded_triplets_recover_the_metric_that_ordered_them():
    rows = np.random.default_rng(1).normal(size=(150, 10))
    hidden = rows * np.r_[3, 2, 1, np.zeros(7)]
    in_order = lengths(hidden, ANY[:, [0, 1]]) < lengths(hidden, ANY[:, [0, 2]])
    triplets = np.where(in_order[:, None], ANY, ANY[:, [0, 2, 1]])
    found = mk.learn(rows, method="semihard", triplets=triplets[:1500], **QUICK).transform(rows)
    assert np.mean(lengths(found, triplets[1500:, [0, 1]]) < lengths(found, triplets[1500:, [0, 2]])) > 0.93


def test_pairs_that_never_share_a_row_are_reported_to_help():
    rows, labels = map(np.concatenate, zip(*map(naive.noisy_blobs, range(6)), strict=True))
    pairs = np.argsort(labels, kind="stable").reshape(-1, 2)
    assert mk.learn(rows, method="mmc", pairs=pairs).notes[-1].startswith(HELPED_180)


@pytest.mark.parametrize("seed", range(3))
def test_random_pairs_teach_nothing_and_the_notes_say_so(seed):
    """Noise in 100 features can be fitted, so a pair that was learned from would give itself away."""
    rng = np.random.default_rng(seed)
    projection = mk.learn(rng.normal(size=(300, 100)), method="rca", pairs=rng.permutation(300).reshape(-1, 2)[:90])
    assert projection.notes[-1].startswith("Learning did not help") and projection.auc < 0.7


def test_no_pair_is_lost_to_the_split_where_none_need_be():
    pairs = np.random.default_rng(0).permutation(150).reshape(-1, 2)
    supervision = RowPairs.of(Units(150), pairs)
    kept, held = supervision.hold_out(0.2, 0)
    assert (len(supervision.select(kept).members), len(supervision.select(held).members)) == (60, 15)


@pytest.mark.parametrize("seed", range(3))
def test_crossing_pairs_are_dropped_and_groups_and_copies_stay_whole(seed):
    groups = np.arange(150) // 2
    copies = np.r_[np.arange(140), np.arange(0, 50, 5)]
    supervision = RowPairs.of(Units(150, groups, copies), PAIRS, SIMILAR)
    kept, held = supervision.hold_out(0.2, seed)
    assert len(held) >= 30 and not set(groups[kept]) & set(groups[held]) and not set(copies[kept]) & set(copies[held])
    inside = [(a, b, alike) for (a, b), alike in zip(PAIRS, SIMILAR, strict=True) if a in kept and b in kept]
    taught = supervision.select(kept)
    assert np.column_stack([kept[taught.members], taught.grades]).tolist() == np.array(inside).tolist()
    scored = supervision.validation(held, 10_000, mk.Engine(), np.random.default_rng(0))
    assert set(scored.rows) <= set(held)
    assert scored.measure(np.eye(3)[LABELS[scored.rows]]).mean() == 1


def test_the_threshold_and_auc_are_those_of_the_held_out_pairs(tmp_path):
    projection = mk.learn(ROWS, method="rca", pairs=PAIRS, similar=np.where(SIMILAR, 1, -1), holdout=0.4)
    held = np.isin(PAIRS, projection.held_out).all(axis=1)
    closeness = -lengths(projection.transform(ROWS), PAIRS[held])
    assert projection.auc == pytest.approx(roc_auc_score(SIMILAR[held], closeness))
    said = projection.alike(ROWS[PAIRS[held, 0]], ROWS[PAIRS[held, 1]])
    best = max(matthews_corrcoef(SIMILAR[held], closeness >= cut) for cut in closeness)
    assert matthews_corrcoef(SIMILAR[held], said) == pytest.approx(best)
    mk.Pipeline(projection, k=1).fit(ROWS, LABELS).save(tmp_path / "model.npz")
    loaded = mk.load(tmp_path / "model.npz").projection
    assert (loaded.threshold, loaded.auc) == (projection.threshold, projection.auc)


def test_a_chain_of_alike_pairs_is_believed_unless_it_holds_an_unlike_pair():
    pairs = [[0, 1], [1, 2], [3, 4], [4, 5], [3, 5], [6, 7]]
    supervision = RowPairs.of(Units(8), pairs, [1, 1, 1, 1, 0, 1])
    rows, (positives, negatives) = next(supervision.batches(12, RNG, paper=False))
    found = {(a, b) for a, b in rows[np.argwhere(positives)].tolist() if a < b}
    assert found == {(0, 1), (1, 2), (0, 2), (3, 4), (4, 5), (6, 7)}
    assert np.array_equal(negatives, ~positives & (rows[:, None] != rows))


def test_a_batch_of_triplets_holds_exactly_those_triplets():
    triplets = [[0, 1, 2], [0, 2, 3], [1, 0, 3]]
    rows, (positives, negatives) = next(RowTriplets.of(Units(4), triplets).batches(10, RNG, paper=False))
    assert sorted(rows[np.argwhere(positives[:, :, None] & negatives[:, None])].tolist()) == triplets


@pytest.mark.parametrize("method", ["itml", "mmc", "rca"])
def test_one_pair_is_enough(method):
    projection = mk.learn(ROWS, method=method, pairs=[[0, 3]])
    assert np.isfinite(projection.matrix).all() and "which flatter it" in projection.notes[-2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "one of labels, `pairs`, `triplets` and `relevant`, but was given none"),
        ({"labels": LABELS, "pairs": PAIRS}, "was given labels and `pairs`"),
        ({"labels": "itml", "pairs": PAIRS}, 'name the method as `method="itml"`'),
        ({"triplets": TRIPLETS, "similar": SIMILAR}, "give `pairs` too"),
        ({"pairs": TRIPLETS}, r"shaped \(m, 2\)"),
        ({"pairs": [[0, 150]]}, "names row 150, but the rows are numbered 0 to 149"),
        ({"pairs": [[0, -1]]}, "names row -1"),
        ({"pairs": [[0, 1.5]]}, "whole row numbers"),
        ({"pairs": PAIRS, "similar": SIMILAR[1:]}, "each of the 600 pairs"),
        ({"pairs": [[0, 1]], "similar": [0.5]}, "but holds 0.5"),
        ({"pairs": [[0, 1], [2, 2]], "similar": [False, True]}, "needs a pair of two rows that are alike"),
        ({"triplets": [[0, 1, 0]]}, "names a row twice"),
        (
            {"pairs": PAIRS, "validate": "classes"},
            "but there are 0; give labels that say which rows are of one identity",
        ),
        ({"triplets": TRIPLETS, "score": "eer"}, "triplets have a score of their own"),
        ({"pairs": PAIRS, "score": "map-at-r"}, "unknown score 'map-at-r'; choose from pair-auc"),
        ({"pairs": PAIRS, "method": "lda"}, "lda cannot learn from pairs; choose from cosine-nca"),
    ],
)
def test_bad_constraints_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mk.learn(ROWS, **options)


def test_many_classes_of_two_rows_are_held_out_and_scored_as_pairs():
    rows, labels = map(np.concatenate, zip(*map(naive.noisy_blobs, range(6)), strict=True))
    rows = rows[np.argsort(labels, kind="stable")]
    projection = mk.learn(rows, np.arange(900) // 2, "mmc")
    assert set(np.bincount(projection.held_out // 2)) == {0, 2}
    assert projection.notes[-1].startswith(HELPED_180) and accuracy(projection) > 0.8
