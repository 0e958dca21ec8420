"""What version 3 of the model file holds. These keys are the format: they stay, whatever the classes call their fields.

A key that a later release adds is left out where it is unused, so that earlier releases still open such files.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from metricknn.data.data import Data
from metricknn.data.encoders.encoder import Encoder
from metricknn.data.label_json import storable
from metricknn.data.labels import Labels
from metricknn.data.rows import Rows
from metricknn.data.schema import Schema
from metricknn.data.tasks import TASKS
from metricknn.data.validation import check_count
from metricknn.model.calibration import CALIBRATIONS, Calibration
from metricknn.model.model import Model
from metricknn.model.storage.tree import Tree, UnknownPart, values_of
from metricknn.scoring.probabilities import Softmax
from metricknn.search import Metric, Vote
from metricknn.search.distances.metric import FittedMetric
from metricknn.transforms import TRANSFORMS, Projection, Transform
from metricknn.transforms.chain import Lesson

KEYS = {
    "model": "chain targets ids groups roles metric vote calibration updates items moments main_columns folds",
    "chain": "$step columns steps lessons learner distance",
    "columns": "width names text missing zeros_count encoder",
    "encoder": "name kind revision prompt columns",
    "lesson": "step taught held_out depth",
    "learner": "method steps history notes held_out threshold auc parameters",
    "groups": "codes names",
    "metric": "name p matrix smoothing mean shift factor",
    "vote": "k name temperature ties class_weight",
    "calibration": "depth conformity novelty source changes follows_vote by_size fitted",
    "classification": "softmax longest_lead",
    "regression": "weights calm nearest",
    "multilabel": "floor sharpness",
    "softmax": "temperature spread adaptivity sharpness floor lean",
    "updates": "next_id added",
}
"""The keys of each part. Those of ``targets`` are its task's ``stored_keys``, and ``roles`` is `Data.columns`.

What a calibration has ``fitted`` goes by the task's name. A lesson's rows are `Data.signatures`. A chain's ``distance``
is left out if it is Euclidean.
"""

STEP_KEYS = {
    "unit-rows": "p",
    "center": "shift scale",
    "zscore": "shift scale",
    "categorical": "categorical missing text medians categories sources",
    "categorical-zscore": "categorical missing text medians categories sources mean deviation",
    "linear": "matrix mean",
    "network": "mean matrix layers biases",
}
"""The keys of each kind of step, which is named under ``$step``. Any other transform is stored as its fields."""


def model_tree(model: Model) -> Tree:
    """All of a model but its references."""
    if model.metric.custom:
        raise ValueError("a model with your own distance function cannot be saved; keep it in Python, or name a metric")
    if callable(model.vote.name) or isinstance(model.vote.class_weight, Mapping):
        raise ValueError("a model with your own weights cannot be saved; keep it in Python, or name a vote")
    data = model.data.to_share(model.keeps_items)
    metric = model.metric
    fitted = model.segments.metric
    vote = model.vote
    return _part(
        "model",
        chain_tree(model.projection),
        {"task": data.task.name} | dict(zip(data.task.stored_keys.split(), data.task.stored(), strict=True)),
        data.ids,
        data.groups and _part("groups", data.groups.codes, storable(data.groups.classes)),
        dict(data.columns),
        _part(
            "metric", metric.name, metric.p, metric.matrix, metric.smoothing, fitted.mean, fitted.shift, fitted.factor
        ),
        _part("vote", model.k, vote.name, vote.temperature, vote.ties, vote.class_weight),
        model.calibration and _calibration_tree(model.calibration, model.task),
        _part("updates", model.next_id, model.added),
        data.items,
        data.moments,
        model.main_columns or None,
        model.folds,
    )


def model_of(tree: Tree, references: Rows) -> Model:
    """The model of `model_tree` and its references, once the parts have been checked against each other."""
    chain, targets, ids, groups, roles, metric, vote, calibration, updates, items, moments, main, folds = _values(
        "model", tree
    )
    projection = chain_of(chain)
    projection.width(references.shape[1])
    kind = _known(TASKS, targets.pop("task"))
    labels = kind.from_stored(*values_of(targets, kind.stored_keys, "targets"))
    groups = groups and Labels(*_values("groups", groups)).checked()
    data = Data(references, projection.schema, labels, ids, groups, roles or {}, items, moments)
    if any(
        values is not None and len(values) != len(data)
        for values in (labels.targets, ids, data.group_codes, items, moments, folds)
    ):
        raise ValueError(
            f"there must be one label, and one id and group if any, for each of the {len(data)} references"
        )
    k, *voting = _values("vote", vote)
    next_id, added = (check_count("a count of updates", count or 0, 0) for count in _values("updates", updates or {}))
    if added > len(data):
        raise ValueError(f"{added} of its {len(data)} references cannot have been added")
    calibration = calibration and _calibration(calibration, labels.name)
    more = {"calibration": calibration, "next_id": next_id, "added": added, "keeps_items": items is not None}
    return Model.of(data, projection, _metric(metric), k, Vote(*voting), main_columns=main or (), folds=folds, **more)


def _metric(tree: Tree) -> Metric | FittedMetric:
    *settings, mean, shift, factor = _values("metric", tree)
    return Metric(*settings) if mean is None else FittedMetric(Metric(*settings), mean, shift or 0.0, factor)


def _calibration_tree(calibration: Calibration, task: str) -> Tree:
    fitted = _fields(task, calibration)
    if "softmax" in fitted:
        fitted["softmax"] = _fields("softmax", fitted["softmax"])
    return _fields("calibration", calibration) | {"fitted": fitted}


def _calibration(tree: Tree, task: str) -> Calibration:
    *_, fitted = _values("calibration", tree)
    _values(task, fitted)
    if "softmax" in fitted:
        fitted["softmax"] = Softmax(*_values("softmax", fitted["softmax"]))
    return CALIBRATIONS[task](**tree.pop("fitted"), **tree)


def _fields(title: str, record: Any) -> Tree:
    """A part whose keys are still the names of the record's attributes."""
    return _part(title, *(getattr(record, key, None) for key in KEYS[title].split()))


def chain_tree(chain: Projection) -> Tree:
    """A projection, as a model holds it or as a file holds it alone."""
    schema = chain.schema
    made = schema.encoder
    encoder = made and _part("encoder", made.name, made.kind, made.revision, made.prompt, schema.item_columns)
    learned = (chain.learned.start, chain.learned.stop)
    record = (chain.method, learned, chain.history, chain.notes, chain.held_out, chain.threshold, chain.auc)
    return _part(
        "chain",
        "chain",
        _part("columns", schema.width, schema.names, schema.text, schema.missing, schema.by_meaning, encoder),
        _plain(chain.steps),
        [_part("lesson", one.step, one.taught, one.held_out, one.depth) for one in chain.lessons],
        _part("learner", *record, chain.parameters or None) if chain.learned else None,
        None if chain.index_distance == "euclidean" else chain.index_distance,
    )


def chain_of(tree: Tree) -> Projection:
    """The projection of `chain_tree`."""
    _, columns, steps, lessons, learner, distance = _values("chain", tree)
    width, names, text, missing, by_meaning, encoder = _values("columns", columns)
    *made, item_columns = _values("encoder", encoder or {"columns": ()})
    chain = Projection(
        Schema(width, names, text, missing, False, by_meaning, encoder and Encoder(*made), item_columns),
        _built(steps),
        tuple(Lesson(*_values("lesson", one)) for one in lessons),
        index_distance=distance or "euclidean",
    )
    if learner is None:
        return chain
    _, (start, stop), *_ = _values("learner", learner)
    if not 0 <= start < stop <= len(steps):
        raise ValueError(f"the learner cannot have made steps {start} to {stop} of {len(steps)}")
    del learner["steps"]
    return replace(chain, learned=range(start, stop), **learner)


def _plain(value: Any) -> Any:
    """The value with each transform in it as a tree."""
    if isinstance(value, tuple | list):
        return tuple(map(_plain, value))
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Projection):
        return chain_tree(value)
    name = next((name for name, kind in TRANSFORMS.items() if kind is type(value)), None)
    if name is None or not is_dataclass(value):
        return value
    return {"$step": name} | {key: _plain(getattr(value, key)) for key in _step_keys(name).split()}


def _built(value: Any) -> Any:
    """The value that `_plain` was given."""
    if isinstance(value, tuple):
        return tuple(map(_built, value))
    if not isinstance(value, dict):
        return value
    if value.get("$step") == "chain":
        return chain_of(value)
    settings = {key: _built(item) for key, item in value.items() if key != "$step"}
    if "$step" not in value:
        return settings
    kind: type[Transform] = _known(TRANSFORMS, value["$step"])
    values_of(settings, _step_keys(value["$step"]), value["$step"])
    return kind(**settings)


def _step_keys(name: str) -> str:
    kind: Any = TRANSFORMS[name]
    return STEP_KEYS.get(name) or " ".join(field.name for field in fields(kind) if field.init)


def _known(table: dict[str, Any], name: str) -> Any:
    if name not in table:
        raise UnknownPart(repr(name))
    return table[name]


def _part(title: str, *values: Any) -> Tree:
    return {key: value for key, value in zip(KEYS[title].split(), values, strict=True) if value is not None}


def _values(title: str, part: Tree) -> list[Any]:
    return values_of(part, KEYS[title], title)
