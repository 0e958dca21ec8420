"""Models of tables whose text was on offer, but went unused."""

from dataclasses import replace

from metricknn.data.rows import read
from metricknn.model.model import Model
from metricknn.transforms.normalization import Normalization


def without_unused_text(model: Model) -> Model:
    """The same model over the columns of numbers alone, so that its queries need no text that it would ignore."""
    projection = model.projection
    encoding = projection.encoding
    if encoding is None or encoding.categorical or not encoding.text:
        return model
    numbers = encoding.numbers
    references = read(model.references)[:, numbers]
    names = model.feature_names and tuple(model.feature_names[place] for place in numbers)
    filling = [replace(encoding, text=(), names=names)] if encoding.missing else []
    before = Normalization((*filling, *projection.before.steps[1:]))
    projection = replace(projection, features=len(numbers), before=before).learned_from(references)
    return replace(model, references=references, projection=projection, feature_names=names)
