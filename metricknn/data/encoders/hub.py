"""Pretrained models, on the Hugging Face hub or in a folder. No code that comes with one is ever run."""

import json
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from hashlib import file_digest, sha256
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from metricknn.data.encoders.images import open_image

if TYPE_CHECKING:
    from metricknn.data.encoders.encoder import Encoder

Batches = Callable[[list[str]], tuple[np.ndarray, list[bool]]]
"""Gives some items' rows, and whether each item was too long to be read whole."""

_SETTINGS = ("*config*.json", "modules.json")
# The second asks transformers for a kernel from the hub.
_OWN_CODE = re.compile(r'"auto_map"|_implementation\w*": [^,]*(/|flash)|"(use_kernels|kernel_config)"')
_PROMPT_NAMES = ("classification", "Classification", "query")


def identify(name: str, prompt: str | None = None) -> tuple[str, str, str, str]:
    """The fields of the `Encoder` of a folder, of a name on the hub, or of ``name@revision``."""
    with _loading(name):
        if os.path.isdir(name):
            folder = Path(name).resolve()
            name = str(folder)
        else:
            from huggingface_hub import snapshot_download

            name, _, asked = name.partition("@")
            folder = Path(snapshot_download(name, revision=asked or None, allow_patterns=list(_SETTINGS)))
        files = sorted(file for pattern in _SETTINGS for file in folder.rglob(pattern))
        settings = {file.relative_to(folder).as_posix(): json.loads(file.read_bytes()) for file in files}
    if settings.keys().isdisjoint(("config.json", "modules.json")):
        raise ValueError(f"{name} holds no model: it has no config.json; check `encoder`")
    if _OWN_CODE.search(json.dumps(settings)):
        raise ValueError(f"{name} needs code of its own, and metricknn runs none; give its rows, or another `encoder`")
    is_of_images = "preprocessor_config.json" in settings or "pretrained_cfg" in settings.get("config.json", ())
    if prompt is None:
        own = settings.get("config_sentence_transformers.json", {})
        prompts = map((own.get("prompts") or {}).get, (own.get("default_prompt_name"), *_PROMPT_NAMES))
        prompt = next(filter(None, prompts), "")
    kind = "image" if is_of_images and "modules.json" not in settings else "text"
    return name, kind, _fingerprint(folder) if name == str(folder) else folder.name, prompt


def _fingerprint(folder: Path) -> str:
    """A hash of the files that are neither hidden nor ours, which stays the same wherever the folder is copied."""
    digest = sha256()
    for name in sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()):
        if "/." not in f"/{name}" and not name.endswith(".npz"):
            with open(folder / name, "rb") as file:
                digest.update(file_digest(file, "sha256").digest())
    return digest.hexdigest()


@lru_cache(maxsize=1)
def load(encoder: "Encoder") -> Batches:
    """The model at the encoder's own revision, on a GPU if PyTorch finds one."""
    if os.path.isabs(encoder.name) and not os.path.isdir(encoder.name):
        raise ValueError(f"the encoder's folder {encoder.name} is not here; name a copy of it as `encoder`")
    name, _, revision, _ = identify(
        encoder.name if os.path.isdir(encoder.name) else f"{encoder.name}@{encoder.revision}"
    )
    if revision != encoder.revision:
        raise ValueError(
            f"the files in {name} have changed since they made the references; restore them, or train anew"
        )
    with _loading(name):
        loader = _image_model if encoder.takes_images else _text_model
        return loader(encoder, revision=revision, trust_remote_code=False)


def import_torchvision() -> None:
    """Beside PyTorch's CPU build, pip installs torchvision's CUDA build, which cannot load its compiled operators.

    It then fails to import, and transformers with it, unless two of them are declared. No encoder calls either.
    """
    import torch

    try:
        import_module("torchvision")
    except ImportError:  # models of text do without it
        pass
    except RuntimeError as error:
        if "torchvision::nms" not in str(error):
            raise
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor boxes, Tensor scores, float threshold) -> Tensor")


def _text_model(encoder: "Encoder", **source: Any) -> Batches:
    import_torchvision()
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(encoder.name, **source)
    limit: Any = model.max_seq_length or np.inf

    def is_cut(text: str) -> bool:
        text = encoder.prompt + text
        if len(text.encode()) + 4 <= limit:  # a token is at least a byte, which spares most texts a second pass
            return False
        return len(model.tokenizer(text[: 20 * limit], verbose=False).input_ids) > limit

    return lambda texts: (model.encode(texts, prompt=encoder.prompt, show_progress_bar=False), list(map(is_cut, texts)))


def _image_model(encoder: "Encoder", **source: Any) -> Batches:
    """Through transformers, which hands timm's models and their preprocessing to timm."""
    import_torchvision()
    import torch
    from transformers import AutoImageProcessor, AutoModel

    processor = AutoImageProcessor.from_pretrained(encoder.name, **source)
    model, report = AutoModel.from_pretrained(encoder.name, dtype=torch.float32, output_loading_info=True, **source)
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    model.to(device)
    # A classifier's file may have no pooling layer, whose weights would then be random.
    lacks_pooler = any("pooler" in key for key in report["missing_keys"])

    @torch.inference_mode()
    def embed(paths: list[str]) -> tuple[np.ndarray, list[bool]]:
        with ThreadPoolExecutor() as threads:
            images = list(threads.map(open_image, paths))
        with _loading(encoder.name):  # only now does it show whether the model is an encoder at all
            output = getattr(model, "get_image_features", model)(**processor(images, return_tensors="pt").to(device))
            pooled = output.last_hidden_state[:, 0] if lacks_pooler else output.pooler_output
            return pooled.flatten(1).numpy(force=True), [False] * len(paths)

    return embed


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Around the libraries' calls, each of which has exceptions of its own."""
    try:
        yield
    except ImportError as error:
        raise ValueError(
            f"{name} needs the extra 'encoders': pip install sentence-transformers timm ({error})"
        ) from error
    except Exception as error:
        raise ValueError(
            f"cannot load the encoder {name} ({' '.join(str(error).split())[:200]}); check its name, and the network "
            "if it has not been downloaded yet, or give a model's folder as `encoder`"
        ) from error
