"""The figures of where a model does well and badly: its slices, or some of its images."""

from pathlib import Path

import pandas as pd

from uqhole.model.slices import slices_of
from uqhole.plots.slices import MOST_SLICES, MOST_TARGETS, slice_bars
from uqhole.storage.runs import EXAMPLES
from uqhole.studies.report.page import Exhibit

PLAIN_COVERAGE = 0.95  # of an interval that has no conformal limit


def example_exhibits(run: Path) -> list[Exhibit]:
    """Show the images that a run on masks drew."""
    caption = (
        "The best and the worst of the labelled images, and the most novel of those that are flagged. "
        "The quality is what the model expected without seeing the true mask."
    )
    return [Exhibit("examples", "Images", caption, run / EXAMPLES)] if (run / EXAMPLES).is_file() else []


def slice_exhibits(scores: pd.DataFrame, has_classes: bool, coverage: float | None) -> list[Exhibit]:
    """Draw the test set's slices, or else the validation set's. Any ``coverage`` is the conformal one."""
    name = "test" if (scores["set"] == "test").any() else "val"
    rows = scores[scores["set"] == name]
    if rows.empty or "quality" in rows:
        return []
    if "label" in rows:
        rows = rows.assign(label=rows["label"].where(rows["label"] != ""))
    slices = slices_of(rows, has_classes)
    if slices["error"].isna().all():
        return []
    if "prediction" in rows and "conformal_size" not in rows:
        coverage = PLAIN_COVERAGE
    caption = (
        f"The {'test' if name == 'test' else 'validation'} rows "
        f"{'of each true class' if has_classes else 'in each fifth of the predictions'}, with their number "
        "in brackets. A slice of few rows varies widely by chance."
    )
    if "flagged" in rows or (coverage and slices["coverage"].notna().any()):
        caption += " A dashed line marks what is aimed at, on average."
    if slices.index.nlevels == 1 and len(slices) > MOST_SLICES:
        caption += f" Of {len(slices):,} classes, these {MOST_SLICES} are most often wrong."
    if slices.index.nlevels > 1 and len(slices.index.unique("target")) > MOST_TARGETS:
        caption += f" These are the first {MOST_TARGETS} targets."
    return [Exhibit("slices", "Slices", caption, slice_bars(slices, has_classes, coverage))]
