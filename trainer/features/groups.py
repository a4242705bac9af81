"""Groups of features. Each module maps (batch, channels, samples) to (batch, features).

Their input has zero mean and a deviation near 1. Their outputs are logarithms or ratios, so that
their units are comparable. They use only operators that export to a small ONNX graph.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from firmware_protocol.arrays import Float64Array

LONGEST_SEGMENT = 512
FLOOR = 1e-5
"""Power below this share of a channel's typical power counts as silence."""


def sine_tapers(count: int, length: int) -> Float64Array:
    """(count, length) orthonormal tapers."""
    phase = np.pi * np.outer(np.arange(1, count + 1), np.arange(1, length + 1)) / (length + 1)
    return np.asarray(np.sin(phase) * math.sqrt(2 / (length + 1)))


class Spectrogram(nn.Module):
    """Power as (batch, channels, estimates, frequencies): one estimate per segment and taper."""

    frames: Tensor
    tapers: Tensor
    basis: Tensor

    def __init__(self, samples: int, tapers: Float64Array) -> None:
        """`tapers` is (tapers, segment length). The segments overlap by at least half."""
        super().__init__()
        length = tapers.shape[1]
        time = np.arange(length)
        starts = np.linspace(0, samples - length, 1 + math.ceil((samples - length) / (length // 2)))
        phase = 2 * np.pi * np.outer(time, np.arange(length // 2 + 1)) / length
        self.register_buffer("frames", torch.tensor(starts.astype(int)[:, None, None] + time))
        self.register_buffer("tapers", torch.tensor(tapers).float())
        self.register_buffer(
            "basis", torch.tensor(np.hstack([np.cos(phase), np.sin(phase)])).float()
        )

    def forward(self, motion: Tensor) -> Tensor:
        parts = (motion[:, :, self.frames] * self.tapers).flatten(2, 3) @ self.basis
        squares, bins = parts * parts, self.basis.shape[1] // 2
        return squares[..., :bins] + squares[..., bins:] + FLOOR


class Spectrum(nn.Module):
    """The log power spectrum, averaged over three sine tapers and over segments."""

    def __init__(self, samples: int) -> None:
        super().__init__()
        self.power = Spectrogram(samples, sine_tapers(3, min(samples, LONGEST_SEGMENT)))

    def forward(self, motion: Tensor) -> Tensor:
        return self.power.forward(motion).mean(dim=2).log().flatten(1)


class Periodogram(nn.Module):
    """The power spectrum without a taper, relative to its mean, as log(1 + power).

    It shows narrow lines in broadband noise. `Spectrum` blurs those with its tapers, and its
    logarithm magnifies the noise between them.
    """

    def __init__(self, samples: int) -> None:
        super().__init__()
        length = min(samples, LONGEST_SEGMENT)
        self.power = Spectrogram(samples, np.full((1, length), length**-0.5))

    def forward(self, motion: Tensor) -> Tensor:
        power = self.power.forward(motion).mean(dim=2)
        return 2 * (1 + power / power.mean(dim=2, keepdim=True)).log().flatten(1)


class Envelopes(nn.Module):
    """In each of a few broad bands: the log power, and two indicators of its impulsiveness."""

    def __init__(self, samples: int) -> None:
        super().__init__()
        length = min(16, max(4, samples // 5))
        self.power = Spectrogram(samples, sine_tapers(1, length))

    def forward(self, motion: Tensor) -> Tensor:
        power = self.power.forward(motion)
        mean = power.mean(dim=2, keepdim=True)
        share = power / mean
        parts = [mean[:, :, 0].log(), share.log().mean(dim=2), (share * share).mean(dim=2).log()]
        return torch.cat(parts, dim=1).flatten(1)


class Moments(nn.Module):
    """Each channel's log variance, skew, log kurtosis and trend."""

    ramp: Tensor

    def __init__(self, samples: int) -> None:
        super().__init__()
        self.register_buffer("ramp", torch.linspace(-1, 1, samples) * math.sqrt(3))

    def forward(self, motion: Tensor) -> Tensor:
        variance = (motion * motion).mean(dim=2, keepdim=True) + FLOOR
        unit = motion / variance.sqrt()
        square = unit * unit
        parts = [
            variance[:, :, 0].log(),
            torch.tanh((square * unit).mean(dim=2)),
            (1 + (square * square).mean(dim=2)).log(),
            (unit * self.ramp).mean(dim=2),
        ]
        return torch.cat(parts, dim=1)


class LagCovariance(nn.Module):
    """The matrix logarithm of the covariance between channels and their delayed copies.

    It describes the coupling between channels, whatever the excitation, and a loose part changes
    that coupling.

    The logarithm turns a change of coupling into the same step at any amplitude.
    """

    SQUARINGS = 8

    frames: Tensor
    whitening: Tensor
    identity: Tensor
    diagonals: Tensor

    def __init__(self, motion: Tensor, lags: int) -> None:
        super().__init__()
        _, self.channels, samples = motion.shape
        self.lags = lags
        delays = torch.arange(self.lags)
        self.register_buffer("frames", delays[:, None] + torch.arange(samples - self.lags + 1))
        self.register_buffer("identity", torch.eye(self.channels * self.lags))
        # Sums the entries that share a delay, for each pair of channels.
        delay = (delays - delays[:, None]).reshape(-1, 1)
        self.register_buffer("diagonals", (delay == delays) / (self.lags - delays).sqrt())

        self.register_buffer("whitening", self.identity.clone())
        typical = self._normalised(motion)[0].mean(dim=0)
        values, vectors = torch.linalg.eigh(typical)
        self.whitening = vectors * (values + 0.003 * values.mean()).rsqrt() @ vectors.T

    def _normalised(self, motion: Tensor) -> tuple[Tensor, Tensor]:
        """The covariance with its eigenvalues brought under 1, and the divisor that was used."""
        delayed = self.whitening @ motion[:, :, self.frames].flatten(1, 2)
        covariance = delayed @ delayed.transpose(1, 2) / self.frames.shape[1]
        covariance = covariance + FLOOR * self.identity
        norm = (covariance * covariance).sum(dim=(1, 2), keepdim=True).sqrt()
        return covariance / norm, norm

    def forward(self, motion: Tensor) -> Tensor:
        # ONNX has no eigenvalues. But for 0 < a <= 1, the sum of (1 - a)^(2^j) over j is close to
        # -log2(a) plus a constant, and levels off below a = 2^-SQUARINGS, which acts as a floor.
        covariance, factor = self._normalised(motion)
        total = power = self.identity - covariance
        for _ in range(self.SQUARINGS):
            power = power @ power
            total = total + power
        logarithm = factor.log() * self.identity - math.log(2) * total
        blocks = logarithm.reshape(-1, self.channels, self.lags, self.channels, self.lags)
        return (blocks.transpose(2, 3).flatten(3) @ self.diagonals).flatten(1)
