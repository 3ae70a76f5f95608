"""The pictures of a run on images with masks: a few examples for the report, and each prediction's maps."""

import shutil
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from uqhole.core.grids import resized
from uqhole.core.sampled import Sampled
from uqhole.data.examples import Subset
from uqhole.metrics.uncertainty import Scores
from uqhole.model.base import Part
from uqhole.model.maps import covered_class, maps_of
from uqhole.model.model import Model
from uqhole.storage import ledger
from uqhole.storage.files import writing

EACH, LONGEST_NAME = 3, 18
MAPS = "maps"


def examples_figure(model: Model, rows: pd.DataFrame, sets: dict[str, Subset]) -> Any:
    """Draw the best and the worst labelled images in ``scores.csv``, and the most novel flagged ones."""
    from uqhole.plots.masks import Shown, mask_figure  # a sweep's workers never draw

    rows = rows.assign(place=rows.groupby("set").cumcount().to_numpy()).reset_index(drop=True)
    own = rows[rows["set"] == rows["set"].iloc[0]].dropna(subset="error").sort_values("error", kind="stable")
    count = min(EACH, (len(own) + 1) // 2)
    chosen = {"best": own[:count], "worst": own[count:][::-1][:count]}
    if "flagged" in rows:  # each set's most novel first, so that made-up noise does not hide real images
        flagged = rows[rows["flagged"].eq(True)].sort_values("novelty", ascending=False)
        chosen["flagged"] = flagged.iloc[flagged.groupby("set").cumcount().argsort(kind="stable")[:EACH]]
    shown, legend, measure = [], model.intake.reader.legend, model.sampler.scoring.measure
    assert legend
    for kind, some in chosen.items():
        for row in some.to_dict("records"):
            example = sets[row["set"]][row["place"] : row["place"] + 1]
            maps = {name: values[0] for name, values in model.maps(example.inputs).items()}
            score = f"quality {row['quality']:.2f}"
            if pd.notna(row["error"]):
                maps["truth"] = resized(legend.read(example.labels[0]), legend.size, smooth=False)  # type: ignore[index]
                score = f"{'Dice' if measure == 'dice' else 'R²'} {1 - row['error']:.2f}, {score}"
            name = (
                Path(row["file"]).name[-LONGEST_NAME:] if pd.notna(row["file"]) else f"number {row['index']}"
            )
            where = f"flagged in {row['set'][:12]}" if kind == "flagged" else kind
            shown.append(Shown(f"{where}\n{name}\n{score}", example.inputs[0], maps))
    return mask_figure(shown, model.classes, covered_class(model))


class MapFiles:
    """Writes each image's maps to a scratch folder as it is predicted, until the results have theirs.

    A mask is drawn as the training masks were. An uncertainty of a class, from 0 to 1, is a 16-bit PNG.
    A quantity and its variances are TIFF files of floats.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.count = model, 0

    @cached_property
    def _scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="uqhole-")

    def add(self, part: Part, sampled: Sampled) -> Scores:
        legend, classes = self.model.intake.reader.legend, self.model.classes
        for maps in maps_of(self.model, part.chunk, sampled) if sampled.samples.dim() == 5 else ():
            for name in {"prediction", "covering", "epistemic", "aleatoric"} & maps.keys():
                values = maps[name].numpy()
                if name == "prediction" and classes:
                    name, image = (
                        "mask",
                        legend.drawn(values) if legend else Image.fromarray(values.astype("u2")),
                    )
                elif classes and name != "covering":
                    image = Image.fromarray((65535 * values.clip(0, 1)).round().astype(np.uint16))
                else:
                    image = Image.fromarray(values)
                with writing(Path(self._scratch.name)):
                    image.save(Path(self._scratch.name, f"{self.count}_{name}.{'png' if classes else 'tif'}"))
            self.count += 1
        return {}

    def move_to(self, folder: Path, rows: pd.DataFrame) -> None:
        """Name the maps after their images' files, or else their places, and put them under ``maps/``."""
        if not self.count:
            return
        stems = [Path(name).with_suffix("") for name in rows.get("file", map(str, range(len(rows))))]
        names = pd.Series([stem.name if stem.is_absolute() else "_".join(stem.parts) for stem in stems])
        names = names.where(
            ~names.str.casefold().duplicated(keep=False), names + "_" + names.index.astype(str)
        )
        with self._scratch, writing(folder / MAPS):
            parts = {path: path.name.split("_", 1) for path in Path(self._scratch.name).iterdir()}
            moves = {path: folder / MAPS / f"{names[int(row)]}_{rest}" for path, (row, rest) in parts.items()}
            if open_ledger := ledger.current():
                open_ledger.record(*moves.values())
            (folder / MAPS).mkdir(exist_ok=True)
            for source, target in moves.items():
                shutil.move(source, target)
