"""Tracing a program, and the two kinds of file that it becomes."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.export import Dim, ExportedProgram

from uqhole.backbones.modes import evaluating
from uqhole.model.export.program import Feed, Program
from uqhole.posteriors.buffers import as_numbers

METADATA = "uqhole.json"
ROWS = 3
Run = Callable[[Feed], dict[str, np.ndarray]]


@contextmanager
def _frozen(module: nn.Module) -> Iterator[None]:
    """Keep gradients out of the program, so that its outputs are plain numbers."""
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    try:
        module.requires_grad_(False)
        yield
    finally:
        for parameter in trained:
            parameter.requires_grad_(True)


@contextmanager
def tracing(program: Program) -> Iterator[None]:
    """Hold a program still while it is traced and written."""
    # The warnings are of the converters' own deprecations.
    with as_numbers(program), _frozen(program), evaluating(program), warnings.catch_warnings(action="ignore"):
        yield


def traced(program: Program, feed: Feed) -> ExportedProgram:
    """Trace it for any number of rows; or, since maps are made an example at a time, for one example."""
    rows, batch = (1, Dim.STATIC) if program.method.description.elements else (ROWS, Dim.DYNAMIC)
    example = tuple(part[torch.zeros(rows, dtype=torch.long)] for part in feed.values())
    shapes = tuple(
        {0: batch} | {axis: Dim.AUTO for axis in range(1, part.dim()) if program.front.varies}
        for part in example
    )
    exported = torch.export.export(program, example, dynamic_shapes=(shapes,), strict=False)
    for module in exported.graph_module.modules():
        for node in getattr(getattr(module, "graph", None), "nodes", ()):
            node.meta.pop("stack_trace", None)  # which names files on this machine
    exported.example_inputs = tuple(map(torch.zeros_like, example)), {}  # so that the file holds no one's row
    return exported


def as_program(exported: ExportedProgram, about: str) -> tuple[bytes, Run]:
    """Return a ``.pt2`` file, and a function that runs it."""
    torch.export.save(exported, file := io.BytesIO(), extra_files={METADATA: about})
    module = torch.export.load(io.BytesIO(content := file.getvalue())).module()
    return content, lambda feed: {name: own.numpy() for name, own in module(*feed.values()).items()}


def as_graph(exported: ExportedProgram, names: list[str], about: str) -> Any:
    """Return the program as an ONNX model."""
    from onnxscript import ir, opset20

    from uqhole.model.export.graph import DOUBLE, FLOAT, OPSETS

    def erfc(x: Any) -> Any:  # which ONNX Runtime has in float32 alone
        op: Any = opset20
        return op.Cast(op.Sub(op.Constant(value_float=1.0), op.Erf(op.Cast(x, to=FLOAT))), to=DOUBLE)

    def softplus(x: Any, beta: float = 1.0, threshold: float = 20.0) -> Any:  # and this too
        op: Any = opset20
        return op.CastLike(op.Div(op.Softplus(op.Mul(op.Cast(x, to=FLOAT), float(beta))), float(beta)), x)

    def scalar(
        s: Any, dtype: int = FLOAT, layout: str = "", device: str = "", pin_memory: bool = False
    ) -> Any:
        op: Any = opset20  # PyTorch's own rounds a Python number to float32, even in a step of float64
        exact = op.Constant(value=ir.tensor(np.array(s))) if isinstance(s, int | float) else s
        return op.Cast(exact, to=FLOAT if dtype in (None, -1) else dtype)

    converted = torch.onnx.export(
        exported,
        input_names=names,
        output_names=exported.call_spec.out_spec.context,
        opset_version=OPSETS[""],
        custom_translation_table={
            torch.ops.aten.erfc.default: erfc,
            torch.ops.aten.softplus.default: softplus,
            torch.ops.aten.scalar_tensor.default: scalar,
        },
        dynamo=True,
        verbose=False,
    )
    assert converted
    converted.model.metadata_props[METADATA] = about
    return converted.model_proto
