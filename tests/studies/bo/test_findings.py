import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr

from uqhole.studies.bo import resampling
from uqhole.studies.bo.findings import AVERAGED, find


def study(random):
    """Surrogates differ in both regret and calibration, which are unrelated within each."""
    keys = ["problem", "surrogate", "recalibrate", "seed"]
    runs = pd.DataFrame(
        itertools.product("abcdefgh", ["gp", "random"], [False, True], range(6)), columns=keys
    )
    runs = runs.assign(dim=2, family="f", acquisition="ei", scale=1.0, status="done", expected_error=1e-4)
    runs[[*AVERAGED, "initial_calibration_error"]] = random.random((len(runs), len(AVERAGED) + 1))
    runs[["instant_regret", "calibration_error"]] += 3 * (runs[["surrogate"]] == "random").to_numpy()
    runs.loc[runs["recalibrate"], "total_regret"] = (
        runs["total_regret"][~runs["recalibrate"]].to_numpy() + 0.25
    )
    return runs


def test_the_table_the_paired_effect_and_the_correlations():
    runs = study(np.random.default_rng(0))
    plain, curves = runs[~runs["recalibrate"]], runs[["elpd", "sharpness"]]
    family = find(runs.sample(frac=1, random_state=0), curves, curves)["families"]["f"]
    rows = {row["label"]: row for row in family["table"]}
    means = plain.groupby("surrogate")[["instant_regret", "elpd", "sharpness"]].mean()
    assert rows["gp"]["instant_regret"]["value"] == pytest.approx(means.iloc[0, 0])
    assert rows["gp"]["share_of_random"]["value"] == pytest.approx(means.iloc[0, 0] / means.iloc[1, 0])
    assert family["regret_curves"]["gp"]["value"] == pytest.approx(means.iloc[0, 1:].tolist())
    effect = rows["gp, recalibrated"]["effects"]["recalibrate"]["total_regret"]
    assert list(effect.values()) == pytest.approx([0.25] * 3)

    pooled, *within = (row["calibration_error"] for row in family["correlations"])
    assert pooled["value"] == pytest.approx(pearsonr(plain["instant_regret"], plain["calibration_error"])[0])
    assert pooled["low"] > 0.9 and all(abs(each["value"]) < 0.35 for each in within)


def test_intervals_cover_when_a_problems_runs_are_alike():
    random, units = np.random.default_rng(0), pd.Series(np.repeat(np.arange(8), 10))
    found = [
        resampling.mean(pd.Series(random.normal(size=8)[units] + 0.1 * random.normal(size=80)), units)
        for _ in range(300)
    ]
    assert 0.9 < np.mean([each["low"] < 0 < each["high"] for each in found]) < 0.99


def test_one_unit_gives_no_interval_and_a_constant_no_correlation():
    values = pd.Series([1.0, 2, 6])
    assert list(resampling.mean(values, values * 0).values()) == pytest.approx(
        [3, np.nan, np.nan], nan_ok=True
    )
    assert np.isnan(resampling.correlation(values, values * 0 + 0.1, values)["value"])
