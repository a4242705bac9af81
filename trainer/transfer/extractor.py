"""Extracts the features that transfer compares: the front end's spectra, EEMD's, or both."""

from collections.abc import Sequence

import numpy as np

from firmware_protocol.arrays import Float32Array, Float64Array
from firmware_protocol.errors import RigwatchError
from trainer.features.frontend import FrontEnd
from trainer.learning.model import in_batches
from trainer.transfer.features import EEMDFeatures
from trainer.transfer.methods import Features

FEATURES = ("spectra", "eemd", "both")


class LogScale:
    """Standardises features, first taking the logarithm of those that are always positive.

    Amplitudes and kurtoses span decades, and a change of load multiplies them.
    """

    def __init__(self, rows: Float64Array) -> None:
        self._least = rows.min(axis=0)
        logs = self._logs(rows)
        deviation = logs.std(axis=0)
        self._mean, self._scale = logs.mean(axis=0), np.where(deviation > 1e-12, deviation, np.inf)

    def __call__(self, rows: Float64Array) -> Float64Array:
        return np.asarray((self._logs(rows) - self._mean) / self._scale)

    def _logs(self, rows: Float64Array) -> Float64Array:
        positive = self._least > 0
        logs = np.arcsinh(rows)
        logs[:, positive] = np.log(np.maximum(rows[:, positive], self._least[positive] / 2))
        return logs


class FeatureExtractor:
    """Call `fit_transform` once, and then `transform` for other windows."""

    def __init__(self, features: str, channels: Sequence[str] | None, seed: int | None) -> None:
        if features not in FEATURES:
            raise RigwatchError(f"features is {features!r}; choose from {', '.join(FEATURES)}")
        self._spectra, self._channels = features != "eemd", channels
        self._eemd = None if features == "spectra" else EEMDFeatures(random_state=seed)

    def fit_transform(self, X: Float32Array) -> Features:
        self._front_end = FrontEnd(X, self._channels, periodogram=False) if self._spectra else None
        if self._eemd is None:
            return self._join(X, None)
        statistics = self._eemd.fit_transform(X)
        self._scale = LogScale(statistics)
        return self._join(X, statistics)

    def transform(self, X: Float32Array) -> Features:
        return self._join(X, None if self._eemd is None else self._eemd.transform(X))

    def _join(self, X: Float32Array, statistics: Float64Array | None) -> Features:
        parts = [] if self._front_end is None else [in_batches(self._front_end, X).numpy()]
        parts += [] if statistics is None else [self._scale(statistics)]
        return np.hstack(parts) if parts[1:] else parts[0]
