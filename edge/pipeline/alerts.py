"""The life of an alert: one id from raised to cleared, with acknowledge and mute."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from edge.pipeline.status import NO_BASELINE, NO_MODEL
from firmware_protocol.baseline import Mounting
from firmware_protocol.errors import RigwatchError
from firmware_protocol.messages import Alert, Checkup, Range
from firmware_protocol.parts import UNKNOWN, component

SNAPSHOT_VERSION = 2
TEST_ALERT_S = 10.0
MACHINE_KINDS = ("fault", "wear", "unknown")
_MAX_RANGES = 64

# At most one alert of each of these is raised at a time, besides one for each part.
LINK, BLIND, _TEST = "sensor", "blind", "test"
_UNNAMED = f"part {UNKNOWN}"

Source = Literal["motion", "checkup"]


@dataclass(frozen=True)
class Finding:
    """Enough evidence that something is wrong with the printer."""

    state: str
    """A fault's name, or `unknown`."""
    kind: Literal["fault", "wear", "unknown"]
    inspect: str
    evidence: str
    ranges: tuple[Range, ...]
    source: Source
    shows_in_checkups: bool = True
    """False for a fault that a cold check-up can miss, such as a bad fan."""


class SavedAlerts(msgspec.Struct, kw_only=True):
    """All that must survive a restart."""

    version: int = SNAPSHOT_VERSION
    raised: dict[str, Alert] = {}
    from_checkup: set[str] = set()
    """The alerts that a check-up has confirmed. A gentle print cannot clear those."""
    prints_only: set[str] = set()
    """The alerts that a check-up cannot clear."""
    refuted: bool = False
    """Whether the latest check-up found nothing, after other motion had raised an alert."""
    muted_until: float = 0.0
    muted_s: float = 0.0
    issued: int = 0
    health: float | None = None
    checkup: Checkup | None = None
    mounting: Mounting | None = None
    rest_g: float = 0.0
    """These two are from the latest check-up that was measured."""


class _Format1(msgspec.Struct):
    source: str = "strain"


def stable_id(*parts: object) -> str:
    """Replaying a recording gives the same ids, so nothing is ever stored twice."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def restore(snapshot: bytes) -> SavedAlerts:
    fix = "delete it to start with no alerts raised"
    try:
        ledger = msgspec.json.decode(snapshot, type=SavedAlerts)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RigwatchError(f"the saved alert state is damaged ({error}); {fix}") from None
    if ledger.version > SNAPSHOT_VERSION:
        raise RigwatchError(f"the saved alert state is from a newer rigwatch; upgrade, or {fix}")
    if ledger.version == 1 and (alert := ledger.raised.pop("machine", None)):
        ledger.raised[slot := _slot(alert.state)] = alert
        if msgspec.json.decode(snapshot, type=_Format1).source == "checkup":
            ledger.from_checkup.add(slot)
    ledger.version = SNAPSHOT_VERSION
    return ledger


def _slot(state: str) -> str:
    return f"part {component(state)}"


class AlertBook:
    """Each method returns the alerts that it changed."""

    def __init__(self, ledger: SavedAlerts) -> None:
        self._ledger = ledger
        self._raised = ledger.raised

    @property
    def raised(self) -> tuple[Alert, ...]:
        return tuple(self._raised.values())

    @property
    def machine(self) -> list[Alert]:
        """Those about the printer, the most urgent first."""
        alerts = [alert for alert in self._raised.values() if alert.kind in MACHINE_KINDS]
        return sorted(alerts, key=lambda alert: (alert.kind == "wear", -alert.raised_at))

    def is_raised(self, slot: str) -> bool:
        return slot in self._raised

    def state_of(self, slot: str) -> str | None:
        return self._raised[slot].state if slot in self._raised else None

    def report(self, finding: Finding, model: str, now: float) -> list[Alert]:
        """Raise an alert for this part, unless it has one or is the name of an unnamed one."""
        ledger, slot = self._ledger, _slot(finding.state)
        fields = {
            "kind": finding.kind,
            "state": finding.state,
            "inspect": finding.inspect,
            "evidence": finding.evidence,
            "model": model,
        }
        if slot not in self._raised and _UNNAMED in self._raised.keys() - ledger.prints_only:
            self._raised[slot] = self._raised.pop(_UNNAMED)
            ledger.from_checkup.discard(_UNNAMED)
        alert, confirmed = self._raised.get(slot), slot in ledger.from_checkup
        if finding.source == "checkup":
            ledger.from_checkup.add(slot)
        if finding.shows_in_checkups:
            ledger.prints_only.discard(slot)
        elif alert is None:
            ledger.prints_only.add(slot)
        if alert is None:
            last = finding.ranges[-1]
            name = stable_id(last.recording, last.stop, model, finding.state)
            return self._raise(slot, name, now, ranges=finding.ranges[-_MAX_RANGES:], **fields)
        ranges = _joined(alert.ranges, finding.ranges)
        renamed = _slot(alert.state) != slot
        if renamed or (alert.kind == "wear" and finding.kind != "wear"):
            # An owner who acknowledged one finding has not acknowledged a worse one.
            return self._change(slot, now, ranges=ranges, acknowledged=False, **fields)
        # A check-up is worth citing, so that labelling the alert labels it too; but only the
        # first, since each change may reach the owner's phone.
        if finding.source == "checkup" and not (confirmed and alert.kind == finding.kind):
            return self._change(slot, now, ranges=ranges, **fields)
        return []

    def recover(
        self, source: Source, reason: str, now: float, only: Collection[str] | None = None
    ) -> list[Alert]:
        """Clear the alerts, or `only` those of some faults, that such evidence can clear."""
        ledger = self._ledger
        kept = ledger.prints_only if source == "checkup" else ledger.from_checkup
        slots = [_slot(alert.state) for alert in self.machine]
        if only is not None:
            slots = [slot for slot in slots if slot in map(_slot, only)]
        slots = [slot for slot in slots if slot not in kept]
        if source == "checkup":
            ledger.refuted = any(slot not in ledger.from_checkup for slot in slots)
        return [alert for slot in slots for alert in self._end(slot, now, reason)]

    def sensor_problem(
        self, slot: str, problem: str | None, detail: str, now: float
    ) -> list[Alert]:
        """`slot` is `LINK` for what the port reports, and `BLIND` for what the samples show."""
        alert = self._raised.get(slot)
        if problem is None:
            over = "the sensor works again" if slot == LINK else "the printer is watched again"
            return self._end(slot, now, over)
        fields = {"state": problem, "evidence": detail[:900]}
        if alert is None:
            inspect = "the sensor, its cable and its settings: the printer is not being watched"
            if problem in (NO_MODEL, NO_BASELINE):
                inspect = "rigwatch's set-up: the printer is not being watched"
            return self._raise(
                slot, self._new_id(now), now, kind="sensor", inspect=inspect, **fields
            )
        return [] if alert.state == problem else self._change(slot, now, **fields)

    def test(self, now: float) -> list[Alert]:
        return self._end(_TEST, now, "the test is over") + self._raise(
            _TEST,
            self._new_id(now),
            now,
            kind="test",
            state="test",
            inspect="nothing: this is a test",
            evidence="a test alert was asked for",
        )

    def acknowledge(self, alert_id: str | None, now: float) -> list[Alert]:
        slots = [slot for slot in self._slots(alert_id) if not self._raised[slot].acknowledged]
        return [alert for slot in slots for alert in self._change(slot, now, acknowledged=True)]

    def clear(self, alert_id: str | None, now: float) -> list[Alert]:
        slots = self._slots(alert_id)
        return [alert for slot in slots for alert in self._end(slot, now, "the owner cleared it")]

    def mute(self, seconds: float, now: float) -> list[Alert]:
        self._ledger.muted_until, self._ledger.muted_s = now + seconds, seconds
        return self.tick(now)

    def muted_for_s(self, now: float) -> float:
        return min(max(0.0, self._ledger.muted_until - now), self._ledger.muted_s)

    def tick(self, now: float) -> list[Alert]:
        # A Pi has no clock of its own; one that is set back must not prolong a mute.
        remaining = self._ledger.muted_s = self.muted_for_s(now)
        self._ledger.muted_until = now + remaining
        changed = []
        if (test := self._raised.get(_TEST)) and abs(now - test.raised_at) >= TEST_ALERT_S:
            changed += self._end(_TEST, now, "the test is over")
        for slot, alert in list(self._raised.items()):
            if alert.muted != self._is_muted(slot, now):
                changed += self._change(slot, now, muted=not alert.muted)
        return changed

    def _is_muted(self, slot: str, now: float) -> bool:
        """A test alert is asked for in order to be heard."""
        return slot != _TEST and self.muted_for_s(now) > 0

    def _slots(self, alert_id: str | None) -> list[str]:
        slots = [slot for slot, alert in self._raised.items() if alert_id in (None, alert.id)]
        if alert_id is not None and not slots:
            raise RigwatchError(
                f"no raised alert has the id {alert_id}; `rigwatch alert` lists those raised"
            )
        return slots

    def _new_id(self, now: float) -> str:
        self._ledger.issued += 1
        return stable_id(self._ledger.issued, now)

    def _raise(self, slot: str, alert_id: str, now: float, **fields: Any) -> list[Alert]:
        self._raised[slot] = Alert(
            id=alert_id,
            revision=0,
            status="raised",
            muted=self._is_muted(slot, now),
            raised_at=now,
            changed_at=now,
            **fields,
        )
        return [self._raised[slot]]

    def _change(self, slot: str, now: float, **fields: Any) -> list[Alert]:
        alert = self._raised[slot]
        self._raised[slot] = replace(alert, revision=alert.revision + 1, changed_at=now, **fields)
        return [self._raised[slot]]

    def _end(self, slot: str, now: float, reason: str) -> list[Alert]:
        if slot not in self._raised:
            return []
        evidence = f"{self._raised[slot].evidence}. Cleared: {reason}"
        self._change(slot, now, status="cleared", evidence=evidence)
        self._ledger.from_checkup.discard(slot)
        self._ledger.prints_only.discard(slot)
        return [self._raised.pop(slot)]


def _joined(ranges: tuple[Range, ...], more: tuple[Range, ...]) -> tuple[Range, ...]:
    joined = list(ranges)
    for new in more:
        if joined and (last := joined[-1]).recording == new.recording and new.start <= last.stop:
            joined[-1] = Range(new.recording, min(last.start, new.start), max(last.stop, new.stop))
        else:
            joined.append(new)
    return tuple(joined[-_MAX_RANGES:])
