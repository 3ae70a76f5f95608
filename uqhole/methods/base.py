"""What every method shares: the ``sample`` contract and one training step."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.cli import LRSchedulerCallable, OptimizerCallable
from torch import Tensor, nn
from torch.optim import Optimizer

from uqhole.batch import Batch, BatchPlan
from uqhole.description import DataDescription
from uqhole.errors import require
from uqhole.methods.optimisers import Stepping, advance, build_optimiser, build_scheduler, fuse
from uqhole.nn.backbone import Backbone, build_network
from uqhole.nn.likelihoods import Categorical, Gaussian, Likelihood
from uqhole.nn.mlp import MLP
from uqhole.seeds import reseed, seeded


class Method(LightningModule, ABC):
    """A way to draw plausible predictions. Subclasses define ``create``, ``loss`` and ``sample``.

    Args:
        backbone: The network, by default MLP. Its constructor gets ``shape`` and ``outputs`` from the data.
        optimizer: The optimiser, by default Adam.
        scheduler: The learning-rate schedule, if any.
        scheduler_interval: Whether the schedule advances each epoch or each step.
        noise: In regression, whether a network learns one noise level or one for each input.
    """

    # Set by `build`.
    description: DataDescription
    seed: int
    network_count: int
    network_parameters: int
    likelihood: Likelihood

    def __init__(
        self,
        backbone: Backbone | None = None,
        optimizer: OptimizerCallable | None = None,
        scheduler: LRSchedulerCallable | None = None,
        scheduler_interval: Literal["epoch", "step"] = "epoch",
        noise: Literal["constant", "per_input"] = "constant",
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.backbone: Backbone = backbone or MLP
        self.optimizer: OptimizerCallable = optimizer or torch.optim.Adam
        self.scheduler = scheduler
        self.scheduler_interval = scheduler_interval
        self.noise = noise
        self.start_from: Callable[[nn.Module, int], None] | None = None
        self.stepping = Stepping()
        self.train_loss: float | None = None
        self._examples = 0

    @abstractmethod
    def create(self) -> None:
        """Check the options, and make the networks with ``new_network``."""

    @abstractmethod
    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        """The mean loss of each network that trains, as [networks]. Their sum is minimised."""

    @abstractmethod
    def sample(self, x: Tensor) -> Tensor:
        """Plausible outputs for inputs [batch, *shape], as [samples, batch, outputs]."""

    def batch_loss(self, batch: Batch) -> Tensor:
        return self.loss(batch.x, batch.y)

    def forward(self, x: Tensor) -> Tensor:
        return self.sample(x)

    def build(self, description: DataDescription, seed: int = 0) -> None:
        """Make the networks, now that the data is known."""
        self.description, self.seed, self.network_count = description, seed, 0
        with seeded(seed, "create"):
            self.create()
        levels = max(self.network_count, 1) if self.noise == "constant" else 0
        self.likelihood = (
            Gaussian(description.target_scale, levels) if description.target_scale else Categorical()
        )

    @property
    def outputs(self) -> int:
        """The last axis of a sample: the classes, the mean, or the mean and the noise."""
        return self.description.outputs + bool(self.description.target_scale and self.noise == "per_input")

    def new_network(self, index: int = 0, outputs: int | None = None) -> nn.Module:
        """A fresh backbone whose initial weights depend only on the seed and ``index``."""
        with seeded(self.seed, "network", index):
            network = build_network(self.backbone, self.description.shape, outputs or self.outputs)
        if self.start_from:
            self.start_from(network, index)
        self.network_count = max(self.network_count, index + 1)
        self.network_parameters = sum(p.numel() for p in network.parameters())
        return network

    @property
    def built_in(self) -> bool:
        """False for a user's subclass, whose loss may use its inputs in any way."""
        return type(self).__module__.startswith("uqhole.")

    def require_classes(self) -> None:
        name = type(self).__name__
        require(
            not self.description.target_scale, f"{name} only classifies. For regression, use DeepEnsemble."
        )

    def batch_plan(self) -> BatchPlan:
        return BatchPlan(self.seed, self.stepping.accumulate)

    def input_layer(self) -> nn.Module | None:
        """The linear layer through which alone the loss sees the inputs, if that is certain."""
        return None

    def clip_norm(self, limit: float) -> None:
        nn.utils.clip_grad_norm_(self.parameters(), limit)

    def sample_batch(self, batch: Batch, stream: int) -> Tensor:
        """Sample from a stream of its own, so that evaluating repeats and leaves training's alone."""
        with seeded(self.seed, "sample", stream, self.global_rank, device=self.device):
            return self.sample(batch.x)

    def setup(self, stage: str) -> None:
        if not hasattr(self, "description"):  # under a user's own Trainer
            data = self.trainer.datamodule  # type: ignore[attr-defined]
            self.build(data.description, data.seed or 0)

    def configure_optimizers(self) -> Any:
        optimiser = build_optimiser(self.optimizer, self.parameters())
        fuse(optimiser)
        return [optimiser], [build_scheduler(self.scheduler, optimiser)] if self.scheduler else []

    def on_train_epoch_start(self) -> None:
        # Randomness that depends on the epoch alone needs no saving for a run to resume.
        reseed(self.seed, "epoch", self.current_epoch, self.global_rank, device=self.device)
        self._loss_sum = torch.zeros((), device=self.device)
        self._examples = 0

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if isinstance(batch, Batch) and batch.x.device == device:  # as training batches are from the start
            return batch
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    def training_step(self, batch: Batch, batch_idx: int) -> None:
        losses = self.batch_loss(batch)
        self.manual_backward(losses.sum() * batch.weight)
        self._loss_sum.add_(losses.detach().mean(), alpha=batch.count)
        self._examples += batch.count

        ends_epoch = batch_idx + 1 == self.trainer.num_training_batches
        if ends_epoch or (batch_idx + 1) % self.stepping.accumulate == 0:
            optimiser: Any = self.optimizers()
            optimiser.step()
            optimiser.zero_grad()
            if self.scheduler and (ends_epoch or self.scheduler_interval == "step"):
                advance(self.lr_schedulers())

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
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

    def on_train_epoch_end(self) -> None:
        self._read_loss()

    def _read_loss(self) -> None:
        """Bring the epoch's mean loss from the device. Doing so each step would stall a GPU."""
        if not self._examples:
            return
        totals = torch.stack([self._loss_sum, self._loss_sum.new_tensor(self._examples)])
        loss_sum, examples = self.trainer.strategy.reduce(totals, reduce_op="sum").tolist()
        self.train_loss = loss_sum / examples
        require(
            abs(loss_sum) < float("inf"),
            f"The training loss became {self.train_loss} in epoch {self.current_epoch + 1}. "
            "Lower model.optimizer.lr, or set trainer.gradient_clip_val.",
        )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["train_loss"] = self.train_loss

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.train_loss = checkpoint["train_loss"]

    def on_validation_start(self) -> None:
        if self.trainer.state.fn == "fit":
            self._read_loss()
        self._share_buffers()

    def on_test_start(self) -> None:
        self._share_buffers()

    def _share_buffers(self) -> None:
        # DDP shares buffers, such as BatchNorm's, only under automatic optimisation.
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            for buffer in self.buffers():
                torch.distributed.broadcast(buffer, src=0)

    def validation_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        return self.sample_batch(batch, batch_idx)

    def test_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        return self.sample_batch(batch, batch_idx)

    def predict_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        return self.sample_batch(batch, batch_idx)
