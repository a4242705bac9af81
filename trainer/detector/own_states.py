"""An owner's own states: one linear output each, beside the factory model's parts.

A few labelled prints show the state, but also this printer and those prints. Only the rig's other
recordings can tell these apart, so all of them count against the state, labelled or not. One that
does hold it costs some sensitivity, and never a false alert.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from firmware_protocol.arrays import Float32Array
from trainer.detector.replay import KNOWN, logits_with, replay_examples
from trainer.detector.rig_layer import minimise

NEVER = -100.0
"""The logit of a state that has not been learned in this kind of motion."""

_RIDGE = 1e-3
_PRIOR = -5.0
_MARGIN = 2.0
"""The log odds by which a labelled example should pass the threshold."""


def fit_own_states(
    rows: Sequence[Float32Array],
    labels: Sequence[int],
    states: int,
    parts: Float32Array,
    kind: str,
    threshold: float,
) -> Float32Array:
    """(features, states). `labels` numbers each example's own state, or is -1 for any other.

    `parts` is the layer for the known states, which stays as it is.
    """
    replay, classes = replay_examples(kind)
    inputs, count = np.concatenate([*rows, replay]), sum(map(len, rows))
    targets = np.repeat([*labels, -1], [*map(len, rows), len(replay)]) + 1
    # The simulated printers weigh as much as the rig's other examples, and as each state.
    sources = np.append(targets[:count] + 1, np.zeros(len(replay), np.int64))
    weights = torch.from_numpy(1 / np.bincount(sources)[sources]).float()
    # A state must beat all others where it is labelled, and elsewhere lose even to `normal`, so
    # that it takes nothing from a faint part. A simulated fault that is no part may be this one.
    rest = np.logaddexp.reduce(logits_with(parts, inputs), axis=1)
    unknown = np.append(np.zeros(count, bool), classes == KNOWN)
    rest = np.where(targets > 0, np.maximum(rest, threshold + _MARGIN), rest * unknown) - _PRIOR
    features, others = torch.from_numpy(inputs[:, : len(parts)].copy()), torch.from_numpy(rest)
    # About the rig's own mean, what all its examples share cannot stand for a state.
    centre = features[:count].mean(dim=0)
    centre[-1] = 0
    features = features - centre
    matrix = torch.zeros(len(parts), states, requires_grad=True)

    def loss() -> Tensor:
        logits = torch.cat([others[:, None], features @ matrix], dim=1)
        errors = functional.cross_entropy(logits, torch.from_numpy(targets), reduction="none")
        return errors @ weights + _RIDGE * matrix[:-1].square().sum()

    minimise([matrix], loss)
    fitted = matrix.detach().clone()
    fitted[-1] += _PRIOR - centre @ fitted
    for absent in set(range(states)) - set(labels):
        fitted[:, absent], fitted[-1, absent] = 0, NEVER
    return fitted.numpy()
