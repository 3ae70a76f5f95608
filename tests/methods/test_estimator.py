import io
import zipfile
from functools import partial

import numpy as np
import pytest
import torch
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from torch import nn

import uqhole
from tests.helpers import SMALL, fit, flags, stored_metrics, weights
from tests.plugins import Blobs
from uqhole import Estimator
from uqhole.cli import main
from uqhole.config.trust import belongs_to
from uqhole.storage.estimators import dump_estimators, load_estimators

FOREST = "sklearn.ensemble.RandomForestClassifier"


@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestClassifier(7, random_state=0),
        BaggingClassifier(n_estimators=7, max_features=2, random_state=0),
    ],
    ids=["forest", "bagging"],
)
def test_a_bagged_models_samples_are_its_members(estimator):
    x, y = torch.randn(80, 4), torch.arange(80) % 3
    (method := Estimator(estimator)).fit(x, y)
    samples = method.sample(new := torch.randn(20, 4))
    assert samples.shape == (7, 20, 3)
    assert samples.softmax(-1).mean(0).numpy() == pytest.approx(
        estimator.fit(x, y).predict_proba(new), abs=1e-5
    )


def test_any_other_model_is_refitted_and_spreads_as_least_squares_should():
    x = torch.randn(400, 1)
    (method := Estimator(LinearRegression(), members=200)).fit(x, 2 * x[:, 0] + 0.5 * torch.randn(400))
    scores = method.likelihood.scores(method.sample(torch.tensor([[0.0], [3.0]])), None)
    assert scores["epistemic"].tolist() == pytest.approx([0.25 / 400, 0.25 * 10 / 400], rel=0.3)
    assert scores["aleatoric"].tolist() == pytest.approx([0.25, 0.25], rel=0.25)


def test_a_forests_noise_comes_from_rows_that_its_trees_never_saw():
    metrics = fit({"model": "Estimator", "data.task": "regression", "data.train_size": 300})[1]
    assert metrics["test/r2"] > 0.2 and metrics["test/coverage"] > 0.88 and metrics["samples"] == 100


def test_flags_are_typed_and_options_survive_a_change_of_class():
    options = {"model": "Estimator", "model.estimator": FOREST, "model.estimator.max_features": 0.5}
    options |= {"model.estimator.n_estimators": 6, "model.estimator.max_depth": 3, "out": "run"}
    extra = [
        "--model.estimator",
        "sklearn.ensemble.ExtraTreesClassifier",
        "--model.estimator.bootstrap",
        "true",
    ]
    assert main(["fit", *flags(SMALL, options), *extra]) == 0
    (model,) = uqhole.load("run").method.models
    assert (type(model).__name__, model.max_features, model.max_depth) == ("ExtraTreesClassifier", 0.5, 3)
    assert model.bootstrap is True and stored_metrics("run")["samples"] == 6
    archive = zipfile.ZipFile(io.BytesIO(weights("run")["_extra_state"]["models"].numpy().tobytes()))
    assert all(name.endswith((".json", ".npy")) for name in archive.namelist())


@pytest.mark.parametrize(
    "estimator",
    [
        "sklearn.ensemble.HistGradientBoostingClassifier",
        make_pipeline(StandardScaler(), LogisticRegression()),
        SVC(),
    ],
    ids=["boosting", "pipeline", "votes"],
)
def test_other_models_fit_and_load_again(estimator):
    x, y = (values.numpy() for values in Blobs(200).tensors)
    options = {"model": "Estimator", "model.estimator": estimator, "model.members": 3, "data.dataset": (x, y)}
    if isinstance(estimator, SVC):  # whose support vectors are rows
        with pytest.warns(uqhole.UserNotice, match="holds training rows"):
            folder = uqhole.fit(options).folder
        with pytest.raises(uqhole.UserError, match="keep_rows"):
            uqhole.load(folder)
        options["model.keep_rows"] = True
    run = uqhole.fit(options)
    again = uqhole.load(run.folder).predict(x[run.scores["index"]])
    assert run.metrics["test/accuracy"] > 0.9 and run.metrics["samples"] == 3
    assert np.allclose(again["p_1"], run.scores["p_1"], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model.estimator": FOREST, "model.estimator.max_dept": 3}, "Did you mean 'max_depth'"),
        ({"model.estimator": FOREST, "model.estimator.max_depth": -3}, "cannot be fitted"),
        ({"model.estimator": "sklearn.ensemble.RandomForestRegressor"}, "no scikit-learn classifier"),
        ({"model.estimator": "sklearn.preprocessing.StandardScaler"}, "no scikit-learn classifier"),
        ({"model.estimator.trees": 3}, "has no option 'trees'"),
    ],
)
def test_a_mistake_is_named(options, message, refusal):
    assert message in refusal("fit", *flags(SMALL, {"model": "Estimator"}, options))


def test_a_stored_model_with_foreign_code_is_refused():
    with pytest.raises(uqhole.UserError, match="could run code"):
        load_estimators(dump_estimators([print]), partial(belongs_to, RandomForestRegressor()))


class Centroids(uqhole.FittedMethod):
    """Each sample is the class means of a resample. It has no parameters."""

    capabilities = uqhole.Capabilities(regresses=False)

    def fit(self, x, y):
        members = nn.functional.one_hot(y, self.outputs) * torch.rand(5, len(y), 1).to(x)
        self.register_buffer("means", members.mT @ x.flatten(1) / members.sum(1)[..., None])

    def sample(self, x):
        return -torch.cdist(x.flatten(1).expand(5, -1, -1), self.means)


def test_a_fitted_method_is_two_functions():
    uqhole.check_method(Centroids, distributed=False)
    assert fit({"model": Centroids})[1]["parameters"] == 0
