"""Several quantities, or several labels: independent targets, each with its own likelihood.

A target's own scores are named ``each_...``, as [examples, targets]. A row's uncertainties are their mean,
with quantities in units of their variance. ``export`` gives [samples, examples, 2 · targets]: the outputs,
and then each quantity's noise or, for a label, the 0 that its logit is measured from.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from uqhole.core.description import DataDescription
from uqhole.errors import require
from uqhole.likelihoods.base import ClassWeight, Likelihood, numpy_columns
from uqhole.likelihoods.categorical import Categorical
from uqhole.likelihoods.gaussian import Gaussian
from uqhole.metrics.promise import FLOOR
from uqhole.metrics.summaries import UNCERTAINTIES, is_close, summarise_uncertainty
from uqhole.metrics.uncertainty import Scores

EACH = "each_"
_WHOLE = ("prediction", "label", "covered", "conformal_size")  # which others read under these very names


def _stacked(each: Iterable[Scores]) -> Scores:
    parts = list(each)
    found = {
        name: torch.stack([part[name] for part in parts], 1)
        for name in parts[0]
        if name not in ("energy", "max_softmax")
    }
    return {name if name in _WHOLE else EACH + name: column for name, column in found.items()}


def _apart(scores: Scores) -> list[Scores]:
    own = {
        name.replace(EACH, ""): column for name, column in scores.items() if EACH in name or name in _WHOLE
    }
    return [
        {name: column[:, place] for name, column in own.items()}
        for place in range(scores["prediction"].shape[1])
    ]


class Several(nn.Module, Likelihood):
    single: ClassVar[type[Likelihood]]
    shown: ClassVar[dict[str, str]]
    """A target's columns, with the word that comes before its name."""
    reported: ClassVar[tuple[str, ...]]
    """The metrics that each target has under its name, beside their mean."""

    def __init__(self, names: list[str], parts: Sequence[Any]) -> None:
        super().__init__()
        self.names = names
        self.parts: Any = nn.ModuleList(parts) if isinstance(parts[0], nn.Module) else list(parts)

    @classmethod
    def of(cls, description: DataDescription, networks: int, noise: str) -> Self:
        assert description.targets
        require(noise == "constant", "model.noise: per_input is for one quantity. Leave it out.")
        parts = [
            cls.single.of(description.of_target(place), networks, noise)
            for place in range(description.outputs)
        ]
        return cls(description.targets, parts)

    @staticmethod
    @abstractmethod
    def widened(output: Tensor) -> Tensor:
        """One target's output [...], as the outputs [..., 1 or 2] that it would have alone."""

    @staticmethod
    @abstractmethod
    def narrowed(outputs: Tensor) -> Tensor:
        """The reverse."""

    @staticmethod
    @abstractmethod
    def exported(samples: Tensor) -> Sequence[Tensor]:
        """From ``export``, each target's own."""

    @staticmethod
    def typed(targets: Tensor) -> Tensor:
        """As a single target has them."""
        return targets

    @classmethod
    def _columns_of(cls, values: Tensor | None, count: int) -> Sequence[Any]:
        return [None] * count if values is None else cls.typed(values).unbind(-1)

    @property
    def calibration(self) -> dict[str, Any]:
        return {"parts": [part.calibration for part in self.parts]}

    @calibration.setter
    def calibration(self, found: dict[str, Any]) -> None:
        for place, part in enumerate(self.parts):
            part.calibration = dict(found["parts"][place]) if found else {}

    @staticmethod
    def check_class_weight(chosen: ClassWeight, description: DataDescription) -> None:
        require(chosen is None, "model.class_weight is for one target. Remove it.")

    def labels(self, targets: Tensor) -> Tensor:
        return torch.stack(
            [part.labels(own) for part, own in zip(self.parts, self.typed(targets).unbind(-1), strict=True)],
            -1,
        )

    def nll(self, outputs: Tensor, targets: Tensor) -> Tensor:
        each = zip(self.parts, outputs.unbind(-1), self.typed(targets).unbind(-1), strict=True)
        return torch.stack([part.nll(self.widened(output), own) for part, output, own in each]).sum(0)

    def guess_nll(self, targets: Tensor, description: DataDescription) -> float:
        return sum(
            p.guess_nll(targets[:, k], description.of_target(k)) for k, p in enumerate(self.parts)
        ) / len(self.parts)

    def scores(self, samples: Tensor, targets: Tensor | None) -> Scores:
        each = zip(self.parts, samples.unbind(-1), self._columns_of(targets, len(self.parts)), strict=True)
        stds = [part.scale[1] if part.scale else 1.0 for part in self.parts]
        return self._with_rows(
            _stacked(part.scores(self.widened(output), own) for part, output, own in each), stds
        )

    @staticmethod
    def _with_rows(scores: Scores, stds: list[float] | float = 1.0) -> Scores:
        units = scores["each_total"].new_tensor(stds)
        rows = {name: (scores[EACH + name] / units.square()).mean(1) for name in UNCERTAINTIES}
        if "label" in scores:
            errors = (
                scores["each_error"] / units
                if "each_error" in scores
                else 1 - scores["each_correct"].double()
            )
            rows |= {"nll": scores["each_nll"].mean(1), "error": errors.mean(1)}
        return scores | rows

    def calibrate(self, samples: Tensor | None, labels: Tensor | None = None) -> None:
        each = [None] * len(self.parts) if samples is None else self.exported(samples)
        for part, own, truth in zip(self.parts, each, self._columns_of(labels, len(self.parts)), strict=True):
            part.calibrate(own, truth)

    def summarise(self, scores: Scores) -> dict[str, Tensor]:  # type: ignore[override]
        each = [self.single.summarise(own) for own in _apart(scores)]
        found = {name: torch.stack([own[name] for own in each]).nanmean() for name in each[0]}
        found |= {"rmse": (1 - found["r2"]).sqrt()} if "r2" in found else {}  # in standard deviations
        found |= summarise_uncertainty(scores, is_close(scores["error"]))
        named = zip((name.replace("/", "_") for name in self.names), each, strict=True)
        return found | {f"{metric}_{name}": own[metric] for name, own in named for metric in self.reported}

    def columns(self, scores: Scores, classes: Sequence[Any] | None) -> dict[str, Any]:  # type: ignore[override]
        each = [self.single.columns(own, [0, 1]) for own in _apart(scores)]
        found = {
            f"{word}_{name}": own[column]
            for name, own in zip(self.names, each, strict=True)
            for column, word in self.shown.items()
            if column in own
        }
        covered = {"covered": scores["covered"].double().mean(1).numpy()} if "covered" in scores else {}
        return found | numpy_columns(scores, *UNCERTAINTIES, "error") | covered

    @classmethod
    def tempered(
        cls, samples: Tensor, temperature: float, labels: Tensor | None, prediction: Tensor | None
    ) -> Scores:
        parts = cls.exported(samples)
        each = zip(
            parts, cls._columns_of(labels, len(parts)), cls._columns_of(prediction, len(parts)), strict=True
        )
        return cls._with_rows(
            _stacked(cls.single.tempered(own, temperature, truth, said) for own, truth, said in each)
        )

    @classmethod
    def nonconformity(cls, scores: Scores) -> Tensor:
        return torch.stack([cls.single.nonconformity(own) for own in _apart(scores)], 1)

    @classmethod
    def conformal(cls, scores: Scores, limit: Tensor) -> Scores:
        return _stacked(
            cls.single.conformal(own, its) for own, its in zip(_apart(scores), limit, strict=True)
        )

    @classmethod
    def with_prediction(cls, scores: Scores, prediction: Tensor) -> Scores:
        each = zip(_apart(scores), cls.typed(prediction).unbind(1), strict=True)
        found = _stacked(cls.single.with_prediction(own, said) for own, said in each)
        return scores | {name: column for name, column in found.items() if name in scores}

    @staticmethod
    def _with_tolerances(scores: Scores, tolerance: Any) -> Iterable[tuple[Scores, Any]]:
        each = _apart(scores)
        return zip(each, tolerance if isinstance(tolerance, list) else [tolerance] * len(each), strict=True)

    @classmethod
    def risk(cls, scores: Scores, tolerance: Any) -> Tensor:
        """That any of a row's answers is wrong."""
        each = cls._with_tolerances(scores, tolerance)
        return 1 - torch.stack([1 - cls.single.risk(*own) for own in each]).prod(0)

    @classmethod
    def is_wrong(cls, scores: Scores, tolerance: Any) -> Tensor:
        return torch.stack(
            [cls.single.is_wrong(*own) for own in cls._with_tolerances(scores, tolerance)]
        ).any(0)


class Quantities(Several):
    task, single, prior, has_noise = "regression", Gaussian, Gaussian.prior, True
    shown: ClassVar = {name: name for name in ("prediction", "epistemic", "lower", "upper")}
    reported = ("r2", "rmse")

    @property
    def scale(self) -> Any:
        return tuple(map(list, zip(*(part.scale for part in self.parts), strict=True)))

    @scale.setter
    def scale(self, scale: Any) -> None:
        for part, own in zip(self.parts, zip(*scale, strict=True), strict=True):
            part.scale = own

    @staticmethod
    def describe(labels: Tensor, classes: int | None) -> tuple[int, Any]:
        return labels.shape[1], tuple(
            map(list, zip(*(Gaussian.describe(own, None)[1] for own in labels.T), strict=True))
        )

    @staticmethod
    def targets(labels: Tensor, description: DataDescription) -> Tensor:
        labels = labels if labels.is_floating_point() else labels.float()
        mean, std = map(labels.new_tensor, description.target_scale)
        return (labels - mean) / std

    @staticmethod
    def widened(output: Tensor) -> Tensor:
        return output[..., None]

    @staticmethod
    def narrowed(outputs: Tensor) -> Tensor:
        return outputs[..., 0]

    def set_noise(self, stds: Tensor) -> None:
        for part, std in zip(self.parts, stds, strict=True):
            part.set_noise(std)

    def export(self, samples: Tensor) -> Tensor:
        each = [
            part.export(output[..., None])
            for part, output in zip(self.parts, samples.unbind(-1), strict=True)
        ]
        return torch.stack(each, -1).flatten(-2)

    @staticmethod
    def exported(samples: Tensor) -> Sequence[Tensor]:
        return samples.unflatten(-1, (2, -1)).unbind(-1)

    centre = staticmethod(Gaussian.centre)

    @staticmethod
    def promise(samples: Tensor) -> tuple[Tensor, Tensor, float]:
        """With an axis for the targets, each of which keeps its own promise."""
        means, spreads, floors = zip(*map(Gaussian.promise, Quantities.exported(samples)), strict=True)
        return torch.stack(means, 1), torch.stack(spreads, 1), min(floors)


class Labels(Several):
    """Each output is the logit of a Bernoulli label."""

    task, single, prior = "classification", Categorical, Categorical.prior
    shown: ClassVar = {"prediction": "prediction", "p_1": "p", "conformal_set": "conformal_set"}
    reported = ("accuracy",)

    @staticmethod
    def describe(labels: Tensor, classes: int | None) -> tuple[int, None]:
        Labels.check_labels(labels, None)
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
    def typed(targets: Tensor) -> Tensor:
        return targets.long()

    @staticmethod
    def widened(output: Tensor) -> Tensor:
        return torch.stack([torch.zeros_like(output), output], -1)

    @staticmethod
    def narrowed(outputs: Tensor) -> Tensor:
        return outputs[..., 1] - outputs[..., 0]

    def export(self, samples: Tensor) -> Tensor:
        samples = samples.to(torch.promote_types(samples.dtype, torch.float32))
        return torch.cat([samples, torch.zeros_like(samples)], -1)

    @staticmethod
    def exported(samples: Tensor) -> Sequence[Tensor]:
        return samples.unflatten(-1, (2, -1)).flip(-2).unbind(-1)

    @staticmethod
    def centre(samples: Tensor) -> Tensor:
        return Labels.narrowed(Categorical.centre(Labels.widened(samples)))

    @staticmethod
    def promise(samples: Tensor) -> tuple[Tensor, Tensor, float]:
        """Both the move and the promise add up over the labels."""
        means, spreads, _ = zip(*map(Categorical.promise, Labels.exported(samples)), strict=True)
        return torch.cat(means, 1), torch.stack(spreads).sum(0), FLOOR
