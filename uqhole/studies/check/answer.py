"""Words a check's answer, as a few points in plain sentences."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from uqhole.errors import listed
from uqhole.studies.check.choice import AS_GOOD, FEWEST_EXAMPLES, CandidateResult
from uqhole.studies.check.measures import MEASURES, spelt_score
from uqhole.studies.check.summary import DataSummary

Sections = dict[str, list[str]]
"""Sentences under their headings."""

FEW_TEXTS = 2000  # of each class
FIRST, VERDICT, WATCH = "First", "Verdict", "Watch for"
_HELD_OUT = {
    "held_out_class": "classes that it never saw",
    "held_out_category": "a category that it never saw",
    "held_out_region": "a region that it never saw",
}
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


def _difference(value: float, measure: str) -> str:
    return f"{value:.2f} of R²" if measure == "r2" else f"{100 * value:.1f} points of {MEASURES[measure]}"


def _tally(candidate: CandidateResult) -> str:
    held = len(candidate.having("holds"))
    tried = len(candidate.verdicts) - ("size" in candidate.untried)
    tests = "six tests" if tried == 6 else f"{_COUNTS[tried]} tests that a model of one size can take"
    return f"passes all {tests}" if held == tried else f"passes {_COUNTS[held]} of the {tests} and fails none"


def _doubts(candidate: CandidateResult) -> str:
    """Say why a candidate is neither trusted nor refuted."""
    if not candidate.learnt:
        return "it predicts no better than a guess"
    if "promise" in candidate.wrong_side:
        return f"its overconfidence is {candidate.overconfidence:.3g}, above the limit of 2 but within noise"
    if candidate.wrong_side:
        return f"one figure hints, within noise, that its uncertainty {_FAULTS[candidate.wrong_side[0]]}"
    needed = {
        "promise": "allows for how far more data moves the predictions",
        "ood": "is higher on unfamiliar inputs",
    }
    unproven = [words for test, words in needed.items() if candidate.verdicts.get(test) != "holds"]
    return f"the tests leave open whether its uncertainty {_joined(unproven)}"


def _opening(data: DataSummary, results: dict[str, CandidateResult]) -> str:
    """Give the verdict on the candidate on trial, which is the first."""
    candidate, name = next(iter(results.values())), data.name
    subject = f"{candidate.called}'s epistemic uncertainty"
    if candidate.failure:
        return f"On {name}, {candidate.called} could not be trained: {candidate.failure.rstrip('.')}."
    if candidate.collapsed:
        return f"On {name}, {subject} cannot be trusted: it is 0, or as good as 0."
    if faults := [_FAULTS[check] for check in candidate.having("violated")]:
        return f"On {name}, {subject} cannot be trusted: it {_joined(faults)}."
    if candidate.trust == "undecided":
        return f"On {name}, it is undecided whether to trust {subject}: {_doubts(candidate)}."
    return f"On {name}, {subject} can be trusted: it {_tally(candidate)}."


def about_data(data: DataSummary) -> list[str]:
    """Say how the rows were split, and what was left out."""
    time, group = data.split_by.get("time"), data.split_by.get("group")
    rules = {
        "time": f"by time, with the latest {time!r} for testing" if time else "in the order of the file",
        "group": f"by group, with each {group!r} on one side" if group else "by group",
    }
    used = [words for rule, words in rules.items() if rule in data.split_by or rule == data.split]
    given = " The test rows are those that you gave." if data.settings.get("data.test") else ""
    said = [f"The rows were split {', and '.join(used) or 'at random'}.{given}", *data.evidence]
    if len(used) > 1:
        said.append(
            f"Keeping to both left {data.final_size:,} of the {data.examples:,} rows to train the tested "
            "fit on."
        )
    has_few_texts = data.text and data.train_size < FEW_TEXTS * data.outputs
    if has_few_texts and not data.settings.get("data.text_encoder"):
        said.append(
            "The text was read by its words alone. With this few examples, a sentence encoder would probably "
            "do better: add --data.text_encoder sentence-transformers/all-MiniLM-L6-v2."
        )
    if data.left_out:
        said.append(f"These columns were left out, and could matter: {listed(data.left_out)}.")
    return said


def too_small(data: DataSummary) -> list[str]:
    return [
        f"With {data.examples:,} examples, {data.name} is too small to tell whether a model's epistemic "
        "uncertainty can be trusted.",
        "Too few would be left to validate on, so nothing was trained and no model is recommended.",
        f"A check needs at least {FEWEST_EXAMPLES}, and decides more with several hundred.",
    ]


def nothing_learnt(data: DataSummary, results: dict[str, CandidateResult]) -> list[str]:
    scores = [s.score for s in results.values() if not s.failure]
    if not scores:
        return [_opening(data, results), "Nor could any other, so none is recommended."]
    guess = {"r2": 0, "balanced_accuracy": 1 / data.outputs}.get(data.measure, max(data.shares, default=0))
    return [
        f"On {data.name}, no model learnt anything: the best {MEASURES[data.measure]} on validation data is "
        f"{spelt_score(max(scores), data.measure)}, which is not clearly above the "
        f"{spelt_score(guess, data.measure)} of a guess.",
        "So nothing shows whether its epistemic uncertainty can be trusted, and no model is recommended.",
        "Check that the target is the right column, or add inputs that bear on it, or more examples.",
    ]


def nothing_passes(data: DataSummary, results: dict[str, CandidateResult]) -> list[str]:
    usable = [s for s in results.values() if s.learnt]
    sound = max((s for s in usable if s.passes and s.is_storable), key=lambda s: s.score, default=None)
    opening = _opening(data, results)
    if not sound:
        return [
            opening,
            "No method that was tried both learns this data and passes the tests, so none is recommended."
            if not any(s.passes for s in usable)
            else "No method that passes the tests can be stored, so none is recommended.",
            "More examples, or more --minutes, can decide tests that are open, but not mend one that failed.",
        ]
    best = max(usable, key=lambda s: s.score)
    return [
        opening,
        f"No model is recommended, because none is both sound and as accurate as {best.called}.",
        f"The nearest is {sound.called}, which {_tally(sound)}, but gives up "
        f"{_difference(best.score - sound.score, data.measure)} on validation data.",
    ]


def about_withheld(called: str) -> list[str]:
    """Say why this candidate, which would have been chosen, is not handed over."""
    return [
        f"The choice would have been {called}, but its file would hold training data. To store it all "
        "the same, fit it with model.keep_rows set."
    ]


def _on_test(data: DataSummary, tested: dict[str, Any], yardstick: dict[str, Any] | None) -> str:
    measures = list(dict.fromkeys([data.measure, *(["accuracy"] if data.shares else [])]))
    ours = _joined([f"its {MEASURES[m]} is {spelt_score(tested[m], m)}" for m in measures])
    sentence = f"On {tested['rows']:,} test examples {ours}"
    if not yardstick:
        return f"{sentence}."
    theirs = _joined([spelt_score(yardstick[m], m) for m in measures])
    lost = [_difference(gap, m) for m in measures if (gap := yardstick[m] - tested[m]) > AS_GOOD[m]]
    cost = f", so it gives up {_joined(lost)}" if lost else ""
    return f"{sentence}, against {theirs} for scikit-learn's {data.yardstick}{cost}."


def _in_use(tested: dict[str, Any], regression: bool) -> list[str]:
    parts = []
    if tested.get("coverage") is not None:
        what = "intervals hold the true value" if regression else "sets of possible classes hold the true one"
        parts.append(f"Its {what} for {tested['coverage']:.0%} of them")
    if tested["flagged"]:
        shares = [
            f"{share:.0%} of {name if name.startswith('the ') else f'the set {name!r}'}"
            for name, share in list(tested["flagged"].items())[:4]
        ]
        parts.append(f"{'it' if parts else 'It'} flags {_joined(shares)} as unfamiliar")
    return [", and ".join(parts) + "."] if parts else []


def recommendation(
    data: DataSummary,
    results: dict[str, CandidateResult],
    chosen: str,
    tested: dict[str, Any],
    yardstick: dict[str, Any] | None,
    has_shifted: bool = False,
) -> Sections:
    first, winner = next(iter(results.values())), results[chosen]
    real = {name: auroc for name, auroc in winner.detection.items() if name.startswith("held_out")}
    finds = ""
    if winner.detection:
        what = _joined([_HELD_OUT.get(name, name) for name in real]) if real else "made-up unfamiliar inputs"
        sets = list(real or winner.detection)
        finds = f" It finds {what} with an AUROC of {fmean(winner.detection[name] for name in sets):.2f}"
        if all(name in tested.get("nearest_in_trials", ()) for name in sets):
            nearest = fmean(tested["nearest_in_trials"][name] for name in sets)
            finds += f", where the distance to the nearest training row has {nearest:.2f}"
        finds += "."
    standing = f"it {_tally(winner)}" + (f", though {_doubts(winner)}" if winner.trust == "undecided" else "")
    if has_shifted:
        advice = f"The best of the models tried is {winner.called}: {standing}."
    else:
        advice = "Keep it: no other does better." if winner is first else f"Use {winner.called}: {standing}."
    best = max((s for s in results.values() if s.learnt and s.passes), key=lambda s: s.score)
    if (gap := best.score - winner.score) > AS_GOOD[data.measure]:
        finds += f" On validation rows, {best.called} was better by {_difference(gap, data.measure)}."
    score = [_on_test(data, tested, yardstick), *_in_use(tested, not data.shares)]
    if refit := tested.get("refit"):
        score.append(
            "So that it is up to date, the model that you get was then trained again, on "
            f"{refit['train_size']:,} rows, and calibrated on {refit['val_size']:,} later ones. "
            "No rows are left to test that fit."
        )
    return {
        VERDICT: [_opening(data, results)],
        "Model": [advice + finds],
        "Score": score,
        "Deferring": [deferral] if (deferral := (refit or tested).get("deferral")) else [],
    }
