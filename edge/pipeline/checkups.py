"""Scores each check-up against the baseline, and keeps the baseline."""

from msgspec.structs import replace

from edge.pipeline import findings
from edge.pipeline.alerts import AlertBook, SavedAlerts, stable_id
from edge.pipeline.detector import Detector
from edge.pipeline.measure import UnmeasurableError, measure
from edge.pipeline.model import Model
from edge.pipeline.own_baseline import OwnBaseline
from edge.pipeline.policy import RETENSIONED_PERCENT, Sensitivity
from edge.pipeline.recogniser import CheckupRun
from edge.pipeline.scoring import CheckupScore, looks_loose, score, tower_readings
from edge.pipeline.status import NO_BASELINE, NO_MODEL, UNSCORED, WITHOUT_BASELINE, WITHOUT_MODEL
from firmware_protocol.baseline import Baseline, Measurement
from firmware_protocol.errors import RigwatchError
from firmware_protocol.messages import Alert, Checkup, Range
from firmware_protocol.parts import NORMAL, component

_NO_SWEEPS = (
    "no resonance was measured, since the sweeps were not made as written: input shaping was on, "
    "or the firmware cannot keep their timing; a belt shows only once it is quite slack"
)
_NO_GYRO = "this sensor has no gyro, so it often misses a loose joint and cannot tell which it is"


class Checkups:
    def __init__(
        self, ledger: SavedAlerts, book: AlertBook, sensitivity: Sensitivity, own: OwnBaseline
    ) -> None:
        self._ledger, self._book, self._sensitivity = ledger, book, sensitivity
        self.own = own
        self._latest: Measurement | None = None
        self.use(None)

    def use(self, model: Model | None) -> None:
        self._model = model
        self._card = card = model.card.detector if model else None
        self.baseline: Baseline = self.own.or_from(card.baseline) if card else ()
        self.detector = Detector(model, self.baseline) if model and card else None

    def take(
        self,
        run: CheckupRun,
        ranges: tuple[Range, ...],
        rate_hz: float,
        has_gyro: bool,
        spoiled: str | None,
        now: float,
    ) -> list[Alert | Checkup]:
        """Nothing, if the run was no check-up after all. `spoiled` is why it cannot be scored."""
        try:
            measurement = measure(run, rate_hz, has_gyro)
            if measurement is None:
                return []
        except UnmeasurableError as error:
            measurement, spoiled = None, spoiled or str(error)
        longest = max(ranges, key=lambda part: part.stop - part.start)
        checkup = Checkup(
            id=stable_id(longest.recording, longest.start),
            range=longest,
            ranges=ranges if len(ranges) > 1 else (),
            verdict=UNSCORED,
            health=None,
            detail=spoiled or "",
            model=self._model.version if self._model else None,
            at=now,
        )
        alerts: list[Alert] = []
        self._latest = None if spoiled else measurement
        if self._latest:
            self._ledger.mounting, self._ledger.rest_g = self._latest.mounting, self._latest.rest_g
            checkup, alerts = self._judge(self._latest, checkup, now)
        self._ledger.checkup, self._ledger.health = checkup, checkup.health
        return [*alerts, checkup]

    def declare_healthy(self, now: float, insist: bool) -> None:
        if self._card is None:
            raise RigwatchError(
                "the model that this rig runs cannot use a baseline; on the workstation, run "
                "`rigwatch label normal --checkups 2`, then train and push"
            )
        if self._latest is None:
            raise RigwatchError("there is no measured check-up to call healthy; run one first")
        found = self._score(self._latest)
        if (loose := looks_loose(found, self._latest, self.baseline)) and not insist:
            parts = " and the ".join(map(component, loose))
            raise RigwatchError(
                f"the {parts} still looks loose, so the baseline is unchanged; tighten it and try "
                "again, or insist if you are sure"
            )
        changes = [abs(t.change_percent or 0) for t in tower_readings(self._latest, self.baseline)]
        afresh = bool(found.suspects) or max(changes, default=0) > RETENSIONED_PERCENT
        self.own = self.own.with_checkup(self._latest, self._card.baseline, now, afresh)
        self.use(self._model)
        if checkup := self._ledger.checkup:
            self._ledger.checkup = replace(
                checkup,
                verdict=NORMAL,
                health=100.0,
                detail="declared healthy, and now part of the baseline",
                loose=(),
                towers=tower_readings(self._latest, self.baseline),
                rods=(),
            )
            self._ledger.health = 100.0

    def forget(self) -> None:
        """The printer has been worked on, so the latest check-up no longer describes it."""
        self._latest = self._ledger.checkup = self._ledger.health = None

    def _score(self, measurement: Measurement) -> CheckupScore:
        assert self._model and self._card and self.detector
        threshold = self._card.checkup_threshold - self._sensitivity.log_odds
        return score(self.detector, self._model.card.states, threshold, measurement)

    def _judge(
        self, measurement: Measurement, checkup: Checkup, now: float
    ) -> tuple[Checkup, list[Alert]]:
        towers = tower_readings(measurement, self.baseline)
        if self._model is None:
            return replace(
                checkup, verdict=NO_MODEL, detail=WITHOUT_MODEL.detail, towers=towers
            ), []
        found = self._score(measurement) if self.detector else None
        if found is None or not self.baseline:
            loose = looks_loose(found, measurement, self.baseline) if found else ()
            detail = WITHOUT_BASELINE.detail
            return replace(
                checkup, verdict=NO_BASELINE, detail=detail, loose=loose, towers=towers
            ), []
        unseen = [_NO_SWEEPS] * (not towers) + [_NO_GYRO] * (not measurement.has_gyro)
        checkup = replace(
            checkup,
            verdict=found.verdict,
            health=found.health,
            detail="; ".join(unseen),
            loose=found.named,
            towers=towers,
            rods=found.rods if measurement.has_gyro else (),
        )
        reported = [
            alert
            for suspect in found.suspects
            for alert in self._book.report(
                findings.from_checkup(suspect, found, towers, checkup.parts),
                self._model.version,
                now,
            )
        ]
        reason = f"a check-up that scored {found.health:.0f} did not show it"
        cleared = self._book.recover("checkup", reason, now, found.cleared)
        return checkup, cleared + reported
