"""Puts a suspect into words that tell the owner what to do."""

from collections.abc import Collection
from typing import Literal

from edge.pipeline.alerts import Finding
from edge.pipeline.evidence import Suspect
from edge.pipeline.policy import WEAR_BELOW_SEVERITY
from edge.pipeline.scoring import CheckupScore
from firmware_protocol.messages import Range, TowerReading
from firmware_protocol.parts import PARTS, UNKNOWN, component, describe


def from_motion(
    suspect: Suspect,
    severity: float,
    seconds: float,
    ranges: tuple[Range, ...],
    *,
    refuted: bool,
    ends_told_apart: Collection[str],
) -> Finding:
    """`refuted` says that a check-up has already failed to confirm such a finding."""
    inspect = _where(suspect, ends_told_apart)
    is_part = suspect.state in PARTS or suspect.group is not None
    if is_part and refuted:
        inspect += (
            ". The last check-up found nothing, so feel for play by hand, and if all is tight, "
            "mark this as a false alarm"
        )
    elif suspect.group:
        inspect += "; run the check-up to narrow it down"
    evidence = f"{seconds:.0f} s of motion {_resemblance(suspect)}"
    kind = _kind(suspect, severity)
    return Finding(
        suspect.state, kind, inspect, evidence, ranges, "motion", is_part and not refuted
    )


def from_checkup(
    suspect: Suspect,
    score: CheckupScore,
    towers: tuple[TowerReading, ...],
    ranges: tuple[Range, ...],
) -> Finding:
    evidence = f"a check-up scored {score.health:.0f} and {_resemblance(suspect)}"
    part = PARTS.get(suspect.state)
    if part and part.rod is not None:
        evidence += f"; the rod has gained about {score.rods[part.rod].play_um:.0f} µm of play"
    for reading in towers:
        if part and part.rod is None and reading.tower == part.tower and reading.change_percent:
            evidence += (
                f"; the tower's resonance is {reading.resonance_hz:.1f} Hz, "
                f"{reading.change_percent:+.1f}% from the baseline"
            )
    kind = _kind(suspect, score.severity[suspect.state])
    return Finding(suspect.state, kind, _where(suspect, ()), evidence, ranges, "checkup")


def _kind(suspect: Suspect, severity: float) -> Literal["fault", "wear", "unknown"]:
    if severity < WEAR_BELOW_SEVERITY:
        return "wear"
    return "unknown" if suspect.state == UNKNOWN else "fault"


def _resemblance(suspect: Suspect) -> str:
    if suspect.state == UNKNOWN and not suspect.group:
        return "looked neither healthy nor like any known fault"
    what = f"a fault in {suspect.group}" if suspect.group else suspect.state
    return f"looked like {what}, with a probability of {min(suspect.probability, 0.99):.0%}"


def _where(suspect: Suspect, ends_told_apart: Collection[str]) -> str:
    part = PARTS.get(suspect.state)
    if part and part.end and suspect.state not in ends_told_apart:
        return f"both joints of the {component(suspect.state)}, as seen from the bed's middle"
    return suspect.group or describe(suspect.state)
