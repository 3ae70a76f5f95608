"""Methods that take gradient steps."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Literal

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LRSchedulerCallable, OptimizerCallable
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader

from uqhole.backbones.backbone import Backbone
from uqhole.backbones.mlp import MLP
from uqhole.backbones.modes import evaluating, single_example
from uqhole.core.batch import Batch, BatchPlan, Pairs, TrainingSet
from uqhole.core.description import Task
from uqhole.core.inputs import Inputs, magnitudes
from uqhole.core.processes import sharing
from uqhole.core.repeats import row_keys
from uqhole.core.seeds import reseed, seeded
from uqhole.errors import require
from uqhole.likelihoods.base import ClassWeight
from uqhole.methods.base import loaders
from uqhole.methods.base.optimisers import (
    Stepping,
    Tally,
    advance,
    build_optimiser,
    build_scheduler,
    finds_rate,
    fuse,
    watches_loss,
)
from uqhole.methods.base.predictor import Predictor
from uqhole.posteriors.buffers import load_any_shape

LOGGED_EPOCHS = 100


class Method(Predictor):
    """Learns by gradient steps. Subclasses define ``create``, ``loss`` and ``sample``.

    Args:
        backbone: The network, by default MLP. Its constructor gets ``shape`` and ``outputs`` from the data.
        optimizer: The optimiser, by default Adam.
        scheduler: The learning-rate schedule, if any.
        scheduler_interval: Whether the schedule advances each epoch or each step.
        noise: In regression, whether a network learns one noise level or one for each input.
        shape: The shape of one input. By default read from the data.
        classes: The number of classes. By default read from the data, which takes a pass through a loader.
        task: By default classification for whole-number targets, and regression for floats.
        class_weight: How much each class counts in the prediction: ``balanced``, or a number a class.
            The probabilities stay those of the data.
    """

    _learning_rate: float | None = None
    _fitted_at: int | None = None  # the step of the latest `after_fit`, while it trains
    _rate_is_tuned = False
    _notes_rows = True  # for the guard, until a fit's first epoch ends
    stepping = Stepping()

    def __init__(
        self,
        backbone: Backbone | None = None,
        optimizer: OptimizerCallable | None = None,
        scheduler: LRSchedulerCallable | None = None,
        scheduler_interval: Literal["epoch", "step"] = "epoch",
        noise: Literal["constant", "per_input"] = "constant",
        shape: Sequence[int] | None = None,
        classes: int | None = None,
        task: Task | None = None,
        class_weight: ClassWeight = None,
    ) -> None:
        super().__init__(loaders.Given(None if shape is None else tuple(shape), classes, task))
        self.backbone: Backbone = backbone or MLP
        self.optimizer: OptimizerCallable = optimizer or torch.optim.Adam
        self.scheduler = scheduler
        self.scheduler_interval = scheduler_interval
        self.noise = noise
        self.class_weight = class_weight
        if type(self).after_fit is not Method.after_fit:
            self.register_load_state_dict_pre_hook(load_any_shape)
        self._tally = Tally()

    @abstractmethod
    def create(self) -> None:
        """Check the options, and make the networks with ``new_network``."""

    @abstractmethod
    def loss(self, x: Inputs, y: Tensor) -> Tensor:
        """Return the mean loss of each network that trains, as [networks]. Their sum is minimised.

        ``y`` has class probabilities [batch, classes] if a user's loader gives those.
        """

    def after_fit(self, training_set: Pairs) -> None:
        """Learn what finished weights do not hold, in one pass over batches (x, y), and keep it in buffers.

        It is called when training ends, in evaluation mode and with no gradient. So that those see a whole
        model, it is also called before any validation or checkpoint on the way.
        """

    def fit_posterior(self, training: Pairs) -> None:
        """Call any ``after_fit``, in the weights' precision."""
        if type(self).after_fit is Method.after_fit:
            return
        in_full = torch.autocast(self.device.type, enabled=False)
        own_draws = seeded(self.seed, "after fit", device=self.device)
        with torch.inference_mode(False), torch.no_grad(), in_full, evaluating(self), own_draws:
            self.after_fit(loaders.Placed(training, self))
        self.outdate_calibration()

    def _refresh(self) -> bool:
        """Call any ``after_fit``, if the weights have moved since it was last called."""
        stale = (
            self._fitted_at not in (None, self.global_step) and type(self).after_fit is not Method.after_fit
        )
        if stale:
            self._share_buffers()
            self.fit_posterior(self.training_set().in_order())
            self._fitted_at = self.global_step
        return stale

    def batch_loss(self, batch: Batch) -> Tensor:
        return self.loss(batch.x, batch.y)

    def adapt(self) -> None:
        """Let its weights train on, as Lightning has it, but for as many examples as there are now."""
        if isinstance(self.trainer.fit_loop._data_source.instance, Iterator):
            return  # counting its examples would use them up
        old = self.description
        given = loaders.Given(classes=old.outputs if self.scoring.has_classes else None, task=old.task)
        new = self.trainer.strategy.broadcast(self.described(given))
        require(
            new.is_like(old),
            f"This {type(self).__name__} is trained for other inputs or targets than these. Make a new one.",
        )
        self.description = replace(old, size=new.size)
        # A user's own targets are standardised as they were for the weights. Ours come standardised.
        if new.target_scale != old.target_scale and not isinstance(self.training_set(), loaders.LoaderSet):
            self.description, self.scoring.scale = new, new.target_scale

    @property
    def learning_rate(self) -> float:
        """Return the optimiser's learning rate, which ``Tuner.lr_find`` sets."""
        if self._learning_rate is not None:
            return self._learning_rate
        return build_optimiser(self.optimizer, [nn.Parameter(torch.zeros(2, 2))]).defaults["lr"]

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        # A subclass's constructor may keep an option of its own under this name.
        self._learning_rate, self._rate_is_tuned = rate, self._trainer is not None

    def batch_plan(self) -> BatchPlan:
        return BatchPlan(self.seed, self.stepping.accumulate)

    def input_layer(self) -> nn.Module | None:
        """Return the linear layer through which alone its networks see the inputs, if there is one."""
        return None

    def clip_norm(self, limit: float) -> None:
        nn.utils.clip_grad_norm_(self.parameters(), limit)

    @Predictor.trainer.setter
    def trainer(self, trainer: Trainer | None) -> None:
        Predictor.trainer.fset(self, trainer)
        if trainer and trainer.state.fn == "fit":
            self.stepping = Stepping.of(trainer)

    def _setup(self, stage: str) -> None:
        self._tally, self._fitted_at = Tally(), None  # training may have been cut short
        super()._setup(stage)

    def _on_train_start(self) -> None:
        self._fitted_at = -1

    def _on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self._refresh():
            checkpoint["state_dict"] = self.state_dict()
        super()._on_save_checkpoint(checkpoint)

    def _on_fit_end(self) -> None:
        # With max_epochs=0, the weights are the user's own.
        if not self.global_step and type(self).after_fit is not Method.after_fit:
            self.fit_posterior(self.training_set().in_order())

    def _on_fit_start(self) -> None:
        self.outdate_calibration()
        self.weigh_classes(lambda: self.training_set().labels())

    def finish_training(self, training: TrainingSet) -> None:
        """Do all that a fit does beside its steps, for weights that took those steps elsewhere."""
        self.outdate_calibration()
        self.weigh_classes(training.labels)
        self._fitted_at = -1
        self.fit_posterior(training.in_order())
        self._fitted_at = None

    def configure_optimizers(self) -> Any:
        self.check_backbone()
        optimiser = build_optimiser(self.optimizer, self.parameters())
        for group in optimiser.param_groups if self._rate_is_tuned else ():
            group["lr"] = self._learning_rate
        fuse(optimiser)
        return [optimiser], [
            build_scheduler(self.scheduler, optimiser, self.network_count)
        ] if self.scheduler else []

    def _on_train_epoch_start(self) -> None:
        # Randomness that depends on the epoch alone needs no saving for a run to resume.
        reseed(self.seed, "epoch", self.current_epoch, self.global_rank, device=self.device)
        loader, tally = self.trainer.train_dataloader, self._tally
        if isinstance(loader, TrainingSet):
            loader.follow(self.batch_plan())
        elif tally.loader != id(loader):
            loaders.check_plan(self.batch_plan())
            if isinstance(loader, DataLoader) and loader.generator is None:
                # A DataLoader draws a seed as its epoch begins, and Lightning has begun the first already.
                torch.empty((), dtype=torch.int64).random_()
        tally.begin_epoch(loader, self.device)

    def _step_batch(self, batch: Any) -> Batch:
        if isinstance(batch, Batch):
            return batch
        labels, batch = loaders.pair_of(batch)[1], self.training_batch(batch)
        if self.scoring.has_classes and labels.dim() > 1:  # the loss takes probabilities as they are
            batch = batch._replace(y=labels.to(self.dtype))
        if self._notes_rows:
            self.guard.add(row_keys(batch.x), batch.y)
        if not (self.trainer.current_epoch or self.takes_ids):
            self.extremes.add(magnitudes(batch.x))
        return (
            batch._replace(weight=self._tally.weigh(batch.count)) if self.stepping.accumulate > 1 else batch
        )

    def training_step(self, batch: Any, batch_idx: int) -> Tensor | None:
        if self._tally.loader is None:  # Lightning calls no hook for an epoch that it resumes halfway
            self._tally.begin_epoch(self.trainer.train_dataloader, self.device)
        batch, trainer = self._step_batch(batch), self.trainer
        with single_example(self) if batch.rows.shape[-1] == 1 else nullcontext():
            losses = self.batch_loss(batch)
        total = losses.sum()
        self.manual_backward(total if batch.weight == 1 else total * batch.weight)
        self._tally.add(total.detach(), losses.numel(), batch.count)

        ends_epoch = batch_idx + 1 == trainer.num_training_batches or trainer.is_last_batch
        if ends_epoch or (batch_idx + 1) % self.stepping.accumulate == 0:
            self._tally.normalise(self)
            optimiser: Any = self.optimizers()
            optimiser.step()
            optimiser.zero_grad()
            if finds_rate(trainer):
                advance(self.lr_schedulers())
                return losses.detach().mean()
            is_due = self.scheduler and (ends_epoch or self.scheduler_interval == "step")
            if is_due and not watches_loss(scheduler := self.lr_schedulers()):
                advance(scheduler)
        return None

    def _on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        # Lightning calls this after it has unscaled fp16 gradients, unless the optimiser does that itself.
        if not self.stepping.clip:
            return
        scaler = getattr(self.trainer.precision_plugin, "scaler", None)
        if scaler and getattr(optimizer, "_step_supports_amp_scaling", False):
            scaler.unscale_(optimizer)
        if self.stepping.clip_by == "value":
            nn.utils.clip_grad_value_(self.parameters(), self.stepping.clip)
        else:
            self.clip_norm(self.stepping.clip)

    def _watch_loss(self, scheduler: Any) -> None:
        """Step the schedule by the training loss, or by what Lightning's subclass monitors, if measured."""
        monitor, trainer = getattr(scheduler, "monitor", "train/loss"), self.trainer
        if (
            monitor.startswith("val")
            and trainer.enable_validation
            and self._tally.validated_at != self.global_step
        ):
            return
        require(
            monitor in trainer.callback_metrics,
            f"model.scheduler watches {monitor!r}, which is not measured. Watch train/loss, or val/nll with "
            "validation on.",
        )
        scheduler.step(float(trainer.callback_metrics[monitor]))

    def _teardown(self, stage: str) -> None:
        self.guard.seal()
        self._notes_rows = True

    def _on_train_epoch_end(self) -> None:
        if (
            self._notes_rows
            and self.capabilities.takes_steps
            and not isinstance(self.trainer.train_dataloader, TrainingSet)
        ):
            with sharing(self.trainer):
                self.guard.pool()
            self._notes_rows = False
        self._read_loss()
        if self.scheduler and watches_loss(scheduler := self.lr_schedulers()):
            self._watch_loss(scheduler)
        # A small subset's epoch can be a single step, and then writing the logs would be a part of it.
        since = self.global_step - self._tally.logged_at
        if self.current_epoch < LOGGED_EPOCHS or since >= self.trainer.log_every_n_steps:
            self._log_loss()

    def _on_train_end(self) -> None:
        if self._tally.examples and self._tally.logged_at != self.global_step:
            self._log_loss()
        self._refresh()
        self._fitted_at = None

    def _on_validation_start(self) -> None:
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            self._read_loss()
            self._tally.validated_at = self.global_step
        self._refresh()
        super()._on_validation_start()

    def _read_loss(self) -> None:
        """Bring the epoch's mean loss from the device. Doing so each step would stall a GPU."""
        if (loss := self._tally.mean(self.trainer)) is None:
            return
        self.train_loss = loss
        require(
            abs(loss) < float("inf") or finds_rate(self.trainer),
            f"The training loss became {loss} in epoch {self.current_epoch + 1}. "
            "Lower model.optimizer.lr, or set trainer.gradient_clip_val.",
        )
        self.trainer.callback_metrics["train/loss"] = torch.tensor(loss)

    def _log_loss(self) -> None:
        self._tally.logged_at = self.global_step
        self.log_loss(lr=float(self.trainer.optimizers[0].param_groups[0]["lr"]))
