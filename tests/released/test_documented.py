"""All that the docs of version 0.1.0 name is still there. documented.json lists it; never regenerate it."""

import inspect
import json
from functools import reduce
from pathlib import Path

import click
import naive_evaluation
import numpy as np
import pytest
from click.testing import CliRunner

import metricknn as mk
from metricknn.cli import main

RELEASED = json.loads(Path(__file__).with_name("documented.json").read_text())
DATA = naive_evaluation.split()
RUNS = {
    "eval": "eval data.npz --metric euclidean --metric cosine --retrieval -o model.npz",
    "learn": "learn lda data.npz",
    "tune": "tune data.npz --metric euclidean --norm none --method none --cv 2",
    "study": "study distances data.npz",
}


@pytest.mark.parametrize("name", RELEASED["calls"])
def test_a_released_call_binds_as_it_did(name):
    signature = inspect.signature(reduce(getattr, name.split("."), mk))
    parameters = {name: parameter for name, parameter in signature.parameters.items() if name != "self"}
    signature = signature.replace(parameters=list(parameters.values()))
    released = dict(entry.split("=", 1) for entry in RELEASED["calls"][name])
    positional = [key for key in released if not key.startswith("*")]
    assert list(parameters)[: len(positional)] == positional
    signature.bind(**{key.lstrip("*"): None for key in released})
    signature.bind(**{key.lstrip("*"): None for key, default in released.items() if default == "required"})
    for key, default in released.items():
        if default not in ("required", "optional") and key.lstrip("*") in parameters:
            assert repr(parameters[key.lstrip("*")].default) == default, key


@pytest.mark.parametrize("name", RELEASED["flags"])
def test_a_released_command_keeps_its_flags(name):
    command = main.get_command(click.Context(main), name)
    offered = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
    assert set(RELEASED["flags"][name]) <= offered


def test_every_public_name_is_there():
    assert set(RELEASED["names"]) <= set(mk.__all__)


def test_each_record_keeps_its_attributes(folder):
    write_data()
    projection = mk.learn(*DATA[:2], "lda", norm="zscore")
    baseline = mk.evaluate(*DATA, cv="loo")
    result = mk.evaluate(*DATA, projection=projection, cv="loo", retrieval=True)
    model = result.calibrated_model
    records = [
        *(mk.load_dataset("data.npz"), projection, mk.Index(DATA[0]), mk.audit(*DATA), mk.study("distances", *DATA)),
        *(result, result.validation, result.outcome, result.top5, mk.compare(baseline, result)),
        *(mk.Summary([baseline, result]), mk.Ranking({"a": baseline, "b": result})),
        *(model, model.calibration, model.assess(DATA[2], coverage=0.5), next(model.stream(DATA[2])), model.nearest()),
        mk.tune(*DATA, metrics=["euclidean"], norms=["none"], methods=(), cv=2),
    ]
    by_kind = {kind.__name__: record for record in records for kind in type(record).__mro__}
    lacking = [
        (kind, name)
        for kind, names in RELEASED["attributes"].items()
        for name in names
        if not hasattr(by_kind[kind], name)
    ]
    assert lacking == []


@pytest.mark.parametrize("name", RUNS)
def test_a_command_keeps_its_keys_and_columns(name, folder):
    write_data()
    run(f"{RUNS[name]} --json out.json --csv out.csv")
    assert set(RELEASED["outputs"][f"{name} json"]) <= set(key_paths(json.loads(Path("out.json").read_text())))
    assert header(Path("out.csv").read_text()) == RELEASED["outputs"][f"{name} csv"]


def test_a_models_outputs_keep_their_columns(folder):
    write_data()
    run("eval data.npz --k 1 -o model.npz")
    for output, line in {
        "predict csv": "predict model.npz data.npz",
        "predict csv in full": "predict model.npz data.npz --all-shares --neighbors",
        "transform csv": "transform model.npz data.npz",
    }.items():
        released = RELEASED["outputs"][output]
        assert header(run(line))[: len(released)] == released


def write_data():
    np.savez("data.npz", **dict(zip(("X_train", "y_train", "X_test", "y_test"), DATA, strict=True)))


def run(line):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def header(text):
    return text.splitlines()[0].split(",")


def key_paths(value, above=""):
    """As ``.results.scores.accuracy.low``. The names under ``search_seconds`` depend on the machine."""
    if isinstance(value, list):
        for item in value:
            yield from key_paths(item, above)
    elif isinstance(value, dict) and not above.endswith("search_seconds"):
        for key, item in value.items():
            yield f"{above}.{key}"
            yield from key_paths(item, f"{above}.{key}")
