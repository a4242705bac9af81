"""Novelty detection: a window's distance from the windows of the known states."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from firmware_protocol.arrays import Float64Array, IndexArray
from trainer.learning.metric import Affine, Scatter
from trainer.learning.sampling import balanced_subsample, folds

ANCHORS = 1024
NEIGHBOURS = 3
SHRINKAGE = 0.4
NUISANCE_SCALE = 0.5
UNKNOWN_DEVIATIONS = 4.0
AMBIGUITY_WEIGHT = 0.2
"""It is small because the network is confident of an unlabelled state that was in its pool."""
AMBIGUITY_QUANTILE = 0.95
"""The threshold for `unknown` allows for the penalty of this share of the known windows."""


@dataclass(frozen=True)
class ProjectedWindows:
    """Windows as a `Projection` gives them, with their states and recordings."""

    inputs: Tensor
    residual: Tensor
    labels: IndexArray
    groups: IndexArray | None

    def __getitem__(self, rows: IndexArray) -> "ProjectedWindows":
        groups = None if self.groups is None else self.groups[rows]
        return ProjectedWindows(self.inputs[rows], self.residual[rows], self.labels[rows], groups)


class InlierScore(nn.Module):
    """Minus the log distance to the nearest trusted windows, in within-state deviations.

    Lower is more novel, as in scikit-learn. The model file calls this output `familiarity`.
    """

    anchors: Tensor
    norms: Tensor

    def __init__(self, trusted: ProjectedWindows, variance: float | None = None) -> None:
        """`variance` sets the unit of distance, for comparing models of different windows."""
        super().__init__()
        scatter = Scatter.of(trusted.inputs, trusted.labels)
        variance = variance or scatter.variance
        metric = scatter.metric(SHRINKAGE, NUISANCE_SCALE)
        self.metric = Affine(metric.centre, metric.matrix * (scatter.variance / variance) ** 0.5)
        # The weight that the metric gives to a direction in which no training window varies.
        self.residual_weight = NUISANCE_SCALE**2 / (SHRINKAGE * variance)
        kept = trusted[balanced_subsample(trusted.labels, ANCHORS)]
        self.neighbours = min(NEIGHBOURS, int(np.bincount(kept.labels).min()))
        self.register_buffer("anchors", self.metric(kept.inputs))
        self.register_buffer("norms", self.anchors.square().sum(dim=1))

    def forward(self, inputs: Tensor, residual: Tensor) -> Tensor:
        place = self.metric.forward(inputs)
        closeness = nn.functional.linear(place, self.anchors, -self.norms / 2)
        # The dot product ranks well but loses precision, so the nearest are measured directly.
        gaps = place[:, None] - self.anchors[closeness.topk(self.neighbours, dim=1).indices]
        squared = (gaps * gaps).sum(dim=2).mean(dim=1) + self.residual_weight * residual
        return -0.5 * (1 + squared).log()


def ambiguity(logits: Tensor) -> Tensor:
    """The penalty on the inlier score for a low maximum softmax probability.

    A new state that lies between known ones is near to their windows, so distance alone misses it.
    """
    return -AMBIGUITY_WEIGHT * logits.softmax(dim=1).amax(dim=1).log()


def held_out(
    trusted: ProjectedWindows, others: ProjectedWindows | None = None
) -> tuple[Float64Array, Float64Array]:
    """Cross-validated scores of the trusted windows, and the folds' mean scores of `others`.

    NaN where a state has too few windows to hold one out.
    """
    own, theirs = np.full(len(trusted.labels), np.nan), []
    variance = Scatter.of(trusted.inputs, trusted.labels).variance
    for learn, held in folds(trusted.labels, trusted.groups):
        inlier_score = InlierScore(trusted[learn], variance)
        own[held] = inlier_score(trusted.inputs[held], trusted.residual[held]).numpy()
        if others is not None:
            theirs.append(inlier_score(others.inputs, others.residual).double().numpy())
    return own, np.mean(theirs, axis=0) if theirs else np.empty(0)


def unknown_below(trusted: ProjectedWindows, logits: Tensor) -> float:
    """A threshold on the model's score that windows of the known states seldom fall under.

    `logits` are of windows of the known states, held out if possible.
    """
    return _distance_threshold(trusted) - float(ambiguity(logits).quantile(AMBIGUITY_QUANTILE))


def _distance_threshold(trusted: ProjectedWindows) -> float:
    scores = held_out(trusted)[0]
    scores = scores[~np.isnan(scores)]
    if len(scores) < 2:
        # With no spread to estimate, allow a window as far from a label as the labels are apart.
        return -0.5 * float((2 * InlierScore(trusted).norms.max().clamp(min=1)).log1p())
    return float(min(scores.mean() - UNKNOWN_DEVIATIONS * scores.std(), np.quantile(scores, 0.002)))
