import numpy as np
import pytest
import torch
from scipy.stats import norm
from sklearn.isotonic import IsotonicRegression

from uqhole import Predictive
from uqhole.studies.bo.predictive import Adjustment


def test_scores_equal_scipys_with_the_noise_added_as_a_variance():
    mean, latent, y = torch.randn(300).double(), torch.rand(300).double(), torch.randn(300).double()
    predictive, law = Predictive(mean, latent, 0.3), norm(mean, np.hypot(latent.numpy(), 0.3))
    assert predictive.elpd(y) == pytest.approx(law.logpdf(y).mean())
    assert predictive.sharpness() == pytest.approx(-law.entropy().mean())
    expected = [(y.numpy() <= law.ppf(p)).mean() for p in np.linspace(0.001, 0.999, 20)]
    assert predictive.curve(y).tolist() == pytest.approx(expected)


def test_recalibration_has_the_moments_of_the_isotonic_map():
    z = (0.4 + 1.5 * torch.randn(200).double()).sort().values
    quantiles = norm.cdf(z)
    observed = (quantiles[None] <= quantiles[:, None]).mean(1)
    masses = np.diff(IsotonicRegression().fit_transform(quantiles, observed), prepend=0)
    shift = masses @ z.numpy()
    found = Adjustment.recalibrating(z)
    assert (found.shift, found.scale) == pytest.approx((shift, np.sqrt(masses @ (z.numpy() - shift) ** 2)))


def test_a_recalibrated_prediction_has_standard_residuals():
    predictive, y = Predictive(torch.randn(50).double(), torch.rand(50).double(), 0.2), torch.randn(50) + 3
    residuals = Adjustment.recalibrating(predictive.residuals(y)).apply(predictive).residuals(y)
    assert (residuals.mean().item(), residuals.std(correction=0).item()) == pytest.approx((0, 1), abs=1e-9)
