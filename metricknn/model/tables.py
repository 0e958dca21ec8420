"""Models of tables: the columns by which their references are shown, and text that went unused."""

from dataclasses import replace
from typing import Any

import numpy as np

from metricknn.data.cell_values import GAP
from metricknn.data.rows import Rows, read
from metricknn.data.schema import Schema
from metricknn.model.model import Model
from metricknn.search import Segments
from metricknn.transforms import TableEncoding

MAIN_COLUMNS = 3


def main_places(model: Model) -> list[int]:
    """The places of a table's main columns. If their importance is not known, the first ones of a table with names."""
    schema = model.data.schema
    if not schema.is_table:
        return []
    labels = list(map(schema.label, range(schema.width)))
    wanted = model.main_columns or (schema.names or ())[:MAIN_COLUMNS]
    return [labels.index(label) for label in wanted if label in labels]


def main_cells(model: Model, places: list[int], query: Rows, rows: Rows) -> list[list[Any]]:
    """Raw rows' cells at these ``places``. A model has only codes for text, so text is compared with the query's."""
    if not places:
        return [[] for _ in range(rows.shape[0])]
    asked = read(query)[0]

    def cell(place: int, value: float) -> Any:
        if value == GAP:
            return ""
        return ("same" if value == asked[place] else "other") if place in model.data.schema.text else value

    return [list(map(cell, places, row)) for row in read(rows)[:, places].tolist()]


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
    return replace(
        model, data=data, projection=projection, segments=Segments.of(data.rows, projection.view, model.segments.metric)
    )
