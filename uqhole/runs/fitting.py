"""From a method and data to a Model. With one seed it gives what a run gives."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment

from uqhole.adapters.chunks import Chunk
from uqhole.adapters.method import MethodAdapter
from uqhole.config.parser import DEFAULT_EPOCHS
from uqhole.core.seeds import seeded
from uqhole.data.examples import Subset
from uqhole.data.module import DataModule
from uqhole.errors import notify, require
from uqhole.methods.base.arguments import wanted_inputs
from uqhole.methods.base.fitted import FittedMethod
from uqhole.methods.base.predictor import Predictor
from uqhole.model.calibration import as_held_out, calibrate
from uqhole.model.model import Model
from uqhole.model.plan import PostHocPlan
from uqhole.runs.building import NO_VALIDATION, build_for
from uqhole.runs.callbacks.span import SpanTraining
from uqhole.runs.trainer import quiet_lightning


def fit_model(
    method: Predictor,
    data: DataModule,
    seed: int = 0,
    max_epochs: int = DEFAULT_EPOCHS,
    accelerator: str = "cpu",
    posthoc: PostHocPlan | None = None,
) -> Model:
    """Fit the method itself, and calibrate it on the validation rows. Nothing is written or printed."""
    require(max_epochs > 0, f"max_epochs must be at least 1, not {max_epochs}.")
    require(
        not getattr(method, "mended", None),
        "A trained model was not trained on the inputs that are prepared here. Mend it under a plain "
        "Trainer.",
    )
    with seeded(seed, "in memory"):  # which leaves the caller's random numbers alone
        train(method, data, seed, posthoc, accelerator=accelerator, max_epochs=max_epochs)
        if held_out := data.val_dataloader():
            calibrate(method, held_out[0], posthoc)
        elif method.scoring.has_noise:
            notify(NO_VALIDATION)
        return Model(method, MethodAdapter(method, data.preparation))


def note_rows(method: Predictor, data: DataModule) -> None:
    """Show the method's guard the training rows, and check and count the validation rows.

    Streamed rows are not read again for this. A checkpoint knows them by its provenance.
    """
    # In the source's order, since scattered rows would page in most of a mapped file.
    train, val, preparation = data.training.train.in_order(), data.training.val.in_order(), data.preparation

    def chunks(examples: Subset) -> Iterator[Chunk]:
        for raw in examples.at(torch.arange(len(examples)).split(method.description.chunk)):
            yield Chunk(None, raw, whole=preparation.scaling(raw) if preparation.scaling.tree else None)

    if not train.source.stamp:
        labels = np.asarray(train.labels)
        targets = torch.zeros(len(train)) if preparation.legend else preparation.targets(labels, data.dataset)
        method.guard.add(torch.cat([chunk.keys for chunk in chunks(train)]), targets)
    if len(val) and not val.source.stamp:  # our own split is not the user's to correct
        deque(as_held_out(method, preparation, chunks(val), refuses=bool(data.val)), maxlen=0)


def train(
    method: Predictor, data: DataModule, seed: int, posthoc: PostHocPlan | None = None, **options: Any
) -> None:
    """Build the method and train it, under a Trainer with these ``options`` if it needs one."""
    build(method, data, seed)
    note_rows(method, data)
    if posthoc:
        posthoc.check(len(data.training.val), method.description)
    if isinstance(method, FittedMethod) and options["accelerator"] == "cpu":
        method.fit_to(data.train_dataloader())
    else:
        with quiet_lightning():
            bare_trainer(**options).fit(method, datamodule=data)
        method.trainer = data.trainer = None
    method.eval()


def build(method: Predictor, data: DataModule, seed: int) -> None:
    """Prepare the data as the method wants it, and build the method for that."""
    data.seed, data.keeps_raw = seed if data.seed is None else data.seed, method.takes_raw
    data.prepare_for(wanted_inputs(method.hparams))
    build_for(method, data, seed)


def bare_trainer(**options: Any) -> Trainer:
    """Make a Trainer that neither validates nor writes."""
    return Trainer(
        devices=1,
        limit_val_batches=0,
        barebones=True,
        use_distributed_sampler=False,
        callbacks=[SpanTraining()],
        plugins=[LightningEnvironment()],  # one process, even inside a cluster's job
        **options,
    )
