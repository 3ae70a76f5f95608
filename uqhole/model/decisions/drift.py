"""Whether a batch is still like the data that a model was made from, and whether its promises still hold."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtr
from torch import Tensor

from uqhole.adapters.base import FEWEST_ROWS
from uqhole.core.description import DataDescription
from uqhole.core.profiles import Profile
from uqhole.errors import listed
from uqhole.metrics.flags import FLAGGED_SHARE, strangeness
from uqhole.metrics.uncertainty import Scores
from uqhole.model.decisions.bias import bias_in_words
from uqhole.model.decisions.columns import is_answered, is_flagged, limit_in, wrong_answers
from uqhole.model.sampler import Calibration

FALSE_ALARMS = 0.05
# That rate is shared between the two tests, with some to spare for the first one's normal approximation.
OF_UNCERTAINTY, OF_COLUMNS = 0.03, 0.015
TAIL = 5  # the power of the ranks, by which the strangest rows count the most
UNLIKE = 0.1  # the p-value below which validation rows count as unlike the training rows
MOST_NAMED = 5


@dataclass(frozen=True)
class Drift:
    """Holds what ``Model.monitor`` found. Printing it gives a few sentences.

    Attributes:
        rows: The size of the batch.
        flagged_share: The share of it that is flagged.
        expected_share: The same for ordinary rows.
        drifted: Whether it differs from the training data, or from any rows that recalibrated the model.
            That is wrongly said of at most 5% of batches.
        p_value: Of that test.
        columns: The inputs that clearly moved, the furthest first.
        promises: With labels, the ``coverage``, the ``error`` among answered rows, and the share of a class
            that is ``missed``, where those were promised.
        broken: Those of them that clearly fail. ``Model.recalibrate`` renews them.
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


@dataclass(frozen=True)
class Recent:
    """Describes the rows that a model was recalibrated on. Its promises now hold for rows like those.

    Attributes:
        rows: Their number.
        flagged: The share of them that is flagged.
        reference: Their sorted ``strangeness``.
        counts: How many meet each condition of the training rows' ``Profile``.
    """

    rows: int
    flagged: float
    reference: list[float]
    counts: list[int] | None


class Targets(NamedTuple):
    """Holds what a model predicts, with its ``classes``, and a batch's labels that are none of those."""

    about: DataDescription
    classes: list[Any] | None
    new_classes: Sequence[Any]
    misses: Any = None
    """The fields of any ``MissLimit``."""


def recent_in(own: Calibration) -> Recent | None:
    return Recent(**own.posthoc.recent) if own.posthoc and own.posthoc.recent else None


def uncertainty_p_value(batch: np.ndarray, reference: np.ndarray) -> float:
    """Test by ranks whether the batch is the more uncertain, with a correction for the statistic's skew."""
    from scipy.stats import rankdata  # slow to import

    count, total = len(batch), len(batch) + len(reference)
    if count in (0, total) or total < 3:
        return 1.0
    weights = (rankdata(np.concatenate([batch, reference])) / (total + 1)) ** TAIL
    weights -= weights.mean()
    variance = count * (total - count) / (total - 1) * weights.var()
    if variance < 1e-20:
        return 1.0
    third = count * (total - count) * (total - 2 * count) / ((total - 1) * (total - 2)) * (weights**3).mean()
    z, skew = weights[:count].sum() / math.sqrt(variance), max(third / variance**1.5, 1e-6)
    return float(ndtr(-(6 / skew * (np.cbrt(1 + skew * z / 2) - 1) + skew / 6)))  # Wilson and Hilferty's root


def _more_uncertain(scores: Scores, own: Calibration) -> float:
    """Test a batch against any left-out training rows, unless the validation rows are unlike those."""
    held_out, left_out = np.array(own.reference or []), np.array(own.left_out or [])
    if recent := recent_in(own):
        held_out = np.array(recent.reference)
    elif (len(left_out) or own.left_out_unexplained) and uncertainty_p_value(
        held_out, left_out
    ) > FALSE_ALARMS:
        if own.left_out_unexplained:
            return uncertainty_p_value(scores["unexplained"].numpy(), np.array(own.left_out_unexplained))
        return uncertainty_p_value(scores["epistemic"].numpy(), left_out)
    return uncertainty_p_value(strangeness(scores["epistemic"], scores["outside"]).numpy(), held_out)


def _fisher(counts: ArrayLike, rows: int, other_counts: ArrayLike, other_rows: int) -> np.ndarray:
    """Return Fisher's exact two-sided p-value for each pair of counts."""
    from scipy.stats import hypergeom  # slow to import

    both = hypergeom(rows + other_rows, np.add(counts, other_counts), rows)
    return 2 * np.minimum(both.cdf(counts), both.sf(np.subtract(counts, 1)))


def moved_columns(
    profile: Profile, counts: np.ndarray, rows: int, own: Calibration
) -> tuple[float, list[int]]:
    """Test each condition, with Bonferroni's correction. Returns the p-value, and the columns that fail.

    Where the validation rows are unlike the training rows, which may have been resampled, a batch must
    differ from both.
    """
    p_values = _fisher(counts, rows, profile.counts, profile.rows)
    if own.counts:
        alike = _fisher(own.counts, own.rows, profile.counts, profile.rows)
        is_unlike = (alike < UNLIKE) | (len(counts) * alike.min() < FALSE_ALARMS)
        p_values = np.maximum(p_values, np.where(is_unlike, _fisher(counts, rows, own.counts, own.rows), 0))
    p_values *= len(counts)
    order = np.argsort(-abs(counts / rows - np.divide(profile.counts, profile.rows)), kind="stable")
    moved = dict.fromkeys(profile.places[index] for index in order if p_values[index] <= OF_COLUMNS)
    return float(p_values.min(initial=1)), list(moved)


def _promises(scores: Scores, own: Calibration, targets: Targets) -> tuple[dict[str, float], list[str], str]:
    """Check the promises on labelled rows. Returns the figures, those that clearly fail, and any finding."""
    from scipy.stats import betabinom, binom  # slow to import

    if not len(scores["epistemic"]):
        return {}, [], ""
    found, p_values, said, posthoc = {}, {}, [], own.posthoc
    if posthoc and (promised := posthoc.coverage) and "covered" in scores:
        covered = scores["covered"].reshape(len(scores["covered"]), -1).double().mean(1)
        found["coverage"] = float(covered.mean())
        # The limit itself came from a sample, so a model's true coverage scatters round the promise.
        size = (
            recent.rows if (recent := recent_in(own)) else own.rows or len(own.reference or ()) or 100
        ) + 1
        scatter = betabinom(len(covered), promised * size, (1 - promised) * size)
        p_values["coverage"] = scatter.cdf(round(float(covered.sum())))
        said.append(f"coverage is {found['coverage']:.0%}, where {promised:.0%} was promised")
    if (limit := limit_in(posthoc)) and len(wrong := wrong_answers(scores, own.threshold, posthoc)):
        groups = np.zeros(len(wrong))
        if limit.per_class:
            groups = scores["label"].numpy()[is_answered(scores, own.threshold, posthoc)]
        each = [wrong[groups == group] for group in np.unique(groups)]
        tests = [binom.sf(part.sum() - 1, len(part), limit.max_error) for part in each]
        worst, where = each[np.argmin(tests)], ""
        found["error"], p_values["error"] = float(worst.mean()), len(each) * min(tests)
        if limit.per_class and targets.classes:
            label = np.unique(groups)[np.argmin(tests)]
            names = targets.new_classes if label < 0 else [targets.classes[label]]
            where = f" in the worst class, {listed(names, MOST_NAMED)},"
        may_be_chance = found["error"] > limit.max_error and p_values["error"] >= FALSE_ALARMS
        said.append(
            f"{worst.sum():,} of the {len(worst):,} answers that were not deferred{where} are wrong "
            f"({found['error']:.1%}), where the limit is {limit.max_error:.1%}"
            + (". With no more answers than that, the excess may be chance" if may_be_chance else "")
        )
    if "missed" in scores and len(missed := scores["missed"][~scores["missed"].isnan()]) > 1:
        found["missed"], most = float(missed.mean()), targets.misses["max_missed"]
        # The threshold itself came from a sample, which adds to the scatter.
        error = float(missed.std()) * math.sqrt(1 / len(missed) + 1 / targets.misses["examples"])
        p_values["missed"] = stdtr(len(missed) - 1, (most - found["missed"]) / max(error, 1e-9))
        said.append(
            f"{found['missed']:.1%} of {listed([targets.misses['of']])} is missed, where the limit is "
            f"{most:.1%}"
        )
    broken = [name for name, p_value in p_values.items() if p_value < FALSE_ALARMS]
    named = " and ".join(broken).replace("missed", "limit on misses")
    verdict = f"show that the promised {named} failed" if broken else "contradict no promise"
    return found, broken, f"{verdict}: {', and '.join(said)}." if said else ""


def _rows(scores: Scores, kept: Tensor) -> Scores:
    return {name: values[kept] for name, values in scores.items()}


def _about_new_classes(labelled: Scores, own: Calibration, targets: Targets) -> list[str]:
    """Name the labels that are no class of the model's, and check the promises without them."""
    is_new = labelled["label"] < 0
    said = [
        f"The model has no class {listed(targets.new_classes, MOST_NAMED)}, which is the label of "
        f"{int(is_new.sum()):,} of the rows, so those count as wrong."
    ]
    if finding := _promises(_rows(labelled, ~is_new), own, targets)[2]:
        said.append(f"The other labels {finding}")
    said.append("If a label has not arrived, leave a gap. If it is a new class, fit the model again with it.")
    return said


def assess(
    scores: Scores,
    own: Calibration,
    profile: Profile | None,
    counts: Tensor | None,
    name_of: Callable[[int], str],
    targets: Targets,
) -> Drift:
    """Test a batch for drift, from its scores and its ``counts`` under the training rows' profile."""
    recent, rows = recent_in(own), len(scores["epistemic"])
    of_uncertainty, of_columns, columns = _more_uncertain(scores, own), 1.0, []
    if profile and counts is not None:
        if recent and recent.counts:
            profile = replace(profile, counts=recent.counts, rows=recent.rows)
        of_columns, moved = moved_columns(profile, counts.numpy(), rows, Calibration() if recent else own)
        columns = list(map(name_of, moved))
    p_value = min(1.0, FALSE_ALARMS * min(of_uncertainty / OF_UNCERTAINTY, of_columns / OF_COLUMNS))
    drifted, share = p_value <= FALSE_ALARMS, float(is_flagged(scores, own.threshold).mean())
    expected = recent.flagged if recent else FLAGGED_SHARE
    usual = "the rows that it was recalibrated on" if recent else "the training data"
    said = [f"This batch {'has drifted' if drifted else 'shows no drift'} from {usual}."]
    if of_uncertainty <= OF_UNCERTAINTY:
        said.append("On the whole, the model finds it less familiar.")
    if columns:
        said.append(f"The columns that moved most are {listed(columns, MOST_NAMED)}.")
    if rows == 1:
        said.append(f"Its one row is {'flagged' if share else 'not flagged'}.")
    else:
        said.append(f"{share:.0%} of its {rows:,} rows are flagged, where {expected:.0%} are expected.")
    said.append(f"The test for drift gives a false alarm on at most {FALSE_ALARMS:.0%} of batches.")
    if drifted:
        said.append("Any promised coverage or error limit is no longer guaranteed for such rows.")
    labelled = _rows(scores, scores["labelled"])
    count = len(labelled["epistemic"])
    promises, broken, finding = _promises(labelled, own, targets)
    if finding:
        labels = f"The labels of {count:,} rows" if count > 1 else "The labels so far, of one row,"
        said.append(f"{labels} {finding}")
    if targets.new_classes:
        said += _about_new_classes(labelled, own, targets)
    elif bias := bias_in_words(labelled, targets.about):
        said.append(bias)
    elif broken or (drifted and count >= FEWEST_ROWS):
        renewed = "quality" if targets.about.elements else "intervals, sets"
        said.append(f"Call recalibrate(x, y) with recent labelled rows, to renew its {renewed} and limits.")
    elif drifted:
        said.append("Label a random sample of them, and give that to monitor or to recalibrate.")
    elif not count:
        said.append("A change in the answers alone cannot be seen without labels.")
    return Drift(rows, share, expected, drifted, p_value, columns, promises, broken, " ".join(said))
