import pytest


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes longer than a small sweep, and has tests of its own."""
    monkeypatch.setattr("uqhole.studies.report.sweep.write_sweep_report", lambda folder: None)
