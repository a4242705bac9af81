"""What each kind of model makes of a batch of windows, in one form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from edge.pipeline import policy
from edge.pipeline.channel_check import LARGEST
from edge.pipeline.detector import Detector
from edge.pipeline.model import Model
from edge.pipeline.motion import STILL_FACTOR, excitation_level
from edge.pipeline.status import NOT_NUMBERS, WITHOUT_BASELINE, Status
from edge.pipeline.windows import columns, detector_length, for_detector, inertial_columns
from firmware_protocol.arrays import Float32Array
from firmware_protocol.baseline import DETECTOR_RATE_HZ, DETECTOR_WINDOW, Mounting
from firmware_protocol.channels import ACCELERATION, INERTIAL, Samples
from firmware_protocol.model_file import IDLE_BELOW_G
from firmware_protocol.parts import IDLE, NORMAL, UNKNOWN, component

Mask = NDArray[np.bool_]


@dataclass(slots=True)
class Opinion:
    """Of one window."""

    label: str
    confidence: float | None
    verdict: str
    step: float | None = None
    """From -1 to 1: the evidence for any fault. None if the window is not judged."""
    by_fault: NDArray[np.floating] | None = None
    """Over the judge's faults. It may be None where the step is not above zero."""
    severity: NDArray[np.floating] | None = None
    can_clear: bool = True
    """False if the gyro read zero throughout, since it may be dead and hiding a loose joint."""


class Judge(Protocol):
    window: int
    """Samples, at the stream's rate."""
    faults: tuple[str, ...]
    needed: float
    """The evidence that raises an alert."""
    calm_windows: float
    """The healthy windows that clear it."""
    why_unjudged: Status | None
    """Why a moving window may go unjudged."""

    def moving(self, windows: Samples) -> Mask: ...

    def opinions(self, windows: Samples, moving: Mask) -> Sequence[Opinion]:
        """For (windows, samples, channels). Empty if it has none to give."""

    def restart(self) -> None:
        """Forget the windows so far."""


class MotionOnly:
    """With no model that fits the samples, only rest can be told from motion."""

    faults: tuple[str, ...] = (UNKNOWN,)
    needed = calm_windows = np.inf
    why_unjudged: Status | None = None

    def __init__(self, channels: Sequence[str], rate_hz: float, idle_below_g: float) -> None:
        self.window = DETECTOR_WINDOW
        self._acceleration = columns(ACCELERATION, channels)
        # Noise grows with the bandwidth.
        self._idle_below_g = idle_below_g * max(1.0, rate_hz / DETECTOR_RATE_HZ) ** 0.5

    def moving(self, windows: Samples) -> Mask:
        """Data with no accelerometer is never idle, and nor is a broken sample."""
        if self._acceleration is None or not self._idle_below_g:
            return np.ones(len(windows), np.bool_)
        level = excitation_level(windows.take(self._acceleration, axis=2))
        return np.asarray(~(level < self._idle_below_g))

    def opinions(self, windows: Samples, moving: Mask) -> Sequence[Opinion]:
        return ()

    def restart(self) -> None:
        pass


class ClassifierJudge(MotionOnly):
    def __init__(self, model: Model, channels: Sequence[str], rate_hz: float) -> None:
        self._model, self._card = model, model.card
        card = model.card
        super().__init__(channels, rate_hz, card.thresholds.idle_below_g)
        self.window = card.window
        self._columns = columns(card.channels, channels)
        self.faults, self._to_faults = fault_matrix(card.states, card.names, card.ends_told_apart)
        self.needed = card.thresholds.alarm_votes
        self.calm_windows = policy.CALM_VOTES * self.needed
        self.why_unjudged = WITHOUT_BASELINE if card.needs_checkups else None
        self.restart()

    def restart(self) -> None:
        self._expected: Float32Array | float = 1.0

    def opinions(self, windows: Samples, moving: Mask) -> Sequence[Opinion]:
        card = self._card
        probabilities, familiarity = self._model.run(windows.transpose(0, 2, 1)[:, self._columns])
        sound = np.isfinite(probabilities.sum(1))
        probabilities[~sound] = 0
        familiar = sound & (familiarity >= card.thresholds.unknown_below) & (not card.outdated)
        by_fault = probabilities @ self._to_faults
        faulty = by_fault.sum(1)
        by_fault /= faulty[:, None] + 1e-30
        opinions = []
        for row, own in enumerate(probabilities):
            in_context = self._filter(own) if moving[row] else own
            label = card.states[int(in_context.argmax())]
            confidence = round(float(in_context.max()), 3) if sound[row] else None
            if not moving[row]:
                opinions.append(Opinion(label, confidence, IDLE))
            elif familiar[row]:
                step = float(faulty[row]) - policy.VOTE_THRESHOLD
                opinions.append(Opinion(label, confidence, label, step, by_fault[row]))
            elif card.needs_checkups:
                opinions.append(Opinion(label, confidence, UNKNOWN))
            else:
                step = policy.UNFAMILIAR_WEIGHT * (1 - policy.VOTE_THRESHOLD)
                unknown = np.eye(len(self.faults))[-1]
                opinions.append(Opinion(label, confidence, UNKNOWN, step, unknown))
        return opinions

    def _filter(self, probabilities: Float32Array) -> Float32Array:
        """One step of a hidden Markov model's forward pass: a machine's state changes rarely."""
        persistence = self._card.persistence
        if not persistence:
            return probabilities
        posterior = probabilities * self._expected
        posterior /= posterior.sum() + 1e-30
        self._expected = posterior * np.float32(persistence)
        self._expected += (1 - persistence) / len(posterior)
        return posterior


def fault_matrix(
    states: Sequence[str], names: Sequence[str] | None, ends_told_apart: Sequence[str]
) -> tuple[tuple[str, ...], Float32Array]:
    """What alerts may name, and the matrix that adds the states' probabilities up to those.

    A rod's two ends count as one unless they were told apart. `normal` adds to none.
    """
    by_part: dict[str, str] = {}
    targets = {}
    for state in states:
        if state != NORMAL and (names is None or state in names):
            part = state if state in ends_told_apart else component(state)
            targets[state] = by_part.setdefault(part, state)
    faults = (*by_part.values(), UNKNOWN)
    matrix = np.zeros((len(states), len(faults)), np.float32)
    for row, state in enumerate(states):
        matrix[row, faults.index(targets.get(state, UNKNOWN))] = state != NORMAL
    return faults, matrix


class DetectorJudge:
    needed = policy.EVIDENCE_TO_ALERT
    calm_windows = policy.CALM_PRINTING_S * DETECTOR_RATE_HZ / DETECTOR_WINDOW
    why_unjudged: Status | None = NOT_NUMBERS

    def __init__(
        self,
        detector: Detector,
        states: tuple[str, ...],
        threshold: float,
        channels: Sequence[str],
        rate_hz: float,
        mounting: Mounting,
        rest_g: float,
    ) -> None:
        self._detector, self._states, self._threshold = detector, states, threshold
        self._columns = inertial_columns(channels)
        self._mounting = mounting
        self._idle_below_g = STILL_FACTOR * rest_g or IDLE_BELOW_G
        self.window = detector_length(rate_hz)
        self.faults = (*states[1:], UNKNOWN)
        self.restart()

    def restart(self) -> None:
        self._detector.follow(self._mounting, has_gyro=len(self._columns) == len(INERTIAL))
        self._label = NORMAL

    def moving(self, windows: Samples) -> Mask:
        acceleration = for_detector(windows.take(self._columns[:3], axis=2)).transpose(0, 2, 1)
        return ~(excitation_level(acceleration) < self._idle_below_g)

    def opinions(self, windows: Samples, moving: Mask) -> Sequence[Opinion]:
        sound = np.abs(windows.take(self._columns, axis=2)).max((1, 2)) < LARGEST
        wanted = moving & sound
        judged = iter(self._judge(windows[wanted]) if wanted.any() else ())
        opinions = []
        for is_wanted, is_sound in zip(wanted.tolist(), sound.tolist(), strict=True):
            unjudged = IDLE if is_sound else UNKNOWN
            opinions.append(next(judged) if is_wanted else Opinion(self._label, None, unjudged))
            self._label = opinions[-1].label
        return opinions

    def _judge(self, windows: Samples) -> list[Opinion]:
        windows = for_detector(inertial(windows, self._columns))
        answers, turning = (
            self._detector.windows(windows),
            np.abs(windows[:, 3:]).sum((1, 2)).tolist(),
        )
        log_odds = answers.log_odds().tolist()
        by_fault = answers.by_fault() if max(log_odds) > self._threshold else None
        opinions = []
        rows = zip(answers.probabilities.tolist(), answers.novelty.tolist(), log_odds, strict=True)
        for row, (probabilities, novelty, odds) in enumerate(rows):
            confidence = max(probabilities)
            label = self._states[probabilities.index(confidence)]
            step = max(-1.0, min(1.0, (odds - self._threshold) / policy.FULL_STEP_LOG_ODDS))
            verdict = UNKNOWN if novelty > 0 else label
            own = None if by_fault is None else by_fault[row]
            opinions.append(
                Opinion(
                    label,
                    round(confidence, 3),
                    verdict,
                    step,
                    own,
                    answers.severity[row],
                    turning[row] > 0,
                )
            )
        return opinions


def inertial(samples: Samples, places: list[int]) -> Samples:
    """The six inertial channels on the last axis, with zeros for a gyro that is not there."""
    taken = samples.take(places, axis=-1)
    if not np.abs(taken).max(initial=0) < LARGEST:
        taken = np.nan_to_num(taken).clip(-LARGEST, LARGEST)
    if len(places) == len(INERTIAL):
        return taken
    return np.concatenate([taken, np.zeros_like(taken)], axis=-1)
