"""A masked element counts nowhere."""

import math

import pytest
import torch

from uqhole.core.description import DataDescription
from uqhole.likelihoods import LIKELIHOODS
from uqhole.likelihoods.posthoc import PostHoc
from uqhole.metrics.flat import metrics_of

both = pytest.mark.parametrize("kind", ["quantities", "labels"])
ROWS = 60


def likelihood_of(kind, count):
    scale = ([0, 100, -5][:count], [1, 10, 3][:count]) if kind == "quantities" else None
    about = DataDescription((3,), count, 9, scale, targets=list("abc")[:count])
    return LIKELIHOODS[kind].of(about, 1, "constant").requires_grad_(False)


def drawn(kind):
    random = torch.Generator().manual_seed(0)
    truth = torch.randn(ROWS, 3, generator=random).double()
    samples = truth + torch.randn(ROWS, 3, generator=random) + torch.randn(7, ROWS, 3, generator=random)
    return samples, truth if kind == "quantities" else (truth > 0).long()


@both
def test_a_masked_target_is_as_one_that_is_left_out(kind):
    (samples, targets), three, two = drawn(kind), likelihood_of(kind, 3), likelihood_of(kind, 2)
    mask = torch.tensor([True, True, False]).expand(ROWS, 3)
    samples[..., 2] *= 1e3
    fewer = samples[..., :2], targets[:, :2]
    torch.testing.assert_close(three.nll(samples, targets, mask), two.nll(*fewer))
    found, expected = three.scores(samples, targets, mask), two.scores(*fewer)
    for name in ("total", "aleatoric", "epistemic", "nll", "error"):
        torch.testing.assert_close(found[name], expected[name])
    torch.testing.assert_close(three.risk(found, 2.0), two.risk(expected, 2.0))
    assert torch.equal(three.is_wrong(found, 2.0), two.is_wrong(expected, 2.0))
    torch.testing.assert_close(three.summarise(found), two.summarise(expected))


@both
def test_elements_with_no_label_are_left_out_of_the_loss_the_calibration_and_the_metrics(kind):
    (samples, targets), several = drawn(kind), likelihood_of(kind, 3)
    known = torch.rand(ROWS, 3, generator=torch.Generator().manual_seed(1)) < 0.7
    known[0] = False
    gappy = targets.where(known, math.nan if kind == "quantities" else -100)
    loss = several.nll(outputs := samples.clone().requires_grad_(), gappy)
    loss.sum().backward()
    assert torch.equal(outputs.grad[0] != 0, known)

    several.calibrate(several.export(samples), several.labels(gappy))
    exported, labels = several.export(samples), several.labels(gappy)
    posthoc = PostHoc(kind).with_limit(exported, labels, 0.8)
    scores = several.scores(samples, gappy) | posthoc.scores(exported, labels)
    metrics = metrics_of({"test": scores}, several.summarise)
    assert torch.equal(scores["epistemic"], several.scores(samples, None)["epistemic"])

    about = DataDescription((3,), 3, 9, several.scale, targets=several.names)
    losses, covered, metric = [], [], "r2" if kind == "quantities" else "accuracy"
    for index, (name, rows) in enumerate(zip("abc", known.T, strict=True)):
        task = about.of_target(index)
        one = LIKELIHOODS[task.kind].of(task, 1, "constant").requires_grad_(False)
        kept, truth = several.split(samples[:, rows, index]), targets[rows, index]
        losses.append(one.nll(kept, truth) * rows.sum() / ROWS)
        one.calibrate(one.export(kept), one.labels(truth))
        alone = one.scores(kept, truth)
        torch.testing.assert_close(scores["each_nll"][rows, index], alone["nll"])
        assert metrics[f"test/{metric}_{name}"] == pytest.approx(one.summarise(alone)[metric].item())
        limited = PostHoc(task.kind).with_limit(one.export(kept), one.labels(truth), 0.8)
        assert posthoc.limits[index] == pytest.approx(limited.limit)
        covered += limited.scores(one.export(kept), one.labels(truth))["covered"].tolist()
    torch.testing.assert_close(loss.detach(), sum(losses))
    assert metrics["test/conformal_coverage"] == pytest.approx(sum(covered) / len(covered))
