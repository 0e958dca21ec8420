"""Version 2 of the model file, read as the tree of `layout`.

Its ``settings`` have ``parts``, in which an array is ``{"array": NAME}``, a dictionary is ``{"fields": {...}}``, and a
record is ``{"part": NAME, "fields": {...}}``. The targets are ``classes[codes]`` under every task. A projection holds
the steps ``before`` its ``matrix`` and ``after`` it.
"""

from typing import Any

import numpy as np

from metricknn.data.copies import fingerprints
from metricknn.data.labels import Labels
from metricknn.model.storage.tree import Tree, array_named, values_of

_PARTS = "projection metric statistics vote k feature_names ids calibration next_id added targets"
_PROJECTION = (
    "features before mean matrix after method history notes held_out held_out_fingerprints threshold auc "
    "seen_fingerprints"
)
_RECORDS = ("metric", "vote", "calibration", "softmax")


def read_tree(settings: Tree, arrays: Tree) -> Tree:
    return migrated({name: _restored(part, arrays) for name, part in settings["parts"].items()}, arrays)


def migrated(parts: Tree, arrays: Tree) -> Tree:
    """The current tree for these parts of version 2."""
    chain, metric, statistics, vote, k, names, ids, calibration, next_id, added, targets = values_of(
        parts, _PARTS, "model"
    )
    chain["columns"]["names"] = names or chain["columns"]["names"]
    if "learner" in chain:
        chain["lessons"] = (_lesson(chain, fingerprints(arrays["references"]), added or 0),)
    if calibration:
        calibration["novelty"] = calibration.pop("remoteness")
        calibration["conformity"] = calibration.pop("true_shares")
        calibration["fitted"] = {key: calibration.pop(key) for key in ("softmax", "longest_lead")}
        calibration["fitted"]["softmax"]["lean"] = 0.0
        calibration["by_size"] = False
    if vote["name"] != "softmax":
        vote.pop("temperature", None)
    if targets is not None:  # only classes can tie
        vote["ties"] = "first"
    metric.pop("functions", None)
    return {
        "chain": chain,
        "targets": _targets(Labels(arrays["codes"], array_named("classes", arrays)).checked(), targets),
        "ids": ids,
        "metric": metric | (statistics or {}),
        "vote": vote | {"k": k},
        "calibration": calibration,
        "updates": {"next_id": next_id, "added": added},
    }


def chain_tree(projection: Tree) -> Tree:
    """The current tree for a projection's fields. Its lesson is left to be completed from the references."""
    width, before, mean, matrix, after, method, history, notes, held_out, held, threshold, auc, seen = values_of(
        projection, _PROJECTION, "projection"
    )
    linear = [] if matrix is None else [{"$step": "linear", "matrix": matrix, "mean": mean}]
    start = len(_flat(before))
    steps = (*_flat(before), *linear, *_flat(after))
    table = steps[0] if steps and steps[0]["$step"].startswith("categorical") else {}
    columns = {
        "width": width,
        "names": table.get("names"),
        "text": table.get("text", ()),
        "missing": table.get("missing"),
        "zeros_count": not table.get("text"),
    }
    for step in steps:
        if step["$step"].startswith("categorical"):
            step.pop("names", None)
    chain = {"$step": "chain", "columns": columns, "steps": steps, "lessons": ()}
    if method is None:
        return chain
    stop = start + 1 + (steps[start + 1 : start + 2] == ({"$step": "unit-rows", "p": 2.0},))
    record = {"history": history, "notes": notes, "held_out": held_out, "threshold": threshold, "auc": auc}
    seen, held = (np.empty(0, np.uint64) if rows is None else rows for rows in (seen, held))
    lesson = {"step": start, "taught": np.setdiff1d(seen, held), "held_out": held, "depth": 0}
    return chain | {"learner": {"method": method, "steps": (start, stop)} | record, "lessons": (lesson,)}


def _restored(description: Any, arrays: Tree) -> Any:
    if isinstance(description, list):
        return tuple(_restored(item, arrays) for item in description)
    if not isinstance(description, dict):
        return description
    if "array" in description:
        return array_named(description["array"], arrays)
    values = {key: _restored(item, arrays) for key, item in description["fields"].items()}
    part = description.get("part")
    if part == "projection":
        return chain_tree(values)
    if part == "chain":
        return values["steps"]
    return values if part is None or part in _RECORDS else {"$step": part} | values


def _flat(steps: tuple[Tree, ...]) -> list[Tree]:
    """The steps, with those of any projection among them in its place."""
    return [inner for step in steps for inner in (step["steps"] if step["$step"] == "chain" else [step])]


def _lesson(chain: Tree, references: np.ndarray, added: int) -> Tree:
    """Version 2 kept only a sample of the rows that taught. They are the references that were not held out."""
    (lesson,) = chain["lessons"]
    taught = np.setdiff1d(references[: len(references) - added], lesson["held_out"])
    return lesson | {"taught": np.union1d(taught, lesson["taught"])}


def _targets(labels: Labels, targets: Tree | None) -> Tree:
    if targets is None:
        return {"task": "classification", "codes": labels.codes, "classes": labels.classes}
    if targets["names"] is None:
        return {"task": targets["task"], "numbers": labels.values}
    return {"task": targets["task"], "marks": np.packbits(labels.values, axis=1), "labels": targets["names"]}
