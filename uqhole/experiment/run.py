"""One run, from a resolved config to its result folder."""

import math
import time
from pathlib import Path
from typing import Any, Literal

from lightning.pytorch import Callback, Trainer

from uqhole.errors import notify, require
from uqhole.experiment import results
from uqhole.experiment.checkpoints import Checkpoint, Checkpointing, Record
from uqhole.experiment.evaluation import Evaluation
from uqhole.experiment.monitoring import LossLog, log_results
from uqhole.experiment.parser import Config, parser
from uqhole.experiment.posthoc import PostHocPlan
from uqhole.experiment.settings import flatten
from uqhole.experiment.span import SpanTraining
from uqhole.experiment.trainer import build_trainer, planned_epochs, schedule_validation, take_stepping
from uqhole.experiment.weights import start_from_weights
from uqhole.methods.post_training import PostTrainingMethod
from uqhole.runs.files import FORMAT, write_yaml

Command = Literal["fit", "validate", "test", "predict"]

UNTRAINED = {"val_size": None, "steps": 0, "train_loss": None, "fit_seconds": 0.0}


class Run:
    """Making one reads the data and builds the model, so mistakes show before anything is written."""

    def __init__(self, command: Command, config: Config, checkpoint: Checkpoint | None = None) -> None:
        require(
            checkpoint or command == "fit" or config["weights"],
            f"{command} needs --ckpt_path RUN/{results.CHECKPOINT}, or your own --weights.",
        )
        self.command, self.config, self.checkpoint = command, config, checkpoint
        self.method, self.data, self.options = parser().instantiate(config)
        self.method.stepping = take_stepping(self.options)
        for name in ("max_epochs", "max_steps", "limit_train_batches", "limit_test_batches"):
            require(self.options[name] != 0, f"trainer.{name} is 0, which leaves nothing to do. Raise it.")

        if checkpoint:
            self.data.load_state_dict(checkpoint.record["preprocessing"])
        elif config["weights"]:
            start_from_weights(self.method, self.data, config["weights"], trains=command == "fit")
        description = checkpoint.description if checkpoint and command != "fit" else self.data.description
        self.method.build(description, config["seed_everything"])
        if str(self.options["precision"]).startswith("64"):
            self.method.double()
        if checkpoint:
            checkpoint.restore(self.method)

        if command == "fit":
            self.method.configure_optimizers()
        self.evaluation = Evaluation(config["save_samples"])
        loaders = {"validate": self.data.val_dataloader, "predict": self.data.predict_dataloader}
        self.sets = loaders.get(command, self.data.test_dataloader)()
        require(
            self.sets, "There is no validation data: data.val_size is 0, or data.train_size takes it all."
        )
        self.posthoc_plan = PostHocPlan() if command == "validate" else PostHocPlan.of(config)
        if checkpoint and command in ("test", "predict"):
            self.evaluation.posthoc = checkpoint.posthoc(config)
        if self.posthoc_plan and not self.evaluation.posthoc:
            self.posthoc_plan.check(len(self.data.training.val))
            require(
                not self.data.test_on_validation,
                "With data.test_on_validation, temperature_scaling and conformal_coverage would be scored "
                "on the data that they were fitted to. Remove one or the other.",
            )

    @property
    def epochs(self) -> int:
        step_size = self.data.batch_size * self.method.stepping.accumulate
        return planned_epochs(self.options, math.ceil(self.method.description.size / step_size))

    def execute(self, folder: Path, figures: bool = True) -> dict[str, Any]:
        """Train if asked, evaluate, and store the results. Returns what ``metrics.json`` holds."""
        if self.command == "fit":
            trainer, training = self.fit(folder)
        else:
            options = self.options | {"enable_checkpointing": False, "check_val_every_n_epoch": 1}
            trainer = self._start(options, folder, [])
            training = self.checkpoint.record["training"] if self.checkpoint else UNTRAINED
            if not self.checkpoint and isinstance(self.method, PostTrainingMethod):
                batches = self.data.train_dataloader()
                self.method.to(trainer.strategy.root_device).conclude(batches.inputs, batches.targets)
            self._fit_posthoc(trainer)

        started = time.perf_counter()
        self.evaluate(trainer)
        if self.evaluation.samples == 1:
            notify("A single sample has no epistemic uncertainty to measure: it is 0 for every input.")
        posthoc = self.evaluation.posthoc
        metrics = {
            "format": FORMAT,
            "method": type(self.method).__name__,
            "seed": self.method.seed,
            "train_size": self.method.description.size,
            "outputs": self.method.description.outputs,
            "parameters": self.method.network_parameters,
            "samples": self.evaluation.samples,
            **training,
            **({"temperature": posthoc.temperature} if posthoc and posthoc.temperature else {}),
            "test_seconds": time.perf_counter() - started,
            **results.library_versions(),
            **self.evaluation.metrics,
        }
        if trainer.is_global_zero:
            settings = flatten({name: self.config[name] for name in ("seed_everything", "model", "data")})
            settings["trainer.max_epochs"] = self.config["trainer"]["max_epochs"]
            log_results(trainer, settings, self.evaluation.metrics, self.evaluation.scores, figures)
            rows = results.evaluation_rows(self.evaluation, self.data.targets, self.evaluation.threshold)
            results.write_results(folder, rows, self.evaluation.scores, metrics)
        return metrics

    def fit(self, folder: Path) -> tuple[Trainer, dict[str, Any]]:
        """Train, and return the Trainer and the facts of the training."""
        options = dict(self.options)
        schedule_validation(options, self.epochs)
        if not len(self.data.training.val):
            options["limit_val_batches"] = 0
        record = Record(self.config, self.data, self.evaluation, self.checkpoint)
        saver = Checkpointing(folder / results.CHECKPOINT, self.config["checkpoint_seconds"])
        saves = options["enable_checkpointing"] is not False
        callbacks = [SpanTraining(), record, LossLog(self.epochs), *([saver] if saves else [])]
        trainer = self._start(options, folder, callbacks)
        resumed = self.checkpoint.path if self.checkpoint else None
        trainer.fit(self.method, datamodule=self.data, ckpt_path=resumed, weights_only=True)
        facts = record.facts(trainer)
        self._fit_posthoc(trainer)
        if saves:
            self._set_threshold(trainer)
            saver.save(trainer)
        return trainer, facts

    def evaluate(self, trainer: Trainer) -> None:
        if self.command == "predict":
            if self.checkpoint:
                self.evaluation.threshold = self.checkpoint.record["threshold"]
            else:
                self._set_threshold(trainer)
            if self.evaluation.threshold is None:
                notify("The model had no validation data to set a threshold on, so `flagged` is empty.")
            trainer.predict(self.method, datamodule=self.data, return_predictions=False)
        elif self.command == "validate":
            trainer.validate(self.method, datamodule=self.data, verbose=False)
        else:
            trainer.test(self.method, datamodule=self.data, verbose=False)

    def _fit_posthoc(self, trainer: Trainer) -> None:
        evaluation = self.evaluation
        if self.posthoc_plan and not evaluation.posthoc:
            evaluation.keep_samples = True
            self._validate(trainer)
            evaluation.keep_samples = self.config["save_samples"]
            regression = bool(self.method.description.target_scale)
            evaluation.posthoc = self.posthoc_plan.fit(evaluation.scores["val"], regression, self.method.seed)

    def _set_threshold(self, trainer: Trainer) -> None:
        """Validate the final weights, unless the last epoch has."""
        if len(self.data.training.val) and self.evaluation.validated_at != trainer.global_step:
            self._validate(trainer)

    def _validate(self, trainer: Trainer) -> None:
        trainer.limit_val_batches = 1.0
        trainer.validate(self.method, datamodule=self.data, verbose=False)

    def _start(self, options: dict[str, Any], folder: Path, callbacks: list[Callback]) -> Trainer:
        trainer = build_trainer(options, folder, [*callbacks, self.evaluation])
        if trainer.is_global_zero:
            write_yaml(folder / results.CONFIG, self.config)
        return trainer
