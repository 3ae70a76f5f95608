"""The summary of many classes' samples, against the samples themselves."""

import pandas as pd
import pytest
import torch

import uqhole
from uqhole.posteriors import mend

CLASSES = 40


@pytest.mark.parametrize(("sharpness", "keeps"), [(1, True), (6, False)])
def test_a_summary_scores_as_the_samples_do(sharpness, keeps, monkeypatch):
    torch.manual_seed(0)
    head, y = torch.nn.Linear(16, CLASSES, bias=False), torch.arange(900) % CLASSES
    centres = 4 * torch.nn.functional.normalize(torch.randn(CLASSES, 16))
    head.weight.data, x = sharpness * centres, centres[y] + torch.randn(900, 16)
    new = torch.cat([x[800:], 3 * torch.randn(20, 16)])

    def predicted():
        model = uqhole.mend(head, x[:500], y[:500], val=(x[500:800], y[500:800]))
        model.limit_error(0.3, x[500:800], y[500:800])
        assert bool(model.sampler.posterior["kept_variance"] > 0) == keeps
        return model, model.predict(new)

    def left_out():
        return uqhole.mend(head, x[:500], y[:500]).sampler.calibration.left_out

    (model, quick), spared = predicted(), left_out()
    assert model.sampler.posterior.summarises and model.sample(new).shape == (100, 120, CLASSES)
    monkeypatch.setattr(mend, "MANY_CLASSES", CLASSES + 1)
    plain, expected = predicted()
    assert plain.threshold == pytest.approx(model.threshold, rel=1e-4)
    assert left_out() == pytest.approx(spared, rel=1e-4)
    pd.testing.assert_frame_equal(quick, expected, rtol=1e-4, atol=1e-9)
