"""What every command does with a resolved config: build the model, evaluate it, and store the results."""

import time
from abc import ABC, abstractmethod
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from lightning.pytorch import Callback, Trainer

from uqhole.backbones.pretrained import restoring
from uqhole.config.parser import instantiate
from uqhole.config.resolved import Config
from uqhole.config.settings import flatten
from uqhole.data.module import DataModule
from uqhole.data.reasons import reasons_for
from uqhole.errors import collecting, notify, require
from uqhole.methods.base.arguments import wanted_inputs
from uqhole.methods.base.predictor import Predictor
from uqhole.model.decisions.columns import decision_columns, deferral_metrics, fit_error_limit, limit_in
from uqhole.model.posthoc import PostHocPlan
from uqhole.runs.building import NO_VALIDATION, build_for
from uqhole.runs.callbacks.evaluation import Evaluation
from uqhole.runs.callbacks.figures import log_results
from uqhole.runs.trainer import build_trainer, check_options, settle_rank
from uqhole.runs.weights import start_from_weights
from uqhole.storage import runs
from uqhole.storage.checkpoints import Checkpoint
from uqhole.storage.files import FORMAT, write_yaml
from uqhole.storage.scores import label_type, probabilities_last, score_rows

Command = Literal["fit", "validate", "test", "predict"]


def build_data(config: Config) -> DataModule:
    data = instantiate("data", config.data)
    data.seed = config.seed_everything if data.seed is None else data.seed
    data.prepare_for(wanted_inputs(config.model.get("init_args", {})))
    if config.weights:
        data.keep_as_written()
    if data.encoder:
        data.device = settle_rank(
            instantiate("trainer", config.trainer | {"logger": False, "callbacks": None})
        )
    return data


class Run(ABC):
    """Making one reads the data and builds the model, so mistakes show before anything is written."""

    trains = False

    def __init__(self, config: Config, checkpoint: Checkpoint | None = None, wraps: bool = False) -> None:
        """If it ``wraps``, its method is new, and holds the checkpoint's trained one as ``mended``."""
        self.config, self.checkpoint, self.wraps = config, checkpoint, wraps
        with collecting([]) as self.notices:
            self._build(config, checkpoint)

    def _build(self, config: Config, checkpoint: Checkpoint | None) -> None:
        self.method: Predictor = instantiate("model", config.model)
        self.data = build_data(config)
        self.data.keeps_raw = self.method.takes_raw
        self.options: dict[str, Any] = instantiate("trainer", config.trainer)
        check_options(self.options)
        if checkpoint:
            self.data.restore(checkpoint.record["preprocessing"], self.trains or self.wraps)
            self._restore(self.method.get_submodule("mended" if self.wraps else ""), checkpoint)
            if self.wraps:
                self.method.build(checkpoint.description, config.seed_everything)
        else:
            if config.weights:
                start_from_weights(self.method, self.data, config.weights, self.trains)
            with restoring(bool(config.weights)):
                build_for(self.method, self.data, config.seed_everything, self.trains)
        self._set_precision(self.method)

        self.evaluation = Evaluation(config.save_samples)
        self.posthoc_plan = PostHocPlan.of(config)
        self.prepare()
        if self.posthoc_plan and not self.evaluation.posthoc:
            self.posthoc_plan.check(len(self.data.training.val), self.method.description)
            require(
                not self.data.test_on_validation,
                "With data.test_on_validation, temperature_scaling and conformal_coverage would be scored "
                "on the data that they were fitted to. Remove one or the other.",
            )

    def _restore(self, method: Predictor, checkpoint: Checkpoint) -> None:
        description = self.data.description if self.trains else checkpoint.description
        with restoring():
            method.build(description, self.config.seed_everything)
        self._set_precision(method)
        checkpoint.restore(method)
        method.restore_calibration(checkpoint)

    def _set_precision(self, method: Predictor) -> None:
        if str(self.options["precision"]).startswith("64"):
            method.double()

    @abstractmethod
    def prepare(self) -> None:
        """Read and check what this command alone needs."""

    @abstractmethod
    def fit(self, folder: Path) -> tuple[Trainer, dict[str, Any]]:
        """Make the model ready to evaluate, and return the Trainer and the facts of the training."""

    def evaluate(self, trainer: Trainer) -> None:
        if "test" in self.data.testing:
            trainer.test(self.method, datamodule=self.data, verbose=False)
        else:
            self._validate(trainer)

    def execute(self, folder: Path, figures: bool = True) -> dict[str, Any]:
        """Train if asked, evaluate, and store the results. Returns what ``metrics.json`` holds."""
        with collecting(self.notices):
            trainer, training = self.fit(folder)
            started = time.perf_counter()
            self.evaluate(trainer)
            if self.evaluation.samples == 1:
                notify("A single sample has no epistemic uncertainty to measure: it is 0 for every input.")
        method, evaluation, posthoc = self.method, self.evaluation, self.evaluation.posthoc
        metrics = {
            "format": FORMAT,
            "method": type(method).__name__,
            "task": method.description.task,
            "inputs": self.data.scaling.kind,
            "labels": label_type(self.data.targets.classes),
            "device": trainer.strategy.root_device.type,
            "seed": method.seed,
            "train_size": method.description.size,
            **({"test_size": len(evaluation.scores["test"]["row"])} if "test" in evaluation.scores else {}),
            "outputs": method.description.outputs,
            "parameters": method.network_parameters,
            "samples": evaluation.samples,
            **training,
            **method.diagnostics(),
            **{key: value for key, value in method.likelihood.calibration.items() if key == "narrowing"},
            **({"temperature": posthoc.temperature} if posthoc and posthoc.temperature else {}),
            "test_seconds": time.perf_counter() - started,
            "notices": self.notices,
            **runs.library_versions(),
            **evaluation.metrics,
        }
        metrics |= self._decisions()
        if trainer.is_global_zero:
            config = self.config
            settings = flatten(
                {"seed_everything": config.seed_everything, "model": config.model, "data": config.data}
            )
            settings["trainer.max_epochs"] = config.trainer["max_epochs"]
            log_results(trainer, settings, evaluation.metrics, evaluation.scores, figures)
            runs.write_results(folder, self._rows(), evaluation.scores, metrics)
        return metrics

    def _decisions(self) -> dict[str, Any]:
        """What ``metrics.json`` says of the error limit."""
        posthoc, test = self.evaluation.posthoc, self.evaluation.scores.get("test")
        found = deferral_metrics(test, self.method.threshold, posthoc) if test else {}
        limit = limit_in(posthoc)
        return {f"test/{name}": value for name, value in found.items()} | (
            {"error_limit": asdict(limit)} if limit else {}
        )

    def _rows(self) -> pd.DataFrame:
        tables, targets, threshold = [], self.data.targets, self.method.threshold
        posthoc = self.evaluation.posthoc
        for batches in self.evaluation.batches:
            if not (scores := self.evaluation.scores.get(batches.name)):
                continue
            examples, columns = (
                batches.examples[scores["row"]],
                self.method.likelihood.columns(scores, targets.classes),
            )
            if batches.name == "predict":
                why = reasons_for(examples, batches.scaling, self.data.preparation.columns, scores["outside"])
                columns |= decision_columns(scores, threshold, why, posthoc)
            elif threshold is not None:  # with no reason, which would copy the inputs into the results
                columns |= decision_columns(
                    scores, threshold, np.where(scores["outside"], "outside", ""), posthoc
                )
                del columns["reason"]
            if examples.files is not None:
                columns["file"] = examples.files
            named = batches.targets is not None and targets.classes
            labels = targets.names(scores["label"]) if named else examples.labels
            tables.append(
                score_rows(
                    batches.name, examples.index.numpy(), labels, probabilities_last(columns), targets.several
                )
            )
        return pd.concat(tables)

    def _fit_posthoc(self, trainer: Trainer) -> None:
        evaluation = self.evaluation
        if self.posthoc_plan and not evaluation.posthoc:
            evaluation.keep_samples = True
            self._validate(trainer)
            evaluation.keep_samples = self.config.save_samples
            val, method = evaluation.scores["val"], self.method
            samples = val["samples"].transpose(0, 1)
            evaluation.posthoc = self.posthoc_plan.fit(
                samples, val["label"], method.description.kind, method.seed
            )
            if (plan := self.posthoc_plan).max_error is not None:
                limit = fit_error_limit(
                    val, method.threshold, method.description.kind, plan.max_error, plan.error_tolerance
                )
                evaluation.posthoc = replace(evaluation.posthoc, error_limit=asdict(limit))
                if not limit.automated:
                    notify(f"{limit} data.val_size sets their number.")

    def _calibrate(self, trainer: Trainer) -> None:
        """Set the noise level and the flag's threshold by the final weights, unless the last epoch has."""
        if self.evaluation.validated_at == trainer.global_step and not self.method.awaits_calibration:
            return
        self.method.awaits_calibration = True
        if len(self.data.training.val):
            self._validate(trainer)
        elif self.method.likelihood.has_noise:
            notify(NO_VALIDATION)

    def _validate(self, trainer: Trainer) -> None:
        trainer.limit_val_batches = 1.0
        trainer.validate(self.method, datamodule=self.data, verbose=False)

    def _start(self, options: dict[str, Any], folder: Path, callbacks: list[Callback]) -> Trainer:
        trainer = build_trainer(options, folder, [*callbacks, self.evaluation])
        if trainer.is_global_zero:
            write_yaml(folder / runs.CONFIG, self.config.plain())
        return trainer
