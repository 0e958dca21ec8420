"""Small sets of texts and images, and a stand-in for a pretrained model that needs no PyTorch."""

import csv
import json
from itertools import product
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from PIL import Image

from metricknn.cli import main

_TOPICS = {
    "card": ("my card has not come", "where is the new card", "the card is still in the post"),
    "fees": ("why was I charged a fee", "what are your fees, exactly", "this fee is too high"),
    "login": ("I forgot my password", "reset the password for me", 'the app says "wrong password"'),
}
_ENDS = ("", " please", " again", " since 2 days", "? Thanks")
LABELS, TEXTS = map(
    list, zip(*((n, text + end) for end, n in product(_ENDS, _TOPICS) for text in _TOPICS[n]), strict=True)
)
QUERIES = {"has my card been sent": "card", "no more fees!": "fees", "lost password": "login"}
COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}


def write_table(name, columns, header=True, delimiter=","):
    with open(name, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([*[columns] * header, *zip(*columns.values(), strict=True)])
    return name


def write_images(folder, count=12, seed=0):
    """A folder for each colour, of noisy images. Gives their paths in order."""
    rng = np.random.default_rng(seed)
    for (name, colour), number in product(COLOURS.items(), range(count)):
        Path(folder, name).mkdir(parents=True, exist_ok=True)
        pixels = colour + rng.integers(-30, 30, (16 + number, 16, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(Path(folder, name, f"secret_{number:02}.png"))
    return sorted(Path(folder).glob("*/*.png"))


def write_settings(folder, **files):
    """The folder of a model of text, or with ``preprocessor_config`` of images."""
    Path(folder).mkdir(exist_ok=True)
    for name, settings in ({"config": {"name": folder}} | files).items():
        Path(folder, f"{name}.json").write_text(json.dumps(settings))
    return folder


def stand_in(monkeypatch):
    """Models count letters, or average colours. Gives the list of the batches that they meet."""
    batches = []

    def text_model(encoder, **_):
        def embed(texts):
            batches.append(texts)
            rows = [[(encoder.prompt + text[:60]).count(letter) for letter in "cdfepsw"] for text in texts]
            return np.array(rows), [len(text) > 60 for text in texts]

        return embed

    def image_model(encoder, **_):
        def embed(paths):
            batches.append(paths)
            return np.array([np.mean(hub.open_image(path), axis=(0, 1)) for path in paths]), [False] * len(paths)

        return embed

    from metricknn.data.encoders import hub

    hub.load.cache_clear()
    monkeypatch.setattr(hub, "_text_model", text_model)
    monkeypatch.setattr(hub, "_image_model", image_model)
    return batches


def run(*arguments, fails=False):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result


def predicted(*arguments):
    return list(csv.DictReader(run("predict", *arguments).stdout.splitlines()))
