"""The verdicts in plain words."""

import math
from typing import Any

from uqhole.metrics.verdicts.judging import Check

NOT_TESTED = "not tested"
CHECKS = ("data", "size", "ood", "errors", "promise", "informative")
CLEARLY_BETTER = 0.01

_HOLDS = {
    "data": "Epistemic uncertainty falls as the training set grows.",
    "size": "Epistemic uncertainty does not collapse as the model grows.",
    "ood": "OOD inputs get more epistemic uncertainty than test inputs.",
    "errors": "Wrong predictions get more epistemic uncertainty than correct ones.",
    "promise": "More data moves predictions no further than the uncertainty allows.",
    "informative": "The samples know more about OOD inputs than noise on one network would.",
}
_VIOLATED = {
    "data": "Epistemic uncertainty rises with more data in {}.",
    "size": "Epistemic uncertainty collapses in larger models, in {}.",
    "ood": "OOD inputs ({set}) look more familiar than test inputs in {}.",
    "errors": "Wrong predictions look more certain than correct ones in {}.",
    "promise": "Epistemic uncertainty is too small in {}.",
    "informative": "Noise on one network would find OOD inputs as well as these samples do.",
}
ALL_FAILED = "Every run failed. The column `error` of results.csv says why."
NOTHING_TO_COMPARE = {
    "data": "No model has results at two training sizes. Add a data.train_size to the grid.",
    "size": "No training size has results for two model sizes. Add a model size to the grid.",
    "ood": "There are no results on OOD data. Name some, as data.ood or data.ood_noise.",
    "errors": "No grid point has both correct and wrong predictions. Test on more labelled rows.",
    "promise": "No model has stored predictions at two training sizes. Run a sweep with two.",
    "informative": "There is no shuffled control. Run a sweep with OOD data.",
}
_OBSTACLES = {
    "collapsed": "Epistemic uncertainty has collapsed to 0, or to rounding, and that supports no 'holds'.",
    "not_learnt": "But only models near chance show that. Train for longer, or on more data.",
    "slight": "That is no clear rise, and no fall that matters, so seeds will not decide. Try far more data.",
    "no_room": "Both are too near 1 to tell apart. Try OOD data that is harder to spot.",
    "too_near": "But so little more data proves nothing. Add a training size twice as large.",
}
_MARKED = {
    "collapsed": "Grid points whose uncertainty has collapsed to 0, or to rounding",
    "not_learnt": "Grid points near chance, which support no 'holds'",
    "missing": "Grid points with no result",
}
_NUMBERS: dict[float, str] = {2: "twice", 3: "three times", 4: "four times", 5: "five times", 10: "ten times"}


def _rounded(value: float) -> str:
    """To two significant digits."""
    return f"{float(f'{value:.2g}'):,.0f}" if value >= 10 else f"{value:.2g}"


def _with_interval(claim: dict[str, Any], unit: str = "", form: Any = "{:.2f}".format) -> str:
    ends = " (interval {} to {})".format(*map(form, claim["interval"])) if claim["interval"] else ""
    return f"{form(claim['figure'])}{unit}{ends}"


def promise_in_words(overconfidence: float, growth: float | None = None) -> str:
    data = "more" if growth is None else _NUMBERS.get(growth, f"{growth:.3g} times") + " the"
    moved = f"predictions moved {_rounded(overconfidence)} times as far as this model said they could"
    return f"With {data} data, {moved}."


def _evidence(name: str, claim: dict[str, Any], models: dict[int, str], subject: str) -> str:
    """The deciding figure with its interval, as a sentence. ``subject`` stands for epistemic uncertainty."""
    if name == "informative":
        aurocs = f"{claim['auroc']:.3f}, against {claim['auroc_shuffled']:.3f} when shuffled"
        return f"The mean OOD AUROC is {aurocs}: a gain of {_with_interval(claim, form='{:+.3f}'.format)}."
    examples, model = f"{claim['train_size']:,} examples", models[claim["parameters"]]
    if name == "promise":
        growth = claim["later_size"] and claim["later_size"] / claim["train_size"]
        ends = " (interval {} to {})".format(*map(_rounded, claim["interval"])) if claim["interval"] else ""
        worst = f"That is the worst grid point, with {examples} and {model}{ends}."
        return f"{promise_in_words(claim['figure'], growth)} {worst}"
    if name in ("ood", "errors"):
        return f"At worst, with {examples} and {model}, the AUROC is {_with_interval(claim)}."
    ratio, other = f"{subject} is {_with_interval(claim, ' times')} as high", claim["against"]
    if name == "data":
        return f"At worst, with {model}, {ratio} at {examples} as at {other['train_size']:,}."
    smaller = models[other["parameters"]].removesuffix(" parameters")
    return f"At worst, with {examples}, {ratio} at {model} as at {smaller}."


def _what_would_decide(claim: dict[str, Any]) -> str:
    seeds, growth, rows = (claim["needs"][key] for key in ("seeds", "test_growth", "test_rows"))
    wanted = [f"{seeds} seeds"] if seeds else []
    if growth:
        wanted.append(f"{_rounded(rows)} test rows" if rows else f"{_rounded(growth)} times the test rows")
    limit = f"the limit of {claim['limit']:.3g}"
    if not wanted:
        return f"That is so near {limit} that it would take over 1,000 seeds, or 1,000 times the test rows."
    return (
        f"Noise leaves it open which side of {limit} that is. About {' and '.join(wanted)} would decide it."
    )


def headline(entry: dict[str, Any]) -> str:
    if entry["hole"] or entry["collapsed"]:
        return "hole found" if entry["hole"] else "collapsed"
    is_tested = any(shown_verdict(entry, check) != NOT_TESTED for check in ("data", "size"))
    return "no result" if not entry["seeds"] else "no hole found" if is_tested else "the hole is not tested"


def shown_verdict(entry: dict[str, Any], check: str) -> str:
    """Give a test's verdict, or say that the runs gave it nothing to judge."""
    has_nothing = entry[check] == "undecided" and not entry.get("deciding", {}).get(check, True)
    return NOT_TESTED if has_nothing else entry[check]


def finding(name: str, check: Check, models: dict[int, str]) -> str:
    claim = check.deciding
    if check.obstacle == "collapsed":
        return _OBSTACLES["collapsed"] + " One network has none to test. Several samples must differ."
    if not claim:
        return NOTHING_TO_COMPARE[name]
    evidence = _evidence(
        name, claim, models, "it" if check.verdict == "violated" else "epistemic uncertainty"
    )
    if check.verdict == "violated":
        cells = len({(cell.get("train_size"), cell.get("parameters")) for cell in check.offending})
        ood_set = claim.get("metric", "/").split("/")[1]
        return f"{_VIOLATED[name].format(f'{cells} grid point' + 's' * (cells > 1), set=ood_set)} {evidence}"
    if check.verdict == "holds":
        return f"{_HOLDS[name]} {evidence}" if name in ("promise", "informative") else _HOLDS[name]
    way_out = _what_would_decide(claim) if check.obstacle == "noise" else _OBSTACLES[str(check.obstacle)]
    return f"{evidence} {way_out}"


def total_finds_errors_better(epistemic: float | None, total: float | None) -> str | None:
    """From the two error AUROCs."""
    if (
        epistemic is None
        or total is None
        or math.isnan(total - epistemic)
        or total - max(epistemic, 0.5) < CLEARLY_BETTER
    ):
        return None
    return f"To find errors, use total uncertainty: its AUROC is {total:.2f}, against {epistemic:.2f}."


def remarks_on_run(metrics: dict[str, Any]) -> list[str]:
    """What a single run's or audit's numbers say."""
    ratio = metrics.get("test/overconfidence")
    remarks = [
        None if ratio is None or math.isnan(ratio) else f"{promise_in_words(ratio)} Above 2 is too far.",
        total_finds_errors_better(metrics.get("test/error_auroc"), metrics.get("test/error_auroc_total")),
    ]
    return [remark for remark in remarks if remark]


def caveats(seeds: int, cells: dict[str, list[Any]], maybe_sizes: list[str], test_noise: bool) -> list[str]:
    notes = [f"{words}: {len(cells[kind])}." for kind, words in _MARKED.items() if cells[kind]]
    if seeds == 1:
        notes.insert(
            0, "One seed cannot separate a violation from noise, so the verdicts are provisional. Add seeds."
        )
    if maybe_sizes:
        notes.append(f"If {' or '.join(maybe_sizes)} is the model's size, name it as the sweep's size_axis.")
    if not test_noise:
        notes.append("The table has no standard errors, so the intervals leave out the test set's noise.")
    return notes
