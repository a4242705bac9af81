"""What held-out windows show that a classifier can do, and so what it is allowed to say."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from edge.pipeline.evidence import FaultCusum
from edge.pipeline.policy import VOTE_THRESHOLD
from firmware_protocol.arrays import Float32Array
from firmware_protocol.parts import NORMAL, PARTS, UNKNOWN, component

_ABLE = 0.5
"""The share of its windows that a fault must win, for their votes to elect it."""
_ENDS_APART = 0.9
_SIGNIFICANCE = 0.05
_HEADROOM = 1.5


@dataclass(frozen=True)
class Validation:
    """A classifier's answers to held-out windows, in the order in which they were recorded."""

    states: tuple[str, ...]
    truth: NDArray[np.str_]
    probabilities: Float32Array
    familiar: NDArray[np.bool_]

    def guesses(self, state: str) -> list[str]:
        return [self.states[row.argmax()] for row in self.probabilities[self.truth == state]]

    def accuracy_by_state(self) -> dict[str, float]:
        """A model of one state cannot mislabel; its only error is to call a window unknown."""
        if len(self.states) == 1:
            return {self.states[0]: float(self.familiar.mean())} if len(self.truth) else {}
        return {
            state: guesses.count(state) / len(guesses)
            for state in self.states
            if (guesses := self.guesses(state))
        }

    def can_name(self, state: str) -> bool:
        """With only a few windows, a miss or two is not yet proof that it cannot."""
        guesses = [component(guess) for guess in self.guesses(state)]
        right = guesses.count(component(state))
        if len(guesses) >= 10:
            return right >= _ABLE * len(guesses)
        return bool(guesses) and bool(binom.cdf(right, len(guesses), _ABLE) > _SIGNIFICANCE)

    def ends_told_apart(self) -> tuple[str, ...]:
        joints = [state for state in self.states if state in PARTS and PARTS[state].end]
        sure = [
            state
            for state in joints
            if len(guesses := self.guesses(state)) >= 30
            and guesses.count(state) >= _ENDS_APART * len(guesses)
        ]
        rods = [component(state) for state in sure]
        return tuple(state for state in sure if rods.count(component(state)) == 2)

    def votes_to_alarm(self, floor: float) -> float:
        """Well above the most evidence that the healthy windows gave."""
        evidence, greatest = FaultCusum((UNKNOWN,), alert_limit=np.inf), 0.0
        for row in np.flatnonzero((self.truth == NORMAL) & self.familiar):
            evidence.add(
                1 - self.probabilities[row, self.states.index(NORMAL)] - VOTE_THRESHOLD, None
            )
            greatest = max(greatest, float(evidence.total))
        return max(floor, _HEADROOM * greatest)
