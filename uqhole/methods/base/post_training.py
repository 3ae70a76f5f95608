"""Methods that train an ordinary model, and then fit a posterior around it."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from uqhole.backbones.mlp import MLP
from uqhole.backbones.modes import evaluating
from uqhole.core.batch import Pairs, TrainingSet
from uqhole.core.inputs import Inputs, magnitudes, placed
from uqhole.methods.base.gradient import Method
from uqhole.methods.base.loaders import LoaderSet


class PosteriorMethod(Method):
    """Fits its posterior anew before each validation and checkpoint, and when training ends."""

    _fitted_at: int | None = None

    @abstractmethod
    def compute_posterior(self, training: Pairs) -> None:
        """Fit to the whole training set, and keep the result in buffers. The weights stay as they are."""

    def placed(self, training: Pairs) -> Iterator[tuple[Inputs, Tensor]]:
        """Yield the batches on the network's device, and in its precision."""
        for x, y in training:
            if isinstance(training, LoaderSet) and not (self.global_step or self.takes_ids):
                self.extremes.add(magnitudes(x))
            y = y.to(self.dtype) if y.is_floating_point() else y
            yield placed(x, self.device, self.dtype), y.to(self.device)  # type: ignore[arg-type]

    def fit_posterior(self, training: Pairs) -> None:
        """Call ``compute_posterior`` in evaluation mode and in the weights' precision."""
        in_full = torch.autocast(self.device.type, enabled=False)
        with torch.inference_mode(False), torch.no_grad(), in_full, evaluating(self):
            self.compute_posterior(training)
        self.outdate_calibration()

    def _refresh(self) -> bool:
        """Fit the posterior, if the weights have moved since it was last fitted."""
        stale = self._fitted_at not in (None, self.global_step)
        if stale:
            self._share_buffers()
            self.fit_posterior(self.training_set().in_order())
            self._fitted_at = self.global_step
        return stale

    def on_train_start(self) -> None:
        self._fitted_at = -1

    def on_validation_start(self) -> None:
        if self._fitted_at is not None:  # so that a loss that diverged is reported as such
            self._read_loss()
        self._refresh()
        super().on_validation_start()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self._refresh():
            checkpoint["state_dict"] = self.state_dict()
        super().on_save_checkpoint(checkpoint)

    def on_train_end(self) -> None:
        super().on_train_end()
        self._refresh()
        self._fitted_at = None

    def finish_training(self, training: TrainingSet) -> None:
        super().finish_training(training)
        self._fitted_at = -1
        self.fit_posterior(training.in_order())
        self._fitted_at = None

    def on_fit_end(self) -> None:
        if not self.global_step:  # with max_epochs=0, the weights are the user's own
            self.fit_posterior(self.training_set().in_order())

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self._fitted_at = None  # training may have been cut short


class PostTrainingMethod(PosteriorMethod):
    """Trains one network, and fits a posterior around it.

    Args:
        samples: The number of draws from it.
    """

    def __init__(self, samples: int = 30, **shared: Any):
        super().__init__(**shared)
        self.samples = samples

    def create(self) -> None:
        self.require_at_least(1, "samples")
        self.network = self.new_network()

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        return self.likelihood.nll(self.network(x)[None], y)

    def baseline(self, x: Tensor) -> Tensor:
        return self.network(x)

    def input_layer(self) -> nn.Module | None:
        return self.network.layers[0] if type(self.network) is MLP else None
