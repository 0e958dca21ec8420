"""The objects and outputs of version 0.1.0 have all that they had. records.json lists it; never regenerate it."""

import json
from pathlib import Path

import pytest
import released_samples

RELEASED = json.loads(Path(__file__).with_name("records.json").read_text())
pytestmark = pytest.mark.xdist_group("released")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("released"))
        released_samples.write_data()
        yield


@pytest.fixture(scope="module")
def objects(folder, quick_maps):
    return released_samples.objects()


@pytest.fixture(scope="module")
def outputs(folder):
    return released_samples.outputs()


@pytest.mark.parametrize("kind", RELEASED["attributes"])
def test_an_object_keeps_its_attributes_and_methods(kind, objects):
    for name in RELEASED["attributes"][kind]:
        value = getattr(objects[kind], name.removesuffix("()"))
        assert callable(value) or not name.endswith("()"), name


@pytest.mark.parametrize("kind", RELEASED["tuples"])
def test_a_tuple_unpacks_as_it_did(kind, objects):
    for name, value in zip(RELEASED["tuples"][kind], objects[kind], strict=True):
        assert value is getattr(objects[kind], name), name


@pytest.mark.parametrize("output", RELEASED["outputs"])
def test_a_command_keeps_its_keys_and_columns(output, outputs):
    released = RELEASED["outputs"][output]
    if output.endswith("json"):
        assert set(released) - set(outputs[output]) == set()
    else:
        assert outputs[output][: len(released)] == released
