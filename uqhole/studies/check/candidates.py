"""Defines the methods that a check compares: their settings, and a rough cost in seconds of one core."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from uqhole.config.settings import Settings, flatten, merge
from uqhole.data.module import MASK_BATCH
from uqhole.errors import require
from uqhole.methods import langevin
from uqhole.methods.base.predictor import Predictor
from uqhole.posteriors.mend import usual_points
from uqhole.posteriors.readout import USUAL_POINTS
from uqhole.runs.configured import resolve
from uqhole.studies.check.summary import DataSummary
from uqhole.studies.sweep.plan import ONE_DEVICE, Planner

OPERATIONS_PER_SECOND = 20e9  # a slow core, so that the budget is seldom passed
SECONDS_PER_CELL = 0.6
SECONDS_PER_CHANNEL = 4e-8  # of a U-Net's training, for each number of an image
EPOCHS, FEWEST_STEPS, MOST_STEPS = 100, 300, 4000
MEMBERS, SAMPLES, ROUNDS = 10, 100, 100
ONE_SIZE = "as given"
TEXT_SHRINKING = 0.05  # for texts of length 1


@dataclass
class Candidate(ABC):
    """A method that a check tries. ``name`` is its variant, and ``called`` how a sentence names it.

    Its ``sizes`` lie along the ``axis``, and the last and largest is the one to ship.
    """

    name: str
    called: str
    data: DataSummary
    axis: str = field(init=False, default="width")
    needs_run: ClassVar[bool] = False
    """Whether its settings may hold any option of the Trainer, so that only a whole run will do."""
    is_storable: ClassVar[bool] = True
    is_expensive: ClassVar[bool] = False
    """Whether its grid waits until it is known that it could be chosen."""
    # Small networks and trees gain more from a worker on every core than from a share of a GPU.
    device: Settings = field(init=False, default_factory=lambda: {"trainer.accelerator": "cpu"})
    sizes: list[Any] = field(init=False, default_factory=lambda: [16, 64])

    @abstractmethod
    def settings(self, size: Any, examples: int) -> Settings: ...

    @abstractmethod
    def seconds(self, size: Any, examples: int) -> float: ...

    def cost(self, size: Any, examples: int) -> float:
        """Estimate the seconds for all targets. A method with no epochs is fitted once for each."""
        copies = self.data.targets if isinstance(self, OfOneSize | LangevinCandidate) else 1
        return copies * self.seconds(size, examples)

    def live_method(self) -> Predictor | None:
        """Return the method itself if no config can name it. It then runs in the caller's process."""
        return None

    @property
    def _weighting(self) -> Settings:
        return {"model.class_weight": "balanced"} if self.data.weighted else {}

    def _posterior_seconds(self, examples: int, inducing: int) -> float:
        points, rows = min(max(examples / 3, min(examples, 300)), inducing), examples + 6 * self.data.val_size
        operations = 20 * points**3 + rows * points * (3 * points + 4 * self.data.inputs)
        sampled = 5e-7 * SAMPLES * self.data.val_size * self.data.outputs
        return 0.4 * min(examples / 600, 1) + sampled + operations / OPERATIONS_PER_SECOND

    def _mend_seconds(self, examples: int) -> float:
        return self._posterior_seconds(examples, usual_points(self.data.outputs))

    def _network_seconds(self, width: int, steps: float, batch: int, samples: int, inputs: int) -> float:
        weights = width * (inputs + width + self.data.outputs)
        operations = weights * (5 * MEMBERS * steps * batch + 6 * samples * self.data.val_size)
        return SECONDS_PER_CELL + operations / OPERATIONS_PER_SECOND


class EnsembleCandidate(Candidate):
    """A deep ensemble, with enough steps for a small set and not too many for a large one."""

    def _batch(self) -> int:
        return int(self.data.settings.get("data.batch_size", 128 if self.data.train_size < 20_000 else 512))

    def _steps(self, examples: int) -> int:
        return min(max(EPOCHS * math.ceil(examples / self._batch()), FEWEST_STEPS), MOST_STEPS)

    def settings(self, size: int, examples: int) -> Settings:
        training = {"data.batch_size": self._batch(), "trainer.max_steps": self._steps(examples)}
        return {"model": "DeepEnsemble", "model.backbone.hidden": [size, size]} | training | self._weighting

    def seconds(self, size: int, examples: int) -> float:
        steps = self._steps(examples)
        batch = min(examples, self._batch())
        return 5e-3 * steps + self._network_seconds(size, steps, batch, MEMBERS, self.data.inputs)


@dataclass
class UNetCandidate(Candidate):
    """U-Nets for masks: a small ensemble, or one network under the mend."""

    model: str
    members: int

    def __post_init__(self) -> None:
        self.sizes, self.device = [4, 8], {}

    def _steps(self, examples: int) -> int:
        """Take more steps for more images, which a small set would only learn by heart."""
        return min(max(round(20 * math.sqrt(examples)), 100), MOST_STEPS)

    def settings(self, size: int, examples: int) -> Settings:
        return {
            "model": self.model,
            "model.members": self.members,
            "model.backbone": "UNet",
            "model.backbone.width": size,
            "model.optimizer.lr": 0.01,
            "model.scheduler": "CosineAnnealingLR",
            "model.scheduler.T_max": self._steps(examples),
            "model.scheduler_interval": "step",
            "trainer.max_steps": self._steps(examples),
        }

    def seconds(self, size: int, examples: int) -> float:
        image = self.data.inputs * (size + 4) * SECONDS_PER_CHANNEL
        steps = self._steps(examples) * (6e-3 + image * self.data.settings.get("data.batch_size", MASK_BATCH))
        return 2 * SECONDS_PER_CELL + self.members * (steps + 2 * image * self.data.val_size)


class LangevinCandidate(Candidate):
    is_expensive = True

    def _length(self, examples: int) -> float:
        """Choose the chains' length. Regression's steps shrink with √N, so a small set needs fewer."""
        return 1.0 if self.data.shares else round(min(max(math.sqrt(examples / 2000), 0.25), 1), 2)

    def settings(self, size: int, examples: int) -> Settings:
        options = {"model.backbone.hidden": [size, size], "model.length": self._length(examples)}
        return {"model": "LangevinEnsemble"} | options | self._weighting | (self.data.fixed or {})

    def seconds(self, size: int, examples: int) -> float:
        task = "classification" if self.data.shares else "regression"
        needed = 75 * math.sqrt(examples / self.data.outputs) if self.data.shares else 0
        steps = max(needed, langevin.FEWEST_STEPS[task]) * self._length(examples)
        batch = min(examples, langevin.BATCH[task])
        in_span = min(self.data.inputs, examples)
        return 3e-3 * steps + self._network_seconds(size, steps, batch, SAMPLES, in_span)


@dataclass
class ResidualCandidate(Candidate):
    """Another candidate's networks, as an ensemble under a residual Gaussian process."""

    base: Candidate
    needs_run = True

    def __post_init__(self) -> None:
        self.axis, self.sizes, self.device = self.base.axis, self.base.sizes, self.base.device

    def settings(self, size: Any, examples: int) -> Settings:
        networks = {k: v for k, v in self.base.settings(size, examples).items() if k != "model.samples"}
        return merge(networks, {"model": "ResidualGP"})

    def seconds(self, size: Any, examples: int) -> float:
        return self.base.seconds(size, examples) + self._mend_seconds(examples)


@dataclass
class OfOneSize(Candidate, ABC):
    def __post_init__(self) -> None:
        self.axis, self.sizes = "size", [ONE_SIZE]


class ProcessCandidate(OfOneSize):
    def settings(self, size: Any, examples: int) -> Settings:
        options = {"model": "GaussianProcess", "model.inducing": USUAL_POINTS}
        return options | self._weighting | (self.data.fixed or {})

    def seconds(self, size: Any, examples: int) -> float:
        return SECONDS_PER_CELL + self._posterior_seconds(examples, USUAL_POINTS)


@dataclass
class BoostingCandidate(OfOneSize):
    """scikit-learn's default gradient boosting, which is ``mended`` unless it is the yardstick."""

    mended: bool = True

    def settings(self, size: Any, examples: int) -> Settings:
        if self.mended:
            return self._wrapper | (self.data.fixed or {})
        kind = "Classifier" if self.data.shares else "Regressor"
        estimator = {"model.estimator": f"sklearn.ensemble.HistGradientBoosting{kind}"}
        return self._wrapper | estimator | (self.data.fixed or {})

    @property
    def _wrapper(self) -> Settings:
        if self.mended:
            return {"model": "MendedEstimator", "model.prepared": True} | self._weighting
        return {"model": "Estimator", "model.members": 1, "model.prepared": True}

    def _fitting_seconds(self, examples: int) -> float:
        inputs, trees = self.data.inputs, ROUNDS * (self.data.outputs if self.data.outputs > 2 else 1)
        return trees * (min(examples / 600, 1) * (2e-3 + 6e-5 * inputs) + 4e-9 * examples * inputs)

    def seconds(self, size: Any, examples: int) -> float:
        mending = self._mend_seconds(examples) if self.mended else 0
        return SECONDS_PER_CELL + self._fitting_seconds(examples) + mending


class LinearCandidate(BoostingCandidate):
    """Logistic or ridge regression, which suits the thousands of numbers that stand for text."""

    def settings(self, size: Any, examples: int) -> Settings:
        strength = TEXT_SHRINKING * self.data.text_scale**2
        name, options = "Ridge", {"alpha": 20 * strength}
        if self.data.shares:
            name, options = "LogisticRegression", {"C": 1 / strength, "max_iter": 300}
        estimator = {"class_path": f"sklearn.linear_model.{name}", "init_args": options}
        return self._wrapper | flatten({"model.estimator": estimator})

    def _fitting_seconds(self, examples: int) -> float:
        return 60 * examples * self.data.inputs * (self.data.outputs + 10) / OPERATIONS_PER_SECOND


@dataclass
class ConfiguredCandidate(Candidate):
    """The user's setup as it is, and at a quarter of its width where its network has one."""

    given: Settings
    needs_run = True

    def __post_init__(self) -> None:
        config = resolve([self.data.settings, self.given])
        self.resolved = resolved = flatten(config.plain())
        widths = [key for key in ("model.backbone.hidden", "model.backbone.width") if resolved.get(key)]
        self.widths: dict[str, Settings] = {}
        for option in widths[:1]:
            full = resolved[option]
            quarter = [max(w // 4, 1) for w in full] if isinstance(full, list) else max(full // 4, 1)
            self.widths = {str(width).strip("[]"): {option: width} for width in (quarter, full)}
        self.axis, self.sizes = ("width", list(self.widths)) if self.widths else ("size", [ONE_SIZE])
        self.device = {}
        settings = merge(self.data.settings, self.given, ONE_DEVICE)
        self._whole = 2.5 * Planner().cells(self.name, {}, settings, [0])[0].seconds

    def settings(self, size: Any, examples: int) -> Settings:
        return merge(self.given, self.widths.get(size, {}))

    def seconds(self, size: Any, examples: int) -> float:
        by_epochs = self.resolved["trainer.max_steps"] < 0
        return SECONDS_PER_CELL + self._whole * (examples / self.data.train_size if by_epochs else 1)


def candidates(
    data: DataSummary, model: Settings, supplied: list[Candidate] | None = None
) -> list[Candidate]:
    """List what to compare. First, and on trial, is a ``supplied`` one, a configured ``model``, or ours."""
    found: list[Candidate] = list(supplied or [EnsembleCandidate("ensemble", "a plain ensemble", data)])
    if data.has_masks:
        require(not supplied, "A check on masks trains its own networks. Give yours to uqhole.mend.")
        ensemble = UNetCandidate("ensemble", "an ensemble of three U-Nets", data, "DeepEnsemble", 3)
        found = [ensemble, UNetCandidate("mended U-Net", "one mended U-Net", data, "ResidualGP", 1)]
    residual = "with a residual Gaussian process"
    if model:
        found = [yours := ConfiguredCandidate("yours", "your model", data, model)]
        if "model.optimizer" in yours.resolved:
            found.append(ResidualCandidate("residual GP", f"your networks {residual}", data, yours))
    elif data.fixed is None and not (supplied or data.has_masks):
        found.append(ResidualCandidate("residual GP", f"an ensemble {residual}", data, found[0]))
    if data.fixed is not None:
        found.append(ProcessCandidate("GaussianProcess", "a Gaussian process", data))
        found.append(LangevinCandidate("Langevin", "a Langevin ensemble", data))
        if data.suits_trees:
            found.append(BoostingCandidate("mended boosting", "mended gradient boosting", data))
        if data.text:
            found.append(LinearCandidate("mended linear", f"mended {data.linear_model}", data))
    return found
