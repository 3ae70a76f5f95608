"""Mean-field variational inference (Blundell et al., 2015)."""

from contextlib import AbstractContextManager
from typing import Any, Literal

import torch
from torch import Tensor

from uqhole.backbones.pretrained import restoring
from uqhole.core.seeds import seeded
from uqhole.errors import require
from uqhole.methods.base.gradient import Method
from uqhole.model.capabilities import Capabilities
from uqhole.posteriors.variational import draw_once, kl_divergence, make_variational


class MeanFieldVI(Method):
    """Learns an independent Gaussian over each weight of the linear and convolutional layers.

    The loss is mean NLL + β · KL(posterior ‖ prior) / N for N training examples, or N pixels of masks. At β =
    1 that is the negative ELBO per example.

    Args:
        samples: The number of weight draws when predicting.
        prior_std: The standard deviation of the zero-mean Gaussian prior.
        prior_scale: ``fan_in`` divides ``prior_std`` by √fan_in in each layer.
        init_std: The posterior's standard deviation at the start.
        temperature: β. Below 1 it tempers the posterior.
        warmup_epochs: β rises linearly from 0 over this many epochs.
    """

    capabilities = Capabilities(weights="start")
    training_options = ("prior_std", "prior_scale", "init_std", "temperature", "warmup_epochs")

    def __init__(
        self,
        samples: int = 30,
        prior_std: float = 1.0,
        prior_scale: Literal["fixed", "fan_in"] = "fixed",
        init_std: float = 0.01,
        temperature: float = 1.0,
        warmup_epochs: int = 0,
        **shared: Any,
    ):
        super().__init__(**shared)
        self.samples = samples
        self.prior_std = prior_std
        self.prior_scale = prior_scale
        self.init_std = init_std
        self.temperature = temperature
        self.warmup_epochs = warmup_epochs

    def create(self) -> None:
        self.require_positive("samples", "prior_std", "init_std")
        self.require_at_least(0, "temperature", "warmup_epochs")
        self.network = self.new_network()
        require(
            make_variational(self.network, self.init_std, self.prior_std, self.prior_scale == "fan_in"),
            f"MeanFieldVI finds no linear or convolutional layer to train in {type(self.network).__name__}.",
        )

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle the network as its weights, since PyTorch pickles no parametrised module."""
        state = self.__getstate__()
        if not self.is_built:
            return object.__new__, (type(self),), state
        state["_modules"] = {name: module for name, module in self._modules.items() if name != "network"}
        return _with_network, (type(self), state, self.network.state_dict())

    def kl_weight(self, epoch: int) -> float:
        return self.temperature * (min(epoch / self.warmup_epochs, 1) if self.warmup_epochs else 1)

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        nll = self.likelihood.nll(draw_once(self.network, x)[None], y)
        return nll + self.kl_weight(self.current_epoch) / self.description.observations * kl_divergence(
            self.network
        )

    def sample(self, x: Tensor) -> Tensor:
        return torch.stack([draw_once(self.network, x) for _ in range(self.samples)])

    def baseline(self, x: Tensor) -> Tensor:
        return draw_once(self.network, x, at_mean=True)

    def random_stream(self, batch_index: int) -> AbstractContextManager[None]:
        # The same draws for every batch and process make each sample one function of the input.
        return seeded(self.seed, "sample", device=self.device)


def _with_network(kind: type[MeanFieldVI], state: dict[str, Any], weights: dict[str, Tensor]) -> MeanFieldVI:
    method = object.__new__(kind)
    method.__setstate__(state)
    with restoring():
        method.create()
    method.network.to(method.device, method.dtype).load_state_dict(weights)  # type: ignore[arg-type]
    return method.train(state["training"])
