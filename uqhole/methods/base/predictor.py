"""The one contract: a method that any Trainer can set up, and that its checkpoint alone makes again."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import torch
from lightning.pytorch import LightningModule, Trainer

from uqhole.backbones.pretrained import restoring
from uqhole.config.naming import to_plain
from uqhole.config.trust import Trust, trusting
from uqhole.core.batch import Batch, TrainingSet
from uqhole.core.description import DataDescription, DescribedData
from uqhole.core.inputs import rows_in
from uqhole.errors import require
from uqhole.methods.base import loaders
from uqhole.methods.base.arguments import remake, wanted_inputs
from uqhole.methods.base.bookkeeping import HOOKS, bind_hooks, call_both
from uqhole.methods.base.hooks import ScoredModule
from uqhole.methods.base.optimisers import Stepping
from uqhole.storage.checkpoints import Checkpoint
from uqhole.storage.migrations import METHOD


class Predictor(ScoredModule):
    """Defines what every method is. Configs, sweeps and serving see its ``sample``, likelihood and size.

    A ``Method`` takes gradient steps, unless it is a ``FittedMethod``, which is fitted in one call.
    """

    loss_curve: dict[int, dict[str, float]] | None = None
    """If it is set, it keeps what is logged in training, by step."""
    keeps_trend = False
    """Whether it has learnt the targets with any trend in them, so that no level may be added to it."""

    def __init__(self, given: loaders.Given) -> None:
        super().__init__(given)
        self.automatic_optimization = False
        self.train_loss: float | None = None
        self._being_vetted = self._read_from_loader = False

    # Lightning refuses a Trainer that clips or accumulates for a module under manual optimisation, as it
    # cannot do either itself. Methods see to both, so they pass as automatic from being attached to `setup`.
    @LightningModule.trainer.setter  # type: ignore[attr-defined]
    def trainer(self, trainer: Trainer | None) -> None:
        LightningModule.trainer.fset(self, trainer)  # type: ignore[attr-defined]
        if trainer:
            bind_hooks(self)
        if trainer and trainer.state.fn == "fit":
            self._being_vetted = Stepping.of(trainer) != Stepping()

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the hooks that a Trainer bound to this very object."""
        return {name: value for name, value in super().__getstate__().items() if name not in HOOKS}

    @property
    def automatic_optimization(self) -> bool:
        return self._automatic_optimization or self._being_vetted

    @automatic_optimization.setter
    def automatic_optimization(self, automatic: bool) -> None:
        self._automatic_optimization = automatic

    def training_set(self, given: loaders.Given | None = None) -> TrainingSet:
        """Return the data that the Trainer fits on."""
        loader = self.trainer.train_dataloader
        if not isinstance(loader, TrainingSet):
            # Lightning has no public way to the loader before training starts, or before it is sharded.
            loader = self.trainer.fit_loop._data_source.dataloader()
        if isinstance(loader, TrainingSet):
            return loader
        return loaders.LoaderSet(
            loader, self.trainer, given or self._given, self.description if self.is_built else None
        )

    def _setup(self, stage: str) -> None:
        self._being_vetted = False
        self.scorer.clear()
        data = getattr(self.trainer, "datamodule", None)
        if isinstance(data, DescribedData):
            data.keeps_raw = self.takes_raw
            data.keep_trend(self.keeps_trend)
        if self.is_built and stage != "fit":
            return
        if isinstance(data, DescribedData):
            data.prepare_for(wanted_inputs(self.hparams))
        if self.is_built:
            self.adapt()
        elif isinstance(data, DescribedData):
            self.build(data.description, data.seed or 0)
        elif stage == "fit":
            self._read_from_loader = True
            # From PyTorch's own generator, so that seed_everything has its usual effect.
            self.build(
                *self.trainer.strategy.broadcast((self.described(self._given), int(torch.randint(2**31, ()))))
            )

    def described(self, given: loaders.Given) -> DataDescription:
        """Describe the data that the Trainer is about to fit on."""
        data = getattr(self.trainer, "datamodule", None)
        return data.description if isinstance(data, DescribedData) else self.training_set(given).describe()

    @abstractmethod
    def adapt(self) -> None:
        """Get ready for a fit although it is built, since the data may not be what it was built for."""

    def training_batch(self, batch: Any) -> Batch:
        if isinstance(batch, Batch):
            return batch
        x, y = self._inputs(batch), self.scoring.targets(loaders.pair_of(batch)[1], self.description)
        return Batch(x, y, torch.arange(rows_in(x)), rows_in(x))

    def log_loss(self, **others: float) -> None:
        """Write the loss straight to the loggers, since ``self.log`` costs as much as a small epoch."""
        trainer = self.trainer
        if self.train_loss is None:
            return
        values = {"train/loss": self.train_loss, "epoch": trainer.current_epoch}
        values |= {f"train/{name}": value for name, value in others.items()}
        if self.loss_curve is not None:
            self.loss_curve[trainer.global_step - 1] = values
        if not trainer.barebones:
            trainer.progress_bar_metrics["train/loss"] = self.train_loss
            for logger in trainer.loggers:
                logger.log_metrics(values, trainer.global_step - 1)

    def checkpoint(self) -> dict[str, Any]:
        content = {"state_dict": self.state_dict()}
        call_both(self, "on_save_checkpoint", content)
        return content

    def _on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._require_built()
        checkpoint[METHOD] = record = self._record()
        if isinstance(data := getattr(self._trainer, "datamodule", None), DescribedData):
            record["preparation"] = checkpoint.get(type(data).__qualname__) or data.state_dict()
        # LightningCLI reads this key.
        checkpoint["hyper_parameters"] = to_plain(self.hparams) | {"_class_path": record["class_path"]}
        checkpoint["train_loss"] = self.train_loss

    def _on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored = Checkpoint.of(checkpoint)
        checkpoint.update(stored.content)  # Lightning goes on to load this very dictionary
        self.train_loss = checkpoint.get("train_loss")
        if METHOD in stored.content:
            found = stored.description, stored.seed
            # It may resume on more data.
            if self.is_built and self._trainer and self.trainer.state.fn == "fit":
                found = replace(stored.description, size=self.description.size), stored.seed
            if not self.is_built or (self._read_from_loader and found != (self.description, self.seed)):
                with restoring():
                    self.build(*found)
            self.restore_calibration(stored.record)
            if preparation := stored.record["preparation"]:
                self.keeps_trend = not preparation.get("trend")
            if stored.record["float64"] and (self._trainer is None or self.trainer.precision == "64-true"):
                self.double()  # a Trainer would do so only after the weights have lost their digits

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: Any,
        map_location: Any = None,
        hparams_file: None = None,
        strict: bool | None = None,
        weights_only: bool | None = None,
        trust: Trust = None,
        **overrides: Any,
    ) -> Self:
        """Load the trained method, in evaluation mode, from any checkpoint of it.

        It is on the CPU unless ``map_location`` names a device. Keywords replace the stored arguments.
        ``trust`` names your modules or classes that the checkpoint may import, as for ``uqhole.load``.
        """
        require(hparams_file is None, "The checkpoint holds the arguments. Give any changes as keywords.")
        stored = Checkpoint.read(checkpoint_path, weights_only is not False)
        method = cls.restored(stored, overrides, trust, strict is not False)
        return method.to(map_location) if isinstance(map_location, str | int | torch.device) else method

    @classmethod
    def restored(
        cls, stored: Checkpoint, overrides: dict[str, Any], trust: Trust, strict: bool = True
    ) -> Self:
        require(not stored.adapter, f"{stored.path} holds a model of uqhole.mend. Open it with uqhole.load.")
        method = remake(cls, stored, overrides, trust)
        with restoring(strict):
            method.build(stored.description, stored.seed)
        call_both(method, "on_load_checkpoint", stored.content)
        with trusting(trust):
            stored.restore(method, strict)
        return method.eval()
