"""The nearest-neighbour graph of the training windows, and label propagation along it."""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from firmware_protocol.arrays import Float64Array, IndexArray

NEIGHBOURS = 16
NEAREST = 8
"""This many of a window's nearest neighbours make up a local mean."""
MUTUAL_WEIGHT = 30
"""The weight of an edge between two windows that are each other's neighbours, against 1 for a
one-way edge. A small cluster has one-way edges to the large cluster beside it, and they should
carry little of that cluster's label."""
DECAY = 0.95
"""The share of a label that survives one edge, so a label travels about 20 edges."""
PROPAGATION_STEPS = 40
_BLOCK = 512


class NeighbourGraph:
    """A graph with one node for each labelled window and each distinct unlabelled window.

    Almost identical windows would be each other's only neighbours, and would confirm each other's
    pseudo-labels. So an unlabelled window shares the node of any earlier window that lies within
    `duplicate_radius`. All methods take and return one row for each window, not for each node.
    """

    def __init__(self, x: Tensor, labels: IndexArray, duplicate_radius: float) -> None:
        originals = find_originals(x, labels >= 0, duplicate_radius)
        self._rows, self._nodes = np.unique(originals, return_inverse=True)
        self._labels = labels[self._rows]
        self._neighbours = nearest_neighbours(x[self._rows], NEIGHBOURS)

    def local_mean(self, values: Float64Array) -> Float64Array:
        """The mean of `values` over each window's nearest neighbours."""
        means = values[self._rows][self._neighbours[:, :NEAREST]].mean(axis=1)
        return np.asarray(means[self._nodes])

    @cached_property
    def propagated_labels(self) -> IndexArray:
        """The state whose labels a random walk from each window is most likely to reach first.

        It is -1 where no walk reaches a label.
        """
        count, degree = self._neighbours.shape
        edges = sparse.csr_array(
            (np.ones(count * degree), self._neighbours.ravel(), degree * np.arange(count + 1)),
            shape=(count, count),
        )
        edges = edges + (MUTUAL_WEIGHT - 1) * edges.multiply(edges.T)
        transitions = sparse.diags_array(DECAY / edges.sum(axis=1)) @ edges
        labelled = np.flatnonzero(self._labels >= 0)
        chances = np.zeros((count, self._labels.max() + 1))
        sources = np.eye(chances.shape[1])[self._labels[labelled]]
        for _ in range(PROPAGATION_STEPS):
            chances[labelled] = sources
            chances = transitions @ chances
        return np.asarray(np.where(chances.any(axis=1), chances.argmax(axis=1), -1)[self._nodes])


def find_originals(x: Tensor, labelled: NDArray[np.bool_], radius: float) -> IndexArray:
    """For each window, the row of the window that it nearly duplicates, or else its own row.

    Labelled windows count as the earliest, and are never duplicates.
    """
    order = np.argsort(~labelled, kind="stable")
    x, originals = x[order], np.arange(len(x))
    for start in range(np.count_nonzero(labelled), len(x), _BLOCK):
        stop = min(start + _BLOCK, len(x))
        distances = torch.cdist(x[start:stop], x[:stop])
        distances[:, start:] += torch.full((stop - start, stop - start), np.inf).triu()
        nearest = distances.min(dim=1)
        for row in np.flatnonzero(nearest.values < radius):
            originals[order[start + row]] = originals[order[nearest.indices[row]]]
    return originals


def nearest_neighbours(x: Tensor, count: int) -> IndexArray:
    """The rows of each window's `count` nearest neighbours, nearest first.

    In many dimensions a few central windows (hubs) are near to all others. To correct for that,
    each candidate's mean distance to its own neighbours is subtracted.
    """
    count = min(count, len(x) - 1)
    found = []
    for start in range(0, len(x), _BLOCK):
        squared = torch.cdist(x[start : start + _BLOCK], x).square_()
        squared[:, start:].fill_diagonal_(np.inf)
        found.append(squared.topk(min(8 * count, len(x) - 1), largest=False))
    distances, rows = (torch.cat(part) for part in zip(*found, strict=True))
    usual = distances[:, :count].mean(dim=1)
    return rows.gather(1, (distances - usual[rows]).topk(count, largest=False).indices).numpy()
