import pytest
import torch
from scipy import stats

from uqhole.backbones.dropout import DropoutSite, keep_mask


@pytest.mark.parametrize("rate", [0.5, 0.25, 0.1, 0.9, 0.003])
def test_every_unit_of_a_word_is_dropped_at_the_rate(rate):
    mask, kept = keep_mask(torch.empty(100_000, 8), rate)
    assert kept == pytest.approx(1 - rate, abs=1e-5)
    for column in mask.T:
        assert stats.binomtest(int(column.sum()), len(column), 1 - rate).pvalue > 1e-4


@pytest.mark.parametrize("rate", [0.5, 0.3])
def test_units_are_independent_within_and_between_masks(rate):
    masks = torch.cat([keep_mask(torch.empty(50_000, 16), rate)[0] for _ in range(2)], dim=1)
    correlations = torch.corrcoef(masks.T) - torch.eye(32)
    assert correlations.abs().max() < 4.5 / 50_000**0.5
    patterns = (masks[:, :8] @ 2.0 ** torch.arange(8)).long().bincount(minlength=256)
    ones = torch.tensor([n.bit_count() for n in range(256)]).double()
    expected = 50_000 * (1 - rate) ** ones * rate ** (8 - ones)
    assert stats.chisquare(patterns, expected).pvalue > 1e-3


def test_site_scales_as_pytorchs_dropout_does_and_passes_the_gradient():
    site, x = DropoutSite(), torch.rand(7, 3, 5).add_(1).requires_grad_()
    assert site(x) is x
    site.rate = 0.75
    out = site(x)
    factors = (out / x).detach()
    assert factors.round().unique().tolist() == [0, 4]
    torch.testing.assert_close(torch.autograd.grad(out.sum(), x)[0], factors)
    assert site.eval()(x) is x
