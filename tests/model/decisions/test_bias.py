from types import SimpleNamespace

import numpy as np
import torch

from uqhole.model.decisions.bias import bias_in_words


def said(labels, prediction, targets=None):
    scores = {"label": torch.tensor(labels), "prediction": torch.full(labels.shape, prediction)}
    return bias_in_words(scores, SimpleNamespace(task="regression", targets=targets))


def test_a_skewed_quantity_is_no_bias_about_its_mean_or_its_median():
    random = np.random.default_rng(0)
    assert not said(random.poisson(0.05, 2000).astype(float), 0.05)
    assert not said(np.zeros(20), 0.05)
    assert not said(random.lognormal(size=2000), 1.0)


def test_only_the_biased_one_of_several_quantities_is_named():
    found = said(np.random.default_rng(0).normal([0, -9], size=(200, 2)), 0.0, ["level", "low"])
    assert "100% of the labels of 'low' lie below" in found and "'level'" not in found
