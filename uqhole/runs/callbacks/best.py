"""Going back to the weights that validated best."""

from copy import deepcopy
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from uqhole.errors import notify


class BestWeights(Callback):
    """Keeps the best weights, by what ``ModelCheckpoint`` or ``EarlyStopping`` watches, or ``val/nll``."""

    ignores_weights = True

    def __init__(self, keeps: bool) -> None:
        self.keeps = keeps
        self.best: dict[str, Any] = {}

    @staticmethod
    def _watcher(trainer: Trainer) -> Any:
        watchers = (*trainer.checkpoint_callbacks, *trainer.early_stopping_callbacks)
        return next((watcher for watcher in watchers if getattr(watcher, "monitor", None)), None)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        watcher = self._watcher(trainer)
        value = trainer.callback_metrics.get(watcher.monitor if watcher else "val/nll")
        if trainer.state.fn != "fit" or trainer.sanity_checking or value is None:
            return
        loss = -float(value) if watcher and watcher.mode == "max" else float(value)
        if loss < self.best.get("loss", float("inf")):
            weights = deepcopy(pl_module.state_dict()) if self.keeps else None
            self.best = {"loss": loss, "step": trainer.global_step, "weights": weights}

    def restore(self, trainer: Trainer) -> int | None:
        """Go back to the best weights if they were kept, and return their step."""
        best, self.best = self.best, {}
        if self.keeps and best.get("weights"):
            trainer.lightning_module.load_state_dict(best["weights"])
            return int(best["step"])
        if self.keeps:
            notify(
                "test_best needs validation during training, and there was none. The last weights are tested."
            )
        elif best and best["step"] != trainer.global_step and self._watcher(trainer):
            notify(
                f"The weights of step {best['step']:,} validated best, but the last ones are tested. "
                "To test and keep the best, set --test_best true."
            )
        return None

    def state_dict(self) -> dict[str, Any]:
        return self.best if self.keeps else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict
