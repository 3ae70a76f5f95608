"""What skl2onnx lacks for scikit-learn's histogram boosting: exact thresholds, and splits on categories."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from uqhole.model.export.graph import DOUBLE, Graph


def with_exact_splits(
    graph: Graph, converted: onnx.ModelProto, boosting: Any, matrix: str, categories: Mapping[int, list[Any]]
) -> str:
    """Correct the ``converted`` trees in place, and return what they take in the place of the ``matrix``.

    They compare in float64, since whole numbers often lie right at a threshold. Each split on categories gets
    a column of its own, which is 1 for a row that goes right. The matrix holds a column of ``categories`` as
    places in that list.
    """
    trees, node = [tree for each in boosting._predictors for tree in each], converted.graph.node[0]
    own = {attribute.name: attribute for attribute in node.attribute}
    places = list(zip(own["nodes_treeids"].ints, own["nodes_nodeids"].ints, strict=True))
    splits = np.array([trees[tree].nodes[index] for tree, index in places])
    features, thresholds = splits["feature_idx"].astype(int), splits["num_threshold"].copy()
    parts, width = [matrix := graph.node("Cast", matrix, to=DOUBLE)], boosting.n_features_in_
    if boosting.is_categorical_ is not None:
        order = np.argsort(~boosting.is_categorical_, kind="stable")  # since it puts those columns first
        features, encoder = order[features], boosting._preprocessor.named_transformers_["encoder"]
        for column, known in zip(order, encoder.categories_, strict=False):
            codes = {value: code for code, value in enumerate(categories.get(column, ()))}
            values = np.array([codes.get(value, np.nan) if codes else value for value in known], float)
            nodes = np.flatnonzero(
                (features == column) & (splits["is_categorical"] == 1) & (splits["is_leaf"] == 0)
            )
            sets = [trees[places[n][0]].raw_left_cat_bitsets[splits["bitset_idx"][n]] for n in nodes]
            left = np.unpackbits(np.array(sets, "<u4").reshape(-1, 8).view(np.uint8), 1, len(known), "little")
            of_gaps = 1.0 - splits["missing_go_to_left"][nodes]  # which unknown categories follow too
            is_each = graph.node(
                "Cast", graph.node("Equal", graph.columns(matrix, [column]), values), to=DOUBLE
            )
            parts.append(graph.node("Add", graph.node("MatMul", is_each, 1.0 - left.T - of_gaps), of_gaps))
            features[nodes], thresholds[nodes] = width + np.arange(len(nodes)), 0.5
            width += len(nodes)
    own["nodes_featureids"].ints[:] = features.tolist()
    node.attribute.remove(own["nodes_values"])
    node.attribute.append(
        helper.make_attribute("nodes_values_as_tensor", numpy_helper.from_array(thresholds))
    )
    return graph.node("Concat", *parts, axis=1)
