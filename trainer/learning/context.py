"""Temporal context: the windows before and after a window in its recording."""

import numpy as np

from firmware_protocol.arrays import Float64Array, IndexArray

SWITCH = 1e-4
"""The prior chance that a recording changes state between two windows."""
SEGMENT_WINDOWS = 128


def segments(groups: IndexArray, longest: int = SEGMENT_WINDOWS) -> IndexArray:
    """Each recording's rows in order, in near-equal pieces: (pieces, length), padded with -1."""
    order = np.argsort(groups, kind="stable")
    recordings = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    pieces = [p for rows in recordings for p in np.array_split(rows, -(-len(rows) // longest))]
    table = np.full((len(pieces), max(map(len, pieces))), -1)
    for line, piece in zip(table, pieces, strict=True):
        line[: len(piece)] = piece
    return table


def successive_pairs(table: IndexArray) -> tuple[IndexArray, IndexArray]:
    """Each row that has a next one in its segment, and that next one."""
    followed = table[:, 1:] >= 0
    return table[:, :-1][followed], table[:, 1:][followed]


def smooth(likelihood: Float64Array, table: IndexArray) -> Float64Array:
    """Each window's posterior given its whole segment, by the forward-backward algorithm."""
    states, real = likelihood.shape[1], table >= 0
    seen = np.where(real[..., None], likelihood[table], 1.0)
    posterior = seen.copy()
    steps = range(table.shape[1])
    for direction in (steps, reversed(steps)):
        belief = np.ones((len(table), states))
        for step in direction:
            posterior[:, step] *= belief
            belief = belief * seen[:, step]
            belief = belief / belief.sum(axis=1, keepdims=True) + SWITCH / states
    result = np.empty_like(likelihood)
    result[table[real]] = (posterior / posterior.sum(axis=2, keepdims=True))[real]
    return result


def runs(labels: IndexArray, table: IndexArray) -> IndexArray:
    """Numbers the runs of successive windows that share a label, and gives each window its run."""
    starts = np.diff(labels[table], axis=1, prepend=-2) != 0
    numbers = np.empty_like(labels)
    numbers[table[table >= 0]] = np.cumsum(starts[table >= 0]) - 1
    return numbers


def mean_nearby(values: Float64Array, table: IndexArray, reach: int) -> Float64Array:
    """The mean over the windows of the same segment that are at most `reach` away."""
    real = table >= 0
    steps = np.arange(table.shape[1])
    near = np.abs(steps[:, None] - steps) <= reach
    result = np.empty_like(values)
    result[table[real]] = ((values[table] * real) @ near)[real] / (real * 1.0 @ near)[real]
    return result
