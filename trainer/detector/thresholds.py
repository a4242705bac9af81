"""Alert thresholds, from healthy data and a stated false-alarm rate."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edge.pipeline.policy import EVIDENCE_TO_ALERT, FULL_STEP_LOG_ODDS

HOURS_PER_FALSE_ALERT = 300.0
CHECKUPS_PER_FALSE_ALERT = 500.0

_LEVELS = np.arange(-8, 16, 0.1)
_TAIL_SHARE = 0.01
"""An exponential tail is fitted to this share of the healthy runs. Below them the levels lie closer
together, so a larger share would set the threshold too low."""
_OWN_MARGIN = 1.0
"""How far a threshold stays above the highest level that the rig has shown while healthy."""
_OWN_RELIEF = 2.0
"""The most by which a quiet rig's threshold falls below the factory's."""
_RELIEF_SHARE = 0.01
"""It falls by the log of 1 plus the rig's healthy data, in this share of that for one false alert:
five check-ups, or three hours. So a single quiet day moves it little."""
_TAIL_SCALE = 1.0
"""The log odds over which healthy levels become e times rarer. Calibrated odds give 1."""


def alert_level(log_odds: NDArray[np.floating]) -> float:
    """The lowest threshold at which these consecutive windows raise no alert."""
    steps = ((log_odds[:, None] - _LEVELS) / FULL_STEP_LOG_ODDS).clip(-1, 1)
    sums = np.vstack([np.zeros(len(_LEVELS)), steps.cumsum(axis=0)])
    greatest = (sums - np.minimum.accumulate(sums)).max(axis=0)
    return float(_LEVELS[min(int(np.sum(greatest >= EVIDENCE_TO_ALERT)), len(_LEVELS) - 1)])


def exceeded(levels: Sequence[float], times: float) -> float:
    """The level that healthy runs like these would exceed so many times, a fraction perhaps."""
    highest = np.sort(levels)[::-1]
    count = math.ceil(_TAIL_SHARE * len(highest))
    scale = np.mean(highest[:count] - highest[count])
    return round(float(highest[count] + scale * np.log(count / times)), 1)


def for_rig(
    factory: float, labelled: Sequence[float], quiet: Sequence[float], share: float
) -> float:
    """The factory's threshold, moved by the rig's own healthy levels.

    Only runs that are `labelled` healthy raise it, so that it cannot follow wear. Those and the
    `quiet` ones lower it; together they are this `share` of the data for one false alert.
    """
    threshold = factory
    if share > 0 and (labelled or quiet):
        own = max(*labelled, *quiet, -np.inf) + _TAIL_SCALE * max(np.log(1 / share), 1)
        relief = min(_OWN_RELIEF, np.log1p(share / _RELIEF_SHARE))
        threshold = min(factory, max(own, factory - relief))
    return round(float(max([threshold, *(level + _OWN_MARGIN for level in labelled)])), 2)
