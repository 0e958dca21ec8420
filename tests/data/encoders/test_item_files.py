"""Files of texts and images, read and given to the commands."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from items import LABELS, QUERIES, TEXTS, predicted, run, write_images, write_table
from numpy.testing import assert_array_equal

import metricknn as mk

pytestmark = pytest.mark.usefixtures("folder", "embedding_cache", "batches")
TICKETS = {"text": TEXTS, "label": LABELS}
DATES = [f"2024-02-{day % 28 + 1:02} 10:{day:02}:00" for day in range(45)]


def whole(path, **options):
    return mk.load_dataset(path, split=False, **options)


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(
    ("columns", "header"),
    [
        (TICKETS, True),
        (TICKETS, False),
        ({"Topic": LABELS, "Customer message": TEXTS}, True),
        ({"n": range(45), "sent": DATES, "message": TEXTS, "topic": LABELS}, True),
        ({"": range(45), "ticket_id": range(7, 500, 11), "via": ["app", "web", "web"] * 15} | TICKETS, True),
    ],
)
def test_a_table_of_text_as_people_save_it(columns, header, delimiter):
    columns = {name: list(values)[:45] for name, values in columns.items()}
    for count in (45, 9):
        found = whole(write_table("a.csv", {name: cells[:count] for name, cells in columns.items()}, header, delimiter))
        assert (found.training.items.tolist(), found.labels.tolist()) == (TEXTS[:count], LABELS[:count])
        assert "all-MiniLM" in " ".join(found.notes)


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_other_formats_give_the_rows_of_python(suffix):
    frame = pd.DataFrame({"text": TEXTS, "label": pd.factorize(np.array(LABELS))[0]})
    frame.to_parquet("a.parquet")
    frame.to_json("a.jsonl", orient="records", lines=True)
    assert_array_equal(whole(f"a.{suffix}").training, mk.embed(TEXTS))


def test_text_beside_numbers_or_categories_is_embedded_only_on_request():
    write_table("a.csv", TICKETS | {"subject": DATES, "age": np.arange(45) / 2})
    assert whole("a.csv").training.shape == (45, 1)
    assert whole("a.csv", encoder="ngrams").training.items[0] == TEXTS[0]
    assert whole("a.csv", text_column=["subject", "text"]).training.items[0] == f"{DATES[0]}\n{TEXTS[0]}"
    names = [text.replace(" ", "")[::2] + LABELS[row] for row, text in enumerate(TEXTS)]
    write_table("b.csv", {"name": names, "legs": ["few", "many", "many"] * 15, "label": LABELS})
    assert whole("b.csv", categorical="auto").feature_names == ("legs",)


def test_a_model_predicts_from_any_file_of_its_texts():
    run("eval", write_table("a.csv", {"message": TEXTS, "topic": LABELS}), "--k", 1, "-o", "model.npz")
    queries = [*QUERIES, "your fees, exactly"]
    Path("lines.txt").write_text("\n".join(queries))
    write_table("one.csv", {"message": queries})
    write_table("more.csv", {"remark": ["a longer remark about 2 passwords"] * 4, "n": [1.5] * 4, "message": queries})
    run("embed", "one.csv", "-o", "rows.npz")
    for name in ("lines.txt", "one.csv", "more.csv", "rows.npz"):
        assert [row["label"] for row in predicted("model.npz", name)] == [*QUERIES.values(), "fees"]
    Path("line.txt").write_text("a fee is fine, but I forgot my password\n")
    assert whole("line.txt", encoder="ngrams", need_labels=False).training.items[0].startswith("a fee is fine, but")
    write_table("other.csv", {"subject": queries})
    assert "lacks 'message'" in run("predict", "model.npz", "other.csv", fails=True).stderr
    assert len(predicted("model.npz", "other.csv", "--text-column", "subject")) == 4
    assert "is ngrams" in run("predict", "model.npz", "one.csv", "--encoder", "words", fails=True).stderr


@pytest.mark.parametrize("encoder", ["ngrams", "words"])
def test_embedded_rows_read_back_whole(encoder):
    write_table("a.csv", TICKETS | {"key": [f"t{n}" for n in range(45)], "who": list("abcde") * 9, "sent": DATES})
    run("embed", "a.csv", "--encoder", encoder, "--groups", "who", "--time-column", "sent", "-o", "rows.npz")
    source = whole("a.csv", encoder=encoder, groups="who", time_column="sent", id_column="key")
    saved = whole("rows.npz")
    assert (saved.training.schema, saved.training.columns) == (source.training.schema, source.training.columns)
    for part in ("training", "labels", "ids", "groups", "times"):
        assert_array_equal(getattr(saved, part), getattr(source, part))
    assert_array_equal(saved.training.items, source.training.items)


@pytest.mark.parametrize(
    ("task", "labels"), [("regression", np.arange(45) / 4), ("multilabel", ["a;b", "b", "it's"] * 15)]
)
def test_embedded_rows_keep_any_task_s_labels(task, labels):
    run("embed", write_table("a.csv", TICKETS | {"label": labels}), "--task", task, "-o", "rows.npz")
    assert whole("rows.npz", task=task).labels.tolist() == whole("a.csv", task=task).labels.tolist()


@pytest.mark.parametrize("name", ["text", "message"])
def test_texts_of_which_only_some_have_labels_are_embedded(name):
    write_table("a.csv", {name: TEXTS, "label": [*LABELS[:30], *[""] * 15]})
    run("embed", "a.csv", "-o", "rows.npz")
    saved = mk.load_dataset("rows.npz", partly_labelled=True)
    assert (saved.labels.tolist(), saved.unlabelled.items.tolist()) == (LABELS[:30], TEXTS[30:])
    with pytest.raises(ValueError, match="empty label"):  # it must not become a class
        whole("rows.npz")


def test_a_moved_encoder_keeps_the_model_s_prompt():
    run("embed", write_table("a.csv", TICKETS), "--encoder", "words", "--prompt", "ask: ", "-o", "rows.npz")
    run("eval", "rows.npz", "--k", 1, "--test-size", 0, "-o", "model.npz")
    Path("words").rename("moved")
    found = predicted("model.npz", "a.csv", "--encoder", "moved", "--neighbors")
    assert {row["neighbor_1_distance"] for row in found} == {"0.0"}


def test_a_folder_of_images_and_a_column_of_their_paths():
    paths = write_images("set/JPEGImages")
    for junk in ("set/JPEGImages/red/._secret_00.png", "set/README.txt"):
        Path(junk).write_text("no image")
    found = whole("set", encoder="pixels")
    assert found.labels.tolist() == [path.parent.name for path in paths]
    assert found.ids[0] == "JPEGImages/blue/secret_00.png"
    write_table("set/list.csv", {"file": found.ids, "caption": ["a caption that is longer than any path"] * 36})
    assert_array_equal(whole("set/list.csv", encoder="pixels", need_labels=False).training, found.training)


def test_folders_named_train_and_test_are_the_split():
    write_images("set/train", 3)
    write_images("set/test", 1, seed=1)
    found = mk.load_dataset("set", encoder="pixels")
    assert (len(found.training), found.query_labels.tolist()) == (9, ["blue", "green", "red"])
    assert "each part by itself" in run("embed", "set", "--encoder", "pixels", "-o", "a.npz", fails=True).stderr


def test_a_model_of_images_names_no_file_unless_asked():
    write_images("set")
    write_images("new", 1, seed=1)
    run("eval", "set", "--encoder", "pixels", "--k", 1, "--test-size", 0, "-o", "plain.npz")
    replaced = "blue/secret_00.png,green/secret_00.png,red/secret_00.png"
    run("update", "plain.npz", "--remove", replaced, "--add", "new", "-o", "plain.npz")
    assert not any("secret".encode(code) in Path("plain.npz").read_bytes() for code in ("ascii", "utf-32-le"))
    assert [row["path"].split("/")[0] == row["label"] for row in predicted("plain.npz", "new")] == [True] * 3
    run("eval", "set", "--encoder", "pixels", "--k", 1, "-o", "full.npz", "--keep-items")
    assert predicted("full.npz", "new/red", "--neighbors")[0]["neighbor_1"].startswith("red/secret_")


def test_the_audit_neighbours_and_reports_show_the_text():
    odd = "=<b>my card</b> has\x1b not come"
    write_table("a.csv", {"text": [*TEXTS, odd, odd], "label": [*LABELS, "fees", "card"]})
    assert "45: =<b>my card</b> has\\x1b not come" in run("audit", "a.csv", "-o", "rows.csv").stdout
    assert pd.read_csv("rows.csv", index_col="row").text[[0, 45]].tolist() == [TEXTS[0], f"'{odd}"]
    page = mk.audit(whole("a.csv").training)._repr_html_()
    assert "45: =&lt;b&gt;my card" in page
    run("eval", "a.csv", "--k", 1, "--test-size", 0, "-o", "model.npz", "--keep-items")
    write_table("new.csv", {"text": ["where is the new card?"]})
    assert predicted("model.npz", "new.csv", "--neighbors")[0]["neighbor_1_text"].startswith("where is the new card")
    assert ",card,where is the new card" in run("neighbors", "model.npz", "new.csv").stdout


@pytest.mark.slow
def test_reports_show_thumbnails(quick_maps):
    shutil.copy(write_images("set")[0], "set/red/misfiled.png")
    write_images("new", 2, seed=1)[0].rename("new/red/mistaken.png")
    run("audit", "set", "--encoder", "pixels", "--report", "audit.html")
    run("eval", "set", "--encoder", "pixels", "--test", "new", "--report", "eval.html")
    for page, name in (("audit.html", "red/misfiled.png"), ("eval.html", "red/mistaken.png")):
        assert re.search(f'<img alt="" src="data:image/jpeg;base64,/9j/[^"]+">{name}<', Path(page).read_text("utf-8"))
    assert re.search('src="data:image/jpeg;[^"]+">[a-z]+/secret_[0-9]+.png: ', Path("eval.html").read_text("utf-8"))


@pytest.mark.slow
def test_the_worst_mistakes_show_their_texts_and_their_neighbours(quick_maps):
    write_table("new.csv", {"text": ["where is the <new> card?", *QUERIES], "label": ["fees", *QUERIES.values()]})
    run("eval", write_table("a.csv", TICKETS), "--test", "new.csv", "--k", 1, "--report", "page.html")
    page = Path("page.html").read_text("utf-8")
    assert "0: where is the &lt;new&gt; card?" in page
    assert ": card, 100%: where is the new card" in page


@pytest.mark.slow
def test_compare_races_encoders_on_one_file():
    write_table("a.csv", TICKETS)
    result = run("compare", "a.csv", "--encoder", "ngrams", "--encoder", "words", "--metric", "cosine", "--json", "-")
    assert all(f'"{name}"' in json.dumps(json.loads(result.stdout)) for name in ("ngrams", "words"))
    assert "--encoder twice" in run("compare", "a.csv", "--encoder", "ngrams", fails=True).stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("eval gap.csv", "line 4, column 1 ('text') of gap.csv is empty"),
        ("eval bare.csv", "bare.csv holds no labels"),
        ("eval set", "--encoder timm/"),
        ("eval paths.csv", "are paths of images"),
        ("eval loose --encoder pixels", "stray.png in"),
        ("eval set --encoder pixels --id-column a", "has no columns"),
        ("eval numbers.npz --encoder words", "holds numbers"),
        ("embed numbers.npz -o b.npz", "was read as numbers"),
        ("eval rows.npz --encoder words", "embedded already, by ngrams"),
        ("eval a.csv --encoder words --test rows.npz", "the encoder of rows.npz is ngrams"),
        ("eval a.csv --text-column body", "has no column 'body'"),
        ("eval --encoder words", "built-in digits"),
        ("embed a.csv --prompt q -o b.npz", "takes no prompt"),
        ("eval a.csv --encoder words --categorical", "made from 'text' alone"),
        ("eval a.csv --keep-items", "no model is saved without -o"),
    ],
)
def test_refusals(command, message):
    paths = write_images("set", 4)
    shutil.copy(paths[0], shutil.copytree("set", "loose") + "/stray.png")
    write_table("paths.csv", {"image": paths, "label": [path.parent.name for path in paths]})
    write_table("gap.csv", TICKETS | {"text": [*TEXTS[:2], " ", *TEXTS[3:]]})
    write_table("bare.csv", {"text": TEXTS})
    np.savez("numbers.npz", X=np.eye(45), y=LABELS)
    run("embed", write_table("a.csv", TICKETS), "-o", "rows.npz")
    assert message in run(*command.split(), fails=True).stderr


def test_queries_of_a_search_may_be_embedded_with_another_prompt():
    for name, prompt in {"passages.npz": "passage: ", "queries.npz": "query: "}.items():
        run("embed", write_table("a.csv", TICKETS), "--encoder", "words", "--prompt", prompt, "-o", name)
    run("neighbors", "passages.npz", "queries.npz")
    run("eval-retrieval", "passages.npz", "queries.npz")
    run("eval", "passages.npz", "--k", 1, "--test-size", 0, "-o", "model.npz")
    run("neighbors", "model.npz", "queries.npz")
    for command in ("predict model.npz queries.npz", "eval passages.npz --test queries.npz"):
        assert "with the prompt 'query: ', but" in run(*command.split(), fails=True).stderr
