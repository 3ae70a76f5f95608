import numpy as np
import pytest
import torch
from scipy.special import rel_entr, softmax
from sklearn.metrics import roc_auc_score

from uqhole.metrics.ranking import auroc, auroc_error
from uqhole.metrics.shuffle import shuffle_gain

random = np.random.default_rng(0)


def sets(count, spread):
    """Logits [examples, samples, classes]. OOD means are flatter, and their deviations ``spread`` times."""
    return [
        torch.from_numpy(
            sharpness * random.normal(size=(count, 1, 4)) + scale * random.normal(size=(count, 10, 4))
        )
        for sharpness, scale in ((4, 0.5), (1.5, 0.5 * spread))
    ]


def test_the_gain_is_that_over_many_plain_shuffles():
    familiar, unfamiliar = sets(200, 1.5)
    logits, ood = np.concatenate([familiar, unfamiliar]), np.arange(400) >= 200
    logits = logits - logits.mean(-1, keepdims=True)
    mean = logits.mean(1, keepdims=True)

    def score(values):
        each = softmax(values, -1)
        return roc_auc_score(ood, rel_entr(each, each.mean(1, keepdims=True)).sum(-1).mean(1))

    control = np.mean([score(mean + random.permutation(logits - mean)) for _ in range(100)])
    assert shuffle_gain(familiar, unfamiliar)[0] == pytest.approx(score(logits) - control, abs=0.01)


def test_pure_noise_gains_nothing_and_the_error_covers_its_scatter():
    gains, errors = np.array([shuffle_gain(*sets(60, 1)) for _ in range(80)]).T
    assert abs(gains.mean()) < 0.008
    assert errors.mean() == pytest.approx(gains.std(), rel=0.3)


def test_probabilities_of_zero_can_be_shuffled():
    votes = [torch.eye(3)[torch.randint(classes, (50, 10))].log() for classes in (1, 3)]
    assert 0.2 < shuffle_gain(*votes)[0] <= 0.6


def test_an_aurocs_error_is_its_scatter_and_never_zero():
    pairs = [(torch.randn(30), 3 * torch.randn(12)) for _ in range(500)]
    values, errors = (np.array([measure(*pair) for pair in pairs]) for measure in (auroc, auroc_error))
    assert errors.mean() == pytest.approx(values.std(), rel=0.1)
    assert auroc_error(torch.zeros(29), torch.ones(1)) > 0.25
