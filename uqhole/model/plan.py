"""Sharing the validation set out between temperature scaling and conformal prediction."""

import math
from dataclasses import dataclass, fields

import torch
from torch import Tensor

from uqhole.config.resolved import Config
from uqhole.core.description import DataDescription
from uqhole.core.seeds import generator
from uqhole.errors import notify, require
from uqhole.likelihoods import LIKELIHOODS
from uqhole.likelihoods.posthoc import PostHoc, conformal_rank
from uqhole.model.decisions.deferral import ErrorLimit


@dataclass(frozen=True)
class PostHocPlan:
    """Holds the options that ask for a temperature, conformal limits or an error limit, and fits those."""

    temperature_scaling: bool = False
    conformal_coverage: float | None = None
    conformal_per_class: bool = False
    max_error: float | None = None
    error_tolerance: float | list[float | str] | str | None = None

    @classmethod
    def of(cls, config: Config) -> "PostHocPlan":
        return cls(**{option.name: getattr(config, option.name) for option in fields(cls)})

    @classmethod
    def behind(cls, fitted: PostHoc | None, coverage: float | None = None) -> "PostHocPlan":
        """Return the plan for the same temperature and conformal limits, at any other ``coverage``."""
        if not fitted:
            return cls(conformal_coverage=coverage)
        coverage = fitted.coverage if coverage is None else coverage
        require(
            coverage is not None or (fitted.limit is None and fitted.limits is None),
            "This model does not record the coverage of its limits. Give it: conformal_coverage=0.9.",
        )
        per_class = LIKELIHOODS[fitted.task].has_classes and bool(fitted.limits) and not fitted.is_pooled
        return cls(fitted.temperature is not None, coverage, per_class)

    def __bool__(self) -> bool:
        return self != PostHocPlan()

    def _for_temperature(self, size: int) -> int:
        return 0 if not self.temperature_scaling else size if self.conformal_coverage is None else size // 2

    def check(self, size: int, about: DataDescription, advice: str = "Raise data.val_size, or lower") -> None:
        """Refuse a validation set of this size, if it is too small."""
        require(
            self.max_error is not None or self.error_tolerance is None, "error_tolerance needs a max_error."
        )
        if self.max_error is not None:
            ErrorLimit.check(self.max_error, self.error_tolerance, about)
            require(size, f"max_error needs validation data. {advice} data.train_size.")
        coverage, first = self.conformal_coverage, self._for_temperature(size)
        require(
            not about.elements or (coverage is None and not self.temperature_scaling),
            f"temperature_scaling and conformal_coverage are not for {about.elements}. Leave them out, and "
            "see Model.limit_misses.",
        )
        require(
            not self.conformal_per_class or (coverage and LIKELIHOODS[about.kind].has_classes),
            "conformal_per_class needs one target with classes, and a conformal_coverage such as 0.9.",
        )
        require(
            coverage is None or 0 < coverage < 1,
            f"conformal_coverage is a share above 0 and below 1, such as 0.9, not {coverage}.",
        )
        require(
            first or not self.temperature_scaling,
            f"temperature_scaling needs validation data. {advice} data.train_size.",
        )
        require(
            coverage is None or conformal_rank(size - first, coverage) <= size - first,
            f"{size - first} validation examples are too few for a conformal_coverage of {coverage}. "
            f"{advice} the coverage.",
        )

    def fit(self, samples: Tensor, targets: Tensor, task: str, seed: int) -> PostHoc:
        """Fit each on its own random part: a temperature that had seen them would void the guarantee."""
        order = torch.randperm(len(targets), generator=generator(seed, "posthoc"))
        first, second = order.tensor_split([self._for_temperature(len(order))])
        fitted = PostHoc(task)
        if self.temperature_scaling:
            if LIKELIHOODS[task].sets_temperature(samples[:, first], targets[first]):
                fitted = fitted.with_temperature(samples[:, first], targets[first])
            else:  # the likeliest is 0, which is sure of everything
                fitted = PostHoc(task, temperature=1.0)
                notify("No validation example was wrong, so the temperature stays at 1. Hold out more rows.")
        if self.conformal_coverage is not None:
            usual = fitted.with_pooled_limits if LIKELIHOODS[task].has_classes else fitted.with_limit
            limited = fitted.with_limits if self.conformal_per_class else usual
            fitted = limited(samples[:, second], targets[second], self.conformal_coverage)
        if everywhere := (fitted.limits or []).count(math.inf):
            notify(
                f"For a conformal_coverage of {self.conformal_coverage} within each class, {everywhere} "
                "classes have too few validation examples. Those are in every set. Hold out more rows."
            )
        return fitted
