"""Methods that are fitted to the whole training set in one call."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from uqhole.batch import CHUNK
from uqhole.config.plugins import options_of
from uqhole.description import DataDescription
from uqhole.errors import notify, require
from uqhole.methods.base import Method
from uqhole.methods.capabilities import Capabilities
from uqhole.methods.optimisers import Stepping
from uqhole.nn.likelihoods import Gaussian
from uqhole.seeds import seeded

MOST_BYTES = 4_000_000_000  # gathering the inputs and fitting to them takes a few times as much


class FittedMethod(Method):
    """A method with no gradient steps. Subclasses define ``fit`` and ``sample``, and may define ``create``.

    What ``fit`` learns goes into buffers, of any shape, or into ``get_extra_state``. A Trainer calls it once,
    and then stops after one batch, so that validation, logging and checkpoints happen as for any method.

    Args:
        shape: The shape of one input. By default read from the data.
        classes: The number of classes. By default read from the data.
        task: By default classification for whole-number targets, and regression for floats.
    """

    leaning: Tensor

    capabilities = Capabilities(takes_steps=False, weights="refused")

    def __init__(
        self,
        shape: Sequence[int] | None = None,
        classes: int | None = None,
        task: Literal["classification", "regression"] | None = None,
    ) -> None:
        super().__init__(shape=shape, classes=classes, task=task)
        lacked = {"class_weight"} - set(options_of(type(self)))
        for unused in ("backbone", "optimizer", "scheduler", "scheduler_interval", "noise", *lacked):
            self.hparams.pop(unused)
            self._hparams_initial.pop(unused)
        # DDP, gradient scaling and the step count that checkpoints wait for all need a parameter to step on.
        self.stand_in = nn.Parameter(torch.zeros(()))
        self.register_load_state_dict_pre_hook(_make_room)

    @abstractmethod
    def fit(self, x: Tensor, y: Tensor) -> None:
        """Learn from inputs [examples, *shape], and class indices or standardised quantities [examples].

        In regression the noise level is then the training residuals', unless ``likelihood.set_noise`` set it.
        """

    def create(self) -> None:
        """Check the options."""

    def lean(self, y: Tensor) -> None:
        """Keep the logarithms of the class weights, as ``leaning``.

        A sampler adds them to its logits. That gives the odds that a weighted loss aims at, and leaves the
        posterior true: weights inside the likelihood would count rare examples as more evidence.
        """
        self.register_buffer("leaning", self.weights_of_classes(y).log().to(self.stand_in))

    def build(self, description: DataDescription, seed: int = 0) -> None:
        super().build(description, seed)
        self.network_parameters -= not self.network_count  # the stand-in is no part of the model
        if isinstance(self.likelihood, Gaussian):
            self.likelihood.requires_grad_(False)

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        """The NLL of the mean prediction. It is only shown."""
        with torch.no_grad():
            nll = self.likelihood.scores(self.sample(x), y)["nll"].mean()
        return nll.to(self.stand_in)[None] + 0 * self.stand_in

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.stepping = Stepping()  # its one batch must make a step

    def configure_optimizers(self) -> Any:
        self._being_vetted = False
        self.require_logits()
        size = 4 * self.description.size * math.prod(self.description.shape)
        require(
            size <= MOST_BYTES,
            f"{type(self).__name__} holds its training set in memory, which would take {size / 1e9:,.1f} GB, "
            f"and the limit is {MOST_BYTES / 1e9:.0f} GB. "
            "Lower data.train_size, or use DeepEnsemble or ResidualGP.",
        )
        return torch.optim.SGD([self.stand_in], lr=0)

    @property
    def rounds(self) -> int:
        """A long fit is cut into this many epochs, by ``fit_until``, so that it can be saved and resumed."""
        return 1

    def fit_until(self, share: float) -> None:
        """Carry on what ``fit`` began, up to this share of the work."""

    def on_fit_start(self) -> None:
        x, y = (torch.cat(parts) for parts in zip(*self.training_set().in_order(), strict=True))
        if self.training_set().is_weighted:
            notify(f"{type(self).__name__} counts each training example once, whatever its sampler's weight.")
        x, y = x.to(self.device).to(self.dtype), y.to(self.device)
        y = y.to(self.dtype) if y.is_floating_point() else y
        gaussian = self.likelihood if isinstance(self.likelihood, Gaussian) and self.rounds == 1 else None
        if gaussian:
            gaussian.set_noise(torch.tensor(torch.nan))
        with seeded(self.seed, "fit", device=self.device):
            self.fit(x, y)
            if gaussian and gaussian.levels[0].isnan():
                with torch.no_grad():
                    means = torch.cat([self.sample(part)[..., 0].mean(0) for part in x.split(CHUNK)])
                gaussian.set_noise((means - y).square().mean().sqrt())

    def training_step(self, batch: Any, batch_idx: int) -> None:
        if batch_idx:
            return
        trainer = self.trainer
        endless = trainer.num_training_batches == math.inf
        limits = (self.rounds, trainer.max_epochs or 0, trainer.max_steps, int(endless))
        share = (self.current_epoch + 1) / min(limit for limit in limits if limit > 0)
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            self.fit_until(min(share, 1))
        super().training_step(batch, batch_idx)
        if share >= 1:
            trainer.should_stop = True
            # There is no other epoch to wait for.
            trainer.check_val_every_n_epoch = trainer.check_val_every_n_epoch and 1


def _make_room(method: FittedMethod, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Buffers that ``fit`` makes, or whose shape it decides, come as the checkpoint has them."""
    parameters = dict(method.named_parameters())
    for key, values in state.items():
        name = key.removeprefix(prefix)
        if key.startswith(prefix) and "." not in name and name not in (*parameters, "_extra_state"):
            method.register_buffer(name, torch.empty_like(values, device=method.device))
