"""MixMatch, Mean Teacher and Learning to Impute, on the SSAE-Softmax network.

They were made for images. Here the augmentation is Gaussian noise on the network's input.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from trainer.learning.loop import Data
from trainer.learning.network import SSAESoftmax, descend
from trainer.learning.paper import FromScratch

CHECKPOINTS = 10
RAMP_SHARE = 0.3
"""The unlabelled loss grows to its full weight over this share of the updates."""


@dataclass(frozen=True)
class Batches:
    data: Data
    size: int
    noise: float
    """In units of each input's standard deviation."""
    deviations: Tensor
    rng: np.random.Generator
    generator: torch.Generator

    def labelled(self) -> tuple[Tensor, Tensor]:
        """Augmented inputs and their labels."""
        rows = self.data.labelled[self.rng.integers(len(self.data.labelled), size=self.size)]
        return self.augment(self.data.inputs[rows]), torch.from_numpy(self.data.labels[rows])

    def two_views(self) -> tuple[Tensor, Tensor]:
        """The same unlabelled inputs, augmented twice."""
        rows = self.data.pool[self.rng.integers(len(self.data.pool), size=self.size)]
        inputs = self.data.inputs[rows]
        return self.augment(inputs), self.augment(inputs)

    def augment(self, inputs: Tensor) -> Tensor:
        noise = torch.randn(inputs.shape, generator=self.generator)
        return inputs.addcmul(noise, self.deviations, value=self.noise)


class ComparisonMethod(Protocol):
    averaged: SSAESoftmax
    """The moving average of the weights, which is the network that is scored."""

    def loss(self, batches: Batches, weight: float) -> Tensor: ...


class _Averaged:
    """A network, and an exponential moving average of its weights that makes the predictions."""

    DECAY = 0.99

    def __init__(self, network: SSAESoftmax) -> None:
        self.network = network
        self.averaged = deepcopy(network).requires_grad_(False)
        self._pairs = list(zip(self.averaged.parameters(), network.parameters(), strict=True))

    def update_average(self) -> None:
        for average, weights in self._pairs:
            average.lerp_(weights.detach(), 1 - self.DECAY)


class MeanTeacher(_Averaged):
    """Tarvainen and Valpola, 2017: match the averaged network on another view of each window."""

    def loss(self, batches: Batches, weight: float) -> Tensor:
        self.update_average()
        (inputs, labels), (view, other) = batches.labelled(), batches.two_views()
        known, unknown = self.network(torch.cat([inputs, view])).chunk(2)
        consistency = functional.mse_loss(unknown.softmax(1), self.averaged(other).softmax(1))
        return functional.cross_entropy(known, labels) + weight * consistency


class MixMatch(_Averaged):
    """Berthelot et al., 2019: sharpen the mean guess of two views, then MixUp everything."""

    TEMPERATURE, ALPHA = 0.5, 0.75

    def loss(self, batches: Batches, weight: float) -> Tensor:
        self.update_average()
        (inputs, labels), views = batches.labelled(), torch.cat(batches.two_views())
        with torch.no_grad():
            first, second = self.network(views).softmax(1).chunk(2)
            guess = functional.normalize((first + second) ** (1 / self.TEMPERATURE), p=1)
        inputs = torch.cat([inputs, views])
        targets = torch.cat([functional.one_hot(labels, batches.data.states), guess, guess])
        share = batches.rng.beta(self.ALPHA, self.ALPHA)
        share, partners = min(share, 1 - share), batches.rng.permutation(len(inputs))
        logits = self.network(inputs.lerp(inputs[partners], share))
        targets, size = targets.lerp(targets[partners], share), batches.size
        unlabelled = functional.mse_loss(logits[size:].softmax(1), targets[size:])
        return functional.cross_entropy(logits[:size], targets[:size]) + weight * unlabelled


class LearningToImpute(_Averaged):
    """Li, Foo and Bilen, 2020: impute labels such that a step on them lowers the labelled loss.

    The inner step moves the Softmax layer alone, and its meta-gradient joins the ordinary update.
    """

    def loss(self, batches: Batches, weight: float) -> Tensor:
        self.update_average()
        (inputs, labels), (held, held_labels) = batches.labelled(), batches.labelled()
        head = self.network.head
        features = self.network.embed(torch.cat([inputs, *batches.two_views(), held]))
        known, unknown, imputed, _ = head(features).chunk(4)
        predicted, imputed = unknown.softmax(1), imputed.softmax(1)
        usual = functional.cross_entropy(known, labels)
        usual = usual + weight * functional.mse_loss(predicted, imputed.detach())

        # The meta-gradient must reach the network only through the imputed labels.
        _, view, _, held = features.detach().chunk(4)
        trial = [parameter.detach().requires_grad_() for parameter in (head.weight, head.bias)]
        misfit = weight * functional.mse_loss(functional.linear(view, *trial).softmax(1), imputed)
        slopes = torch.autograd.grad(misfit, trial, create_graph=True)
        rate = FromScratch.learning_rate
        stepped = [old - rate * slope for old, slope in zip(trial, slopes, strict=True)]
        return usual + functional.cross_entropy(functional.linear(held, *stepped), held_labels)


COMPARISON_METHODS: dict[str, Callable[[SSAESoftmax], ComparisonMethod]] = {
    "MixMatch": MixMatch,
    "MT": MeanTeacher,
    "LTI": LearningToImpute,
}


@dataclass(frozen=True)
class Tuning:
    noise: float
    weight: float
    """The weight of the unlabelled loss."""
    learning_rate: float


def train(
    name: str,
    network: SSAESoftmax,
    data: Data,
    tuning: Tuning,
    updates: int,
    seed: int,
    on_checkpoint: Callable[[SSAESoftmax], object],
) -> None:
    """Continue training `network`, already fitted to the labelled windows, at SSDL's batch size."""
    method = COMPARISON_METHODS[name](network)
    rng, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    batches = Batches(data, FromScratch.batch, tuning.noise, data.inputs.std(0), rng, generator)
    optimiser = torch.optim.SGD(network.parameters(), lr=tuning.learning_rate)
    for stretch in np.array_split(np.arange(updates), CHECKPOINTS):
        for ramp in np.minimum(stretch / (RAMP_SHARE * updates), 1).tolist():
            descend(optimiser, method.loss(batches, ramp * tuning.weight))
        on_checkpoint(method.averaged)
