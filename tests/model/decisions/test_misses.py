"""The limit on misses keeps its promise, and counts images, not pixels."""

import numpy as np
import pytest
import torch

import uqhole
from uqhole.model.decisions.misses import THRESHOLDS, MissLimit, share_below


def limit_of(images, limit):
    curves, count = torch.stack([share_below(own) for own in images]), len(images)
    rows = {
        "misses": curves,
        "areas": curves,
        "prediction": torch.ones(count, 1),
        "counts": torch.ones(count, 3, 1),
    }
    return MissLimit.fit(limit, "vessel", 0, rows)


def test_it_is_the_highest_threshold_that_the_bound_allows_and_holds_on_new_images():
    torch.manual_seed(0)
    missed = []
    for _ in range(60):  # an image's pixels rise and fall together
        images = (2 * torch.randn(60, 1) + torch.randn(60, 50) + 2).sigmoid()
        threshold = limit_of(images[:30], 0.2).threshold
        bounds = [
            (30 * (images[:30] < t).double().mean() + 1) / 31
            for t in (threshold, THRESHOLDS[threshold < THRESHOLDS][0])
        ]
        assert bounds[0] <= 0.2 + 1e-7 < bounds[1] + 2e-7
        missed.append((images[30:] < threshold).double().mean())
    assert 0.14 < np.mean(missed) < 0.2


def test_many_pixels_make_up_for_no_images_and_those_without_the_class_do_not_count():
    with pytest.raises(uqhole.UserError, match=r"at least 9 held-out examples .* there are 8"):
        limit_of([torch.rand(10_000)] * 8 + [torch.rand(0)] * 5, 0.1)
