"""Methods that are fitted to the whole training set in one call."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from uqhole.batch import CHUNK, TrainingSet
from uqhole.config.plugins import options_of
from uqhole.description import DataDescription
from uqhole.errors import listed, notify, require
from uqhole.methods.base import Method
from uqhole.methods.capabilities import Capabilities
from uqhole.methods.loaders import LoaderSet
from uqhole.methods.optimisers import Stepping
from uqhole.nn.buffers import load_any_shape
from uqhole.nn.likelihoods import Gaussian
from uqhole.ranges import Extremes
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

    idle_options: Sequence[str] = ()
    """Those that a run's config sets, and that only gradient steps would read."""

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
        self.register_load_state_dict_pre_hook(load_any_shape)

    @abstractmethod
    def fit(self, x: Tensor, y: Tensor) -> None:
        """Learn from inputs [examples, *shape], and class indices or standardised quantities [examples].

        In regression, validation sets the noise level. Until then it is the training residuals', or what
        ``likelihood.set_noise`` made it.
        """

    def create(self) -> None:
        """Check the options."""

    def with_stored_weights(self, logits: Tensor) -> Tensor:
        """A model of format 1 holds its class weights in its samples, where its conformal limits were set."""
        return logits + self.get_buffer("leaning") if "leaning" in self._buffers else logits

    def adapt(self) -> None:
        """It is fitted afresh."""
        if (new := self.trainer.strategy.broadcast(self.described(self._given))) != self.description:
            self.build(new, self.seed)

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
        if stage == "fit":
            idle = {*self.idle_options, *["trainer.gradient_clip_val"] * bool(self.trainer.gradient_clip_val)}
            if idle:
                notify(
                    f"{type(self).__name__} has no optimiser or epochs, so {listed(sorted(idle))} do not "
                    "apply."
                )
        self.stepping = Stepping()  # its one batch must make a step

    def configure_optimizers(self) -> Any:
        self._being_vetted = False
        self.check_backbone()
        defines = [
            next(n for n, c in enumerate(type(self).__mro__) if name in vars(c)) for name in ("fit", "loss")
        ]
        require(
            defines[0] <= defines[1],
            f"{type(self).__name__} overrides `loss`, which its `fit` never calls. Subclass DeepEnsemble "
            "instead.",
        )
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

    def require_fixed(self, training: TrainingSet) -> None:
        name = type(self).__name__
        require(
            not training.is_random,
            f"{name} is fitted to one fixed training set, so it cannot take data.augment or random "
            "transforms. Remove them, or use ResidualGP. To draw a Dataset's transforms once, set "
            "data.stream to false.",
        )
        require(
            not training.is_weighted,
            f"{name} counts each training example once, so it cannot take a sampler that weights them. "
            "Remove the sampler; for a rare class, set model.class_weight.",
        )

    def on_fit_start(self) -> None:
        training = self.training_set()
        self.require_fixed(training)
        super().on_fit_start()
        x, y = (torch.cat(parts) for parts in zip(*training.in_order(), strict=True))
        self.extremes = Extremes()
        self._buffers.pop("leaning", None)
        if isinstance(training, LoaderSet):
            self.extremes.add(x)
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
