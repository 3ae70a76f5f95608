"""Keeping for a run the scores that a method's hooks would log and forget."""

from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from uqhole.core.processes import sharing
from uqhole.metrics.uncertainty import Scores


class LatestScores(Callback):
    """Holds the latest evaluation: each of the ``sets``, the flat ``metrics``, and the test set's ``panel``.

    ``validated_at`` is the step of the latest validation. Any ``position`` is the step and the epoch under
    which the metrics are logged, for weights that another Trainer trained.
    """

    ignores_weights = True

    def __init__(self) -> None:
        self.sets: dict[str, Scores] = {}
        self.metrics: dict[str, float] = {}
        self.panel: Scores | None = None
        self.validated_at: int | None = None
        self.position: dict[str, float] = {}

    def _keep(self, trainer: Trainer, method: Any) -> None:
        with sharing(trainer):
            self.sets, self.metrics = method.scorer.sets(), method.scorer.metrics()
        self.panel = method.scorer.board.panels.get("test")
        method.log_dict(self.position)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._keep(trainer, pl_module)
        if not trainer.sanity_checking:
            self.validated_at = trainer.global_step

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._keep(trainer, pl_module)
