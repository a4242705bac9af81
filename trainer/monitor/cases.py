"""What a detector judges in a rig's stretches: whole check-ups, and runs of any other motion."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from edge.pipeline.detector import Detector, DetectorOutput
from edge.pipeline.evidence import FaultCandidate, fault_candidates
from edge.pipeline.motion import STILL_FACTOR, excitation_level
from edge.pipeline.windows import (
    detector_length,
    for_detector,
    inertial,
    inertial_columns,
    whole_windows,
)
from firmware_protocol.arrays import Float32Array
from firmware_protocol.baseline import Measurement
from firmware_protocol.messages import Range
from firmware_protocol.model_file import DetectorCard, ModelCard
from firmware_protocol.parts import UNKNOWN
from trainer.detector.thresholds import alert_level
from trainer.monitor.stretches import Stretch

Kind = Literal["checkup", "motion"]
KINDS: tuple[Kind, ...] = ("checkup", "motion")

_SHORT_S = 30.0
"""A stretch shorter than this is taken to go on from the one before, across a short gap."""
_ROUND_A_CHECKUP = 0.25


@dataclass(frozen=True, eq=False)
class Case:
    measurement: Measurement
    """A check-up's own. For motion, that of the check-up which shows how the sensor sat."""
    ranges: tuple[Range, ...]
    label: str | None
    first: Stretch
    """The first stretch that it lies in, or the first with its label."""
    windows: Float32Array | None = None
    """Motion's moving windows, as the detector takes them."""

    @property
    def kind(self) -> Kind:
        return "checkup" if self.windows is None else "motion"

    def answers(self, detector: Detector) -> DetectorOutput:
        if self.windows is None:
            return detector.run_checkup(self.measurement)
        detector.start_context(self.measurement.mounting, self.measurement.has_gyro)
        return detector.run_windows(self.windows)

    def level(self, log_odds: np.ndarray) -> float:
        """The lowest threshold at which it raises no alert."""
        return float(log_odds[0]) if self.windows is None else alert_level(log_odds)

    def fault_candidates(
        self, answers: DetectorOutput, card: ModelCard, margin: float = 0.0
    ) -> list[FaultCandidate]:
        """What it raises alerts for, the likeliest last, if the threshold were this much higher."""
        assert card.detector is not None
        log_odds, threshold = answers.log_odds(), threshold_of(card.detector, self.kind) + margin
        if self.level(log_odds) <= threshold or log_odds.max() <= threshold:
            return []
        shares = answers.fault_probabilities()[log_odds > threshold].mean(axis=0).tolist()
        return fault_candidates(dict(zip((*card.states[1:], UNKNOWN), shares, strict=True)))


def threshold_of(card: DetectorCard, kind: Kind) -> float:
    return card.checkup_threshold if kind == "checkup" else card.print_threshold


def motion_cases(
    stretches: Sequence[Stretch],
    checkups: Sequence[Case],
    channels: Sequence[str],
    rate_hz: float,
    otherwise: Measurement,
) -> list[Case]:
    """All that moves and is no check-up. The stretches and the check-ups must be in order.

    `otherwise` orients the sensor where no check-up lies on the same side of every repair.
    """
    places, length = inertial_columns(channels), detector_length(rate_hz)
    taken = defaultdict(list)
    for part in (part for checkup in checkups for part in checkup.ranges):
        taken[part.recording].append(part)
    cases: list[Case] = []
    for stretch in stretches:
        if len(stretch.samples) < length:
            continue
        before, after = neighbours(stretch, checkups)
        measurement = near.measurement if (near := before or after) else otherwise
        windows = for_detector(inertial(whole_windows(stretch.samples, length), places))
        level = excitation_level(windows[:, :3].transpose(0, 2, 1))
        starts, free = stretch.start + length * np.arange(len(windows)), np.ones(len(windows), bool)
        for part in taken[stretch.recording]:
            free &= (starts + length <= part.start) | (starts >= part.stop)
        kept = free & (level >= STILL_FACTOR * measurement.rest_g)
        # The homing round a check-up is too little to tell a state by.
        if kept.sum() <= _ROUND_A_CHECKUP * (~free).sum():
            continue
        edges = np.diff(free, prepend=0, append=0)
        first, stop = (stretch.start + length * np.flatnonzero(edges == step) for step in (1, -1))
        ranges = tuple(
            Range(stretch.recording, a, b)
            for a, b in zip(first.tolist(), stop.tolist(), strict=True)
        )
        case = Case(measurement, ranges, stretch.label, stretch, windows[kept])
        if cases and len(stretch.samples) < _SHORT_S * rate_hz and _alike(cases[-1], case):
            last = cases.pop()
            assert last.windows is not None
            joined = np.concatenate([last.windows, windows[kept]])
            case = replace(last, ranges=last.ranges + ranges, windows=joined)
        cases.append(case)
    return cases


def neighbours(stretch: Stretch, checkups: Sequence[Case]) -> tuple[Case | None, Case | None]:
    """The check-ups before and after a stretch begins, with no repair between."""
    own = [each for each in checkups if each.first.repairs_since == stretch.repairs_since]
    passed = sum(each.first.place <= stretch.place for each in own)
    return own[passed - 1] if passed else None, own[passed] if passed < len(own) else None


def _alike(a: Case, b: Case) -> bool:
    same = (a.label, a.first.confirmed) == (b.label, b.first.confirmed)
    return same and a.measurement is b.measurement


def held_out(cases: Sequence[Case]) -> tuple[list[Case], list[str]]:
    """Each state's newest recording, if it has another; and the states that had to spare their
    newest case instead. A state's only case stays."""
    groups = defaultdict(list)
    for case in cases:
        if case.label:
            groups[case.label, case.kind].append(case)
    held, by_time = [], set()
    for (label, _), own in groups.items():
        newest = [case for case in own if case.first.recording == own[-1].first.recording]
        if len(newest) < len(own):
            held += newest
        elif len(own) > 1:
            held.append(own[-1])
            by_time.add(label)
    return held, sorted(by_time)
