"""What a run wants of an evaluation beyond the metrics that the method logs."""

from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from uqhole.core.batch import Batch
from uqhole.core.inputs import prepared
from uqhole.core.processes import sharing
from uqhole.data.loaders import EvaluationBatches
from uqhole.likelihoods.posthoc import PostHoc
from uqhole.metrics.flat import metrics_of
from uqhole.metrics.scoreboard import Scoreboard
from uqhole.metrics.uncertainty import Scores


class Evaluation(Callback):
    """Holds the latest evaluation: each set's ``batches`` and ``scores``, the flat ``metrics``, and the
    test set's ``panel``.

    ``validated_at`` is the step of the latest validation. A ``posthoc`` adds its scores to every set but that
    one, on which it was fitted.
    """

    ignores_weights = True

    def __init__(self, keep_samples: bool = False) -> None:
        self.keep_samples = keep_samples
        self.batches: list[EvaluationBatches] = []
        self.scores: dict[str, Scores] = {}
        self.metrics: dict[str, float] = {}
        self.panel: Scores | None = None
        self.samples = 0
        self.posthoc: PostHoc | None = None

        self.validated_at: int | None = None
        self._added = Scoreboard()

    def _add(
        self,
        trainer: Trainer,
        method: Any,
        samples: Tensor,
        batch: Batch,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        batches, likelihood = self.batches[dataloader_idx], method.likelihood
        self.samples = len(samples)
        scores = likelihood.scores(samples, None) | {"outside": batch.outside} if trainer.predicting else {}
        # Low contrast counts as unfamiliar. Inputs that are each standardised differ in it only by rounding.
        if not batches.scaling.tree:
            contrast = prepared(batch.x).flatten(1).float().std(1, correction=0)
            scores["input_sd"] = -contrast.round() if batches.scaling.each else -contrast
        if self.posthoc and batches.name != "val":
            labels = None if batches.targets is None else likelihood.labels(batch.y)
            prediction = (scores if trainer.predicting else likelihood.scores(samples, None))["prediction"]
            scores |= self.posthoc.scores(likelihood.export(samples), labels, prediction)
        if self.keep_samples and trainer.state.fn != "fit":
            scores["samples"] = likelihood.export(samples).transpose(0, 1)
        self._added.add(batches.name, scores or {"outside": batch.outside}, batch.rows, batch.count)

    def _finish(self, method: Any) -> None:
        summarise = method.likelihood.summarise
        with sharing(method.trainer):
            logged, own = method.scoreboard.metrics(summarise), method.scoreboard.gathered()
            added = self._added.gathered()
        self.panel = method.scoreboard.panels.get("test")
        self.scores = {name: own.get(name, {}) | scores for name, scores in added.items()}
        self.metrics = metrics_of(self.scores, summarise) | logged

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.batches = trainer.val_dataloaders or []

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.batches = trainer.test_dataloaders or []

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.batches = trainer.predict_dataloaders or []

    on_validation_batch_end = on_test_batch_end = on_predict_batch_end = _add  # type: ignore[assignment]

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._finish(pl_module)
        if not trainer.sanity_checking:
            self.validated_at = trainer.global_step

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._finish(pl_module)

    on_predict_epoch_end = on_test_epoch_end
