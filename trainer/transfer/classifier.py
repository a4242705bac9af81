"""Domain adaptation as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from firmware_protocol.arrays import Float64Array, IndexArray
from firmware_protocol.errors import RigwatchError
from firmware_protocol.parts import NORMAL
from trainer.learning import checks
from trainer.transfer.extractor import FeatureExtractor
from trainer.transfer.methods import PaperMethod, StateMatching, one_against_rest_svm
from trainer.transfer.tca import TCA

METHODS = {"match": "spectra", "paper": "eemd"}
"""The features that each method uses by default."""
MAX_WINDOWS = 10_000
"""For each domain. More would barely move a state's mean, and an SVM's time is quadratic."""
BATCH_WINDOWS = 2048


class TransferClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learns states under one condition, and tells them apart under another.

    `X` is (windows, channels, samples). Windows whose `y` is -1 are the new condition.

    method: "match" aligns each state separately, so the new condition may hold any of them in
        any proportions. "paper" is EEMD-TCA-SVM, which assumes the same proportions in both.
    features: "spectra", "eemd" or "both"; None is spectra for "match" and EEMD for "paper".
    kernel: TCA's, for "paper".
    channels: the channels' names, which let the front end treat a known sensor properly.
    healthy: the state that "match" presumes when the evidence is weak, if `y` has it.
    """

    def __init__(
        self,
        method: str = "match",
        features: str | None = None,
        kernel: str = "linear",
        channels: Sequence[str] | None = None,
        healthy: str | int | None = NORMAL,
        random_state: int | None = 0,
    ) -> None:
        self.method = method
        self.features = features
        self.kernel = kernel
        self.channels = channels
        self.healthy = healthy
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        if self.method not in METHODS:
            raise RigwatchError(f"method is {self.method!r}; choose {' or '.join(METHODS)}")
        windows = checks.check_windows(X)
        classes, labels = checks.encode_labels(y, len(windows))
        checks.check_sensor(self.channels, None, windows.shape[1])
        kept = _subsample(labels, np.random.default_rng(self.random_state))
        features = METHODS[self.method] if self.features is None else self.features
        extractor = FeatureExtractor(features, self.channels, self.random_state)
        rows, labels = extractor.fit_transform(windows[kept]), labels[kept]
        source, target = rows[labels >= 0], rows[labels < 0]
        del rows

        model: PaperMethod | StateMatching
        if self.method == "paper":
            tca = TCA(self.kernel, random_state=self.random_state)
            model = PaperMethod(tca, one_against_rest_svm())
        else:
            states = classes.tolist()
            model = StateMatching(states.index(self.healthy) if self.healthy in states else None)
        self.model_ = model.fit(source, labels[labels >= 0], target)
        self.extractor_, self.classes_ = extractor, classes
        self.window_shape_ = windows.shape[1:]
        return self

    def predict_proba(self, X: ArrayLike) -> Float64Array:
        """Score windows of the new condition. The scores rank well but are not calibrated."""
        check_is_fitted(self)
        windows = checks.check_windows(X, self.window_shape_)
        batches = np.split(windows, range(BATCH_WINDOWS, len(windows), BATCH_WINDOWS))
        scores = [self.model_.scores(self.extractor_.transform(batch)) for batch in batches]
        return np.asarray(softmax(np.concatenate(scores), axis=1))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


def _subsample(labels: IndexArray, rng: np.random.Generator) -> IndexArray:
    """Choose the rows to fit on, subsampling the target and each large state at random."""
    quota = max(1, MAX_WINDOWS // (labels.max() + 1))
    parts = [
        rng.permutation(np.flatnonzero(labels == label))[: MAX_WINDOWS if label < 0 else quota]
        for label in np.unique(labels)
    ]
    return np.sort(np.concatenate(parts))
