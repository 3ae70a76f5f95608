import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, WhiteKernel
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import uqhole
from tests.helpers import BRISK, plane
from uqhole import Classifier, Regressor
from uqhole.errors import collecting

pytestmark = pytest.mark.filterwarnings("ignore::uqhole.UserNotice")
EXPECTED_FAILURES = {
    "check_methods_subset_invariance": "A batch may be read in float32, and one row in float64."
}


def small_ensemble():
    return uqhole.DeepEnsemble(members=2)


@parametrize_with_checks(
    [Classifier(), Regressor()],
    expected_failed_checks=lambda own: EXPECTED_FAILURES if isinstance(own, Regressor) else {},
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def orders(rows=240, seed=0):
    frame = plane(rows, seed=seed).assign(
        shop=np.resize(["North", "south", "East"], rows), day=pd.date_range("2024-01-01", periods=rows)
    )
    frame.loc[::7, "c"] = np.nan
    price = frame.pop("target") + 3 * (frame["shop"] == "North")
    return frame, price, np.where(price > 1, "Dear", "cheap")


def test_frames_with_text_dates_and_gaps_cross_validate():
    frame, price, label = orders()
    assert cross_val_score(Regressor("InfiniteNetwork"), frame, price, cv=3).min() > 0.85
    linear = Classifier(uqhole.Estimator(LogisticRegression(), members=2, prepared=True))
    assert cross_val_score(linear, frame, label, cv=3, scoring="roc_auc").min() > 0.95


def test_probabilities_follow_classes_whose_order_is_not_the_models():
    frame, _, label = orders()
    fitted = Classifier(small_ensemble(), max_epochs=30).fit(frame.rename(columns={"a": "y"}), label)
    new = pl.from_pandas(frame.rename(columns={"a": "y"}).iloc[:, ::-1])
    assert fitted.classes_.tolist() == ["Dear", "cheap"] == fitted.model_.classes[::-1]
    served = fitted.model_.predict(new)
    np.testing.assert_allclose(fitted.predict_proba(new), served[["p_Dear", "p_cheap"]], atol=1e-6)
    assert (fitted.predict(new) == served["prediction"]).all() and fitted.score(new, label) > 0.85
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).predict_proba(new), fitted.predict_proba(new)
    )


@pytest.mark.parametrize("name", ["survived", "a", "Unnamed: 3"])
def test_the_target_keeps_its_name_where_it_can(name):
    frame = plane()
    y = frame.pop("target").rename(name)
    model = Regressor().fit(frame, y).model_
    with collecting([]) as notices:
        found = model.predict(frame.assign(survived=y))
    assert len(found) == len(y) and bool(notices) == (name != "survived")


def test_it_is_a_run_that_sets_no_test_rows_aside():
    frame, price, _ = orders()
    fitted = Regressor(small_ensemble(), max_epochs=3, random_state=5).fit(frame, price)
    options = {"data.dataset": (frame, price), "data.test": orders(20, 1)[:2], "seed_everything": 5}
    run = uqhole.fit(BRISK | options, {"model.members": 2, "trainer.max_epochs": 3})
    pd.testing.assert_frame_equal(fitted.model_.predict(frame), uqhole.load(run.folder).predict(frame))
    assert fitted.model_.method.description.size == 216


def test_a_search_reaches_the_methods_options_inside_a_pipeline():
    frame = plane(120)
    method = small_ensemble()
    grid = {"regressor__method__backbone__hidden": [[8]], "regressor__method__optimizer__lr": [1e-6, 0.03]}
    search = GridSearchCV(make_pipeline(StandardScaler(), Regressor(method, max_epochs=20)), grid, cv=2)
    search.fit(frame[["a", "b"]], frame["target"])
    assert search.best_params_["regressor__method__optimizer__lr"] == 0.03 and search.best_score_ > 0.8
    assert search.best_estimator_[-1].model_.method.network_parameters == 3 * 8 + 9
    assert not method.is_built and not hasattr(clone(search.best_estimator_)[-1], "model_")


def test_the_standard_deviation_is_that_of_scikit_learns_gaussian_process():
    frame, new = plane(500), plane(50, seed=1)[["a", "b"]]
    x, y = frame[["a", "b"]], 100 + 10 * frame["target"]
    theirs = GaussianProcessRegressor(DotProduct() + WhiteKernel(), normalize_y=True).fit(x, y)
    ours = Regressor(uqhole.InfiniteNetwork(depth=0), val_size=0.5).fit(x, y)
    for mine, expected in zip(
        ours.predict(new, return_std=True), theirs.predict(new, return_std=True), strict=True
    ):
        assert mine.shape == (50,)
        np.testing.assert_allclose(mine, expected, rtol=0.12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "Langevin"}, "Did you mean 'LangevinEnsemble'"),
        ({"method": LogisticRegression()}, r"uqhole.Estimator\(model\)"),
        ({"data": {"categoricals": ["a"]}}, "Did you mean 'categorical'"),
        ({"conformal_coverage": 0.999}, "too few"),
    ],
)
def test_a_mistake_is_a_value_error_that_names_it(options, message):
    frame, _, label = orders(60)
    with pytest.raises(ValueError, match=message):
        Classifier(**options).fit(frame, label)
