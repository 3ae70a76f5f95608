"""A model as a ``torch.export`` program, which needs PyTorch alone, or as ONNX."""

import io
import json
import math
import warnings
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from uqhole.adapters.intake import Intake
from uqhole.core.timestamps import is_impossible, to_days
from uqhole.errors import UserError, require
from uqhole.metrics.summaries import UNCERTAINTIES
from uqhole.model.base import BaseModel
from uqhole.model.levels import draw_at
from uqhole.model.scoring import scores_of
from uqhole.posteriors.buffers import as_numbers
from uqhole.storage.files import replacing
from uqhole.storage.migrations.scaling import without_stand_ins

OUTPUTS = ("prediction", *UNCERTAINTIES, "novelty", "probabilities", "each_epistemic", "each_probabilities")
SUFFIXES = (".pt2", ".pt", ".pth", ".zip", "", ".onnx")
METADATA = "uqhole.json"


class _Program(nn.Module):
    """Goes from raw numeric inputs to predictions and flags, in operations that can be traced."""

    def __init__(self, model: BaseModel) -> None:
        super().__init__()
        threshold, intake = model.sampler.calibration.threshold, model.intake
        self.ranges, self.threshold = model.ranges, math.inf if threshold is None else threshold
        self.method, self.draw, self.scaling = model.sampler, model.fixed_draws, intake.scaling
        self.trend = model.preparation.trend if model.preparation else None
        self.places: list[int] | None = None
        self.columns: list[str] | None = None
        self.numberings: dict[int, str] = {}
        self.missing_codes = _missing_codes(intake)
        self.unknown_as: list[int] = []  # what −1 is read as in each column, if any has a rare level
        if columns := intake.reader.columns:
            if max(columns.rare_codes, default=-1) >= 0:
                self.unknown_as = [-1] * len(columns.numeric) + columns.rare_codes
            inside = columns.inputs
            self.columns = columns.order or inside
            self.places = [self.columns.index(name) for name in inside]
            for name, own in columns.dates.items():
                if own.get("numbering"):
                    self.numberings[inside.index(name)] = own["numbering"]

    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        # By promotion, since a cast would tie the program to the type of the example that it is traced on.
        x = inputs * torch.ones(1, dtype=torch.float64)
        x = x if self.places is None else x[:, self.places]
        x = without_stand_ins(x, self.missing_codes)
        if self.unknown_as:
            x = torch.where(x == -1, x.new_tensor(self.unknown_as), x)
        refused = []
        for place, numbering in self.numberings.items():
            refused.append(is_impossible(x[:, place], numbering))
            days = to_days(x[:, place : place + 1], numbering)
            x = torch.cat([x[:, :place], days, x[:, place + 1 :]], 1)
        prepared = self.scaling(x) if self.scaling else x
        level = self.trend.at(x) if self.trend else None
        sampled = draw_at(level, self.draw, prepared.to(self.method.dtype), self.method)
        scores = scores_of(self.method, sampled, None, posthoc=False)
        flagged = (scores["novelty"] > self.threshold) | ~scores["total"].isfinite()
        for rows in refused:
            flagged = flagged | rows
        if self.ranges:
            flagged = flagged | self.ranges.outside(self.scaling.with_gaps(x) if self.scaling else x)
        return {name: scores[name] for name in OUTPUTS if name in scores} | {"flagged": flagged}


def _missing_codes(intake: Intake) -> dict[int, list[float]]:
    """Give the numbers that ``data.missing`` names, by the place of each numeric input that has any."""
    columns, found = intake.reader.columns, defaultdict(list)
    for column, code in intake.reader.style.missing or ():
        number = float(pd.to_numeric(code, errors="coerce"))  # a word gives NaN, which equals no input
        for place, name in enumerate(columns.numeric if columns else ()):
            if column in ("", name):
                found[place].append(number)
    return dict(found)


def _as_program(exported: torch.export.ExportedProgram, about: str) -> bytes:
    torch.export.save(exported, file := io.BytesIO(), extra_files={METADATA: about})
    return file.getvalue()


def _as_onnx(exported: torch.export.ExportedProgram, about: str) -> bytes:
    names = exported.call_spec.out_spec.context
    with warnings.catch_warnings(action="ignore"):  # of the converter's own deprecations
        converted = torch.onnx.export(
            exported, input_names=["inputs"], output_names=names, dynamo=True, verbose=False
        )
    assert converted
    converted.model.metadata_props[METADATA] = about
    return converted.model_proto.SerializeToString()


def _traced(program: _Program, example: Tensor, about: dict[str, Any], is_onnx: bool) -> bytes:
    trained = [parameter for parameter in program.parameters() if parameter.requires_grad]
    try:
        program.requires_grad_(False)  # so that the outputs are plain numbers
        shapes = [{0: torch.export.Dim.DYNAMIC}]
        exported = torch.export.export(program, (example,), dynamic_shapes=shapes, strict=False)
        return (_as_onnx if is_onnx else _as_program)(exported, json.dumps(about, default=str))
    except Exception as error:  # tracing a user's network raises errors of many types
        raise UserError(
            f"{'torch.onnx' if is_onnx else 'torch.export'} cannot trace this model: "
            f"{str(error).strip().splitlines()[0]}. Serve it with uqhole.load."
        ) from error
    finally:
        for parameter in trained:
            parameter.requires_grad_(True)


def write_program(path: Path, model: BaseModel) -> Path:
    """Trace a model from numeric inputs to its predictions and flags, and write it as its suffix says."""
    method, name, intake, classes = model.sampler, model.sampler.name, model.intake, model.classes
    require(
        path.suffix.lower() in SUFFIXES,
        f"export writes a torch.export program or ONNX, and no {path.suffix} file. "
        f"Name it {path.stem}.pt2 or {path.stem}.onnx.",
    )
    is_onnx = path.suffix.lower() == ".onnx"
    require(
        not is_onnx or find_spec("onnxscript"),
        "ONNX needs more packages. In uqhole's folder, run: pip install '.[onnx]'",
    )
    require(
        method.description.dtypes is None,
        "export takes a model with one input tensor. Serve it with uqhole.load.",
    )
    require(
        not (intake.scaling and (intake.scaling.text or intake.scaling.tree)),
        "export takes a model of numbers or images, and not one of text or of several tensors. "
        "Serve it with uqhole.load.",
    )
    require(
        method.capabilities.exports and not method.takes_raw,
        f"{name} is not PyTorch throughout. Serve it with uqhole.load.",
    )
    require(
        model.fixed_draws.takes_batches,
        f"{name} gives a row another result in another batch, or draws random numbers that cannot be "
        "fixed. Serve it with uqhole.load.",
    )
    program, table = _Program(model), intake.reader.columns
    shape = intake.scaling.raw_shape if intake.scaling else list(intake.shape)
    titles, spellings = (table.titles, table.categories | table.spellings) if table else ({}, {})
    categories = {titles.get(name, name): values for name, values in spellings.items()}
    columns = program.columns and [titles.get(name, name) for name in program.columns]
    about: dict[str, Any] = {"shape": shape, "columns": columns, "categories": categories, "classes": classes}
    about |= {"targets": method.description.targets} if method.description.targets else {}
    if table and table.dates:
        about["dates"] = {
            titles.get(n, n): own.get("numbering") or "days since 1970" for n, own in table.dates.items()
        }
    # ONNX fixes the inputs' type, and a table's dates and large numbers need all of float64.
    example = torch.zeros(3, *shape, dtype=torch.float64 if is_onnx and table else torch.float32)
    with as_numbers(program):
        content = _traced(program, example, about, is_onnx)
    with replacing(path) as scratch:
        scratch.write_bytes(content)
    return path
