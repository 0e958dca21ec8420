"""Version 1 of the model file, read as the tree of `layout`.

It has a fixed place for each part: the ``references``, their labels as ``classes[codes]``, and perhaps their ``ids``.
Its ``settings`` have ``k``, ``metric`` (name, p, smoothing, matrix), ``vote`` (name, temperature, ties), ``method``,
``notes`` and ``feature_names``, and name the chains ``before`` and ``after``, as in ``l2+center``. Step N of one is
``(x - before_N_shift) / before_N_scale`` if it has statistics. If ``projected``, rows become
``after((before(x) - mean) @ matrix.T)``. ``metric_matrix`` is Mahalanobis's M, and ``history_NAME`` a training curve.
It holds neither a metric's statistics, which are computed from the references, nor the rows held out of learning.
"""

import numpy as np

from metricknn.model.storage import format_2
from metricknn.model.storage.tree import Tree, array_named


def read_tree(settings: Tree, arrays: Tree) -> Tree:
    projection = {
        "features": arrays["references"].shape[1],
        "before": _steps("before", settings, arrays),
        "mean": arrays["mean"] if settings["projected"] else None,
        "matrix": arrays["matrix"] if settings["projected"] else None,
        "after": _steps("after", settings, arrays),
        "method": settings["method"],
        "history": {name.removeprefix("history_"): arrays[name] for name in arrays if name.startswith("history_")},
        "notes": tuple(settings["notes"]),
        "held_out": np.arange(0),
    }
    metric = settings["metric"]
    parts = {
        "projection": format_2.chain_tree(projection),
        "metric": metric | {"matrix": arrays["metric_matrix"] if metric["matrix"] else None},
        "vote": settings["vote"],
        "ids": array_named("ids", arrays) if {"ids", "ids_json"} & set(arrays) else None,
        "k": settings["k"],
        "feature_names": settings["feature_names"] and tuple(settings["feature_names"]),
    }
    return format_2.migrated(parts, arrays)


def _steps(side: str, settings: Tree, arrays: Tree) -> tuple[Tree, ...]:
    steps = []
    for place, name in enumerate(name for name in settings[side].split("+") if name != "none"):
        if name in ("center", "zscore"):
            steps.append({"$step": name} | {key: arrays[f"{side}_{place}_{key}"] for key in ("shift", "scale")})
        else:
            steps.append({"$step": "unit-rows", "p": np.inf if name == "max" else float(name.removeprefix("l"))})
    return tuple(steps)
