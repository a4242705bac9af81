"""Classifiers of features that learn from a labelled source and an unlabelled target."""

from typing import Any, Self

import numpy as np
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from sklearn.utils.extmath import randomized_svd

from firmware_protocol.arrays import Float64Array, IndexArray
from trainer.transfer.matching import fit_states, match
from trainer.transfer.tca import TCA

MAX_DIMENSIONS = 400
TOLERANCE = 10.0


def one_against_rest_svm() -> Any:
    """The paper's section 3.3."""
    return OneVsRestClassifier(SVC())


class PaperMethod:
    """Trains a classifier on the source, after mapping both domains with `tca` if it is given."""

    def __init__(self, tca: TCA | None, classifier: Any) -> None:
        self.tca, self.classifier = tca, classifier

    def fit(self, source: Float64Array, labels: IndexArray, target: Float64Array) -> Self:
        both = np.vstack([source, target])
        self._mean, self._scale = both.mean(axis=0), both.std(axis=0)
        self._scale[self._scale < 1e-12] = np.inf
        if self.tca is not None:
            domains = np.repeat([1, -1], [len(source), len(target)])
            self.tca.fit((both - self._mean) / self._scale, sample_domain=domains)
        self._one_state = not labels.any()
        if not self._one_state:
            self.classifier.fit(self._map(source), labels)
        return self

    def scores(self, rows: Float64Array) -> Float64Array:
        """(rows, states): the SVMs' margins, or log probabilities."""
        mapped = self._map(rows)
        if self._one_state:
            return np.zeros((len(rows), 1))
        if not hasattr(self.classifier, "decision_function"):
            return np.asarray(np.log(self.classifier.predict_proba(mapped) + 1e-12))
        margins = self.classifier.decision_function(mapped)
        return np.asarray(margins if margins.ndim == 2 else np.outer(margins, [-1, 1]))

    def _map(self, rows: Float64Array) -> Float64Array:
        standard = (rows - self._mean) / self._scale
        if self.tca is None:
            return np.asarray(standard)
        # At unit variance the last components, mostly noise, would count as much as the first.
        # This scaling is the geometric mean of that and the components' original deviations.
        return np.asarray(self.tca.transform(standard) * self.tca.eigenvalues_ ** (1 / 8))


class StateMatching:
    """The states' Gaussians, each moved to where `match` finds it in the target."""

    def __init__(self, healthy: int | None, tolerance: float = TOLERANCE) -> None:
        self.healthy, self.tolerance = healthy, tolerance

    def fit(self, source: Float64Array, labels: IndexArray, target: Float64Array) -> Self:
        both = np.vstack([source, target])
        self._mean, axes = both.mean(axis=0), None
        if both.shape[1] > MAX_DIMENSIONS:
            axes = randomized_svd(both - self._mean, MAX_DIMENSIONS, n_iter=2, random_state=0)[2].T
        known = source - self._mean if axes is None else (source - self._mean) @ axes
        basis, self.before = fit_states(known, labels, self.tolerance)
        self._basis = basis if axes is None else axes @ basis
        self.after = self.before
        if len(target):
            self.after = match(self.before, self.map(target), self.healthy)
        return self

    def map(self, rows: Float64Array) -> Float64Array:
        return np.asarray((rows - self._mean) @ self._basis)

    def scores(self, rows: Float64Array) -> Float64Array:
        return self.after.scores(self.map(rows))
