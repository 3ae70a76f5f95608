"""Whether a batch is still like the data that a model was made from, and whether its promises still hold."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor

from uqhole.core.profiles import Profile
from uqhole.errors import listed
from uqhole.likelihoods import LIKELIHOODS
from uqhole.likelihoods.posthoc import PostHoc
from uqhole.metrics.flags import FLAGGED_SHARE, strangeness
from uqhole.metrics.uncertainty import Scores
from uqhole.model.decisions.columns import is_flagged, limit_in

FALSE_ALARMS = 0.05
# That rate is shared between the two tests, with some to spare for the first one's normal approximation.
OF_UNCERTAINTY, OF_COLUMNS = 0.03, 0.015
TAIL = 5  # the power of the ranks, by which the strangest rows count the most
MOST_NAMED = 5


@dataclass(frozen=True)
class Drift:
    """What ``Model.monitor`` found. Printing it gives a few sentences.

    Attributes:
        rows: The size of the batch.
        flagged_share: The share of it that is flagged.
        expected_share: The same for ordinary rows.
        drifted: Whether it differs from the training data. That is wrongly said of at most 5% of batches.
        p_value: Of that test.
        columns: The inputs that clearly moved, the furthest first.
        promises: With labels, the ``coverage`` and the ``error`` among answered rows, where those were
            promised.
        broken: Those of them that clearly fail.
        sentence: All of that in words.
    """

    rows: int
    flagged_share: float
    expected_share: float
    drifted: bool
    p_value: float
    columns: list[str]
    promises: dict[str, float]
    broken: list[str]
    sentence: str

    def __str__(self) -> str:
        return self.sentence


def uncertainty_p_value(batch: np.ndarray, reference: np.ndarray) -> float:
    """A two-sample rank test that the batch is the stranger, with a correction for the statistic's skew."""
    from scipy.stats import rankdata  # slow to import

    count, total = len(batch), len(batch) + len(reference)
    weights = (rankdata(np.concatenate([batch, reference])) / (total + 1)) ** TAIL
    weights -= weights.mean()
    variance = count * (total - count) / (total - 1) * weights.var()
    if variance < 1e-20 or total < 3:
        return 1.0
    third = count * (total - count) * (total - 2 * count) / ((total - 1) * (total - 2)) * (weights**3).mean()
    z, skew = weights[:count].sum() / math.sqrt(variance), max(third / variance**1.5, 1e-6)
    return float(ndtr(-(6 / skew * (np.cbrt(1 + skew * z / 2) - 1) + skew / 6)))  # Wilson and Hilferty's root


def moved_columns(profile: Profile, counts: np.ndarray, rows: int) -> tuple[float, list[int]]:
    """Fisher's exact test of each condition, with Bonferroni's correction; and the places that fail it."""
    from scipy.stats import hypergeom  # slow to import

    if not len(counts):
        return 1.0, []
    both = hypergeom(rows + profile.rows, counts + profile.counts, rows)
    tails = 2 * len(counts) * np.minimum(both.cdf(counts), both.sf(counts - 1))
    order = np.argsort(-abs(counts / rows - np.divide(profile.counts, profile.rows)), kind="stable")
    return float(min(tails.min(), 1)), list(
        dict.fromkeys(profile.places[n] for n in order if tails[n] <= OF_COLUMNS)
    )


def _promises(
    scores: Scores, flagged: np.ndarray, posthoc: PostHoc, held_out: int
) -> tuple[dict[str, float], list[str], list[str]]:
    """The figures, those that clearly fail, and each in words."""
    from scipy.stats import betabinom, binom  # slow to import

    found, broken, said = {}, [], []
    if posthoc.coverage and "covered" in scores:
        covered, promised = scores["covered"].reshape(len(flagged), -1).double().mean(1), posthoc.coverage
        found["coverage"] = float(covered.mean())
        # The limit itself came from a sample, so a model's true coverage scatters round the promise.
        chance = betabinom.cdf(
            round(float(covered.sum())),
            len(covered),
            promised * (held_out + 1),
            (1 - promised) * (held_out + 1),
        )
        broken += ["coverage"] * bool(chance < FALSE_ALARMS)
        said.append(f"coverage is {found['coverage']:.0%}, where {promised:.0%} was promised")
    if limit := limit_in(posthoc):
        kind = LIKELIHOODS[posthoc.task]
        answered = ~limit.defers(kind.risk(scores, limit.tolerance).numpy(), flagged)
        if len(wrong := kind.is_wrong(scores, limit.tolerance).numpy()[answered]):
            found["error"] = float(wrong.mean())
            broken += ["error"] * bool(binom.sf(wrong.sum() - 1, len(wrong), limit.max_error) < FALSE_ALARMS)
            said.append(
                f"{found['error']:.1%} of the answers that were not deferred are wrong, "
                f"where the limit is {limit.max_error:.1%}"
            )
    return found, broken, said


def assess(
    scores: Scores,
    threshold: float | None,
    reference: list[float] | None,
    posthoc: PostHoc | None,
    profile: Profile | None,
    counts: Tensor | None,
    name_of: Callable[[int], str],
) -> Drift:
    """``reference`` has the held-out rows' ``strangeness``; ``counts`` are the batch's."""
    flagged, rows = is_flagged(scores, threshold), len(scores["epistemic"])
    own = strangeness(scores["epistemic"], scores["outside"]).numpy()
    of_uncertainty = uncertainty_p_value(own, np.array(reference)) if reference else 1.0
    of_columns, places = (
        moved_columns(profile, counts.numpy(), rows) if profile and counts is not None else (1.0, [])
    )
    p_value = min(1.0, FALSE_ALARMS * min(of_uncertainty / OF_UNCERTAINTY, of_columns / OF_COLUMNS))
    drifted, columns = p_value <= FALSE_ALARMS, [name_of(place) for place in places]
    shares = f"{flagged.mean():.0%} of its {rows:,} rows are flagged, where {FLAGGED_SHARE:.0%} are expected"
    if drifted:
        said = [f"This batch has drifted from the training data: {shares}."]
        said += [f"The columns that moved most are {listed(columns, MOST_NAMED)}."] * bool(columns)
        said.append("The promised coverage and any error limit no longer hold for it.")
    else:
        said = [f"This batch shows no drift from the training data: {shares}."]
    said.append(f"That test gives a false alarm on at most {FALSE_ALARMS:.0%} of batches.")
    known = scores.get("labelled", torch.full([rows], "label" in scores))
    labelled = {name: values[known] for name, values in scores.items()} if known.any() else {}
    promises, broken, checked = (
        _promises(labelled, flagged[known.numpy()], posthoc, len(reference or ()) or 100)
        if posthoc and labelled
        else ({}, [], [])
    )
    if checked:
        verdict = (
            f"The labels show that the promised {' and '.join(broken)} fail{'s' * (len(broken) == 1)}"
            if broken
            else f"{'Even so, these' if drifted else 'The'} labels contradict no promise"
        )
        said.append(f"{verdict}: {', and '.join(checked)}.")
        if not known.all():
            said.append(f"That rests on the {int(known.sum()):,} rows whose labels have arrived.")
    elif not labelled:
        said.append("A change in the answers alone cannot be seen without labels.")
    return Drift(
        rows,
        float(flagged.mean()),
        FLAGGED_SHARE,
        drifted,
        p_value,
        columns,
        promises,
        broken,
        " ".join(said),
    )
