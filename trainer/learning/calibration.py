"""Temperature scaling, which calibrates the network's probabilities."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from firmware_protocol.arrays import IndexArray

TEMPERATURES = np.geomspace(0.3, 8, 100).tolist()
USUAL_TEMPERATURE = 0.6
"""For when no label can be held out. Under 1, since label smoothing causes underconfidence."""


def fit_temperature(held_out: Sequence[tuple[Tensor, IndexArray]]) -> float:
    """The temperature of greatest likelihood, from held-out logits and their labels."""
    if not held_out:
        return USUAL_TEMPERATURE
    logits = torch.cat([each for each, _ in held_out])
    labels = np.concatenate([each for _, each in held_out])
    targets, weights = torch.from_numpy(labels), torch.tensor(1 / np.bincount(labels)[labels])
    # Zero errors in n windows do not prove a zero error rate, so assume half an error.
    smoothing = 0.5 / (len(labels) + 1)

    def loss(temperature: float) -> float:
        losses = functional.cross_entropy(
            logits / temperature, targets, reduction="none", label_smoothing=smoothing
        )
        return float((losses * weights).sum())

    return float(min(TEMPERATURES, key=loss))


def cap_confidence(logits: Tensor, temperature: float, accuracy: float) -> float:
    """`temperature`, raised until the mean confidence in `logits` is at most `accuracy`.

    The held-out labels leak back into training through the pseudo-labels. That makes the held-out
    estimate optimistic, above all where self-training gains least.
    """
    for candidate in TEMPERATURES:
        if candidate >= temperature and (logits / candidate).softmax(1).amax(1).mean() <= accuracy:
            return float(candidate)
    return float(TEMPERATURES[-1])
