from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import uqhole
from tests.helpers import stored_metrics
from uqhole.cli import main
from uqhole.studies.calibration.table import Assessment, perfect_errors


def test_the_command_tells_overconfidence_from_noise(refusal):
    y = np.random.default_rng(0).normal(3, 2, 200)
    for name, std in (("right", 2), ("sure", 1)):
        pd.DataFrame({"id": range(200), "Y": y, "mean": 3, "std": std}).to_csv(f"{name}.csv", index=False)
        assert main(["calibration", f"{name}.csv", "--out", name]) == 0
    right, sure, levels = stored_metrics("right"), stored_metrics("sure"), np.linspace(0.001, 0.999, 20)
    curve = (y[:, None] <= norm.ppf(levels, 3, 1)).mean(0)
    assert sure["calibration_error"] == pytest.approx(np.mean((curve - levels) ** 2))
    assert sure["expected_error"] == pytest.approx(0.15826 / 200, rel=1e-4)
    assert sure["p_value"] < 0.001 and right["p_value"] > 0.05
    assert pd.read_csv("right/curve.csv").eval("low <= observed <= high").mean() > 0.8
    assert "more than sampling noise" in uqhole.write_report("sure").read_text()
    assert "already holds" in refusal("calibration", "right.csv", "--out", "sure")


@pytest.mark.parametrize(("examples", "percentile"), [(10, 0.0428), (100, 0.0044)])
def test_a_perfect_models_errors_have_the_known_95th_percentile(examples, percentile):
    assert perfect_errors(examples).quantile(0.95).item() == pytest.approx(percentile, rel=0.03)


def test_p_values_are_uniform_for_a_perfect_model(monkeypatch):
    monkeypatch.setattr("uqhole.studies.calibration.table.SIMULATIONS", 999)
    draws = np.random.default_rng(1).normal(size=(400, 30))
    found = [Assessment.of(y, np.zeros(30), np.ones(30)).metrics["p_value"] for y in draws]
    assert [np.mean(np.less(found, p)) for p in (0.05, 0.5)] == pytest.approx([0.05, 0.5], abs=0.05)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y,mean,sd\n1,1,1", "no column 'std'"),
        ("y,mean,std\n1,1,1\n1,1,0", "line 3, column 'std'"),
        ("y,mean,std\n1,,1", "the value is missing"),
        ("y,mean,std\n1,1,wide", "'wide' is not a number. Correct it."),
        ("y,mean,std\n1,1,inf", "infinite"),
    ],
)
def test_a_bad_table_is_explained(text, message, refusal):
    Path("table.csv").write_text(text)
    assert message in refusal("calibration", "table.csv")


def test_it_needs_a_table_or_the_simulation(refusal):
    assert "either" in refusal("calibration")
    assert "no file" in refusal("calibration", "gone.csv")
