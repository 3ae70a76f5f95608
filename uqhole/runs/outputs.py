"""A model's results as ``metrics.json`` and ``scores.csv``, for a run, a trial or a saved model."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from uqhole.core.batch import Batch
from uqhole.core.inputs import prepared
from uqhole.data.examples import Subset
from uqhole.data.preprocessing import InputScaling
from uqhole.metrics.summaries import own_columns, rankings
from uqhole.metrics.uncertainty import Scores
from uqhole.model.decisions.columns import decision_columns, deferral_metrics, limit_in
from uqhole.model.model import Model
from uqhole.storage.files import FORMAT
from uqhole.storage.runs import library_versions
from uqhole.storage.scores import label_type, probabilities_last, score_rows


def contrast_scores(scaling: InputScaling) -> Callable[[Batch], Scores] | None:
    """Make the baseline that needs no model, by which an input of low contrast counts as unfamiliar."""
    return None if scaling.tree else partial(_contrast, is_standardised=scaling.each)


def _contrast(batch: Batch, is_standardised: bool) -> Scores:
    contrast = prepared(batch.x).flatten(1).float().std(1, correction=0)
    # Standardised inputs differ in their contrast only by rounding.
    return {"input_sd": -contrast.round() if is_standardised else -contrast}


def facts_of(
    model: Model, samples: int, sets: Mapping[str, Scores], threshold: float | None
) -> dict[str, Any]:
    """Give what ``metrics.json`` says of a model, and of its error limit on any test set."""
    sampler, about, posthoc = model.sampler, model.sampler.description, model.sampler.calibration.posthoc
    facts = {
        "format": FORMAT,
        "method": model.name,
        "task": about.task,
        "inputs": model.preparation.scaling.kind if model.preparation else "numbers",
        "labels": label_type(model.classes),
        "device": sampler.device.type,
        "seed": sampler.seed,
        "train_size": about.size,
        "outputs": about.outputs,
        "parameters": sampler.network_parameters,
        "total_parameters": sum(weights.numel() for weights in sampler.parameters() if weights.dim()) or None,
        "samples": samples,
        **sampler.diagnostics(),
        **library_versions(),
    }
    if "narrowing" in sampler.scoring.calibration and not sampler.description.targets:
        facts["narrowing"] = sampler.scoring.calibration["narrowing"]
    if posthoc and posthoc.temperature:
        facts["temperature"] = posthoc.temperature
    if limit := limit_in(posthoc):
        facts["error_limit"] = asdict(limit)
    if test := sets.get("test"):
        facts["score"] = next(iter(rankings(test)), "epistemic" if test["epistemic"].any() else None)
        facts |= {"test_size": len(test["row"])} | deferral_metrics(test, threshold, posthoc)
    return facts


def rows_of(
    model: Model, sets: Mapping[str, Scores], examples: Mapping[str, Subset | None], threshold: float | None
) -> pd.DataFrame:
    """Give ``scores.csv``. It has no ``reason``, which would copy the inputs into the results."""
    sampler, targets, tables = model.sampler, model.sampler.description.targets, []
    for name, scores in sets.items():
        own = (whole := examples[name]) and whole[scores["row"]]
        columns = sampler.scoring.columns(scores, model.classes) | own_columns(scores)
        if threshold is not None:
            outside = np.where(scores["outside"], "outside", "")
            columns |= decision_columns(scores, threshold, outside, sampler.calibration.posthoc)
            del columns["reason"]
        if own and own.files is not None:
            columns["file"] = own.files
        labels = own.labels if own else None
        if sampler.description.elements:
            labels = None
        elif "label" in scores and model.classes:
            labels = np.asarray(model.classes)[scores["label"].numpy()]
        elif "label" in scores and labels is None:
            labels = scores["label"].numpy()
        index = (own.index if own else scores["row"]).numpy()
        table = score_rows(name, index, labels, probabilities_last(columns), targets)
        tables.append(table.drop(columns="label") if sampler.description.elements else table)
    return pd.concat(tables)
