"""A learnt Mahalanobis metric, as the linear map that comes before the network."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from firmware_protocol.arrays import IndexArray


class Affine(nn.Module):
    centre: Tensor
    matrix: Tensor

    def __init__(self, centre: Tensor, matrix: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("matrix", matrix.contiguous())

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.centre) @ self.matrix


def centres(x: Tensor, labels: IndexArray, weights: Tensor) -> Tensor:
    """The weighted mean of each state; `labels` holds every state."""
    members = nn.functional.one_hot(torch.from_numpy(labels)).T * weights
    return members @ x / members.sum(dim=1, keepdim=True)


@dataclass(frozen=True)
class Scatter:
    """The states' centres, and the covariance of windows about them."""

    centres: Tensor
    within: Tensor

    @classmethod
    def of(cls, x: Tensor, labels: IndexArray, weights: Tensor | None = None) -> "Scatter":
        """`weights` sets how much each window counts within its own state."""
        weights = torch.ones(len(x)) if weights is None else weights
        mean = centres(x, labels, weights)
        # A state's weight is the square root of its size, so that a rare one still counts.
        share = np.sqrt(np.bincount(labels)) / np.bincount(labels, weights.numpy())
        shares = weights * torch.tensor(share[labels]).float()
        residuals = (x - mean[labels]) * (shares / shares.sum()).sqrt()[:, None]
        return cls(mean, residuals.T @ residuals)

    @property
    def variance(self) -> float:
        """The within-state variance, averaged over all directions."""
        mean = float(self.within.diagonal().mean())
        # One label per state shows no variance, so assume half of the total, which is 1.
        return max(mean, 1e-2) if mean > 1e-6 else 0.5

    def metric(self, shrinkage: float, nuisance_scale: float = 1.0) -> Affine:
        """Whitens with the shrunk within-state covariance, then multiplies by `nuisance_scale`
        each direction that does not separate the states' centres.

        Both steps are symmetric, so that the axes do not rotate when they are estimated again.
        """
        values, vectors = torch.linalg.eigh(self.within.double())
        values = (1 - shrinkage) * values.clamp(min=0) + shrinkage * self.variance
        whitening = (vectors * values.rsqrt() @ vectors.T).float()
        mean = self.centres.mean(dim=0)
        separation = torch.linalg.svd((self.centres - mean) @ whitening, full_matrices=False)[2]
        separation = separation[: len(self.centres) - 1]
        return Affine(
            mean,
            nuisance_scale * whitening
            + (1 - nuisance_scale) * whitening @ separation.T @ separation,
        )

    def distances(self, x: Tensor, shrinkage: float) -> Tensor:
        """The distance from each window to each state's centre."""
        metric = self.metric(shrinkage)
        return torch.cdist(metric(x), metric(self.centres))
