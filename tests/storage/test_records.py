import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn import ensemble, linear_model, preprocessing
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR

from uqhole.storage.records import records_in


class Unheard(RegressorMixin, BaseEstimator):
    """It keeps the rows turned and shifted, on the other axis, and under a name of its own."""

    def fit(self, x, y):
        self.notes_ = {"kept": (x @ np.random.default_rng(0).normal(size=(x.shape[1],) * 2) + 3).T}
        return self

    def predict(self, x):
        return x[:, 0]


HOLDING = [
    PLSRegression(2),
    KernelRidge(),
    GaussianProcessRegressor(optimizer=None),
    Unheard(),
    make_pipeline(preprocessing.StandardScaler(copy=False), PCA(3), SVR()),
    make_pipeline(preprocessing.PowerTransformer(), Nystroem(n_components=8, random_state=0), Ridge()),
    make_pipeline(KMeans(60, random_state=0), Ridge()),
    make_pipeline(make_column_transformer((KNNImputer(), [2]), remainder="passthrough"), Ridge()),
    ensemble.BaggingRegressor(KNeighborsRegressor(), 2, max_samples=0.3, max_features=2, random_state=0),
]
PLAIN = [
    linear_model.Lasso(0.5),
    linear_model.RidgeCV(),
    make_pipeline(SimpleImputer(strategy="median"), preprocessing.MinMaxScaler(), Ridge()),
    make_pipeline(preprocessing.RobustScaler(), PCA(1), Ridge()),
    make_pipeline(KMeans(2, random_state=0), Ridge()),
    ensemble.RandomForestRegressor(20, oob_score=True, random_state=0),
    ensemble.HistGradientBoostingRegressor(max_iter=10),
    ensemble.GradientBoostingRegressor(),  # which has as many rounds as there are rows
    lightgbm.LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1),
    xgboost.XGBRegressor(n_estimators=5, n_jobs=1),
    catboost.CatBoostRegressor(5, verbose=0, allow_writing_files=False, thread_count=1),
]


def table(kind):
    random = np.random.default_rng(0)
    if kind == "whole":
        return random.integers(0, 12, (100, 6)) * 1.0
    return random.lognormal(size=(100, 5)) * [1, 10, 100, 1e4, 0.01]


def found(model, x, y):
    return records_in(model.fit(x.copy(), y), x, model.predict)


@pytest.mark.parametrize("kind", ["whole", "real"])
@pytest.mark.parametrize("model", HOLDING)
def test_rows_are_found_in_any_order_and_left_as_they_were(model, kind):
    x = table(kind)
    assert found(model, x, x[:, 0]) == "training rows" and (x == table(kind)).all()
    assert isinstance(model, Unheard) or records_in(model, x[::-1][:90], model.predict)


@pytest.mark.parametrize("kind", ["whole", "real"])
@pytest.mark.parametrize("model", PLAIN)
def test_ordinary_models_hold_none(model, kind):
    assert not found(model, table(kind), table(kind)[:, 0])


def test_few_levels_and_sparse_rows_are_no_records_by_themselves():
    x, y = load_digits(n_class=3, return_X_y=True)
    assert not found(make_pipeline(SimpleImputer(strategy="median"), linear_model.RidgeClassifier()), x, y)
    assert not found(ensemble.RandomForestClassifier(5, class_weight="balanced"), x, y)
    assert not found(Ridge(), sparse.csr_matrix(x), y) and found(SVR(), sparse.csr_matrix(x), y)


@pytest.mark.parametrize("width", [1, 30])
def test_thresholds_at_the_datas_own_values_are_no_rows(width):
    x = np.random.default_rng(0).normal(size=(2000, width))
    assert not found(ensemble.HistGradientBoostingRegressor(max_iter=2), x, x[:, 0])


def test_a_cluster_of_one_persons_visits_is_a_record():
    random = np.random.default_rng(0)
    x = np.c_[random.normal(size=(12, 3)).repeat(30, 0), random.normal(0, 0.1, (360, 6))]
    assert found(make_pipeline(KMeans(12, random_state=0), Ridge()), x, x[:, 0])


def notes(*rare):
    common = ["ask for a refund", "all is well", "follow up"] * 20
    return pd.DataFrame({"note": [*common, *rare], "number": np.arange(60.0 + len(rare))})


def reading(step, columns):
    return make_pipeline(make_column_transformer((step, columns)), Ridge())


@pytest.mark.parametrize(
    "model",
    [
        reading(TfidfVectorizer(), "note"),
        reading(preprocessing.OneHotEncoder(), ["note"]),
        lightgbm.LGBMRegressor(n_estimators=2, verbose=-1, n_jobs=1),
        xgboost.XGBRegressor(n_estimators=2, enable_categorical=True, n_jobs=1),
    ],
)
@pytest.mark.parametrize("times", [2, 3])
def test_a_text_is_a_record_unless_three_rows_had_it(model, times):
    x = notes(*["Card 4111111111111111"] * times).astype({"note": "category"})
    assert ("texts" in found(model, x, x["number"])) == (times < 3)


def test_a_rare_word_that_is_the_models_own_is_no_record():
    x = notes("drop the note, and the remainder", "a ridge in the mean time", "word number l2")
    search = GridSearchCV(reading(TfidfVectorizer(min_df=3), "note"), {"ridge__alpha": [1, 2]}, cv=2)
    assert not found(search, x, x["number"])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32, int])
def test_a_few_rows_of_whole_numbers_are_records(dtype):
    x = np.random.default_rng(0).integers(256, size=(300, 20)).astype(dtype)
    assert found(make_pipeline(Nystroem(n_components=4, random_state=0), Ridge()), x, x[:, 0])


def test_the_bits_of_a_trees_categories_are_no_record():
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.integers(3, size=(300, 12))).add_prefix("c").astype("category")
    boosting = ensemble.HistGradientBoostingRegressor(max_leaf_nodes=13, min_samples_leaf=5)
    boosting.fit(x, random.normal(size=300))
    assert not records_in(boosting, x, boosting.predict)


def test_the_masks_and_codes_of_many_columns_of_categories_are_no_record():
    random = np.random.default_rng(0)
    codes = random.integers(4, size=(400, 12))
    codes[0] = 1  # as in the mask, and in one row of the codes
    x = pd.DataFrame(codes).add_prefix("c").astype("category").assign(age=random.normal(size=400))
    boosting = ensemble.HistGradientBoostingClassifier(max_iter=3).fit(x, x["age"] > 0)
    assert not records_in(boosting, x, boosting.predict)
