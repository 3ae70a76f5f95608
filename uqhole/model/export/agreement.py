"""Checking an exported file against ``predict``."""

from collections.abc import Sequence

import numpy as np
import torch

from uqhole.adapters.chunks import Chunk
from uqhole.core.inputs import joined
from uqhole.errors import UserError, require
from uqhole.metrics.summaries import OWN, UNCERTAINTIES
from uqhole.model.base import BaseModel
from uqhole.model.decisions.columns import decision_columns
from uqhole.model.export.program import Feed, named_maps, outside
from uqhole.model.export.tracing import Run

SHARE_OF_RANGE, ROUNDING, NOVELTY = 2e-3, 1e-5, 0.05
OF_DECISIONS = ("confidence", "risk", "conformal_size")
ROWS_A_TIE = 100  # of which one may fall on the other side of a threshold


@torch.no_grad()
def _expected(model: BaseModel, chunk: Chunk) -> dict[str, np.ndarray]:
    scores, own, is_outside = (
        model.scores_of(chunk),
        model.sampler.calibration,
        outside(model.ranges, model.intake.scaling, chunk.raw).numpy(),
    )
    decided = decision_columns(scores, own.threshold, np.where(is_outside, "outside", ""), own.posthoc)
    found = {name.removeprefix(OWN): values.numpy() for name, values in scores.items()}
    return found | decided | {"flagged": decided["reason"] != "", "outside": is_outside}


@torch.no_grad()
def _without_maps(model: BaseModel, chunk: Chunk, found: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Take any maps out of the file's outputs, once they are seen to be the model's own."""
    maps = named_maps(model, chunk, model.sampled(chunk)) if model.sampler.description.elements else {}
    for name, values in maps.items():
        ours, theirs = found.pop(name).astype(float), values.double().numpy()
        slack = SHARE_OF_RANGE * np.ptp(theirs) + ROUNDING * max(abs(theirs).max(), 1)
        ties = 0 if values.is_floating_point() else theirs.size // ROWS_A_TIE
        require(
            (~np.isclose(ours, theirs, 0, slack)).sum() <= ties, f"its `{name}` differs from the model's own"
        )
    return found


def require_agreement(model: BaseModel, trials: Sequence[tuple[Feed, Chunk]], run: Run) -> None:
    """Refuse a file whose outputs differ by more than float32 explains.

    Outside the training data only the decisions count, since an estimator may refuse such a row.
    """
    found = joined([_without_maps(model, chunk, run(feed)) for feed, chunk in trials])
    expected = joined([_expected(model, chunk) for _, chunk in trials])
    alone = run({name: values[-1:] for name, values in trials[-1][0].items()})
    inside = ~expected["outside"]
    is_tie = np.zeros_like(inside)
    for name in [name for name, values in found.items() if values.dtype.kind != "f"]:
        differs = (found[name] != expected[name]).reshape(len(inside), -1).any(1)
        is_tie |= differs if name in ("flagged", "defer") else differs & inside
        if is_tie.sum() > len(inside) // ROWS_A_TIE:
            raise UserError(f"its `{name}` differs from predict's in {differs.sum()} of {len(inside)} rows")
    require(inside.any(), "every row that it was checked on lies outside the training data")
    for name in [name for name, values in found.items() if values.dtype.kind == "f"]:
        rows = inside & ~is_tie if name.endswith(OF_DECISIONS) else inside
        ours, theirs = found[name][rows], expected[name][rows]
        finite = np.where(np.isfinite(theirs), theirs, 0)
        slack = SHARE_OF_RANGE * np.ptp(finite) + ROUNDING * abs(finite).max() + NOVELTY * (name == "novelty")
        if name in (*UNCERTAINTIES, "risk") or "probabilities" in name:
            slack += ROUNDING * (np.nanmax(expected["total"][rows]) if name in UNCERTAINTIES else 1)
        if not np.allclose(ours, theirs, 0, slack, equal_nan=True):
            raise UserError(
                f"its `{name}` differs from predict's by up to {np.nanmax(abs(ours - theirs)):.2g}"
            )
        if rows[-1] and not np.allclose(alone[name], theirs[-1:], 0, slack, equal_nan=True):
            raise UserError(f"its `{name}` for a single row differs from predict's")
