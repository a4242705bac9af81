"""Estimates the platform's frequency response from one of the check-up's sweeps.

The commanded phase is known, so the response is fitted as a slowly changing amplitude and phase
(synchronous demodulation). That also works above half the sample rate, where a spectrum would be
aliased.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from firmware_protocol.baseline import SWEEP_BANDS
from firmware_protocol.channels import MM_S2_PER_G
from firmware_protocol.checkup import SWEEP_S, SWEEP_SPEED_MM_S, sweep_cycles_hz

_KNOTS = 4 * SWEEP_BANDS
_SMOOTHING = 0.01
"""The weight of the penalty on the response's curvature, relative to the samples at one knot."""
_PEAK_POWER, _PEAK_WIDTH = 3, 0.25
"""The resonance is the centroid of the response raised to this power, within a Gaussian window of
this width in log frequency. The highest point alone would jump between two similar peaks."""
_FINE_POINTS = 8 * _KNOTS

_CYCLES_HZ = np.array(sweep_cycles_hz())
_CYCLE_STARTS_S = np.concatenate([[0], np.cumsum(1 / _CYCLES_HZ)])


@dataclass(frozen=True)
class ResonancePeak:
    resonance_hz: float
    peak_gain: float
    unexplained: float
    """The fraction of the variance along the sweep that is not at the commanded frequency."""
    coherent: NDArray[np.complex128]
    """(bands, 6, 6): the cross-spectra at the commanded frequency."""
    residual: NDArray[np.float64]
    """(bands, 6, 6): the covariance of all else, such as rattle, fans and knocks."""


def fit_sweep(
    samples: NDArray[np.floating], times_s: NDArray[np.float64], direction: NDArray[np.float64]
) -> ResonancePeak:
    """`samples` is (samples, 6) in the printer's axes, at `times_s` since the sweep began."""
    phase = 2 * np.pi * np.interp(times_s, _CYCLE_STARTS_S, np.arange(len(_CYCLE_STARTS_S)))
    hats = _hat_basis(times_s)
    basis = np.hstack([hats * np.cos(phase)[:, None], hats * -np.sin(phase)[:, None]])
    curvature = np.kron(np.eye(2), np.diff(np.eye(_KNOTS), 2, axis=0))
    penalty = _SMOOTHING * curvature.T @ curvature + 1e-6 * np.eye(2 * _KNOTS)
    centred = samples - samples.mean(0)
    fitted = np.linalg.solve(basis.T @ basis + len(phase) / _KNOTS * penalty, basis.T @ centred)
    amplitudes = fitted[:_KNOTS] + 1j * fitted[_KNOTS:]
    residual = centred - basis @ fitted

    fine_s = np.linspace(0, SWEEP_S, _FINE_POINTS)
    hertz = np.interp(fine_s, _CYCLE_STARTS_S[:-1] + 0.5 / _CYCLES_HZ, _CYCLES_HZ)
    gain = _hat_basis(fine_s) @ np.abs(amplitudes[:, :3] @ direction) / _commanded_g(hertz) + 1e-6
    # Low frequencies are driven most gently, so noise there looks like a high gain.
    height, log_hz = (gain * np.sqrt(hertz)) ** _PEAK_POWER, np.log(hertz)
    weights = np.square(height)
    for _ in range(12):
        centre = np.average(log_hz, weights=weights)
        weights = height * np.exp(-0.5 * np.square((log_hz - centre) / _PEAK_WIDTH))

    by_band = amplitudes.reshape(SWEEP_BANDS, -1, 6)
    bands = np.array_split(residual, SWEEP_BANDS)
    along_residual, along = residual[:, :3] @ direction, centred[:, :3] @ direction
    return ResonancePeak(
        resonance_hz=float(np.exp(centre)),
        peak_gain=float(np.average(gain, weights=weights)),
        unexplained=float(along_residual @ along_residual / (along @ along + 1e-12)),
        coherent=by_band.transpose(0, 2, 1) @ by_band.conj() / (2 * by_band.shape[1]),
        residual=np.array([band.T @ band / len(band) for band in bands]),
    )


def _hat_basis(times_s: NDArray[np.float64]) -> NDArray[np.float64]:
    """(times, knots): the weights that interpolate linearly between evenly spaced knots."""
    places = times_s[:, None] * ((_KNOTS - 1) / SWEEP_S)
    return np.asarray(np.maximum(1 - np.abs(places - np.arange(_KNOTS)), 0))


def _commanded_g(hertz: NDArray[np.float64]) -> NDArray[np.float64]:
    """The amplitude of the commanded acceleration's fundamental."""
    return 6 * SWEEP_SPEED_MM_S * hertz * (2 * math.sqrt(3) / math.pi) / MM_S2_PER_G
