"""Temperature scaling, which calibrates the network's probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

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
    """A model's outputs on the fold that it was trained without."""

    logits: Tensor
    inlier_scores: Tensor
    labels: IndexArray


def fit_temperature(results: Sequence[FoldResult]) -> float:
    """The temperature of greatest held-out likelihood, among those whose mean confidence does not
    exceed the held-out accuracy.
    """
    if not results:
        return DEFAULT_TEMPERATURE
    logits = torch.cat([each.logits for each in results])
    labels = np.concatenate([each.labels for each in results])
    targets, weights = torch.from_numpy(labels), torch.tensor(1 / np.bincount(labels)[labels])
    weights /= weights.sum()
    accuracy = float(weights @ (logits.argmax(dim=1) == targets).double())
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
