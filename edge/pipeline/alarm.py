"""The alarm policy for running motion: evidence raises alerts, and long health clears them."""

from edge.pipeline import findings
from edge.pipeline.alerts import AlertBook, SavedAlerts
from edge.pipeline.evidence import Evidence
from edge.pipeline.judges import Judge, Opinion
from edge.pipeline.model import Model
from edge.pipeline.policy import WEAR_BECOMES_FAULT_SEVERITY, Sensitivity
from edge.pipeline.stream import InertialStream
from firmware_protocol.messages import Alert
from firmware_protocol.parts import COMPONENTS, component


class Alarm:
    """Holds the evidence gathered under one model."""

    def __init__(
        self,
        model: Model,
        judge: Judge,
        stream: InertialStream,
        ledger: SavedAlerts,
        book: AlertBook,
        sensitivity: Sensitivity,
    ) -> None:
        self._model, self._judge, self._stream = model, judge, stream
        self._ledger, self._book = ledger, book
        self._needed = judge.needed * sensitivity.patience
        self.evidence = Evidence(judge.faults, self._needed)
        self._since = self._calm_windows = 0

    def weigh(self, opinion: Opinion, step: float, stop: int, hold: bool) -> list[Alert]:
        """For the window that ends at `stop`. With `hold`, evidence builds but raises nothing."""
        if not self.evidence.total:
            self._since = stop - self._judge.window
        self.evidence.add(step, opinion.by_fault)
        if self.evidence.total >= self._needed / 2:
            self._calm_windows = 0
            return [] if hold else self._raise(opinion, stop)
        self._calm_windows += step < 0 and opinion.can_clear
        if self._calm_windows < self._judge.calm_windows:
            return []
        self._calm_windows = 0
        reason = "the printer has long looked healthy"
        return self._book.recover("motion", reason, self._stream.time_of(stop))

    def _raise(self, opinion: Opinion, stop: int) -> list[Alert]:
        severity: dict[str, float] = {}
        if opinion.severity is not None:
            severity = dict(zip(COMPONENTS, opinion.severity.tolist(), strict=True))
        kinds = {component(alert.state): alert.kind for alert in self._book.machine}
        known = [
            state
            for state in self._judge.faults
            if (kind := kinds.get(component(state)))
            and not (kind == "wear" and severity.get(state, 0) >= WEAR_BECOMES_FAULT_SEVERITY)
        ]
        alerts = []
        for suspect in self.evidence.suspects(known):
            if suspect.state not in known:
                finding = findings.from_motion(
                    suspect,
                    severity.get(suspect.state, 1.0),
                    (stop - self._since) / self._stream.rate_hz,
                    self._stream.timeline.ranges(self._since, stop),
                    refuted=self._ledger.refuted,
                    ends_told_apart=self._model.card.ends_told_apart,
                )
                alerts += self._book.report(
                    finding, self._model.version, self._stream.time_of(stop)
                )
        return alerts
