"""The commands that need only a Model: ``predict``, and ``test`` or ``validate`` on one that no run wrote."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqhole.config.settings import Settings, nest
from uqhole.config.yaml_text import parse_yaml
from uqhole.core.description import DataDescription
from uqhole.core.sampled import Sampled
from uqhole.core.text import fold
from uqhole.data.examples import Subset
from uqhole.errors import collecting, listed, notify, require
from uqhole.metrics.uncertainty import Scores
from uqhole.model.base import Part
from uqhole.model.evaluation import ood_by_name
from uqhole.model.loading import model_in
from uqhole.model.model import Model
from uqhole.model.scoring import Scorer
from uqhole.runs.outputs import facts_of, rows_of
from uqhole.runs.pictures import MapFiles
from uqhole.storage import runs
from uqhole.storage.checkpoints import Checkpoint
from uqhole.storage.files import write_yaml
from uqhole.storage.folders import claimed
from uqhole.storage.scores import score_rows

SHARED_OPTIONS = ("ckpt_path", "out", "overwrite", "trust", "save_samples")
DATA_OPTIONS = {
    "predict": ("data.predict",),
    "test": ("data.test", "data.ood", "data.target"),
    "validate": ("data.val", "data.target"),
}
Outputs = tuple[pd.DataFrame, dict[str, Any], dict[str, Any]]
"""The rows of ``scores.csv``, each set's scores, and the content of ``metrics.json``."""


def check_samples(keeps_samples: Any, about: DataDescription) -> None:
    require(
        not (keeps_samples and about.elements), "save_samples is not for masks: predict writes their maps."
    )


def predicted(model: Model, inputs: Any, keeps_samples: bool, maps: MapFiles) -> Outputs:
    """Predict for rows in any form, and say whether they have drifted. Images with masks add to ``maps``."""

    def samples(_: Part, sampled: Sampled) -> Scores:
        return {"samples": model.sampler.scoring.exported(sampled).transpose(0, 1).cpu()}

    started = time.perf_counter()
    require(inputs is not None, "There is nothing to predict. Name the inputs with --data.predict.")
    if model.threshold is None:
        notify(
            "The model had no validation data to set a threshold on, so `flagged` is empty for ordinary rows."
        )
    is_dense = model.sampler.description.elements
    found = model.scored(
        inputs, None, "arrived", maps.add if is_dense else samples if keeps_samples else None
    )
    examples, targets = found.examples, model.sampler.description.targets
    index = np.arange(len(found.outside)) if examples.origin is None else examples.origin.numpy()
    rows = score_rows("predict", index, examples.labels, model.columns(found), targets)
    rows = rows.drop(columns="label") if is_dense else rows
    facts = facts_of(model, found.samples, {}, model.threshold)
    if model.can_monitor:
        facts["drift"] = asdict(model.drift(found))
    return rows, {"predict": found.scores}, facts | {"test_seconds": time.perf_counter() - started}


def _evaluated(model: Model, name: str, given: Settings) -> Outputs:
    source, started = given.get(f"data.{name}"), time.perf_counter()
    require(source is not None, f"This model came from no run. Name the labelled rows with --data.{name}.")
    scorer = Scorer(model.sampler, model.draw)
    scorer.keeps_samples = bool(given.get("save_samples"))
    read = model.add_sets(scorer, {name: source, **ood_by_name(given.get("data.ood"))})
    sets = scorer.sets()
    examples = {name: Subset.whole(own) if len(own) else None for name, own in read.items()}
    facts = facts_of(model, scorer.samples, sets, model.threshold) | scorer.metrics()
    rows = rows_of(model, sets, examples, model.threshold)
    return rows, sets, facts | {"test_seconds": time.perf_counter() - started}


def serve(
    command: str, stored: Checkpoint, given: Settings, inputs: Any = None, trained: Any = None
) -> tuple[Path, dict[str, Any]]:
    """Run a command on a checkpoint's Model, and return its folder and its metrics."""
    options = (*SHARED_OPTIONS, *DATA_OPTIONS[command])
    require(
        not (others := sorted(given.keys() - options)),
        f"{stored.path} came from no run, so {command} cannot change its {listed(others)}. "
        f"It takes {listed(options)}.",
    )
    for name, text in given.items():  # the command line gives switches and lists as text
        if isinstance(text, str) and (name in ("overwrite", "save_samples") or text.startswith("[")):
            given = given | {name: parse_yaml(text, name)}
    if given.get("data.target") and (table := (stored.record["preparation"] or {}).get("table")):
        table["target"] = given["data.target"]
        table["columns"]["unused"].append(fold(table["target"]))
    with collecting([]) as notices:
        model = model_in(stored, given.get("trust"), trained, {})
        check_samples(given.get("save_samples"), model.sampler.description)
        maps = MapFiles(model)
        if command == "predict":
            inputs = given.get("data.predict") if inputs is None else inputs
            rows, sets, metrics = predicted(model, inputs, bool(given.get("save_samples")), maps)
        else:
            rows, sets, metrics = _evaluated(model, "test" if command == "test" else "val", given)
    metrics |= stored.run.get("training", {}) | {"notices": notices}
    sources = [given.get(name) for name in DATA_OPTIONS[command]]
    with claimed(given.get("out"), command) as folder:
        runs.make_room_beside(folder, command, bool(given.get("overwrite")), sources, stored.path)
        repeatable = {name: given[name] for name in given if name not in ("out", "overwrite", "trust")}
        write_yaml(folder / runs.CONFIG, nest(repeatable | {"ckpt_path": str(stored.path.absolute())}))
        maps.move_to(folder, rows)
        runs.write_results(folder, rows, sets, metrics)
    return folder, metrics
