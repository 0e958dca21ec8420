"""Folders of images as people arrange them, and what an embedded file remembers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from items import COLOURS, LABELS, TEXTS, run, write_images

import metricknn as mk
from metricknn.data.dataset import read_data

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder", "embedding_cache", "batches")]


def images(path, **options):
    return mk.load_dataset(path, encoder="pixels", split=False, **options)


@pytest.mark.parametrize(
    "folders",
    ["Training Testing Validation", "seg_train/seg_train seg_test/seg_test seg_pred", "data/train data/test"],
)
def test_the_folders_of_a_split_are_not_the_classes(folders):
    for count, name in enumerate(folders.split()):
        write_images(f"all/{name}", 2 - count % 2)
    found = images("all")
    assert (set(found.labels), len(found.labels), len(found.query_labels)) == (set(COLOURS), 6, 3)


def test_classes_that_are_named_as_parts_are():
    write_images("all", 1)
    Path("all/red").rename("all/train")
    Path("all/blue").rename("all/test_tube")
    assert images("all").labels.tolist() == ["green", "test_tube", "train"]


def test_later_images_are_labelled_by_the_level_that_has_the_known_classes():
    write_images("all", 1)
    write_images("later/red", 1)
    Path("later/red/red").rename("later/red/monday")
    Path("later/red/green").rename("later/red/tuesday")
    Path("later/red/blue").rename("later/red/friday")
    assert images("all", test="later").query_labels.tolist() == ["red"] * 3


@pytest.mark.parametrize("digits", [1, 3])
def test_labels_by_the_images_numbers_and_by_other_names(digits):
    Path("flat").mkdir()
    for number, path in enumerate(write_images("all", 4), 1):
        path.rename(f"flat/{number:0{digits}}.png")
    side = pd.DataFrame({"id": range(1, 13), "label": np.repeat(["blue", "green", "red"], 4)})
    for lines in (side, side[::-1]):
        lines.to_csv("labels.csv", index=False)
        found = images("flat", labels="labels.csv")
        assert found.labels.tolist() == [("red", "green", "blue")[place] for place in found.references.argmax(axis=1)]
    side.assign(id=list("abcdefghijkl")).to_csv("labels.csv", index=False)
    with pytest.raises(ValueError, match="no row for the identifiers"):
        images("flat", labels="labels.csv")


def test_embedded_rows_keep_their_order_under_a_time_column():
    pd.DataFrame({"text": TEXTS, "day": range(45, 0, -1)}).to_csv("texts.csv", index=False)
    np.save("labels.npy", LABELS)
    run("embed", "texts.csv", "--encoder", "words", "--time-column", "day", "-o", "rows.npz")
    found = mk.load_dataset("rows.npz", labels="labels.npy", test_size=0)
    assert list(zip(found.training.items, found.labels, strict=True)) == list(zip(TEXTS, LABELS, strict=True))[::-1]


def test_embedded_targets_keep_their_task_and_their_names():
    pd.DataFrame({"text": TEXTS, "price": np.arange(45) + 500.5, "age": 3.5}).to_csv("texts.csv", index=False)
    for name, targets in (("a.npz", "price,age"), ("b.npz", "age,price")):
        run("embed", "texts.csv", "--encoder", "words", "--task", "regression", "--label-column", targets, "-o", name)
    found = mk.load_dataset("a.npz", test="b.npz", task="regression")
    assert found.query_labels[0].tolist() == [500.5, 3.5]
    with pytest.raises(ValueError, match='give `task="regression"`'):
        mk.load_dataset("a.npz")


@pytest.mark.parametrize("names", ["Tom Train_Band Val_Kilmer", "dev prod test"])
def test_classes_with_marks_in_their_names_may_hold_folders(names):
    for name in names.split():
        write_images(f"all/{name}", 1)
    assert sorted(set(images("all").labels)) == names.split()


def test_numbered_folders_within_a_new_class_are_no_known_classes():
    for number, (known, new) in enumerate(zip(write_images("all", 1), write_images("later", 1), strict=True)):
        known.parent.rename(f"all/{number}")
        Path(f"later/{number + 7}").mkdir()
        new.parent.rename(f"later/{number + 7}/{number}")
    assert images("all", test="later").query_labels.tolist() == ["7", "8", "9"]


def test_rows_embedded_from_another_column_get_a_warning():
    pd.DataFrame({"text": TEXTS, "reply": TEXTS[::-1], "label": LABELS}).to_csv("texts.csv", index=False)
    for name in ("text", "reply"):
        run("embed", "texts.csv", "--text-column", name, "-o", f"{name}.npz")
    with pytest.warns(UserWarning, match="embedded from 'reply', but the references from 'text'"):
        mk.load_dataset("text.npz", test="reply.npz")


def test_a_prompt_is_used_or_refused():
    pd.DataFrame({"text": TEXTS, "label": LABELS}).to_csv("texts.csv", index=False)
    run("embed", "texts.csv", "--encoder", "words", "--prompt", "passage: ", "-o", "rows.npz")
    like = mk.load_dataset("rows.npz").training
    assert read_data("texts.csv", like=like, prompt="query: ").training.schema.encoder.prompt == "query: "
    with pytest.raises(ValueError, match="with the prompt 'query: ', but"):
        mk.load_dataset("texts.csv", unlabelled="rows.npz", prompt="query: ")


def test_an_image_is_removed_by_its_name_from_within_its_folder(monkeypatch):
    write_images("all", 4)
    run("eval", "all", "--encoder", "pixels", "--k", 1, "--test-size", 0, "-o", "model.npz")
    monkeypatch.chdir("all")
    run("update", "../model.npz", "--remove", "red/secret_00.png", "-o", "fewer.npz")
    assert len(mk.load("fewer.npz").data) == 11
