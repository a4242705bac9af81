"""Temporal context: the windows before and after a window in its recording."""

import numpy as np

from firmware_protocol.arrays import Float64Array, IndexArray

SWITCH_PROBABILITY = 1e-4
"""The prior probability that a recording changes state between two windows."""
SEGMENT_WINDOWS = 128


def segments(groups: IndexArray, longest: int = SEGMENT_WINDOWS) -> IndexArray:
    """Splits each recording's rows into segments, as (segments, length) padded with -1."""
    order = np.argsort(groups, kind="stable")
    recordings = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    pieces = [p for rows in recordings for p in np.array_split(rows, -(-len(rows) // longest))]
    table = np.full((len(pieces), max(map(len, pieces))), -1)
    for line, piece in zip(table, pieces, strict=True):
        line[: len(piece)] = piece
    return table


def successive_pairs(table: IndexArray) -> tuple[IndexArray, IndexArray]:
    """The rows of the first and of the second window in each successive pair of a segment."""
    followed = table[:, 1:] >= 0
    return table[:, :-1][followed], table[:, 1:][followed]


def smooth(likelihood: Float64Array, table: IndexArray) -> Float64Array:
    """Each window's posterior given its whole segment, by the forward-backward algorithm."""
    states, real = likelihood.shape[1], table >= 0
    emission = np.where(real[..., None], likelihood[table], 1.0)
    posterior = emission.copy()
    steps = range(table.shape[1])
    for direction in (steps, reversed(steps)):
        belief = np.ones((len(table), states))
        for step in direction:
            posterior[:, step] *= belief
            belief = belief * emission[:, step]
            belief = belief / belief.sum(axis=1, keepdims=True) + SWITCH_PROBABILITY / states
    result = np.empty_like(likelihood)
    result[table[real]] = (posterior / posterior.sum(axis=2, keepdims=True))[real]
    return result


def runs(labels: IndexArray, table: IndexArray) -> IndexArray:
    """Numbers the runs of successive windows that share a label, and gives each window its run."""
    starts = np.diff(labels[table], axis=1, prepend=-2) != 0
    numbers = np.empty_like(labels)
    numbers[table[table >= 0]] = np.cumsum(starts[table >= 0]) - 1
    return numbers


def mean_nearby(values: Float64Array, table: IndexArray, radius: int) -> Float64Array:
    """The mean over the windows of the same segment that are at most `radius` steps away."""
    real = table >= 0
    steps = np.arange(table.shape[1])
    near = np.abs(steps[:, None] - steps) <= radius
    result = np.empty_like(values)
    result[table[real]] = ((values[table] * real) @ near)[real] / (real * 1.0 @ near)[real]
    return result
