import pytest
from items import stand_in, write_settings


@pytest.fixture
def batches(folder, monkeypatch):
    """Sets up the stand-in models ``words`` and ``pixels``, and gives the list of the batches that they meet."""
    write_settings("words")
    write_settings("pixels", preprocessor_config={})
    return stand_in(monkeypatch)
