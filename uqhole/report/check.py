"""The report of a check: the answer, the picture of the hole, the model, and then the evidence."""

from dataclasses import replace
from pathlib import Path

from uqhole.checking.measures import MEASURES
from uqhole.report.maps import heatmaps
from uqhole.report.page import UNITS, write_page
from uqhole.report.sweep import read_diagnosis
from uqhole.storage.files import read_json
from uqhole.storage.migrations import lift_answer

_SHOWN = ("epistemic", "overconfidence", "accuracy", "rmse", "auroc_")
_HOLE = (
    "Each number is a model's mean epistemic uncertainty. It should fall from the bottom row to the top, as "
    "data is added, and must not fall from left to right, as the model grows. Such a fall is the hole."
)


def write_check_report(folder: Path) -> Path:
    found = lift_answer(read_json(folder / "answer.json"))
    variants = found.pop("variants")
    entries = read_diagnosis(folder)["variants"] if variants else {}
    exhibits = [
        replace(
            exhibit,
            title=exhibit.title.rpartition(". ")[2],
            caption=_HOLE
            if exhibit.name == "epistemic"
            else exhibit.caption.replace("test set", "validation set"),
        )
        for exhibit in heatmaps(entries, _SHOWN)
    ]
    tested = {name: variant["test"] for name, variant in variants.items() if variant["test"]}
    tested |= {"default forest": found["yardstick"]} if found["yardstick"] else {}
    return write_page(
        folder,
        "check.html",
        exhibits,
        **found,
        candidate_results=variants,
        variants=entries,
        tested=tested,
        made_sets=list(dict.fromkeys(name for v in variants.values() for name in v["detection"])),
        tested_sets=list(dict.fromkeys(name for t in tested.values() for name in t["detection"])),
        measure_name=MEASURES[found["measure"]],
        units=UNITS[found["measure"] == "r2"],
        model_path=(folder / "model").as_posix(),
    )
