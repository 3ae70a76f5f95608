"""Fits and calibrates the mend of a network that has an output for each pixel or each token."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

import torch
from torch import Tensor

from uqhole.adapters.base import FEWEST_ROWS
from uqhole.adapters.chunks import Reading
from uqhole.adapters.dense import ElementLabels
from uqhole.adapters.network import NetworkAdapter
from uqhole.core.batch import Batch
from uqhole.core.description import DataDescription
from uqhole.core.ranges import Extremes
from uqhole.data.reasons import format_number
from uqhole.errors import notify, require
from uqhole.likelihoods import LIKELIHOODS
from uqhole.model.calibration import Calibrator, as_held_out
from uqhole.model.guard import Guard
from uqhole.model.model import Model
from uqhole.model.plain import MendedElements
from uqhole.model.scoring import Scorer
from uqhole.model.verification import verify_elements
from uqhole.posteriors.elements import drawn_elements, lengths_of, summaries_of
from uqhole.storage.spool import Spool

AMPLY_SPARED = 30  # examples, up to which every third is spared, and beyond which every tenth


def mend_elements(
    subject: NetworkAdapter, reading: Reading, y: Any, val: Any, seed: int, options: dict[str, Any]
) -> Model:
    """Mend a network from the ``reading`` of its training examples, and any ``val``, as (x, y)."""
    verify_elements(subject.name, subject.reference_rows(None))
    method = _fit(subject, y, reading, seed, options, val is not None)
    if val is not None:
        _calibrate(method, subject, *val)
    return Model(method, subject)


def _fit(
    subject: NetworkAdapter, y: Any, reading: Reading, seed: int, options: dict[str, Any], has_val: bool
) -> MendedElements:
    """Fit to a few elements of each example. With no ``val``, some examples are spared to stand in for it."""
    labels, extremes, guard = ElementLabels(y, reading[0], subject.element_labels), Extremes(), Guard()
    spared: list[tuple[Tensor, ...]] = []
    summaries: list[Tensor] = []
    targets: list[Tensor] = []
    errors: list[float] = []
    numbers = count()

    def elements() -> Iterator[tuple[Tensor, Tensor]]:
        for chunk in reading[1]:
            features, outputs = chunk.x.features, chunk.x.outputs
            require(
                features.isfinite().all() and outputs.isfinite().all(),
                f"The {subject.name}'s outputs or features are not finite on some examples. Remove those.",
            )
            extremes.add(chunk.raw)
            guard.add(chunk.keys, torch.zeros(len(chunk.raw)))
            own = labels.take(chunk, needed=subject.task == "regression") or outputs.max(1).indices
            for row, (truth, summary) in enumerate(
                zip(own, summaries_of(features, chunk.x.mask), strict=True)
            ):
                number, no_label = next(numbers), -1 if subject.classes else torch.nan
                real = chunk.x.mask[row] if len(chunk.x.mask) else torch.ones_like(truth, dtype=torch.bool)
                if not has_val and (number + 1) % (3 if len(spared) < AMPLY_SPARED else 10) == 0:
                    z = drawn_elements(features[row], real.long() - 1, seed, "spared", number)[0]
                    spared.append((z, summary, lengths_of(outputs, chunk.x.mask)[row]))
                    continue
                summaries.append(summary)
                if subject.elements == "tokens" and subject.classes:  # marks and word pieces are familiar too
                    truth = truth.where(truth >= 0, outputs[row].argmax(0))
                z, drawn = drawn_elements(
                    features[row], truth.where(real, no_label), seed, "elements", number
                )
                if len(drawn):
                    targets.append(drawn if subject.task == "regression" else drawn[:1])
                    if subject.task == "regression":
                        errors.append(float((outputs[row, 0] - truth).square().nanmean()))
                    yield z, drawn
        labels.require_all_taken()

    with Spool(elements()) as spool:
        size = next(numbers)
        require(size >= FEWEST_ROWS, f"A mend needs at least {FEWEST_ROWS} examples, and x has {size}.")
        require(targets, "No element of x has a label. Check the labels, and ignore_label.")
        width, classes = next(iter(spool))[0].shape[1], subject.classes
        about = DataDescription(
            (width,), 0, size, None, subject.task, elements=subject.elements, classes=classes
        )
        outputs, scale = LIKELIHOODS[about.kind].describe(torch.cat(targets), len(classes or ()) or None)
        method = MendedElements(replace(about, outputs=outputs, target_scale=scale), seed, **options)
        method.extremes, method.guard = extremes, guard
        if scale:
            error = torch.tensor(errors).mean().sqrt()
            require(
                error < 2 * scale[1],
                f"The {subject.name} is off by about {format_number(float(error))}, and the labels vary by "
                f"only {format_number(scale[1])}. Give them in the units that it was trained on.",
            )
            method.scoring.set_noise(error / scale[1])
        method.fit_elements(spool, torch.stack(summaries), spared)
    return method


@torch.no_grad()
def _calibrate(method: MendedElements, subject: NetworkAdapter, x: Any, y: Any) -> None:
    """Calibrate on examples that pass by once, since their maps would not fit in memory together."""
    examples, chunks = subject.read(x)
    labels, about = ElementLabels(y, examples, subject.element_labels), method.description
    calibrator, seen = Calibrator(Scorer(method)), 0
    calibrator.start(())
    assert method.extremes.ranges
    for chunk in as_held_out(method, None, chunks):
        own, rows = labels.take(chunk, needed=False), seen + torch.arange(len(chunk.raw))
        targets: Any = own and [method.scoring.targets(each, about) for each in own]
        calibrator.labelled, seen = bool(own), seen + len(rows)
        calibrator.add(
            Batch(chunk.x, targets, rows, len(rows), 1.0, method.extremes.ranges.outside(chunk.raw))
        )
    labels.require_all_taken()
    require(seen >= FEWEST_ROWS, f"val needs at least {FEWEST_ROWS} examples, and has {seen}.")
    if not calibrator.labelled:
        notify("val has no labels, so it sets the threshold for flagging, and does not correct the quality.")
    calibrator.finish()
