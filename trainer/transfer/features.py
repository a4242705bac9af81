"""The paper's 81 features for each channel, as a scikit-learn transformer."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_random_state

from firmware_protocol.arrays import Float64Array
from firmware_protocol.errors import RigwatchError
from trainer.learning.checks import check_windows
from trainer.transfer.eemd import BACKENDS, IMFS, Ensemble, hilbert_spectra

STATISTICS = ("mean", "std", "peak", "skewness", "kurtosis", "crest", "centre", "width", "entropy")
"""The last three treat a series' squares as a distribution along its length, from 0 to 1."""
SERIES = ("signal", *(f"{kind}{n + 1}" for kind in ("hes", "hms") for n in range(IMFS)))
BATCH_SAMPLES = 16_000
"""Work is handed out in batches of this size, which bounds memory and keeps threads even."""


def statistics(series: Float64Array) -> Float64Array:
    """The nine `STATISTICS` along the last axis. A ratio whose denominator is zero is zero."""

    def ratio(above: Float64Array, below: Float64Array) -> Float64Array:
        return np.divide(above, below, out=np.zeros_like(above), where=below > 0)

    moved = series - series[..., :1]  # exactly zero on a flat series, whatever its level
    centred = moved - moved.mean(axis=-1, keepdims=True)
    mean, std = series.mean(axis=-1), np.sqrt((centred * centred).mean(axis=-1))
    peak = np.abs(series).max(axis=-1)
    z = ratio(centred, std[..., None])
    squared = z * z
    skewness, kurtosis = (squared * z).mean(axis=-1), (squared * squared).mean(axis=-1)
    crest = ratio(peak, np.hypot(mean, std))

    energy = series * series
    share = ratio(energy, energy.sum(axis=-1, keepdims=True))
    place = np.linspace(0, 1, series.shape[-1])
    centre = (share * place).sum(axis=-1)
    width = np.sqrt((share * (place - centre[..., None]) ** 2).sum(axis=-1))
    entropy = entr(share).sum(axis=-1)
    return np.stack([mean, std, peak, skewness, kurtosis, crest, centre, width, entropy], axis=-1)


class EEMDFeatures(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Nine statistics of each channel and of its first four IMFs' envelope and marginal spectra.

    `X` is (windows, channels, samples), and the result is (windows, 81 × channels).

    trials: how many noisy copies of a window are decomposed and averaged.
    noise_width: the added noise's standard deviation, relative to that of the window's channel.
    sifts: a fixed number of sifts for each IMF; None is the paper's stopping rule.
    backend: "numba", or "pyemd" for the slow reference.
    n_jobs: threads, counted as in scikit-learn. It does not change the result.
    random_state: seeds the noise, which `fit` draws once for all windows.
    """

    ensemble_: Ensemble
    window_shape_: tuple[int, ...]

    def __init__(
        self,
        trials: int = 100,
        noise_width: float = 0.2,
        sifts: int | None = None,
        backend: str = "numba",
        n_jobs: int | None = -1,
        random_state: int | None = 0,
    ) -> None:
        self.trials = trials
        self.noise_width = noise_width
        self.sifts = sifts
        self.backend = backend
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        for name, count in ("trials", self.trials), ("sifts", self.sifts):
            if not (isinstance(count, Integral) and count > 0) and (name, count) != ("sifts", None):
                raise RigwatchError(f"{name} is {count!r}; give a whole number of at least 1")
        if not (isinstance(self.noise_width, Real) and 0 <= self.noise_width < np.inf):
            raise RigwatchError(f"noise_width is {self.noise_width!r}; give a number from 0 up")
        if self.backend not in BACKENDS:
            raise RigwatchError(f"backend is {self.backend!r}; choose {' or '.join(BACKENDS)}")
        self.window_shape_ = check_windows(X, shortest=2).shape[1:]
        size = (self.trials if self.noise_width else 1, self.window_shape_[1])
        noise = self.noise_width * check_random_state(self.random_state).standard_normal(size)
        if len(noise) > 1:
            noise -= noise.mean(axis=0)  # Otherwise its mean over trials ends up in the residue.
        self.ensemble_ = Ensemble(noise, self.sifts and int(self.sifts), self.backend)
        return self

    def decompose(self, X: ArrayLike) -> Float64Array:
        """(windows, channels, 5, samples): four IMFs and the residue, which add up to `X`."""
        check_is_fitted(self)
        return self._map(self.ensemble_.decompose, X, (IMFS + 1, self.window_shape_[1]))

    def transform(self, X: ArrayLike) -> Float64Array:
        check_is_fitted(self)
        features = self._map(self._describe, X, (len(SERIES), len(STATISTICS)))
        return features.reshape(len(features), -1)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> NDArray[Any]:
        """Names look like `ch0_hes1_kurtosis`. `input_features` names the channels."""
        check_is_fitted(self)
        if input_features is None:
            input_features = [f"ch{n}" for n in range(self.window_shape_[0])]
        names = [f"{a}_{b}_{c}" for a in input_features for b in SERIES for c in STATISTICS]
        return np.array(names, dtype=object)

    def _describe(self, signals: Float64Array) -> Float64Array:
        spectra = hilbert_spectra(self.ensemble_.decompose(signals)[:, :IMFS])
        return np.concatenate([statistics(part) for part in (signals[:, None], *spectra)], axis=1)

    def _map(
        self, function: Callable[[Float64Array], Float64Array], X: ArrayLike, shape: tuple[int, int]
    ) -> Float64Array:
        """Apply `function` to every channel of every window, a batch at a time."""
        channels, samples = self.window_shape_
        check_windows(X, self.window_shape_, shortest=2)
        signals = np.asarray(X).reshape(-1, samples)
        result = np.empty((len(signals), *shape))
        # PyEMD holds the interpreter's lock, so threads would only slow it.
        threads = effective_n_jobs(self.n_jobs) if self.backend == "numba" else 1
        step = max(1, min(BATCH_SAMPLES // samples, len(signals) // threads))

        def work(start: int) -> None:
            result[start : start + step] = function(signals[start : start + step].astype(float))

        starts = range(0, len(signals), step)
        if threads == 1 or len(starts) == 1:
            list(map(work, starts))
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(work, starts))
        return result.reshape(-1, channels, *shape)
