"""Facts about optimisers, and building the one that a config names."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LRSchedulerCallable, OptimizerCallable
from torch import Tensor, nn, optim

from uqhole.errors import UserError, require

# These treat each number on its own, so stacking members into one tensor changes nothing.
ELEMENTWISE = (
    optim.SGD,
    optim.Adam,
    optim.AdamW,
    optim.Adamax,
    optim.NAdam,
    optim.RAdam,
    optim.RMSprop,
    optim.Adagrad,
    optim.Adadelta,
    optim.ASGD,
    optim.Rprop,
)
FUSABLE = (optim.SGD, optim.Adam, optim.AdamW)


@dataclass(frozen=True)
class Stepping:
    """Holds the Trainer's clipping and accumulation, which it leaves to a manually optimised module."""

    accumulate: int = 1
    clip: float | None = None
    clip_by: Literal["norm", "value"] = "norm"

    @classmethod
    def of(cls, trainer: Trainer) -> "Stepping":
        by_value = trainer.gradient_clip_algorithm == "value"
        return cls(
            trainer.accumulate_grad_batches, trainer.gradient_clip_val, "value" if by_value else "norm"
        )


class Tally:
    """Keeps an epoch's running sums off the module, whose attributes are slow to write."""

    def __init__(self) -> None:
        self.loader: int | None = None
        self.examples = self.logged_at = self.validated_at = 0
        self._unit = self._weights = 0.0

    def begin_epoch(self, loader: object, device: torch.device) -> None:
        self.loader, self.examples, self._loss = id(loader), 0, torch.zeros((), device=device)

    def add(self, total: Tensor, networks: int, count: int) -> None:
        """Add the ``total`` of the networks' mean losses over ``count`` examples."""
        self._loss.add_(total, alpha=count / networks)
        self.examples += count

    def mean(self, trainer: Trainer) -> float | None:
        """Return the mean loss so far, over all processes."""
        if not self.examples:
            return None
        if trainer.world_size == 1:
            return self._loss.item() / self.examples
        totals = torch.stack([self._loss, self._loss.new_tensor(self.examples)])
        loss, examples = trainer.strategy.reduce(totals, reduce_op="sum").tolist()
        return loss / examples

    def weigh(self, count: int) -> float:
        """Weigh an accumulated batch from a loader, which does not say how many will follow."""
        self._unit = self._unit or count
        self._weights += count / self._unit
        return count / self._unit

    def normalise(self, module: nn.Module) -> None:
        """Turn the gradients of the batches that were weighed into those of one large batch."""
        if self._weights:
            for parameter in module.parameters():
                if parameter.grad is not None:
                    parameter.grad /= self._weights
            self._weights = 0.0


def build_optimiser(factory: OptimizerCallable, parameters: Iterable[nn.Parameter]) -> optim.Optimizer:
    try:
        optimiser = factory(parameters)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UserError(f"model.optimizer cannot be built: {error}. Check its options.") from error
    require(not isinstance(optimiser, optim.LBFGS), "LBFGS does not suit minibatches. Use SGD or Adam.")
    return optimiser


def build_scheduler(
    factory: LRSchedulerCallable, optimiser: optim.Optimizer, networks: int
) -> optim.lr_scheduler.LRScheduler:
    try:
        scheduler = factory(optimiser)
    except (ValueError, TypeError) as error:
        raise UserError(f"model.scheduler cannot be built: {error}. Check its options.") from error
    require(
        networks <= 1 or not watches_loss(scheduler),
        "ReduceLROnPlateau would tie each network's rate to the others' losses. "
        "Use a fixed schedule, such as torch.optim.lr_scheduler.CosineAnnealingLR.",
    )
    return scheduler


def watches_loss(scheduler: Any) -> bool:
    return isinstance(scheduler, optim.lr_scheduler.ReduceLROnPlateau)


def finds_rate(trainer: Trainer) -> bool:
    """Say whether ``Tuner.lr_find`` has put its schedule in. Ours never carry an interval."""
    configs = trainer.strategy.lr_scheduler_configs
    return bool(configs) and configs[0].interval == "step"


def advance(scheduler: Any) -> None:
    try:
        scheduler.step()
    except ValueError as error:  # OneCycleLR, past its last step
        raise UserError(f"model.scheduler ended before training did: {error}. Lengthen it.") from error


def is_elementwise(factory: OptimizerCallable) -> bool:
    with warnings.catch_warnings(action="ignore"):
        return type(build_optimiser(factory, [nn.Parameter(torch.zeros(2, 2))])) in ELEMENTWISE


def fuse(optimiser: optim.Optimizer) -> None:
    """Update each tensor in one pass through memory, unless the user chose an implementation."""
    if type(optimiser) in FUSABLE:
        for group in optimiser.param_groups:
            unchosen = group["fused"] is None and group["foreach"] is None and not group["differentiable"]
            if unchosen and all(p.is_cpu and p.is_contiguous() for p in group["params"]):
                group["fused"] = True
