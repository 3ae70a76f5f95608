"""The verdicts in plain words."""

from typing import Any

from uqhole.hole.checks import Check

_HOLDS = {
    "data": "Epistemic uncertainty falls as the training set grows.",
    "size": "Epistemic uncertainty does not collapse as the model grows.",
    "ood": "OOD inputs get more epistemic uncertainty than test inputs.",
    "errors": "Wrong predictions get more epistemic uncertainty than correct ones.",
}
_NOTHING_TO_COMPARE = {
    "data": "No model has results at two training sizes.",
    "size": "No training size has results for two model sizes.",
    "ood": "There are no results on OOD data.",
    "errors": "No cell has both correct and wrong predictions.",
}


def _interval(worst: dict[str, Any]) -> str:
    return " (interval {:.2f} to {:.2f})".format(*worst["interval"]) if worst["interval"] else ""


def _violation(name: str, check: Check, models: dict[int, str]) -> str:
    worst = check.offending[0]
    cells = len({(cell["train_size"], cell["parameters"]) for cell in check.offending})
    count = f"{cells} cell{'s' * (cells > 1)}"
    examples, parameters = f"{worst['train_size']:,} examples", models[worst["parameters"]]
    if name == "data":
        return (
            f"Epistemic uncertainty rises with more data in {count}. At worst, with {parameters}, it is "
            f"{worst['ratio']:.2f} times{_interval(worst)} as high at {examples} as at "
            f"{worst['against']['train_size']:,}."
        )
    if name == "size":
        return (
            f"Epistemic uncertainty collapses in larger models, in {count}. At worst, with {examples}, it is "
            f"{worst['ratio']:.2f} times{_interval(worst)} as high at {parameters} as at "
            f"{models[worst['against']['parameters']].removesuffix(' parameters')}."
        )
    if name == "ood":
        claim = f"OOD inputs ({worst['metric'].split('/')[1]}) look more familiar than test inputs"
    else:
        claim = "Wrong predictions look more certain than correct ones"
    return (
        f"{claim} in {count}. At worst, with {examples} and {parameters}, "
        f"the AUROC is {worst['auroc']:.2f}{_interval(worst)}."
    )


def finding(name: str, check: Check, models: dict[int, str]) -> str:
    if check.verdict == "violated":
        return _violation(name, check, models)
    if check.verdict == "holds":
        return _HOLDS[name]
    if not check.compared:
        return _NOTHING_TO_COMPARE[name]
    if check.suspect:
        return (
            f"On average the expectation fails in {check.suspect} of {check.compared} comparisons, "
            "but the seeds disagree too much to be sure. Add seeds."
        )
    doubt = "a steady fall" if name == "data" else "the expectation"
    return f"Nothing is clearly violated, but the cells that learnt do not establish {doubt} either."


def caveats(seeds: int, not_learnt: int, missing: int, maybe_sizes: list[str]) -> list[str]:
    notes = {
        "One seed cannot separate a violation from noise, so the verdicts are provisional. Add seeds.": seeds
        == 1,
        f"Cells near chance, which support no 'holds': {not_learnt}.": not_learnt,
        f"Cells with no result: {missing}.": missing,
        f"If {' or '.join(maybe_sizes)} is the model's size, name it as the sweep's size_axis.": maybe_sizes,
    }
    return [note for note, applies in notes.items() if applies]
