"""Lightning's steps and hooks for validating, testing and predicting, which hand each batch to the scorer."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from uqhole.core.batch import Batch, NamedSet
from uqhole.core.description import check_inputs
from uqhole.core.inputs import Inputs, WithRaw, leaves, placed
from uqhole.core.processes import copy_from_first, sharing
from uqhole.errors import require
from uqhole.methods.base import loaders
from uqhole.methods.base.building import BuiltModule
from uqhole.model.calibration import Calibrator
from uqhole.model.plan import PostHocPlan
from uqhole.model.scoring import Scorer


class ScoredModule(BuiltModule):
    """Lets any Trainer validate and test a method.

    Each validation during a fit calibrates it, and so does the next one while it ``awaits_calibration``.
    The next validation also fits any ``posthoc_plan``.
    """

    def __init__(self, given: loaders.Given) -> None:
        super().__init__(given)
        self.scorer = Scorer(self)
        self.awaits_calibration = True
        self.posthoc_plan: PostHocPlan | None = None
        self._calibrator: Calibrator | None = None

    def outdate_calibration(self) -> None:
        """Note that the weights change, which voids any conformal guarantee."""
        self.awaits_calibration, self.calibration.posthoc = True, None

    def restore_calibration(self, record: dict[str, Any]) -> None:
        super().restore_calibration(record)
        self.awaits_calibration = False

    def _on_validation_start(self) -> None:
        self._share_buffers()
        trainer, self._calibrator = self.trainer, None
        is_due = self.awaits_calibration or trainer.state.fn == "fit"
        if self.is_built and (is_due or self.posthoc_plan) and not trainer.sanity_checking:
            self._calibrator = Calibrator(self.scorer, self.posthoc_plan)
            if is_due:
                with sharing(trainer):
                    self._calibrator.start(self._validation_batches())

    def _validation_batches(self) -> Iterator[Batch]:
        """Yield the batches as ``validation_step`` is about to get them."""
        trainer, seen = self.trainer, 0
        _, loader = _named_loader("val", trainer.val_dataloaders, 0)
        hooks = getattr(trainer, "datamodule", None) or self
        limit = trainer.num_val_batches[0]
        for batch in islice(loader, None if limit == math.inf else int(limit)):
            converted = trainer.precision_plugin.convert_input(batch)
            moved = trainer.strategy.batch_to_device(hooks.on_before_batch_transfer(converted, 0))
            yield (ready := self._as_batch(moved, seen, loader, labelled=True))
            seen += len(ready.rows)

    def _on_test_start(self) -> None:
        self._share_buffers()

    def _on_predict_start(self) -> None:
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
            return moved._replace(x=batch.x._replace(prepared=moved.x))
        if isinstance(batch, Batch) and getattr(batch.x, "device", None) == device:  # as training batches are
            return batch
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        self._is_scored = True
        name, loader = _named_loader("val", self.trainer.val_dataloaders, dataloader_idx)
        batch = self._as_batch(batch, self.scorer.board.seen[name], loader, labelled=True)
        if self._calibrator and name == "val":
            return self._calibrator.add(batch)
        return self.scorer.add_validation(name, batch)

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        self._is_scored = True
        name, loader = _named_loader("test", self.trainer.test_dataloaders, dataloader_idx)
        batch = self._as_batch(batch, self.scorer.board.seen[name], loader, labelled=name == "test")
        return self.scorer.add_test(name, batch)

    def _on_validation_batch_end(self, outputs: Any, *batch: Any, **named: Any) -> None:
        if not vars(self).pop("_is_scored", False):  # since a subclass has replaced the step
            ScoredModule.validation_step(self, *batch, **named)
            del self._is_scored

    def _on_test_batch_end(self, outputs: Any, *batch: Any, **named: Any) -> None:
        if not vars(self).pop("_is_scored", False):
            ScoredModule.test_step(self, *batch, **named)
            del self._is_scored

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        """Return the samples, in the units of the loader's targets."""
        self._require_built()
        if isinstance(batch, Batch):
            return self.scorer.draw(batch.x, batch_idx, batch.level).samples
        samples = self.scorer.draw(self._inputs(batch), batch_idx).samples
        if self.description.elements:
            return self.scoring.labels(samples[:, :, :1]) if self.scoring.has_noise else samples
        return self.scoring.export(samples)[..., : self.outputs]

    def _on_validation_epoch_end(self) -> None:
        if self._calibrator:
            with sharing(self.trainer):
                self._calibrator.finish()
            self.awaits_calibration, self.posthoc_plan, self._calibrator = False, None, None
        self._log_metrics()

    def _on_test_epoch_end(self) -> None:
        self._log_metrics()

    def _inputs(self, batch: Any) -> Inputs:
        self._require_built()
        x = loaders.inputs_of(batch)
        check_inputs(x, self.description)
        return placed(x, leaves(x)[0].device, self.dtype)  # type: ignore[arg-type]

    def _require_built(self) -> None:
        require(self.is_built, f"This {type(self).__name__} is not trained. Fit it, or give a ckpt_path.")

    def _as_batch(self, batch: Any, seen: int, loader: Any, labelled: bool) -> Batch:
        self._require_built()
        if isinstance(batch, Batch):
            return batch
        x, y = self._inputs(batch), loaders.pair_of(batch)[1] if labelled else None
        if y is not None:
            self.scoring.check_labels(y, self.description)
            y = self.scoring.targets(y, self.description)
        return loaders.evaluation_batch(x, y, loader, seen, self.trainer)

    def _log_metrics(self) -> None:
        with sharing(self.trainer):
            metrics = self.scorer.metrics()
        self.scorer.clear()
        if metrics and not self.trainer.barebones:
            # Every process holds the whole result. Syncing it again only keeps Lightning from warning.
            self.log_dict(metrics, sync_dist=True)


def _named_loader(stage: str, sets: Any, index: int) -> tuple[str, Any]:
    """Name a loader. The first has the stage's name, and further ones are named by key or index."""
    if isinstance(sets, Mapping):
        key, loader = list(sets.items())[index]
    else:
        several = isinstance(sets, Sequence) and not isinstance(sets[0], Tensor | tuple | list)
        key, loader = index, sets[index] if several else sets
    if isinstance(loader, NamedSet):
        return loader.name, loader
    return (stage if not index else f"val_{key}" if stage == "val" else str(key)), loader
