"""What made some rows from texts or images, in enough detail to make the same rows again."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from metricknn.data.encoders.images import names_images
from metricknn.data.names import fold
from metricknn.data.rows import Rows
from metricknn.data.sparse import SparseRows
from metricknn.data.validation import check_choice
from metricknn.progress import Progress, silent

NGRAMS_NOTE = (
    "hashed character n-grams; a pretrained model such as "
    '`encoder="sentence-transformers/all-MiniLM-L6-v2"` usually classifies better'
)


@dataclass(frozen=True)
class Encoder:
    """Two encoders are equal if they give the same rows, wherever their files lie.

    Attributes:
        name: ``ngrams``, a model's name on the Hugging Face hub, or its folder's full path.
        kind: ``ngrams``, or what the model takes: ``text`` or ``image``.
        revision: The hub's commit, or a hash of the folder's files.
        prompt: What goes before each text.
    """

    name: str = field(compare=False)
    kind: str
    revision: str
    prompt: str = ""

    def __post_init__(self) -> None:
        check_choice("kind of encoder", self.kind, ("ngrams", "text", "image"))

    @classmethod
    def of(cls, name: Any, prompt: str | None = None) -> "Encoder":
        """The encoder that a user names, as it is now. Of a model, only the settings are downloaded."""
        from metricknn.data.encoders.hub import identify

        encoder = NGRAMS if name == "ngrams" else cls(*identify(str(name), prompt))
        if prompt and encoder.kind != "text":
            raise ValueError(f"{name} takes no prompt, since it is no model of text; leave out `prompt`")
        return encoder

    def __str__(self) -> str:
        prompt = f" with the prompt {self.prompt!r}" if self.prompt else ""
        return self.name if self == NGRAMS else f"{self.name} (revision {self.revision[:7]}){prompt}"

    @property
    def takes_images(self) -> bool:
        return self.kind == "image"

    def rows(self, items: np.ndarray, name: str, progress: Progress = silent) -> Rows:
        """A float32 row for each item. Messages call the items ``name``."""
        for row in np.flatnonzero(items == "")[:1]:
            raise ValueError(f"row {row} (counted from 0) of {name} is empty; fill it in or drop the row")
        # The words of a path often name its class, so paths taken for texts would score well and mean nothing.
        if not self.takes_images and names_images(items):
            raise ValueError(
                f"the items of {name} are paths of images; give a model of images, "
                'such as `encoder="timm/resnet50.a1_in1k"`'
            )
        if self == NGRAMS:
            return _hashed_ngrams(items)
        from metricknn.data.encoders.cache import cached_rows

        return cached_rows(self, items, name, progress)


NGRAMS = Encoder("ngrams", "ngrams", "1")


def _hashed_ngrams(texts: np.ndarray) -> SparseRows:
    """Which runs of 2 to 4 characters each text's words have, at unit length. Models rely on it never changing."""
    from sklearn.feature_extraction.text import HashingVectorizer

    hasher = HashingVectorizer(
        preprocessor=fold, analyzer="char_wb", ngram_range=(2, 4), n_features=2**16, binary=True, dtype=np.float32
    )
    return SparseRows.of(hasher.transform(texts))
