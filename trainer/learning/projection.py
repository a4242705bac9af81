"""Weights the front end's features, and reduces them to a bounded number of components."""

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn

from firmware_protocol.arrays import IndexArray
from trainer.learning.metric import centres
from trainer.learning.sampling import folds

COMPONENTS = 192
RELEVANCE = 0.25
"""The exponent with which a feature's class separation raises its weight."""
CONSTANT_BELOW = 1e-3
MIN_RELIABILITY = 0.2


class Projection(nn.Module):
    """Projects features on their principal axes. Labelled windows weigh as much as the pool.

    The coordinates have unit variance on average.
    """

    centre: Tensor
    scale: Tensor
    axes: Tensor
    no_bias: Tensor

    def __init__(self, features: Tensor, labels: IndexArray, scale: Tensor) -> None:
        super().__init__()
        known = labels >= 0
        weights = torch.tensor(1 / np.bincount(known)[known.astype(int)]).float()
        weights /= weights.sum()
        # Summing differences from one window leaves a constant feature exactly at its centre.
        centre = features[0] + weights @ (features - features[0])
        spread = features - centre
        spread *= scale
        spread *= weights.sqrt()[:, None]
        if features.shape[1] <= COMPONENTS:
            axes = torch.eye(features.shape[1])
        else:
            found = randomized_svd(spread.numpy(), COMPONENTS, n_iter=2, random_state=0)
            axes = torch.tensor(found[2]).contiguous()
        size = float((spread @ axes.T).square().sum(dim=0).mean().sqrt())
        self.register_buffer("centre", centre)
        self.register_buffer("scale", scale / (max(size, 0.1) if size > CONSTANT_BELOW else 1.0))
        self.register_buffer("axes", axes)
        self.register_buffer("no_bias", torch.zeros(len(axes)))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The coordinates, and the squared reconstruction error."""
        scaled = (features - self.centre) * self.scale
        # With a bias this exports as a Gemm, which needs no transposed copy of the axes.
        coordinates = nn.functional.linear(scaled, self.axes, self.no_bias)
        residual = scaled - coordinates @ self.axes
        return coordinates, (residual * residual).sum(dim=1)


def feature_scale(features: Tensor, labels: IndexArray, standardisation: float) -> Tensor:
    """Divides each feature by its within-state deviation, to the power `standardisation`, and
    mildly raises those that separate the states.
    """
    features = features - features[0]
    given, states = features[np.flatnonzero(labels >= 0)], labels[labels >= 0]
    means = centres(given, states, torch.ones(len(given)))
    squares = (given - means[states]).square().sum(dim=0)
    # Shrink towards the overall variance, which matters where there are few labels.
    overall = features.var(dim=0, correction=0)
    within = (squares + 2 * overall) / (len(given) - len(means) + 2)
    # A feature that varies only by rounding must not be scaled up to the size of the others.
    within = within.where(within > CONSTANT_BELOW**2, 1.0)
    separation = means.var(dim=0, correction=0) / within * min(len(given) / len(means), 10)
    return within.pow(-standardisation / 2) * (1 + separation.clamp(max=100)).pow(RELEVANCE)


def group_scale(
    feature_groups: list[Tensor], labels: IndexArray, groups: IndexArray | None, shrinkage: float
) -> Tensor:
    """A factor for each feature of labelled windows, from the reliability of its group of features.

    With few labels, a group of hundreds of features separates the states by chance alone, and
    would outweigh a small group that really separates them.
    """
    found = np.array([_reliability(each, labels, groups, shrinkage) for each in feature_groups])
    shares = found / found.max() if found.max() > 0 else np.ones(len(found))
    factors = shares.clip(MIN_RELIABILITY) ** 1.5
    return torch.tensor(factors.repeat([each.shape[1] for each in feature_groups])).float()


def _reliability(
    x: Tensor, labels: IndexArray, groups: IndexArray | None, shrinkage: float
) -> float:
    """The class separation on held-out windows, as a share of that on the training windows."""
    validated = fitted = 0.0
    for learn, held in folds(labels, groups):
        means = centres(x[learn], labels[learn], torch.ones(len(learn)))
        residuals = x[learn] - means[labels[learn]]
        offsets = means - means.mean(dim=0)
        # Multiply the offsets by the inverse of the shrunk covariance. By Woodbury's identity, that
        # needs only a windows-by-windows matrix, however many features there are.
        isotropic = shrinkage * float(residuals.square().mean()) + CONSTANT_BELOW
        ridge = isotropic * len(learn) / max(1 - shrinkage, 1e-6) * torch.eye(len(learn))
        explained = torch.linalg.solve(residuals @ residuals.T + ridge, residuals @ offsets.T)
        directions = ((offsets - explained.T @ residuals) / isotropic)[labels[held]]
        validated += float((directions * (x[held] - means.mean(dim=0))).sum())
        fitted += float((directions * offsets[labels[held]]).sum())
    return min(1.0, validated / fitted) if fitted > 0 else 0.0
