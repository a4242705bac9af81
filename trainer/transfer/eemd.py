"""Ensemble empirical mode decomposition and the Hilbert spectra (the paper's section 3.1)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.fft import rfft
from scipy.signal import hilbert

from firmware_protocol.arrays import Float64Array
from trainer.transfer.sifting import add_trials

IMFS = 4
SD_LIMIT = 0.2
"""The paper stops sifting at an SD of 0.2 to 0.3."""
MAX_SIFTS = 100
"""A bound on the paper's rule, which seldom needs more than three."""


def _add_pyemd_trials(
    signals: Float64Array, noise: Float64Array, max_sifts: int, sd_limit: float, imfs: Float64Array
) -> None:
    """`add_trials` on PyEMD's envelopes. PyEMD's own loop has no setting for the paper's rule."""
    from PyEMD import EMD

    envelopes = EMD().extract_max_min_spline
    time = np.arange(signals.shape[1], dtype=np.float64)

    def sift(h: Float64Array) -> Float64Array | None:
        for _ in range(max_sifts):
            upper, lower, _, _ = envelopes(time, h)
            if np.isscalar(upper):  # PyEMD's answer to a trend
                return None
            mean = (upper + lower) / 2
            sd, h = (mean @ mean) / (h @ h), h - mean
            if sd < sd_limit:
                break
        return h

    for signal, sums in zip(signals, imfs, strict=True):
        for rest in signal + noise:
            for total in sums:
                if (imf := sift(rest)) is None:
                    break
                total += imf
                rest -= imf


BACKENDS: dict[str, Callable[[Float64Array, Float64Array, int, float, Float64Array], None]] = {
    "numba": add_trials,
    "pyemd": _add_pyemd_trials,
}


@dataclass(frozen=True)
class Ensemble:
    """Computes EEMD. All signals get the same noise, so results do not depend on the batch."""

    noise: Float64Array
    """(trials, samples), in units of the signal's standard deviation."""
    sifts: int | None = None
    """A fixed number of sifts for each IMF, in place of the paper's stopping rule."""
    backend: str = "numba"

    def decompose(self, signals: Float64Array) -> Float64Array:
        """(signals, samples) to (signals, 5, samples): four IMFs, then the residue.

        An IMF that a signal lacks is zero. The five rows add up to the signal.
        """
        centred = signals - signals[:, :1]
        deviation = centred.std(axis=1, keepdims=True)
        moving = deviation[:, 0] > 0
        sums = np.zeros((np.count_nonzero(moving), IMFS, signals.shape[1]))
        # SD compares energies, so an offset such as gravity would end the first IMF's sifting late.
        scaled = (centred - centred.mean(axis=1, keepdims=True))[moving] / deviation[moving]
        rule = (MAX_SIFTS, SD_LIMIT) if self.sifts is None else (self.sifts, 0.0)
        BACKENDS[self.backend](np.ascontiguousarray(scaled), self.noise, *rule, sums)
        parts = np.zeros((len(signals), IMFS + 1, signals.shape[1]))
        parts[moving, :IMFS] = sums * (deviation[moving, None] / len(self.noise))
        parts[:, IMFS] = signals - parts[:, :IMFS].sum(axis=1)
        return parts


def hilbert_spectra(imfs: Float64Array) -> tuple[Float64Array, Float64Array]:
    """The envelope spectrum (HES) and the marginal spectrum (HMS) along the last axis.

    Both are amplitudes at the frequencies of `numpy.fft.rfftfreq(samples)`.
    """
    samples = imfs.shape[-1]
    bins = samples // 2 + 1
    analytic = hilbert(imfs).reshape(-1, samples)
    amplitude = np.abs(analytic)
    envelope = np.abs(rfft(amplitude - amplitude.mean(axis=1, keepdims=True))) * (2 / samples)

    cycles = np.abs(np.angle(analytic[:, 1:] * analytic[:, :-1].conj())) / (2 * np.pi)
    cell = np.minimum(np.rint(cycles * samples).astype(np.intp), bins - 1)
    cell += bins * np.arange(len(analytic))[:, None]
    weight = (amplitude[:, 1:] + amplitude[:, :-1]) / (2 * (samples - 1))
    marginal = np.bincount(cell.ravel(), weight.ravel(), len(analytic) * bins).astype(float)
    return envelope.reshape(*imfs.shape[:-1], bins), marginal.reshape(*imfs.shape[:-1], bins)
