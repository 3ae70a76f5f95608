"""From a trained model and its training inputs to the adapter that a mend reads them through."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from uqhole.contract.frames import Frames
from uqhole.data.examples import Examples, Subset
from uqhole.data.lazy import Streaming
from uqhole.data.preparation import Preparation
from uqhole.data.preprocessing import TargetCoding
from uqhole.data.readers.frames import as_frame, is_frame
from uqhole.data.readers.in_memory import as_array, as_source
from uqhole.data.readers.style import Style
from uqhole.data.readers.useless import mixed_columns, useless_columns
from uqhole.data.screening import wild_inputs
from uqhole.data.sources import Reader, default_root
from uqhole.description import Task
from uqhole.errors import UserNotice, require
from uqhole.serving.chunks import Reading
from uqhole.serving.trained.answers import Answers
from uqhole.serving.trained.base import blaming
from uqhole.serving.trained.batches import batches_of
from uqhole.serving.trained.estimator import TrainedEstimator, dense, schema_of
from uqhole.serving.trained.network import TrainedNetwork
from uqhole.text import fold

FEWEST_ROWS = 10


def adapt_network(
    network: nn.Module, x: Any, y: Any, features: Any, task: Task | None
) -> tuple[TrainedNetwork, Reading]:
    is_whole = isinstance(x, Tensor | np.ndarray | tuple | Mapping) or is_frame(x)
    require(y is None or is_whole or isinstance(x, list), "A loader has its own labels. Leave y out.")
    require(not isinstance(y, str), "For a network, give the labels themselves, and x without their column.")
    batches = batches_of(x, None, is_tuple=y is not None)
    first = next(batches, None)
    require(first, "The loader gives no batch.")
    assert first
    subject = TrainedNetwork.of(network, first[0], features)
    if is_frame(x):
        subject.layout = replace(subject.layout, columns=as_frame(x).columns.tolist())
    layout, head = subject.layout, [first]
    if task is None and layout.width == 1 and not layout.squashed:
        while (
            y is None
            and first[1] is not None
            and sum(len(b[1]) for b in head) < 200
            and (more := next(batches, None))
        ):  # type: ignore[arg-type]
            head.append(more)
        require(
            y is not None or first[1] is not None,
            "The network has one output, and no labels show whether it is a logit or a quantity. "
            "Give task='classification' or task='regression'.",
        )
        labels = as_array(torch.cat([b[1] for b in head]) if y is None else y)  # type: ignore[misc]
        task = "classification" if np.isin(labels, (0, 1)).all() else "regression"
    elif task is None and layout.width == 1:  # a sigmoid, which may also bound a quantity
        labels = first[1] if y is None else y
        task = "classification" if labels is None or np.isin(as_array(labels), (0, 1)).all() else "regression"
    if task != "regression":
        subject.as_classifier()
    require(
        subject.classes or layout.width == 1,
        f"The {subject.name} predicts several quantities, and a mend takes one.",
    )
    return subject, (
        Examples(torch.zeros(0), None),
        (subject.observe(*batch) for batch in chain(head, batches)),
    )


def adapt_estimator(model: Any, x: Any, y: Any, features: Any, keep_rows: bool) -> TrainedEstimator:
    answers = Answers(model)
    answers.model = deepcopy(model)  # so that fitting it again leaves this one as it is
    require(
        features is None or callable(features), "For an estimator, `features` is a function of the inputs."
    )
    schema = None
    if isinstance(x, pd.DataFrame) and not features:
        named = answers.columns
        x = (
            x[named]
            if named and set(named) <= set(x)
            else x.drop(columns=[y] if isinstance(y, str) and y in x else [])
        )
        schema = schema_of(x)
    with blaming("function `features`"):
        seen = dense(features(x) if features else x)
    if not is_frame(seen):
        require(
            not isinstance(seen, str | Path),
            "An estimator takes a frame or an array. Read the file as you did to fit it.",
        )
        seen = as_array(seen)
        require(
            seen.ndim > 1,
            "x must have a row for each example and a column for each input. For other inputs, "
            "give `features`.",
        )
        if seen.dtype.kind in "OU" and not features:
            seen = pd.DataFrame(seen).infer_objects()
            schema = schema_of(seen)
    require(len(seen) >= FEWEST_ROWS, f"A mend needs at least {FEWEST_ROWS} rows, and x has {len(seen)}.")
    # The labels are kept apart, so these stand in for them.
    target = y if isinstance(y, str) else str(getattr(y, "name", None) or "target")
    while is_frame(seen) and fold(target) in map(fold, seen.columns):
        target += "_"
    reader = Reader(default_root(), target, sequences=False, streaming=Streaming(stream=False))
    reader.style = Style(case_sensitive=True)  # as it is to the estimator
    source = as_source((seen, np.arange(len(seen)) % 2), "x", target)
    with warnings.catch_warnings():  # they concern the kernel's inputs alone, and name options of `fit`
        warnings.simplefilter("ignore", UserNotice)
        if table := reader.table(source):
            reader.ignore = [*useless_columns(table, [target])]
            reader.categorical = mixed_columns(table, [target, *reader.ignore], share=0)
        examples = Subset.whole(reader.read(source, "train", "learn"))
        wild = wild_inputs(examples, reader.columns, source)
    preparation = Preparation.fit(examples, reader, TargetCoding(answers.classes), wild, None, None)
    frames = Frames.fit(examples.inputs.flatten(1).numpy(), reader.columns and reader.columns.frame_layout())
    subject = TrainedEstimator(answers, preparation, schema, frames, features)
    subject.keeps_rows = keep_rows
    return subject
