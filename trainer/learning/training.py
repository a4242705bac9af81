"""The product's training from end to end: sample, project, self-train, calibrate."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from firmware_protocol.arrays import Float32Array, IndexArray
from firmware_protocol.errors import RigwatchError
from trainer.features.frontend import FrontEnd
from trainer.learning.calibration import cap_confidence, fit_temperature
from trainer.learning.learner import WarmStart
from trainer.learning.loop import Data, Recipe, Round, self_train
from trainer.learning.metric import Scatter
from trainer.learning.model import Diagnoser, in_batches
from trainer.learning.novelty import InlierScore, unknown_below
from trainer.learning.paper import GEM
from trainer.learning.pool_statistics import PoolStatistics
from trainer.learning.projection import Projection, feature_scale, group_scale
from trainer.learning.sampling import balanced_subsample, thin_pool
from trainer.learning.selection import DistanceInContext, GrowingShares
from trainer.learning.settings import TrainingSettings

MAX_LABELLED = 8000
MAX_POOL = 6000
WEIGHTING_WINDOWS = 480
"""At most this many labelled windows are used to weight the groups of features."""
STANDARDISATION = 0.7
"""`FrontEnd`'s features come in comparable units, so they are only partly standardised."""
MAX_INLIER_NOVELTY = 0.15
"""Only pool windows with a lower novelty score become references for the inlier score."""


@dataclass(frozen=True)
class Trained:
    module: Diagnoser
    rounds: list[Round]
    unknown_below: float


def kept_labels(labels: IndexArray, limit: int = MAX_LABELLED) -> IndexArray:
    """The rows of the labelled windows that a fit uses."""
    rows = np.flatnonzero(labels >= 0)
    return rows[balanced_subsample(labels[rows], limit)]


def train(
    front_end: nn.Module,
    X: Float32Array,
    labels: IndexArray,
    groups: IndexArray | None,
    settings: TrainingSettings,
    seed: int,
    progress: Callable[[int, int], object],
) -> Trained:
    rows = _sample(front_end, X, labels, groups, settings)
    features, projection = _project(front_end, X, labels, groups, rows, settings)
    inputs, residual = projection(features)
    del features
    data = Data(inputs, labels[rows], None if groups is None else groups[rows])
    statistics = PoolStatistics(data, residual, settings)

    rounds = settings.rounds if len(data.pool) and data.states > 1 else 0
    learner = WarmStart(statistics, rounds)
    sampler = GEM(rounds) if settings.equal_quotas else GrowingShares(rounds, statistics.imbalanced)
    recipe = Recipe(learner, DistanceInContext(statistics), sampler)
    network, trail = self_train(
        data, recipe, seed, lambda done, _: progress(done.number + 1, rounds + 2)
    )

    temperature = 1.0
    if settings.calibrate and data.states > 1:
        generator = torch.Generator().manual_seed(seed)
        temperature = fit_temperature(list(learner.held_out_logits(data, trail[-1], generator)))
        if rounds:
            logits = network(inputs[data.pool]).detach()
            temperature = cap_confidence(logits, temperature, statistics.best_accuracy)
    inliers, states = _inliers(statistics, trail[-1])
    trusted = replace(statistics.windows[inliers], labels=states)
    module = Diagnoser(front_end, projection, network, temperature, InlierScore(trusted))
    trained = Trained(
        module.eval().requires_grad_(False),
        [replace(each, selected=rows[each.selected]) for each in trail],
        unknown_below(trusted),
    )
    progress(rounds + 2, rounds + 2)
    return trained


def _project(
    front_end: nn.Module,
    X: Float32Array,
    labels: IndexArray,
    groups: IndexArray | None,
    rows: IndexArray,
    settings: TrainingSettings,
) -> tuple[Tensor, Projection]:
    features = in_batches(front_end, X, rows)
    if features.ndim != 2 or not features.isfinite().all():
        raise RigwatchError("the front end must give one row of finite features for each window")
    labels = labels[rows]
    scale = feature_scale(
        features, labels, STANDARDISATION if isinstance(front_end, FrontEnd) else 1.0
    )
    if isinstance(front_end, FrontEnd) and settings.weigh_feature_groups:
        weighting = kept_labels(labels, WEIGHTING_WINDOWS)
        sizes = [part.shape[1] for part in front_end.parts(torch.from_numpy(X[:1].copy()))]
        feature_groups = list(torch.split(features[weighting] * scale, sizes, dim=1))
        recordings = None if groups is None else groups[rows[weighting]]
        scale *= group_scale(feature_groups, labels[weighting], recordings, settings.shrinkage[0])
    return features, Projection(features, labels, scale)


def _sample(
    front_end: nn.Module,
    X: Float32Array,
    labels: IndexArray,
    groups: IndexArray | None,
    settings: TrainingSettings,
) -> IndexArray:
    """A bounded number of rows. A large pool is read once, to find its rare states."""
    labelled, pool = kept_labels(labels), np.flatnonzero(labels < 0)
    if len(pool) > MAX_POOL:
        features, projection = _project(front_end, X, labels, groups, labelled, settings)
        scatter = Scatter.of(projection(features)[0], labels[labelled])
        metric = scatter.metric(settings.shrinkage[0])
        centres = metric(scatter.centres)

        def predict(windows: Tensor) -> Tensor:
            distances = torch.cdist(metric(projection(front_end(windows))[0]), centres)
            two, states = distances.topk(min(2, len(centres)), largest=False)
            return torch.stack([states[:, 0].float(), two[:, -1] - two[:, 0]], dim=1)

        likely, margin = in_batches(predict, X, pool).numpy().T
        recordings = None if groups is None else groups[pool]
        pool = pool[thin_pool(likely.astype(np.int64), margin, recordings, MAX_POOL)]
    return np.sort(np.concatenate([labelled, pool]))


def _inliers(statistics: PoolStatistics, last: Round) -> tuple[IndexArray, IndexArray]:
    """The labelled windows and the pool's windows of low novelty, with their states."""
    data = statistics.data
    if data.states == 1:
        last = Round(0, data.pool, np.zeros_like(data.pool))
    rows, states = last.enlarged(data)
    if not len(last.selected) or not statistics.settings.reject_novel:
        return rows, states
    every = np.zeros_like(data.labels)
    every[rows] = states
    kept = (data.labels[rows] >= 0) | (statistics.novelty(every)[rows] < MAX_INLIER_NOVELTY)
    return rows[kept], states[kept]
