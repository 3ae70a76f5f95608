"""A class at each pixel, or at each token."""

import math
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from uqhole.core.description import DataDescription
from uqhole.core.grids import resized
from uqhole.core.seeds import generator
from uqhole.errors import require
from uqhole.likelihoods.categorical import Categorical
from uqhole.likelihoods.dense import Dense
from uqhole.metrics.uncertainty import Scores, in_float64, log_mean_of, matched_logits

BINS, DRAWS, MOST_REPORTED = 15, 16, 30
LEAST_LOG = -40.0  # so that no product of two probabilities is subnormal, which is a hundred times slower


class Masks(Dense, Categorical):
    """Takes each pixel's outputs for logits. An image's quality is its Dice score.

    That is the mean over the classes that either mask has, or with two classes the second one's alone.
    It is 1 if neither mask has any. A negative target marks a pixel with no label.
    """

    element, no_label, measure = Categorical, -1, "dice"
    classes: list[Any]

    @classmethod
    def of(cls, description: DataDescription, networks: int, noise: str) -> Self:
        likelihood = cls()
        likelihood.classes = description.classes or list(range(description.outputs))
        return likelihood

    @staticmethod
    def describe(labels: Tensor, classes: int | None) -> tuple[int, None]:
        return Categorical.describe(labels[labels >= 0], classes)

    @staticmethod
    def check_labels(labels: Tensor, description: DataDescription) -> None:
        require(
            (highest := int(labels.max())) < description.outputs,
            f"A label is {highest}, but classes are numbered from 0 to {description.outputs - 1}. Renumber "
            "them, and give −1 where there is no label.",
        )

    @staticmethod
    def targets(labels: Tensor, description: DataDescription) -> Tensor:
        return labels.long()

    def element_nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        each = nn.functional.cross_entropy(
            outputs.flatten(0, 1), targets.flatten(0, 1).long(), reduction="none"
        )
        return each.view(targets.shape)

    def element_maps(self, samples: Tensor, variance: Tensor | None, size: Sequence[int]) -> Scores:
        """Give the scores of ``classification_scores``, with the classes first in ``probabilities``.

        A single sample with a ``variance`` σ² stands for Gaussian logits whose mean probabilities p are its
        own. Their mutual information is m = σ² (1 − Σp²) / 2 for a small σ, and the entropy H for a large
        one. It is taken to be H·m / (H + m).
        """
        logits, unit = samples.float().contiguous(), math.log(samples.shape[1])
        log_each = logits.log_softmax(1).clamp_(min=LEAST_LOG)
        is_one, is_resized = len(logits) == 1, tuple(size) != samples.shape[2:]
        log_mean = log_each[0] if is_one else log_mean_of(log_each)
        mean = log_mean.exp()
        total = (mean * log_mean).sum(0).abs_()
        if variance is not None:
            small = (1 - mean.square().sum(0)).clamp_(min=0).mul_(variance / 2)
            epistemic = total * small / (total + small)
        else:
            epistemic = (log_each.exp() * (log_each - log_mean)).sum(1).mean(0).clamp_(min=0).minimum(total)
        total, epistemic, mean = (resized(values, size) for values in (total / unit, epistemic / unit, mean))
        maps = {
            "prediction": (logits[0] if is_one and not is_resized else mean).max(0).indices,
            "probabilities": mean,
            "epistemic": epistemic,
            "aleatoric": (total - epistemic).clamp_(min=0),
            "total": total,
        }
        if limit := self.calibration.get("misses"):
            maps["covering"] = mean[limit["index"]] >= limit["threshold"]
        return maps

    def _sums(self, maps: Scores) -> Scores:
        """Give each class's share of the mask as the ``prediction``, and soft Dice as the plain quality.

        Soft Dice is 2·Σp·ŷ / (Σp + Σŷ) for the predicted mask ŷ. A class that is not predicted scores 0,
        and counts by its largest probability.
        """
        p, prediction = maps["probabilities"], maps["prediction"]
        confidence = p.gather(0, prediction[None])[0]
        predicted, overlap = (_tally(prediction, len(p), weights) for weights in (None, confidence))
        mass, peak = in_float64(p.sum(1)), in_float64(p.amax(1))
        plain = self._score(overlap, predicted, mass, peak.where(predicted == 0, 1))
        return {"prediction": predicted / prediction.shape[0], "plain": plain}

    @staticmethod
    def _score(overlap: Tensor, predicted: Tensor, true: Tensor, presence: Tensor) -> Tensor:
        """Return the quality, from each class's counts of elements and the chance that either mask has it."""
        dice = 2 * overlap / (predicted + true).clamp(min=1e-30)
        if len(dice) == 2:
            return 1 - presence[1] * (1 - dice[1])
        return (presence * dice).sum() / presence.sum()

    def _judged(self, maps: Scores, targets: Tensor) -> Scores:
        p, prediction, targets = maps["probabilities"], maps["prediction"], targets.long()
        confidence, chance = (p.gather(0, classes[None])[0] for classes in (prediction, targets))
        correct, bins = prediction == targets, (confidence * BINS).long().clamp(0, BINS - 1)
        counts = [_tally(targets, len(p), correct), _tally(prediction, len(p)), _tally(targets, len(p))]
        error = 1 - self._score(*counts, (counts[1] + counts[2] > 0).double())  # type: ignore[call-arg]
        row = {
            "label": counts[2] / max(len(targets), 1),
            "error": error if len(targets) else error * math.nan,
            "nll": -chance.log().mean(),
            "counts": torch.stack(counts),
            "gaps": _tally(bins, BINS, confidence - correct.float()),
        }
        if "covering" in maps:
            row["missed"] = (
                1 - maps["covering"][targets == self.calibration["misses"]["index"]].float().mean()
            )
        return row

    def _stretched(self, plain: Tensor, stretch: Tensor) -> Tensor:
        return plain.clamp(0, 1) ** stretch  # which stretches a small shortfall, and stays above 0

    def _summary(self, scores: Scores) -> dict[str, Tensor]:
        """Pool all the elements. ``iou`` and ``balanced_accuracy`` are then means over the classes."""
        overlap, predicted, true = scores["counts"].sum(0)
        dice = zip(self.classes[:MOST_REPORTED], 2 * overlap / (predicted + true), strict=False)
        return {
            "iou": (overlap / (predicted + true - overlap)).nanmean(),
            "accuracy": overlap.sum() / true.sum(),
            "balanced_accuracy": (overlap / true).nanmean(),
            "nll": (scores["nll"] * scores["counts"][:, 2].sum(1)).sum() / true.sum(),
            "ece": scores["gaps"].sum(0).abs().sum() / true.sum(),
            **{f"dice_{name}".replace("/", "_"): value for name, value in dice},
            **({"missed": scores["missed"].nanmean()} if "missed" in scores else {}),
        }

    def _panel(self, samples: Tensor, variance: Tensor | None) -> Tensor:
        """Give every element's first logit, then every element's second, and so on."""
        if variance is None:
            return samples.log_softmax(2).flatten(2)
        log_mean = in_float64(samples[0]).log_softmax(1).mT.flatten(0, 1)
        noise = torch.randn(DRAWS // 2, 1, log_mean.shape[1], generator=generator("panel")).to(log_mean)
        moves = in_float64(variance).sqrt().view(-1, 1) * torch.cat([noise, -noise])
        logits = matched_logits(log_mean, moves) + moves
        return logits.log_softmax(-1).unflatten(1, variance.shape).mT.flatten(2).float()

    def promise(self, exported: Tensor) -> tuple[Tensor, Tensor, float]:  # type: ignore[override]
        """Add up both the move and the promise over the elements."""
        log_means, informations, floor = Categorical.promise(
            exported.unflatten(-1, (len(self.classes), -1)).mT
        )
        return log_means.flatten(1), informations.sum(1), floor


class Tags(Masks):
    """Takes each token's outputs for logits. A text's quality is the share of its tokens that are right."""

    measure = "share_right"

    @staticmethod
    def _score(overlap: Tensor, predicted: Tensor, true: Tensor, presence: Tensor) -> Tensor:
        return overlap.sum() / predicted.sum()


def _tally(places: Tensor, count: int, weights: Tensor | None = None) -> Tensor:
    """Count the elements at each of ``count`` places, or add up their weights, in float64."""
    weights = in_float64(torch.ones_like(places) if weights is None else weights)
    return weights.new_zeros(count).scatter_add_(0, places.to(weights.device), weights)
