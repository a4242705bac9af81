"""The fitted model as one torch module, from a raw window to its outputs."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from firmware_protocol.arrays import Float32Array, IndexArray
from trainer.learning.network import SSAESoftmax
from trainer.learning.novelty import InlierScore, ambiguity
from trainer.learning.projection import Projection

BATCH_VALUES = 2**16
BATCH_WINDOWS = 128


class ClassifierModule(nn.Module):
    """Maps (batch, channels, samples) to probabilities, inlier score and the paper's f(s)."""

    def __init__(
        self,
        front_end: nn.Module,
        projection: Projection,
        network: SSAESoftmax,
        temperature: float,
        inlier_score: InlierScore,
    ) -> None:
        super().__init__()
        self.front_end, self.projection, self.network = front_end, projection, network
        self.temperature, self.inlier_score = temperature, inlier_score

    def forward(self, window: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        inputs, residual = self.projection(self.front_end(window))
        features = self.network.embed(inputs)
        logits = self.network.head(features)
        score = self.inlier_score(inputs, residual) - ambiguity(logits)
        return (logits / self.temperature).softmax(dim=1), score, features


def in_batches(
    function: Callable[[Tensor], Tensor], X: Float32Array, rows: IndexArray | None = None
) -> Tensor:
    """Applies `function` in small batches to all the windows, or to those in `rows`."""
    rows = np.arange(len(X)) if rows is None else rows
    step = min(BATCH_WINDOWS, max(1, BATCH_VALUES // X[0].size))
    with torch.no_grad():
        first = function(torch.from_numpy(X[rows[:step]]))
        # Many small results between large temporaries would fragment the heap.
        result = first.new_empty((len(rows), *first.shape[1:]))
        result[:step] = first
        for start in range(step, len(rows), step):
            result[start : start + step] = function(torch.from_numpy(X[rows[start : start + step]]))
    return result
