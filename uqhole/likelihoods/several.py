"""Several quantities, or several labels: each target is a named element."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from uqhole.core.description import DataDescription
from uqhole.errors import require
from uqhole.likelihoods.base import numpy_columns
from uqhole.likelihoods.categorical import Categorical
from uqhole.likelihoods.elements import Elements, masked_mean, of_elements
from uqhole.likelihoods.gaussian import Gaussian, noise_calibration
from uqhole.metrics.summaries import UNCERTAINTIES, is_close, summarise_uncertainty
from uqhole.metrics.uncertainty import Scores


class SeveralTargets(Elements):
    """Reports each target under its name, beside their mean."""

    names: list[str]
    shown: ClassVar[dict[str, str]]
    """A target's columns, with the word that comes before its name."""
    reported: ClassVar[tuple[str, ...]]
    """The metrics that each target has under its name."""

    @classmethod
    def of(cls, description: DataDescription, networks: int, noise: str) -> Self:
        require(noise == "constant", "model.noise: per_input is for one quantity. Leave it out.")
        likelihood = super().of(description, networks, noise)
        likelihood.names = list(description.targets or ())
        return likelihood

    @staticmethod
    @abstractmethod
    def join(each: Sequence[Tensor]) -> Tensor:
        """Join the outputs that each target would have alone, as [..., targets]. That undoes ``split``."""

    def summarise(self, scores: Scores) -> dict[str, Tensor]:  # type: ignore[override]
        elements, mask = of_elements(scores), scores["label_mask"]
        each = {
            name.replace("/", "_"): self.element.summarise({k: v[rows, index] for k, v in elements.items()})
            for index, (name, rows) in enumerate(zip(self.names, mask.T, strict=True))
            if rows.any()
        }
        summaries = list(each.values())
        means = {key: torch.stack([summary[key] for summary in summaries]).nanmean() for key in summaries[0]}
        if "r2" in means:
            means["rmse"] = (1 - means["r2"]).sqrt()  # in standard deviations
        labelled = {name: scores[name][mask.any(1)] for name in (*UNCERTAINTIES, "error")}
        means |= summarise_uncertainty(labelled, is_close(labelled["error"]))
        return means | {f"{metric}_{name}": each[name][metric] for name in each for metric in self.reported}

    def columns(self, scores: Scores, classes: Sequence[Any] | None) -> dict[str, Any]:  # type: ignore[override]
        elements = of_elements(scores)
        columns: dict[str, Any] = {}
        for index, name in enumerate(self.names):
            alone = self.element.columns({key: v[:, index] for key, v in elements.items()}, [0, 1])
            columns |= {f"{word}_{name}": alone[key] for key, word in self.shown.items() if key in alone}
        columns |= numpy_columns(scores, *UNCERTAINTIES, "error")
        if "covered" in scores:
            columns["covered"] = masked_mean(scores["covered"].double(), scores["label_mask"]).numpy()
        return columns


class SeveralQuantities(SeveralTargets, Gaussian):
    """Gives each quantity its scale and its noise level."""

    element, no_label = Gaussian, math.nan
    shown: ClassVar = {name: name for name in ("prediction", "epistemic", "lower", "upper")}
    reported = ("r2", "rmse")

    @staticmethod
    def split(outputs: Tensor) -> Tensor:
        return outputs[..., None]

    @staticmethod
    def join(each: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(each), -1)

    def _held_out_calibration(self, exported: Tensor, labels: Tensor) -> dict[str, Any]:
        bounds = np.broadcast_to(self.nonnegative, len(self.names)).tolist()
        targets = zip(self.unpack(exported).unbind(-2), labels.T, self.scale[1], bounds, strict=True)
        each = [noise_calibration(*target, per_input=False) for target in targets]
        return {name: [calibration[name] for calibration in each] for name in each[0]}

    @staticmethod
    def promise(exported: Tensor) -> tuple[Tensor, Tensor, float]:
        """Keep an axis for the targets, each of which makes its promise in its units."""
        return Gaussian.promise(SeveralQuantities.unpack(exported))


class SeveralLabels(SeveralTargets, Categorical):
    """Takes each output for the logit of a yes-or-no label, beside a logit of 0 for no."""

    element, no_label = Categorical, -1
    shown: ClassVar = {"prediction": "prediction", "p_1": "p", "conformal_set": "conformal_set"}
    reported = ("accuracy",)

    @staticmethod
    def describe(labels: Tensor, classes: int | None) -> tuple[int, None]:
        SeveralLabels.check_labels(labels, None)
        return labels.shape[1], None

    @staticmethod
    def check_labels(labels: Tensor, description: Any) -> None:
        require(
            ((labels == 0) | (labels == 1)).all(),
            "Several labels must each be 0 or 1. For quantities, give task='regression'.",
        )

    @staticmethod
    def targets(labels: Tensor, description: DataDescription) -> Tensor:
        return labels.long()

    @staticmethod
    def split(outputs: Tensor) -> Tensor:
        return torch.stack([torch.zeros_like(outputs), outputs], -1)

    @staticmethod
    def join(each: Sequence[Tensor]) -> Tensor:
        return torch.stack([logits[..., 1] - logits[..., 0] for logits in each], -1)

    def element_nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return super().element_nll(outputs, targets.long())

    def export(self, samples: Tensor, noise: Tensor | None = None) -> Tensor:
        """Give the labels' logits first, and then the zeros."""
        return self.distributions(samples).flip(-1).mT.flatten(-2)

    @staticmethod
    def unpack(exported: Tensor) -> Tensor:
        return Elements.unpack(exported).flip(-1)

    @staticmethod
    def promise(exported: Tensor) -> tuple[Tensor, Tensor, float]:
        """Add up both the move and the promise over the labels."""
        log_means, informations, floor = Categorical.promise(SeveralLabels.unpack(exported))
        return log_means.flatten(1), informations.sum(1), floor
