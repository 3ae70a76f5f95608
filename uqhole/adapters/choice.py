"""From a trained model and its training inputs to the adapter that a mend reads them through."""

import warnings
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqhole.adapters.answers import TEXT, Answers
from uqhole.adapters.base import blaming
from uqhole.adapters.estimator import TrainedEstimator, schema_of
from uqhole.adapters.frames import Frames
from uqhole.adapters.labels import columns_named
from uqhole.core.text import fold
from uqhole.data.examples import Subset
from uqhole.data.lazy import Streaming
from uqhole.data.preparation import Preparation
from uqhole.data.preprocessing import TargetCoding
from uqhole.data.readers.in_memory import as_array, as_rows, as_source
from uqhole.data.sources import Reader, default_root
from uqhole.data.tables.frames import are_texts, is_frame
from uqhole.data.tables.style import Style
from uqhole.errors import UserNotice, require

FEWEST_ROWS = 10


def adapt_estimator(model: Any, x: Any, y: Any, features: Any, keep_rows: bool) -> TrainedEstimator:
    answers = Answers(model)
    answers.model = deepcopy(model)  # so that fitting it again leaves this one as it is
    require(
        features is None or callable(features), "For an estimator, `features` is a function of the inputs."
    )
    schema, named_by_y = None, columns_named(x, y)
    names = named_by_y or [str(name) for name in getattr(y, "columns", ())]
    if not features and are_texts(x):
        x, answers.takes_texts = as_rows(x), True
    if isinstance(x, pd.DataFrame) and not features:
        named = answers.columns
        x = (
            x[named]
            if named and set(named) <= set(x)
            else x.drop(columns=[name for name in named_by_y if name in x])
        )
        schema = schema_of(x)
    with blaming("function `features`"):
        seen = features(x) if features else x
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
    count = answers.count_targets(x.iloc[:2] if isinstance(x, pd.DataFrame | pd.Series) else x[:2])
    several = None if count == 1 else names if len(names) == count else [str(place) for place in range(count)]
    # The labels are kept apart, so these stand in for them.
    target = y if isinstance(y, str) else str(getattr(y, "name", None) or "target")
    while is_frame(seen) and fold(target) in map(fold, seen.columns):
        target += "_"
    reader = Reader(
        default_root(), target, sequences=False, streaming=Streaming(stream=False), takes_slips=True
    )
    reader.style = Style(case_sensitive=True)  # as it is to the estimator
    seen = (
        seen.reset_index(drop=True) if isinstance(seen, pd.DataFrame) else seen
    )  # no input of the estimator
    source = as_source((seen, np.arange(len(seen)) % 2), "x", target)
    with warnings.catch_warnings():  # they concern the kernel's inputs alone, and name options of `fit`
        warnings.simplefilter("ignore", UserNotice)
        reader.text = [TEXT] if answers.takes_texts else None
        examples = Subset.whole(reader.read(source, "train", "learn"))
    if reader.columns:
        reader.columns = replace(reader.columns, unused=[*reader.columns.unused, *map(fold, names)])
    preparation = Preparation.fit(examples, reader, TargetCoding(answers.classes, several=several))
    frames = Frames.fit(
        examples.inputs.flatten(1)[:, : -preparation.scaling.text or None].numpy(),
        reader.columns.frame_layout() if reader.columns else None,
    )
    subject = TrainedEstimator(answers, preparation, schema, frames, features)
    subject.keeps_rows = keep_rows
    return subject
