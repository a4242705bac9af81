"""Metrics of a model's results on windows whose states are known."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import auc, roc_curve

from firmware_protocol.errors import RigwatchError

ROC_POINTS = 200
CALIBRATION_BINS = 10


class StateScore(msgspec.Struct, frozen=True, kw_only=True):
    """One state against the rest. A metric that these windows cannot give is None."""

    state: str
    windows: int
    precision: float | None
    recall: float | None
    auc: float | None
    roc: list[tuple[float, float]]
    """(false positive rate, true positive rate)."""


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    windows: int
    accuracy: float
    calibration_error: float
    """The mean gap between confidence and accuracy, over ten bins of confidence."""
    states: list[StateScore]
    """The model's states, then any true state that the model does not know."""
    confusion: list[list[int]]
    """Rows are true states and columns predicted ones, both in the order of `states`."""


def evaluate(truth: ArrayLike, probabilities: ArrayLike, states: Sequence[object]) -> Evaluation:
    """`truth` holds a state for each window; `states` names the columns of `probabilities`."""
    true_names = np.asarray(truth).astype(str)
    scores = np.asarray(probabilities, dtype=np.float64)
    if not true_names.size:
        raise RigwatchError("there are no labelled windows to evaluate on; label some first")
    if true_names.ndim != 1 or scores.shape != (len(true_names), len(states)):
        raise RigwatchError(
            f"the probabilities have shape {scores.shape}; "
            f"give one row for each of {len(true_names)} windows and {len(states)} columns"
        )
    names = list(dict.fromkeys([*map(str, states), *np.unique(true_names).tolist()]))
    actual = np.array([names.index(name) for name in true_names])
    predicted = scores.argmax(axis=1)
    scores = np.pad(scores, ((0, 0), (0, len(names) - len(states))))
    confusion = np.zeros((len(names), len(names)), dtype=int)
    np.add.at(confusion, (actual, predicted), 1)
    return Evaluation(
        windows=len(actual),
        accuracy=float(np.mean(actual == predicted)),
        calibration_error=_calibration_error(scores.max(axis=1), actual == predicted),
        states=[
            _score(name, actual == index, predicted == index, scores[:, index])
            for index, name in enumerate(names)
        ],
        confusion=confusion.tolist(),
    )


def _calibration_error(confidence: NDArray[np.float64], right: NDArray[np.bool_]) -> float:
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def _score(
    name: str, actual: NDArray[np.bool_], predicted: NDArray[np.bool_], scores: NDArray[np.float64]
) -> StateScore:
    area, curve = None, np.empty((0, 2))
    if actual.any() and not actual.all():
        false_rate, true_rate, _ = roc_curve(actual, scores)
        area = float(auc(false_rate, true_rate))
        curve = thin(np.column_stack([false_rate, true_rate]), ROC_POINTS)
    return StateScore(
        state=name,
        windows=int(actual.sum()),
        precision=float(actual[predicted].mean()) if predicted.any() else None,
        recall=float(predicted[actual].mean()) if actual.any() else None,
        auc=area,
        roc=[(x, y) for x, y in curve.tolist()],
    )


def thin(points: NDArray[np.float64], limit: int) -> NDArray[np.float64]:
    rows = np.linspace(0, len(points) - 1, min(limit, len(points))).astype(np.int64)
    return points.take(rows, axis=0)
