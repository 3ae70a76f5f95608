import json
from pathlib import Path

import pytest

import uqhole
from uqhole.cli import main
from uqhole.studies.calibration import simulation


@pytest.mark.draws
def test_the_propositions_hold_and_both_figures_are_drawn(capsys):
    assert main(["calibration", "--simulate", "--out", "out"]) == 0
    assert capsys.readouterr().out.count(" holds: ") == 3
    decay = json.loads(Path("out/simulation.json").read_text())["decay"]
    assert decay["largest_std"] == pytest.approx(decay["bound"], rel=0.3)
    assert uqhole.write_report("out").read_text().count("<img") == 2


def test_they_fail_on_examples_that_are_not_independent(monkeypatch):
    independent = simulation.curves
    monkeypatch.setattr(
        simulation, "curves", lambda m, s, size, repeats: independent(m, s, size // 2, repeats)
    )
    assert [proposition["holds"] for proposition in simulation.propositions()] == [False] * 3
