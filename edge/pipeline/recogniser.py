"""Finds check-ups in a stream of samples, with no model: stroke patterns at the right spacing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from edge.pipeline.strokes import Match, StrokeFilter
from firmware_protocol.channels import Samples
from firmware_protocol.checkup import PATTERN_S, PERIOD_S, SETTLE_S, SWEPT_TOWERS

CLEAR_CORRELATION = 0.8
"""A print does not resemble the pattern this well by chance."""
SPACING_TOLERANCE = 0.1
"""A share of the period: enough for a wrong clock together with a stall of half a second."""
_OTHER_PERIODS = (0.6, 1.7)
"""Firmware that cannot keep the sweeps' timing spaces the patterns otherwise, but evenly."""
_MAX_MISSED = 1
"""Patterns in a row that may be lost, to a knock for instance."""
_SAME_AXES = 0.7
"""The least cosine between two patterns' estimates of the axes."""
_ALIKE_CORRELATION = 0.2
"""Patterns of one check-up match about equally well, which tells them from a print's."""
_LEAD_S = PATTERN_S / 2 + SETTLE_S
_CHUNK_S = 120


@dataclass(frozen=True)
class CheckupRun:
    """The samples of one check-up, whole or not. Sample numbers count from the stream's start."""

    start: int
    samples: Samples
    """(samples, 6), in the sensor's axes."""
    lost: NDArray[np.bool_]
    """The samples that stand in for ones lost in a gap."""
    patterns: dict[int, Match]
    """By their place in the check-up, counted from the first that was found."""

    @property
    def first_pattern(self) -> float:
        return self.patterns[0].centre


@dataclass(frozen=True)
class Change:
    """A check-up began or ended."""

    at: int
    """The sample number at which that became known."""
    active: bool
    run: CheckupRun | None = None
    """None as it begins, and if a single pattern was all that it came to."""


class Recogniser:
    """Decides once a second, so its answers do not depend on how the samples are split."""

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self._filter = StrokeFilter(rate_hz)
        self._second = round(rate_hz / self._filter.step) * self._filter.step
        self._longest_step = (_MAX_MISSED + 1 + SPACING_TOLERANCE) * PERIOD_S * rate_hz
        self._lookback = self._filter.reach + round(self._longest_step + (_LEAD_S + 4) * rate_hz)
        self._blocks: list[Samples] = []
        self._first = 0
        self.count = 0
        """The samples taken so far, with those that stand in for gaps."""
        self._searched = self._decided = 0
        self._lost: list[int] = []
        self._waiting: list[Match] = []
        self._held: list[Match] = []
        self._taken_until, self._expected_until = -np.inf, np.inf
        self._candidates: list[Match] = []
        self._patterns: dict[int, Match] = {}
        self._period = 0.0

    def add(self, samples: Samples, after_gap: bool = False) -> list[Change]:
        """A damaged packet costs one sample, so a gap is taken to be that long."""
        if after_gap and self._blocks:
            self._lost.append(self.count)
            self._blocks.append(self._blocks[-1][-1:])
            self.count += 1
        changes: list[Change] = []
        size = _CHUNK_S * self._second
        for first in range(0, len(samples), size):
            self._blocks.append(samples[first : first + size])
            self.count += len(self._blocks[-1])
            if self.count >= self._decided + self._second:
                changes += self._decide()
        return changes

    def finish(self) -> list[Change]:
        """The samples have stopped, perhaps in the middle of a check-up."""
        if not self._blocks:
            return []
        # The filter looks a little past a pattern, so the last samples are held for a moment.
        end, last = self.count, self._blocks[-1][-1:]
        changes = self.add(np.repeat(last, 2 * self._second, axis=0))
        changes += self._release(np.inf)
        changes += [self._close(self.count)] if self._patterns else []
        return [replace(change, at=min(change.at, end)) for change in changes]

    def _decide(self) -> Iterator[Change]:
        self._blocks = [held := np.concatenate(self._blocks)]
        until = self.count // self._second * self._second
        matches = self._waiting
        if until - self._searched >= self._filter.reach:
            span = held[self._searched - self._first : until - self._first, :3]
            matches += self._filter.find(span, self._searched)
            places = (len(span) - self._filter.reach) // self._filter.step + 1
            self._searched += places * self._filter.step
        for at in range(self._decided + self._second, until + 1, self._second):
            while matches and matches[0].centre + self._filter.reach / 2 <= at:
                self._hold(matches.pop(0))
                yield from self._release(at)
            yield from self._release(at)
            if self._patterns and not self._held and self._is_over(at):
                yield self._close(at)
            elif not self._patterns and at > self._expected_until:
                self._expected_until = np.inf
                yield Change(at, active=False)
        self._waiting = matches
        self._decided = until
        keep_from = self._start() if self._patterns else max(self._first, until - self._lookback)
        self._blocks = [held[keep_from - self._first :]]
        self._first = keep_from
        self._lost = [index for index in self._lost if index >= keep_from]

    def _hold(self, match: Match) -> None:
        """The filter has side lobes, so only the best of the matches that overlap is kept."""
        if match.centre < self._taken_until:
            return
        if self._held and match.centre - self._held[-1].centre < PATTERN_S * self._rate_hz:
            match = max(match, self._held.pop(), key=lambda each: each.correlation)
        self._held.append(match)

    def _release(self, at: float) -> Iterator[Change]:
        while self._held:
            match = self._held[0]
            end = match.centre + PATTERN_S * self._rate_hz
            if match.correlation < CLEAR_CORRELATION and at < end + self._filter.reach / 2:
                return
            self._taken_until = end
            yield from self._take(self._held.pop(0), round(min(at, self.count)))

    def _take(self, match: Match, at: int) -> Iterator[Change]:
        if self._patterns:
            place, last = next(reversed(self._patterns.items()))
            if apart := _periods_apart(last, match, self._period):
                self._patterns[place + apart] = match
            best = max(each.correlation for each in self._patterns.values())
            if match.correlation - best < _ALIKE_CORRELATION:
                return
            yield self._close(at)  # That was a print, and this is a check-up.
        recent = [
            each for each in self._candidates if match.centre - each.centre < self._longest_step
        ]
        self._candidates = [*recent, match]
        for first in sorted(recent, key=lambda each: -each.correlation):
            self._period = PERIOD_S * self._rate_hz
            apart, spacing = _periods_apart(first, match, self._period), match.centre - first.centre
            clear = min(first.correlation, match.correlation) >= CLEAR_CORRELATION
            if (
                not apart
                and clear
                and _OTHER_PERIODS[0] < spacing / self._period < _OTHER_PERIODS[1]
            ):
                self._period = spacing
                apart = _periods_apart(first, match, spacing)
            if apart and abs(first.correlation - match.correlation) < _ALIKE_CORRELATION:
                self._patterns, self._candidates = {0: first, apart: match}, []
                yield Change(at, active=True)
                return
        if match.correlation >= CLEAR_CORRELATION:
            self._expected_until = match.centre + self._longest_step + self._filter.reach
            yield Change(at, active=True)

    def _is_over(self, at: int) -> bool:
        place, last = next(reversed(self._patterns.items()))
        periods = min(_MAX_MISSED + 1, len(SWEPT_TOWERS) - place) * (1 + SPACING_TOLERANCE)
        return at >= last.centre + periods * self._period + self._filter.reach / 2

    def _start(self) -> int:
        return max(self._first, round(self._patterns[0].centre - _LEAD_S * self._rate_hz))

    def _close(self, at: int) -> Change:
        start, patterns, self._patterns = self._start(), self._patterns, {}
        stop = min(at, round(patterns[max(patterns)].centre + _LEAD_S * self._rate_hz))
        lost = np.zeros(stop - start, np.bool_)
        lost[[index - start for index in self._lost if start <= index < stop]] = True
        samples = self._blocks[0][start - self._first : stop - self._first]
        self._expected_until = np.inf
        return Change(at, False, CheckupRun(start, samples, lost, patterns))


def _periods_apart(first: Match, second: Match, period: float) -> int:
    """Zero unless the two can be patterns of one check-up."""
    periods = (second.centre - first.centre) / period
    apart = round(periods)
    if not 0 < apart <= _MAX_MISSED + 1 or abs(periods - apart) > SPACING_TOLERANCE:
        return 0
    own, other = (match.covariance / np.linalg.norm(match.covariance) for match in (first, second))
    return apart if (own * other).sum() > _SAME_AXES else 0
