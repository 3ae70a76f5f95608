"""A posterior round a model that is already trained."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from uqhole.adapters import network_adapter
from uqhole.adapters.base import FEWEST_ROWS, Adapter
from uqhole.adapters.chunks import Chunk, Reading
from uqhole.adapters.estimator import EstimatorAdapter
from uqhole.adapters.labels import Labels, columns_named, titles_of
from uqhole.adapters.network import INPUTS, NetworkAdapter
from uqhole.adapters.survey import adapt_estimator
from uqhole.core.batch import Batch, Level
from uqhole.core.description import DataDescription, Task, is_nonnegative
from uqhole.core.inputs import joined
from uqhole.core.ranges import Extremes
from uqhole.core.seeds import seeded
from uqhole.data.readers.in_memory import is_data
from uqhole.data.reasons import format_number
from uqhole.data.trends import fit_trend
from uqhole.errors import notify, require
from uqhole.likelihoods import LIKELIHOODS
from uqhole.model.baselines import FeatureBaselines
from uqhole.model.calibration import are_ample, as_held_out, calibrate
from uqhole.model.dense_mending import mend_elements
from uqhole.model.evaluation import Neighbours
from uqhole.model.guard import Guard
from uqhole.model.model import Model
from uqhole.model.plain import Mended
from uqhole.model.plan import PostHocPlan
from uqhole.model.verification import verify
from uqhole.storage.spool import Spool


def mend(
    trained: Any,
    x: Any,
    y: Any = None,
    *,
    val: Any = None,
    features: Any = None,
    task: Task | None = None,
    classes: Sequence[Any] | None = None,
    ignore_label: float | None = None,
    conformal_coverage: float | None = 0.9,
    conformal_per_class: bool = False,
    samples: int = 100,
    inducing: int | None = None,
    keep_rows: bool = False,
    seed: int = 0,
) -> Model:
    """Give a trained model sound epistemic uncertainty. Its weights and its predictions stay as they are.

    Args:
        trained: A fitted scikit-learn estimator or Pipeline; an XGBoost, LightGBM or CatBoost model; or a
            torch module or a Hugging Face pipeline, which runs on its own device.
        x: The inputs that it was trained on, as it takes them: a frame or an array, or for a network also a
            DataLoader or a Dataset.
        y: Their labels, or the name of their column. A loader has its own. By default the model's
            predictions.
        val: Rows that it was not trained on, as ``(x, y)`` or a loader. They set the scale of the
            uncertainty, the threshold for flagging, and the conformal limits.
        features: What the kernel sees. By default an estimator's inputs, and the inputs of a network's last
            layer. Otherwise a function of the inputs; or for a network, ``"inputs"``, or a module or its
            name, whose outputs are taken.
        task: Whether the outputs of a network, or of a booster with an objective of its own, are logits or
            quantities. By default its labels tell.
        classes: The names of a network's classes, in its outputs' order, if the labels are those names.
        ignore_label: For a network with an output for each pixel or token, the label that means there is
            none, such as 255. A negative class, such as −100, and a quantity of NaN always do.
        conformal_coverage: That of the sets or intervals, which need a labelled ``val``. None leaves them
            out.
        conformal_per_class: Give that coverage within each class, and not only on average.
        samples: The number of functions that are drawn from the posterior.
        inducing: The most points that span the kernel: by default 1,000, or 500 for a network's features, and
            10 a class up to 2,000; or 200 for pixels and tokens.
        keep_rows: Let the saved model hold training data: take rows for those points, and store an estimator
            even if it holds rows or rare texts.
        seed: Draws the points and the functions.

    Example:
        ```python
        model = uqhole.mend(pipeline, x, y, val=(x_val, y_val))
        model.predict(new_rows)
        ```
    """
    require(
        task in (None, "classification", "regression"), f"task is classification or regression, not {task!r}."
    )
    with seeded(seed, "mend"):  # which fixes a loader's order, and leaves the caller's random numbers alone
        subject: Adapter
        if network := network_adapter(trained, features):
            subject, rows, reading = network, x, network.fit(x, y, task, classes, ignore_label)
        else:
            x, y = x if y is None and isinstance(x, tuple) and is_data(x) else (x, y)
            subject, rows = adapt_estimator(trained, x, y, features, task, keep_rows)
            require(
                classes is None or list(classes) == subject.classes,
                f"`classes` names a network's outputs, and the {subject.name} "
                f"has {'its own' if subject.classes else 'no'} classes. Leave `classes` out.",
            )
            reading = subject.read(rows)
        require(
            task in (None, subject.task),
            f"The {subject.name} is not a model for {task}. Leave `task` out.",
        )
        require(
            ignore_label is None or subject.elements,
            "ignore_label is for a network with an output for each pixel or token. Leave it out.",
        )
        on_features = isinstance(subject, NetworkAdapter) and subject.features != INPUTS
        options = {
            "on": "features" if on_features else "inputs",
            "inducing": inducing,
            "samples": samples,
            "keep_rows": keep_rows,
        }
        if network and network.elements:
            require(not conformal_per_class, "conformal_per_class is not for maps. See Model.limit_misses.")
            val = val if val is None or _is_pair(network, val) else (val, None)
            return mend_elements(network, reading, y, val, seed, options)
        has_val, held_out = are_ample(() if val is None else _val_chunks(subject, val, y))
        chunks = _with_trend(subject, _with_targets(subject, x, y, reading))
        method, remembered = _fit(subject, chunks, seed, options, has_val)
        plan = PostHocPlan(conformal_coverage=conformal_coverage, conformal_per_class=conformal_per_class)
        if val is not None:
            _calibrate(method, subject, held_out, plan)
        model = Model(method, subject)
        if trial := subject.reference_rows(rows):
            verify(model, trial)
    model._neighbours, model._distances = remembered
    return model


def _with_targets(
    subject: Adapter, x: Any, y: Any, reading: Reading, guesses: bool = True
) -> Iterator[Chunk]:
    """Yield the chunks with class places or quantities as their ``labels``.

    If it ``guesses``, those default to its predictions.
    """
    examples, chunks = reading
    labels = Labels(x, y, examples, subject.classes, subject.several, takes_indices=subject.takes_indices)
    for chunk in chunks:
        is_labelled = labels.all is not None or chunk.labels is not None
        require(
            all(part.isfinite().all() for part in (chunk.x.features, chunk.x.outputs)),
            f"The {subject.name}'s outputs or features are not finite on some of these rows. Remove those.",
        )
        yield chunk._replace(
            labels=labels.take(chunk) if is_labelled else chunk.x.prediction if guesses else None
        )
    labels.require_all_taken()


def _with_trend(subject: Adapter, chunks: Iterable[Chunk]) -> Iterable[Chunk]:
    """Give the adapter's preparation any trend that these rows show, and pass them on."""
    preparation = subject.preparation
    columns = preparation.columns if preparation else None
    if not (preparation and columns and columns.recurring and subject.task == "regression"):
        return chunks
    chunks = list(chunks)
    raw, labels = joined([(chunk.raw, chunk.labels) for chunk in chunks])
    trend = fit_trend(columns, preparation.scaling, (raw, labels.numpy()))
    subject.preparation = preparation.following(trend, raw)
    return chunks


def _level_of(chunk: Chunk, subject: Adapter) -> Level | None:
    return subject.preparation.level(chunk.raw) if subject.preparation else None


def _fit(
    subject: Adapter, chunks: Iterable[Chunk], seed: int, options: dict[str, Any], has_val: bool
) -> tuple[Mended, tuple[Neighbours, FeatureBaselines]]:
    outputs, labels, levels, extremes, guard = [], [], [], Extremes(), Guard()

    def noted(chunk: Chunk) -> tuple[Tensor, ...]:
        assert chunk.labels is not None
        outputs.append(chunk.x.outputs)
        labels.append(chunk.labels)
        guard.add(chunk.keys, chunk.labels)
        options["noise"] = "per_input" if chunk.x.variance.numel() else "constant"
        if not subject.preparation:
            extremes.add(chunk.raw)
        if level := _level_of(chunk, subject):
            levels.append(level)
        return chunk.x.features, level.remove(chunk.labels.double()) if level else chunk.labels

    with Spool(map(noted, chunks)) as spool:
        y = torch.cat(labels)
        require(len(y) >= FEWEST_ROWS, f"A mend needs at least {FEWEST_ROWS} rows, and x has {len(y)}.")
        own = torch.cat(outputs)
        require(
            subject.task == "classification" or _are_in_units_of(own, y.view_as(own)),
            f"The {subject.name} predicts about {_means(own)}, "
            f"and the labels are about {_means(y)}. "
            f"Give them in the units{' and the order' * bool(subject.several)} that it was trained on.",
        )
        text = subject.preparation.scaling.text if subject.preparation else 0
        about = DataDescription(
            (next(iter(spool))[0].shape[1],),
            0,
            len(y),
            None,
            subject.task,
            targets=subject.several,
            text=text,
        )
        level = joined(levels) if levels else None
        learnt = level.remove(y.double()) if level else y
        outputs_, scale = LIKELIHOODS[about.kind].describe(learnt, len(subject.classes or ()) or None)
        about = replace(
            about, outputs=outputs_, target_scale=scale, nonnegative=bool(scale) and is_nonnegative(y)
        )
        method = Mended(about, seed, **options)
        method.extremes, method.guard = extremes, guard
        method.fit(spool, level.remove(own) if level else own, has_val)
        neighbours = Neighbours(method.posterior.shaped(features) for features, _ in spool)
        seen = (
            (z, own, y) for (z, y), own in zip(spool, outputs, strict=True) if options["on"] == "features"
        )
        return method, (neighbours, FeatureBaselines(seen, method.scoring.has_classes))


def _are_in_units_of(outputs: Tensor, y: Tensor) -> bool:
    """Say whether quantities [rows, targets] could be what a model with these outputs was trained on."""
    is_near = ((outputs - y).square().mean(0) <= 4 * y.var(0)) | (y.var(0) == 0)
    # Skewed labels spread so widely that even their logarithms are near. Those lie below them all, though.
    low, middle, high, usual = y.amin(0), y.median(0).values, y.amax(0), outputs.median(0).values
    is_beyond = ((usual < low) & (low < middle)) | ((usual > high) & (high > middle))
    return bool((is_near & ~is_beyond).all())


def _means(values: Tensor) -> str:
    return " and ".join(map(format_number, values.double().reshape(len(values), -1).mean(0)[:5].tolist()))


def _is_pair(subject: Adapter, val: Any) -> bool:
    """Tell (x, y) from a list of a network's batches. A mask has no channels, and so is no batch."""
    if not (isinstance(val, tuple | list) and len(val) == 2) or isinstance(val[1], tuple | Mapping):
        return False
    if subject.elements:
        return isinstance(val, tuple) or getattr(val[0], "shape", ())[1:] != getattr(val[1], "shape", ())[1:]
    return np.ndim(val[1]) > 0 and (isinstance(val, tuple) or isinstance(subject, EstimatorAdapter))


def _val_chunks(subject: Adapter, val: Any, y: Any) -> Iterator[Chunk]:
    is_pair = _is_pair(subject, val)
    x = subject.as_frame(val[0] if is_pair else val)
    named = columns_named(x, y)
    y = val[1] if is_pair else y if named and named[0] in titles_of(x) else None
    return _with_targets(subject, x, y, subject.read(x), guesses=False)


def _calibrate(method: Mended, subject: Adapter, chunks: Iterable[Chunk], plan: PostHocPlan) -> None:
    ranges = subject.preparation.scaling if subject.preparation else method.extremes.ranges
    assert ranges
    batches, count, is_labelled = [], 0, True
    for chunk in as_held_out(method, subject.preparation, chunks):
        rows, is_labelled = count + torch.arange(len(chunk.raw)), chunk.labels is not None
        targets = rows if chunk.labels is None else method.scoring.targets(chunk.labels, method.description)
        outside, level = ranges.outside(chunk.raw), _level_of(chunk, subject)
        batches.append(Batch(chunk.x, targets, rows, len(rows), 1.0, outside, chunk.keys, level))
        count += len(rows)
    require(count >= FEWEST_ROWS, f"val needs at least {FEWEST_ROWS} rows, and has {count}.")
    if is_labelled:
        plan.check(count, method.description, advice="Give more rows as val, or lower")
    else:
        notify("val has no labels, so it sets the threshold for flagging, and no conformal limits.")
    calibrate(method, batches, plan if is_labelled else None, is_labelled)
