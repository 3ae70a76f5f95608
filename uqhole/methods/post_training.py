"""Methods that train one ordinary network, and then fit a posterior around it."""

from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from uqhole.errors import require
from uqhole.methods.base import Method
from uqhole.nn.mlp import MLP

CHUNK = 512
"""Training examples that go through the network at a time while the posterior is fitted."""


class PostTrainingMethod(Method):
    """The posterior is fitted anew before each validation and when training ends.

    Args:
        samples: The number of draws from it.
    """

    def __init__(self, samples: int = 30, **shared: Any):
        super().__init__(**shared)
        self.samples = samples
        self._fitted_at: int | None = None

    @abstractmethod
    def fit_posterior(self, inputs: Tensor, targets: Tensor) -> None:
        """Fit to the whole training set, and keep the result in buffers. The weights stay as they are."""

    def create(self) -> None:
        require(self.samples > 0, f"model.samples must be at least 1, not {self.samples}.")
        self.network = self.new_network()

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        return self.likelihood.nll(self.network(x)[None], y)

    def input_layer(self) -> nn.Module | None:
        return self.network.layers[0] if self.built_in and type(self.network) is MLP else None

    def conclude(self, inputs: Tensor, targets: Tensor) -> None:
        """``fit_posterior`` in evaluation mode and the weights' precision, whatever is around it."""
        modes = {module: module.training for module in self.modules()}
        like = next(self.network.parameters())
        with torch.inference_mode(False), torch.no_grad(), torch.autocast(like.device.type, enabled=False):
            self.eval().fit_posterior(inputs.to(like), targets.to(like.device))
        for module, mode in modes.items():
            module.training = mode

    def _refresh(self) -> None:
        if self.trainer.state.fn == "fit" and self._fitted_at != self.global_step and self.global_step:
            batches: Any = self.trainer.train_dataloader
            self._share_buffers()
            self.conclude(batches.inputs, batches.targets)
            self._fitted_at = self.global_step

    def on_validation_start(self) -> None:
        super().on_validation_start()
        self._refresh()

    def on_train_end(self) -> None:
        self._refresh()
