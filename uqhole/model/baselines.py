"""The field's baselines for finding unfamiliar inputs, on a network's features. No model stores them."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from uqhole.core.inputs import Inputs, joined, mapped
from uqhole.metrics.distances import FeatureDistances
from uqhole.metrics.uncertainty import Scores
from uqhole.model.sampler import Sampler

MOST_ROWS, WIDEST = 10_000, 4096


class FeatureBaselines:
    """Holds the ``FeatureDistances`` of training rows, if there are any. No copy or pickle takes them along.

    It is fitted to batches of features, outputs and any classes, which are otherwise the predicted ones.
    Beyond ``MOST_ROWS`` it keeps every second row, then every fourth, and so on.
    """

    def __init__(
        self, batches: Iterable[tuple[Tensor, Tensor, Tensor | None]] = (), has_classes: bool = False
    ):
        self._rows: list[Tensor] = []
        self.has_classes, kept, seen, every = has_classes, [], 0, 1
        for features, outputs, labels in batches:
            if features.shape[1] > WIDEST:
                return
            batch = features, outputs, outputs.argmax(1) if labels is None else labels
            kept.append([part[-seen % every :: every].cpu() for part in batch])
            if (seen := seen + len(features)) > MOST_ROWS * every:
                kept, every = [mapped(lambda part: part[::2], joined(kept))], 2 * every
        if kept and (whole := joined(kept))[0].isfinite().all():
            self._rows = whole

    @cached_property
    def distances(self) -> FeatureDistances:
        """Fit them only now, since most models are never asked."""
        features, logits, labels = self._rows
        return FeatureDistances(features, *((logits, labels) if self.has_classes else (None, None)))

    @classmethod
    @torch.no_grad()
    def of(cls, sampler: Sampler, training: Iterable[tuple[Inputs, Any]]) -> "FeatureBaselines":
        """Fit to batches of training inputs, each with its targets or None."""

        def seen() -> Iterable[tuple[Tensor, Tensor, Tensor | None]]:
            for x, y in training:
                if not (found := sampler.last_layer_inputs(x)):
                    return
                yield *found, y

        return cls(seen(), sampler.scoring.has_classes)

    @property
    def is_fitted(self) -> bool:
        return bool(self._rows)

    def scores(self, sampler: Sampler, x: Inputs) -> Scores:
        if not (self.is_fitted and (found := sampler.last_layer_inputs(x))):
            return {}
        return self.distances.scores(found[0].cpu(), found[1].cpu() if self.has_classes else None)

    def __reduce__(self) -> Any:
        return FeatureBaselines, ()
