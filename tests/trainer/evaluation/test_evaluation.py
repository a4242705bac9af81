import io

import msgspec
import numpy as np
import pytest

from firmware_protocol.errors import RigwatchError
from trainer.evaluation.metrics import Evaluation, evaluate
from trainer.evaluation.plots import draw

STATES = ["normal", "_$x^$", "unseen"]
TRUTH = ["normal", "normal", "normal", "_$x^$", "other"]
PROBABILITIES = [[0.9, 0.1, 0], [0.8, 0.2, 0], [0.3, 0.7, 0], [0.4, 0.6, 0], [1, 0, 0]]


def test_the_figures_match_a_count_by_hand():
    result = evaluate(TRUTH, PROBABILITIES, STATES)
    assert result.accuracy == 0.6
    assert result.confusion == [[2, 1, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0], [1, 0, 0, 0]]
    assert [(s.state, s.windows, s.precision, s.recall, s.auc) for s in result.states] == [
        ("normal", 3, 2 / 3, 2 / 3, pytest.approx(1 / 3)),
        ("_$x^$", 1, 0.5, 1, 0.75),
        ("unseen", 0, None, None, None),
        ("other", 1, None, 0, 0.5),
    ]
    assert result.calibration_error == pytest.approx((0.9 + 0.2 + 0.7 + 0.4) / 5)
    assert msgspec.json.decode(msgspec.json.encode(result), type=Evaluation) == result


@pytest.mark.parametrize("rows", [1, 5])
def test_the_picture_draws_any_name_and_any_few_windows(rows):
    result = evaluate(TRUTH[:rows], PROBABILITIES[:rows], STATES)
    figure = draw(result, np.random.default_rng(0).normal(size=(rows, 8)), TRUTH[:rows])
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    assert len(figure.axes[2].get_legend().get_texts()) == len(set(TRUTH[:rows]))


def test_nothing_to_score_is_refused():
    with pytest.raises(RigwatchError, match="no labelled windows"):
        evaluate([], np.empty((0, 3)), STATES)
    with pytest.raises(RigwatchError, match="3 columns"):
        evaluate(TRUTH, np.ones((5, 2)), STATES)
