import math

import numpy as np
import pytest
import torch

from tests import plugins
from tests.studies.bo.studies import NEAREST, SURROGATES, function, runs, traces
from uqhole.studies.bo.acquisition import Acquisition
from uqhole.studies.bo.problems.base import Points
from uqhole.studies.bo.run import regrets, search_pool
from uqhole.studies.bo.search import Search


def test_the_three_regrets():
    pool = Points(None, torch.tensor([5.0, 3, 4, 2, 1]), torch.tensor([5.0, 3.5, 0.5, 2, 1]))
    assert regrets(pool, [0, 1, 2, 3], initial=2) == {
        "regret": [2, 2, 1],
        "noisy_regret": [3, 0, 0],
        "picked_regret": [2, 3, 3],
    }


def test_every_surrogate_gets_the_same_points_and_noise_for_a_seed():
    first, other_seed, other_surrogate, _ = (run.points()[0] for run in runs(seeds=[0, 1]))
    assert first.x.equal(other_surrogate.x) and first.y.equal(other_surrogate.y)
    assert not first.y.equal(other_seed.y)


@pytest.mark.parametrize("acquisition", ["ei", "ucb", "thompson"])
def test_it_chooses_better_points_than_chance_and_none_twice(surrogate, acquisition):
    (run,) = runs(surrogates=[surrogate], acquisitions=acquisition, initial=40, steps=8)
    trace = search_pool(run)
    assert len(set(trace["chosen"])) == 48
    assert run.points()[0].true[trace["chosen"][40:]].median() < -0.6
    assert np.shape(trace["calibration_curve"]) == (9, 20)


def test_random_search_is_uniform():
    (trace,) = traces(surrogates=["random"], steps=600, pool=5000)
    assert np.histogram(trace["chosen"][10:], 4, (10, 5000))[0] == pytest.approx([150] * 4, abs=40)
    assert "calibration_error" not in trace


def test_a_seed_repeats_whatever_ran_before(surrogate):
    assert traces(surrogates=[surrogate], recalibrate=True) == traces(
        surrogates=[surrogate], recalibrate=True
    )


def test_adding_a_constant_to_the_objective_changes_nothing():
    plain, raised = (
        traces(problems=[function(name)], surrogates=[NEAREST], recalibrate=True)[0]
        for name in ("bowl", "raised_bowl")
    )
    assert plain["chosen"] == raised["chosen"]
    assert plain["elpd"] == pytest.approx(raised["elpd"])


def test_a_scale_applies_once_to_both_the_scores_and_the_choices():
    wider = NEAREST | {"init_args": {"spread": 7}}
    plain, scaled = traces(surrogates=[NEAREST], scales=[1, 7], steps=10)
    assert scaled["sharpness"][0] == pytest.approx(plain["sharpness"][0] - math.log(7))
    assert scaled["chosen"] == traces(surrogates=[wider], steps=10)[0]["chosen"] != plain["chosen"]


def test_recalibration_mends_an_overconfident_model():
    sure = NEAREST | {"init_args": {"spread": 0.01}}
    plain, mended = traces(surrogates=[sure], recalibrate=[False, True], initial=60, steps=1, test=2000)
    assert mended["calibration_error"][0] < 0.015 < 0.06 < plain["calibration_error"][0]


def test_recalibration_leaves_the_live_model_alone(surrogate):
    (run,) = runs(surrogates=[surrogate])
    pool, found = run.points()[0], []
    for recalibrate in (False, True):
        search = Search(run.surrogate.build, run.acquisition, seed=0)
        for size in (10, 11):
            search.fit(pool.x[:size], pool.y[:size])
            if recalibrate:
                search.recalibrate(pool.x[:size], pool.y[:size], 5)
        found.append(search.model.predict(pool.x).mean)
    assert found[0].equal(found[1])


@pytest.mark.parametrize("acquisition", ["ei", "thompson"])
def test_a_constant_objective_does_not_end_a_run(surrogate, acquisition):
    keys = {"problems": [function("flat")], "acquisitions": acquisition, "recalibrate": True}
    (trace,) = traces(surrogates=[surrogate], **keys)
    assert trace["regret"] == [0] * 5 and np.isfinite(trace["elpd"]).all()


def test_with_no_spread_the_lowest_mean_is_chosen():
    search = Search(lambda: plugins.Nearest(spread=0), Acquisition.of("ei"), seed=0)
    x = torch.arange(4.0)[:, None]
    search.fit(x, torch.tensor([3.0, 1, 0, 2]))
    assert search.choose(x + 0.1) == 2


def test_a_key_follows_all_that_decides_the_result():
    changes = [
        {},
        {"steps": 5},
        {"noise": 0.2},
        {"seeds": [1]},
        {"acquisitions": [{"name": "ei", "xi": 1e-9}]},
        {"surrogates": [SURROGATES["forest"] | {"init_args": {"trees": 21}}]},
        {"problems": [function("bowl")]},
        {"problems": [function("flat")]},
    ]
    assert len({runs(**change)[0].key for change in changes}) == len(changes)
    assert runs()[0].key == runs(seeds=[0, 1], scales=[1.0, 2])[0].key
