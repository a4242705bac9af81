"""A model's answer to each labelled window that the daemon would judge with it."""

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

_Answered = tuple[str, Float32Array, Float32Array]
"""A label, with its windows' probabilities and features."""


@dataclass(frozen=True)
class Predictions:
    truth: list[str]
    """By the model's names: a detector knows both ends of a rod as one."""
    probabilities: Float32Array
    features: Float32Array
    labels: set[str]


def predict(
    model: Model, stretches: Sequence[Stretch], channels: Sequence[str], rate_hz: float | None
) -> Predictions | None:
    """None if it judges no window."""
    answer = _detected if model.card.detector else _classified
    answered = list(answer(model, stretches, channels, rate_hz or DETECTOR_RATE_HZ))
    if not answered:
        return None
    labels, probabilities, features = zip(*answered, strict=True)
    names = (
        COMPONENTS[component_index(label)] if model.card.detector and label in PARTS else label
        for label in labels
    )
    truth = [name for name, own in zip(names, probabilities, strict=True) for _ in own]
    return Predictions(truth, np.concatenate(probabilities), np.concatenate(features), set(labels))


def _classified(
    model: Model, stretches: Sequence[Stretch], channels: Sequence[str], rate_hz: float
) -> Iterator[_Answered]:
    card, judge = model.card, ClassifierScorer(model, channels, rate_hz)
    for stretch in stretches:
        windows = whole_windows(stretch.samples, card.window)
        windows = windows[judge.moving(windows)].transpose(0, 2, 1)
        if not len(windows):
            continue
        windows = windows[:, columns(card.channels, channels)]
        probabilities, familiarity = model.run(windows)
        # A printer's classifier passes over other prints, which is wrong only if they hide a fault.
        may_pass = card.needs_checkups and stretch.label == NORMAL
        judged = (familiarity >= card.thresholds.unknown_below) | (not may_pass)
        if judged.any():
            yield str(stretch.label), probabilities[judged], model.features(windows[judged])


def _detected(
    model: Model, stretches: Sequence[Stretch], channels: Sequence[str], rate_hz: float
) -> Iterator[_Answered]:
    assert model.card.detector is not None
    baseline = model.card.detector.baseline
    detector = Detector(model, baseline, with_features=True)
    for case in cases_of(stretches, channels, rate_hz, baseline[-1]):
        if case.label:
            answers, copies = case.answers(detector), 1
            if case.kind == "checkup":
                copies = sum(p.stop - p.start for p in case.ranges) // detector_length(rate_hz)
            assert answers.features is not None
            yield (
                case.label,
                answers.probabilities.repeat(copies, axis=0),
                answers.features.repeat(copies, axis=0),
            )
