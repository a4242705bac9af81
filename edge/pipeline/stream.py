"""One sensor's samples, through their short gaps, cut at each moment when something changes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edge.pipeline.channel_check import ChannelCheck, Expected
from edge.pipeline.judges import inertial
from edge.pipeline.recogniser import Change, Recogniser
from edge.pipeline.status import MOVED, Status, suits_detector
from edge.pipeline.timeline import Timeline
from edge.pipeline.windows import Windower, inertial_columns
from firmware_protocol.baseline import DETECTOR_WINDOW
from firmware_protocol.channels import INERTIAL, Samples


@dataclass(frozen=True)
class Windows:
    first: int
    """The first sample's number in its recording."""
    samples: Samples
    """(windows, samples, channels)."""


@dataclass(frozen=True)
class Scraps:
    """A window's worth of the samples that gaps left over, joined up."""

    samples: Samples


@dataclass(frozen=True)
class ChannelNews:
    problem: Status | None
    lasting: bool

    @property
    def fault(self) -> Status | None:
        """A lasting problem with the sensor itself. One that was only turned still works."""
        return self.problem if self.lasting and self.problem != MOVED else None


Step = Windows | Scraps | Change | ChannelNews


class InertialStream:
    def __init__(self, channels: Sequence[str], rate_hz: float) -> None:
        self.channels, self.rate_hz = channels, rate_hz
        self.timeline = Timeline()
        self.recording = ""
        self.windower = Windower(DETECTOR_WINDOW, 0)
        self.expected = Expected()
        self._scraps = Windower(DETECTOR_WINDOW, 0)
        self._inertial = inertial_columns(channels)
        self.has_gyro = len(self._inertial) == len(INERTIAL)
        self._recogniser = Recogniser(rate_hz) if suits_detector(channels, rate_hz) else None
        self._check = ChannelCheck(channels, rate_hz)
        self._news: ChannelNews | None = None
        self._end, self._end_at = 0, 0.0
        self._next: tuple[str, int] | None = None

    def add(self, recording: str, start: int, samples: Samples, now: float) -> Iterator[Step]:
        """Take each step before asking for the next: it may change how the rest is cut."""
        after_gap = self._next != (recording, start)
        self._next = (recording, start + len(samples))
        scraps = self.windower.held if after_gap else []
        if after_gap:
            self.recording, self.windower = recording, Windower(self.windower.length, start)
            self.timeline.begin(recording, start)
        base, done = self.timeline.count, 0
        self._end, self._end_at = base + len(samples), now
        self._scraps.length = self.windower.length
        yield from (Scraps(cut[1]) for held in scraps if (cut := self._scraps.cut(held)))
        marks: list[tuple[int, Change | list[list[float]]]] = list(self._check.blocks(samples))
        if self._recogniser:
            changes = self._recogniser.add(inertial(samples, self._inertial), after_gap)
            marks += [(max(change.at - base, 0), change) for change in changes]
            marks.sort(key=lambda mark: mark[0])
        for at, mark in marks:
            step = mark if isinstance(mark, Change) else self._checked(mark)
            if step:
                yield from self._cut(samples[done:at])
                done = at
                yield step
        yield from self._cut(samples[done:])

    def time_of(self, sample: int) -> float:
        return max(0.0, round(self._end_at - (self._end - sample) / self.rate_hz, 3))

    def finish(self) -> list[Change]:
        return self._recogniser.finish() if self._recogniser else []

    def _checked(self, summary: list[list[float]]) -> ChannelNews | None:
        self._check.take(summary, self.expected)
        before, self._news = self._news, ChannelNews(self._check.problem, self._check.lasting)
        return None if before == self._news else self._news

    def _cut(self, samples: Samples) -> Iterator[Windows]:
        self.timeline.advance(len(samples))
        if cut := self.windower.cut(samples):
            yield Windows(*cut)
