"""Folders of images as people arrange them, and what an embedded file remembers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from items import COLOURS, LABELS, TEXTS, run, stand_in, write_images, write_settings

import metricknn as mk

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder", "embedding_cache", "models")]


@pytest.fixture
def models(folder, monkeypatch):
    write_settings("words")
    write_settings("pixels", preprocessor_config={})
    stand_in(monkeypatch)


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
