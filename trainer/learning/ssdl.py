"""SSDL as a scikit-learn estimator."""

import copy
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from torch import nn

from edge.shared.files import write_output
from firmware_protocol.arrays import Float32Array, IndexArray
from firmware_protocol.channels import CHANNELS, UNITS
from firmware_protocol.model_file import ModelCard, Thresholds
from trainer.export.model_file import CHECKED_WINDOWS, export_onnx
from trainer.features.frontend import FrontEnd
from trainer.learning import checks
from trainer.learning.levels import trusted_levels
from trainer.learning.model import in_batches
from trainer.learning.sampling import balanced_subsample
from trainer.learning.settings import TrainingSettings
from trainer.learning.threads import one_thread
from trainer.learning.training import kept_labels, train


class SSDLClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learns machine states from a few labelled windows and many unlabelled ones.

    `X` is (windows, channels, samples). `y` holds integers or names, and -1 for no label.

    `channels` names the channels. Give it for an attitude sensor: only then are angles unwrapped,
    and heading and mounting kept from confounding the states. `rate_hz` goes into the model file.
    `levels=False` ignores each channel's mean level, and uses only its motion. `front_end` replaces
    the default one by any module from (batch, channels, samples) to (batch, features).

    After `fit`, it has `classes_`, `module_` (the whole model in torch), `rounds_` (the rows that
    each round selected, and their pseudo-labels as indexes into `classes_`), `unknown_below_` (a
    threshold for `score_samples`) and `examples_` (a few training windows).
    """

    def __init__(
        self,
        channels: Sequence[str] | None = None,
        rate_hz: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        *,
        levels: bool = True,
        front_end: nn.Module | None = None,
        settings: TrainingSettings | None = None,
    ) -> None:
        self.channels = channels
        self.rate_hz = rate_hz
        self.random_state = random_state
        self.levels = levels
        self.front_end = front_end
        self.settings = settings

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        progress: Callable[[int, int], object] | None = None,
    ) -> Self:
        """Windows of one group are one recording, in order. `progress` gets (done, total)."""
        windows = checks.check_windows(X)
        classes, labels = checks.encode_labels(y, len(windows))
        recordings = checks.encode_groups(groups, len(windows))
        checks.check_sensor(self.channels, self.rate_hz, windows.shape[1])
        seed = checks.draw_seed(self.random_state)
        labelled = kept_labels(labels)
        with one_thread(), torch.enable_grad():
            trained = train(
                self._front_end(windows, labels, recordings, labelled),
                windows,
                labels,
                recordings,
                self.settings or TrainingSettings(),
                seed,
                progress or (lambda done, total: None),
            )
        self.classes_, self.module_, self.rounds_ = classes, trained.module, trained.rounds
        self.unknown_below_ = trained.unknown_below
        self.examples_ = windows[labelled[balanced_subsample(labels[labelled], CHECKED_WINDOWS)]]
        return self

    def _front_end(
        self, X: Float32Array, labels: IndexArray, groups: IndexArray | None, labelled: IndexArray
    ) -> nn.Module:
        if self.front_end is not None:
            return copy.deepcopy(self.front_end).eval()
        given, levels = X[labelled], []
        if self.levels:
            recordings = None if groups is None else groups[labelled]
            levels = trusted_levels(given, labels[labelled], recordings, self.channels)
        return FrontEnd(given, self.channels, levels)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Calibrated probabilities, with an equal prior for every state."""
        probabilities = self._output(X, 0)
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))

    def score_samples(self, X: ArrayLike) -> NDArray[np.float64]:
        """The inlier score: lower is more novel."""
        return self._output(X, 1)

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """The windows in the network's feature space."""
        return self._output(X, 2)

    def _output(self, X: ArrayLike, output: int) -> NDArray[np.float64]:
        check_is_fitted(self)
        windows = checks.check_windows(X, self.examples_.shape[1:])
        return in_batches(lambda batch: self.module_(batch)[output], windows).double().numpy()

    def card(self) -> ModelCard:
        """Unnamed channels are the sensor's if there are twelve, and else ch0, ch1 and so on."""
        check_is_fitted(self)
        _, count, window = self.examples_.shape
        names = CHANNELS if count == len(CHANNELS) else tuple(f"ch{n}" for n in range(count))
        if self.channels is not None:
            names = tuple(map(str, self.channels))
        return ModelCard(
            states=tuple(map(str, self.classes_)),
            channels=names,
            units=tuple(UNITS.get(name, "") for name in names),
            window=window,
            rate_hz=None if self.rate_hz is None else float(self.rate_hz),
            thresholds=Thresholds(unknown_below=self.unknown_below_),
        )

    def to_onnx(self, path: str | PathLike[str]) -> None:
        """Writes the model file, once ONNX Runtime has given the same outputs as torch."""
        card = self.card()
        with one_thread():
            content = export_onnx(self.module_, card, self.examples_)
        write_output(Path(path), content)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags
