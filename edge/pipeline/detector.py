"""Runs a detector's graph: on windows with their running context, and on whole check-ups."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge.pipeline.model import Model
from firmware_protocol.arrays import Float32Array
from firmware_protocol.baseline import (
    USUAL_RESONANCE_HZ,
    Baseline,
    Measurement,
    Mounting,
    mean_sweeps,
)
from firmware_protocol.model_file import (
    FEATURES,
    INPUT,
    LOOSE,
    NEXT_CONTEXT,
    NOVELTY,
    PROBABILITIES,
    SEVERITY,
)

_OUTPUTS = (PROBABILITIES, NOVELTY, LOOSE, SEVERITY, NEXT_CONTEXT)
_BATCH = 64
"""The graph's work on the context grows with the square of this."""
_TINY = 1e-30


@dataclass(frozen=True)
class Answers:
    """A row for each window, or one row for a check-up."""

    probabilities: Float32Array
    """Over the card's states."""
    novelty: Float32Array
    loose: Float32Array
    severity: Float32Array
    features: Float32Array | None = None

    def log_odds(self) -> NDArray[np.float64]:
        """Of any fault, known or not, against none."""
        known = self.probabilities.astype(np.float64)
        unknown = np.exp(self.novelty.clip(-60, 60), dtype=np.float64)
        odds: NDArray[np.float64] = (known[:, 1:].sum(1) + unknown + _TINY) / (known[:, 0] + _TINY)
        return np.log(odds)

    def by_fault(self) -> NDArray[np.float64]:
        """Given that something is wrong, the chance of each state after `normal`, and of `unknown`.

        The softmax shares its belief between two loose parts, so each part's own output counts too.
        """
        unknown = np.exp(self.novelty.clip(-60, 60), dtype=np.float64)
        shares = np.column_stack([self.probabilities[:, 1:], unknown]) + _TINY
        shares /= shares.sum(1, keepdims=True)
        parts = shares[:, : self.loose.shape[1]]
        np.maximum(parts, self.loose * parts.sum(1, keepdims=True), out=parts)
        return shares


class Detector:
    """One model with one baseline, which may be empty."""

    def __init__(self, model: Model, baseline: Baseline, with_features: bool = False) -> None:
        self._model = model
        self._outputs = (*_OUTPUTS, FEATURES) if with_features else _OUTPUTS
        self.baseline = baseline
        self._references = {gyro: self._reference(gyro) for gyro in (False, True)}
        self._inputs = dict(model.blank_inputs)

    def follow(self, mounting: Mounting, has_gyro: bool) -> None:
        """Start a new running context, for windows from a sensor that is mounted so."""
        self._inputs = self._setting(self._references[has_gyro], has_gyro, whole=False)
        self._inputs["axes"] = np.array(mounting.axes, np.float32)

    def windows(self, windows: Float32Array) -> Answers:
        """(windows, 6, samples), in the sensor's axes: the next ones in which the printer moves."""
        batches = []
        for first in range(0, len(windows), _BATCH):
            self._inputs[INPUT] = windows[first : first + _BATCH]
            answers = self._model.call(self._outputs, self._inputs)
            self._inputs["context"] = answers.pop(_OUTPUTS.index(NEXT_CONTEXT))
            batches.append(answers)
        if len(batches) == 1:
            return Answers(*batches[0])
        return Answers(*(np.concatenate(parts) for parts in zip(*batches, strict=True)))

    def checkup(self, measurement: Measurement) -> Answers:
        """With no baseline, the check-up is judged by itself, which finds only gross faults."""
        has_gyro = measurement.has_gyro
        reference = self._references[has_gyro] or (measurement,)
        inputs = self._setting(reference, has_gyro, whole=True)
        healthy = mean_sweeps(reference)
        if measurement.sweeps and healthy:
            inputs["sweeps"] = np.array([measurement.sweeps.spectra, healthy[0]])
            inputs["resonance"] = np.array([measurement.sweeps.logs, healthy[1]])
            inputs["setting"][3] = 1
        answers = self._model.call(self._outputs, inputs | {INPUT: measurement.strokes})
        del answers[_OUTPUTS.index(NEXT_CONTEXT)]
        return Answers(*(answer[-1:] for answer in answers))

    def _reference(self, has_gyro: bool) -> Baseline:
        """Another kind of sensor sits elsewhere and reads otherwise, so it is a last resort."""
        return tuple(each for each in self.baseline if each.has_gyro == has_gyro) or self.baseline

    def _setting(self, reference: Baseline, has_gyro: bool, whole: bool) -> dict[str, Float32Array]:
        healthy = mean_sweeps(reference)
        log_hz = healthy[1][:, 0].mean() if healthy else np.log(USUAL_RESONANCE_HZ)
        has_gyro = has_gyro and all(each.has_gyro for each in reference)
        summing = self._model.blank_inputs
        sums = sum(
            self._model.call([NEXT_CONTEXT], summing | {INPUT: each.strokes})[0][0]
            for each in reference
        )
        setting = [whole, bool(self.baseline), has_gyro, 0, log_hz]
        return summing | {"baseline": np.asarray(sums), "setting": np.array(setting, np.float32)}
