"""Calls a method's own bookkeeping, so that a subclass may define any Lightning hook without ``super``.

Our classes define ``_on_fit_start`` and so on. Each is called just before the hook of that name.
"""

from functools import partial, partialmethod
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

CHECKPOINT_HOOKS = ("on_save_checkpoint", "on_load_checkpoint")


def call_both(method: LightningModule, hook: str, checkpoint: dict[str, Any]) -> None:
    """Call our side of one of the ``CHECKPOINT_HOOKS``, and then a subclass's."""
    getattr(method, f"_{hook}")(checkpoint)
    getattr(type(method), hook)(method, checkpoint)


class Bookkeeping(Callback):
    """Hands each hook on to the method's private one. It does nothing for any other LightningModule."""

    ignores_weights = True

    @classmethod
    def attach(cls, trainer: Trainer, method: LightningModule) -> None:
        """Come last among the callbacks, where a module's own hooks would."""
        callbacks: list[Callback] = trainer.callbacks  # type: ignore[attr-defined]
        if not any(isinstance(callback, cls) for callback in callbacks):
            callbacks.append(cls())
        # Lightning calls these on no callback for a checkpoint of weights alone, or outside a fit.
        vars(method).update({hook: partial(call_both, method, hook) for hook in CHECKPOINT_HOOKS})

    def _hand_on(
        self, hook: str, trainer: Trainer, method: LightningModule, *given: Any, **named: Any
    ) -> None:
        if CHECKPOINT_HOOKS[0] in vars(method) and (own := getattr(method, f"_{hook}", None)):
            own(*given, **named)


for _hook in (
    *("setup", "teardown", "on_fit_start", "on_fit_end", "on_before_optimizer_step"),
    *(
        f"on_{stage}_{end}"
        for stage in ("train", "validation", "test", "predict")
        for end in ("start", "end")
    ),
    *(
        f"on_{stage}_epoch_{end}"
        for stage in ("train", "validation", "test", "predict")
        for end in ("start", "end")
    ),
    *(f"on_{stage}_batch_end" for stage in ("train", "validation", "test")),
):
    setattr(Bookkeeping, _hook, partialmethod(Bookkeeping._hand_on, _hook))
