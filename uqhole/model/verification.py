"""A mend's check of itself on its user's own rows, since no list of adapters is ever complete."""

import torch
from torch import Tensor

from uqhole.adapters.base import ReferenceRows
from uqhole.adapters.chunks import Observed
from uqhole.core.inputs import joined
from uqhole.data.reasons import format_number
from uqhole.errors import UserError, require
from uqhole.model.base import BaseModel

SINGLES = 6
SHARE = 0.01  # of the spread over the rows, up to which a difference is rounding


def verify(model: BaseModel, trial: ReferenceRows) -> None:
    """Refuse a mend that changes a prediction, or for which a row alone is not that row in a batch."""
    name, chunks = model.adapter.name, list(trial.read(slice(None)))
    together = Observed(*joined([chunk.x[:3] for chunk in chunks]))
    found = torch.cat([model.sampled(chunk).prediction for chunk in chunks])  # type: ignore[misc]
    differs = _differs(found, trial.prediction, trial.prediction, trial.rounding, 0)
    if differs.any():
        row = int(differs.int().argmax())
        raise UserError(
            f"The mended model does not predict what the {name} does, on {int(differs.sum())} of "
            f"{len(differs)} rows: {_spelt(found[row], model)} for {_spelt(trial.prediction[row], model)}. "
            "If it draws random numbers as it predicts, fix their seed. Otherwise give x exactly as it takes "
            "it, or wrap it in a model that takes a plain frame or tensor."
        )
    has_gaps = torch.cat([chunk.raw.flatten(1).isnan().any(1) for chunk in chunks])
    for row in _singles(has_gaps) if trial.can_be_cut else ():
        (chunk,) = trial.read(slice(row, row + 1))
        # Rounding may break a tie otherwise, so predictions are compared only where the outputs are equal.
        is_exact = torch.allclose(chunk.x.outputs[0], together.outputs[row], 1e-9, 0)
        for part in ("outputs", "features", "prediction")[: 2 + is_exact]:
            alone, whole = getattr(chunk.x, part), getattr(together, part)
            require(
                not _differs(alone, whole[row : row + 1], whole, trial.rounding, SHARE).any(),
                f"A row alone does not get the {part} that it gets in a batch: the {name} gives "
                f"{_spelt(alone[0])} and {_spelt(whole[row])}. Remove any step that mixes a batch's rows, "
                "such as scaling by the batch's own mean, or that draws random numbers.",
            )


def verify_elements(name: str, trial: ReferenceRows) -> None:
    """Refuse a network of pixels or tokens for which an example alone is not that example in a batch."""
    (together,), (alone,) = trial.read(slice(2)), trial.read(slice(1))
    found, whole = alone.x.outputs.flatten(1), together.x.outputs.flatten(1)
    require(
        not _differs(found, whole[:1], whole, trial.rounding, SHARE / 10).any(),
        f"An example alone does not get the outputs that the {name} gives it in a batch. Remove any step "
        "that mixes a batch's examples, such as scaling by the batch's own mean, or that draws random "
        "numbers.",
    )


def _singles(has_gaps: Tensor) -> list[int]:
    """Choose the rows to try alone, with some that have gaps, which a step may fill from the batch."""
    spread = torch.linspace(0, len(has_gaps) - 1, SINGLES).long()
    return sorted({*spread.tolist(), *has_gaps.nonzero()[:2, 0].tolist()})


def _differs(found: Tensor, expected: Tensor, whole: Tensor, rounding: float, share: float) -> Tensor:
    """Say for each row whether it differs beyond rounding, on the scale of the ``whole`` batch."""
    if not whole.is_floating_point():
        return (found != expected).reshape(len(found), -1).any(1)
    limit = rounding * whole.abs().max() + share * (whole.amax(0) - whole.amin(0)).max()
    return ((found - expected).abs() > limit).reshape(len(found), -1).any(1)


def _spelt(values: Tensor, model: BaseModel | None = None) -> str:
    if model and model.classes and not values.dim():
        return repr(model.classes[int(values)])
    return f"[{', '.join(format_number(value, 4) for value in values.flatten()[:4].tolist())}]"
