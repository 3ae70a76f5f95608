import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn import metrics

import uqhole
from tests.helpers import SGD, SMALL, fit, scored, train
from tests.studies.sweep.sweeps import write_sweep
from uqhole.cli import main
from uqhole.metrics.summaries import summarise_regression
from uqhole.metrics.uncertainty import regression_scores


def test_scores_are_the_gaussian_mixtures():
    means, stds, targets = (
        torch.randn(4, 50).double(),
        torch.rand(4, 50).double() + 0.2,
        torch.randn(50).double(),
    )
    scores = regression_scores(means, stds, targets)
    mixtures = [
        stats.Mixture([stats.Normal(mu=m, sigma=s) for m, s in zip(*example, strict=True)])
        for example in zip(means.T.tolist(), stds.T.tolist(), strict=True)
    ]
    pairs = list(zip(mixtures, targets.tolist(), strict=True))
    np.testing.assert_allclose(scores["total"], [mixture.variance() for mixture in mixtures])
    np.testing.assert_allclose(scores["aleatoric"], (stds**2).mean(0))  # not the square of the mean σ
    np.testing.assert_allclose(scores["nll"], [-mixture.logpdf(y) for mixture, y in pairs])
    summary = summarise_regression(scores)
    inside = [
        abs(y - mixture.mean()) <= stats.norm.ppf(0.975) * mixture.standard_deviation()
        for mixture, y in pairs
    ]
    assert summary["coverage"].item() == pytest.approx(np.mean(inside))
    assert summary["rmse"].item() == pytest.approx(metrics.root_mean_squared_error(targets, means.mean(0)))
    assert summary["r2"].item() == pytest.approx(metrics.r2_score(targets, means.mean(0)))


@pytest.mark.parametrize("scale", [1, 3])
def test_calibration_error_has_its_closed_form(scale):
    scores = regression_scores(torch.zeros(1, 50_000), torch.full((1, 50_000), scale), torch.randn(50_000))
    levels = np.linspace(0.001, 0.999, 20)
    expected = np.mean((stats.norm.cdf(scale * stats.norm.ppf(levels)) - levels) ** 2)
    assert summarise_regression(scores)["calibration_error"].item() == pytest.approx(expected, abs=3e-4)


@pytest.mark.parametrize("noise", ["constant", "per_input"])
@pytest.mark.draws
def test_every_method_learns_diabetes(method, noise):
    settings = {"model": method, "model.noise": noise, "data.task": "regression", "trainer.max_epochs": 10}
    folder, found = fit(settings, {"data.train_size": 290, "data.ood_noise": [3], "save_samples": True})
    assert found["test/r2"] > 0.25
    assert 0.85 < found["test/coverage"] <= 1
    assert found["ood/noise_3/auroc"] > 0.8
    means, stds = np.load(folder / "samples.npz")["test"].transpose(2, 0, 1)
    assert means.var(0).mean() + (stds**2).mean() == pytest.approx(found["test/total"])
    assert uqhole.write_report(folder).exists()


@pytest.mark.parametrize("noise", ["constant", "per_input"])
def test_recovers_known_noise_in_the_targets_units(noise):
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, 2500)
    std = np.where(x > 0, 30, 10) if noise == "per_input" else 10
    np.savez("line.npz", x=x[:, None], y=5000 + 100 * x + std * random.normal(size=2500))
    settings = {
        "data.dataset": "line.npz",
        "model.noise": noise,
        "model.members": 2,
        "trainer.max_epochs": 25,
    }
    run = uqhole.fit(SMALL, settings | {"data.train_size": 1.0, "data.batch_size": 64})
    at = x[run.scores["index"]]
    learnt = [run.scores["aleatoric"][side].mean() ** 0.5 for side in (at < -0.2, at > 0.2)]
    assert learnt == pytest.approx([10, np.max(std)], rel=0.15)
    assert run.metrics["test/coverage"] == pytest.approx(0.95, abs=0.03)
    assert abs(run.scores["prediction"] - 5000 - 100 * at).mean() < 5


def test_members_stay_independent_with_their_noise_levels():
    settings = SGD | {
        "data.task": "regression",
        "trainer.gradient_clip_val": 0.5,
        "trainer.precision": "64-true",
    }
    alone, among = (train(settings, {"model.members": count}).method.state_dict() for count in (1, 3))
    assert alone["likelihood.levels.0"] != 0
    torch.testing.assert_close(dict(alone), {name: among[name] for name in alone})


@pytest.mark.draws
def test_sweep_verdict_and_report():
    base = {"data.task": "regression", "data.ood_noise": [3], "trainer.max_epochs": 60}
    grid = {"data.train_size": [20, 100], "model.backbone.hidden": [[1], [64]]}
    assert main(write_sweep(base, grid=grid)) == 0
    (entry,) = json.loads(Path("out/diagnosis.json").read_text())["variants"].values()
    unlearnt = [cell["test/r2"] <= 0.05 for cell in entry["cells"]]
    assert 0 < len(entry["not_learnt"]) == sum(unlearnt) < 4
    assert Path("out/figures/rmse.png").exists() and "units squared" in Path("out/report.html").read_text()
    last = scored(pd.read_csv("out/results.csv").iloc[-1].to_dict())
    boxes = pd.read_csv("out/spread.csv").set_index(["train_size", "group"])["mean"]
    assert boxes[100, "ID-mis"] == pytest.approx(last["test/epistemic_wrong"])
