import pytest

from uqhole.studies.check.candidates import Ensemble, Langevin


@pytest.fixture
def quick(monkeypatch):
    """A check's runs, with a fraction of their steps."""
    monkeypatch.setattr(Ensemble, "_steps", lambda *_: 60)
    monkeypatch.setattr(Langevin, "_length", lambda *_: 0.2)
