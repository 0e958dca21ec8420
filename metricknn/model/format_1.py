"""The parts of a model in format 1, which had a fixed place for each. docs/models.md lists them."""

from dataclasses import replace
from typing import Any

import numpy as np

from metricknn.model.parts import restored_array
from metricknn.search import Metric, Vote
from metricknn.transforms.normalization import Normalization, parse_chain
from metricknn.transforms.projection import Projection
from metricknn.transforms.scaling import Center


def read_parts(settings: dict[str, Any], arrays: dict[str, Any]) -> dict[str, Any]:
    """The parts as format 2 gives them, less the metric's statistics and the held-out rows, which were not stored."""
    projection = Projection(
        features=arrays["references"].shape[1],
        before=_chain("before", settings, arrays),
        mean=arrays["mean"] if settings["projected"] else None,
        matrix=arrays["matrix"] if settings["projected"] else None,
        after=_chain("after", settings, arrays),
        method=settings["method"],
        history={name.removeprefix("history_"): arrays[name] for name in arrays if name.startswith("history_")},
        notes=tuple(settings["notes"]),
        held_out=None if settings["method"] is None else np.arange(0),
    )
    metric = settings["metric"]
    vote = settings["vote"]
    matrix = arrays["metric_matrix"] if metric["matrix"] else None
    return {
        "projection": projection,
        "metric": Metric(metric["name"], metric["p"], matrix, metric["smoothing"]),
        "vote": Vote(vote["name"], vote["temperature"], vote["ties"]),
        "ids": restored_array("ids", arrays) if {"ids", "ids_json"} & set(arrays) else None,
        "k": settings["k"],
        "feature_names": settings["feature_names"] and tuple(settings["feature_names"]),
    }


def _chain(side: str, settings: dict[str, Any], arrays: dict[str, Any]) -> Normalization:
    steps = list(parse_chain(settings[side]))
    for place, step in enumerate(steps):
        if isinstance(step, Center):
            steps[place] = replace(step, shift=arrays[f"{side}_{place}_shift"], scale=arrays[f"{side}_{place}_scale"])
    return Normalization(tuple(steps))
