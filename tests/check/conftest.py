import pytest


@pytest.fixture
def quick(monkeypatch):
    """A check's runs, with a fraction of their steps."""
    monkeypatch.setattr("uqhole.check.candidates.Ensemble._steps", lambda *_: 60)
    monkeypatch.setattr("uqhole.check.candidates.Langevin._length", lambda *_: 0.2)
