import gc

import numpy as np
import onnx
import pytest
import torch

from firmware_protocol import model_file
from firmware_protocol.channels import CHANNELS
from firmware_protocol.errors import RigwatchError
from firmware_protocol.model_file import ModelCard, Thresholds
from tests.support.hums import hums
from trainer import SSDLClassifier
from trainer.export import onnx_graph
from trainer.export.model_file import export_onnx
from trainer.learning.settings import TrainingSettings

CARD = ModelCard(
    states=("a", "b"),
    channels=("ax", "ay"),
    units=("g", "g"),
    window=45,
    rate_hz=None,
    thresholds=Thresholds(unknown_below=0),
)
OUTPUTS = (model_file.PROBABILITIES, model_file.INLIER_SCORE)


class Plain(torch.nn.Module):
    def forward(self, window):
        return window.mean(dim=2).softmax(dim=1), window.sum(dim=(1, 2))


class BranchesAtRest(Plain):
    """A graph cannot hold a branch of Python's."""

    def forward(self, window):
        probabilities, total = super().forward(window)
        return probabilities, total + (1 if window.std(dim=2).min() == 0 else 0)


class Unusual(Plain):
    """Only torch's own exporter translates these operators."""

    def forward(self, window):
        return window.std(dim=2).softmax(dim=1), torch.einsum("bcs->b", window)


@pytest.mark.parametrize("module", [Plain, Unusual])
def test_the_file_is_pinned_quiet_and_carries_test_windows(capfd, recwarn, module):
    gc.collect()  # What earlier tests left open must not warn during this one.
    recwarn.clear()
    model = onnx.load_from_string(export_onnx(module(), CARD, hums([0, 1]), OUTPUTS))
    onnx.checker.check_model(model)
    assert model.ir_version == model_file.IR_VERSION
    assert [each.version for each in model.opset_import] == [model_file.OPSET]
    assert not any(node.doc_string or node.name or node.metadata_props for node in model.graph.node)
    assert (capfd.readouterr(), [each.message for each in recwarn]) == (("", ""), [])

    tests = ModelCard.from_json(model.metadata_props[0].value).tests
    windows = [np.frombuffer(each.window, "<f4").reshape(2, 45) for each in tests]
    assert [bool(np.ptp(each, axis=1).any()) for each in windows] == [True, True, False]
    for test, window in zip(tests, windows, strict=True):
        assert test.outputs["familiarity"] == pytest.approx([window.sum()], abs=1e-3)


def test_a_branch_on_the_values_is_refused():
    with pytest.raises(RigwatchError, match="branches"):
        export_onnx(BranchesAtRest(), CARD, hums([0, 1]), OUTPUTS)


def test_a_graph_that_differs_from_torch_is_refused(monkeypatch):
    operators = onnx_graph._OPERATORS
    monkeypatch.setitem(operators, "sum.dim_IntList", operators["amax.default"])
    with pytest.raises(RigwatchError, match="disagree on the model's familiarity"):
        export_onnx(Plain(), CARD, hums([0, 1]), OUTPUTS)


@pytest.mark.parametrize(
    "total",
    [
        lambda x: torch.add(x, x, alpha=3).sum(dim=(1, 2)),
        lambda x: x[:, :, ::2].sum(dim=(1, 2)),
        lambda x: x[:, [0, 1], [3, 4]].sum(dim=1),
        lambda x: x.topk(2, largest=False).values.sum(dim=(1, 2)),
        lambda x: (x.topk(2).indices * 0.5).sum(dim=(1, 2)),
        lambda x: x.sum(dim=(1, 2)) / x.shape[0],
        lambda x: torch.nn.functional.linear(x, x[0]).sum(dim=(1, 2)),
    ],
)
def test_other_uses_of_the_plain_operators_are_left_to_torch(monkeypatch, total):
    class Module(torch.nn.Module):
        def forward(self, window):
            return (total(window),)

    left = onnx.ModelProto()
    monkeypatch.setattr(onnx_graph, "export_with_torch", lambda *_: left)
    assert onnx_graph.to_graph(Module(), torch.ones(3, 2, 45), ["total"]) is left


def test_the_default_model_needs_only_the_plain_operators(monkeypatch, tmp_path):
    monkeypatch.delattr(onnx_graph, "export_with_torch")
    X = np.random.default_rng(0).normal(size=(40, 12, 45))
    settings = TrainingSettings(calibrate=False, pretraining_steps=2)
    model = SSDLClassifier(CHANNELS[:9] + tuple("uvw"), settings=settings).fit(X, np.arange(40) % 2)
    assert model.module_.front_end.levels is not None
    model.to_onnx(tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)


def test_a_file_that_no_rig_would_take_is_refused(monkeypatch):
    monkeypatch.setattr(model_file, "MAX_MODEL_BYTES", 100)
    with pytest.raises(RigwatchError, match="fewer channels"):
        export_onnx(Plain(), CARD, hums([0]), OUTPUTS)
