"""A check's answer, in three or four plain sentences."""

from collections.abc import Sequence
from typing import Any

from uqhole.checking.choice import AS_GOOD, FEWEST_EXAMPLES, CandidateResult
from uqhole.checking.measures import MEASURES
from uqhole.checking.understanding import Understanding

_COUNTS = ("none", "one", "two", "three", "four", "five")
_FAULTS = {
    "data": "grows with more data",
    "size": "collapses as the model grows",
    "ood": "is lower on unfamiliar inputs",
    "errors": "is lower on wrong answers",
    "promise": "is too small for how far more data moves the predictions",
    "informative": "finds unfamiliar inputs no better than noise would",
}


def _joined(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"


def _score(value: float, measure: str) -> str:
    return f"{value:.2f}" if measure == "r2" else f"{value:.1%}"


def _difference(value: float, measure: str) -> str:
    return f"{value:.2f} of R²" if measure == "r2" else f"{100 * value:.1f} points of {MEASURES[measure]}"


def _tally(candidate: CandidateResult) -> str:
    held = len(candidate.having("holds"))
    if held == len(candidate.verdicts):
        return "passes all six tests"
    return f"passes {_COUNTS[held]} of the six tests and fails none"


def _on_trial(candidate: CandidateResult, name: str) -> str:
    subject = f"{candidate.called}'s epistemic uncertainty"
    if candidate.failure:
        return f"On {name}, {candidate.called} could not be trained: {candidate.failure.rstrip('.')}."
    if candidate.collapsed:
        return f"On {name}, {subject} cannot be trusted: it is 0, or as good as 0."
    if faults := [_FAULTS[check] for check in candidate.having("violated")]:
        return f"On {name}, {subject} cannot be trusted: it {_joined(faults)}."
    if not (candidate.learnt and candidate.passes):
        why = "none of the six tests is decided" if candidate.learnt else "it predicts no better than a guess"
        return f"On {name}, nothing shows that {subject} can be trusted: {why}."
    extent = "as far as this data can tell" if candidate.having("undecided") else "on these tests"
    return f"On {name}, {subject} can be trusted, {extent}: it {_tally(candidate)}."


def too_small(data: Understanding) -> list[str]:
    return [
        f"With {data.examples:,} examples, {data.name} is too small to tell whether a model's epistemic "
        "uncertainty can be trusted.",
        "Too few would be left to validate on, so nothing was trained and no model is recommended.",
        f"A check needs at least {FEWEST_EXAMPLES}, and decides more with several hundred.",
    ]


def nothing_learnt(data: Understanding, candidate_results: dict[str, CandidateResult]) -> list[str]:
    scores = [s.score for s in candidate_results.values() if not s.failure]
    if not scores:
        return [
            _on_trial(next(iter(candidate_results.values())), data.name),
            "Nor could any other, so none is recommended.",
        ]
    guess = {"r2": 0, "balanced_accuracy": 1 / data.outputs}.get(data.measure, max(data.shares, default=0))
    return [
        f"On {data.name}, no model learnt anything: the best {MEASURES[data.measure]} on validation data is "
        f"{_score(max(scores), data.measure)}, which is not clearly above the "
        f"{_score(guess, data.measure)} of a guess.",
        "So nothing shows whether its epistemic uncertainty can be trusted, and no model is recommended.",
        "Check that the target is the right column, or add inputs that bear on it, or more examples.",
    ]


def nothing_passes(data: Understanding, candidate_results: dict[str, CandidateResult]) -> list[str]:
    usable = [s for s in candidate_results.values() if s.learnt]
    sound = max((s for s in usable if s.passes), key=lambda s: s.score, default=None)
    opening = _on_trial(next(iter(candidate_results.values())), data.name)
    if not sound:
        return [
            opening,
            "No method that was tried both learns this data and passes the tests, so none is recommended.",
            "More examples, or more --minutes, can decide tests that are open, but not mend one that failed.",
        ]
    best = max(usable, key=lambda s: s.score)
    return [
        opening,
        f"No model is recommended, because none is both sound and as accurate as {best.called}.",
        f"The nearest is {sound.called}, which {_tally(sound)}, but gives up "
        f"{_difference(best.score - sound.score, data.measure)} on validation data.",
    ]


def _on_test(data: Understanding, tested: dict[str, Any], yardstick: dict[str, Any] | None) -> str:
    measures = list(dict.fromkeys([data.measure, *(["accuracy"] if data.shares else [])]))
    own = _joined([f"its {MEASURES[m]} is {_score(tested[m], m)}" for m in measures])
    sentence = f"On {tested['rows']:,} test examples {own}"
    if not yardstick:
        return f"{sentence}."
    theirs = _joined([_score(yardstick[m], m) for m in measures])
    lost = [_difference(gap, m) for m in measures if (gap := yardstick[m] - tested[m]) > AS_GOOD[m]]
    cost = f", so it gives up {_joined(lost)}" if lost else ""
    return f"{sentence}, against {theirs} for scikit-learn's default forest{cost}."


def _in_use(tested: dict[str, Any], regression: bool) -> list[str]:
    parts = []
    if tested.get("coverage") is not None:
        what = "intervals hold the true value" if regression else "sets of possible classes hold the true one"
        parts.append(f"Its {what} for {tested['coverage']:.0%} of them")
    if tested["flagged"]:
        shares = [f"{share:.0%} of {name}" for name, share in list(tested["flagged"].items())[:4]]
        parts.append(f"{'it' if parts else 'It'} flags {_joined(shares)} as unfamiliar")
    return [", and ".join(parts) + "."] if parts else []


def recommendation(
    data: Understanding,
    candidate_results: dict[str, CandidateResult],
    chosen: str,
    tested: dict[str, Any],
    yardstick: dict[str, Any] | None,
) -> list[str]:
    first, winner = next(iter(candidate_results.values())), candidate_results[chosen]
    rivals = sum(s.passes and s.learnt for s in candidate_results.values()) > 1
    finds = f"tells made-up unfamiliar inputs from real ones with an AUROC of {winner.mean_detection:.2f}"
    finds += ", the best of the sound and accurate models" if rivals else ""
    if winner is first:
        advice = f"Keep it: it {finds}." if winner.detection else "Keep it: no other does better."
    else:
        advice = f"Use {winner.called}: it {_tally(winner)}{f', and {finds}' if winner.detection else ''}."
    return [
        _on_trial(first, data.name),
        advice,
        _on_test(data, tested, yardstick),
        *_in_use(tested, not data.shares),
    ]
