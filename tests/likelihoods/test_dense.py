"""The scores of pixels and tokens, against the plain scores of each element and against scikit-learn."""

import math

import numpy as np
import pytest
import torch
from sklearn import metrics

from uqhole.core.description import DataDescription
from uqhole.core.sampled import Sampled
from uqhole.likelihoods import LIKELIHOODS
from uqhole.metrics.calibration import expected_calibration_error
from uqhole.metrics.uncertainty import classification_scores, matched_logits, regression_scores


def likelihood(outputs, elements="pixels", scale=None):
    about = DataDescription((3, 6, 5), outputs, 10, scale, elements=elements)
    return LIKELIHOODS[about.kind].of(about, 1, "constant").requires_grad_(False)


def problem(classes):
    torch.manual_seed(0)
    samples = 2 * torch.randn(1, 7, classes, 6, 5) + torch.randn(4, 7, classes, 6, 5)
    targets = torch.distributions.Categorical(logits=samples[0].movedim(1, -1)).sample()
    return samples, targets.where(torch.rand(targets.shape) > 0.2, -1)


@pytest.mark.parametrize("classes", [2, 5])
def test_masks_agree_with_the_plain_scores_and_with_scikit_learn(classes):
    (samples, targets), masks = problem(classes), likelihood(classes)
    plain, known = classification_scores(samples.movedim(2, -1), targets.clamp(min=0)), targets >= 0
    maps, rows = masks.maps(Sampled(samples), 3), masks.rows(Sampled(samples), targets)
    for name in ("prediction", "epistemic", "aleatoric", "total"):
        np.testing.assert_allclose(maps[name], plain[name][3], atol=1e-5)
    np.testing.assert_allclose(rows["epistemic"], plain["epistemic"].mean((1, 2)), atol=1e-5)
    average = "binary" if classes == 2 else "macro"
    each = [
        metrics.f1_score(t[k], p[k], average=average)
        for t, p, k in zip(targets, plain["prediction"], known, strict=True)
    ]
    np.testing.assert_allclose(1 - rows["error"], each)
    truth, said = targets[known], plain["prediction"][known]
    expected = {
        "dice": np.mean(each),
        "iou": metrics.jaccard_score(truth, said, average="macro"),
        "dice_1": metrics.f1_score(truth, said, average=None)[1],
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, said),
        "nll": plain["nll"][known].mean(),
        "ece": expected_calibration_error(plain["confidence"][known], truth == said),
    }
    found = masks.summarise(rows)
    np.testing.assert_allclose([found[name] for name in expected], list(expected.values()), atol=1e-5)


def test_the_loss_is_each_images_mean_over_its_labelled_pixels():
    samples, targets = problem(3)
    each = [
        torch.nn.functional.cross_entropy(samples[1, [k]], targets[[k]], ignore_index=-1) for k in range(7)
    ]
    torch.testing.assert_close(likelihood(3).nll(samples, targets.short())[1], torch.stack(each).mean())


def test_padding_and_unlabelled_examples_count_for_nothing():
    samples, targets = (part.flatten(-2) for part in problem(3))
    targets[2], tags, mask = -1, likelihood(3, "tokens"), (torch.arange(30) < 20).expand(7, -1)
    padded, cut = (
        tags.rows(Sampled(samples, mask=mask), targets),
        tags.rows(Sampled(samples[..., :20]), targets[:, :20]),
    )
    torch.testing.assert_close(padded, cut, equal_nan=True)
    torch.testing.assert_close(
        tags.exported(Sampled(samples, mask=mask)), tags.exported(Sampled(samples[..., :20]))
    )
    assert cut["error"].isnan().tolist() == [row == 2 for row in range(7)]
    assert all(value.isfinite() for value in tags.summarise(cut).values())
    confidence = samples[..., :20].softmax(2).mean(0).amax(1).mean(1)
    np.testing.assert_allclose(cut["quality"], confidence, rtol=1e-5)


@pytest.mark.parametrize("variance", [0.01, 0.3, 2, 9])
def test_the_closed_form_is_within_a_quarter_of_the_sampled_mutual_information(variance):
    torch.manual_seed(0)
    logits = 2 * torch.randn(1, 1, 3, 20)
    moves = math.sqrt(variance) * torch.randn(20_000, 1, 3).double().expand(-1, 20, -1)
    sampled = classification_scores(matched_logits(logits[0, 0].T.double().log_softmax(1), moves) + moves)
    maps = likelihood(3).maps(Sampled(logits, variance=torch.full((1, 20), variance)), 0)
    np.testing.assert_allclose(maps["probabilities"].T, sampled["probabilities"], atol=2e-3)
    np.testing.assert_allclose(maps["epistemic"], sampled["epistemic"], rtol=0.25)


def test_calibration_makes_the_mean_quality_right_and_a_larger_variance_lowers_it():
    (samples, targets), masks = problem(3), likelihood(3)
    sampled = Sampled(3 * samples[1:2], variance=torch.ones(7, 6, 5))
    before = masks.rows(sampled, targets)
    masks.calibrate_rows(before)
    after, far = (masks.rows(sampled._replace(variance=k * sampled.variance), targets) for k in (1, 3))
    assert before["quality"].mean() > 1.1 - before["error"].mean()
    assert abs((after["quality"] + after["error"]).mean() - 1) < 1e-4
    torch.testing.assert_close(far["quality"], after["quality"] ** 3)


def test_a_quantity_agrees_with_the_plain_scores_and_finds_its_noise():
    torch.manual_seed(0)
    fields, truth = likelihood(1, scale=(5.0, 2.0)), torch.randn(40, 6, 5)
    samples = truth[:, None] + 0.4 * torch.randn(40, 1, 6, 5) + 0.1 * torch.randn(4, 40, 1, 6, 5)
    truth[:, 0] = math.nan
    plain = regression_scores(5 + 2 * samples[:, :, 0], torch.full((4, 40, 6, 5), 2.002))
    for name, values in fields.maps(Sampled(samples), 1).items():
        np.testing.assert_allclose(values, plain[name][1], atol=1e-4)
    fields.calibrate_rows(fields.rows(Sampled(samples), truth))
    found = fields.summarise(fields.rows(Sampled(samples), truth))
    assert found["rmse"] == pytest.approx(0.8, abs=0.05) and found["coverage"] == pytest.approx(
        0.95, abs=0.02
    )
    assert abs(found["quality"] - found["r2"]) < 1e-4
