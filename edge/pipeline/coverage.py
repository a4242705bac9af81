"""Tracks motion that could not be judged, so that an unwatched printer never seems healthy."""

from edge.pipeline.policy import UNJUDGED_ALERT_S, UNJUDGED_RECOVERY_S
from edge.pipeline.status import Status


class Coverage:
    """Counts the seconds of motion that were not judged, minus the seconds that were."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._unjudged_s = 0.0
        self.problem: Status | None = None
        """Why the motion was not judged, once the count has reached `UNJUDGED_ALERT_S`."""

    def missed(self, seconds: float, reason: Status) -> None:
        self._unjudged_s = min(self._unjudged_s + seconds, UNJUDGED_ALERT_S)
        if self._unjudged_s == UNJUDGED_ALERT_S:
            self.problem = reason

    def judged(self, seconds: float) -> None:
        self._unjudged_s = max(self._unjudged_s - seconds, 0.0)
        if self.problem and self._unjudged_s <= UNJUDGED_ALERT_S - UNJUDGED_RECOVERY_S:
            self.reset()
