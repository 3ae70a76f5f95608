import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import uqhole
from tests.helpers import fitted, plane
from uqhole import ErrorLimit


def test_the_limit_is_seldom_broken_and_most_of_what_could_be_automated_is():
    """A row's chance of error is u³, so rows under t are wrong at the rate t / 4, and 2% allows 43%."""
    random, limits = np.random.default_rng(0), []
    for _ in range(300):
        chance = random.random(3000) ** 3
        limits.append(ErrorLimit.fit(chance, random.random(3000) < chance, np.zeros(3000, bool), 0.02))
    assert np.mean([limit.threshold / 4 > 0.02 for limit in limits]) < 0.1
    assert 0.3 < np.mean([limit.automated for limit in limits]) < 0.43


def test_too_few_rows_promise_nothing():
    def limit(rows):
        return ErrorLimit.fit(np.linspace(0, 0.1, rows), np.zeros(rows, bool), np.zeros(rows, bool), 0.02)

    assert (limit(113).automated, limit(114).automated) == (0, 1)  # 0.98¹¹⁴ is just under 0.1
    assert "too few" in str(limit(100)) and limit(100).defers(np.zeros(1), np.zeros(1, bool)).all()


def test_a_mended_model_defers_flagged_rows_and_keeps_its_limit_when_stored():
    train, val, held, new = (plane(2000, seed=n).assign(target=lambda f: f["target"] > 0) for n in range(4))
    model = uqhole.mend(
        LogisticRegression().fit(train.iloc[:, :3], train["target"]), train[:500], "target", val=val
    )
    assert "defer" not in model.predict(new)
    limit = model.limit_error(0.02, held, "target")
    found = uqhole.load(model.save("stored")).predict(new)
    wrong = (found["prediction"] != new["target"])[~found["defer"]]
    assert wrong.mean() < 0.025 and found["defer"][found["flagged"]].all()
    assert 0.8 < (~found["defer"]).mean() == pytest.approx(limit.automated, abs=0.03)
    assert model.evaluate(new, "target")["test/automated_error"] == wrong.mean()
    assert limit.figure().axes[0].lines[0].get_xdata()[-1] == pytest.approx(0.95, abs=0.02)


def test_a_run_limits_the_error_of_a_quantity(refusal):
    options = {"model": "GaussianProcess", "data.val_size": 600, "max_error": 0.05}
    with pytest.raises(uqhole.UserError, match="needs error_tolerance"):
        fitted(plane(1500), options)
    run = fitted(plane(1500), options, {"error_tolerance": 0.8})
    answered = run.scores[~run.scores["defer"]]
    assert run.metrics["test/automated"] == len(answered) / 300 > 0.8
    assert (
        run.metrics["test/automated_error"]
        == ((answered["label"] - answered["prediction"]).abs() > 0.8).mean()
    )
    new = plane(50, seed=1)
    pd.testing.assert_series_equal(
        uqhole.predict(run.checkpoint, new).scores["defer"], uqhole.load(run.folder).predict(new)["defer"]
    )
