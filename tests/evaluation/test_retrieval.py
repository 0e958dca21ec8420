import csv
import json
import warnings

import naive_evaluation
import naive_retrieval as naive
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import metricknn as mk
from metricknn.search import rankings

ROWS, LABELS, QUERIES, TRUTH = DATA = naive_evaluation.split(250, classes=8, gap=2.5)
ROWS[140:] = ROWS[:10]  # copies, of another class
DISTANCES = naive.squared(QUERIES, ROWS)
SAME = TRUTH[:, None] == LABELS
BY_CLASS = {"labels": LABELS, "query_labels": TRUTH}
RNG = np.random.default_rng(0)
GRADES = RNG.integers(-1, 4, SAME.shape) * (SAME | (RNG.random(SAME.shape) < 0.02))
JUDGED = np.c_[np.argwhere(GRADES), GRADES[GRADES != 0]]


def values(found):
    return {key: estimate.value for key, estimate in found.scores.items()}


def close(expected):
    return pytest.approx(expected, abs=1e-12)


@pytest.fixture(params=["sorted", pytest.param("counted", marks=pytest.mark.slow)])
def route(request, monkeypatch):
    monkeypatch.setattr(rankings, "_MOST_SORTED_VALUES", np.inf if request.param == "sorted" else 0)


def test_labels_give_the_slow_version_s_scores(route):
    found = mk.evaluate_retrieval(ROWS, QUERIES, **BY_CLASS, at=[2, 7, 1000])
    assert values(found) == close(naive.scores(DISTANCES, SAME, at=[2, 7, 1000]))
    assert found.cmc[[1, 6, -1]] == close([found.scores[f"hit_at_{k}"].value for k in (2, 7, 1000)])
    assert found.scores["map"].low < found.scores["map"].value < found.scores["map"].high


def test_rows_among_themselves(route):
    expected = naive.scores(naive.squared(ROWS, ROWS), LABELS[:, None] == LABELS, np.eye(len(ROWS), dtype=bool))
    assert values(mk.evaluate_retrieval(ROWS, labels=LABELS)) == close(expected)


def test_market_s_rule_hides_only_the_same_class_under_the_same_camera(route):
    cameras, own = np.arange(150) % 3, 2 - np.arange(100) % 3
    found = mk.evaluate_retrieval(ROWS, QUERIES, **BY_CLASS, groups=cameras, query_groups=own)
    assert values(found) == close(naive.scores(DISTANCES, SAME, SAME & (own[:, None] == cameras)))


def test_graded_judgements(route):
    found = mk.evaluate_retrieval(ROWS, QUERIES, relevant=JUDGED[JUDGED[:, 0] >= 5])
    assert values(found) == close(naive.scores(DISTANCES[5:], GRADES[5:]))
    assert found.scored.tolist() == list(range(5, 100))
    apart = mk.evaluate_retrieval(ROWS, QUERIES, relevant=JUDGED, groups=range(150), query_groups=range(100))
    assert values(apart) == close(naive.scores(DISTANCES, GRADES, np.eye(100, 150, dtype=bool)))


def test_a_query_with_nothing_to_find_is_left_out_unless_it_was_judged():
    with pytest.warns(UserWarning, match="1 of the 2 queries may meet no reference of their class"):
        found = mk.evaluate_retrieval([[0], [1]], [[0.1], [1.1]], labels=["a", "b"], query_labels=["a", "new"])
    assert found.scores["map"].value == 1
    judged = mk.evaluate_retrieval([[0], [1]], [[0], [1], [2]], relevant=[[0, 0, 1], [1, 1, 0]])
    assert judged.scores["map"].value == judged.cmc[-1] == 0.5


def test_sparse_rows_and_a_small_memory_change_nothing():
    rows, queries = (np.pad(part, ((0, 0), (0, 100))) for part in (ROWS, QUERIES))
    expected = close(naive.scores(DISTANCES, SAME))
    assert values(mk.evaluate_retrieval(csr_array(rows), csr_array(queries), **BY_CLASS)) == expected
    assert values(mk.evaluate_retrieval(rows, queries, **BY_CLASS, memory="300kB")) == expected


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_query_expansion(metric):
    rows, queries = (naive.unit(part) if metric == "cosine" else part for part in (ROWS, QUERIES))
    expanded = queries + rows[naive.squared(queries, rows).argsort(axis=1, kind="stable")[:, :3]].sum(axis=1)
    distances = naive.squared(naive.unit(expanded) if metric == "cosine" else expanded / 4, rows)
    found = mk.evaluate_retrieval(ROWS, QUERIES, **BY_CLASS, metric=metric, rerank=mk.QueryExpansion(3))
    assert values(found) == close(naive.scores(distances, SAME))
    assert (found.top(9) == distances.argsort(axis=1, kind="stable")[:, :9]).all()
    assert "Not re-ranked" in found.sections[0].tables[0].rows[0]


@pytest.mark.parametrize("settings", [{}, {"k1": 5, "k2": 1, "weight": 0.8}])
def test_k_reciprocal_on_the_sparse_graph_equals_the_dense_version(route, settings):
    rows = ROWS[:140]
    cameras, own = np.arange(140) % 3, np.arange(100) % 3
    given = {"labels": LABELS[:140], "query_labels": TRUTH, "groups": cameras, "query_groups": own}
    found = mk.evaluate_retrieval(rows, QUERIES, **given, metric="cosine", rerank=mk.KReciprocal(**settings))
    distances = naive.k_reciprocal(naive.unit(np.r_[rows, QUERIES]), **settings)[140:, :140]
    hidden = SAME[:, :140] & (own[:, None] == cameras)
    assert values(found) == close(naive.scores(distances, SAME[:, :140], hidden))
    assert (found.top(60) == np.where(hidden, np.inf, distances).argsort(axis=1)[:, :60]).all()
    assert values(found.before) == values(mk.evaluate_retrieval(rows, QUERIES, **given, metric="cosine"))


def test_k_reciprocal_among_the_rows_themselves():
    found = mk.evaluate_retrieval(QUERIES + 1e4, labels=TRUTH, rerank="k-reciprocal")
    expected = naive.scores(naive.k_reciprocal(QUERIES), TRUTH[:, None] == TRUTH, np.eye(100, dtype=bool))
    assert values(found) == close(expected)
    assert "uses the other queries" in found.verdict
    record = json.loads(mk.report.to_json(found))
    assert record["comparisons"][0]["gain"]["value"] == close(expected["map"] - found.before.scores["map"].value)
    assert "hit@5" in found._repr_html_()


def test_the_paired_test_counts_classes_and_leaves_out_queries_that_taught():
    plain = mk.evaluate_retrieval(ROWS, QUERIES, **BY_CLASS)
    projection = mk.learn(np.r_[ROWS, QUERIES[:20]], np.r_[LABELS, TRUTH[:20]], "lda", dim=2)
    with pytest.warns(UserWarning, match="learned from 20 of the 100 queries"):
        learned = mk.evaluate_retrieval(ROWS, QUERIES, **BY_CLASS, projection=projection)
    comparison = learned.against(plain)
    assert (comparison.finding, comparison.size) == ("better", 8)
    assert comparison.gain.value == close(learned.scores["map"].value - naive.scores(DISTANCES[20:], SAME[20:])["map"])
    with pytest.raises(ValueError, match="cannot judge it"):
        mk.evaluate_retrieval(ROWS, labels=LABELS, projection=projection)
    with pytest.raises(ValueError, match="different rows"):
        plain.against(mk.evaluate_retrieval(ROWS, QUERIES, labels=LABELS, query_labels=TRUTH[::-1]))


@pytest.mark.slow
@pytest.mark.parametrize("score", ["map", "ndcg-at-10"])
def test_evaluate_tune_and_learn_choose_by_these_scores(score):
    key = score.replace("-", "_")
    result = mk.evaluate(*DATA, score=score, k=3, copies=False)
    assert result.goal.value(result.measured) == close(naive.scores(DISTANCES, SAME)[key])
    winner = mk.tune(*DATA, score=score, metrics=["euclidean"], norms=["none"], methods=["lda"], probe=False).winner
    rows, queries = map(winner.projection.transform, (ROWS, QUERIES))
    again = mk.evaluate_retrieval(rows, queries, **BY_CLASS, metric=winner.metric)
    assert winner.projection.method == "lda"
    assert winner.retrieval[key].value == close(again.scores[key].value)
    assert winner.goal.title in winner.projection.notes[-1]


@pytest.mark.slow
def test_the_interval_covers_the_score_of_new_classes():
    labels = np.arange(200) % 20
    found = []
    for rng in map(np.random.default_rng, range(300)):
        rows = rng.normal(size=(20, 8))[labels] + 0.7 * rng.normal(size=(200, 8))
        given = {"labels": labels[:140], "query_labels": labels[140:], "at": 1}
        found.append(mk.evaluate_retrieval(rows[:140], rows[140:], **given).scores["map"])
    value, low, high = np.transpose(found)
    assert 0.91 < np.mean((low <= value.mean()) & (value.mean() <= high)) < 0.99


def test_files_of_trec_and_beir(tmp_path):
    expected = values(mk.evaluate_retrieval(ROWS, QUERIES, relevant=JUDGED))
    forms = {"trec": ("", "{} 0 {} {}\n"), "beir.tsv": ("query-id\tcorpus-id\tscore\n", "{}\t{}\t{}\r\n")}
    for name, (header, line) in forms.items():
        (tmp_path / name).write_text(header + "".join(line.format(*one) for one in JUDGED))
        assert values(mk.evaluate_retrieval(ROWS, QUERIES, relevant=tmp_path / name)) == expected


WRITERS = {
    "spreadsheet.csv": lambda frame, path: frame.to_csv(path, sep=";", index=False, encoding="utf-8-sig"),
    "quoted.tsv": lambda frame, path: frame.astype(str).to_csv(path, sep="\t", index=False, quoting=csv.QUOTE_ALL),
    "with_index.csv": lambda frame, path: frame.to_csv(path),
    "documents_first.csv": lambda frame, path: frame.iloc[:, [1, 2, 0]].to_csv(path, index=False),
    "ir_datasets.tsv": lambda frame, path: frame.assign(iteration=0).to_csv(path, sep="\t", index=False),
    "table.parquet": lambda frame, path: frame.to_parquet(path),
    "indexed.parquet": lambda frame, path: frame.set_index("query-id").to_parquet(path),
    "records.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "array.npy": lambda frame, path: np.save(path, frame.to_numpy(float)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_file_of_judgements_names_rows_by_their_ids(tmp_path, name):
    ids = np.random.default_rng(0).permutation(len(ROWS))
    np.savez(tmp_path / "rows.npz", X=ROWS, id=ids)
    documents = mk.load_dataset(tmp_path / "rows.npz", id_column="id", need_labels=False, split=False).training
    frame = pd.DataFrame({"query-id": JUDGED[:, 0], "corpus-id": ids[JUDGED[:, 1]], "score": JUDGED[:, 2]})
    WRITERS[name](frame, tmp_path / name)
    found = mk.evaluate_retrieval(documents, QUERIES, relevant=tmp_path / name)
    assert values(found) == values(mk.evaluate_retrieval(ROWS, QUERIES, relevant=JUDGED))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 0 150 1", "line 1 of qrels names the reference '150', but they are numbered 0 to 149"),
        ("0 1\nq7 1", "line 2 of qrels names the query 'q7'"),
        ("0 Q0 1 1 0.5 run", "has 6 columns"),
        ("0,1,good", "'good' for a grade"),
        ("0 1 1\n0 1 2", "two grades for query 0 and reference 1"),
        ("0 1 0", "nothing to retrieve"),
    ],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "qrels").write_text(text)
    with pytest.raises(ValueError, match=message):
        mk.evaluate_retrieval(ROWS, QUERIES, relevant=tmp_path / "qrels")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "give `labels` or `relevant`"),
        ({"labels": LABELS}, "give `query_labels`"),
        (BY_CLASS | {"relevant": JUDGED}, "give one of them"),
        (BY_CLASS | {"groups": LABELS}, "only one side has groups"),
        (BY_CLASS | {"groups": LABELS, "query_groups": TRUTH}, "no query may meet"),
        (BY_CLASS | {"query_labels": TRUTH + 8}, "no query may meet"),
        (BY_CLASS | {"rerank": "best"}, "choose from query-expansion, k-reciprocal"),
        (BY_CLASS | {"rerank": "k-reciprocal", "metric": "manhattan"}, "re-ranking needs"),
        (BY_CLASS | {"exact_ranks": 5}, "leave out `exact_ranks`"),
        (BY_CLASS | {"at": [0]}, "at least 1"),
        ({"relevant": [[100, 0]]}, "names query 100"),
        ({"relevant": [[0.5, 0]]}, "whole row numbers"),
        ({"relevant": SAME}, "its shape is"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        mk.evaluate_retrieval(ROWS, QUERIES, **settings)


def test_dino_s_table():
    rows, labels, queries, truth = naive_evaluation.split(300, classes=12, gap=4)
    table = mk.knn_table(rows[::-1], labels[::-1], queries, truth, at=[2, 10, 100])
    for k in (2, 10, 100):
        assert (table.top1[k].value, table.top5[k].value) == close(tuple(naive.dino(rows, labels, queries, truth, k)))
    assert f"{100 * table.top5[10].value:.2f}" in table._repr_html_()
    assert json.loads(mk.report.to_json(table))["table"][0]["k"] == 2
    with pytest.warns(UserWarning, match="training"):
        assert mk.knn_table(rows, labels, queries, truth + 20, at=10).top5[10].value == 0
    with pytest.raises(ValueError, match="only 180 references; lower `at`"):
        mk.knn_table(rows, labels, queries, truth)


@pytest.mark.pretrained
def test_equal_to_pytorch_metric_learning(request):
    import torch
    from pytorch_metric_learning.distances import LpDistance
    from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator
    from pytorch_metric_learning.utils.inference import CustomKNN

    torch.set_default_dtype(torch.float64)  # in which it takes the reciprocal ranks
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    names = {
        "mean_average_precision": "map",
        "mean_average_precision_at_r": "map_at_r",
        "mean_reciprocal_rank": "mrr",
        "precision_at_1": "precision_at_1",
        "r_precision": "r_precision",
    }
    rows, labels, queries, truth = map(torch.tensor, naive_evaluation.split(250, classes=8, gap=2.5))
    calculator = AccuracyCalculator(tuple(names), knn_func=CustomKNN(LpDistance(normalize_embeddings=False)))
    theirs = calculator.get_accuracy(queries, truth, rows, labels)
    ours = values(mk.evaluate_retrieval(rows, queries, labels=labels, query_labels=truth))
    assert theirs == pytest.approx({name: ours[key] for name, key in names.items()}, abs=1e-9, rel=0)


@pytest.mark.pretrained
def test_equal_to_trec_eval():
    import pytrec_eval

    names = {"map": "map", "recip_rank": "mrr", "Rprec": "r_precision", "P_1": "precision_at_1"}
    for theirs, key in {"ndcg_cut": "ndcg", "recall": "recall", "success": "hit"}.items():
        names |= {f"{theirs}_{k}": f"{key}_at_{k}" for k in (1, 5, 10, 100)}
    judged = np.r_[[[0, 3, 0]], JUDGED[(JUDGED[:, 0] > 1) & (JUDGED[:, 1] < 140)]]
    qrels = {}
    for query, row, grade in judged.tolist():
        qrels.setdefault(str(query), {})[str(row)] = grade
    run = {str(query): {str(row): -d for row, d in enumerate(line)} for query, line in enumerate(DISTANCES[:, :140])}
    by_query = pytrec_eval.RelevanceEvaluator(qrels, set(names)).evaluate(run).values()
    ours = values(mk.evaluate_retrieval(ROWS[:140], QUERIES, relevant=judged))
    for name, key in names.items():
        assert ours[key] == pytest.approx(np.mean([one[name] for one in by_query]), abs=1e-9, rel=0)


@pytest.mark.parametrize("count", [1, 3])
def test_a_few_queries_that_gain_alike_prove_nothing(count):
    queries, relevant = [[1.0, 0.0]] * count, [[query, 1] for query in range(count)]
    plain, better = (
        mk.evaluate_retrieval([[1.0, 1.0], [9.0, 0.0]], queries, relevant=relevant, metric=metric)
        for metric in ("euclidean", "cosine")
    )
    comparison = better.against(plain, "mrr")
    assert comparison.gain.low < 0 < comparison.gain.value == 0.5
    assert comparison.p_value > 0.2
    with pytest.raises(TypeError, match="against"):
        mk.compare(plain, better)


def test_queries_that_are_references_get_a_warning_unless_groups_keep_them_apart():
    copied = {"labels": LABELS, "query_labels": LABELS[20:50]}
    with pytest.warns(UserWarning, match="30 of 30 query rows are exact copies of reference rows"):
        mk.evaluate_retrieval(ROWS, ROWS[20:50], **copied)
    with pytest.warns(UserWarning, match="30 of 30 test rows are exact copies"):
        mk.knn_table(ROWS, LABELS, ROWS[20:50], LABELS[20:50], at=5)
    with warnings.catch_warnings(action="error"):
        mk.evaluate_retrieval(ROWS, ROWS[20:50], **copied, groups=np.arange(len(ROWS)), query_groups=np.arange(20, 50))


@pytest.mark.parametrize(
    "score",
    [
        lambda y: mk.evaluate_retrieval(ROWS, labels=y),
        lambda y: mk.evaluate_pairs(ROWS, y),
        lambda y: mk.evaluate(ROWS, y),
    ],
)
def test_minus_one_among_numbered_identities_gets_a_warning(score):
    with pytest.warns(UserWarning, match="label -1 count as one class"):
        score(np.arange(len(ROWS)) % 8 - 1)
    with warnings.catch_warnings(action="error"):
        score(np.arange(len(ROWS)) % 3 - 1)  # as for sentiments


def test_rows_of_a_large_group_are_ranked_although_they_meet_few_references():
    groups = np.maximum(np.arange(140), 130)
    labels = np.arange(140) % 2
    found = mk.evaluate(ROWS[:140], labels, groups=groups, retrieval=True).retrieval
    expected = naive.scores(naive.squared(ROWS[:140], ROWS[:140]), labels[:, None] == labels, groups[:, None] == groups)
    assert found["map_at_r"].value == close(expected["map_at_r"])


def test_a_result_has_its_goal_among_its_scores():
    result = mk.evaluate(ROWS, LABELS, QUERIES, TRUTH, k=1, score="map")
    assert result.scores["map"] == result.retrieval["map"]
