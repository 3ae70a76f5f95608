"""Training the first layer in the span of the data.

The gradient of a linear first layer is a combination of the N training inputs. So with Q an
orthonormal basis of their span, and under SGD, its weights stay of the form

    W = A·Qᵀ + c·R,    R = W₀ − W₀·Q·Qᵀ,

where only A and the number c change. R never meets a training input, and c follows SGD with no
gradient: weight decay alone. Training A on the inputs' N coordinates is therefore the same
mathematics, and cheaper when N is below the input size. Momentum has the same form.
"""

from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer, callbacks
from torch import Tensor, nn
from torch.optim import SGD, Optimizer

from uqhole.backbones.products import orthonormal, product
from uqhole.data.loaders import TrainingBatches
from uqhole.methods.base.gradient import Method

# Rotating in and out costs about as much as this many plain epochs of the first layer.
OVERHEAD_EPOCHS = 4
# Callbacks that never look at weights or batches while training runs. Ours say so by `ignores_weights`.
IGNORING_WEIGHTS = (callbacks.EarlyStopping, callbacks.Checkpoint, callbacks.ProgressBar, callbacks.Timer)


class Span:
    """A layer's weights in two forms, one of which is in the layer and its optimiser at a time."""

    def __init__(self, layer: nn.Module, optimiser: Optimizer, inputs: Tensor) -> None:
        self.layer, self.optimiser = layer, optimiser
        self.full = layer.get_parameter("weight")
        self.basis, triangle = orthonormal(inputs.flatten(1).T)
        self.coordinates = triangle.T
        inside, self.remainder = self._split(self.full.detach())
        self.inside = nn.Parameter(inside)
        self.scale = nn.Parameter(self.full.new_ones(()))
        self.states: list[dict[str, Tensor]] = [{}, {}]
        self.exact = self._adopt_momentum()

    @property
    def entered(self) -> bool:
        return self.layer.weight is self.inside

    def enter(self) -> None:
        self._swap([self.full], [self.inside, self.scale], self.states)

    def leave(self) -> None:
        """Go back to ordinary coordinates. The rotated ones are kept, so a visit changes no rounding."""
        self.states = [self.optimiser.state[part] for part in (self.inside, self.scale)]
        self.full.data = self._join(self.inside.detach(), self.scale.detach())
        momenta = [state["momentum_buffer"] for state in self.states if "momentum_buffer" in state]
        state = {"momentum_buffer": self._join(*momenta)} if momenta else {}
        self._swap([self.inside, self.scale], [self.full], [state])

    def _split(self, values: Tensor) -> tuple[Tensor, Tensor]:
        rows = values.flatten(0, -2)
        inside = product(rows, self.basis)
        outside = product(-inside, self.basis.T).add_(rows)
        return inside.view(*values.shape[:-1], -1), outside

    def _join(self, inside: Tensor, scale: Tensor) -> Tensor:
        return product(inside.flatten(0, -2), self.basis.T).addcmul_(self.remainder, scale).view_as(self.full)

    def _adopt_momentum(self) -> bool:
        """Take over a resumed run's momentum, if it has the form above: its data may have changed."""
        momentum = self.optimiser.state.get(self.full, {}).get("momentum_buffer")
        if momentum is None:
            return True
        inside, outside = self._split(momentum)
        scale = (outside * self.remainder).sum() / self.remainder.square().sum()
        self.states = [{"momentum_buffer": inside}, {"momentum_buffer": scale}]
        rounding = 1000 * torch.finfo(momentum.dtype).eps
        return bool((outside - scale * self.remainder).norm() <= rounding * momentum.norm())

    def _swap(self, old: list[Any], new: list[Any], states: list[dict[str, Tensor]]) -> None:
        trained = self.optimiser.param_groups[0]["params"]
        place = next(n for n, parameter in enumerate(trained) if parameter is old[0])
        trained[place : place + len(old)] = new
        for parameter in old:
            self.optimiser.state.pop(parameter, None)
        self.optimiser.state.update(zip(new, states, strict=True))
        self.layer.weight = new[0]


def _applies(trainer: Trainer, method: Method) -> bool:
    """Say whether training in the span is both exact and worth its cost."""
    batches, optimiser = trainer.train_dataloader, trainer.optimizers[0]
    if type(batches) is not TrainingBatches or not method.capabilities.plain_loss or not method.input_layer():
        return False
    others: list[Callback] = trainer.callbacks  # type: ignore[attr-defined]
    epochs = (
        (trainer.estimated_stepping_batches - trainer.global_step) * method.stepping.accumulate / len(batches)
    )
    return (
        type(optimiser) is SGD
        and len(optimiser.param_groups) == 1
        and isinstance(batches.inputs, Tensor)
        and batches.augmentation is None
        and not (method.stepping.clip and method.stepping.clip_by == "value")
        and trainer.precision in ("32-true", "64-true")
        and trainer.world_size == 1
        and trainer.strategy.model is method
        and all(isinstance(c, IGNORING_WEIGHTS) or getattr(c, "ignores_weights", False) for c in others)
        and epochs * (1 - len(batches.inputs[: batches.distinct]) / batches.inputs[0].numel())
        > OVERHEAD_EPOCHS
    )


class SpanTraining(Callback):
    """Trains in the span where that applies. Validation and checkpoints see ordinary coordinates."""

    ignores_weights = True
    span: Span | None = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        method: Any = pl_module
        if not _applies(trainer, method):
            return
        batches: Any = trainer.train_dataloader
        layer = method.input_layer()
        span = Span(layer, trainer.optimizers[0], batches.inputs[: batches.distinct].to(layer.weight.dtype))
        if span.exact:
            self.span = span
            batches.coordinates = span.coordinates[torch.arange(len(batches.inputs)) % len(span.coordinates)]
            self._hook = pl_module.register_state_dict_pre_hook(lambda *_: self._leave())

    def on_train_batch_start(self, *_: Any) -> None:
        if self.span and not self.span.entered:
            self.span.enter()

    def on_before_optimizer_step(self, *_: Any) -> None:
        if self.span:  # SGD skips a parameter that has no gradient
            self.span.scale.grad = torch.zeros_like(self.span.scale)

    def on_validation_start(self, *_: Any) -> None:
        self._leave()

    def on_train_end(self, *_: Any) -> None:
        if self.span:
            self._leave()
            self._hook.remove()
            self.span = None

    def _leave(self) -> None:
        if self.span and self.span.entered:
            with torch.inference_mode(False):
                self.span.leave()
