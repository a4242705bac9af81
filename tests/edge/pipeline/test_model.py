import json

import numpy as np
import onnx
import pytest

from edge.pipeline import Model
from edge.pipeline.model import FACTORY_FILE
from firmware_protocol.errors import RigwatchError
from firmware_protocol.model_file import CARD_KEY, MAX_MODEL_BYTES
from tests.support.graphs import tiny_model
from tests.support.watching import checkup
from trainer import SSDLClassifier
from trainer.export.model_file import export_onnx


def with_card(data, change):
    model = onnx.load_from_string(data)
    card = json.loads(model.metadata_props[0].value)
    change(card)
    onnx.helper.set_model_props(model, {CARD_KEY: json.dumps(card)} if card else {})
    return model.SerializeToString()


def refusal(data):
    with pytest.raises(RigwatchError) as caught:
        Model(data)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_files_that_are_no_model_are_refused_in_one_line(capfd):
    assert "not an ONNX file" in refusal(b"")
    assert "not an ONNX file" in refusal(tiny_model()[:200])
    assert "limit" in refusal(bytes(MAX_MODEL_BYTES + 1))
    assert "upgrade onnxruntime" in refusal(tiny_model(ir=99))
    assert "NaN" in refusal(tiny_model("nan"))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (dict.clear, "no card"),
        (lambda card: card.update(format=99), "upgrade rigwatch"),
        (lambda card: card.update(states=["a", "b", "c"]), "do not fit"),
        (lambda card: card.update(states=[]), "damaged"),
        (lambda card: card.update(window=44), "does not run"),
        (lambda card: card.update(window=0), "damaged"),
        (lambda card: card.update(units=["g"]), "damaged"),
        (lambda card: card.update(rate_hz=-1), "damaged"),
    ],
)
def test_a_card_that_does_not_fit_its_graph_is_refused(change, cause):
    assert cause in refusal(with_card(tiny_model(), change))


def test_a_model_must_answer_its_test_windows_as_it_did_in_training():
    def spoil(card):
        card["tests"][1]["outputs"]["novelty"][0] += 1

    assert "test window" in refusal(with_card(FACTORY_FILE.read_bytes(), spoil))


def test_a_large_batch_gives_what_single_windows_do():
    windows = np.tile(checkup()[:4500].reshape(100, 45, 12).transpose(0, 2, 1), (6, 1, 1))
    classifier = SSDLClassifier(random_state=0).fit(windows[:100], np.arange(100) // 50)
    model = Model(export_onnx(classifier.module_, classifier.card(), classifier.examples_))
    _, inlier_scores = model.run(windows)
    assert inlier_scores[550] == pytest.approx(model.run(windows[50:51])[1][0], abs=1e-3)
    assert len(model.features(windows)) == len(inlier_scores) == 600
