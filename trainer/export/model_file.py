"""Exports a torch module and its model card as one ONNX file, and checks it against torch."""

from collections.abc import Sequence

import msgspec
import numpy as np
import onnx
import torch
from torch import nn

from edge.pipeline.model import open_session
from firmware_protocol import model_file
from firmware_protocol.arrays import Float32Array
from firmware_protocol.errors import RigwatchError
from firmware_protocol.model_file import ModelCard, TestWindow
from trainer.export.onnx_graph import to_graph

OUTPUTS = (model_file.PROBABILITIES, model_file.INLIER_SCORE, model_file.FEATURES)
CARD_WINDOWS = 3
CHECKED_WINDOWS = 32
TOLERANCE = 5e-3
"""This is half of the error that a rig allows when it replays the test windows."""


def export_onnx(
    module: nn.Module,
    card: ModelCard,
    windows: Float32Array,
    outputs: Sequence[str] = OUTPUTS,
) -> bytes:
    """`module` maps (batch, channels, samples) to a tuple of tensors, named by `outputs`.

    The graph is checked on some of `windows` and on resting ones. A few of those are stored in
    the card as its test windows.
    """
    probes = _probes(np.asarray(windows, dtype=np.float32))
    model = to_graph(module, torch.from_numpy(probes[:2]), outputs)
    anonymise(model.graph, keep={model_file.INPUT, *outputs, ""})
    with torch.no_grad():
        expected = [answer.numpy() for answer in module(torch.from_numpy(probes))]
    _check(model.SerializeToString(), probes, dict(zip(outputs, expected, strict=True)))
    return with_card(model, card, probes[:CARD_WINDOWS], outputs, {})


def with_card(
    model: onnx.ModelProto,
    card: ModelCard,
    windows: Float32Array,
    outputs: Sequence[str],
    other_inputs: dict[str, Float32Array],
) -> bytes:
    """Return the model file, with these test windows and the graph's outputs on its card."""
    session = open_session(model.SerializeToString())
    tests = []
    for window in windows:
        answers = session.run(list(outputs), {model_file.INPUT: window[None], **other_inputs})
        named = {name: each.ravel().tolist() for name, each in zip(outputs, answers, strict=True)}
        tests.append(TestWindow(window.astype("<f4").tobytes(), named))
    card = msgspec.structs.replace(card, tests=tuple(tests))
    onnx.helper.set_model_props(model, {model_file.CARD_KEY: card.to_json()})
    content: bytes = model.SerializeToString()
    if len(content) > model_file.MAX_MODEL_BYTES:
        raise RigwatchError(
            f"the model takes {len(content) >> 20} MiB and a rig accepts "
            f"{model_file.MAX_MODEL_BYTES >> 20}; use fewer channels or a shorter window"
        )
    return content


def _probes(windows: Float32Array) -> Float32Array:
    """The windows to check the export on: two real ones, a resting one, more real ones, zeros."""
    real = windows[np.linspace(0, len(windows) - 1, CHECKED_WINDOWS).astype(int)]
    # Rounding shows most where a channel is constant and large.
    resting = np.broadcast_to(real[:1, :, :1], real[:1].shape)
    return np.concatenate([real[[0, -1]], resting, real[1:-1], np.zeros_like(resting)])


def anonymise(graph: onnx.GraphProto, keep: set[str]) -> None:
    """Number the values in order of use, so that the bytes depend on the graph alone."""
    names = {name: name for name in keep}

    def rename(name: str) -> str:
        return names.setdefault(name, f"v{len(names)}")

    def rename_all(graph: onnx.GraphProto) -> None:
        del graph.value_info[:]
        for described in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
            del described.metadata_props[:]  # torch notes source lines here, with their paths.
        for node in graph.node:
            node.name = node.doc_string = ""
            node.input[:] = map(rename, list(node.input))
            node.output[:] = map(rename, list(node.output))
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    rename_all(attribute.g)
                    for port in attribute.g.output:
                        port.name = rename(port.name)
        for tensor in graph.initializer:
            tensor.name = rename(tensor.name)

    rename_all(graph)
    for port in (*graph.input, *graph.output):
        for axis, dimension in enumerate(port.type.tensor_type.shape.dim):
            if dimension.dim_param:
                dimension.dim_param = f"{port.name}_{axis}" if axis else "batch"


def _check(content: bytes, probes: Float32Array, expected: dict[str, Float32Array]) -> None:
    session = open_session(content)
    for rows in (slice(None), slice(1)):
        answers = session.run(list(expected), {model_file.INPUT: probes[rows]})
        for (name, want), got in zip(expected.items(), answers, strict=True):
            if got.shape != want[rows].shape or not np.allclose(
                got, want[rows], rtol=TOLERANCE, atol=TOLERANCE
            ):
                raise RigwatchError(
                    f"ONNX Runtime and torch disagree on the model's {name}, so no file was made; "
                    "install the versions in constraints.txt"
                )
