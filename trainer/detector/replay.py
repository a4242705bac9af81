"""Examples from simulated printers, and what a rig's layer makes of them. It needs no torch."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge.pipeline.detector import DetectorOutput
from firmware_protocol.arrays import Float32Array
from firmware_protocol.model_file import DETECTOR_STATES

REPLAY_FILE = Path(__file__).with_name("replay.npz")
KNOWN = len(DETECTOR_STATES)
"""Also the class of a fault that is no belt or rod."""


@dataclass(frozen=True)
class Rates:
    """Shares of the faulty examples, and of the healthy ones."""

    caught: float
    named: float
    false: float


def layer_inputs(answers: DetectorOutput) -> Float32Array:
    """The factory model's features, and after them its logits with `unknown` last."""
    assert answers.features is not None
    logits = np.log(answers.probabilities + 1e-30)
    return np.column_stack([answers.features, logits, answers.novelty])


@cache
def replay_examples(kind: str) -> tuple[Float32Array, NDArray[np.int64]]:
    """Inputs and true classes: `motion` or `checkup` to learn beside, or either of those with
    `_test` after it, from other printers, to judge a layer on."""
    with np.load(REPLAY_FILE) as stored:
        return stored[kind].astype(np.float32), stored[f"{kind}_classes"]


def factory_logits(inputs: Float32Array, states: int = KNOWN) -> Float32Array:
    """Against `normal`: one for each state, zero for an owner's own, and then one for `unknown`."""
    logits = inputs[:, -KNOWN - 1 :] - inputs[:, -KNOWN - 1 : -KNOWN]
    return np.insert(logits, np.full(states - KNOWN, KNOWN), 0, axis=1)


def logits_with(matrix: Float32Array, inputs: Float32Array) -> Float32Array:
    """As `factory_logits`, with a layer of (features, states)."""
    logits = factory_logits(inputs, matrix.shape[1])
    logits[:, :-1] += inputs[:, : len(matrix)] @ matrix
    return logits


def log_odds(logits: Float32Array) -> Float32Array:
    """Of any fault against none."""
    odds: Float32Array = np.logaddexp.reduce(logits[:, 1:], axis=1) - logits[:, 0]
    return odds


def no_layer() -> Float32Array:
    return np.zeros((replay_examples("checkup")[0].shape[1] - KNOWN - 1, KNOWN), np.float32)


def rates(matrix: Float32Array, threshold: float, kind: str) -> Rates:
    inputs, classes = replay_examples(kind)
    logits = logits_with(matrix, inputs)
    alerts = log_odds(logits) > threshold
    right = np.minimum(1 + logits[:, 1:].argmax(axis=1), KNOWN) == classes
    return Rates(
        caught=float(alerts[classes > 0].mean()),
        named=float((alerts & right)[classes > 0].mean()),
        false=float(alerts[classes == 0].mean()),
    )
