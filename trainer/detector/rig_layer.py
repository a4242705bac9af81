"""What a rig's own windows add to the factory model: one linear layer, fitted by SSDL.

The encoders stay as the population made them. Examples from simulated printers are replayed beside
the rig's, so that a few labels cannot undo what the factory model knows.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from firmware_protocol.arrays import Float32Array
from trainer.detector.graph import FEATURE_COUNT
from trainer.detector.network import HIDDEN, RODS
from trainer.detector.replay import (
    KNOWN,
    factory_logits,
    log_odds,
    logits_with,
    no_layer,
    rates,
    replay_examples,
)
from trainer.learning.loop import Data, PseudoLabels, Recipe, Round, self_train
from trainer.learning.paper import GEM

_ROUNDS = 2
_ITERATIONS = 40
_RIDGE = 2e-3
_MARGIN = 2.0
"""The log odds by which a labelled check-up should pass the threshold. A loose part may not show
in every window of a print, so nothing is asked of those."""
_BYSTANDER_WEIGHT = 0.05
"""On any rise in the logit of a part that is tight, which would get it named beside a loose one."""
_REPLAY_WEIGHT = 2.0
_PSEUDO_LABEL_WEIGHT = 0.5
_SURE = 0.9
"""The probability that a pseudo-label needs, in its own window and on average in its stretch."""
_STRENGTHS = (1.0, 0.7, 0.5, 0.3, 0.15)
"""What the parts' weights are scaled by in turn, until the simulated printers lose nothing."""
_HEADROOM = 0.5
"""The log odds under the threshold past which a layer may lift no healthy simulated example."""
_CODE = RODS * HIDDEN


class RigLayer(nn.Module):
    """What one rod's labels teach holds for all six, so the parts share their weights."""

    def __init__(self) -> None:
        super().__init__()
        self.by_kind = nn.Parameter(torch.zeros(2, HIDDEN + 1))
        self.by_part = nn.Parameter(torch.zeros(KNOWN))

    def matrix(self) -> Tensor:
        """(features, states), as the model file holds it."""
        belts = torch.kron(torch.eye(3), self.by_kind[0, :-1].repeat(2)[:, None] / 2)
        rods = torch.kron(torch.eye(RODS), self.by_kind[1, :-1, None].contiguous())
        parts = functional.pad(
            torch.cat([belts, rods], dim=1), (1, 0, 0, FEATURE_COUNT - _CODE - 1)
        )
        shared = functional.pad(
            self.by_kind[:, -1].repeat_interleave(torch.tensor([3, RODS])), (1, 0)
        )
        return torch.cat([parts, (self.by_part + shared)[None]])

    def penalty(self) -> Tensor:
        return _RIDGE * (self.by_kind.square().sum() + self.by_part.square().sum())


def minimise(parameters: Iterable[Tensor], loss: Callable[[], Tensor]) -> None:
    optimiser = torch.optim.LBFGS(parameters, max_iter=_ITERATIONS, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimiser.zero_grad()
        value = loss()
        torch.autograd.backward(value)
        return value.detach()

    optimiser.step(closure)  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class _Learner:
    kind: str
    margin: float
    """The log odds by which a labelled fault should beat `normal`."""

    def __call__(
        self, data: Data, this: Round, previous: RigLayer | None, generator: torch.Generator
    ) -> RigLayer:
        layer = previous or RigLayer()
        rows, labels = this.enlarged(data)
        targets, given = torch.from_numpy(labels), data.labels[rows] >= 0
        # Each state weighs the same, and its pseudo-labels cannot outweigh its labels.
        counts = np.bincount(2 * labels + given)[2 * labels + given]
        weights = torch.tensor(np.where(given, 1, _PSEUDO_LABEL_WEIGHT) / counts).float()
        weights /= len(np.unique(labels)) ** 0.5
        replay, classes = replay_examples(self.kind)
        both = np.concatenate([data.inputs[rows].numpy(), replay])
        features = torch.from_numpy(both[:, :FEATURE_COUNT].copy())
        factory = torch.from_numpy(factory_logits(both))
        factory[: len(rows), 0] += self.margin * torch.from_numpy(given & (labels > 0))
        wanted = factory[len(rows) :].softmax(dim=1)
        tight = torch.from_numpy(np.concatenate([labels, classes])[:, None] != np.arange(1, KNOWN))

        def loss() -> Tensor:
            taught = features @ layer.matrix()
            logits = factory + functional.pad(taught, (0, 1))
            own = functional.cross_entropy(logits[: len(rows)], targets, reduction="none")
            replayed = functional.cross_entropy(logits[len(rows) :], wanted)
            rises = (taught[:, 1:].relu() * tight).square().sum(dim=1)
            bystanders = rises[: len(rows)] @ weights + rises[len(rows) :].mean()
            kept = _REPLAY_WEIGHT * replayed + _BYSTANDER_WEIGHT * bystanders
            return own @ weights + kept + layer.penalty()

        minimise(layer.parameters(), loss)
        return layer


def _agreed(data: Data, last: Round, network: RigLayer) -> PseudoLabels:
    """A window takes the state that both it and its whole stretch are sure of."""
    assert data.groups is not None
    logits = logits_with(network.matrix().detach().numpy(), data.inputs[data.pool].numpy())
    probabilities = torch.from_numpy(logits).softmax(dim=1).numpy()
    groups = np.unique(data.groups[data.pool], return_inverse=True)[1]
    means = np.zeros((groups.max() + 1, probabilities.shape[1]))
    np.add.at(means, groups, probabilities / np.bincount(groups)[groups, None])
    labels, best = probabilities.argmax(axis=1), probabilities.max(axis=1)
    sure = np.minimum(best, means[groups, labels]) >= _SURE
    known = labels < probabilities.shape[1] - 1
    return PseudoLabels(np.where(sure & known, labels, -1), 1 - best)


def _harmless(matrix: Float32Array, kind: str, threshold: float) -> Float32Array:
    """As much of what the parts' labels taught as costs the simulated printers nothing."""
    inputs, classes = replay_examples(kind)
    healthy, before = inputs[classes == 0], rates(no_layer(), threshold, kind)
    allowed = np.maximum(log_odds(factory_logits(healthy)), threshold - _HEADROOM)
    for strength in _STRENGTHS:
        scaled = strength * matrix
        # Labels on faults lift every part's logit, which is taken back where it nears an alert.
        scaled[-1, 1:] -= max(0, (log_odds(logits_with(scaled, healthy)) - allowed).max())
        after = rates(scaled, threshold, kind)
        if after.named >= before.named and after.false <= before.false:
            return scaled
    return no_layer()


def fit_rig_layer(data: Data, kind: str, threshold: float, seed: int) -> Float32Array:
    """(features, known states) for `motion` or a `checkup`, whose factory threshold is given."""
    learner = _Learner(kind, threshold + _MARGIN if kind == "checkup" else 0.0)
    layer, _ = self_train(data, Recipe(learner, _agreed, GEM(_ROUNDS, equal=False)), seed)
    return _harmless(layer.matrix().detach().numpy(), kind, threshold)
