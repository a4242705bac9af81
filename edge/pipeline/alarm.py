"""The alarm policy for prints: when scored windows raise an alert, and when they clear it."""

from edge.pipeline import findings
from edge.pipeline.alerts import AlertManager, SavedAlerts
from edge.pipeline.evidence import FaultCusum
from edge.pipeline.model import Model
from edge.pipeline.policy import WEAR_BECOMES_FAULT_SEVERITY, Sensitivity
from edge.pipeline.stream import InertialStream
from edge.pipeline.window_scoring import WindowScore, WindowScorer
from firmware_protocol.messages import Alert
from firmware_protocol.parts import COMPONENTS, component


class AlarmPolicy:
    """Accumulates one model's window scores in a CUSUM, and raises and clears alerts from it."""

    def __init__(
        self,
        model: Model,
        scorer: WindowScorer,
        stream: InertialStream,
        saved: SavedAlerts,
        alerts: AlertManager,
        sensitivity: Sensitivity,
    ) -> None:
        self._model, self._scorer, self._stream = model, scorer, stream
        self._saved, self._alerts = saved, alerts
        self._alert_limit = scorer.alert_limit * sensitivity.alert_limit_factor
        self.evidence = FaultCusum(scorer.faults, self._alert_limit)
        self._evidence_start = self._healthy_windows = 0

    def update(self, score: WindowScore, step: float, stop: int, hold: bool) -> list[Alert]:
        """Add the window that ends at sample `stop`, and return the alerts that this changes.

        While `hold` is set, evidence accumulates but no alert is raised.
        """
        if not self.evidence.total:
            self._evidence_start = stop - self._scorer.window
        self.evidence.add(step, score.fault_probabilities)
        if self.evidence.total >= self._alert_limit / 2:
            self._healthy_windows = 0
            return [] if hold else self._report_faults(score, stop)
        self._healthy_windows += step < 0 and score.can_clear
        if self._healthy_windows < self._scorer.windows_to_clear:
            return []
        self._healthy_windows = 0
        reason = "the printer has long looked healthy"
        return self._alerts.clear_recovered("motion", reason, self._stream.time_of(stop))

    def _report_faults(self, score: WindowScore, stop: int) -> list[Alert]:
        """Report each likely fault, unless its part has an alert that this would not change."""
        severity: dict[str, float] = {}
        if score.severity is not None:
            severity = dict(zip(COMPONENTS, score.severity.tolist(), strict=True))
        kinds = {component(alert.state): alert.kind for alert in self._alerts.printer_alerts}
        reported = [
            state
            for state in self._scorer.faults
            if (kind := kinds.get(component(state)))
            and not (kind == "wear" and severity.get(state, 0) >= WEAR_BECOMES_FAULT_SEVERITY)
        ]
        alerts = []
        for candidate in self.evidence.fault_candidates(reported):
            if candidate.state not in reported:
                finding = findings.from_motion(
                    candidate,
                    severity.get(candidate.state, 1.0),
                    (stop - self._evidence_start) / self._stream.rate_hz,
                    self._stream.timeline.ranges(self._evidence_start, stop),
                    refuted=self._saved.refuted,
                    ends_told_apart=self._model.card.ends_told_apart,
                )
                alerts += self._alerts.report(
                    finding, self._model.version, self._stream.time_of(stop)
                )
        return alerts
