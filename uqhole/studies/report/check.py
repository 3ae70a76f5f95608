"""Writes the report of a check: the answer, its pictures, the model, and then the evidence."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from uqhole.plots.familiarity import coverage_over_time, uncertainty_by_set
from uqhole.storage.files import read_csv, read_json
from uqhole.storage.migrations.results import lift_answer
from uqhole.storage.runs import SCORES
from uqhole.studies.check.measures import MEASURES
from uqhole.studies.report.maps import heatmaps
from uqhole.studies.report.page import UNITS, Exhibit, write_page
from uqhole.studies.report.slices import example_exhibits, slice_exhibits
from uqhole.studies.report.sweep import read_diagnosis

_SHOWN = ("epistemic", "overconfidence", "accuracy", "dice", "rmse", "auroc_")
_HOLE = (
    "Each number is a model's mean epistemic uncertainty. It should fall from the bottom row to the top, as "
    "data is added, and must not fall from left to right, as the model grows. Such a fall is the hole."
)


def _of_the_model(
    model: Path, tested: dict[str, Any], coverage: float | None, has_classes: bool
) -> list[Exhibit]:
    exhibits = []
    if tested and (model / SCORES).is_file():
        scores = read_csv(model / SCORES, ["set", "label", "prediction"])
        measure = "novelty" if "novelty" in scores else "epistemic"  # the one that the threshold is on
        sets = {
            "test rows" if name == "test" else str(name): rows[measure].to_numpy()
            for name, rows in scores.groupby("set", sort=False)
        }
        caption = "Under the chosen model. Unfamiliar rows should lie to the right of the dashed line."
        figure = uncertainty_by_set(dict(list(sets.items())[:6]), tested["threshold"], measure)
        exhibits.append(Exhibit("familiarity", "Familiar and unfamiliar rows", caption, figure))
        exhibits += slice_exhibits(scores, has_classes, coverage)
    if len(tested.get("over_time", ())) > 1 and coverage:
        caption = "The test rows, in equal periods. If coverage leaves the line, the data is changing."
        figure = coverage_over_time(tested["over_time"], coverage)
        exhibits.append(Exhibit("over_time", "Coverage over time", caption, figure))
    return exhibits


def write_check_report(folder: Path) -> Path:
    found = lift_answer(read_json(folder / "answer.json"))
    variants = found.pop("variants")
    entries = read_diagnosis(folder)["variants"] if variants else {}
    exhibits = []
    for each in heatmaps(entries, _SHOWN):
        caption = _HOLE if each.name == "epistemic" else each.caption.replace("test set", "validation set")
        exhibits.append(replace(each, title=each.title.rpartition(". ")[2], caption=caption))
    tested = {name: variant["test"] for name, variant in variants.items() if variant["test"]}
    chosen = tested.get(found["recommended"], {})
    tested |= {found["yardstick_name"]: found["yardstick"]} if found["yardstick"] else {}
    scored = folder / "cells" / chosen["cell"] if chosen.get("refit") else folder / "model"
    exhibits += example_exhibits(folder / "cells" / chosen["cell"]) if "cell" in chosen else []
    exhibits += _of_the_model(scored, chosen, found["coverage"], found["measure"] != "r2")
    return write_page(
        folder,
        "check.html",
        exhibits,
        **found,
        candidate_results=variants,
        variants=entries,
        tested=tested,
        nearest={"trials": chosen.get("nearest_in_trials"), "test": chosen.get("nearest")},
        made_sets=list(dict.fromkeys(name for v in variants.values() for name in v["detection"])),
        tested_sets=list(dict.fromkeys(name for t in tested.values() for name in t["detection"])),
        measure_name=MEASURES[found["measure"]],
        units=UNITS[found["measure"] == "r2"],
        model_path=(folder / "model").as_posix(),
    )
