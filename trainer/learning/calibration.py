"""Temperature scaling, which calibrates the network's probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from firmware_protocol.arrays import IndexArray

TEMPERATURES = np.geomspace(0.3, 8, 100).tolist()
DEFAULT_TEMPERATURE = 0.6
"""Used if no label can be held out. It is under 1, as label smoothing lowers confidence."""


@dataclass(frozen=True)
class FoldResult:
    """A model's outputs on the fold that it was trained without, and on the unlabelled pool."""

    logits: Tensor
    inlier_scores: Tensor
    labels: IndexArray
    pool_predictions: IndexArray


def fit_temperature(results: Sequence[FoldResult], balanced_pool: bool) -> float:
    """The temperature of greatest held-out likelihood, among those that are not overconfident.

    The mean confidence may not exceed the held-out accuracy. With few labels that accuracy is a
    noisy estimate, so a balanced pool gives a second one: how often the folds' models agree on it.
    """
    if not results:
        return DEFAULT_TEMPERATURE
    logits = torch.cat([each.logits for each in results])
    labels = np.concatenate([each.labels for each in results])
    targets, weights = torch.from_numpy(labels), torch.tensor(1 / np.bincount(labels)[labels])
    weights /= weights.sum()
    accuracy = float(weights @ (logits.argmax(dim=1) == targets).double())
    if balanced_pool:
        pairs = combinations((each.pool_predictions for each in results), 2)
        accuracy = min(accuracy, float(np.mean([first == second for first, second in pairs])))
    # Zero errors in n windows do not prove a zero error rate, so assume half an error.
    smoothing = 0.5 / (len(labels) + 1)

    def loss(temperature: float) -> float:
        losses = functional.cross_entropy(
            logits / temperature, targets, reduction="none", label_smoothing=smoothing
        )
        return float((losses * weights).sum())

    def confidence(temperature: float) -> float:
        return float(weights @ (logits / temperature).softmax(dim=1).amax(dim=1).double())

    allowed = [each for each in TEMPERATURES if confidence(each) <= accuracy]
    return float(min(allowed, key=loss, default=TEMPERATURES[-1]))
