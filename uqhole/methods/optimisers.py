"""Facts about optimisers, and building the one that a config names."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from lightning.pytorch.cli import LRSchedulerCallable, OptimizerCallable
from torch import nn, optim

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
    """The Trainer's clipping and accumulation, which it refuses to do under manual optimisation."""

    accumulate: int = 1
    clip: float | None = None
    clip_by: Literal["norm", "value"] = "norm"


def build_optimiser(factory: OptimizerCallable, parameters: Iterable[nn.Parameter]) -> optim.Optimizer:
    try:
        optimiser = factory(parameters)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UserError(f"model.optimizer cannot be built: {error}. Check its options.") from error
    require(not isinstance(optimiser, optim.LBFGS), "LBFGS does not suit minibatches. Use SGD or Adam.")
    return optimiser


def build_scheduler(
    factory: LRSchedulerCallable, optimiser: optim.Optimizer
) -> optim.lr_scheduler.LRScheduler:
    try:
        scheduler = factory(optimiser)
    except (ValueError, TypeError) as error:
        raise UserError(f"model.scheduler cannot be built: {error}. Check its options.") from error
    require(
        not isinstance(scheduler, optim.lr_scheduler.ReduceLROnPlateau),
        "ReduceLROnPlateau would tie each network's rate to the others' losses. "
        "Use a fixed schedule, such as torch.optim.lr_scheduler.CosineAnnealingLR.",
    )
    return scheduler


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
