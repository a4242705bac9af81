"""The SSAE-Softmax network (the paper's section 2.2), and its layer-wise sparse pre-training."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

Activation = Callable[[Tensor], Tensor]


class Dense(nn.Module):
    """A fully connected layer that draws its weights from a given generator, not the global one."""

    def __init__(self, inputs: int, outputs: int, generator: torch.Generator) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs))
        self.bias = nn.Parameter(torch.zeros(outputs))
        nn.init.xavier_uniform_(self.weight, generator=generator)

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight, self.bias)


class SSAESoftmax(nn.Module):
    """The paper's c(f(s)): `embed` is f, the stacked encoders, and `head` is c, as logits."""

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        states: int,
        generator: torch.Generator,
        activation: Activation = torch.sigmoid,
    ) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(
            Dense(below, above, generator) for below, above in pairwise([inputs, *hidden])
        )
        self.head = Dense(hidden[-1], states, generator)
        self.activation = activation

    def embed(self, x: Tensor) -> Tensor:
        for encoder in self.encoders:
            x = self.activation(encoder(x))
        return x

    def forward(self, x: Tensor) -> Tensor:
        return self.head.forward(self.embed(x))


def descend(optimiser: Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    torch.autograd.backward(loss)
    optimiser.step()


def epochs(rows: int, batch: int, count: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Batches of row numbers, over `count` shuffled passes."""
    for _ in range(count):
        yield from torch.randperm(rows, generator=generator).chunk(-(-rows // batch))


@dataclass(frozen=True)
class Sparsity:
    """The Kullback-Leibler penalty that holds each unit's mean activity near `target`."""

    target: float = 0.1
    weight: float = 0.01

    def __call__(self, activity: Tensor) -> Tensor:
        mean = activity.mean(dim=0).clamp(1e-4, 1 - 1e-4)
        # The divergence, less the terms that no weight changes.
        divergence = -self.target * mean.log() - (1 - self.target) * (-mean).log1p()
        return self.weight * divergence.sum()


def pretrain(
    network: SSAESoftmax,
    inputs: Tensor,
    batches: Callable[[], Iterable[Tensor]],
    optimiser: Callable[[list[nn.Parameter]], Optimizer],
    sparsity: Sparsity,
    generator: torch.Generator,
) -> None:
    """Train each encoder in turn as a sparse auto-encoder of the layer below it."""
    bounded = network.activation is torch.sigmoid
    for encoder in network.encoders:
        assert isinstance(encoder, Dense)
        decoder = Dense(encoder.weight.shape[0], encoder.weight.shape[1], generator)
        layer_optimiser = optimiser([*encoder.parameters(), *decoder.parameters()])
        for rows in batches():
            batch = inputs[rows]
            code = network.activation(encoder(batch))
            # Sigmoid units give values in 0..1. ReLUs are unbounded, so their decoder is linear
            # and the sparsity penalty applies to the tanh of their output.
            reconstruction = decoder(code).sigmoid() if bounded else decoder(code)
            activity = code if bounded else code.tanh()
            error = functional.mse_loss(reconstruction, batch, reduction="sum") / (2 * len(batch))
            descend(layer_optimiser, error + sparsity(activity))
        with torch.no_grad():
            inputs = network.activation(encoder(inputs))
