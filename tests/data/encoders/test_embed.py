"""Texts and images in Python."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from items import LABELS, QUERIES, TEXTS, write_images, write_settings
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.model_selection import train_test_split
from sklearn.utils import murmurhash3_32

import metricknn as mk
from metricknn.data.encoders import hub
from metricknn.data.encoders.images import image_files, open_image
from metricknn.data.sparse import is_sparse

pytestmark = pytest.mark.usefixtures("folder", "embedding_cache")
ANSWERS = list(QUERIES.values())


def fit(rows, labels=LABELS):
    return mk.Pipeline(k=1).fit(rows, labels)


def test_ngrams_are_those_of_their_definition():
    rows = mk.embed([*TEXTS, "カードが届きません"])
    assert is_sparse(rows.rows)
    for text, row in zip(rows.items, rows, strict=True):
        words = [f" {word} " for word in text.lower().split()]
        grams = {word[at : at + size] for word in words for size in (2, 3, 4) for at in range(len(word) - size + 1)}
        places = sorted({abs(murmurhash3_32(gram)) % 2**16 for gram in grams})
        assert np.flatnonzero(row).tolist() == places
        assert_array_equal(row[places], np.float32(len(places) ** -0.5))


def test_ngrams_never_change():
    rows = mk.embed(["Né", " NE\u0301 "])
    assert (
        np.flatnonzero(rows[0]).tolist()
        == np.flatnonzero(rows[1]).tolist()
        == [11244, 21748, 31498, 56547, 58770, 58861]
    )


def test_rows_behave_as_an_array(batches):
    rows = mk.embed(TEXTS, "words")
    array = np.asarray(rows)
    assert (len(rows), rows.shape, rows.ndim, rows.dtype) == (45, (45, 7), 2, np.float32)
    for index in (3, -1, slice(2, 9), [4, 1], array[:, 0] > 1, (slice(None), 2), ([3, 4], slice(2)), (5, 1)):
        assert_array_equal(rows[index], array[index], strict=True)
    some = rows[[4, 1]][::-1]
    assert (some.items.tolist(), some.schema.encoder) == ([TEXTS[1], TEXTS[4]], rows.schema.encoder)
    assert train_test_split(rows, shuffle=False)[1].items[-1] == TEXTS[-1]
    assert TEXTS[0] not in repr(rows)


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series, pl.Series])
def test_plain_text_becomes_ngrams_with_a_note(kind):
    with pytest.warns(UserWarning, match="n-grams.*all-MiniLM"):
        model = fit(kind(TEXTS))
    assert model.predict(kind(list(QUERIES))).tolist() == ANSWERS
    assert model.predict("lost password").tolist() == ["login"]


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_frame_s_text_is_found_and_matched_by_name(kind):
    with pytest.warns(UserWarning, match="in 'body'"):
        model = fit(kind({"ticket_id": range(45), "via": ["app", "web", "web"] * 15, "body": TEXTS, "label": LABELS}))
    assert (
        model.predict(kind({"remark": ["a longer remark on some fee"] * 3, "Body": list(QUERIES)})).tolist() == ANSWERS
    )
    with pytest.raises(ValueError, match="lacks 'body'"):
        model.predict(kind({"remark": list(QUERIES)}))


@pytest.mark.parametrize(
    "rows", [pd.DataFrame({"age": np.arange(45.0) % 7, "body": TEXTS}), [f"[0.{n}, 0.25, 0.5]" for n in range(45)]]
)
def test_text_that_holds_or_accompanies_numbers_is_not_embedded_unasked(rows):
    with pytest.raises((TypeError, ValueError), match=r"real numbers|table of rows"):
        fit(rows)


@pytest.mark.parametrize("gap", ["", "  ", None, np.nan])
def test_an_empty_text_is_named(gap):
    for texts in (["a card", gap], pd.Series(["a card", gap]), pd.DataFrame({"text": ["a card", gap]})):
        with pytest.raises(ValueError, match=r"row 1 .* is empty"):
            mk.embed(texts)


def test_every_verb_takes_the_rows_and_raw_test_rows():
    rows = mk.embed(TEXTS)
    assert mk.evaluate(rows, LABELS, list(QUERIES), ANSWERS, k=1).test_accuracy == 1
    assert len(mk.audit(rows, LABELS, list(QUERIES), ANSWERS).suspicion) == 45
    assert mk.nearest(rows, TEXTS[3:5], k=1).indices.tolist() == [[3], [4]]
    assert is_sparse(mk.KNNClassifier(1).fit(rows, LABELS).model_.references)
    sizes = mk.Pipeline(k=1).fit(rows, np.arange(45.0), task="regression")
    assert sizes.predict(TEXTS[7:9]).tolist() == [7, 8]
    assert sizes.transform(TEXTS[:2]).shape == (2, 2**16)


def test_another_encoder_s_rows_are_refused(batches):
    model = fit(mk.embed(TEXTS, "words"))
    for other in (mk.embed(TEXTS, write_settings("other")), mk.embed(TEXTS, "words", prompt="q: "), mk.embed(TEXTS)):
        uses = [model.predict, model.transform, partial(model.add, labels=LABELS)]
        uses += [partial(model.calibrate, labels=LABELS), partial(mk.evaluate, model.data, None, query_labels=LABELS)]
        uses += [mk.KNNClassifier().fit(model.data, LABELS).predict]
        for use in uses if other.schema.encoder.prompt else [*uses, model.nearest, partial(mk.nearest, model.data)]:
            with pytest.raises(ValueError, match=r"encoder of \w+ is .* but that of the references is .*words"):
                use(other)
    assert model.predict(np.asarray(mk.embed(TEXTS, "words"))).tolist() == model.predict(TEXTS).tolist()
    with pytest.raises(TypeError, match="is text; make all rows with one encoder"):
        fit(np.asarray(model.data)).predict(TEXTS[:7])


def test_the_queries_of_a_search_may_have_a_prompt_of_their_own(batches):
    passages, queries = (mk.embed(TEXTS, "words", prompt=prompt) for prompt in ("passage: ", "feed: "))
    expected = mk.nearest(np.asarray(passages), np.asarray(queries), k=1).distances
    assert_array_equal(mk.nearest(passages, queries, k=1).distances, expected)
    assert_array_equal(fit(passages).nearest(queries, k=1).distances, expected)
    assert len(mk.evaluate_retrieval(passages, queries, relevant=[[0, 0], [1, 1]]).scored) == 2


def test_ids_and_groups_that_are_texts_are_hidden_but_still_met():
    titles = [f"secret title {row}" for row in range(len(TEXTS))]
    rows = mk.embed([f"{title} \n{text}" for title, text in zip(titles, TEXTS, strict=True)])
    model = mk.Pipeline(k=1).fit(rows[:20], LABELS[:20]).add(rows[20:25], LABELS[20:25], ids=titles[20:25])
    model.add(rows[25:], LABELS[25:], ids=titles[25:], groups=titles[25:]).save("model.npz")
    assert not any("secret".encode(code) in Path("model.npz").read_bytes() for code in ("ascii", "utf-32-le"))
    model = mk.load("model.npz")
    assert len(model.remove(titles[20:22]).data) == len(TEXTS) - 2
    with pytest.raises(ValueError, match="already has the id 'secret title 22'"):
        model.add("a text", "card", ids=titles[22:23])
    codes = model.add("a text", "card", groups=titles[-1:]).data.group_codes
    assert codes[-1] == codes[-2]


def test_a_saved_model_knows_its_encoder_and_holds_no_text():
    fit(mk.embed(TEXTS)).add(["a private new text"], ["card"], ids=["a private new text"]).save("model.npz")
    saved = Path("model.npz").read_bytes()
    assert not any(word.encode(code) in saved for word in ("password", "private") for code in ("ascii", "utf-32-le"))
    model = mk.load("model.npz")
    assert model.data.items is None
    assert model.predict(list(QUERIES)).tolist() == ANSWERS
    with pytest.raises(ValueError, match="no texts or images to keep"):
        model.save("model.npz", keep_items=True)


def test_texts_that_were_asked_for_stay_through_updates():
    fit(mk.embed(TEXTS)).save("model.npz", keep_items=True)
    mk.load("model.npz").remove([0]).add("a new text", "card").save("model.npz")
    model = mk.load("model.npz")
    assert model.data.texts.tolist() == [*TEXTS[1:], "a new text"]
    model.save("model.npz", keep_items=False)
    assert mk.load("model.npz").data.items is None


def test_kept_images_are_thumbnails_that_outlive_their_files(batches):
    paths = write_images("images")
    model = fit(mk.embed(paths, "pixels"), [path.parent.name for path in paths])
    assert model.predict(paths[-1]).tolist() == ["red"]
    model.save("model.npz", keep_items=True)
    shutil.rmtree("images")
    assert model.data.thumbnail(0) == ""
    assert mk.load("model.npz").data.thumbnail(0).startswith("data:image/jpeg;base64,/9j/")


def test_a_folder_may_move_but_not_change(batches):
    fit(mk.embed(TEXTS, "words")).save("model.npz")
    os.rename("words", "moved")
    hub.load.cache_clear()
    model = mk.load("model.npz")
    with pytest.raises(ValueError, match="words is not here"):
        model.predict("a card")
    assert model.predict(mk.embed("lost password", "moved")).tolist() == ["login"]
    hub.load.cache_clear()
    write_settings("words", weights=[1])
    with pytest.raises(ValueError, match="have changed"):
        model.predict("a card")


@pytest.mark.parametrize(
    ("own", "prompt"),
    [
        ({}, ""),
        ({"prompts": {"query": "q: ", "document": "d: "}}, "q: "),
        ({"prompts": {"query": "q: ", "Classification": "c: "}}, "c: "),
        ({"prompts": {"query": "q: ", "any": "a: "}, "default_prompt_name": "any"}, "a: "),
    ],
)
def test_a_model_s_own_prompt(batches, own, prompt):
    write_settings("words", config_sentence_transformers=own)
    assert mk.embed(TEXTS, "words").schema.encoder.prompt == prompt
    assert mk.embed(TEXTS, "words", prompt="").schema.encoder.prompt == ""


@pytest.mark.parametrize("config", [{"auto_map": {"AutoModel": "own.Model"}}, {"attn_implementation": "some/kernel"}])
def test_a_model_that_needs_code_is_refused(batches, config):
    with pytest.raises(ValueError, match="needs code of its own"):
        mk.embed(TEXTS, write_settings("words", config=config))


def test_bad_requests_name_their_causes(batches, monkeypatch):
    paths = write_images("images", 1)
    paths[1].write_bytes(paths[1].read_bytes()[:90])
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    for arguments, cause in [
        ((paths,), "are paths of images"),
        ((paths, "words"), "are paths of images"),
        ((paths, "pixels"), r"secret_00.png': it is damaged"),
        ((TEXTS, "pixels"), "cannot read the image 'my card has not come': No such file"),
        ((TEXTS, "images"), "holds no model"),
        ((TEXTS, "some/model"), "pip install sentence-transformers"),
        ((np.ones((3, 2)),), "must be texts"),
        (([],), "must be texts"),
    ]:
        with pytest.raises(ValueError, match=cause):
            mk.embed(*arguments)
    with pytest.raises(ValueError, match="takes no prompt"):
        mk.embed(TEXTS, prompt="q: ")


@pytest.mark.parametrize("kind", [list, pd.Series, lambda images: images[0]])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_an_opened_image_is_refused_with_a_remedy(batches, kind, mode):
    paths = write_images("images", 1)
    model = fit(mk.embed(paths, "pixels"), range(len(paths)))
    with pytest.raises(TypeError, match="paths of their files, and not as PIL images"):
        model.predict(kind([Image.new(mode, (3, 3)), Image.new(mode, (4, 4))]))


def test_images_of_any_depth_look_alike(batches):
    Image.fromarray(np.full((4, 4), 128 * 257, np.uint16)).save("deep.png")
    Image.new("L", (4, 4), 128).save("grey.bmp")
    Image.new("RGBA", (4, 4), (0, 0, 0, 127)).save("clear.png")
    assert_allclose(mk.embed(["deep.png", "grey.bmp", "clear.png"], "pixels"), 128)


def test_long_texts_are_told_of_from_the_cache_too(batches):
    for _ in range(2):
        with pytest.warns(UserWarning, match="1 of the 46 texts .* lose their ends .* row 45"):
            mk.embed([*TEXTS, "long " * 20], "words")
    assert len(batches) == 1


def test_interrupted_work_resumes_and_embeds_each_text_once(batches, embedding_cache):
    texts = [f"{text} {'s' * count}" for count in range(1, 15) for text in TEXTS] * 2

    def interrupt(stage, done, total):
        if done > 300:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mk.embed(texts, "words", progress=interrupt)
    rows = mk.embed(texts[::-1], "words")
    met = [text for batch in batches for text in batch]
    assert sorted(met) == sorted(set(texts))
    assert list(map(len, met)) == sorted(map(len, met), reverse=True)
    assert rows[:, 5].tolist() == [text.count("s") for text in texts[::-1]]
    (database,) = embedding_cache.iterdir()
    assert b"password" not in database.read_bytes()
    assert os.name == "nt" or not (database.stat().st_mode | embedding_cache.stat().st_mode) & 0o077


def test_the_cache_knows_an_image_by_its_bytes(batches):
    paths = write_images("images")
    before = mk.embed(paths, "pixels")
    shutil.copy(paths[-1], paths[0])
    assert_array_equal(mk.embed(paths, "pixels")[0], before[-1])
    assert len(batches) == 2


def test_a_few_queries_leave_no_record_and_no_cache_is_no_fault(batches, embedding_cache, monkeypatch):
    mk.embed(TEXTS[:3], "words")
    mk.embed(TEXTS[:3], "words")
    expected = mk.embed(TEXTS, "words")
    next(embedding_cache.iterdir()).write_bytes(b"damaged" * 999)
    assert_array_equal(mk.embed(TEXTS, "words"), expected)
    monkeypatch.setenv("METRICKNN_EMBEDDING_CACHE", os.devnull)
    assert_array_equal(mk.embed(TEXTS, "words"), expected)
    assert list(map(len, batches)) == [3, 3, 45, 45, 45]


@pytest.mark.slow
def test_no_library_of_encoders_loads_until_an_item_needs_it(batches):
    fit(mk.embed(TEXTS, "words")).save("model.npz")
    code = (
        "import sys, metricknn as mk; model = mk.load('model.npz'); model.predict([0.0] * 7)\n"
        "assert not {'torch', 'transformers', 'huggingface_hub', 'PIL'} & set(sys.modules)\n"
        "assert 'metricknn.data.encoders.cache' not in sys.modules\n"
        f"model.predict({TEXTS}); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_column_s_name_is_kept(kind):
    model = fit(mk.embed(kind({"text": TEXTS})["text"]))
    queries = {"reply": [f"a much longer reply about some fee, {word}" for word in "abc"], "text": list(QUERIES)}
    assert model.predict(kind(queries)).tolist() == ANSWERS
    assert model.predict(pd.DataFrame(queries).iloc[0]).tolist() == ANSWERS[:1]


def test_a_long_category_is_not_taken_for_the_text():
    frame = pd.DataFrame({"text": TEXTS, "topic": [f"{label} " * 20 for label in LABELS]})
    assert mk.embed(frame).schema.item_columns == mk.embed(pd.concat([frame] * 3)).schema.item_columns == ("text",)


@pytest.mark.parametrize(
    ("dtype", "scale", "shift"), [("f4", 1 / 256, 0), ("f4", 256, 0), ("u2", 1, 0), ("u2", 16, 0), ("i4", 16, -500)]
)
def test_deep_images_keep_their_contrast(dtype, scale, shift):
    levels = np.array([[0, 60], [130, 250]])
    Image.fromarray((levels * scale + shift).astype(dtype)).save("deep.tif")
    assert_array_equal(np.asarray(open_image("deep.tif"))[..., 0], levels)


def test_no_kind_of_photograph_is_passed_over():
    names = ["a.heic", "b.jfif", "c.jpe"]
    for name in names:
        Path(name).touch()
    assert image_files(Path()) == names


def test_a_model_may_be_saved_in_its_encoder_s_folder(batches):
    fit(mk.embed(TEXTS, "words")).save("words/model.npz")
    hub.load.cache_clear()
    assert mk.load("words/model.npz").predict("lost password").tolist() == ["login"]


def test_a_model_of_nameless_texts_does_not_guess_among_columns():
    model = fit(mk.embed(TEXTS))
    queries = pd.DataFrame({"id": ["one", "two", "three"], "via": "web", "text": list(QUERIES)})
    assert model.predict(queries).tolist() == ANSWERS
    with pytest.raises(ValueError, match="several columns of text"):
        model.predict(queries.assign(reply=[f"a much longer reply about some fee, {word}" for word in "abc"]))


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1 / 256), ("u2", 1), ("u2", 16), ("u2", 256)])
def test_a_dark_deep_image_stays_dark(dtype, scale):
    levels = np.array([[0, 10], [20, 40]])
    Image.fromarray((levels * scale).astype(dtype)).save("deep.tif")
    assert_array_equal(np.asarray(open_image("deep.tif"))[..., 0], levels)


def test_the_name_of_a_folder_or_a_table_is_no_text():
    Path("card").mkdir()
    Path("a.csv").touch()
    for name in ("card", Path("a.csv")):
        with pytest.raises(ValueError, match="load_dataset"):
            mk.embed(name)
    assert len(fit(mk.embed(TEXTS)).predict("card")) == len(mk.embed(["card"])) == 1
