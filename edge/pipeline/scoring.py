"""From a check-up's measurement to its verdict, its health score and its readings."""

import math
from dataclasses import dataclass

import numpy as np

from edge.pipeline import policy
from edge.pipeline.detector import Detector
from edge.pipeline.evidence import Suspect, suspects
from firmware_protocol.baseline import Baseline, Measurement, mean_sweeps
from firmware_protocol.messages import RodReading, TowerReading
from firmware_protocol.parts import COMPONENTS, JOINT_CLEARANCE_MM, NORMAL, TOWERS, UNKNOWN
from firmware_protocol.wording import FAULT_SCORE, HEALTHY_SCORE

_UNSURE_LOG_ODDS = 3.0
"""The score starts to fall from 100 this far under the threshold."""


@dataclass(frozen=True)
class CheckupScore:
    health: float
    suspects: list[Suspect]
    """The loosest last."""
    severity: dict[str, float]
    cleared: frozenset[str] | None
    """The faults that this check-up shows to be absent. None is all of them."""
    rods: tuple[RodReading, ...]

    @property
    def verdict(self) -> str:
        return self.suspects[-1].state if self.suspects else NORMAL

    @property
    def named(self) -> tuple[str, ...]:
        return tuple(each.state for each in self.suspects[::-1] if each.state != UNKNOWN)


def score(
    detector: Detector, states: tuple[str, ...], threshold: float, measurement: Measurement
) -> CheckupScore:
    answers = detector.checkup(measurement)
    threshold -= 0 if detector.baseline else policy.UNCOMPARED_LOG_ODDS
    excess = float(answers.log_odds()[0]) - threshold
    shares = dict(zip((*states[1:], UNKNOWN), answers.by_fault()[0].tolist(), strict=True))
    if not measurement.has_gyro:  # Acceleration alone too often points to the wrong rod.
        joints = COMPONENTS[len(TOWERS) :]
        shares |= dict.fromkeys(joints, min(1, sum(shares[each] for each in joints)) / len(joints))
    severity = dict(zip(COMPONENTS, answers.severity[0].tolist(), strict=True))
    # With no one part to go by, the likely parts' severities are averaged.
    mean = sum(share * severity.get(state, 1.0) for state, share in shares.items())
    severity = dict.fromkeys(shares, 1.0) | severity | {UNKNOWN: mean / sum(shares.values())}
    likely = answers.loose[0] / (1 + math.exp(min(-excess, 50)))
    play_um = 1000 * JOINT_CLEARANCE_MM * likely * answers.severity[0]
    rods = tuple(
        RodReading(state=state, play_um=round(play))
        for state, play in list(zip(COMPONENTS, play_um.tolist(), strict=True))[len(TOWERS) :]
    )
    if excess < 0:
        health = 100 - (100 - HEALTHY_SCORE) * max(0.0, 1 + excess / _UNSURE_LOG_ODDS)
        cleared = None if excess < -policy.CLEARING_LOG_ODDS else frozenset[str]()
        return CheckupScore(round(health, 1), [], severity, cleared, rods)
    found = sorted(suspects(shares), key=lambda suspect: severity[suspect.state])
    absent = {state for state, share in shares.items() if share < policy.CLEARING_SHARE}
    if found[-1].state == UNKNOWN:
        absent = set()
    return CheckupScore(
        _health(severity[found[-1].state]), found, severity, frozenset(absent), rods
    )


def _health(severity: float) -> float:
    """Just under the healthy range at no severity, 50 where wear ends, and halving from there."""
    worn = severity / policy.WEAR_BELOW_SEVERITY
    if worn < 1:
        highest = HEALTHY_SCORE - 1
        return round(highest - (highest - FAULT_SCORE) * worn, 1)
    return min(round(FAULT_SCORE * 0.5 ** (worn - 1), 1), FAULT_SCORE - 0.1)


def looks_loose(
    found: CheckupScore, measurement: Measurement, baseline: Baseline
) -> tuple[str, ...]:
    """With no baseline, the towers are each other's, since a delta's three are built alike.

    A loose joint lowers a resonance too, so a tower counts only if the network names no part.
    """
    if found.named or baseline or measurement.sweeps is None:
        return found.named
    hertz = measurement.sweeps.resonance_hz
    return tuple(
        belt
        for belt, own in zip(COMPONENTS, hertz, strict=False)
        if own < policy.SOFT_TOWER_SHARE * max(hertz)
    )


def tower_readings(measurement: Measurement, baseline: Baseline) -> tuple[TowerReading, ...]:
    if (sweeps := measurement.sweeps) is None:
        return ()
    changes: list[float | None] = [None] * len(TOWERS)
    if healthy := mean_sweeps(baseline):
        changes = [
            round(each, 1) for each in (100 * np.expm1(sweeps.logs - healthy[1])[:, 0]).tolist()
        ]
    return tuple(
        TowerReading(
            tower=tower,
            resonance_hz=round(hertz, 2),
            uncertainty_hz=round(hertz * uncertainty, 2),
            change_percent=change,
        )
        for tower, hertz, uncertainty, change in zip(
            TOWERS, sweeps.resonance_hz, sweeps.uncertainty, changes, strict=True
        )
    )
