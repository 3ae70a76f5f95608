"""Writing a model that runs without uqhole, once it is seen to agree with ``predict``."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from uqhole.adapters.chunks import Chunk
from uqhole.adapters.estimator import EstimatorAdapter
from uqhole.adapters.network import NetworkAdapter
from uqhole.core.inputs import main_tensor, mapped
from uqhole.errors import UserError, notify, require
from uqhole.model.base import BaseModel
from uqhole.model.export.agreement import require_agreement
from uqhole.model.export.columns import ColumnsFront
from uqhole.model.export.estimator import EstimatorFront
from uqhole.model.export.network import NetworkFront
from uqhole.model.export.program import Feed, Front, Program
from uqhole.model.export.texts import FEATURES
from uqhole.model.export.tracing import as_graph, as_program, traced, tracing
from uqhole.storage.files import replacing

SUFFIXES = (".pt2", ".pt", ".pth", ".zip", "", ".onnx")
MOST_MAPS = 8  # of each batch, that are checked
Trials = Sequence[tuple[Feed, Chunk]]


def export(path: Path, model: BaseModel, example: Any) -> Path:
    """Write a model as its path's suffix says."""
    is_onnx = path.suffix.lower() == ".onnx"
    require(
        path.suffix.lower() in SUFFIXES,
        f"export writes a torch.export program or ONNX, and no {path.suffix} file. "
        f"Name it {path.stem}.pt2 or {path.stem}.onnx.",
    )
    require(
        not is_onnx or all(map(find_spec, ("onnxscript", "onnxruntime", "skl2onnx", "onnxmltools"))),
        "ONNX needs more packages. In uqhole's folder, run: pip install '.[onnx]'",
    )
    front, targets = _front_of(model), model.sampler.description.targets
    require(
        is_onnx or not model.sampler.exported_parts(),
        f"{model.sampler.name} is not PyTorch throughout. Export it as ONNX.",
    )
    texts = front.texts.texts if isinstance(front, ColumnsFront) and front.texts else None
    require(is_onnx or not texts or texts.model, "A PyTorch program takes no text. Export it as ONNX.")
    trials = list(front.trials(example))
    if model.sampler.description.elements:
        trials = _one_by_one(trials, front.varies)
    require(trials, "The example has no rows.")
    about = front.about() | {"classes": model.classes} | ({"targets": targets} if targets else {})
    program, text = Program(model, front, trials[0][0]), json.dumps(about, default=str)
    with _refusing():
        if is_onnx:
            content, why = _checked_graph(model, program, trials, text)
        else:
            with tracing(program):
                content, run = as_program(traced(program, trials[0][0]), text)
            require_agreement(model, trials, run)
            why = "a PyTorch program cannot hold it"
    with replacing(path) as scratch:
        scratch.write_bytes(content)
    if why and isinstance(front, EstimatorFront):
        classes = ", and the index of its predicted class as `classes`" if front.takes_classes else ""
        notify(
            f"The {front.library.name} is not in {path.name}, since {why}. So the file takes its "
            f"{front.wanted}, as the further input `outputs`{classes}."
        )
    if texts and texts.model:
        prefix = f" Put {texts.prefix!r} before each text." if texts.prefix else ""
        notify(
            f"{texts.model} is not in {path.name}. So the file takes its unit vectors, as "
            f"`{FEATURES}`.{prefix}"
        )
    if model.sampler.description.elements:
        shape = "" if front.varies else f", of the shape {list(main_tensor(trials[0][0]).shape)}"
        notify(f"{path.name} takes one example at a time{shape}.")
    return path


def _front_of(model: BaseModel) -> Front:
    method, adapter, scaling = model.sampler, model.adapter, model.intake.scaling
    if isinstance(adapter, NetworkAdapter):
        return NetworkFront(model, adapter)
    require(
        not (
            method.description.dtypes is not None
            or method.description.has_tokens
            or (scaling and scaling.tree)
        ),
        f"{method.name} takes token ids or several tensors, which only a mended network is exported with. "
        "Serve it with uqhole.load.",
    )
    if isinstance(adapter, EstimatorAdapter):
        return EstimatorFront(model, adapter.library)
    if parts := method.exported_parts():
        return EstimatorFront(model, parts[0].library)
    require(
        not getattr(method, "withheld", ""),
        f"Its estimator holds {getattr(method, 'withheld', '')}. Fit it with model.keep_rows to export that.",
    )
    require(
        method.capabilities.exports and not method.takes_raw,
        f"{method.name} has no one network or estimator to export. Serve it with uqhole.load, or export "
        "uqhole.mend's model.",
    )
    require(
        model.fixed_draws.takes_batches,
        f"{method.name} gives a row another result in another batch, or draws random numbers that cannot be "
        "fixed. Serve it with uqhole.load.",
    )
    return ColumnsFront(model)


def _one_by_one(trials: Trials, varies: bool) -> list[tuple[Feed, Chunk]]:
    """Keep a few single examples, of the last one's size unless that ``varies``."""
    found = []
    for feed, chunk in trials:
        for row in range(min(len(chunk.raw), MOST_MAPS)):
            one = partial(mapped, lambda part, row=row: part[row : row + 1])
            found.append((one(feed), Chunk(one(chunk.x), one(chunk.raw))))
    return [own for own in found if varies or main_tensor(own[0]).shape == main_tensor(found[-1][0]).shape]


def _first_line(error: BaseException) -> str:
    while type(error).__name__ == "ConversionError" and error.__cause__:  # whose text is only advice
        error = error.__cause__
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # tracing a user's network raises errors of many types
        raise UserError(
            f"This model cannot be exported: {_first_line(error)}. Serve it with uqhole.load."
        ) from error


def _checked_graph(model: BaseModel, program: Program, trials: Trials, about: str) -> tuple[bytes, str]:
    """Return an ONNX file, and why any estimator is not in it."""
    from uqhole.model.export.assembly import assembled  # which needs the extra
    from uqhole.model.export.graph import DOUBLE, FLOAT

    with tracing(program):
        graph = as_graph(traced(program, trials[0][0]), program.names, about)

    def checked(precision: int | None) -> bytes:
        content, run = assembled(graph, program.front, precision)
        require_agreement(model, trials, run)
        return content

    why = ""
    # Steps in float64 match scikit-learn's to the bit, but some converters have float32 alone.
    for precision in (DOUBLE, FLOAT) if isinstance(program.front, EstimatorFront) else ():
        try:
            return checked(precision), ""
        except Exception as error:  # each converter has its own types
            why = ("" if isinstance(error, UserError) else "its converter says: ") + _first_line(error)
    if model.sampler.exported_parts():  # whose user has no estimator to run
        raise UserError(f"its estimator is not converted, since {why}")
    return checked(None), why
