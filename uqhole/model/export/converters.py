"""An estimator's own ONNX graph, from its library's converter, joined to the program that mends it."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxmltools
import skl2onnx
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx.algebra.onnx_ops import OnnxEqual, OnnxIsNaN, OnnxWhere
from skl2onnx.common import data_types
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from uqhole.adapters.libraries import LibraryAdapter
from uqhole.adapters.libraries.sklearn import steps_of
from uqhole.adapters.schema import ColumnForm
from uqhole.errors import require
from uqhole.model.export.boosting import with_exact_splits
from uqhole.model.export.graph import DOUBLE, FLOAT, OPSETS, STRING, Graph
from uqhole.model.export.named import NamedInputs

VOTES = 1e5  # a forest's shares are rounded to these parts, so that float32 leaves zeros and ties as they are
TYPES: dict[int, Any] = {
    STRING: data_types.StringTensorType,
    FLOAT: data_types.FloatTensorType,
    DOUBLE: data_types.DoubleTensorType,
}


class Given(NamedTuple):
    """One of an estimator's inputs: a ``value`` [rows, width] of the graph."""

    value: str
    width: int = 1
    is_text: bool = False
    categories: Mapping[int, list[Any]] = {}
    """The categories whose places some of its columns hold."""


def estimator_inputs(
    named: NamedInputs, library: LibraryAdapter, forms: dict[Any, ColumnForm]
) -> dict[str, Given]:
    """Give the estimator's inputs by name: each column for a ``ColumnTransformer``, or else one matrix."""
    require(not named.front.texts, "a converter would split texts into words in its own way")
    if not forms:
        return {"x": Given("inputs", named.front.shape[0])}
    by_name = isinstance(steps_of(library.model)[0], ColumnTransformer)
    found = {str(title): named.column(title, form, not by_name) for title, form in forms.items()}
    columns = {title: Given(own[0], 1, own[1]) for title, own in found.items() if own}
    if by_name:
        return columns
    require(len(columns) == len(found), "it takes columns that the graph has not")
    matrix = named.graph.node("Concat", *(own.value for own in columns.values()), axis=1)
    categories = {
        place: form["categories"] for place, form in enumerate(forms.values()) if "categories" in form
    }
    return {"x": Given(matrix, len(columns), False, categories)}


def estimator_outputs(
    graph: Graph, library: LibraryAdapter, inputs: dict[str, Given], precision: int, scale: Any
) -> str:
    """Compute an estimator's outputs [rows, width] from its inputs, with its earlier steps at a precision.

    An estimator that learnt standardised targets has their mean and standard deviation as the ``scale``.
    """
    *before, last = steps_of(library.model)
    matrix, width, _, categories = next(iter(inputs.values()))
    if before:
        types = [
            (name, TYPES[STRING if own.is_text else precision]([None, own.width]))
            for name, own in inputs.items()
        ]
        steps = _of_sklearn(Pipeline([(str(place), step) for place, step in enumerate(before)]), types)
        values = (
            own.value if own.is_text else graph.node("Cast", own.value, to=precision)
            for own in inputs.values()
        )
        # The converter respells names that are no identifiers, and keeps their order.
        matrix = graph.inline(steps, dict(zip((own.name for own in steps.graph.input), values, strict=True)))
        width, categories = last.n_features_in_, {}
    own = _of_last_step(last, width)
    if is_histogram := hasattr(last, "_predictors"):
        matrix = with_exact_splits(graph, own, last, matrix, categories)
    else:
        matrix = graph.node("Cast", matrix, to=FLOAT)
    said = graph.node("Cast", graph.node("Flatten", graph.inline(own, matrix), axis=1), to=DOUBLE)
    if is_histogram and last.loss in ("poisson", "gamma"):  # whose link is not converted
        said = graph.node("Exp", said)
    if library.classes and library.counts_votes and any("Tree" in node.op_type for node in own.graph.node):
        said = graph.node("Div", graph.node("Round", graph.node("Mul", said, VOTES)), VOTES)
    if scale:
        said = graph.node("Add", graph.node("Mul", said, float(scale[1])), float(scale[0]))
    return said


def _impute(scope: Any, operator: Any, container: Any) -> None:
    """Convert a ``SimpleImputer``. The library's converter takes no float64, and no NaN among words."""
    (x,), imputer, version = operator.inputs, operator.raw_operator, container.target_opset
    kind = str if isinstance(x.type, TYPES[STRING]) else data_types.guess_numpy_type(x.type)
    fill, gap = imputer.statistics_.astype(kind), np.array([imputer.missing_values]).astype(kind)
    is_nan = kind is not str and np.isnan(gap[0])
    is_gap = OnnxIsNaN(x, op_version=version) if is_nan else OnnxEqual(x, gap, op_version=version)
    OnnxWhere(is_gap, fill, x, op_version=version, output_names=operator.outputs).add_to(scope, container)


def _of_sklearn(model: Any, types: list[Any]) -> onnx.ModelProto:
    own = {SimpleImputer: _impute}
    return skl2onnx.convert_sklearn(model, None, types, target_opset=OPSETS, custom_conversion_functions=own)


def _of_last_step(model: Any, width: int) -> onnx.ModelProto:
    boosters = [("x", FloatTensorType([None, width]))]
    match type(model).__module__.partition(".")[0]:
        case "lightgbm":
            return onnxmltools.convert_lightgbm(model, initial_types=boosters, zipmap=False)
        case "xgboost":
            require(np.isnan(getattr(model, "missing", np.nan)), "its converter takes only NaN for a gap")
            model = deepcopy(model)
            getattr(model, "get_booster", lambda: model)().feature_names = None  # it goes by position
            return onnxmltools.convert_xgboost(model, initial_types=boosters)
        case "catboost":
            from catboost.utils import convert_to_onnx_object

            return convert_to_onnx_object(model)
    return _of_sklearn(model, [("x", TYPES[FLOAT]([None, width]))])
