"""A method that is fitted in one call takes several targets as one copy of itself for each."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from uqhole.adapters.chunks import Observed
from uqhole.core.batch import Batch, BatchPlan, Pairs, TrainingSet
from uqhole.core.description import DataDescription
from uqhole.core.inputs import Inputs
from uqhole.core.sampled import Sampled
from uqhole.likelihoods import LIKELIHOODS
from uqhole.posteriors.views import OneTarget


@dataclass
class OneTargetSet(TrainingSet):
    """Gives a training set with one of its several targets."""

    whole: TrainingSet
    index: int

    def __post_init__(self) -> None:
        self.has_ranges, self.table = True, self.whole.table  # the whole method keeps any ranges

    def describe(self) -> DataDescription:
        return self.whole.describe().of_target(self.index)

    def follow(self, plan: BatchPlan) -> None:
        self.whole.follow(plan)

    def in_order(self) -> Pairs:
        return OneTarget(self.whole.in_order(), self.index)

    def given_labels(self) -> np.ndarray:
        return self.whole.given_labels()[:, self.index]


class EachTarget(nn.ModuleList):
    """Holds a method's copies, and answers for them all."""

    def __init__(self, method: Any, description: DataDescription, seed: int) -> None:
        self.copies = [type(method)(**method.given_arguments) for _ in range(description.outputs)]
        for index, copy in enumerate(self.copies):
            copy.build(description.of_target(index), seed)
        super().__init__(self.copies)
        self.requires_grad_(False)
        self.kind: Any = LIKELIHOODS[description.kind]

    def delegated(self) -> dict[str, Any]:
        """Return what the method uses instead of its class's code, which is written for one target."""
        idle = ("create", "fit_until", "baseline", "gaps", "get_extra_state", "set_extra_state")
        joint = ("sample", "sampled", "fit_held_out", "count_parameters")
        plain = {"diagnostics": dict, "rounds": 1}
        return dict.fromkeys(idle, _nothing) | {name: getattr(self, name) for name in joint} | plain

    def fit(self, training: TrainingSet, likelihood: Any) -> None:
        """Fit each copy, and give the whole method's likelihood the noise levels that they find."""
        for index, copy in enumerate(self.copies):
            copy.fit_to(OneTargetSet(training, index))
        if likelihood.has_noise:
            each = [copy.scoring for copy in self.copies]
            stds = [part.moments(part.levels[0].new_zeros(len(part.levels), 1, 1))[1] for part in each]
            likelihood.set_noise(torch.stack(stds).square().flatten(1).mean(1).sqrt())
            likelihood.is_given = each[0].is_given

    def fit_held_out(self, held_out: Iterable[Batch]) -> None:
        batches = list(held_out)
        for index, copy in enumerate(self.copies):
            copy.fit_held_out([batch._replace(y=batch.y[:, index]) for batch in batches])

    def count_parameters(self) -> int:
        return self.copies[0].network_parameters

    def sample(self, x: Inputs) -> Tensor:
        return self.sampled(x).samples

    def sampled(self, x: Inputs) -> Sampled:
        is_observed = isinstance(x, Observed)  # as an exported graph gives it
        each = [copy.sampled(x.of_target(k) if is_observed else x) for k, copy in enumerate(self.copies)]
        return Sampled.of_targets(each, self.kind.join)


def _nothing(*_: Any) -> None:
    return None
