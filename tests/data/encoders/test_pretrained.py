"""Real models, against their own libraries. Run these with ``pytest -m pretrained``."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from items import LABELS, QUERIES, TEXTS, predicted, run, write_images, write_table
from numpy.testing import assert_allclose
from PIL import Image

import metricknn as mk
from metricknn.data.encoders import hub

pytestmark = [pytest.mark.pretrained, pytest.mark.usefixtures("folder", "embedding_cache")]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
RESNET = "timm/resnet18.a1_in1k"


@pytest.fixture(scope="module", autouse=True)
def torchvision():
    """The libraries that these tests compare with need it too."""
    hub.import_torchvision()


def test_texts_get_the_rows_of_sentence_transformers():
    from sentence_transformers import SentenceTransformer

    theirs = SentenceTransformer(MINILM)
    with pytest.warns(UserWarning, match="1 of the 47 texts .* row 46"):
        rows = mk.embed([*TEXTS, "word " * 254, "word " * 255], MINILM)
    assert_allclose(rows, theirs.encode(rows.items.tolist()), atol=1e-5)
    theirs.prompts = {"query": "ask: "}
    theirs.save("copy")
    assert_allclose(mk.embed(TEXTS, "copy"), theirs.encode_query(TEXTS), atol=1e-5)


def test_images_get_the_rows_of_timm():
    import timm
    import torch

    paths = write_images("images", 2)
    theirs = timm.create_model(f"hf-hub:{RESNET}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    expected = theirs(torch.stack([transform(Image.open(path)) for path in paths]))
    assert_allclose(mk.embed(paths, RESNET), expected.detach(), atol=1e-4)


def test_a_classifier_without_a_pooling_layer_gives_its_class_token():
    import transformers as hf

    paths = write_images("images", 1)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    theirs = hf.ViTForImageClassification(hf.ViTConfig(**sizes)).eval()
    theirs.save_pretrained("vit")
    hf.ViTImageProcessor().save_pretrained("vit")
    pixels = hf.AutoImageProcessor.from_pretrained("vit")(list(map(Image.open, paths)), return_tensors="pt")
    assert_allclose(mk.embed(paths, "vit"), theirs.vit(**pixels).last_hidden_state[:, 0].detach(), atol=1e-5)


def test_from_tickets_to_predictions():
    run("embed", write_table("tickets.csv", {"text": TEXTS, "label": LABELS}), "--encoder", MINILM, "-o", "rows.npz")
    run("audit", "rows.npz")
    run("tune", "rows.npz", "--method", "none", "-o", "model.npz")
    queries = QUERIES | {"I cannot sign in to my account": "login"}
    assert [row["label"] for row in predicted("model.npz", write_table("new.csv", {"text": queries}))] == [
        *queries.values()
    ]


def test_from_a_folder_of_images_to_predictions():
    write_images("images")
    write_images("new", 1, seed=1)
    run("audit", "images", "--encoder", RESNET)
    run("tune", "images", "--encoder", RESNET, "--method", "none", "-o", "model.npz")
    assert [row["label"] for row in predicted("model.npz", "new")] == ["blue", "green", "red"]


def test_a_model_stays_at_its_revision_when_the_hub_moves_on(monkeypatch):
    """In a copy of the hub's cache, the main branch gets a commit that pools otherwise. Nothing is online."""
    from huggingface_hub import constants

    rows = mk.embed(TEXTS[:9], MINILM)
    mk.Pipeline(k=1).fit(rows, LABELS[:9]).save("model.npz")
    name = f"models--{MINILM.replace('/', '--')}"
    copy = Path(shutil.copytree(Path(constants.HF_HUB_CACHE, name), Path("hub", name), symlinks=True))
    newer = Path(shutil.copytree(copy / "snapshots" / rows.schema.encoder.revision, copy / "snapshots" / ("b" * 40)))
    (newer / "1_Pooling/config.json").write_text('{"embedding_dimension": 384, "pooling_mode": "cls"}')
    (copy / "refs/main").write_text(newer.name)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("hub").resolve()))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.load.cache_clear()
    model = mk.load("model.npz")
    assert_allclose(model.transform(TEXTS[:9]), rows, atol=1e-5)
    latest = mk.embed(TEXTS[:9], MINILM)
    assert not np.allclose(latest, rows, atol=1e-2)
    with pytest.raises(ValueError, match="revision bbbbbbb"):
        model.predict(latest)
    with pytest.raises(ValueError, match=f"cannot load the encoder {RESNET} .* the network"):
        mk.embed("a.png", RESNET)
