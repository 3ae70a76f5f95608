"""Renewing a model's noise level and limits from recent labelled rows. Its samples stay as they are."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from uqhole.adapters.base import FEWEST_ROWS
from uqhole.core.repeats import without_copies
from uqhole.core.sampled import Sampled
from uqhole.errors import listed, notify, require
from uqhole.likelihoods.dense import Dense
from uqhole.likelihoods.posthoc import PostHoc
from uqhole.metrics.flags import reference_of
from uqhole.metrics.panel import first_in_line, panel_room
from uqhole.metrics.uncertainty import Scores
from uqhole.model.base import BaseModel, ScoredRows
from uqhole.model.decisions.bias import bias_in_words
from uqhole.model.decisions.columns import fit_error_limit, is_flagged, limit_in
from uqhole.model.decisions.drift import Recent
from uqhole.model.labelled import NO_LABELS, LabelledPass
from uqhole.model.levels import no_narrower, no_narrower_limits, undated
from uqhole.model.maps import keep_miss_limit, miss_curves
from uqhole.model.plan import PostHocPlan
from uqhole.model.sampler import Sampler
from uqhole.model.scoring import scores_of


@torch.no_grad()
def recalibrate(model: BaseModel, x: Any, y: Any, coverage: float | None) -> None:
    """Fit the noise level and the ``PostHoc`` again. On any failure, the earlier ones stay."""
    sampler, misses = model.sampler, model.sampler.scoring.calibration.get("misses")
    reading = LabelledPass(model, keeps_draws=not sampler.description.elements)
    plan = PostHocPlan.behind(sampler.calibration.posthoc, coverage)
    rows = reading.partly_labelled(x, y, misses and partial(miss_curves, model, misses["index"]))
    kept = _usable(model, rows)
    plan.check(len(kept), sampler.description, "Copies of a row count once. Give more rows, or lower")
    scores = {name: column[kept] for name, column in rows.scores.items()}
    counts = None
    if reading.raw and model.profile and model.preparation:
        counts = model.profile.count(model.preparation.scaling.with_gaps(torch.cat(reading.raw)[kept]))
    recent = Recent(
        len(kept),
        float(is_flagged(scores, sampler.calibration.threshold).mean()),
        reference_of(undated(scores)["epistemic"], scores["outside"]),
        None if counts is None else counts.tolist(),
    )
    earlier = sampler.scoring.calibration
    try:
        if isinstance(sampler.scoring, Dense):
            posthoc, renewed = PostHoc(sampler.description.kind), sampler.scoring.calibrate_rows(scores)
            if misses:
                keep_miss_limit(model, misses["max_missed"], misses["index"], scores)
        else:
            sampled = Sampled.of_rows(reading.draws).at(kept)
            _renew_noise(sampler, sampled, scores["label"])
            posthoc, renewed = _renewed_limits(sampler, plan, sampled, scores["label"])
        posthoc = _with_error_limit(model, posthoc, scores | renewed)
    except BaseException:
        sampler.scoring.calibration = earlier
        raise
    sampler.calibration.posthoc = replace(posthoc, recent=asdict(recent))
    if bias := bias_in_words(scores, sampler.description):
        notify(bias)


def _usable(model: BaseModel, rows: ScoredRows) -> Tensor:
    """Return the indices of the rows that have a label and are no copies. Training rows are refused."""
    scores, arrived = rows.scores, rows.scores["labelled"].nonzero()[:, 0]
    require(len(arrived), NO_LABELS)
    keys, labels = scores["keys"][arrived], scores["label"][arrived]
    model.sampler.guard.require_unseen(keys, "these rows", rows.examples, arrived)
    require(
        not rows.new_classes,
        "Some of these rows have a class that the model was not trained on, and no set can hold that: "
        f"{listed(rows.new_classes)}. If a label has not arrived, leave a gap. If it is a new class, fit the "
        "model again with it.",
    )
    kept = arrived[without_copies(keys, labels)]
    require(
        len(kept) >= FEWEST_ROWS,
        f"recalibrate needs at least {FEWEST_ROWS} different labelled rows, and has {len(kept)}.",
    )
    require(
        scores["total"][kept].isfinite().all(),
        "The model's results are not finite on some of these rows. Leave those out.",
    )
    return kept


def _renew_noise(sampler: Sampler, sampled: Sampled, labels: Tensor) -> None:
    likelihood = sampler.scoring
    if likelihood.has_noise:
        likelihood.calibrate(None)
        exported = likelihood.exported(sampled).cpu()
        panel = first_in_line(torch.arange(len(labels)), panel_room(exported.transpose(0, 1)))
        likelihood.calibrate(exported[:, panel], labels[panel])
        if sampled.undated is not None:
            likelihood.calibration = no_narrower(likelihood.calibration)


def _renewed_limits(
    sampler: Sampler, plan: PostHocPlan, sampled: Sampled, labels: Tensor
) -> tuple[PostHoc, Scores]:
    about, likelihood = sampler.description, sampler.scoring
    targets = likelihood.targets(labels, about).to(sampler.device)
    renewed = {name: v.cpu() for name, v in scores_of(sampler, sampled, targets, posthoc=False).items()}
    exported = likelihood.exported(sampled).cpu()
    posthoc = plan.fit(exported, renewed["label"], about.kind, sampler.seed)
    return posthoc if sampled.undated is None else no_narrower_limits(posthoc), renewed


def _with_error_limit(model: BaseModel, posthoc: PostHoc, scores: Scores) -> PostHoc:
    sampler = model.sampler
    if not (old := limit_in(sampler.calibration.posthoc)):
        return posthoc
    settings = old.max_error, old.tolerance, old.per_class, model.classes
    limit = fit_error_limit(scores, sampler.calibration.threshold, posthoc.task, *settings)
    if not limit.automated:
        notify(str(limit))
    return replace(posthoc, error_limit=asdict(limit))
