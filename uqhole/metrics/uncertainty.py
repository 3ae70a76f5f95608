"""Scores of each example, from a method's samples."""

import math
from typing import Any

import torch
from torch import Tensor

Scores = dict[str, Tensor]
"""Named columns with a row an example."""


NORMAL_95 = 1.959963984540054
MATCHING_STEPS = 16


def in_float64(values: Tensor) -> Tensor:
    return (values.cpu() if values.is_mps else values).double()  # MPS has no float64


def at_class(values: Tensor, classes: Tensor) -> Tensor:
    """Pick from values [..., classes] the one at each of the class indices [...]."""
    return values.gather(-1, classes[..., None])[..., 0]


def mutual_information(logits: Tensor) -> Tensor:
    """Compute ``classification_scores``' epistemic uncertainty alone, in nats."""
    # Examples last, because reducing over a short last axis is several times slower.
    log_each = logits.movedim(-1, 1).contiguous().log_softmax(1).clamp_(min=-1e300)
    return (log_each.exp() * (log_each - log_mean_of(log_each))).sum(1).mean(0).clamp(min=0)


def log_mean_of(log_each: Tensor) -> Tensor:
    """Take the log of the mean over the first axis. Unlike logsumexp, it is exact for identical samples."""
    peak = log_each.amax(0)
    return peak + (log_each - peak).exp_().mean(0).log_()


def matched_logits(log_target: Tensor, moves: Tensor) -> Tensor:
    """Find logits [rows, classes] whose softmax, averaged over the ``moves``, is the target.

    This is Sinkhorn's iteration: each class is scaled by its target over its mean probability.
    """
    weights = (moves - moves.amax(-1, keepdim=True)).clamp(min=-600).exp().transpose(0, 1).contiguous()
    return log_target + matching_ratios(log_target.exp(), weights).log()


def matching_ratios(target: Tensor, weights: Tensor) -> Tensor:
    """Find what multiplies the target [rows, classes], given exp(moves) as [rows, samples, classes]."""
    target, across = target[:, None], weights.mT
    ratios = torch.ones_like(target)
    for _ in range(MATCHING_STEPS):
        ratios = weights.shape[1] / (((target * ratios) @ across).reciprocal() @ weights)
    return ratios[:, 0]


def baseline_scores(logits: Tensor) -> Scores:
    """Score what one network says by itself, from its logits [examples, classes]."""
    logits = in_float64(logits)
    return {"max_softmax": -logits.log_softmax(-1).amax(-1), "energy": -logits.logsumexp(-1)}


def classification_scores(
    logits: Tensor, labels: Tensor | None = None, class_weights: list[float] | None = None
) -> Scores:
    """Score logits [samples, examples, *elements, classes], with a value for each element.

    With p_s the softmax of sample s, p their mean, H the entropy and C the number of classes:

    - ``total`` = H(p) / log C
    - ``aleatoric`` = mean_s H(p_s) / log C
    - ``epistemic`` = mean_s KL(p_s ‖ p) / log C, the mutual information. It equals
      total − aleatoric, but keeps its digits where that difference would cancel.
    - ``max_softmax`` = −log max p_1 and ``energy`` = −logsumexp(logits_1), from the first sample alone.

    - ``prediction`` is the class with the largest p times its class weight, and ``confidence`` is its p.
    - ``risk`` is 1 less its probability under the mean logits. A few stray samples do not move that, so it
      ranks the surest rows better than ``confidence`` does.

    Labels [examples, *elements] add ``label``, ``correct``, ``nll`` = −log p(label) and
    ``brier`` = ‖p − onehot(label)‖².
    """
    if logits.dim() < 3 or logits.shape[-1] < 2:
        raise ValueError(f"Expected logits [samples, examples, classes ≥ 2], not {list(logits.shape)}.")
    logits = in_float64(logits)
    # The floor turns 0 · log 0 into 0.
    log_each = logits.log_softmax(-1).clamp_(min=-1e300)
    each = log_each.exp()
    log_mean = log_mean_of(log_each)
    mean = log_mean.exp()
    unit = math.log(logits.shape[-1])
    prediction = (mean * mean.new_tensor(class_weights) if class_weights else mean).argmax(-1)
    scores = {
        "prediction": prediction,
        "confidence": at_class(mean, prediction),
        "risk": 1 - at_class(log_each.mean(0).softmax(-1), prediction),
        "probabilities": mean,
        "total": (mean * log_mean).sum(-1).abs() / unit,
        "aleatoric": (each * log_each).sum(-1).mean(0).abs() / unit,
        "epistemic": (each * (log_each - log_mean)).sum(-1).mean(0).clamp(min=0) / unit,
        **baseline_scores(logits[0]),
    }
    if labels is not None:
        labels = labels.to(logits.device)
        truth = torch.zeros_like(mean).scatter_(-1, labels[..., None], 1)
        scores["label"] = labels
        scores["correct"] = prediction == labels
        scores["nll"] = -at_class(log_mean, labels)
        scores["brier"] = (mean - truth).square().sum(-1)
    return scores


def regression_scores(
    means: Tensor,
    stds: Tensor,
    targets: Tensor | None = None,
    narrowing: float | list[float] = 1.0,
    tails: Any = None,
) -> Scores:
    """Score an equal mixture of Gaussians; ``means`` and ``stds`` are [samples, examples, *elements].

    By the law of total variance, ``aleatoric`` = mean_s σ_s², ``epistemic`` = var_s μ_s, and ``total``
    is their sum, all in the targets' units squared. The 95% interval runs from ``lower`` to ``upper``,
    which lie ``tails`` times √total below and above the prediction: by default 1.96 · narrowing each.

    Targets [examples, *elements] add ``error``, whether they lie ``within`` that, the mixture's ``nll``, and
    ``quantile``, its distribution function at the target.
    """
    means, stds = in_float64(means), in_float64(stds)
    prediction, aleatoric = means.mean(0), stds.square().mean(0)
    epistemic = (means - means[0]).var(0, correction=0)  # exactly 0 for identical samples
    down, up = means.new_tensor(tails).unbind(-1) if tails else [NORMAL_95 * means.new_tensor(narrowing)] * 2
    std = (aleatoric + epistemic).sqrt()
    scores = {
        "prediction": prediction,
        "lower": prediction - down * std,
        "upper": prediction + up * std,
        "total": aleatoric + epistemic,
        "aleatoric": aleatoric,
        "epistemic": epistemic,
    }
    if targets is not None:
        targets = targets.to(means)
        z = (targets - means) / stds
        log_densities = -0.5 * z.square() - stds.log() - 0.5 * math.log(2 * math.pi)
        scores["label"] = targets
        scores["error"] = (prediction - targets).abs()
        scores["within"] = (scores["lower"] <= targets) & (targets <= scores["upper"])
        scores["nll"] = math.log(len(means)) - log_densities.logsumexp(0)
        scores["quantile"] = torch.special.ndtr(z).mean(0)
    return scores
