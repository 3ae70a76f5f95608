"""Each library's outputs are read as that library means them."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import uqhole
from uqhole.adapters.libraries import adapter_for

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(200, 2)), columns=["wave height", "depth"])
Y = (2 * X["wave height"] + RANDOM.normal(size=200) > 0).to_numpy(int)
LIGHT = {"verbose": -1, "num_threads": 1}
CAT = {"iterations": 5, "verbose": 0, "allow_writing_files": False, "thread_count": 1}


def logistic(scores, *_):
    return expit(scores) - Y, expit(scores) * expit(-scores)


def stopped_early():
    held_out, stop = lightgbm.Dataset(X[150:], Y[150:]), lightgbm.early_stopping(30, verbose=False)
    options = LIGHT | {"objective": "binary", "learning_rate": 0.5}
    rows = lightgbm.Dataset(X[:150], Y[:150])
    return lightgbm.train(options, rows, 60, [held_out], callbacks=[stop], keep_training_booster=True)


def raw_xgboost():
    last = xgboost.XGBClassifier(n_estimators=5, objective="binary:logitraw", n_jobs=1)
    return make_pipeline(StandardScaler(), last).fit(X, Y)


def margins_of_booster(model):
    return model.predict(xgboost.DMatrix(X), output_margin=True)


def raw_scores(model):
    return model.predict(X, raw_score=True)


BOOSTERS = {
    "logitraw in a Pipeline": (raw_xgboost, lambda model: model.predict(X, output_margin=True)),
    "gblinear": (
        lambda: xgboost.train({"booster": "gblinear", "objective": "binary:logistic"}, xgboost.DMatrix(X, Y)),
        margins_of_booster,
    ),
    "XGBoost's own objective": (
        lambda: xgboost.train({}, xgboost.DMatrix(X, Y), obj=logistic),
        margins_of_booster,
    ),
    "best iteration": (stopped_early, raw_scores),
    "LightGBM's own objective": (
        lambda: lightgbm.train(LIGHT | {"objective": logistic}, lightgbm.Dataset(X, Y), 9),
        raw_scores,
    ),
    "a classifier's own objective": (
        lambda: lightgbm.LGBMClassifier(objective=lambda _, z: logistic(z), n_estimators=9, **LIGHT).fit(
            X, Y
        ),
        raw_scores,
    ),
    "catboost.train": (
        lambda: catboost.train(catboost.Pool(X, Y), CAT | {"loss_function": "Logloss"}),
        lambda model: model.predict(X),
    ),
}


@pytest.mark.parametrize("name", BOOSTERS)
def test_a_boosters_logits_are_its_margins_whatever_the_columns_order(name):
    make, margins_of = BOOSTERS[name]
    trained, task = make(), "classification" if name == "XGBoost's own objective" else None
    mended = uqhole.mend(trained, X.iloc[:, ::-1], Y, task=task, inducing=20, samples=10)
    loaded = uqhole.load(mended.save("stored"), trained=trained if name.startswith("a class") else None)
    for model in (mended, loaded):
        (chunk,) = model.adapter.read(X)[1]
        np.testing.assert_allclose(chunk.x.outputs.diff()[:, 0], margins_of(trained), atol=1e-3)


def test_an_objective_that_no_label_explains_needs_the_task():
    with pytest.raises(uqhole.UserError, match="Give task="):
        uqhole.mend(BOOSTERS["LightGBM's own objective"][0](), X)


def test_a_booster_of_several_labels_predicts_each():
    labels = (X > 0).to_numpy(int)
    booster = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(X, labels), 3)
    found = uqhole.mend(booster, X, labels, inducing=20, samples=10).predict(X)
    assert (found[["prediction_0", "prediction_1"]] == (booster.predict(xgboost.DMatrix(X)) > 0.5)).all(
        axis=None
    )


def test_a_label_that_is_never_1_is_unlikely():
    forest = RandomForestClassifier(3, random_state=0).fit(X, np.c_[Y, 0 * Y])
    assert (adapter_for(forest)(X)[0][:, 1] < -5).all()


def test_margins_between_pairs_are_no_logits_however_the_model_is_held():
    search = GridSearchCV(make_pipeline(SVC(decision_function_shape="ovo")), {"svc__C": [1]}, cv=2)
    logits, prediction = adapter_for(search.fit(X, np.digitize(X["depth"], [-0.5, 0.5])))(X)
    assert logits.argmax(1).tolist() == prediction.tolist() == search.predict(X).tolist()


def test_catboosts_own_variance_is_its_aleatoric_uncertainty():
    y = X.iloc[:, 0] + np.random.default_rng(0).normal(size=len(X)) * (0.1 + (X.iloc[:, 1] > 0))
    trained = catboost.CatBoostRegressor(**CAT, loss_function="RMSEWithUncertainty").fit(X, y)
    found = uqhole.load(uqhole.mend(trained, X, y).save("stored")).predict(X)
    np.testing.assert_allclose(found[["prediction", "aleatoric"]], trained.predict(X), rtol=1e-3)
