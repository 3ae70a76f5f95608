import pytest
import torch
from sklearn import metrics

from uqhole import OODMetrics, UncertaintyMetrics
from uqhole.metrics.uncertainty import classification_scores


def test_batches_add_up_to_scikit_learns_metrics():
    labels = torch.randint(4, (101,)).clamp(max=2) + (torch.arange(101) < 5)
    logits = torch.randn(5, 101, 4).double() + torch.nn.functional.one_hot(labels, 4)
    metric = UncertaintyMetrics()
    for part in torch.arange(101).split(25):
        metric.update(logits[:, part], labels[part])
    mean, epistemic = logits.softmax(-1).mean(0), classification_scores(logits)["epistemic"]
    wrong = mean.argmax(-1) != labels
    expected = {
        "accuracy": metrics.accuracy_score(labels, mean.argmax(-1)),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, mean.argmax(-1)),
        "nll": metrics.log_loss(labels, mean),
        "brier": metrics.brier_score_loss(labels, mean, scale_by_half=False),
        "error_auroc": metrics.roc_auc_score(wrong, epistemic),
        "epistemic_wrong": epistemic[wrong].mean().item(),
        "epistemic_correct": epistemic[~wrong].mean().item(),
    }
    computed = metric.compute()
    assert {name: computed[name].item() for name in expected} == pytest.approx(expected)


def test_ood_is_the_positive_class_and_scores_higher():
    familiar, unfamiliar = torch.randn(1, 30, 3) + 0.7 * torch.randn(6, 30, 3), torch.randn(6, 21, 3)
    metric = OODMetrics()
    metric.update(familiar, False)
    metric.update(unfamiliar, torch.ones(21, dtype=torch.bool))
    scores, truth = classification_scores(torch.cat([familiar, unfamiliar], 1)), [0] * 30 + [1] * 21
    computed, epistemic = metric.compute(), scores["epistemic"]
    assert computed["gap"].item() == pytest.approx((epistemic[30:].mean() - epistemic[:30].mean()).item())
    assert computed["aupr"].item() == pytest.approx(metrics.average_precision_score(truth, epistemic))
    assert computed["auroc"].item() == pytest.approx(metrics.roc_auc_score(truth, epistemic))
    for name in ("total", "aleatoric", "max_softmax", "energy"):
        assert computed[f"auroc_{name}"].item() == pytest.approx(metrics.roc_auc_score(truth, scores[name]))
