"""A change to a mended estimator is noticed, and looking for one seldom costs a call."""

import numpy as np
import pytest
import xgboost
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import uqhole

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")

X = np.random.default_rng(0).normal(size=(60, 2))
Y = X.sum(1)


def forest():
    return make_pipeline(StandardScaler(), RandomForestRegressor(3, random_state=0)).fit(X, Y)


def with_a_function():
    factors = [1]
    model = make_pipeline(FunctionTransformer(lambda x: factors[-1] * x), Ridge()).fit(X, Y)
    return model, lambda: factors.append(2)


def changed_by(model, change):
    return model, lambda: change(model)


CHANGES = {
    "a step is fitted again": lambda: changed_by(forest(), lambda model: model[0].fit(3 * X)),
    "a tree is removed": lambda: changed_by(forest(), lambda model: model[-1].estimators_.pop()),
    "partial_fit": lambda: changed_by(SGDRegressor(random_state=0).fit(X, Y), lambda m: m.partial_fit(X, -Y)),
    "an array is written to": lambda: changed_by(Ridge().fit(X, Y), lambda model: model.coef_.fill(0)),
    "its state is swapped": lambda: changed_by(
        Ridge().fit(X, Y), lambda model: setattr(model, "__dict__", vars(Ridge().fit(X, -Y)))
    ),
    "a booster trains on": lambda: changed_by(
        xgboost.train({"nthread": 1}, xgboost.DMatrix(X, Y), 2),
        lambda model: model.update(xgboost.DMatrix(X, Y), 2),
    ),
    "a function's state changes": with_a_function,
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_noticed(name):
    estimator, change = CHANGES[name]()
    model = uqhole.mend(estimator, X, Y, inducing=10)
    model.predict(X[:1])
    change()
    with pytest.raises(uqhole.UserError, match="have changed since it was mended"):
        model.predict(X[:1])


def test_an_unchanged_estimator_is_called_once_and_an_equal_refit_is_accepted(monkeypatch):
    estimator, calls, predict = forest(), [], RandomForestRegressor.predict
    model = uqhole.mend(estimator, X, Y, inducing=10)
    monkeypatch.setattr(RandomForestRegressor, "predict", lambda *given: calls.append(1) or predict(*given))
    model.predict(X[:1])
    assert len(calls) == 1
    estimator.fit(X, Y)
    model.predict(X[:1])
    model.predict(X[:1])
    assert len(calls) == 4
