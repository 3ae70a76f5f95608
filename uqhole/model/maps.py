"""What a model gives for each pixel or each token: its maps, their picture, and the limit on misses."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqhole.adapters.chunks import Chunk
from uqhole.core.inputs import main_tensor
from uqhole.core.sampled import Sampled
from uqhole.data.labels import positions
from uqhole.errors import UserError, listed, require, suggestion
from uqhole.likelihoods.dense import Dense
from uqhole.metrics.uncertainty import Scores
from uqhole.model.base import BaseModel, Part, is_empty
from uqhole.model.decisions.misses import MissLimit, share_below
from uqhole.model.labelled import LabelledPass


def _likelihood(model: BaseModel, called: str) -> Dense:
    if not isinstance(likelihood := model.sampler.scoring, Dense):
        raise UserError(f"{called} is for a model with an output for each pixel or each token. Use predict.")
    return likelihood


def maps_of(model: BaseModel, chunk: Chunk, sampled: Sampled) -> Iterator[Scores]:
    """Yield each example's maps, at its own size and on the CPU. Padding has −1 or 0."""
    likelihood = _likelihood(model, "maps")
    for row in range(len(chunk.raw)):
        maps = likelihood.maps(sampled, row, None if chunk.sizes is None else chunk.sizes[row].tolist())
        del maps["total"]
        if sampled.mask is not None:
            fills = {"prediction": likelihood.no_label}
            maps = {k: v.masked_fill(~sampled.mask[row], fills.get(k, 0)) for k, v in maps.items()}
        if model.sampler.description.elements == "tokens" and "probabilities" in maps:
            maps["probabilities"] = maps["probabilities"].T
        yield {name: values.cpu() for name, values in maps.items()}


def _each(model: BaseModel, inputs: Any, called: str) -> Iterator[tuple[Tensor, Scores]]:
    _likelihood(model, called)
    require(not is_empty(inputs), "The batch has no examples.")
    for chunk in model.adapter.read(inputs)[1]:
        yield from zip(main_tensor(chunk.whole), maps_of(model, chunk, model.sampled(chunk)), strict=True)


@torch.no_grad()
def all_maps(model: BaseModel, inputs: Any) -> dict[str, Any]:
    each = [maps for _, maps in _each(model, inputs, "maps")]
    require(each, "The loader gives no batch.")
    join: Any = torch.stack if len({maps["epistemic"].shape for maps in each}) == 1 else list
    return {name: join([maps[name] for maps in each]) for name in each[0]}


@torch.no_grad()
def figure_of(model: BaseModel, inputs: Any) -> Any:
    from uqhole.plots.masks import MOST_SHOWN, Shown, mask_figure  # a served model needs no matplotlib

    shown: list[Shown] = []
    for image, maps in _each(model, inputs, "figure"):
        require(len(shown) < MOST_SHOWN, f"figure draws up to {MOST_SHOWN} examples. Give fewer.")
        shown.append(Shown("", image, maps))
    return mask_figure(shown, model.classes, covered_class(model))


def covered_class(model: BaseModel) -> Any:
    return model.sampler.scoring.calibration.get("misses", {}).get("of")


def limit_misses(model: BaseModel, max_missed: float, x: Any, y: Any, of: Any) -> MissLimit:
    """Fit the limit to held-out examples, and have the likelihood keep it."""
    _likelihood(model, "limit_misses")
    classes = model.classes or []
    require(classes, "limit_misses is for classes, and this model predicts a quantity.")
    require(0 < max_missed < 1, f"The limit is a share above 0 and below 1, such as 0.1, not {max_missed}.")
    require(of is not None or len(classes) == 2, f"Name the class as `of`: one of {listed(classes)}.")
    index = 1 if of is None else int(positions(np.array([of]), classes)[0])
    require(
        index >= 0,
        f"The model has no class {of!r}, but {listed(classes)}.{suggestion(str(of), map(str, classes))}",
    )
    rows = LabelledPass(model).held_out(x, y, lambda *batch: miss_curves(model, index, *batch))
    return keep_miss_limit(model, max_missed, index, rows)


def miss_curves(model: BaseModel, index: int, part: Part, sampled: Sampled) -> Scores:
    """Give each example's ``share_below`` for the elements of a class, and for all."""
    likelihood, misses, areas = _likelihood(model, "limit_misses"), [], []
    for row, labels in enumerate(part.labels):
        chances = likelihood.maps(sampled, row, labels.shape)["probabilities"][index].cpu()
        real = torch.ones_like(labels, dtype=torch.bool) if sampled.mask is None else sampled.mask[row].cpu()
        misses.append(share_below(chances[real & (labels == index)]))
        areas.append(share_below(chances[real]))
    return {"misses": torch.stack(misses), "areas": torch.stack(areas)}


def keep_miss_limit(model: BaseModel, max_missed: float, index: int, rows: Scores) -> MissLimit:
    limit, likelihood = MissLimit.fit(max_missed, model.classes[index], index, rows), model.sampler.scoring  # type: ignore[index]
    likelihood.calibration = likelihood.calibration | {"misses": asdict(limit)}
    return limit
