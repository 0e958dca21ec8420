"""Time of `mk.embed`, with an empty cache, beside the model's own library. Each run has a process of its own.

python bench/embedding.py tickets.csv sentence-transformers/all-MiniLM-L6-v2    # the column "text"
python bench/embedding.py FOLDER timm/resnet18.a1_in1k                          # a folder of images

Both sides are timed once the model is loaded and has run once.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import metricknn as mk
from metricknn.data.encoders import hub

ROUNDS = 3


def library(name, are_images):
    """Embed as the library's own documentation does."""
    hub.import_torchvision()
    if not are_images:
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(name).encode
    import timm
    import torch
    from PIL import Image

    model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))

    @torch.inference_mode()
    def embed(paths):
        for start in range(0, len(paths), 32):
            model(torch.stack([transform(Image.open(path).convert("RGB")) for path in paths[start : start + 32]]))

    return embed


def seconds(source, name, side):
    if source.is_dir():
        items = sorted(source.rglob("*.*"))
    else:
        with source.open(newline="", encoding="utf-8") as file:
            items = list(dict.fromkeys(row["text"].strip() for row in csv.DictReader(file)))
    embed = library(name, source.is_dir()) if side == "library" else lambda items: mk.embed(items, name)
    embed(items[:8])
    start = time.perf_counter()
    embed(items)
    return time.perf_counter() - start


def race():
    times = {"library": [], "metricknn": []}
    for side in [*times] * int(os.environ.get("ROUNDS", ROUNDS)):
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"METRICKNN_EMBEDDING_CACHE": cache}
            times[side].append(float(subprocess.check_output([sys.executable, *sys.argv, side], env=environment)))
    for side, found in times.items():
        print(f"{side:10} {min(found):7.2f} s  {min(found) / min(times['library']):.2f}")


if __name__ == "__main__":
    if len(sys.argv) == 4:
        print(seconds(Path(sys.argv[1]), *sys.argv[2:]))
    else:
        race()
