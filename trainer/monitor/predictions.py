"""A model's predictions for the labelled windows that the daemon would judge with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edge.pipeline import Model
from edge.pipeline.detector import Detector
from edge.pipeline.window_scoring import ClassifierScorer
from edge.pipeline.windows import columns, detector_length, whole_windows
from firmware_protocol.arrays import Float32Array
from firmware_protocol.baseline import DETECTOR_RATE_HZ
from firmware_protocol.parts import COMPONENTS, NORMAL, PARTS, component_index
from trainer.monitor.checkups import cases_of
from trainer.monitor.stretches import Stretch

_LabelledOutput = tuple[str, Float32Array, Float32Array]
"""A label, with its windows' probabilities and features."""


@dataclass(frozen=True)
class Predictions:
    truth: list[str]
    """Each window's label as the model names it. To a detector, a rod's joints are one state."""
    probabilities: Float32Array
    features: Float32Array
    labels: set[str]


def predict(
    model: Model, stretches: Sequence[Stretch], channels: Sequence[str], rate_hz: float | None
) -> Predictions | None:
    """Predict the labelled windows. Return None if the model judges none of them."""
    run = _detected if model.card.detector else _classified
    results = list(run(model, stretches, channels, rate_hz or DETECTOR_RATE_HZ))
    if not results:
        return None
    labels, probabilities, features = zip(*results, strict=True)
    names = (
        COMPONENTS[component_index(label)] if model.card.detector and label in PARTS else label
        for label in labels
    )
    truth = [name for name, own in zip(names, probabilities, strict=True) for _ in own]
    return Predictions(truth, np.concatenate(probabilities), np.concatenate(features), set(labels))


def _classified(
    model: Model, stretches: Sequence[Stretch], channels: Sequence[str], rate_hz: float
) -> Iterator[_LabelledOutput]:
    card, scorer = model.card, ClassifierScorer(model, channels, rate_hz)
    for stretch in stretches:
        windows = whole_windows(stretch.samples, card.window)
        windows = windows[scorer.moving(windows)].transpose(0, 2, 1)
        if not len(windows):
            continue
        windows = windows[:, columns(card.channels, channels)]
        probabilities, inlier_scores = model.run(windows)
        # A printer's classifier skips novel windows, taking them for another print. That is an
        # error only if they show a fault, so skipped healthy windows are not counted.
        may_skip = card.needs_checkups and stretch.label == NORMAL
        judged = (inlier_scores >= card.thresholds.unknown_below) | (not may_skip)
        if judged.any():
            yield str(stretch.label), probabilities[judged], model.features(windows[judged])


def _detected(
    model: Model, stretches: Sequence[Stretch], channels: Sequence[str], rate_hz: float
) -> Iterator[_LabelledOutput]:
    assert model.card.detector is not None
    baseline = model.card.detector.baseline
    detector = Detector(model, baseline, with_features=True)
    for case in cases_of(stretches, channels, rate_hz, baseline[-1]):
        if case.label:
            output, copies = case.run(detector), 1
            if case.kind == "checkup":
                copies = sum(p.stop - p.start for p in case.ranges) // detector_length(rate_hz)
            assert output.features is not None
            yield (
                case.label,
                output.probabilities.repeat(copies, axis=0),
                output.features.repeat(copies, axis=0),
            )
