"""An estimator gets what its user would have given it."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import ensemble, linear_model
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, SplineTransformer

import uqhole
from tests.helpers import fitted, plane, weights
from uqhole import Classifier, Estimator, Regressor
from uqhole.config.naming import to_plain

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")


def houses(rows=120):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "Size": random.uniform(40, 200, rows),
            "town": random.choice(["Oban", "St Ives"], rows),
            "age": random.integers(80, size=rows),
            "zone": pd.Categorical(random.integers(3, size=rows)),
            "Garden": random.random(rows) < 0.5,
        }
    )
    return frame, 200 + 3 * frame["Size"] - 2 * frame["age"] + 90 * (frame["town"] == "Oban") + random.normal(
        0, 5, rows
    )


class Spy(RegressorMixin, BaseEstimator):
    def fit(self, x, y):
        self.x_, self.y_ = x, y
        return self

    def predict(self, x):
        return np.zeros(len(x))


def test_the_frame_and_the_target_arrive_as_they_were_given():
    frame, price = houses()
    frame["sold"] = pd.date_range("2024-03-01 09:30:01", periods=len(frame), freq="17h", tz="Europe/Oslo")
    frame["wait"] = pd.to_timedelta(frame["age"] * 7, unit="h")
    frame["plot"] = (frame["Size"] / 3).astype("float32").mask(frame["age"] < 9)
    (spy,) = Regressor(Estimator(Spy(), members=1), val_size=0).fit(frame, price).model_.method.models
    order = np.argsort(spy.x_["Size"].to_numpy()).take(frame["Size"].rank().to_numpy(int) - 1)
    given = spy.x_.iloc[order].reset_index(drop=True)
    assert [dtype.kind for dtype in given.dtypes] == [dtype.kind for dtype in frame.dtypes]
    pd.testing.assert_frame_equal(given.astype(frame.dtypes), frame)
    assert (given["plot"].dtype, given["zone"].dtype) == ("float32", "category")
    np.testing.assert_array_equal(spy.y_[order], price)


def test_no_member_has_a_row_twice_and_each_has_every_category():
    frame, price = houses()
    frame.loc[5, "town"] = "Lerwick"
    members = Regressor(Estimator(Spy(), members=4), val_size=0).fit(frame, price).model_.method.models
    assert all(spy.x_["Size"].is_unique and spy.x_["town"].nunique() == 3 for spy in members)
    assert {*members[0].y_, *members[1].y_} == set(price) and len(members[0].y_) < 62


BY_NAME = make_column_transformer(
    (OneHotEncoder(), ["town"]), (SplineTransformer(extrapolation="linear"), ["Size", "age"])
)
SEARCH = {"ridge__alpha": stats.loguniform(1e-3, 1)}
ALONE = {
    "by name": make_pipeline(BY_NAME, linear_model.Ridge(0.01)),
    "objects": RandomizedSearchCV(
        make_pipeline(BY_NAME, linear_model.Ridge()), SEARCH, n_iter=2, cv=KFold(3), random_state=0
    ),
    "functions": TransformedTargetRegressor(
        make_pipeline(BY_NAME, linear_model.Ridge()), func=np.log, inverse_func=np.exp
    ),
    "poisson": make_pipeline(BY_NAME, linear_model.PoissonRegressor(alpha=0.01)),
    "categories": ensemble.HistGradientBoostingRegressor(
        max_iter=9, categorical_features=["town", "zone"], monotonic_cst=[1, 0, -1, 0, 0]
    ),
}


@pytest.mark.parametrize("name", ALONE)
def test_a_stored_run_predicts_as_scikit_learn_alone_and_its_config_repeats_it(name):
    frame, price = houses()
    options = {"model": "Estimator", "model.estimator": ALONE[name], "model.members": 1}
    run = fitted((frame, price), options, {"data.val_size": 0, "data.test": (frame[:9], price[:9])})
    found, alone = uqhole.load(run.folder).predict(frame)["prediction"], clone(ALONE[name]).fit(frame, price)
    np.testing.assert_allclose(found, alone.predict(frame), rtol=0.02 if name == "objects" else 1e-3)
    if name == "objects":
        assert uqhole.fit(run.folder / "config.yaml").metrics["test/rmse"] == run.metrics["test/rmse"]


def test_equal_estimators_are_packed_alike_so_that_a_sweep_resumes():
    assert len({str(to_plain(clone(ALONE["functions"]), exact=True)) for _ in range(3)}) == 1


def test_an_option_inside_a_pipeline_is_set_by_its_name():
    options = {"model": "Estimator", "model.estimator": ALONE["by name"], "model.estimator.ridge__alpha": 7}
    assert uqhole.load(fitted(houses(), options, {"model.members": 2}).folder).method.models[0][-1].alpha == 7


def test_a_frozen_model_is_used_as_it_is():
    frame, price = houses()
    frame = frame[["Size", "age"]]
    forest = ensemble.RandomForestRegressor(5).fit(frame[:50], price[:50])
    run = fitted((frame[50:], price[50:]), {"model": "Estimator", "model.estimator": FrozenEstimator(forest)})
    np.testing.assert_allclose(
        uqhole.load(run.folder).predict(frame)["prediction"], forest.predict(frame), rtol=1e-5
    )
    assert run.metrics["samples"] == 5


def test_class_weights_go_to_the_labels_that_they_name():
    frame = plane(200, noise=2)
    x, y = frame[["a", "b"]], np.digitize(frame["target"], [-1, 1]) + 1
    estimator = linear_model.LogisticRegression(class_weight={1: 20})
    ours = Classifier(Estimator(estimator, members=1), val_size=0).fit(x, y)
    np.testing.assert_allclose(ours.predict_proba(x), estimator.fit(x, y).predict_proba(x), atol=1e-4)


def test_a_model_that_takes_only_numbers_gets_dummies_and_any_row_gets_an_answer():
    frame, price = houses()
    frame.loc[3, "Size"] = np.nan
    ours = Regressor(Estimator(linear_model.LinearRegression(), members=1), val_size=0).fit(frame, price)
    dummies = pd.get_dummies(frame.fillna({"Size": frame["Size"].median().round()}))  # as it is stored
    assert ours.model_.method.models[0].feature_names_in_.tolist() == dummies.columns.tolist()
    np.testing.assert_allclose(
        ours.predict(frame), linear_model.LinearRegression().fit(dummies, price).predict(dummies), rtol=1e-5
    )
    odd = ours.model_.predict(frame[:2].assign(town=["Perth", "Oban"], age=[3, None]))
    assert odd["flagged"].all() and odd["prediction"].notna().all()


def test_what_cannot_be_stored_is_refused_before_it_is_fitted_and_works_in_memory():
    frame = plane(60)
    estimator = make_pipeline(FunctionTransformer(lambda x: 2 * x), linear_model.Ridge())
    with pytest.raises(uqhole.UserError, match="cannot be stored"):
        fitted(frame, {"model": "Estimator", "model.estimator": estimator})
    assert (
        Regressor(Estimator(estimator))
        .fit(frame[["a", "b"]], frame["target"])
        .score(frame[["a", "b"]], frame["target"])
        > 0.9
    )


def test_a_function_in_a_stored_estimator_needs_trust():
    frame = plane(60)
    estimator = make_pipeline(FunctionTransformer(np.nan_to_num), linear_model.Ridge())
    folder = fitted(frame, {"model": "Estimator", "model.estimator": estimator, "model.members": 2}).folder
    with pytest.raises(uqhole.UserError, match=r"trust=\['numpy.nan_to_num'\]"):
        uqhole.load(folder)
    assert len(uqhole.load(folder, trust="numpy.nan_to_num").predict(frame)) == 60


@pytest.mark.parametrize("classifies", [True, False])
@pytest.mark.parametrize(
    ("library", "prefix", "options", "mark"),
    [
        ("xgboost", "XGB", {"n_estimators": 8, "enable_categorical": True, "n_jobs": 1}, b"learner"),
        ("lightgbm", "LGBM", {"n_estimators": 8, "min_child_samples": 5, "n_jobs": 1}, b"tree\nversion"),
        (
            "catboost",
            "CatBoost",
            {"iterations": 8, "cat_features": ["town", "zone"], "thread_count": 1},
            b"CBM1",
        ),
    ],
)
def test_boosting_libraries_fit_quietly_and_are_stored_in_their_own_formats(
    library, prefix, options, mark, classifies, capfd
):
    frame, price = houses(200)
    kind = getattr(pytest.importorskip(library), prefix + ("Classifier" if classifies else "Regressor"))
    y = np.where(price > 550, "dear", "cheap") if classifies else price
    run = fitted((frame, y), {"model": "Estimator", "model.estimator": kind(**options), "model.members": 2})
    assert run.metrics["test/accuracy" if classifies else "test/r2"] > 0.6
    again = uqhole.load(run.folder).predict(frame.iloc[run.scores["index"]])
    np.testing.assert_allclose(again["epistemic"], run.scores["epistemic"], rtol=1e-4, atol=1e-9)
    archive = zipfile.ZipFile(io.BytesIO(weights(run.folder)["_extra_state"]["models"].numpy().tobytes()))
    assert sum(mark in archive.read(name) for name in archive.namelist() if name != "schema.json") == 2
    assert not capfd.readouterr().out and [path.name for path in Path().iterdir()] == ["logs"]


def test_text_reaches_an_estimator_that_reads_it_and_is_hashed_for_any_other():
    y = np.arange(120) % 2
    x = pd.DataFrame(
        {"note": [f"my {['card was stolen', 'loan is late'][k]} on day {n}" for n, k in enumerate(y)]}
    )
    reader = make_column_transformer((CountVectorizer(min_df=5), "note"))
    own = make_pipeline(reader, linear_model.LogisticRegression())
    options = {"model": "Estimator", "model.members": 1, "data.text": ["note"], "data.test": (x[:9], y[:9])}
    run = fitted((x, y), options, {"model.estimator": own, "data.val_size": 0})
    found = uqhole.load(run.folder).predict(x)["p_1"]
    np.testing.assert_allclose(found, own.fit(x, y).predict_proba(x)[:, 1], atol=0.01)
    assert fitted((x, y), options, {"model.estimator": own[-1]}).metrics["test/accuracy"] == 1
