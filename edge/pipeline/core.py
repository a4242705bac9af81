"""The pipeline: the one path from samples to alerts, for the daemon and the workstation alike."""

from collections.abc import Sequence

import msgspec
import numpy as np

from edge.pipeline.alerts import BLIND, LINK, MACHINE_KINDS, AlertBook, SavedAlerts, restore
from edge.pipeline.checkups import Checkups
from edge.pipeline.coverage import Coverage
from edge.pipeline.model import Model
from edge.pipeline.own_baseline import OwnBaseline
from edge.pipeline.policy import SENSITIVITY_RANGE, Sensitivity
from edge.pipeline.status import (
    NO_BASELINE,
    NO_MODEL,
    WAITING,
    WITHOUT_BASELINE,
    WITHOUT_MODEL,
    Status,
)
from edge.pipeline.stream import InertialStream
from edge.pipeline.watch import Event, Watch
from firmware_protocol.baseline import DETECTOR_RATE_HZ, Baseline
from firmware_protocol.channels import Samples
from firmware_protocol.errors import RigwatchError
from firmware_protocol.messages import Alert, Checkup
from firmware_protocol.parts import IDLE

_IDLE_AFTER_S = 3.0
_LONG_GAP_S = 10.0
"""After a gap this long, the running context and a check-up under way are given up."""
_BATCH_VALUES = 2**18


class Pipeline:
    """Gives the same events however its input is split. Not safe to share between threads."""

    def __init__(
        self,
        model: Model | None = None,
        *,
        sensitivity: float = 1.0,
        snapshot: bytes | None = None,
        own_baseline: OwnBaseline | None = None,
    ) -> None:
        low, high = SENSITIVITY_RANGE
        if not low <= sensitivity <= high:
            raise RigwatchError(f"sensitivity must be from {low:g} to {high:g}, not {sensitivity}")
        self._sensitivity = Sensitivity(sensitivity)
        self._ledger = SavedAlerts() if snapshot is None else restore(snapshot)
        self._book = AlertBook(self._ledger)
        own = own_baseline or OwnBaseline()
        self._checkups = Checkups(self._ledger, self._book, self._sensitivity, own)
        self._coverage = Coverage()
        self._watch: Watch | None = None
        self._layout: object = None
        self._expected: object = None
        self._fed_at = 0.0
        self._sensor: Status | None = None
        self.swap(model)

    def swap(self, model: Model | None) -> None:
        """The next window is the new model's. Raised alerts stay; evidence starts afresh."""
        self.model = model
        self._checkups.use(model)
        if self._watch:
            self._watch.use(model)
            if self._coverage.lapse and not self._watch.unable:
                self._coverage.reset()

    def feed(
        self,
        recording: str,
        start: int,
        samples: Samples,
        channels: Sequence[str],
        rate_hz: float | None,
        now: float,
    ) -> list[Event]:
        """`samples` is (samples, channels) in the channels' units; `now` is the last one's time.

        Samples that do not follow on from the last ones come after a gap. If `now` shows that it
        was short, it costs only the window that spans it.
        """
        samples, channels = np.asarray(samples, np.float32), tuple(channels)
        if samples.ndim != 2 or samples.shape[1] != len(channels) or not channels:
            raise ValueError(f"samples of shape {samples.shape} for {len(channels)} channels")
        rate = rate_hz or (self.model and self.model.card.rate_hz) or DETECTOR_RATE_HZ
        gap_s = (
            0.0
            if self._expected == (recording, start)
            else now - len(samples) / rate - self._fed_at
        )
        events: list[Event] = []
        if self._layout != (channels, rate_hz) or gap_s > _LONG_GAP_S:
            events += self.finish()
        if self._watch is None or self._layout is None:
            shared = (self._ledger, self._book, self._checkups, self._coverage, self._sensitivity)
            self._watch = Watch(InertialStream(channels, rate), rate_hz, *shared)
            self._watch.use(self.model)
        self._layout, self._fed_at = (channels, rate_hz), now
        self._expected = (recording, start + len(samples))
        size = max(1, _BATCH_VALUES // len(channels))
        for first in range(0, len(samples), size):
            part = samples[first : first + size]
            at = now - (len(samples) - first - len(part)) / rate
            events += self._watch.feed(recording, start + first, part, at)
        return events

    def finish(self) -> list[Event]:
        """The samples have ended. A check-up under way is scored, or reported as cut off."""
        if self._watch is None or self._layout is None:
            return []
        self._layout = None
        return self._watch.finish()

    @property
    def status(self) -> Status:
        """Steadier than the verdicts: a fault shows here only while its alert is raised."""
        if problem := self._sensor or (self._watch.problem if self._watch else self._unready):
            return problem
        if self.rest_s >= _IDLE_AFTER_S:
            return Status(IDLE)
        for alert in self._book.machine:
            return Status(alert.state, f"inspect {alert.inspect}")
        return self._watch.latest if self._watch else Status(WAITING)

    @property
    def _unready(self) -> Status | None:
        if self.model is None:
            return WITHOUT_MODEL
        lacking = self.model.card.outdated or (self.model.card.detector and not self.baseline)
        return WITHOUT_BASELINE if lacking else None

    @property
    def rest_s(self) -> float:
        """How long the printer has been still."""
        return self._watch.rest_s if self._watch else 0.0

    @property
    def window(self) -> int:
        """Samples in a window, at the rate at which they come."""
        return self._watch.stream.windower.length if self._watch else 1

    @property
    def wanted(self) -> int:
        """Samples until the next window is whole."""
        return self._watch.stream.windower.wanted if self._watch else 1

    @property
    def health(self) -> float | None:
        """The latest check-up's score."""
        return self._ledger.health

    @property
    def checkup(self) -> Checkup | None:
        """The latest, unless the owner has repaired something since."""
        return self._ledger.checkup

    @property
    def baseline(self) -> Baseline:
        """The healthy check-ups in use: the model's or the Pi's own, whichever is newer."""
        return self._checkups.baseline

    @property
    def own_baseline(self) -> OwnBaseline:
        """To be saved after `declare_healthy`, and passed to the next pipeline."""
        return self._checkups.own

    @property
    def alerts(self) -> tuple[Alert, ...]:
        return self._book.raised

    def declare_healthy(self, now: float, insist: bool = False) -> list[Alert]:
        """Make the latest check-up part of the baseline. One that looks loose is refused."""
        self._checkups.declare_healthy(now, insist)
        self.swap(self.model)
        cleared = self._book.recover("checkup", "the owner declared the printer healthy", now)
        self._ledger.refuted = False
        if self._book.state_of(BLIND) == NO_BASELINE:
            cleared += self._book.sensor_problem(BLIND, None, "", now)
        return cleared

    def sensor_problem(self, problem: str | None, detail: str, now: float) -> list[Alert]:
        """None says that the sensor works."""
        self._sensor = Status(problem, detail) if problem else None
        return self._book.sensor_problem(LINK, problem, detail, now)

    def acknowledge(self, alert_id: str | None, now: float) -> list[Alert]:
        return self._book.acknowledge(alert_id, now)

    def clear(self, alert_id: str | None, now: float) -> list[Alert]:
        """The owner fixed it, so nothing that was seen before now counts any more."""
        cleared = self._book.clear(alert_id, now)
        if any(alert.kind in MACHINE_KINDS for alert in cleared):
            self._checkups.forget()
            if self._watch:
                self._watch.repaired()
        if any(alert.kind == "sensor" for alert in cleared):
            self._coverage.reset()
        return cleared

    def mute(self, seconds: float, now: float) -> list[Alert]:
        return self._book.mute(seconds, now)

    def muted_for_s(self, now: float) -> float:
        return self._book.muted_for_s(now)

    def test_alert(self, now: float) -> list[Alert]:
        return self._book.test(now)

    def tick(self, now: float) -> list[Event]:
        """For what the passing of time alone changes. Call it about once a second."""
        silent = self._layout is not None and now - self._fed_at > _LONG_GAP_S
        events: list[Event] = [*self._book.tick(now), *(self.finish() if silent else ())]
        ready = self._watch and not self._watch.problem
        if ready and self._book.state_of(BLIND) in (NO_MODEL, NO_BASELINE):
            events += self._book.sensor_problem(BLIND, None, "", now)
        return events

    def snapshot(self) -> bytes:
        return msgspec.json.encode(self._ledger, order="deterministic")
