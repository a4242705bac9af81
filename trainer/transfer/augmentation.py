"""Labelled recordings as another machine, or the same one at another speed, might have made them.

Machines differ in where they ring and how loudly. Copies that vary in just these ways show a
learner what does not belong to a fault.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.fft import dct, idct, irfft, rfft
from scipy.interpolate import make_interp_spline

from firmware_protocol.arrays import Float32Array
from firmware_protocol.channels import ACCELERATION, ANGULAR_VELOCITY, Samples
from trainer.monitor import Stretch

_BANDS = 6
_OVERSAMPLING = 8
_SEGMENT = 32
_FLOOR = 1e-6


@dataclass(frozen=True)
class Variety:
    copies: int
    pitch: float
    """The natural logarithm of the most that every frequency is raised or lowered."""
    gain: float
    """The deviation of the logarithm of a band's amplitude."""


def carry(
    stretches: Sequence[Stretch],
    channels: Sequence[str],
    variety: Variety,
    rng: np.random.Generator,
) -> Iterator[Stretch]:
    """Varied copies of each stretch."""
    for stretch in stretches:
        # Evenly spread, so that a few copies cover the range and no state gets a pitch of its own.
        pitches = (rng.permutation(variety.copies) + rng.random()) / variety.copies * 2 - 1
        for pitch in pitches:
            gains = _gains(channels, variety.gain, rng)
            samples = _vary(stretch.samples, np.exp(variety.pitch * pitch), gains)
            yield replace(stretch, samples=samples, carried=True)


def _gains(channels: Sequence[str], deviation: float, rng: np.random.Generator) -> np.ndarray:
    """(bands, channels). Most of it is shared by all channels, or by one instrument's three."""
    instrument = [(name in ACCELERATION) + 2 * (name in ANGULAR_VELOCITY) for name in channels]
    by_instrument = rng.normal(0, 0.7, 3) + rng.normal(0, 0.5, (_BANDS, 3))
    logs = rng.normal(size=(_BANDS, 1)) + by_instrument[:, instrument]
    return np.asarray(np.exp(deviation * (logs + rng.normal(0, 0.3, len(channels)))))


def _vary(samples: Samples, pitch: float, gains: np.ndarray) -> Samples:
    """Filter, and then sample at another rate. What rises too high aliases, as in the sensor."""
    spectrum = dct(samples, axis=0, norm="forward")
    place, bands = np.linspace(0, 1, len(samples) - 1), np.linspace(0, 1, _BANDS)
    spectrum[1:] *= np.column_stack([np.interp(place, bands, gain) for gain in gains.T])
    fine = idct(spectrum, n=_OVERSAMPLING * len(samples), axis=0, norm="forward")
    at = np.arange(_OVERSAMPLING / 2, len(fine), _OVERSAMPLING * pitch).astype(int)
    return np.asarray(fine[at], np.float32)


class Graft:
    """A fault as a filter, which can then be put on another healthy recording.

    Of all filters that give healthy windows the faulty ones' spectra and couplings between
    channels, it changes them least: at each frequency, it is the Monge map of two Gaussians.
    """

    def __init__(self, healthy: Float32Array, faulty: Float32Array) -> None:
        size = healthy.std(axis=2).mean(axis=0) + faulty.std(axis=2).mean(axis=0)
        size[size == 0] = 1
        before, after = (_cross_spectra(side / size[:, None]) for side in (healthy, faulty))
        root, inverse = _power(before, 0.5), _power(before, -0.5)
        gains = inverse @ _power(root @ after @ root, 0.5) @ inverse * (size[:, None] / size)
        self._gains = make_interp_spline(np.linspace(0, 1, len(gains)), gains, k=1)

    def __call__(self, stretch: Stretch, strength: float = 1.0) -> Stretch:
        spectrum = rfft(stretch.samples, axis=0)
        gains = self._gains(np.linspace(0, 1, len(spectrum)))
        faulty = np.einsum("fij,fj->fi", gains, spectrum)
        spectrum[1:] += strength * (faulty - spectrum)[1:]
        return replace(stretch, samples=irfft(spectrum, len(stretch.samples), axis=0))


def _cross_spectra(windows: np.ndarray) -> np.ndarray:
    """(frequencies, channels, channels)."""
    length = min(_SEGMENT, windows.shape[2])
    centred = windows - windows.mean(axis=2, keepdims=True, dtype=np.float64)
    segments = np.lib.stride_tricks.sliding_window_view(centred, length, axis=2)
    looks = rfft(segments[:, :, :: length // 3] * np.hanning(length + 2)[1:-1])
    total = np.einsum("wilf,wjlf->fij", looks, looks.conj(), optimize=True)
    return np.asarray(total / (len(looks) * looks.shape[2]) + _FLOOR * np.eye(windows.shape[1]))


def _power(matrices: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrices)
    scaled = vectors * np.maximum(values, _FLOOR**2)[:, None] ** exponent
    return np.asarray(scaled @ vectors.conj().swapaxes(1, 2))
