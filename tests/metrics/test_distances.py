"""The baselines on features, against scikit-learn and against the formulas with the true last layer."""

import numpy as np
import pytest
import torch
from scipy.special import logsumexp
from sklearn.covariance import EmpiricalCovariance
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

import uqhole
from uqhole.core.description import DataDescription
from uqhole.metrics.distances import FeatureDistances


def test_the_three_scores_are_those_of_their_formulas():
    random = np.random.default_rng(0)
    f, new = random.normal(1, np.arange(1, 9), (200, 8)), random.normal(size=(20, 8))
    weights, bias = random.normal(size=(3, 8)), random.normal(size=3)
    labels, z = random.integers(3, size=200), normalize(f)
    fitted = FeatureDistances(*map(torch.tensor, (f, f @ weights.T + bias, labels)))
    found = fitted.scores(torch.tensor(new), torch.tensor(new @ weights.T + bias))
    np.testing.assert_allclose(
        found["knn"], NearestNeighbors().fit(z).kneighbors(normalize(new), 1)[0][:, 0], 1e-5
    )
    means = np.stack([z[labels == label].mean(0) for label in range(3)])
    pooled = EmpiricalCovariance(assume_centered=True).fit(z - means[labels])
    np.testing.assert_allclose(
        found["mahalanobis"], np.min([pooled.mahalanobis(normalize(new) - m) for m in means], 0), 1e-3
    )
    shift = np.linalg.pinv(weights) @ bias
    minor = np.linalg.svd(f + shift)[2][4:].T
    alpha = (f @ weights.T + bias).max(1).mean() / np.linalg.norm((f + shift) @ minor, axis=1).mean()
    expected = alpha * np.linalg.norm((new + shift) @ minor, axis=1) - logsumexp(new @ weights.T + bias, 1)
    np.testing.assert_allclose(found["vim"], expected, 1e-5)


@pytest.mark.parametrize("method", ["MCDropout", "MeanFieldVI"])
def test_a_runs_baselines_come_from_the_network_with_its_noise_off_and_evaluate_agrees(method):
    options = {"model.init_std": 0.1} if method == "MeanFieldVI" else {}
    metrics = uqhole.fit({"model": method, "trainer.max_epochs": 10} | options, out="run").metrics
    model, data = uqhole.load("run"), uqhole.DataModule()
    test, odd, train = data.testing["test"], data.testing["held_out"].inputs, data.training.train.inputs
    plain = uqhole.MLP(shape=(64,), outputs=8).requires_grad_(False)
    weights = {
        k.replace("parametrizations.", "").removesuffix(".original"): v
        for k, v in model.method.network.state_dict().items()
    }
    plain.load_state_dict({name: weights[name] for name in plain.state_dict()})
    x, is_odd = data.scaling(torch.cat([test.inputs, odd])), np.arange(len(test) + len(odd)) >= len(test)
    seen, known = (normalize(plain.layers[1](plain.trunk(own)).relu()) for own in (x, data.scaling(train)))
    expected = {
        "max_softmax": -plain(x).double().softmax(1).amax(1),
        "energy": -plain(x).logsumexp(1),
        "knn": NearestNeighbors().fit(known).kneighbors(seen, 1)[0][:, 0],
    }
    evaluated = model.evaluate(test.inputs, test.labels, ood={"held_out": odd}, train=train)
    for name, scores in expected.items():
        for found in (metrics, evaluated):
            assert found[f"ood/held_out/auroc_{name}"] == pytest.approx(
                roc_auc_score(is_odd, scores), abs=1e-3
            )
    assert all(f"ood/held_out/auroc_{name}" in evaluated.keys() & metrics for name in ("mahalanobis", "vim"))


@pytest.mark.parametrize("backbone", [uqhole.MLP, uqhole.ConvNet])
@pytest.mark.parametrize("method", [uqhole.DeepEnsemble, uqhole.RandomisedPriorEnsemble])
def test_one_member_gives_the_features_that_the_whole_ensemble_would(method, backbone):
    model, x = method(backbone=backbone, members=3), torch.randn(5, 1, 8, 8)
    model.build(DataDescription((1, 8, 8), 4, 100))
    torch.testing.assert_close(model.last_layer_inputs(x), uqhole.Method.last_layer_inputs(model, x))
