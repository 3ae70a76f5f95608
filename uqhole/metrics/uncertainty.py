"""Scores of each example, from sampled logits."""

import math

import torch
from torch import Tensor

Scores = dict[str, Tensor]
"""Named columns with a row an example."""


def classification_scores(logits: Tensor, labels: Tensor | None = None) -> Scores:
    """Score logits [samples, examples, classes]; each column is [examples].

    With p_s the softmax of sample s, p their mean, H the entropy and C the number of classes:

    - ``total`` = H(p) / log C
    - ``aleatoric`` = mean_s H(p_s) / log C
    - ``epistemic`` = mean_s KL(p_s ‖ p) / log C, the mutual information. It equals
      total − aleatoric, but keeps its digits where that difference would cancel.
    - ``max_softmax`` = −log max p_1 and ``energy`` = −logsumexp(logits_1), from the first sample alone.

    Labels [examples] add ``label``, ``correct``, ``nll`` = −log p(label) and
    ``brier`` = ‖p − onehot(label)‖².
    """
    if logits.dim() != 3 or logits.shape[-1] < 2:
        raise ValueError(f"Expected logits [samples, examples, classes ≥ 2], not {list(logits.shape)}.")
    logits = (logits.cpu() if logits.is_mps else logits).double()  # MPS has no float64
    # The floor turns 0 · log 0 into 0.
    log_each = logits.log_softmax(-1).clamp_(min=-1e300)
    each = log_each.exp()
    # Unlike logsumexp − log S, this is exact when the samples are identical.
    peak = log_each.amax(0)
    log_mean = peak + (log_each - peak).exp_().mean(0).log_()
    mean = log_mean.exp()
    unit = math.log(logits.shape[-1])
    confidence, prediction = mean.max(-1)
    scores = {
        "prediction": prediction,
        "confidence": confidence,
        "total": (mean * log_mean).sum(-1).abs() / unit,
        "aleatoric": (each * log_each).sum(-1).mean(0).abs() / unit,
        "epistemic": (each * (log_each - log_mean)).sum(-1).mean(0).clamp(min=0) / unit,
        "max_softmax": -log_each[0].amax(-1),
        "energy": -logits[0].logsumexp(-1),
    }
    if labels is not None:
        labels = labels.to(logits.device)
        truth = torch.zeros_like(mean).scatter_(-1, labels[:, None], 1)
        scores["label"] = labels
        scores["correct"] = prediction == labels
        scores["nll"] = -log_mean.gather(-1, labels[:, None])[:, 0]
        scores["brier"] = (mean - truth).square().sum(-1)
    return scores
