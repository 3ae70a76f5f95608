"""The finished ONNX file, and ONNX Runtime to try it."""

import io
import warnings
from contextlib import redirect_stdout

import numpy as np
import onnx
import onnxruntime

from uqhole.adapters.estimator import EstimatorAdapter
from uqhole.adapters.schema import entry_of
from uqhole.errors import require
from uqhole.model.export.columns import ColumnsFront
from uqhole.model.export.converters import Given, estimator_inputs, estimator_outputs
from uqhole.model.export.estimator import EstimatorFront
from uqhole.model.export.graph import Graph
from uqhole.model.export.named import NamedInputs
from uqhole.model.export.program import PREPARED, Feed, Front
from uqhole.model.export.tracing import Run


def assembled(traced: onnx.ModelProto, front: Front, precision: int | None) -> tuple[bytes, Run]:
    """Add the named inputs to a graph, and any estimator if it is given a ``precision``.

    Returns the file, and a function that runs it.
    """
    graph = Graph(traced)
    named = NamedInputs(graph, front) if isinstance(front, ColumnsFront) else None
    if precision:
        assert named and isinstance(front, EstimatorFront)
        _add_estimator(named, front, precision)
    content, options = graph.finished().SerializeToString(), onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised too
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])

    def run(feed: Feed) -> dict[str, np.ndarray]:
        arrays = {name: values.numpy() for name, values in feed.items()}
        arrays = named.feed(arrays) if named else arrays
        found = session.run(None, {value.name: arrays[value.name] for value in session.get_inputs()})
        return dict(zip((value.name for value in session.get_outputs()), found, strict=True))

    return content, run


def _add_estimator(named: NamedInputs, front: EstimatorFront, precision: int) -> None:
    """Compute the input ``outputs`` within the graph."""
    graph, adapter, parts = named.graph, front.model.adapter, front.parts
    require(not front.takes_classes, "it does not always predict its likeliest class")
    if isinstance(adapter, EstimatorAdapter):
        require(not adapter.withheld, adapter.withheld)
        require(not adapter.features, "its rows are not the graph's inputs")
        inputs = estimator_inputs(named, front.library, adapter.saved_schema.columns)
        each = [(front.library, None)]
    else:
        graph.graph.output.remove(given := next(own for own in graph.graph.output if own.name == PREPARED))
        if (frames := parts[0].frames) and frames.layout and frames.form != "numbers":
            rows, named.cleaned = frames(front.made_up().numpy()), PREPARED
            inputs = estimator_inputs(named, front.library, {title: entry_of(rows[title]) for title in rows})
        else:
            inputs = {"x": Given(PREPARED, _width(given))}
        each = [(part.library, None if frames else part.description.target_scale) for part in parts]
    width = _width(next(own for own in graph.graph.input if own.name == "outputs")) // len(each)
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        said = [estimator_outputs(graph, library, inputs, precision, scale) for library, scale in each]
    said = [graph.columns(own, range(-width, 0)) for own in said]
    graph.connect(graph.node("Concat", *said, axis=1), graph.detach("outputs"))


def _width(value: onnx.ValueInfoProto) -> int:
    return value.type.tensor_type.shape.dim[1].dim_value
