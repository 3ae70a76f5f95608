"""Corrupted test sets grow worse with severity, and keep their labels."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits, load_sample_image

import uqhole
from uqhole.data.corruptions import STRENGTHS, corrupted


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("kind", "step"), [*((kind, 8) for kind in STRENGTHS), ("blur", 48)])
def test_each_severity_changes_a_photograph_more_and_repeats(kind, step, channels):
    image = torch.tensor(load_sample_image("china.jpg")[:384:step, :384:step, :channels]).movedim(-1, 0)[None]
    changes = [(corrupted(image, kind, severity).float() - image).abs().mean() for severity in range(1, 6)]
    assert (np.diff([0, *changes]) > 0).all()
    assert torch.equal(corrupted(image, kind, 3), corrupted(image, kind, 3))


@pytest.mark.draws
def test_a_shifted_set_is_scored_by_its_labels_and_a_shuffled_one_is_not():
    digits = load_digits()
    np.savez("digits.npz", x=(15 * digits.images).astype(np.uint8), y=digits.target)
    shifts = {"data.ood_corruptions": ["noise"], "data.ood_noise": [1], "data.ood_shuffle": True}
    run = uqhole.fit(
        {"data.dataset": "digits.npz", "model.members": 2, "conformal_coverage": 0.9} | shifts, out="run"
    )
    for name in ("gaussian_noise_5", "noise_1"):
        rows = run.scores.query("set == @name")
        assert run.metrics[f"ood/{name}/accuracy"] == pytest.approx(
            (rows["label"] == rows["prediction"]).mean()
        )
        assert run.metrics[f"ood/{name}/nll"] > run.metrics["test/nll"]
        assert run.metrics[f"ood/{name}/conformal_coverage"] < run.metrics["test/conformal_coverage"]
    assert "ood/shuffled_columns/accuracy" not in run.metrics
    assert "Under shift" in uqhole.write_report("run").read_text(encoding="utf-8")


def test_a_table_cannot_be_corrupted():
    with pytest.raises(uqhole.UserError, match="needs grey or colour images"):
        uqhole.fit({"data.dataset": "diabetes", "data.ood_corruptions": ["blur"]})
