"""Models of tables whose text was on offer, but went unused."""

from dataclasses import replace

import numpy as np

from metricknn.data.rows import read
from metricknn.data.schema import Schema
from metricknn.model.model import Model
from metricknn.transforms import TableEncoding


def without_unused_text(model: Model) -> Model:
    """A copy of the model over the columns of numbers alone, so that its queries need no text that it would ignore."""
    projection = model.projection
    encoding = next(iter(projection.steps), None)
    if not isinstance(encoding, TableEncoding) or len(encoding.categories) or not encoding.text:
        return model
    numbers = encoding.numbers
    names = model.feature_names and tuple(model.feature_names[place] for place in numbers)
    schema = Schema(len(numbers), names, missing=encoding.missing)
    data = replace(model.data, rows=read(model.references)[:, numbers], schema=schema)

    def renewed(rows: np.ndarray) -> np.ndarray:
        return data.signatures[model.data.among(rows)]

    lessons = [one._replace(taught=renewed(one.taught), held_out=renewed(one.held_out)) for one in projection.lessons]
    steps = (replace(encoding, text=()), *projection.steps[1:])
    projection = replace(projection, schema=schema, steps=steps, lessons=tuple(lessons))
    return Model.of(data, projection, model.segments.metric, model.k, model.vote, calibration=model.calibration)
