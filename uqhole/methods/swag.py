"""SWAG (Maddox, Garipov, Izmailov, Vetrov and Wilson, 2019)."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector
from torch.optim import Optimizer

from uqhole.backbones.modes import dropout_on, learning_norms
from uqhole.backbones.swapping import swapped
from uqhole.core.batch import Pairs
from uqhole.core.inputs import rows_in
from uqhole.core.seeds import generator, seeded
from uqhole.errors import notify, require
from uqhole.methods.base.post_training import PostTrainingMethod
from uqhole.model.capabilities import Capabilities

KEPT_WEIGHTS = 50_000_000


class SWAG(PostTrainingMethod):
    """Fits a Gaussian over all the weights to a snapshot from each of the last epochs.

    Its mean is theirs, and its covariance is scale · (diag(variance) + D·Dᵀ / (K − 1)) / 2, where D has
    the last K snapshots' deviations from the running mean. Each draw gets BatchNorm statistics of its own.

    Args:
        start: The share of the epochs that passes before snapshots begin. At least two are taken.
        rank: K, at most.
        scale: Multiplies the covariance.
        snapshot_lr: The learning rate from then on. By default it goes on as it was.
    """

    snapshots: Tensor
    mean: Tensor
    squares: Tensor  # the summed squared deviations of Welford's algorithm
    deviations: Tensor
    statistics: Tensor
    _draws: dict[int, dict[str, Tensor]] | None = None

    # No plain loss: snapshots read the weights in every epoch, which would undo the gain of the span.
    capabilities = Capabilities(weights="start")
    posterior_options = ("scale",)
    training_options = ("start", "snapshot_lr")

    def __init__(
        self,
        start: float = 0.75,
        rank: int = 20,
        scale: float = 1.0,
        snapshot_lr: float | None = None,
        **shared: Any,
    ):
        super().__init__(**shared)
        self.start, self.rank, self.scale, self.snapshot_lr = start, rank, scale, snapshot_lr

    def create(self) -> None:
        require(0 <= self.start < 1, f"model.start is a share from 0 to below 1, not {self.start}.")
        self.require_at_least(2, "rank")
        self.require_positive("scale", "snapshot_lr")
        super().create()
        self.register_buffer("snapshots", torch.zeros((), dtype=torch.long))
        for name, rows in (("mean", ()), ("squares", ()), ("deviations", (self.rank,))):
            self.register_buffer(name, torch.zeros(*rows, self.network_parameters))
        if running := _running_statistics(self.network):
            self.register_buffer("statistics", parameters_to_vector(running.values()).repeat(self.samples, 1))

    def _on_fit_start(self) -> None:
        require(
            self.trainer.max_epochs != 0,
            "SWAG takes its snapshots while it trains. Raise trainer.max_epochs.",
        )
        super()._on_fit_start()

    def _on_train_start(self) -> None:
        super()._on_train_start()
        self._drop_draws()  # of an evaluation that was cut short
        steps = self.trainer.estimated_stepping_batches
        require(0 < steps < math.inf, "SWAG must know when training ends. Set trainer.max_epochs.")
        epochs = math.ceil(steps / math.ceil(self.trainer.num_training_batches / self.stepping.accumulate))
        require(epochs > 1, "SWAG needs a snapshot from each of two epochs. Raise trainer.max_epochs.")
        self._first_epoch = min(int(self.start * epochs), epochs - 2)
        if self.current_epoch <= self._first_epoch:  # a run that was resumed and lengthened starts afresh
            if self.snapshots and self.snapshot_lr:
                optimiser = self.trainer.optimizers[0]
                optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"]
            for buffer in (self.snapshots, self.mean, self.squares, self.deviations):
                buffer.zero_()

    def _on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        super()._on_before_optimizer_step(optimizer)
        if self.snapshot_lr and self.current_epoch >= self._first_epoch:
            for group in optimizer.param_groups:
                group["lr"] = self.snapshot_lr

    def _on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        # Not at the epoch's end, which comes after its validation and its checkpoint.
        trainer = self.trainer
        last = batch_idx + 1 == trainer.num_training_batches or self.global_step == trainer.max_steps
        if (last or trainer.is_last_batch) and self.current_epoch >= self._first_epoch:
            self.take_snapshot()

    @torch.no_grad()
    def take_snapshot(self) -> None:
        weights = _flat(self.network)
        step = weights - self.mean
        self.snapshots += 1
        self.mean += step / self.snapshots
        self.squares += step * (weights - self.mean)
        self.deviations[(self.snapshots - 1) % self.rank] = weights - self.mean

    def draw(self, index: int) -> dict[str, Tensor]:
        """Draw one sample's weights, alike on every call and device. With no snapshot, the network's."""
        random = generator(self.seed, "swag", index)
        each, shared = (torch.randn(n, generator=random).to(self.mean) for n in self.deviations.T.shape)
        diagonal = (self.squares / self.snapshots.clamp(min=1)).clamp(min=0).sqrt() * each
        low_rank = shared @ self.deviations / (self.snapshots.clamp(2, self.rank) - 1).sqrt()
        centre = self.mean.where(self.snapshots > 0, _flat(self.network))
        weights = centre + math.sqrt(self.scale / 2) * (diagonal + low_rank)
        return _shaped_like(dict(self.network.named_parameters()), weights)

    def _kept_draw(self, index: int) -> dict[str, Tensor]:
        """Return a draw that an evaluation's batches share, where the draws are small enough to keep."""
        if self._draws is None or self.samples * self.network_parameters > KEPT_WEIGHTS:
            return self.draw(index)
        if index not in self._draws:
            self._draws[index] = self.draw(index)
        return self._draws[index]

    def _keep_draws(self) -> None:
        self._draws = {}

    def _drop_draws(self, *_: Any) -> None:
        self._draws = None

    _on_validation_epoch_start = _on_test_epoch_start = _on_predict_epoch_start = _keep_draws
    _on_validation_end = _on_test_end = _on_predict_end = _drop_draws

    def after_fit(self, training_set: Pairs) -> None:
        if not (running := _running_statistics(self.network)):
            return
        if not self.snapshots:  # every draw is the network itself
            self.statistics[:] = parameters_to_vector(running.values())
            return
        for index in range(self.samples):
            buffers = {name: values.clone() for name, values in self.network.named_buffers()}
            with (
                swapped(self.network, self.draw(index) | buffers),
                seeded(self.seed, "statistics", device=self.device),
            ):
                _average_statistics(self.network, (x for x, _ in training_set if rows_in(x) > 1))
            self.statistics[index] = parameters_to_vector(buffers[name] for name in running)

    def sample(self, x: Tensor) -> Tensor:
        running = _running_statistics(self.network)
        outputs = []
        for index in range(self.samples):
            state = self._kept_draw(index) | (
                _shaped_like(running, self.statistics[index]) if running else {}
            )
            with swapped(self.network, state):
                outputs.append(self.network(x))
        return torch.stack(outputs)

    def _on_train_end(self) -> None:
        super()._on_train_end()
        if self.snapshots < 2:
            notify("Training stopped before SWAG had two snapshots, so it has no spread. Lower model.start.")


def _average_statistics(network: nn.Module, batches: Iterable[Tensor]) -> None:
    """Recompute BatchNorm's statistics. ``swa_utils.update_bn`` would reset the frozen layers too."""
    momenta = {layer: layer.momentum for layer in learning_norms(network)}
    with dropout_on(network):
        for layer in momenta:
            layer.reset_running_stats()
            layer.momentum, layer.training = None, True
        for x in batches if momenta else ():
            network(x)
    for layer, momentum in momenta.items():
        layer.momentum = momentum


def _flat(network: nn.Module) -> Tensor:
    return torch.cat([weights.detach().flatten() for weights in network.parameters()])


def _running_statistics(network: nn.Module) -> dict[str, Tensor]:
    buffers = network.named_buffers()
    return {name: values for name, values in buffers if name.endswith(("running_mean", "running_var"))}


def _shaped_like(tensors: dict[str, Tensor], flat: Tensor) -> dict[str, Tensor]:
    parts = flat.split([tensor.numel() for tensor in tensors.values()])
    return {
        name: part.view(tensor.shape) for (name, tensor), part in zip(tensors.items(), parts, strict=True)
    }
