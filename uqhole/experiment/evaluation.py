"""Scoring each set as its batches stream past."""

from collections.abc import Callable
from typing import Any

import numpy as np
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from uqhole.batch import Batch
from uqhole.data.loaders import EvaluationBatches
from uqhole.errors import require
from uqhole.metrics.posthoc import PostHoc
from uqhole.metrics.stateful import ExampleScores
from uqhole.metrics.summaries import summarise_detection, summarise_posthoc
from uqhole.metrics.uncertainty import Scores

FLAGGED_SHARE = 0.05


def metrics_of(sets: dict[str, Scores], summarise: Callable[[Scores], dict[str, Tensor]]) -> dict[str, float]:
    """The flat keys of ``metrics.json``. Any set that is not val, test or predict is an OOD set."""
    metrics: dict[str, float] = {}
    for name, scores in sets.items():
        if name in ("val", "test"):
            summary = summarise(scores) | summarise_posthoc(scores)
            metrics |= {f"{name}/{key}": value.item() for key, value in summary.items()}
        elif name != "predict":
            detection = summarise_detection(sets["test"], scores) | summarise_posthoc(scores)
            metrics |= {f"ood/{name}/{key}": value.item() for key, value in detection.items()}
    return metrics


class Evaluation(Callback):
    """Holds the latest evaluation: each set's ``batches`` and ``scores``, and the flat ``metrics``.

    ``threshold`` is the epistemic uncertainty that 5% of the validation set passed at step ``validated_at``.
    A ``posthoc`` adds its scores to every set but that one, on which it was fitted.
    """

    def __init__(self, keep_samples: bool = False) -> None:
        self.keep_samples = keep_samples
        self.batches: list[EvaluationBatches] = []
        self.scores: dict[str, Scores] = {}
        self.metrics: dict[str, float] = {}
        self.samples = 0
        self.posthoc: PostHoc | None = None
        self.threshold: float | None = None
        self.validated_at: int | None = None
        self._tables: dict[str, ExampleScores] = {}

    def _start(self, batches: Any) -> None:
        self.batches, self._tables = batches, {}

    def _add(
        self,
        trainer: Trainer,
        method: Any,
        samples: Any,
        batch: Batch,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        batches = self.batches[dataloader_idx]
        expected = [len(batch.x), method.outputs]
        require(
            isinstance(samples, Tensor) and list(samples.shape[1:]) == expected,
            f"{type(method).__name__}.sample must return a tensor [samples, batch, outputs].",
        )
        self.samples = len(samples)
        scores = method.likelihood.scores(samples, None if batches.targets is None else batch.y)
        # Low contrast counts as unfamiliar. Inputs that are each standardised differ in it only by rounding.
        contrast = batch.x.flatten(1).float().std(1, correction=0)
        scores |= {"row": batch.rows, "input_sd": -contrast.round() if batches.scaling.each else -contrast}
        if self.posthoc and batches.name != "val":
            scores |= self.posthoc.scores(method.likelihood.export(samples), scores.get("label"))
        if self.keep_samples and trainer.state.fn != "fit":
            scores["samples"] = method.likelihood.export(samples).transpose(0, 1)
        if batches.name not in self._tables:
            self._tables[batches.name] = ExampleScores(scores).to(method.device)
        self._tables[batches.name].update({name: column[: batch.count] for name, column in scores.items()})

    def _finish(self, method: Any) -> None:
        self.scores = {
            name: {key: column.cpu() for key, column in table.gathered().items()}
            for name, table in self._tables.items()
        }
        for name, scores in self.scores.items():
            require(
                scores["total"].isfinite().all(),
                f"The model's outputs on the {name} set are not finite, so its training diverged. "
                "Lower model.optimizer.lr, or set trainer.gradient_clip_val.",
            )
        self.metrics = metrics_of(self.scores, method.likelihood.summarise)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start(trainer.val_dataloaders)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start(trainer.test_dataloaders)

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._start(trainer.predict_dataloaders)

    on_validation_batch_end = on_test_batch_end = on_predict_batch_end = _add  # type: ignore[assignment]

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._finish(pl_module)
        pl_module.log_dict(self.metrics, logger=False)  # for callbacks such as EarlyStopping
        if not trainer.sanity_checking:
            self.threshold = float(np.quantile(self.scores["val"]["epistemic"].numpy(), 1 - FLAGGED_SHARE))
            self.validated_at = trainer.global_step
            for logger in trainer.loggers:
                logger.log_metrics(self.metrics, trainer.global_step)

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._finish(pl_module)

    on_predict_epoch_end = on_test_epoch_end
