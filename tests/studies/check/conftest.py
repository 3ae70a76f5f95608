import pytest

from uqhole.studies.check.candidates import EnsembleCandidate, LangevinCandidate


@pytest.fixture
def quick(monkeypatch):
    """A check's runs, with a fraction of their steps."""
    monkeypatch.setattr(EnsembleCandidate, "_steps", lambda *_: 60)
    monkeypatch.setattr(LangevinCandidate, "_length", lambda *_: 0.2)
