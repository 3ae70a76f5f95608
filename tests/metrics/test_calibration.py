import numpy as np
import pytest
import torch
from sklearn.calibration import calibration_curve

from uqhole.metrics.calibration import ece_floor, expected_calibration_error, expected_error


def test_equals_scikit_learns_curve_weighted_by_bin():
    confidence = torch.rand(500).double()
    correct = torch.rand(500) < confidence**2
    accuracy, mean_confidence = calibration_curve(correct, confidence, n_bins=15)
    expected = np.average(abs(accuracy - mean_confidence), weights=np.histogram(confidence, 15, (0, 1))[0])
    assert expected_calibration_error(confidence, correct).item() == pytest.approx(expected)


def test_a_confidence_of_one_shares_the_last_bin():
    error = expected_calibration_error(torch.tensor([0.96, 1.0]), torch.tensor([True, False]))
    assert error.item() == pytest.approx(0.98 - 0.5)


@pytest.mark.parametrize(("examples", "skew"), [(20, 1), (300, 1), (300, 0.05), (5000, 0.01)])
def test_the_ece_floor_is_a_calibrated_models_mean_ece(examples, skew):
    confidence = torch.rand(examples).double() ** skew
    errors = [expected_calibration_error(confidence, torch.rand(examples) < confidence) for _ in range(1500)]
    assert ece_floor(confidence).item() == pytest.approx(np.mean(errors), rel=0.06)


def test_certain_predictions_have_no_noise():
    assert ece_floor(torch.ones(7)).item() == 0


def test_a_perfect_regressions_expected_error():
    assert expected_error(10).item() == pytest.approx(0.015826, abs=1e-6)
