import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_diabetes, load_digits
from sklearn.linear_model import LogisticRegression, Ridge

import uqhole
from uqhole.posteriors.distinct import has_copies, without_copies
from uqhole.posteriors.points import RowSample

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")


@pytest.mark.parametrize(
    ("load", "estimator"), [(load_diabetes, Ridge(0.1)), (load_digits, LogisticRegression(max_iter=500))]
)
def test_copies_of_the_training_rows_change_nothing(load, estimator):
    x, y = load(return_X_y=True)
    trained, again = estimator.fit(x[:200], y[:200]), np.arange(200).repeat(1 + np.arange(200) % 4)
    once, often = (uqhole.mend(trained, x[rows], y[rows]).predict(x[200:440]) for rows in (slice(200), again))
    for column in ("epistemic", "aleatoric"):  # the columns' scaling still counts each row
        assert often[column].mean() == pytest.approx(once[column].mean(), rel=0.1)
    assert often["flagged"].mean() == pytest.approx(once["flagged"].mean(), abs=0.03)


@pytest.mark.parametrize("rates", [(0.0, 1.0), (0.01, 0.05), (0.2, 0.7)])
def test_rows_that_are_equal_by_chance_all_count(rates):
    random = np.random.default_rng(0)
    x = pd.DataFrame({name: random.choice(list("abcd"), 3000) for name in ("shop", "day")})
    y = random.random(3000) < np.where(x["shop"] == "a", rates[1], rates[0])
    found = uqhole.Classifier().fit(x, y).predict_proba(x)[:, 1]
    assert found.mean() == pytest.approx(y.mean(), abs=0.03)
    one_hot, labels = torch.tensor(pd.get_dummies(x).to_numpy(float)), torch.tensor(y).long()
    assert not has_copies(RowSample.draw([(one_hot, labels)], 1000, 12, 0))


def test_copies_are_found_in_a_sample_of_a_stream_and_the_first_of_each_stays():
    x = torch.randn(20_000, 3)
    y, order = (x[:, 0] > 0).long(), torch.cat([torch.arange(20_000), torch.randperm(20_000)])
    batches = list(zip(x[order].split(777), y[order].split(777), strict=True))
    assert has_copies(RowSample.draw(batches, 3000, 12, 0))
    assert not has_copies(RowSample.draw([(x, y)], 3000, 12, 0))
    assert torch.equal(torch.cat([part for part, _ in without_copies(batches)]), x)
