"""Calibrating on held-out rows: the noise level, the threshold for flagging, and the conformal limits."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import accumulate, tee

import torch
from torch import Tensor

from uqhole.adapters.chunks import Chunk
from uqhole.backbones.modes import evaluating
from uqhole.core.batch import Batch
from uqhole.core.inputs import prepared
from uqhole.core.repeats import row_keys, without_copies
from uqhole.core.sampled import Sampled
from uqhole.data.preparation import Preparation
from uqhole.errors import notify
from uqhole.likelihoods.dense import Dense, labelled
from uqhole.likelihoods.posthoc import PostHoc
from uqhole.metrics.flags import reference_of, threshold_of
from uqhole.metrics.novelty import MEASURES, novelty, tail_of
from uqhole.metrics.uncertainty import Scores
from uqhole.model.decisions.columns import fit_error_limit
from uqhole.model.draws import FixedDraws
from uqhole.model.levels import as_trained, no_narrower, no_narrower_limits, undated
from uqhole.model.plan import PostHocPlan
from uqhole.model.sampler import Sampler
from uqhole.model.scoring import Scorer, scores_of

AMPLE_ROWS = 100


@dataclass
class _AsTrained:
    batches: Iterable[Batch]
    sampler: Sampler

    def __iter__(self) -> Iterator[Batch]:
        return (as_trained(batch, self.sampler) for batch in self.batches)


class Calibrator:
    """Calibrates a sampler as its validation batches pass, so that a validation's metrics cost no more.

    Call ``start``, ``add`` each batch, and ``finish``. Without ``start`` only the ``plan`` is fitted.
    """

    def __init__(self, scorer: Scorer, plan: PostHocPlan | None = None, labelled: bool = True) -> None:
        self.scorer, self.sampler, self.plan, self.labelled = scorer, scorer.sampler, plan, labelled
        self._is_started = False
        self._fixed: FixedDraws | None = None

    def start(self, held_out: Iterable[Batch]) -> None:
        """Undo any earlier calibration, and let the sampler fit what it must before rows are scored."""
        sampler, self._is_started = self.sampler, True
        with torch.no_grad(), torch.autocast(sampler.device.type, enabled=False), evaluating(sampler):
            if self.labelled:
                sampler.scoring.calibrate(None)
                sampler.fit_held_out(_AsTrained(held_out, sampler))
            fixed = FixedDraws(sampler, only_if_random=True)
        self._fixed = fixed if fixed.drawn and fixed.takes_batches else None

    def add(self, batch: Batch) -> Tensor:
        """Score a validation batch, and return its samples."""
        return self.scorer.add_validation("val", batch, self.labelled, partial(self._further, batch))

    def _further(self, batch: Batch, sampled: Sampled) -> Scores:
        found = {}
        if self._fixed:
            with torch.autocast(self.sampler.device.type, enabled=False):
                served = self._fixed(batch.x)
            found["served_epistemic"] = self.sampler.scoring.rows(served, None)["epistemic"]
        if self.plan:
            found["keys"] = row_keys(prepared(batch.x)) if batch.keys is None else batch.keys
        if self.plan and not self.sampler.description.elements:  # it is fitted once the noise level is known
            found |= {"drawn": sampled.samples.transpose(0, 1), "target": batch.y}
            found |= {
                f"drawn_{k}": v for k, v in sampled._asdict().items() if k != "samples" and v is not None
            }
        return found

    @torch.no_grad()
    def finish(self) -> None:
        """Set the sampler's calibration from the rows that were added, in all processes that are sharing."""
        if scores := self.scorer.sets().get("val"):
            if self._is_started:
                self._set_thresholds(scores)
                self._set_noise(scores)
            if self.plan:
                self._fit_plan(self.plan, scores)

    def _set_thresholds(self, scores: Scores) -> None:
        own, outside = self.sampler.calibration, scores["outside"]
        served = scores | {"epistemic": scores.pop("served_epistemic", undated(scores)["epistemic"])}
        # One plain classifier has only its total uncertainty to go by.
        is_plain = not (served["epistemic"].any() or self.sampler.scoring.has_noise)
        names = ["total"] if is_plain else [name for name in MEASURES if name in served]
        own.tails = {name: tail_of(served[name]) for name in names}
        scores["novelty"] = novelty(undated(scores), own.tails)
        own.threshold = threshold_of(novelty(served, own.tails), outside)
        own.test_threshold = threshold_of(scores["novelty"], outside)
        own.reference, own.posthoc = reference_of(served["epistemic"], outside), None

    def _set_noise(self, scores: Scores) -> None:
        if isinstance(self.sampler.scoring, Dense):
            scores |= self.sampler.scoring.calibrate_rows(scores)
            if "unexplained" in scores:  # which shows a shift better than any measure that sureness lowers
                own = self.sampler.calibration
                none_outside = torch.zeros_like(scores["outside"])
                own.left_out_unexplained = reference_of(scores["unexplained"], none_outside)
        elif self.labelled and (panel := self.scorer.board.panels.get("val")):
            labels = scores["label"][torch.searchsorted(scores["row"], panel["row"])]
            likelihood = self.sampler.scoring
            likelihood.calibrate(panel["samples"].transpose(0, 1), labels)
            if "undated" in scores:
                likelihood.calibration = no_narrower(likelihood.calibration)

    def _fit_plan(self, plan: PostHocPlan, scores: Scores) -> None:
        sampler, kind = self.sampler, self.sampler.description.kind
        kept = without_copies(scores["keys"], scores.get("target", scores["label"]))
        plan.check(len(kept), sampler.description, "Copies of a row count once. Give more rows, or lower")
        scores = {name: column[kept] for name, column in scores.items()}
        posthoc, final = (
            self._limits(plan, scores) if "drawn" in scores else (PostHoc(kind), labelled(scores))
        )
        if plan.max_error is not None:
            threshold = sampler.calibration.test_threshold
            limit = fit_error_limit(final, threshold, kind, plan.max_error, plan.error_tolerance)
            posthoc = replace(posthoc, error_limit=asdict(limit))
            if not limit.automated:
                notify(f"{limit} data.val_size sets their number.")
        sampler.calibration.posthoc = posthoc

    def _limits(self, plan: PostHocPlan, scores: Scores) -> tuple[PostHoc, Scores]:
        """Fit any temperature and conformal limits, and score the rows again at the final noise level."""
        sampler, drawn = self.sampler, scores["drawn"].transpose(0, 1).to(self.sampler.device)
        sampled = Sampled(drawn, *(scores.get(f"drawn_{name}") for name in Sampled._fields[1:]))
        final = scores_of(sampler, sampled, scores["target"].to(sampler.device), posthoc=False)
        final = {name: column.cpu() for name, column in final.items()} | {"outside": scores["outside"]}
        exported = sampler.scoring.exported(sampled).cpu()
        posthoc = plan.fit(exported, final["label"], sampler.description.kind, sampler.seed)
        return no_narrower_limits(posthoc) if "undated" in scores else posthoc, final


def are_ample(chunks: Iterable[Chunk]) -> tuple[bool, Iterator[Chunk]]:
    """Say whether validation rows are enough to monitor by, and return them all, still unread."""
    ahead, chunks = tee(chunks)
    return any(rows >= AMPLE_ROWS for rows in accumulate(len(chunk.raw) for chunk in ahead)), chunks


def as_held_out(
    sampler: Sampler, preparation: Preparation | None, chunks: Iterable[Chunk], refuses: bool = True
) -> Iterator[Chunk]:
    """Pass validation rows on, and count them for ``monitor``. At their end, refuse any training rows."""
    keys, counts = [], []
    for chunk in chunks:
        keys.append(chunk.keys)
        if preparation and preparation.profile:
            counts.append(preparation.profile.count(preparation.scaling.with_gaps(chunk.raw)))
        yield chunk
    if keys and refuses:
        sampler.guard.require_unseen(torch.cat(keys), "val's rows")
    if counts:
        sampler.calibration.counts = torch.stack(counts).sum(0).tolist()
        sampler.calibration.rows = sum(map(len, keys))


def calibrate(
    sampler: Sampler, held_out: Iterable[Batch], plan: PostHocPlan | None = None, labelled: bool = True
) -> None:
    """Calibrate on batches that can be gone through twice. Without labels, only the threshold is set."""
    calibrator = Calibrator(
        Scorer(sampler, lambda x: sampler.summary(x) or sampler.sampled(x)), plan, labelled
    )
    calibrator.start(held_out)
    with torch.no_grad(), evaluating(sampler):
        for batch in held_out:
            calibrator.add(batch)
    calibrator.finish()
