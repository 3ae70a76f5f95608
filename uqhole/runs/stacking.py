"""Several seeds of one small method, trained as more members of one stacked ensemble.

A small network's step is mostly the cost of making it, which the seeds then share. Each has its own weights,
rows, order and dropout masks, and the optimiser treats each number alone, so each ends where it would alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from uqhole.backbones.dropout import keep_mask
from uqhole.backbones.members import StackedMLP
from uqhole.backbones.mlp import MLP
from uqhole.core.batch import Batch
from uqhole.core.seeds import generator
from uqhole.data.loaders import TrainingBatches
from uqhole.likelihoods.gaussian import Gaussian
from uqhole.methods.base.gradient import Method
from uqhole.methods.base.optimisers import is_elementwise
from uqhole.methods.base.predictor import Predictor
from uqhole.methods.dropout import MCDropout
from uqhole.methods.ensemble import DeepEnsemble


def can_stack(method: Predictor, device: str) -> bool:
    """Say whether its seeds can share a stack. On a GPU they cannot each have a generator for dropout."""
    if isinstance(method, MCDropout):
        return device == "cpu" and type(method.network) is MLP and is_elementwise(method.optimizer)
    return isinstance(method, DeepEnsemble) and isinstance(getattr(method, "networks", None), StackedMLP)


def networks_of(method: Predictor) -> nn.Module:
    """Return its networks, whose weights have the keys of a ``StackedMLP``'s, if they are MLPs."""
    return (
        nn.ModuleList([method.network]) if isinstance(method, MCDropout) else method.get_submodule("networks")
    )


@dataclass(frozen=True)
class StackedBatches:
    """The batches of equally large training sets, with the seeds along a first axis."""

    sets: Sequence[TrainingBatches]

    @property
    def sampler(self) -> "StackedBatches":
        return self  # where Lightning looks for `set_epoch`

    def set_epoch(self, epoch: int) -> None:
        for batches in self.sets:
            batches.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self.sets[0])

    def __iter__(self) -> Iterator[Batch]:
        join: Any = torch.cat if self.sets[0].plan.members else torch.stack
        for own in zip(*self.sets, strict=True):
            yield own[0]._replace(x=join([batch.x for batch in own]), y=join([b.y for b in own]))


class SeedStack(Method):
    """Takes the steps for built methods that differ only by seed, and then gives each its weights."""

    methods: tuple[Method, ...]
    validation_step = None  # type: ignore[assignment]  # each method is validated afterwards

    @classmethod
    def of(cls, methods: Sequence[Method]) -> "SeedStack":
        first = methods[0]
        stack = cls(None, first.optimizer, first.scheduler, first.scheduler_interval)
        stack.methods, stack.seed = tuple(methods), first.seed
        stack.create()
        return stack

    def create(self) -> None:
        first = self.methods[0]
        self.dropout = first.dropout if isinstance(first, MCDropout) else 0
        self.networks = StackedMLP([m.new_network(k) for m in self.methods for k in range(m.network_count)])
        self.network_count = self.networks.size
        self.likelihood = first.likelihood.of(first.description, self.network_count, first.noise)
        for gaussian in _gaussians(self):
            gaussian.stack_levels()

    def _setup(self, stage: str) -> None:
        """Do nothing, since the methods are built, each for its own data."""

    def _on_fit_start(self) -> None:
        """Do nothing, since class weights take no part in training."""

    def _on_train_epoch_start(self) -> None:
        self._randoms = [
            generator(m.seed, "epoch", self.current_epoch, 0) for m in self.methods if self.dropout
        ]
        self._sums = torch.zeros(len(self.methods), device=self.device)
        self._tally.begin_epoch(self.trainer.train_dataloader, self.device)

    def sample(self, x: Tensor) -> Tensor:
        """Return [networks, batch, outputs], for inputs [seeds or networks, batch, *shape]."""
        if not self.dropout:
            return self.networks(x, shared=False)
        *hidden, last = self.networks.layers
        x = x.flatten(2).mT
        for layer in hidden:
            x = layer(x, rectify=True)
            masks, kept = zip(*(keep_mask(x[0].T, self.dropout, own) for own in self._randoms), strict=True)
            x = x * torch.stack(masks).mul_(1 / kept[0]).mT
        return last(x, rectify=False).mT

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        losses = self.likelihood.nll(self.sample(x), y.repeat_interleave(self.network_count // len(y), 0))
        self._sums.add_(losses.detach().view(len(self.methods), -1).mean(1), alpha=x.shape[1])
        return losses

    def log_loss(self, **others: float) -> None:
        self.loss_curve = {}
        super().log_loss(**others)
        ((step, values),) = self.loss_curve.items()
        for method, loss in zip(self.methods, (self._sums / self._tally.examples).tolist(), strict=True):
            method.train_loss = loss
            if method.loss_curve is not None:
                method.loss_curve[step] = values | {"train/loss": loss}

    def _on_train_end(self) -> None:
        super()._on_train_end()
        weights, names = self.networks.state_dict(), [name for name, _ in self.networks.named_parameters()]
        for place, method in enumerate(self.methods):
            count = method.network_count
            networks_of(method).load_state_dict(
                {
                    f"{k}.{name}": weights[f"{place * count + k}.{name}"]
                    for k in range(count)
                    for name in names
                }
            )
            for stacked, own in zip(_gaussians(self), _gaussians(method), strict=True):
                for k, level in enumerate(own.levels):
                    level.data.copy_(stacked.levels[place * count + k].data)


def _gaussians(method: Method) -> list[Gaussian]:
    return [part for part in method.modules() if isinstance(part, Gaussian)]
