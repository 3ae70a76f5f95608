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
HEADINGS = ("Model", "Warning", "Score", "Flags", "Deferring", "Verdict", "More data", "Watch for")
_HELD_OUT = {
    "held_out_class": "classes that it never saw",
    "held_out_category": "a category that it never saw",
    "held_out_region": "a region that it never saw",
}
_COUNTS = ("none", "one", "two", "three", "four", "five", "six")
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


def _capitalised(sentence: str) -> str:
    return sentence[0].upper() + sentence[1:]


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


def _failed_tests(candidate: CandidateResult) -> str:
    names = [repr(check) for check in candidate.having("violated")]
    return f"the {_joined(names)} {'test' if len(names) == 1 else 'tests'}"


def _verdict(candidate: CandidateResult, called: str) -> str:
    """Say whether a candidate's epistemic uncertainty can be trusted, and why."""
    subject = f"{called}'s epistemic uncertainty"
    if candidate.failure:
        return _capitalised(f"{called} could not be trained: {candidate.failure.rstrip('.')}.")
    if candidate.collapsed:
        return _capitalised(f"{subject} cannot be trusted: it is 0, or as good as 0.")
    if faults := [_FAULTS[check] for check in candidate.having("violated")]:
        reason = f"it {_joined(faults)}, and so fails {_failed_tests(candidate)}"
        return _capitalised(f"{subject} cannot be trusted: {reason}.")
    if candidate.trust == "undecided":
        return (
            f"It is undecided whether to trust {subject}: it {_tally(candidate)}, but {_doubts(candidate)}."
        )
    return _capitalised(f"{subject} can be trusted: it {_tally(candidate)}.")


def _verdicts(results: dict[str, CandidateResult], chosen: CandidateResult | None = None) -> list[str]:
    """Give the verdict on any chosen candidate, and on the one on trial, which is the first."""
    on_trial = next(iter(results.values()))
    said = [_verdict(chosen, "this model")] if chosen else []
    return said if chosen is on_trial else [*said, _verdict(on_trial, on_trial.called)]


def about_data(data: DataSummary) -> list[str]:
    """Say how the rows were split, and what was left out."""
    time, group = data.split_by.get("time"), data.split_by.get("group")
    rules = {
        "time": f"by time, with the latest {time!r} for testing" if time else "in the order of the file",
        "group": f"by group, with each {group!r} on one side" if group else "by group",
    }
    used = [words for rule, words in rules.items() if rule in data.split_by or rule == data.split]
    given = " The test rows are those that you gave." if data.settings.get("data.test") else ""
    said = [
        f"The {'images' if data.has_masks else 'rows'} were split "
        f"{', and '.join(used) or 'at random'}.{given}",
        *data.evidence,
    ]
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
    if data.has_masks and data.split == "random":
        said.append("If several come from one patient or one video, keep those together with --data.group.")
    if data.left_out:
        said.append(f"These columns were left out, and could matter: {listed(data.left_out)}.")
    return said


def too_small(data: DataSummary) -> Sections:
    return {
        "Model": [
            f"No model is recommended: with {data.examples:,} examples, {data.name} is too small.",
            "Too few would be left to validate on, so nothing was trained.",
            f"A check needs at least {FEWEST_EXAMPLES}, and decides more with several hundred.",
        ]
    }


def no_model(data: DataSummary, results: dict[str, CandidateResult]) -> Sections:
    """Say why nothing is handed over: no candidate trained, beat a guess, or can be stored."""
    opening = f"On {data.name}, no model is recommended"
    scores = [s.score for s in results.values() if not s.failure]
    if not scores:
        return {"Model": [f"{opening}: none could be trained."], "Verdict": _verdicts(results)}
    if any(s.learnt for s in results.values()):
        said = [f"{opening}: none that beats guessing can be stored."]
        return {"Model": said, "Verdict": _verdicts(results)}
    if data.has_masks:
        return {"Model": [f"{opening}: no model learnt anything. Check the masks, or raise data.image_size."]}
    guess = {"r2": 0, "balanced_accuracy": 1 / data.outputs}.get(data.measure, max(data.shares, default=0))
    return {
        "Model": [
            f"{opening}: no model learnt anything. The best {MEASURES[data.measure]} on validation data is "
            f"{spelt_score(max(scores), data.measure)}, which is not clearly above the "
            f"{spelt_score(guess, data.measure)} of a guess.",
            "Check that the target is the right column, or add inputs that bear on it, or more examples.",
        ],
        "Verdict": ["So nothing shows whether a model's epistemic uncertainty can be trusted."],
    }


def about_withheld(called: str) -> list[str]:
    """Say why this candidate, which would have been chosen, is not handed over."""
    return [
        f"The choice would have been {called}, but its file would hold training data. To store it all "
        "the same, fit it with model.keep_rows set."
    ]


def _shortfall(candidate: CandidateResult) -> str:
    """Say why a candidate is not sound."""
    if candidate.having("violated"):
        return f"fails {_failed_tests(candidate)}"
    return "has next to no epistemic uncertainty" if candidate.collapsed else "leaves every test undecided"


def _advice(data: DataSummary, results: dict[str, CandidateResult], chosen: CandidateResult) -> list[str]:
    said = [f"On {data.name}, use {chosen.called}."]
    if not chosen.passes:
        said.append(f"It is the best of the models tried, but it {_shortfall(chosen)}.")
    best = max((s for s in results.values() if s.learnt), key=lambda s: s.score)
    if (gap := best.score - chosen.score) > AS_GOOD[data.measure]:
        fault = "" if best.passes else f", but it {_shortfall(best)}"
        said.append(
            f"On validation rows, {best.called} was better by {_difference(gap, data.measure)}{fault}."
        )
    return said


def _on_test(data: DataSummary, tested: dict[str, Any], yardstick: dict[str, Any] | None) -> str:
    measures = list(
        dict.fromkeys([data.measure, *(["accuracy"] if data.shares and not data.has_masks else [])])
    )
    ours = _joined([f"its {MEASURES[m]} is {spelt_score(tested[m], m)}" for m in measures])
    sentence = f"On {tested['rows']:,} test examples {ours}"
    if data.has_masks:
        return f"{sentence}, and without their masks it expected a quality of {tested['quality']:.2f}."
    if not yardstick:
        return f"{sentence}."
    theirs = _joined([spelt_score(yardstick[m], m) for m in measures])
    lost = [_difference(gap, m) for m in measures if (gap := yardstick[m] - tested[m]) > AS_GOOD[m]]
    cost = f", so it gives up {_joined(lost)}" if lost else ""
    return f"{sentence}, against {theirs} for scikit-learn's {data.yardstick}{cost}."


def _on_two_classes(data: DataSummary, tested: dict[str, Any], yardstick: dict[str, Any] | None) -> list[str]:
    if "auroc" not in tested:
        return []
    auroc, recall = f"{tested['auroc']:.2f}", f"{tested['recall']:.0%}"
    if yardstick:
        auroc += f" against {yardstick['auroc']:.2f}"
        recall += f" against {yardstick['recall']:.0%}"
    return [f"Its AUROC is {auroc}, and its recall of the class {data.positive!r} is {recall}."]


def _coverage(data: DataSummary, tested: dict[str, Any], aim: float | None) -> list[str]:
    if not aim or tested["coverage"] is None:
        return []
    what, truth = ("sets of possible classes", "one") if data.shares else ("intervals", "value")
    return [
        f"Its {what} aim at a coverage of {100 * aim:g}%, and hold the true {truth} for "
        f"{tested['coverage']:.0%} of the test examples."
    ]


def _refit(tested: dict[str, Any]) -> list[str]:
    if not (refit := tested["refit"]):
        return []
    return [
        "So that it is up to date, the model that you get was then trained again, on "
        f"{refit['train_size']:,} rows, and calibrated on {refit['val_size']:,} later ones. "
        "No rows are left to test that fit."
    ]


def _flags(chosen: CandidateResult, tested: dict[str, Any]) -> list[str]:
    shares = [
        f"{share:.0%} of {name if name.startswith('the ') else f'the set {name!r}'}"
        for name, share in list(tested["flagged"].items())[:4]
    ]
    said = [f"It flags {_joined(shares)} as unfamiliar."]
    real = [name for name in chosen.detection if name.startswith("held_out")]
    if sets := real or list(chosen.detection):
        what = _joined([_HELD_OUT.get(name, name) for name in real]) if real else "made-up unfamiliar inputs"
        finds = f"Its novelty finds {what} with an AUROC of {fmean(chosen.detection[n] for n in sets):.2f}"
        if all(name in tested["nearest_in_trials"] for name in sets):
            nearest = fmean(tested["nearest_in_trials"][name] for name in sets)
            finds += f", where the distance to the nearest training row has {nearest:.2f}"
        said.append(f"{finds}.")
    return said


def recommendation(
    data: DataSummary,
    results: dict[str, CandidateResult],
    chosen: CandidateResult,
    tested: dict[str, Any],
    yardstick: dict[str, Any] | None,
    coverage: float | None,
) -> Sections:
    """Name the model to use, say how well it did on the test rows, and give the verdicts."""
    deferral = (tested["refit"] or tested)["deferral"]
    return {
        "Model": _advice(data, results, chosen),
        "Score": [
            _on_test(data, tested, yardstick),
            *_on_two_classes(data, tested, yardstick),
            *_coverage(data, tested, coverage),
            *_refit(tested),
        ],
        "Flags": _flags(chosen, tested),
        "Deferring": [deferral] if deferral else [],
        "Verdict": _verdicts(results, chosen),
    }
