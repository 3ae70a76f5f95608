import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from uqhole.metrics.ranking import aupr, aurc, auroc, fpr95, risk_coverage

tied_scores = st.lists(st.integers(0, 12), min_size=1, max_size=45)


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e3])
@given(negatives=tied_scores, positives=tied_scores)
def test_equal_scikit_learns_with_ties_at_any_scale(scale, negatives, positives):
    truth, scores = [0] * len(negatives) + [1] * len(positives), np.array(negatives + positives) * scale
    sides = torch.tensor(scores).split([len(negatives), len(positives)])
    false_rate, true_rate, _ = metrics.roc_curve(truth, scores, drop_intermediate=False)
    assert auroc(*sides).item() == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert aupr(*sides).item() == pytest.approx(metrics.average_precision_score(truth, scores))
    assert fpr95(*sides).item() == pytest.approx(false_rate[true_rate >= 0.95][0])


def test_auroc_of_an_empty_side_is_undefined():
    assert auroc(torch.ones(3), torch.ones(0)).isnan()
    assert auroc(torch.ones(0), torch.ones(3)).isnan()


def test_risk_and_coverage_average_over_every_order_of_tied_examples():
    uncertainty, losses = torch.tensor([0.2, 0.1, 0.2, 0.9, 0.2]), torch.tensor([1.0, 0, 0, 4, 2])
    orders = [[1, *tied, 3] for tied in itertools.permutations([0, 2, 4])]
    expected = torch.stack([losses[order].cumsum(0) / torch.arange(1, 6) for order in orders]).mean(0)
    coverage, risk = risk_coverage(uncertainty, losses)
    assert coverage.tolist() == pytest.approx([0.2, 0.4, 0.6, 0.8, 1])
    assert risk.tolist() == pytest.approx(expected.tolist())
    assert aurc(uncertainty, losses).item() == pytest.approx(expected.mean().item())
