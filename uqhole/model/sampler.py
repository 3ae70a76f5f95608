"""What a model needs of a method: its samples, its likelihood and its calibration. This is plain PyTorch."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from uqhole.core.batch import Batch
from uqhole.core.description import DataDescription
from uqhole.core.grids import resized
from uqhole.core.inputs import Inputs, leaves, prepared
from uqhole.core.ranges import Extremes, Ranges
from uqhole.core.sampled import Sampled
from uqhole.core.seeds import CPU, seeded
from uqhole.likelihoods import LIKELIHOODS
from uqhole.likelihoods.base import TaskLikelihood
from uqhole.likelihoods.posthoc import PostHoc
from uqhole.metrics.novelty import Tail
from uqhole.model.capabilities import Capabilities
from uqhole.model.guard import Guard
from uqhole.storage.files import FORMAT
from uqhole.storage.migrations import METHOD

COMPARED_SIDE = 32


@dataclass
class Calibration:
    """Holds what held-out rows have set, beside the likelihood's noise level.

    Attributes:
        tails: How the held-out rows were spread on each measure that ``novelty`` joins.
        threshold: The novelty above which a served row is flagged.
        test_threshold: The same in a test, where each row has its own random draws and so another level.
        reference: The held-out rows' uncertainties as served, which ``monitor`` sets a batch against.
        left_out: Leave-one-out uncertainties of training rows, where the held-out rows are too few for that.
        left_out_unexplained: Those rows' ``unexplained`` shares, which no trained model's sureness lowers.
        posthoc: Any temperature, conformal limits and error limit.
        counts: How many of the held-out ``rows`` meet each condition of the training rows' ``Profile``.
    """

    tails: dict[str, Tail] | None = None
    threshold: float | None = None
    test_threshold: float | None = None
    reference: list[float] | None = None
    left_out: list[float] | None = None
    left_out_unexplained: list[float] | None = None
    posthoc: PostHoc | None = None
    counts: list[int] | None = None
    rows: int = 0


class Sampler(nn.Module, ABC):
    """Draws plausible outputs for inputs. Every method is one, and so is a mend."""

    capabilities: ClassVar[Capabilities] = Capabilities()
    noise: Any = "constant"
    is_random = True
    """Whether ``sample`` may draw random numbers."""
    takes_raw = False
    """Whether it does its own preprocessing, and wants ``WithRaw`` inputs from our DataModule."""

    description: DataDescription
    likelihood: Any
    seed: int
    network_parameters = 0

    def __init__(self) -> None:
        super().__init__()
        self.calibration, self.guard = Calibration(), Guard()
        self.extremes = Extremes()  # of a user's own batches; our DataModule keeps its own

    @abstractmethod
    def sample(self, x: Inputs) -> Tensor:
        """Draw plausible outputs for inputs [batch, *shape], as [samples, batch, outputs]."""

    def sampled(self, x: Inputs) -> Sampled:
        """Draw the samples, along with the prediction of any trained model that they surround."""
        return Sampled(self.sample(x))

    def summary(self, x: Inputs) -> Sampled | None:
        """Give what scores as the samples do, if there is a quicker way to that."""
        return None

    @property
    def scoring(self) -> TaskLikelihood:
        """The likelihood that scores what is ``sampled``. A plugin's own only reads its outputs."""
        return self._modules.get("_scoring") or self.likelihood  # type: ignore[return-value]

    def scores(self, x: Inputs) -> dict[str, Tensor]:
        """Give any further scores [batch] by name, each higher where an input is less to be relied on.

        They become columns, and are judged on OOD sets. The first is the method's own in a sweep's table.
        """
        return {}

    def baseline(self, x: Inputs) -> Tensor | None:
        """Return the outputs [batch, outputs] of the model with its noise off, if no sample is that."""
        return None

    def last_layer_inputs(self, x: Inputs) -> tuple[Tensor, Tensor] | None:
        """Return the inputs [batch, width] of a network's last layer, with that network's outputs."""
        return None

    def fit_held_out(self, held_out: Iterable[Batch]) -> None:
        """Choose what only validation rows can show. Each process is given its own share of them."""

    def diagnostics(self) -> dict[str, float]:
        """Return facts about the fit, for ``metrics.json``."""
        return {}

    def vectors(self, x: Inputs) -> Tensor:
        """Return the vectors [batch, width] between which rows' distances are measured."""
        if self.description.elements and isinstance(x, Tensor):  # whose images may be large
            x = resized(x, [min(side, COMPARED_SIDE) for side in x.shape[2:]])
        return torch.cat([part.flatten(1) for part in leaves(prepared(x))], 1)

    def gaps(self, x: Inputs) -> Tensor | None:
        """Return how far each prepared input lies from familiar values, as [batch, width], if it can tell."""
        return None

    def exported_parts(self) -> list[Any]:
        """List the methods, one a target, whose estimators are to be converted into an exported file."""
        return []

    def random_stream(self, batch_index: int) -> AbstractContextManager[None]:
        """Give a test's batch its own random numbers, so that testing repeats and leaves training's alone."""
        return seeded(self.seed, "sample", batch_index, getattr(self, "global_rank", 0), device=self.device)

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def device(self) -> Any:
        return CPU

    @property
    def dtype(self) -> Any:
        return torch.float32

    @property
    def outputs(self) -> int:
        """The last axis of a sample: the classes, the mean, or the mean and the noise."""
        noise = "per_input" if "_scoring" in self._modules else self.noise
        return LIKELIHOODS[self.description.kind].outputs(self.description, noise)

    @property
    def needs_validation(self) -> bool:
        """Whether validation rows change its scores, and not only its threshold."""
        return self.scoring.has_noise or type(self).fit_held_out is not Sampler.fit_held_out

    @abstractmethod
    def entry(self) -> dict[str, Any]:
        """Return the ``class_path`` and the ``init_args`` that make it again."""

    def checkpoint(self) -> dict[str, Any]:
        """Return all that makes it again, as tensors and plain values."""
        return {"state_dict": self.state_dict(), METHOD: self._record()}

    def _record(self) -> dict[str, Any]:
        ranges = self.extremes.ranges
        return self.entry() | {
            "format": FORMAT,
            "description": asdict(self.description),
            "seed": self.seed,
            "float64": self.dtype == torch.float64,
            "calibration": asdict(self.calibration),
            "guard": self.guard.state(),
            "likelihood": self.scoring.calibration,
            "ranges": ranges and asdict(ranges),
            "preparation": None,
        }

    def restore_calibration(self, record: dict[str, Any]) -> None:
        """Take from a checkpoint's record all that was learnt beside the ``state_dict``."""
        stored = record["calibration"]
        posthoc = stored["posthoc"] and PostHoc(**stored["posthoc"])
        self.calibration = Calibration(**stored | {"posthoc": posthoc})
        self.scoring.calibration = dict(record["likelihood"])
        self.extremes = Extremes(record["ranges"] and Ranges(**record["ranges"]))
        self.guard.restore(record)
