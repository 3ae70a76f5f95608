import pytest

from tests.data import published


@pytest.fixture
def root(tmp_path, monkeypatch):
    """An empty data root, for sets whose CIFAR batches are small."""
    monkeypatch.setattr("uqhole.data.readers.formats.CIFAR_BATCH", published.COUNT)
    (tmp_path / "data").mkdir()
    return tmp_path / "data"
