"""Converts a torch module to an ONNX graph, by way of `torch.export`.

`torch.onnx.export` traces a module twice with symbolic sizes and builds its registry of operators
on every call, which takes four times as long as training. So a program that has only the plain
operators below, as the default model has, is translated directly. Any other goes to torch.
"""

import inspect
import logging
import operator
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, fx, nn
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from firmware_protocol import model_file
from firmware_protocol.errors import RigwatchError

_MARKED_BATCH = 1_000_003
"""A prime, so that its multiples are exactly the sizes that depend on the batch.

Tracing computes nothing, so the size costs nothing. A symbolic size takes three times as long.
"""
_END = 2**63 - 1
# torch.export keeps its state in globals.
_EXPORTING = threading.Lock()


def to_graph(module: nn.Module, example: Tensor, outputs: Sequence[str]) -> onnx.ModelProto:
    """`example` is a batch of at least two. The graph takes a batch of any size."""
    module.eval()
    with _EXPORTING:
        try:
            try:
                marked = example[:1].expand(_MARKED_BATCH, *example.shape[1:])
                model = _translate(torch.export.export(module, (marked,)), outputs)
            except _Unsupported:
                model = export_with_torch(module, {model_file.INPUT: example}, outputs)
        except GuardOnDataDependentSymNode as error:
            raise RigwatchError(
                "the model branches on its input's values, so it cannot be exported; "
                "use torch.where in place of `if`"
            ) from error
    model.ir_version = model_file.IR_VERSION
    return model


def export_with_torch(
    module: nn.Module, examples: dict[str, Tensor], outputs: Sequence[str]
) -> onnx.ModelProto:
    """`examples` has each input by name. Only the first is a batch, of any size in the graph."""
    sizes = ({0: torch.export.Dim.DYNAMIC}, *[None] * (len(examples) - 1))
    program = torch.export.export(module, tuple(examples.values()), dynamic_shapes=sizes)
    registry_log = logging.getLogger("torch.onnx._internal.exporter._registration")
    registry_log.addFilter(_is_not_about_torchvision)
    with warnings.catch_warnings():
        # torch 2.13 trips a deprecation of its own when it copies the program.
        warnings.filterwarnings("ignore", r"`isinstance\(treespec, LeafSpec\)`", FutureWarning)
        translated = torch.onnx.export(
            program,
            input_names=list(examples),
            output_names=list(outputs),
            opset_version=model_file.OPSET,
            verbose=False,
        )
    assert translated is not None
    model: onnx.ModelProto = translated.model_proto
    model.ir_version = model_file.IR_VERSION
    return model


def _is_not_about_torchvision(record: logging.LogRecord) -> bool:
    return not record.getMessage().startswith("torchvision is not installed")


class _Unsupported(Exception):
    pass


class _Builder:
    """Collects nodes. Values are named by strings; any other input becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def value(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float32)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def op(self, kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        names = [f"n{len(self.nodes)}_{n}" for n in range(outputs)]
        self.nodes.append(helper.make_node(kind, [*map(self.value, inputs)], names, **attributes))
        return names if outputs > 1 else names[0]


def _ints(value: int | Sequence[int]) -> Any:
    return np.array(value, np.int64)


def _unary(kind: str) -> Callable[..., Any]:
    return lambda g, x: g.op(kind, x)


def _binary(kind: str) -> Callable[..., Any]:
    return lambda g, x, y: g.op(kind, x, y)


def _reduction(kind: str) -> Callable[..., Any]:
    return lambda g, x, dim, keepdim=False: g.op(kind, x, _ints(dim or []), keepdims=int(keepdim))


def _slice(
    g: _Builder, x: str, dim: int = 0, start: int | None = None, end: int | None = None
) -> Any:
    bounds = start or 0, _END if end is None else end, dim
    return g.op("Slice", x, *(_ints([each]) for each in bounds))


def _index(g: _Builder, x: str, indices: list[str | None]) -> Any:
    if any(indices[:-1]):
        raise _Unsupported
    return g.op("Gather", x, indices[-1], axis=len(indices) - 1)


def _clamp(g: _Builder, x: str, min: float | None = None, max: float | None = None) -> Any:
    return g.op("Clip", x, "" if min is None else min, "" if max is None else max)


_OPERATORS: dict[str, Callable[..., Any]] = {
    **{
        f"{kind.lower()}.default": _unary(kind)
        for kind in ("Abs", "Exp", "Log", "Neg", "Relu", "Round", "Sigmoid", "Sign", "Sqrt", "Tanh")
    },
    **{f"{kind.lower()}.Tensor": _binary(kind) for kind in ("Add", "Sub", "Mul", "Div")},
    "rsub.Scalar": lambda g, x, y: g.op("Sub", y, x),
    "matmul.default": _binary("MatMul"),
    "linear.default": lambda g, x, weight, bias="": g.op("Gemm", x, weight, bias or "", transB=1),
    "clamp.default": _clamp,
    "mean.dim": _reduction("ReduceMean"),
    "sum.dim_IntList": _reduction("ReduceSum"),
    "amin.default": _reduction("ReduceMin"),
    "amax.default": _reduction("ReduceMax"),
    "cumsum.default": lambda g, x, dim: g.op("CumSum", x, _ints(dim)),
    "softmax.int": lambda g, x, dim: g.op("Softmax", x, axis=dim),
    "topk.default": lambda g, x, k, dim=-1: g.op("TopK", x, _ints([k]), axis=dim, outputs=2),
    "cat.default": lambda g, tensors, dim=0: g.op("Concat", *tensors, axis=dim),
    "alias.default": lambda g, x: x,
    "slice.Tensor": _slice,
    "select.int": lambda g, x, dim, index: g.op("Gather", x, _ints(index), axis=dim),
    "index.Tensor": _index,
}
"""Translators by ATen name. Each takes the builder and then the ATen operator's own arguments."""
_RESHAPES = {"flatten.using_ints", "reshape.default", "unsqueeze.default", "view.default"}


def _translate(program: ExportedProgram, outputs: Sequence[str]) -> onnx.ModelProto:
    builder, tensors = _Builder(), {**program.state_dict, **program.constants}
    stored = {spec.arg.name: spec.target for spec in program.graph_signature.input_specs}
    values: dict[fx.Node, Any] = {}
    inputs = []
    *nodes, last = program.graph.nodes
    for node in nodes:
        if node.op != "placeholder":
            values[node] = _translate_node(builder, node, values)
        elif (target := stored[node.name]) is None:
            values[node] = model_file.INPUT
            inputs.append(_describe(model_file.INPUT, node))
        elif node.users:
            values[node] = builder.value(tensors[target].detach().numpy())
    results = list(zip(outputs, last.args[0], strict=True))
    builder.nodes += [helper.make_node("Identity", [values[n]], [name]) for name, n in results]
    described = [_describe(name, node) for name, node in results]
    graph = helper.make_graph(builder.nodes, "model", inputs, described, builder.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", model_file.OPSET)])


def _translate_node(builder: _Builder, node: fx.Node, values: dict[fx.Node, Any]) -> Any:
    arguments: Any = fx.map_arg(node.args, values.get)
    keywords: Any = fx.map_arg(node.kwargs, values.get)
    if node.target is operator.getitem:
        return arguments[0][arguments[1]]
    name = str(node.target).removeprefix("aten.")
    if name not in {*_OPERATORS, *_RESHAPES, "transpose.int"}:
        raise _Unsupported
    operands = [each.meta["val"] for each in node.all_input_nodes]
    # Mixed types would need casts, and Gemm takes only matrices.
    others = torch.int64 if name == "index.Tensor" else torch.float32
    if operands[0].dtype != torch.float32 or any(each.dtype != others for each in operands[1:]):
        raise _Unsupported
    if name == "linear.default" and operands[0].ndim != 2:
        raise _Unsupported
    if name in _RESHAPES:
        shape = [-1 if _depends_on_batch(size) else size for size in node.meta["val"].shape]
        if shape.count(-1) > 1:
            raise _Unsupported
        return builder.op("Reshape", arguments[0], _ints(shape))
    if any(map(_depends_on_batch, arguments)):
        raise _Unsupported
    if name == "transpose.int":
        (x, first, second), order = arguments, list(range(operands[0].ndim))
        order[first], order[second] = order[second], order[first]
        return builder.op("Transpose", x, perm=order)
    try:
        inspect.signature(_OPERATORS[name]).bind(builder, *arguments, **keywords)
    except TypeError:  # It has an argument that is not handled here, such as `alpha`.
        raise _Unsupported from None
    return _OPERATORS[name](builder, *arguments, **keywords)


def _depends_on_batch(value: object) -> bool:
    return isinstance(value, int | float) and value != 0 and value % _MARKED_BATCH == 0


def _describe(name: str, node: fx.Node) -> onnx.ValueInfoProto:
    example = node.meta["val"]
    if example.dtype != torch.float32:
        raise _Unsupported
    shape = ["batch" if _depends_on_batch(size) else size for size in example.shape]
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
