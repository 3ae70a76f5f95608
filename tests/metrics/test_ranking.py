import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from uqhole.metrics.ranking import aupr, auroc, fpr95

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
