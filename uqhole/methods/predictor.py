"""The one contract, and all that follows from it alone: building, evaluating, saving and loading."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from typing import Any, ClassVar, Self

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from uqhole.batch import Batch, NamedSet, TrainingSet
from uqhole.config.naming import path_of, to_plain
from uqhole.config.trust import Trust
from uqhole.description import DataDescription, DescribedData
from uqhole.errors import require
from uqhole.methods import loaders
from uqhole.methods.arguments import constructor_calls, remake, wanted_picture
from uqhole.methods.capabilities import Capabilities
from uqhole.metrics.flags import threshold_of
from uqhole.metrics.scoreboard import Scoreboard
from uqhole.metrics.uncertainty import baseline_scores
from uqhole.nn.likelihoods import Likelihood
from uqhole.nn.pretrained import restoring
from uqhole.ranges import Extremes, Ranges
from uqhole.seeds import seeded
from uqhole.storage.checkpoints import Checkpoint
from uqhole.storage.files import FORMAT
from uqhole.storage.migrations import CALIBRATION, METHOD

StartFrom = Callable[[nn.Module, int], None]


class Predictor(LightningModule, ABC):
    """What evaluation, sweeps and serving see of a method: ``sample``, a likelihood and a size.

    Each validation during a fit calibrates it: that sets a regression's noise level, and the ``threshold`` of
    epistemic uncertainty for flagging. So does the next validation after ``awaits_calibration`` is set.
    """

    capabilities: ClassVar[Capabilities] = Capabilities()

    # Set by `build`.
    description: DataDescription
    seed: int
    network_parameters: int
    likelihood: Likelihood

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "capabilities" not in vars(cls):
            cls.capabilities = replace(cls.capabilities, plain_loss=False)

    def __init__(self, given: loaders.Given) -> None:
        super().__init__()
        self.scoreboard = Scoreboard()
        self._given = given
        self._read_from_loader = False
        self.threshold: float | None = None
        self.awaits_calibration = True
        self.extremes = Extremes()  # of a user's own batches; our DataModule keeps its own
        calls = constructor_calls(self)
        self.given_arguments = calls[-1]
        # As plain values, which `save_hyperparameters` would not make them, so that weights_only loads them.
        self.save_hyperparameters({})
        self.hparams.update(to_plain({name: value for call in calls[1:] for name, value in call.items()}))
        self._hparams_initial = deepcopy(self.hparams)

    @abstractmethod
    def sample(self, x: Tensor) -> Tensor:
        """Plausible outputs for inputs [batch, *shape], as [samples, batch, outputs]."""

    @abstractmethod
    def build(self, description: DataDescription, seed: int = 0) -> None:
        """Make the model and its likelihood, now that the data is known."""

    @property
    @abstractmethod
    def outputs(self) -> int:
        """The last axis of a sample: the classes, the mean, or the mean and the noise."""

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this round every hook, and a module's checks on it add up to a twentieth of a step.
        if name == "_current_fx_name":
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    def forward(self, x: Tensor) -> Tensor:
        return self.sample(x)

    @property
    def is_built(self) -> bool:
        return hasattr(self, "likelihood")

    def training_set(self, given: loaders.Given | None = None) -> TrainingSet:
        """The data that the Trainer fits on."""
        loader = self.trainer.train_dataloader
        if not isinstance(loader, TrainingSet):
            # Lightning has no public way to the loader before training starts, or before it is sharded.
            loader = self.trainer.fit_loop._data_source.dataloader()
        if isinstance(loader, TrainingSet):
            return loader
        return loaders.LoaderSet(
            loader, self.trainer, given or self._given, self.description if self.is_built else None
        )

    def setup(self, stage: str) -> None:
        self.scoreboard.clear()
        if self.is_built and stage != "fit":
            return
        data = getattr(self.trainer, "datamodule", None)
        if isinstance(data, DescribedData):
            data.suit(wanted_picture(self.hparams))
        if self.is_built:
            self.adapt()
        elif isinstance(data, DescribedData):
            self.build(data.description, data.seed or 0)
        elif stage == "fit":
            # From PyTorch's own generator, so that seed_everything has its usual effect.
            self.build(
                *self.trainer.strategy.broadcast((self.described(self._given), int(torch.randint(2**31, ()))))
            )
            self._read_from_loader = True

    def described(self, given: loaders.Given) -> DataDescription:
        """The data that the Trainer is about to fit on."""
        data = getattr(self.trainer, "datamodule", None)
        return data.description if isinstance(data, DescribedData) else self.training_set(given).describe()

    @abstractmethod
    def adapt(self) -> None:
        """Get ready for a fit although it is built, since the data may not be what it was built for."""

    def baseline(self, x: Tensor) -> Tensor | None:
        """The outputs [batch, outputs] of the model beneath, if the samples are drawn round one."""
        return None

    def sample_batch(self, batch: Batch, stream: int) -> Tensor:
        """Sample from a stream of its own, so that evaluating repeats and leaves training's alone."""
        with seeded(self.seed, "sample", stream, self.global_rank, device=self.device):
            return self.sample(batch.x)

    def on_validation_start(self) -> None:
        self._share_buffers()
        if self._calibrates:
            self.likelihood.calibrate(None)

    @property
    def _calibrates(self) -> bool:
        trainer = self.trainer
        return (
            self.is_built
            and not trainer.sanity_checking
            and (self.awaits_calibration or trainer.state.fn == "fit")
        )

    def on_test_start(self) -> None:
        self._share_buffers()

    def on_predict_start(self) -> None:
        self._share_buffers()

    def _share_buffers(self) -> None:
        # DDP shares buffers, such as BatchNorm's, only under automatic optimisation.
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            for buffer in self.buffers():
                torch.distributed.broadcast(buffer, src=0)

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        return self._score("val", self.trainer.val_dataloaders, batch, batch_idx, dataloader_idx)

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        return self._score("test", self.trainer.test_dataloaders, batch, batch_idx, dataloader_idx)

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        """The samples, in the units of the loader's targets."""
        if isinstance(batch, Batch):
            return self._checked_samples(batch, batch_idx)
        plain = loaders.evaluation_batch(self._inputs(batch), None, None, 0, self.trainer)
        return self.likelihood.export(self._checked_samples(plain, batch_idx))[..., : self.outputs]

    def on_validation_epoch_end(self) -> None:
        if self._calibrates and (scores := self.scoreboard.gathered().get("val")):
            self.threshold = threshold_of(scores["epistemic"], scores["outside"])
            if panel := self.scoreboard.panels.get("val"):
                labels = scores["label"][torch.searchsorted(scores["row"], panel["row"])]
                self.likelihood.calibrate(panel["samples"].transpose(0, 1), labels)
            self.awaits_calibration = False
        self._log_metrics()

    def on_test_epoch_end(self) -> None:
        self._log_metrics()

    def _inputs(self, batch: Any) -> Tensor:
        self._require_built()
        x, shape = loaders.inputs_of(batch), tuple(self.description.shape)
        require(
            x.dim() == len(shape) + 1,
            f"The inputs have the shape {list(x.shape[1:])}, but the model takes {list(shape)}.",
        )
        return x.to(self.dtype)

    def _require_built(self) -> None:
        require(self.is_built, f"This {type(self).__name__} is not trained. Fit it, or give a ckpt_path.")

    def _checked_samples(self, batch: Batch, stream: int) -> Tensor:
        self._require_built()
        # Mixed precision would round the samples, and the rounding would count as uncertainty.
        with torch.autocast(self.device.type, enabled=False):
            samples = self.sample_batch(batch, stream)
        require(
            isinstance(samples, Tensor) and samples.shape[1:] == (len(batch.x), self.outputs),
            f"{type(self).__name__}.sample must return a tensor [samples, batch, outputs].",
        )
        return samples

    def _score(self, stage: str, sets: Any, batch: Any, batch_idx: int, place: int) -> Tensor:
        name, loader = _named_loader(stage, sets, place)
        labelled = stage == "val" or name == "test"
        if not isinstance(batch, Batch):
            x, y = self._inputs(batch), loaders.pair_of(batch)[1] if labelled else None
            if y is not None:
                if self.description.task == "classification":
                    loaders.check_labels(y, self.outputs)
                y = loaders.targets_for(y, self.description)
            batch = loaders.evaluation_batch(x, y, loader, self.scoreboard.seen[name], self.trainer)
        samples = self._checked_samples(batch, batch_idx)
        scores = self.likelihood.scores(samples, batch.y if labelled else None)
        scores["outside"] = self._outside(batch)
        if stage == "test" and "energy" in scores:
            stream = seeded(self.seed, "sample", batch_idx, self.global_rank, device=self.device)
            with torch.autocast(self.device.type, enabled=False), stream:
                own = self.baseline(batch.x)
            scores |= {} if own is None else baseline_scores(own)
        keeps = stage == "test" or (self._calibrates and self.description.task == "regression")
        kept = self.likelihood.export(samples) if keeps else None
        self.scoreboard.add(name, scores, batch.rows, batch.count, kept)
        return samples

    def _outside(self, batch: Batch) -> Tensor:
        if batch.outside is not None:
            return batch.outside
        ranges = self.extremes.ranges
        return ranges.outside(batch.x) if ranges else torch.zeros(len(batch.x), dtype=torch.bool)

    def _log_metrics(self) -> None:
        metrics = self.scoreboard.metrics(self.likelihood.summarise)
        self.scoreboard.clear()
        if metrics and not self.trainer.barebones:
            # Every process holds the whole result. Syncing it again only keeps Lightning from warning.
            self.log_dict(metrics, sync_dist=True)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._require_built()
        path = path_of(type(self)) or f"{type(self).__module__}.{type(self).__name__}"
        checkpoint["hyper_parameters"] = to_plain(self.hparams) | {"_class_path": path}  # LightningCLI's key
        checkpoint[METHOD] = {
            "format": FORMAT,
            "class_path": path,
            "init_args": to_plain(self.given_arguments),
            "description": asdict(self.description),
            "seed": self.seed,
        }
        checkpoint[CALIBRATION] = {
            "threshold": self.threshold,
            "likelihood": self.likelihood.calibration,
            "ranges": (ranges := self.extremes.ranges) and asdict(ranges),
        }

    def restore_calibration(self, stored: Checkpoint) -> None:
        found = stored.calibration
        self.threshold, self.awaits_calibration = found["threshold"], False
        self.likelihood.calibration = dict(found["likelihood"])
        self.extremes = Extremes(found["ranges"] and Ranges(**found["ranges"]))

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored = Checkpoint.of(checkpoint)
        if stored.has_method:
            found = stored.description, stored.seed
            if (
                self.is_built and self._trainer and self.trainer.state.fn == "fit"
            ):  # it may resume on more data
                found = replace(stored.description, size=self.description.size), stored.seed
            if not self.is_built or (self._read_from_loader and found != (self.description, self.seed)):
                with restoring():
                    self.build(*found)
            self.restore_calibration(stored)
            if stored.in_float64(self) and (self._trainer is None or self.trainer.precision == "64-true"):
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
        """The trained method, in evaluation mode, from a plain Trainer's checkpoint or a run's.

        It is on the CPU unless ``map_location`` names a device. Keywords replace the stored arguments.
        ``trust`` names your modules or classes that the checkpoint may import, as for ``uqhole.load``.
        """
        require(hparams_file is None, "The checkpoint holds the arguments. Give any changes as keywords.")
        stored = Checkpoint.read(checkpoint_path, weights_only is not False, run_only=False)
        method = cls.restored(stored, overrides, trust, strict is not False)
        return method.to(map_location) if isinstance(map_location, str | int | torch.device) else method

    @classmethod
    def restored(
        cls, stored: Checkpoint, overrides: dict[str, Any], trust: Trust, strict: bool = True
    ) -> Self:
        method = remake(cls, stored, overrides, trust)
        with restoring(strict):
            method.build(stored.description, stored.seed)
        method.on_load_checkpoint(stored.content)
        stored.restore(method, strict)
        return method.eval()


def _named_loader(stage: str, sets: Any, place: int) -> tuple[str, Any]:
    """The first loader has the stage's name. Further test loaders are OOD sets, named by key or place."""
    if isinstance(sets, Mapping):
        key, loader = list(sets.items())[place]
    else:
        several = isinstance(sets, Sequence) and not isinstance(sets[0], Tensor | tuple | list)
        key, loader = place, sets[place] if several else sets
    if isinstance(loader, NamedSet):
        return loader.name, loader
    return (stage if not place else f"val_{key}" if stage == "val" else str(key)), loader
