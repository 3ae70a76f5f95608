"""How any method is validated, tested and calibrated: from its samples and its likelihood alone."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from uqhole.backbones.modes import evaluating
from uqhole.core.batch import Batch, NamedSet
from uqhole.core.inputs import Inputs, WithRaw, leaves, magnitudes, placed, rows_in
from uqhole.core.processes import copy_from_first, sharing
from uqhole.core.ranges import Extremes
from uqhole.core.seeds import seeded
from uqhole.errors import require
from uqhole.methods.base import loaders
from uqhole.methods.base.sampler import Sampler
from uqhole.metrics.flags import reference_of, threshold_of
from uqhole.metrics.scoreboard import Scoreboard
from uqhole.metrics.uncertainty import baseline_scores
from uqhole.model.draws import SteadySampler


class EvaluatedSampler(Sampler):
    """Each validation during a fit calibrates it: that sets a regression's noise level, and the ``threshold``
    of epistemic uncertainty for flagging. So does the next validation after ``awaits_calibration`` is set.
    """

    def __init__(self, given: loaders.Given) -> None:
        super().__init__(given)
        self.scoreboard = Scoreboard()
        self.threshold: float | None = None
        self.served_threshold: float | None = None
        """Serving fixes a method's random draws, which shifts the level of its uncertainty."""
        self.references: dict[str, list[float]] = {}
        """For monitoring: the ``reference_of`` the validation rows, as ``tested`` and as ``served``."""
        self._steady: list[SteadySampler] = []  # while it calibrates, if it draws
        self.awaits_calibration = True
        self.extremes = Extremes()  # of a user's own batches; our DataModule keeps its own

    def sample_batch(self, batch: Batch, stream: int) -> Tensor:
        """Sample from a stream of its own, so that evaluating repeats and leaves training's alone."""
        with seeded(self.seed, "sample", stream, self.global_rank, device=self.device):
            return self.sample(batch.x)

    def checked_samples(self, batch: Batch, stream: int) -> Tensor:
        self._require_built()
        # Mixed precision would round the samples, and the rounding would count as uncertainty.
        with torch.autocast(self.device.type, enabled=False):
            samples = self.sample_batch(batch, stream)
        require(
            isinstance(samples, Tensor) and samples.shape[1:] == (rows_in(batch.x), self.outputs),
            f"{type(self).__name__}.sample must return a tensor [samples, batch, outputs].",
        )
        return samples

    def calibrate(self, held_out: Iterable[Batch]) -> None:
        """As a validation does, with no Trainer."""
        self.scoreboard.clear()
        self.likelihood.calibrate(None)
        with torch.no_grad(), evaluating(self):
            self._start_calibrating(held_out)
            for place, batch in enumerate(held_out):
                self._add("val", batch, place, labelled=True, keeps_samples=self.likelihood.has_noise)
        self._calibrate_on_scores()
        self.scoreboard.clear()

    def score(self, sets: Iterable[Any]) -> Scoreboard:
        """As a test does, with no Trainer. Each set is a ``NamedSet`` of batches."""
        self.scoreboard.clear()
        with torch.no_grad(), evaluating(self):
            for batches in sets:
                for place, batch in enumerate(batches):
                    self._add(batches.name, batch, place, batches.name == "test", True, with_baselines=True)
        return self.scoreboard

    def _start_calibrating(self, held_out: Iterable[Batch]) -> None:
        self.fit_held_out(held_out)
        steady = SteadySampler(self, only_if_random=True)
        self._steady = [steady] if steady.drawn and steady.takes_batches else []

    def _calibrate_on_scores(self) -> None:
        self._steady = []
        if scores := self.scoreboard.gathered().get("val"):
            served = scores.pop("served_epistemic", None)
            self.served_threshold = None if served is None else threshold_of(served, scores["outside"])
            self.threshold = threshold_of(scores["epistemic"], scores["outside"])
            levels = {
                "tested": scores["epistemic"],
                "served": scores["epistemic"] if served is None else served,
            }
            self.references = {name: reference_of(level, scores["outside"]) for name, level in levels.items()}
            if panel := self.scoreboard.panels.get("val"):
                labels = scores["label"][torch.searchsorted(scores["row"], panel["row"])]
                self.likelihood.calibrate(panel["samples"].transpose(0, 1), labels)
            self.awaits_calibration = False

    @property
    def _calibrates(self) -> bool:
        trainer = self.trainer
        is_due = self.awaits_calibration or trainer.state.fn == "fit"
        return self.is_built and is_due and not trainer.sanity_checking

    def on_validation_start(self) -> None:
        self._share_buffers()
        if self._calibrates:
            self.likelihood.calibrate(None)
            in_full = torch.autocast(self.device.type, enabled=False)
            with sharing(self.trainer), torch.no_grad(), in_full, evaluating(self):
                self._start_calibrating(self._validation_batches())

    def _validation_batches(self) -> Iterator[Batch]:
        """As ``validation_step`` is about to get them."""
        trainer, seen = self.trainer, 0
        _, loader = _named_loader("val", trainer.val_dataloaders, 0)
        hooks = getattr(trainer, "datamodule", None) or self
        limit = trainer.num_val_batches[0]
        for batch in islice(loader, None if limit == math.inf else int(limit)):
            converted = trainer.precision_plugin.convert_input(batch)
            moved = trainer.strategy.batch_to_device(hooks.on_before_batch_transfer(converted, 0))
            yield (ready := self._as_batch(moved, seen, loader, labelled=True))
            seen += len(ready.rows)

    def on_test_start(self) -> None:
        self._share_buffers()

    def on_predict_start(self) -> None:
        self._share_buffers()

    def _share_buffers(self) -> None:
        # DDP shares buffers, such as BatchNorm's, only under automatic optimisation.
        with sharing(self.trainer):
            for buffer in self.buffers():
                copy_from_first(buffer)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if isinstance(batch, Batch) and isinstance(batch.x, WithRaw):  # float64, which some devices lack
            moved = super().transfer_batch_to_device(
                batch._replace(x=batch.x.prepared), device, dataloader_idx
            )
            return moved._replace(x=WithRaw(moved.x, batch.x.raw))
        if isinstance(batch, Batch) and getattr(batch.x, "device", None) == device:  # as training batches are
            return batch
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        name, loader = _named_loader("val", self.trainer.val_dataloaders, dataloader_idx)
        batch = self._as_batch(batch, self.scoreboard.seen[name], loader, labelled=True)
        return self._add(name, batch, batch_idx, True, self._calibrates and self.likelihood.has_noise)

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        name, loader = _named_loader("test", self.trainer.test_dataloaders, dataloader_idx)
        batch = self._as_batch(batch, self.scoreboard.seen[name], loader, labelled=name == "test")
        return self._add(name, batch, batch_idx, name == "test", keeps_samples=True, with_baselines=True)

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        """The samples, in the units of the loader's targets."""
        if isinstance(batch, Batch):
            return self.checked_samples(batch, batch_idx)
        plain = loaders.evaluation_batch(self._inputs(batch), None, None, 0, self.trainer)
        return self.likelihood.export(self.checked_samples(plain, batch_idx))[..., : self.outputs]

    def on_validation_epoch_end(self) -> None:
        if self._calibrates:
            with sharing(self.trainer):
                self._calibrate_on_scores()
        self._log_metrics()

    def on_test_epoch_end(self) -> None:
        self._log_metrics()

    def _inputs(self, batch: Any) -> Inputs:
        self._require_built()
        x = loaders.inputs_of(batch)
        loaders.check_inputs(x, self.description)
        return placed(x, leaves(x)[0].device, self.dtype)  # type: ignore[arg-type]

    def _require_built(self) -> None:
        require(self.is_built, f"This {type(self).__name__} is not trained. Fit it, or give a ckpt_path.")

    def _as_batch(self, batch: Any, seen: int, loader: Any, labelled: bool) -> Batch:
        if isinstance(batch, Batch):
            return batch
        x, y = self._inputs(batch), loaders.pair_of(batch)[1] if labelled else None
        if y is not None:
            self.likelihood.check_labels(y, self.description)
            y = self.likelihood.targets(y, self.description)
        return loaders.evaluation_batch(x, y, loader, seen, self.trainer)

    def _add(
        self,
        name: str,
        batch: Batch,
        place: int,
        labelled: bool,
        keeps_samples: bool,
        with_baselines: bool = False,
    ) -> Tensor:
        samples = self.checked_samples(batch, place)
        scores = self.likelihood.scores(samples, batch.y if labelled else None)
        scores["outside"] = self._outside(batch)
        for steady in self._steady if name == "val" else ():
            with torch.autocast(self.device.type, enabled=False):
                scores["served_epistemic"] = self.likelihood.scores(steady(batch.x), None)["epistemic"]
        if with_baselines and "energy" in scores:
            stream = seeded(self.seed, "sample", place, self.global_rank, device=self.device)
            with torch.autocast(self.device.type, enabled=False), stream:
                own = self.baseline(batch.x)
            scores |= {} if own is None else baseline_scores(own)
        kept = self.likelihood.export(samples) if keeps_samples else None
        self.scoreboard.add(name, scores, batch.rows, batch.count, kept)
        return samples

    def _outside(self, batch: Batch) -> Tensor:
        if batch.outside is not None:
            return batch.outside
        ranges = self.extremes.ranges
        return (
            ranges.outside(magnitudes(batch.x)) if ranges else torch.zeros(rows_in(batch.x), dtype=torch.bool)
        )

    def _log_metrics(self) -> None:
        with sharing(self.trainer):
            metrics = self.scoreboard.metrics(self.likelihood.summarise)
        self.scoreboard.clear()
        if metrics and not self.trainer.barebones:
            # Every process holds the whole result. Syncing it again only keeps Lightning from warning.
            self.log_dict(metrics, sync_dist=True)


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
