"""What every release stored still opens, and still means the same."""

import html
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.neighbors import KNeighborsRegressor
from torch import nn

import uqhole
from tests.helpers import REPOSITORY, scored, stored_metrics
from uqhole.config.parser import parse
from uqhole.config.settings import flatten
from uqhole.runs.inheritance import interrupted
from uqhole.runs.launch import launch
from uqhole.storage.checkpoints import Checkpoint
from uqhole.storage.means import read_means
from uqhole.studies.sweep.plan import plan
from uqhole.studies.sweep.spec import Sweep

FIXTURES = REPOSITORY / "tests/fixtures"
RUNS = sorted(path.parent.relative_to(FIXTURES) for path in FIXTURES.glob("*/*/metrics.json"))


@pytest.fixture(params=RUNS, ids=str)
def run(request):
    shutil.copy(FIXTURES / request.param.parent / "birds.csv", ".")
    return shutil.copytree(FIXTURES / request.param, Path("run"))


def test_a_checkpoint_gives_its_stored_results(run):
    checkpoint, stored = run / "checkpoints/last.ckpt", stored_metrics(run)
    metrics = launch("test", [{"ckpt_path": checkpoint, "trainer.accelerator": "cpu"}])[1]
    sampled = stored["method"] != "DeepEnsemble"  # another PyTorch may draw other numbers
    assert metrics["test/nll"] == pytest.approx(stored["test/nll"], rel=0.05 if sampled else 1e-5)
    assert scored(stored).keys() <= metrics.keys()
    assert uqhole.fit({"ckpt_path": checkpoint, "trainer.max_epochs": 21}).metrics["steps"] > stored["steps"]


def test_a_runs_model_loads_and_predicts_what_it_stored(run):
    stored, model = stored_metrics(run), uqhole.load(run)
    method = getattr(uqhole, stored["method"]).load_from_checkpoint(run / "checkpoints/last.ckpt")
    assert method.network_parameters == stored["parameters"]
    rows = pd.read_csv(run / "scores.csv").query("set == 'test'")
    found = model.predict("digits" if model.classes else "birds.csv").iloc[rows["index"]]
    if stored["method"] == "MCDropout":
        assert found["total"].mean() == pytest.approx(rows["total"].mean(), rel=0.2)
    else:
        assert found["epistemic"].tolist() == pytest.approx(rows["epistemic"].tolist(), rel=1e-3, abs=1e-7)


def test_an_interrupted_run_resumes_although_newer_options_exist(run):
    config = Checkpoint.read(run / "checkpoints/last.ckpt").run["config"]
    (run / "metrics.json").unlink()
    assert interrupted(run, parse(flatten(config)))
    assert not interrupted(run, parse(flatten(config) | {"data.distinct": 20}))


def test_a_config_repeats_its_run_and_the_report_redraws(run):
    assert uqhole.fit(run / "config.yaml").metrics["test/nll"] == pytest.approx(
        stored_metrics(run)["test/nll"], rel=0.1
    )
    assert "<img" in uqhole.write_report(run).read_text()


@pytest.mark.parametrize("stored", sorted(FIXTURES.glob("*/sweep")), ids=lambda path: path.parent.name)
def test_a_sweep_redraws_and_keeps_its_verdict(stored):
    folder = shutil.copytree(stored, Path("sweep"))
    results = pd.read_csv(folder / "results.csv")
    assert len(plan(Sweep.read(folder / "config.yaml"))) == len(results)
    then, now = (
        d["variants"]["base"]
        for d in (json.loads((folder / "diagnosis.json").read_text()), uqhole.diagnose(results))
    )
    assert all(now[key] == then[key] for key in ("data", "size", "ood", "errors", "hole"))
    page = uqhole.write_report(folder).read_text()
    assert then["findings"]["size"] in page
    for check in {"promise", "informative"} - set(then):
        assert now[check] == "undecided" and f'<span class="undecided">{check}</span>' in page


@pytest.mark.parametrize("stored", sorted(FIXTURES.glob("*/bo")), ids=lambda path: path.parent.name)
def test_a_bo_study_redraws_and_its_config_repeats_it(stored):
    folder = shutil.copytree(stored, Path("bo"))
    assert uqhole.write_report(folder).read_text().count("<img") == 3
    then, now = (
        pd.read_csv(folder / "results.csv"),
        uqhole.bo_study(folder / "config.yaml", out=folder).results,
    )
    assert set(then) <= set(now) and (now["status"] == "done").sum() == len(then)


@pytest.mark.parametrize(
    "stored", sorted(FIXTURES.glob("*/optimiser.json")), ids=lambda path: path.parent.name
)
def test_an_optimiser_carries_on(stored):
    optimiser, state = uqhole.Optimiser.load(shutil.copy(stored, ".")), json.loads(stored.read_text())
    assert optimiser.history == [(entry["point"], entry["value"]) for entry in state["history"]]
    assert optimiser.ask() == state["pending"][0] != optimiser.ask()


@pytest.mark.parametrize(
    "stored", sorted(FIXTURES.glob("*/calibration/*")), ids=lambda path: path.parents[1].name + path.name
)
def test_a_calibration_check_redraws(stored):
    assert "<img" in uqhole.write_report(shutil.copytree(stored, Path("checked"))).read_text()


ADDITIONS = FIXTURES / "format-1/additions"


@pytest.mark.parametrize(
    "stored", sorted(ADDITIONS.glob("*/metrics.json")), ids=lambda path: path.parent.name
)
def test_a_sampled_or_fitted_model_predicts_what_it_stored(stored):
    rows = pd.read_csv(stored.parent / "scores.csv").query("set == 'test'")
    found = uqhole.load(stored.parent).predict(ADDITIONS / "machines.csv").iloc[rows["index"]]
    assert found["p_fine"].tolist() == pytest.approx(rows["p_fine"].tolist(), abs=1e-3)
    assert found["prediction"].tolist() == rows["prediction"].tolist()
    # A set now always holds the prediction.
    sets = [
        {*json.loads(inside), own}
        for inside, own in zip(rows["conformal_set"], rows["prediction"], strict=True)
    ]
    assert [set(json.loads(inside)) for inside in found["conformal_set"]] == sets


def test_a_plain_trainers_checkpoint_loads():
    found = uqhole.DeepEnsemble.load_from_checkpoint(ADDITIONS / "plain.ckpt")(torch.eye(3))
    assert torch.allclose(found, torch.tensor(json.loads((ADDITIONS / "plain.json").read_text())), atol=1e-5)


def test_a_check_redraws_and_a_cells_means_are_read():
    folder = shutil.copytree(ADDITIONS / "check", Path("check"))
    answer = json.loads((folder / "answer.json").read_text())["answer"]
    assert answer in html.unescape(uqhole.write_report(folder).read_text())
    means = read_means(ADDITIONS)
    assert np.exp(means.mean).sum(1) == pytest.approx(np.ones(len(means.rows)), abs=1e-5)


SERVED = sorted(FIXTURES.glob("*/served/*.ckpt"))


@pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
@pytest.mark.parametrize("stored", SERVED, ids=lambda path: f"{path.parents[1].name}-{path.stem}")
def test_a_model_of_a_table_predicts_what_it_did_flags_far_rows_and_is_saved_again(stored):
    expected = pd.read_csv(stored.parent / "predicted.csv").query("model == @stored.stem").dropna(axis=1)
    rows, model = pd.read_csv(stored.parent / "apples.csv")[:6], uqhole.load(stored)
    for found in (model.predict(rows), uqhole.load(model.save("again")).predict(rows)):
        for column, values in expected.drop(columns="model").items():
            if column == "prediction" and model.classes:
                assert found[column].tolist() == values.tolist()
            else:
                assert found[column].tolist() == pytest.approx(
                    values.astype(float).tolist(), rel=1e-3, abs=1e-6
                )
    assert model.predict(rows.assign(weight=1e6))["flagged"].all()


MODELS = FIXTURES / "format-2"


@pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
@pytest.mark.parametrize("stored", sorted(MODELS.glob("models/*")), ids=lambda path: path.name)
def test_a_stored_model_gives_every_column_that_it_gave(stored):
    rows, model = pd.read_csv(MODELS / "orders.csv")[:6], uqhole.load(stored)
    expected = pd.read_json(stored / "predicted.json", dtype=False)
    found = model.predict(rows)[list(expected)]
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-3, atol=1e-5)
    assert model.monitor(pd.read_csv(MODELS / "orders.csv").eval("weight = weight + 9")).drifted


@pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
def test_a_stored_model_reads_thousands_in_a_file_as_it_did():
    rows, model = pd.read_csv(MODELS / "orders.csv")[:2], uqhole.load(MODELS / "models" / "labels")
    rows.assign(weight=["1,934", "0.5"]).to_csv("rows.csv", index=False)
    pd.testing.assert_series_equal(
        model.predict("rows.csv")["epistemic"], model.predict(rows.assign(weight=[1934, 0.5]))["epistemic"]
    )


def test_a_selection_and_a_check_of_format_2_redraw():
    for name in ("selection", "check"):
        assert "<img" in uqhole.write_report(shutil.copytree(MODELS / name, Path(name))).read_text()


PUMPS = MODELS / "additions"


def pump_model(name):
    """The rows that a stored model of the pumps predicted, and any trained model that it needs."""
    table = pd.read_csv(PUMPS / "pumps.csv")
    rows, numbers, trained = table[["flow", "heat", "site"]], table[["flow", "heat"]], None
    if name == "given_network":
        trained = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 2))
        nn.utils.vector_to_parameters(torch.arange(22.0).sin(), trained.parameters())
    if name == "given_neighbours":
        trained = KNeighborsRegressor().fit(numbers[40:], table["power"][40:])
    if name in ("given_network", "plain"):
        rows = torch.tensor(numbers.to_numpy()).float() / 50
    elif name in ("ridges", "xgboost", "given_neighbours"):
        rows = numbers
    return rows[:6], trained


@pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
@pytest.mark.parametrize("name", sorted(path.parent.name for path in PUMPS.glob("*/predicted.json")))
def test_every_kind_of_model_predicts_what_it_did_also_once_it_is_saved_again(name):
    (rows, trained), expected = pump_model(name), pd.read_json(PUMPS / name / "predicted.json", dtype=False)
    expected = expected.dropna(axis=1, how="all")  # a quantity had an empty `confidence`
    model = uqhole.load(PUMPS / name, trained=trained)
    for each in (model, uqhole.load(model.save("again"), trained=trained)):
        found = each.predict(rows)[list(expected)]
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-3, atol=1e-5)


@pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
@pytest.mark.parametrize("name", ["ensemble", "processes"])
def test_a_run_of_format_2_is_tested_as_it_was_and_its_config_runs(name):
    shutil.copy(PUMPS / "pumps.csv", ".")
    run = shutil.copytree(PUMPS / name, Path("run"))
    metrics = launch("test", [{"ckpt_path": run / "checkpoints/last.ckpt", "trainer.accelerator": "cpu"}])[1]
    assert metrics["test/nll"] == pytest.approx(stored_metrics(run)["test/nll"], rel=1e-4)
    assert uqhole.fit(run / "config.yaml").metrics["train_size"] == stored_metrics(run)["train_size"]
