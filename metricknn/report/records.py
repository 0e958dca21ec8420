"""Findings as JSON and CSV."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from metricknn.data.csv_output import write_csv
from metricknn.data.files import FilePath, atomic_output

if TYPE_CHECKING:
    from metricknn.evaluation.findings import Findings

_CSV_COLUMNS = ("name", "metric", "norm", "method", "vote")


def plain(value: Any) -> Any:
    """The value as JSON holds it: named tuples become dictionaries, and arrays and other tuples become lists."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def fields(source: object, *names: str) -> dict[str, Any]:
    """The named attributes of the source, as part of a record."""
    return {name: getattr(source, name) for name in names}


def to_json(findings: "Findings", **facts: Any) -> str:
    """The findings' record, followed by any ``facts`` about the run, as strict JSON."""
    return json.dumps(findings.record() | facts, allow_nan=False) + "\n"


def write_json(findings: "Findings", path: FilePath, **facts: Any) -> None:
    """Write `to_json` atomically."""
    with atomic_output(path) as draft:
        draft.write_text(to_json(findings, **facts), encoding="utf-8")


def write_curves(findings: "Findings", path: FilePath) -> None:
    """Write a CSV line for each result and K. ``chosen`` is 1 at the K of the result's headline.

    Numbers have no accuracy, so their score takes its place. Where no row was scored, the validation's does.
    """
    entries = findings.record()["results"]
    if not any(entry["curve"] for entry in entries):
        entries = [entry | {"curve": entry["validation"]["curve"]} for entry in entries if entry["validation"]]
    heading = next((entry["score"] for entry in entries if entry["curve"] and not entry["accuracy"]), "accuracy")
    lines = (
        [*(entry[column] for column in _CSV_COLUMNS), k, value, int(k == entry["k"])]
        for entry in entries
        for k, value in enumerate(entry["accuracy"] or entry["curve"], 1)
    )
    write_csv(path, [*_CSV_COLUMNS, "k", heading, "chosen"], lines)
