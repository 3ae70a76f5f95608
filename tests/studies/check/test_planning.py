import json
from copy import copy
from pathlib import Path

import pytest

import uqhole
from tests.helpers import scored
from tests.studies.check.tables import machines, summarised
from uqhole.config.settings import flatten
from uqhole.studies.check.candidates import candidates
from uqhole.studies.check.planning import CellMaker, make_plan
from uqhole.studies.check.summary import DataSummary
from uqhole.studies.check.trials import run_trial


def planned(data, minutes, own=None):
    return make_plan(data, candidates(data, own or {}), minutes, 2)


def test_more_time_buys_seeds_and_data():
    small = summarised(machines())
    assert [len(planned(small, minutes).seeds) for minutes in (0.1, 60)] == [2, 3]
    large = copy(small)
    vars(large).update(examples=200_000, train_size=158_000, val_size=2000, inputs=30)
    short, usual = planned(large, 3), planned(large, 10)
    assert short.full["Langevin"] < usual.full["Langevin"] < planned(large, 60).full["Langevin"] == 158_000
    assert usual.full["mended boosting"] == 158_000 and usual.seconds < 2 * 600
    assert all(
        2 * a <= b for plan in (short, usual) for a, b in zip(plan.sizes, plan.sizes[1:], strict=False)
    )


def test_only_the_last_runs_see_test_data_or_the_users_ood_files():
    machines(seed=1).to_csv("odd.csv", index=False)
    data = summarised(machines(), ood=["odd.csv"])
    plan, cell = planned(data, 1), CellMaker(data, {}, {})
    for run in (plan.trials[0], plan.grid([0])[0], plan.hold_outs[0], *plan.final(plan.candidates[0])):
        assert flatten(cell(run).config.plain())["data.test_on_validation"] == (run.kind != "test")


@pytest.mark.parametrize(
    ("own", "sizes"),
    [
        ({"model": "MCDropout", "model.backbone.hidden": [40, 20]}, ["10, 5", "40, 20"]),
        ({"model": "Estimator"}, ["as given"]),
    ],
)
def test_the_users_own_setup_comes_first_and_unchanged(own, sizes):
    data = summarised(machines(faulty=0.08))
    plan = planned(data, 1, own)
    yours = plan.candidates[0]
    assert (yours.name, yours.sizes) == ("yours", sizes)
    resolved = flatten(CellMaker(data, {}, {})(plan.trials[0]).config.plain())
    assert resolved["model"].endswith(own["model"]) and resolved["model.class_weight"] is None
    assert resolved.get("model.backbone.hidden") == own.get("model.backbone.hidden")


def test_the_small_candidates_run_on_the_cpu_unless_the_user_says():
    data = summarised(machines())
    runs = planned(data, 1, {"model": "MCDropout"}).trials
    for shared, ours in (({}, "cpu"), ({"trainer.accelerator": "auto"}, "auto")):
        cells = map(CellMaker(data, shared, {}), runs)
        devices = {cell.variant: cell.config.trainer["accelerator"] for cell in cells}
        assert devices == {"yours": "auto", "residual GP": "auto"} | dict.fromkeys(
            ("GaussianProcess", "Langevin", "mended boosting"), ours
        )


def test_augmentation_goes_only_to_the_candidates_that_have_epochs():
    data = DataSummary({"data.dataset": "digits", "data.augment": ["flip"]})
    cells = map(CellMaker(data, {}, {}), planned(data, 1).trials)
    augmented = {cell.variant for cell in cells if flatten(cell.config.plain())["data.augment"]}
    assert augmented == {"ensemble"}


@pytest.mark.parametrize("name", ["ensemble", "GaussianProcess", "Langevin", "mended boosting"])
def test_a_trial_in_memory_gives_what_fit_gives_for_its_config(quick, name):
    data = summarised(machines(200))
    run = next(run for run in planned(data, 1).trials if run.candidate.name == name)
    files = run_trial(CellMaker(data, {}, {})(run))
    Path("config.yaml").write_bytes(files["config.yaml"])
    trial, whole = scored(json.loads(files["metrics.json"])), scored(uqhole.fit("config.yaml").metrics)
    assert len(trial) > 20 and trial == pytest.approx(
        {key: whole[key] for key in trial}, rel=1e-4, nan_ok=True
    )
