"""Makes the final fit of a model that only the caller's process has: trains it again, and mends it."""

import warnings
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone
from torch import nn

from uqhole.adapters.frames import Frames, fit_in_some_form
from uqhole.data.examples import Subset
from uqhole.errors import UserNotice
from uqhole.model.mending import mend
from uqhole.runs.run import build_data
from uqhole.storage import runs
from uqhole.storage.scores import score_rows
from uqhole.studies.check.handover import WEIGHTS
from uqhole.studies.check.supplied import TrainedBy
from uqhole.studies.sweep.cells import Cell, files_in


def fit_and_mend(cell: Cell, subject: TrainedBy) -> tuple[dict[str, bytes], Any]:
    """Return the cell's files, and the trained model, which loading the folder may need again."""
    data = build_data(cell.config)
    train, val, columns = data.training.train, data.training.val, data.preparation.columns

    def inputs(part: Subset) -> Any:
        return data.scaling.for_method(part.inputs, True, part.texts(slice(None)))

    def fit(frames: Frames) -> Any:
        return (
            clone(subject)
            .set_params(random_state=cell.seed)
            .fit(frames.rows(inputs(train)), np.asarray(train.labels))
        )

    def rows(part: Subset) -> Any:
        return frames.rows(inputs(part))

    layout = columns.frame_layout() if columns else None
    frames, fitted = fit_in_some_form(fit, inputs(train), layout, takes_text=True)
    trained = fitted.model_
    is_network = isinstance(trained, nn.Module)
    names = np.unique(np.asarray(train.labels)).tolist() if is_network and data.classes else None
    task: Any = data.description.task
    options = {
        "val": (rows(val), val.labels),
        "conformal_coverage": cell.config.conformal_coverage,
        "task": task,
    }
    with warnings.catch_warnings(action="ignore", category=UserNotice), TemporaryDirectory() as scratch:
        model = mend(trained, rows(train), train.labels, classes=names, seed=cell.seed, **options)
        config = cell.config
        limit = config.max_error and model.limit_error(
            config.max_error, rows(val), val.labels, tolerance=config.error_tolerance
        )
        folder = model.save(Path(scratch))
        if is_network:  # which would otherwise end with this process
            torch.save(trained.state_dict(), folder / WEIGHTS)
        sets = {name: rows(part) for name, part in data.testing.items()}
        table = pd.concat(
            score_rows(
                name,
                part.index.numpy(),
                part.labels,
                model.predict(sets[name]).drop(columns="reason").to_dict("list"),
                data.description.targets,
            )
            for name, part in data.testing.items()
        )
        metrics = {"train_size": len(train)}
        if "test" in sets:
            metrics |= model.evaluate(sets.pop("test"), data.testing["test"].labels, ood=sets)
            del metrics["verdicts"]
        runs.write_results(
            folder, table, {}, metrics | {"notices": [], "error_limit": limit and asdict(limit)}
        )
        return {
            name: content for name, content in files_in(folder).items() if not name.startswith(".")
        }, trained
