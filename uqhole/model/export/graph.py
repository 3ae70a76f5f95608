"""Joining ONNX graphs: a traced program, the categories' names, and an estimator's own graph."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper

ML, RUNTIME = "ai.onnx.ml", "com.microsoft"
OPSETS = {"": 20, ML: 3}
FLOAT, DOUBLE, STRING, INT64 = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.STRING, TensorProto.INT64


class Graph:
    """Edits a copy of a model. Values go by their names."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = deepcopy(model)
        self.graph, self._count = self.model.graph, 0

    def _name(self) -> str:
        self._count += 1
        return f"uqhole_{self._count}"

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add an operation, whose inputs are names or constant arrays."""
        return self.nodes(kind, 1, *inputs, **attributes)[0]

    def nodes(self, kind: str, count: int, *inputs: Any, **attributes: Any) -> list[str]:
        """Add one that has ``count`` outputs."""
        names = [own if isinstance(own, str) else self._constant(own) for own in inputs]
        outputs = [self._name() for _ in range(count)]
        self.graph.node.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs

    def _constant(self, values: Any) -> str:
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name := self._name()))
        return name

    def columns(self, matrix: str, places: Sequence[int]) -> str:
        return self.node("Gather", matrix, np.array(places, np.int64), axis=1)

    def coded(self, words: str, codes: Mapping[str, float], default: float) -> str:
        """Look strings up, as float64."""
        table = {"keys_strings": list(codes), "values_floats": list(map(float, codes.values()))}
        found = self.node("LabelEncoder", words, domain=ML, default_float=float(default), **table)
        return self.node("Cast", found, to=DOUBLE)

    def add_input(self, name: str, kind: int, width: int) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, kind, ["rows", width]))
        return name

    def detach(self, name: str) -> str:
        """Make an input an inner value, and return its new name, which ``connect`` then gives a source."""
        self.graph.input.remove(next(value for value in self.graph.input if value.name == name))
        inner = self._name()
        for node in self.graph.node:
            node.input[:] = [inner if own == name else own for own in node.input]
        return inner

    def connect(self, source: str, inner: str) -> None:
        self.graph.node.append(helper.make_node("Identity", [source], [inner]))

    def also_set(self, outputs: Sequence[str], where: str) -> None:
        """Make those of these Boolean outputs that the graph has true in further rows."""
        for name in (own.name for own in self.graph.output if own.name in outputs):
            inner = self._name()
            for node in self.graph.node:
                node.input[:] = [inner if own == name else own for own in node.input]
                node.output[:] = [inner if own == name else own for own in node.output]
            self.connect(self.node("Or", inner, where), name)

    def inline(self, other: onnx.ModelProto, inputs: Mapping[str, str] | str) -> str:
        """Add another model, with these values for its inputs, and return its last output as a tensor."""
        prefix = f"{self._name()}/"
        graph = compose.add_prefix_graph(other.graph, prefix)
        for value in graph.input:
            source = inputs if isinstance(inputs, str) else inputs[value.name.removeprefix(prefix)]
            self.connect(source, value.name)
        self.graph.node.extend(graph.node)
        self.graph.initializer.extend(graph.initializer)
        last = next(node for node in graph.node if graph.output[-1].name in node.output)
        return last.input[0] if last.op_type == "ZipMap" else graph.output[-1].name

    def finished(self) -> onnx.ModelProto:
        """Order the nodes, and drop those that lead to no output."""
        nodes = list(self.graph.node)
        makers = {name: index for index, node in enumerate(nodes) for name in node.output}
        needs: dict[int, list[int]] = {}
        read = {value.name for value in self.graph.output}  # of which one may be a constant
        waiting = [makers[name] for name in sorted(read) if name in makers]
        while waiting:
            if (index := waiting.pop()) not in needs:
                needs[index] = [makers[name] for name in _read_by(nodes[index]) if name in makers]
                waiting += needs[index]
        kept = [deepcopy(nodes[index]) for index in TopologicalSorter(needs).static_order()]
        read |= {name for node in kept for name in _read_by(node)}
        constants = [deepcopy(values) for values in self.graph.initializer if values.name in read]
        for field, values in (("node", kept), ("initializer", constants), ("value_info", [])):
            self.graph.ClearField(field)
            getattr(self.graph, field).extend(values)
        for node in self.graph.node:
            node.ClearField("metadata_props")  # which name files on the machine that traced it
            if node.op_type == "OneHotEncoder":  # a new category is flagged, and must not stop its batch
                next(own for own in node.attribute if own.name == "zeros").i = 1
        for domain, version in {ML: OPSETS[ML], RUNTIME: 1}.items():
            if any(node.domain == domain for node in kept):
                self.model.opset_import.append(helper.make_opsetid(domain, version))
        return self.model


def _read_by(node: onnx.NodeProto) -> list[str]:
    """List the values that a node reads, in its branches too."""
    inner = (name for own in node.attribute for branch in own.g.node for name in _read_by(branch))
    return [*node.input, *inner]
