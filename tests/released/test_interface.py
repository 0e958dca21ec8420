"""Every call and flag that version 0.1.0 offered is still there. interface.json lists them; never regenerate it."""

import inspect
import json
from functools import reduce
from pathlib import Path

import click
import pytest

import metricknn as mk
from metricknn.cli import main

RELEASED = json.loads(Path(__file__).with_name("interface.json").read_text())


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
