"""A mend refuses a model whose predictions it cannot keep."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from torch import nn

import uqhole
from uqhole.adapters.schema import Schema

X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["a", "b"])


@pytest.mark.parametrize(
    "step", [lambda x: x.fillna(0) - x.mean().fillna(0), lambda x: x.fillna(x.max()).fillna(0)]
)
def test_a_step_that_mixes_a_batchs_rows_is_refused(step):
    x = X.assign(a=X["a"].mask(X.index == 7))
    with pytest.raises(uqhole.UserError, match="A row alone does not get the outputs"):
        uqhole.mend(make_pipeline(FunctionTransformer(step), Ridge()).fit(x, X["a"]), x)


def test_an_adapter_that_changes_a_prediction_is_caught(monkeypatch):
    monkeypatch.setattr(Schema, "contained", lambda self, frame, *_: -frame)
    with pytest.raises(uqhole.UserError, match="does not predict what the LogisticRegression does"):
        uqhole.mend(LogisticRegression().fit(X, X["a"] > 0), X)


def test_ties_among_neighbours_are_no_difference():
    x, y = load_digits(return_X_y=True)
    trained = KNeighborsClassifier(4).fit(x[:400], y[:400])
    assert (uqhole.mend(trained, x[:400], inducing=20).predict(x)["prediction"] == trained.predict(x)).all()


def test_a_network_that_normalises_by_its_batch_is_refused():
    class Centred(nn.Linear):
        def forward(self, x):
            return super().forward(x - x.mean(0))

    with pytest.raises(uqhole.UserError, match="A row alone"):
        uqhole.mend(Centred(2, 2), X, X["a"] > 0, features="inputs")
