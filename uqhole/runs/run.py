"""What every command does with a resolved config: build the model, evaluate it, and store the results."""

import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import pandas as pd
from lightning.pytorch import Callback, Trainer

from uqhole.adapters.method import MethodAdapter
from uqhole.backbones.modes import evaluating
from uqhole.backbones.pretrained import restoring
from uqhole.config.parser import instantiate
from uqhole.config.resolved import Config
from uqhole.config.settings import flatten
from uqhole.core.seeds import seeded
from uqhole.data.examples import Subset
from uqhole.data.module import DataModule
from uqhole.errors import UserError, collecting, notify, require
from uqhole.methods.base.arguments import wanted_inputs
from uqhole.methods.base.loaders import Placed
from uqhole.methods.base.predictor import Predictor
from uqhole.model.baselines import FeatureBaselines
from uqhole.model.model import Model
from uqhole.model.plan import PostHocPlan
from uqhole.runs.building import NO_VALIDATION, build_for
from uqhole.runs.callbacks.evaluation import LatestScores
from uqhole.runs.callbacks.figures import log_results
from uqhole.runs.outputs import contrast_scores, facts_of, rows_of
from uqhole.runs.pictures import examples_figure
from uqhole.runs.serving import Outputs, check_samples
from uqhole.runs.trainer import build_trainer, check_options, settle_rank
from uqhole.runs.weights import start_from_weights
from uqhole.storage import runs
from uqhole.storage.checkpoints import Checkpoint
from uqhole.storage.files import replacing, write_yaml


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
    """A command with a Trainer. Making one reads the data and builds the model, so mistakes show early."""

    trains = False
    trainer: Trainer

    def __init__(
        self, config: Config, checkpoint: Checkpoint | None = None, wraps: bool = False, inputs: Any = None
    ) -> None:
        """Set the run up. If it ``wraps``, its new method holds the checkpoint's as ``mended``.

        Any ``inputs`` are rows in memory to predict.
        """
        self.config, self.checkpoint, self.wraps, self.inputs = config, checkpoint, wraps, inputs
        with collecting([]) as self.notices:
            self._build(config, checkpoint)

    def _build(self, config: Config, checkpoint: Checkpoint | None) -> None:
        self.method: Predictor = instantiate("model", config.model)
        self.data = build_data(config)
        self.data.keeps_raw = self.method.takes_raw
        self.options: dict[str, Any] = instantiate("trainer", config.trainer)
        check_options(self.options)
        if checkpoint:
            self.data.restore(checkpoint.record["preparation"], self.trains or self.wraps)
            self._restore(self.method.get_submodule("mended" if self.wraps else ""), checkpoint)
            if self.wraps:
                self.method.build(checkpoint.description, config.seed_everything)
        else:
            if config.weights:
                start_from_weights(self.method, self.data, config.weights, self.trains)
            with restoring(bool(config.weights)):
                build_for(self.method, self.data, config.seed_everything, self.trains)
        self._set_precision(self.method)

        self.latest = LatestScores()
        self.posthoc_plan = PostHocPlan.of(config)
        check_samples(config.save_samples, self.method.description)
        self.prepare()
        if self.posthoc_plan and (self.trains or not self.method.calibration.posthoc):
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
        method.restore_calibration(checkpoint.record)

    def _set_precision(self, method: Predictor) -> None:
        if str(self.options["precision"]).startswith("64"):
            method.double()

    @abstractmethod
    def prepare(self) -> None:
        """Read and check what this command alone needs."""

    @abstractmethod
    def fit(self, folder: Path) -> tuple[Trainer, dict[str, Any]]:
        """Make the model ready to evaluate, and return the Trainer and the facts of the training."""

    def model(self) -> Model:
        return Model(self.method, MethodAdapter(self.method, self.data.preparation, self.data.reader))

    def tested_sets(self) -> dict[str, Subset]:
        """Return the sets that this command reports on."""
        return self.data.testing if "test" in self.data.testing else {"val": self.data.training.val}

    def evaluate(self, trainer: Trainer) -> Outputs:
        """Test the model under the Trainer, or validate it where there is no test set."""
        method, latest, started, examples = self.method, self.latest, time.perf_counter(), self.tested_sets()
        method.scorer.keeps_samples = self.config.save_samples
        method.scorer.input_scores = contrast_scores(self.data.scaling)
        if "test" in examples and len(examples) > 1:
            method.scorer.distances = self._distances(trainer)
        if "test" in examples:
            trainer.test(method, datamodule=self.data, verbose=False)
        else:
            self._validate(trainer)
        model, threshold = self.model(), method.calibration.test_threshold
        facts = facts_of(model, method.scorer.samples, latest.sets, threshold)
        facts |= {"device": trainer.strategy.root_device.type, "test_seconds": time.perf_counter() - started}
        return rows_of(model, latest.sets, examples, threshold), latest.sets, facts | latest.metrics

    def _distances(self, trainer: Trainer) -> FeatureBaselines:
        """Fit the baselines on the network's features, unless a stored model's training data is gone."""
        method = self.method.to(trainer.strategy.root_device)
        try:
            training = Placed(self.data.train_dataloader().in_order(), method)
        except UserError:
            return FeatureBaselines()
        with evaluating(method), seeded(method.seed, "features", device=method.device):
            return FeatureBaselines.of(method, training)

    def execute(self, folder: Path, figures: bool = True) -> dict[str, Any]:
        """Train if asked, evaluate, and store the results. Returns what ``metrics.json`` holds."""
        with collecting(self.notices):
            self.trainer, training = self.fit(folder)
            rows, sets, metrics = self.evaluate(self.trainer)
            if metrics["samples"] == 1 and not rows["epistemic"].any():
                notify("A single sample has no epistemic uncertainty to measure: it is 0 for every input.")
        metrics |= training | {"notices": self.notices}
        if self.trainer.is_global_zero:
            config = self.config
            settings = flatten(
                {"seed_everything": config.seed_everything, "model": config.model, "data": config.data}
            )
            settings["trainer.max_epochs"] = config.trainer["max_epochs"]
            step = int(self.latest.position.get("step", self.trainer.global_step))
            shown = self.draw(folder, rows) if figures or self.options["enable_checkpointing"] else None
            draws = figures and "predict" not in sets
            log_results(self.trainer, settings, self.latest.metrics, sets, step, draws, shown)
            runs.write_results(folder, rows, sets, metrics)
        return metrics

    def draw(self, folder: Path, rows: pd.DataFrame) -> Any:
        """Store the pictures of a run on masks, and return any figure for TensorBoard."""
        if not self.method.description.elements:
            return None
        from uqhole.plots.style import one_font_notice  # a sweep's workers seldom draw

        figure = examples_figure(self.model(), rows, self.tested_sets())
        with replacing(folder / runs.EXAMPLES) as scratch, one_font_notice():
            figure.savefig(scratch, dpi=110)
        return figure

    def _calibrate(self, trainer: Trainer, anew: bool) -> None:
        """Fit the plan's temperature and limits; and ``anew``, the noise level and the flag's threshold."""
        method = self.method
        if anew and self.latest.validated_at != trainer.global_step:
            method.outdate_calibration()
        is_due = anew and method.awaits_calibration
        method.posthoc_plan = (
            self.posthoc_plan if self.posthoc_plan and not method.calibration.posthoc else None
        )
        if len(self.data.training.val) if is_due else method.posthoc_plan:
            self._validate(trainer)
        elif is_due and method.scoring.has_noise:
            notify(NO_VALIDATION)

    def _validate(self, trainer: Trainer) -> None:
        trainer.limit_val_batches = 1.0
        trainer.validate(self.method, datamodule=self.data, verbose=False)

    def _start(self, options: dict[str, Any], folder: Path, callbacks: list[Callback]) -> Trainer:
        trainer = build_trainer(options, folder, [*callbacks, self.latest])
        if trainer.is_global_zero:
            write_yaml(folder / runs.CONFIG, self.config.plain())
        return trainer
