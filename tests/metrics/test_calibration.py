import numpy as np
import pytest
import torch
from sklearn.calibration import calibration_curve

from uqhole.metrics.calibration import expected_calibration_error


def test_equals_scikit_learns_curve_weighted_by_bin():
    confidence = torch.rand(500).double()
    correct = torch.rand(500) < confidence**2
    accuracy, mean_confidence = calibration_curve(correct, confidence, n_bins=15)
    expected = np.average(abs(accuracy - mean_confidence), weights=np.histogram(confidence, 15, (0, 1))[0])
    assert expected_calibration_error(confidence, correct).item() == pytest.approx(expected)


def test_a_confidence_of_one_shares_the_last_bin():
    error = expected_calibration_error(torch.tensor([0.96, 1.0]), torch.tensor([True, False]))
    assert error.item() == pytest.approx(0.98 - 0.5)
