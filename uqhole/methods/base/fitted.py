"""Methods that are fitted to the whole training set in one call."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any

import torch
from torch import Tensor, nn

from uqhole.core.batch import TrainingSet
from uqhole.core.description import CHUNK, DataDescription, Task, form_of
from uqhole.core.inputs import in_chunks, joined, magnitudes, placed
from uqhole.core.processes import sharing
from uqhole.core.ranges import Extremes
from uqhole.core.repeats import row_keys
from uqhole.core.seeds import seeded
from uqhole.errors import listed, notify, require
from uqhole.likelihoods.gaussian import Gaussian
from uqhole.methods.base.each_target import EachTarget
from uqhole.methods.base.gradient import Method
from uqhole.methods.base.loaders import Given, TensorSet, pair_of
from uqhole.methods.base.optimisers import Tally
from uqhole.methods.base.predictor import Predictor
from uqhole.model.capabilities import Capabilities
from uqhole.posteriors.buffers import load_any_shape
from uqhole.storage.migrations.posteriors import forget_old_sampling

MOST_BYTES = 4_000_000_000  # gathering the inputs and fitting to them takes a few times as much


def _callable_by_hand(fit: Callable[..., None]) -> Callable[..., Any]:
    """Wrap a subclass's ``fit``, so that a user's call builds the method first, and returns it."""

    @wraps(fit)
    def wrapper(self: "FittedMethod", x: Any, y: Any) -> Any:
        if self.training_data is not None:
            return fit(self, x, y)
        x, y = pair_of((torch.as_tensor(x), torch.as_tensor(y)))
        known = self.description if self.is_built else None
        is_alike = known and (known.size, tuple(known.shape)) == (len(x), x.shape[1:])
        if not is_alike or (self.scoring.has_classes and (y.is_floating_point() or y.max() >= self.outputs)):
            found = self._given.describe(form_of(x), y, len(x))
            # The samples are to be in the targets' units, so nothing is standardised.
            plain = ([0.0] * found.outputs, [1.0] * found.outputs) if found.targets else (0, 1)
            self.build(replace(found, target_scale=found.target_scale and plain), getattr(self, "seed", 0))
        classifies = self.description.task == "classification"
        y = self.scoring.targets(y, self.description) if classifies else y.to(self.dtype)
        self.fit_to(TensorSet(x, y, self.description))
        return self

    return wrapper


def _drop_stand_in(method: "FittedMethod", state: dict[str, Any], prefix: str, _: Any) -> None:
    del state[f"{prefix}stand_in"]


def _add_stand_in(method: "FittedMethod", state: dict[str, Any], prefix: str, *_: Any) -> None:
    state[f"{prefix}stand_in"] = method.stand_in


class FittedMethod(Method):
    """Learns in one call, with no gradient steps. Subclasses define ``fit`` and ``sample``.

    What ``fit`` learns goes into buffers, of any shape, or into ``get_extra_state``. A Trainer calls it once,
    and then stops after one batch, so that validation, logging and checkpoints happen as for any method.
    With several targets, a copy of the method is fitted to each.

    Args:
        shape: The shape of one input. By default read from the data.
        classes: The number of classes. By default read from the data.
        task: By default classification for whole-number targets, and regression for floats.
    """

    idle_options: Sequence[str] = ()
    """Those that a run's config sets, and that only gradient steps would read."""
    training_data: TrainingSet | None = None
    """While ``fit`` runs."""
    per_target: EachTarget
    loss: Any = None
    rounds = 1
    """A long fit is cut into this many epochs, by ``fit_until``, so that it can be saved and resumed."""

    capabilities = Capabilities(takes_steps=False, takes_trees=False, segments=False, weights="refused")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.capabilities = replace(
            cls.capabilities, takes_steps=False, takes_trees=False, segments=False, weights="refused"
        )
        if "fit" in vars(cls):
            cls.fit = _callable_by_hand(cls.fit)  # type: ignore[method-assign]

    def __init__(
        self, shape: Sequence[int] | None = None, classes: int | None = None, task: Task | None = None
    ) -> None:
        # It has none of the options that a Method's constructor keeps.
        Predictor.__init__(self, Given(None if shape is None else tuple(shape), classes, task))
        self._tally = Tally()
        # DDP, gradient scaling and the step count that checkpoints wait for all need a parameter to step on.
        self.stand_in = nn.Parameter(torch.zeros(()))
        self.register_state_dict_post_hook(_drop_stand_in)
        self.register_load_state_dict_pre_hook(_add_stand_in)
        self.register_load_state_dict_pre_hook(load_any_shape)

    @abstractmethod
    def fit(self, x: Tensor, y: Tensor) -> Any:
        """Learn from inputs [examples, *shape], and class indices or standardised quantities [examples].

        In regression, validation sets the noise level. Until then it is the training residuals', or what
        ``likelihood.set_noise`` made it.
        """

    def fit_until(self, share: float) -> None:
        """Carry on what ``fit`` began, up to this share of the work."""

    def create(self) -> None:
        """Check the options, and make any networks with ``new_network``."""

    def build(self, description: DataDescription, seed: int = 0) -> None:
        if hasattr(self, "per_target"):  # of an earlier build
            for name in (*self.per_target.delegated(), "per_target"):
                delattr(self, name)
        if description.targets:
            self.per_target = EachTarget(self, description, seed).to(self.stand_in)
            vars(self).update(self.per_target.delegated())
        super().build(description, seed)
        self.scoring.requires_grad_(False)

    def count_parameters(self) -> int:
        return super().count_parameters() - (not self.network_count)  # the stand-in is no part of the model

    def adapt(self) -> None:
        """Build it again if the data has changed, since it is fitted afresh."""
        if (new := self.trainer.strategy.broadcast(self.described(self._given))) != self.description:
            self.build(new, self.seed)

    def check_fit(self) -> None:
        """Refuse what it cannot be fitted with, before any data is gathered."""
        name, classes = type(self).__name__, type(self).__mro__
        self.check_backbone()
        require(
            not self.description.has_tokens or hasattr(self, "backbone"),
            f"{name} would take token ids for magnitudes. Use a method with a backbone.",
        )
        newest = next(c for c in classes if vars(c).keys() & {"fit", "loss"})
        require(
            "fit" in vars(newest),
            f"{name} overrides `loss`, which its `fit` never calls. Subclass DeepEnsemble instead.",
        )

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

    def fit_to(self, training: TrainingSet) -> None:
        """Fit it afresh. That needs no Trainer."""
        self.check_fit()
        self.require_fixed(training)
        self.outdate_calibration()
        self.extremes, self.scoring.calibration = Extremes(), {}
        self.weigh_classes(training.labels)
        forget_old_sampling(self)
        self.training_data = training
        try:
            with seeded(self.seed, "fit", device=self.device):
                if self.description.targets:
                    self.per_target.fit(training, self.scoring)
                else:
                    self.fit_batches(training)
        finally:
            self.training_data = None
        if not training.has_ranges:
            for x, y in training.in_order():
                self.extremes.add(magnitudes(x))
                self.guard.add(row_keys(x), y)

    def fit_batches(self, training: TrainingSet) -> None:
        """Gather the training set, and ``fit``. A method that streams replaces this."""
        size = 4 * self.description.size * math.prod(self.description.shape)
        require(
            size <= MOST_BYTES,
            f"{type(self).__name__} holds its training set in memory, which would take {size / 1e9:,.1f} GB, "
            f"and the limit is {MOST_BYTES / 1e9:.0f} GB. Lower data.train_size, or use GaussianProcess.",
        )
        x, y = joined(list(training.in_order()))
        x = placed(x, self.device, self.dtype)  # type: ignore[arg-type]
        y = (y.to(self.dtype) if y.is_floating_point() else y).to(self.device)
        gaussian = self.likelihood if isinstance(self.likelihood, Gaussian) and self.rounds == 1 else None
        if gaussian:
            gaussian.set_noise(torch.tensor(torch.nan))
        self.fit(x, y)
        if gaussian and gaussian.levels[0].isnan():
            with torch.no_grad():
                means = torch.cat(
                    [self.sampled(part).samples[..., 0].mean(0) for part in in_chunks(x, CHUNK)]
                )
            gaussian.set_noise((means - y).square().mean().sqrt())

    def _setup(self, stage: str) -> None:
        super()._setup(stage)
        idle = set(self.idle_options)
        if self.trainer.gradient_clip_val:
            idle.add("trainer.gradient_clip_val")
        if idle and stage == "fit":
            notify(
                f"{type(self).__name__} has no optimiser or epochs, so {listed(sorted(idle))} do not apply."
            )

    def configure_optimizers(self) -> Any:
        self.check_fit()
        return torch.optim.SGD([self.stand_in], lr=0)

    def _on_fit_start(self) -> None:
        self.fit_to(self.training_set())

    def training_step(self, batch: Any, batch_idx: int) -> None:
        if batch_idx:
            return
        trainer, batch = self.trainer, self.training_batch(batch)
        endless = trainer.num_training_batches == math.inf
        limits = (self.rounds, trainer.max_epochs or 0, trainer.max_steps, int(endless))
        share = (self.current_epoch + 1) / min(limit for limit in limits if limit > 0)
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            with sharing(trainer):
                self.fit_until(min(share, 1))
            with seeded(self.seed, "loss", device=self.device):
                shown = self.scoring.rows(self.sampled(batch.x), batch.y)["nll"].mean()
        optimiser: Any = self.optimizers()
        self.manual_backward(0 * self.stand_in)
        optimiser.step()
        loss = trainer.strategy.reduce(shown.float().to(self.device), reduce_op="mean")
        self.train_loss, trainer.callback_metrics["train/loss"] = float(loss), loss
        if share >= 1:
            trainer.should_stop = True
            # There is no other epoch to wait for.
            trainer.check_val_every_n_epoch = trainer.check_val_every_n_epoch and 1

    def _on_train_epoch_end(self) -> None:
        self.log_loss()
