"""Runs a method's own bookkeeping, so that a subclass may define any Lightning hook without ``super``.

Our classes define ``_on_fit_start`` and so on, and each is called just before the hook of that name.
A callback would not do: Lightning drops callbacks while a Tuner runs, and for a checkpoint of weights alone.
"""

from functools import partial
from typing import Any

from lightning.pytorch import LightningModule
from lightning.pytorch.core.hooks import CheckpointHooks, ModelHooks

HOOKS = {"setup", "teardown"} | {
    name for kind in (ModelHooks, CheckpointHooks) for name in vars(kind) if name.startswith("on_")
}


def call_both(method: LightningModule, hook: str, *given: Any, **named: Any) -> Any:
    """Call our side of a hook, and then the one that the method's class defines."""
    getattr(method, f"_{hook}")(*given, **named)
    return getattr(type(method), hook)(method, *given, **named)


def bind_hooks(method: LightningModule) -> None:
    """Have a Trainer reach both sides of each hook for which we have one."""
    vars(method).update(
        {hook: partial(call_both, method, hook) for hook in HOOKS if hasattr(method, f"_{hook}")}
    )
