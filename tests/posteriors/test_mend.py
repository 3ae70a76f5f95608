"""`mend`, `ResidualGP` and `MendedEstimator` are one mend."""

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from torch.utils.data import DataLoader, TensorDataset

import uqhole
from uqhole.core.description import DataDescription
from uqhole.model.scoring import scores_of

OPTIONS = {"samples": 20, "inducing": 50}
QUIET = {"accelerator": "cpu", "barebones": True, "max_epochs": 1}


def rows(count, kind, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(-2, 2, size=(count, 3)).astype(np.float32)
    y = np.c_[np.sin(2 * x[:, 0]) + x[:, 1], x[:, 2] ** 2] + 0.3 * random.normal(size=(count, 2))
    return x, {
        "classes": (y[:, 0] > 0.8) * 1,
        "quantity": y[:, 0].astype(np.float32),
        "several": y.astype(np.float32),
    }[kind]


def loader(x, y):
    return DataLoader(TensorDataset(torch.tensor(x), torch.tensor(y)), 64)


def fitted(method, about, train, val=None):
    method.build(about)  # with the seed 0, as `mend` has
    Trainer(**QUIET).fit(method, loader(*train))
    if val:
        Trainer(**QUIET).validate(method, loader(*val), verbose=False)
    return method


@pytest.mark.parametrize("kind", ["classes", "quantity", "several"])
def test_the_three_give_the_same_numbers_for_the_same_model_and_rows(kind):
    train, val, (new, _) = (rows(count, kind, seed) for seed, count in enumerate((200, 100, 30)))
    estimator = LogisticRegression() if kind == "classes" else LinearRegression()
    # The rows have no tails, which `mend` would compress and a loader would not.
    model = uqhole.mend(estimator.fit(*train), *train, val=val, **OPTIONS)
    about, expected = model.sampler.description, model.scored(new).scores
    plain = fitted(uqhole.Estimator(estimator, members=1), about, train)
    for method in (uqhole.MendedEstimator(estimator, **OPTIONS), uqhole.ResidualGP(mends=plain, **OPTIONS)):
        found = scores_of(method, fitted(method, about, train, val).sampled(torch.tensor(new)), None)
        for name in ("epistemic", "aleatoric"):
            np.testing.assert_allclose(found[name].detach(), expected[name], rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("class_weight", [None, [1, 3]])
def test_a_class_that_the_model_predicts_keeps_its_low_probability(class_weight):
    (x, y), (new, _) = rows(400, "classes", 0), rows(300, "classes", 1)
    estimator = FixedThresholdClassifier(LogisticRegression(), threshold=0.1, response_method="predict_proba")
    classifier = uqhole.Classifier(uqhole.MendedEstimator(estimator, class_weight=class_weight, **OPTIONS))
    said, chance = classifier.fit(x, y).predict(new), classifier.predict_proba(new)[:, 1]
    own = classifier.model_.method.models[0].predict(new)
    assert said.tolist() == (chance > 0.25 if class_weight else own).tolist()
    assert chance[own == 1].min() < 0.2


def test_the_spread_follows_weights_that_train_on_after_a_checkpoint():
    train, found = loader(*rows(200, "classes", 0)), []
    for saves in (True, False):
        torch.manual_seed(0)
        method = uqhole.ResidualGP(members=2, **OPTIONS)
        Trainer(accelerator="cpu", max_epochs=3, logger=False, enable_checkpointing=saves).fit(method, train)
        found.append(method.state_dict())
    torch.testing.assert_close(*found)


def test_mending_leaves_the_trainer_able_to_train():
    train, trainer = loader(*rows(100, "classes", 0)), Trainer(**QUIET)
    Trainer(**QUIET).fit(trained := uqhole.DeepEnsemble(members=2), train)
    trainer.fit(uqhole.ResidualGP(mends=trained, **OPTIONS), train)
    assert (trainer.global_step, trainer.max_epochs, trainer.limit_train_batches) == (0, 1, 1.0)


@pytest.mark.parametrize("classes, points", [(3, 1000), (150, 1500), (1000, 2000)])
@pytest.mark.parametrize("method", [uqhole.ResidualGP, uqhole.MendedEstimator])
def test_many_classes_get_more_inducing_points(method, classes, points):
    (model := method()).build(DataDescription((4,), classes, 5000))
    assert model.posterior.options.inducing == points
