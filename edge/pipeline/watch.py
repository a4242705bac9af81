"""Follows one stream: has its windows and check-ups judged, and says so when they cannot be."""

from edge.pipeline.alarm import Alarm
from edge.pipeline.alerts import BLIND, LINK, AlertBook, SavedAlerts
from edge.pipeline.channel_check import Expected
from edge.pipeline.checkups import Checkups
from edge.pipeline.coverage import Coverage
from edge.pipeline.judges import ClassifierJudge, DetectorJudge, Judge, MotionOnly, Opinion
from edge.pipeline.model import Model
from edge.pipeline.motion import STILL_FACTOR
from edge.pipeline.policy import Sensitivity
from edge.pipeline.recogniser import Change
from edge.pipeline.status import (
    BAD_SAMPLES,
    BROKEN_UP,
    FROZEN_CHANNEL,
    SENSOR_MOVED,
    UNSCORED,
    WAITING,
    WITHOUT_BASELINE,
    WITHOUT_MODEL,
    WRONG_GRAVITY,
    Status,
    mismatch,
)
from edge.pipeline.stream import ChannelNews, InertialStream, Scraps, Windows
from firmware_protocol.channels import Samples
from firmware_protocol.messages import Alert, Checkup, Verdict
from firmware_protocol.model_file import IDLE_BELOW_G
from firmware_protocol.parts import IDLE, NORMAL, UNKNOWN

Event = Verdict | Alert | Checkup

_CHANNEL_PROBLEMS = (BAD_SAMPLES, FROZEN_CHANNEL, SENSOR_MOVED, WRONG_GRAVITY)
_NORMAL, _WAITING = Status(NORMAL), Status(WAITING)
_REPAIRED = "the printer was worked on while it ran; run it again"


class Watch:
    def __init__(
        self,
        stream: InertialStream,
        given_rate_hz: float | None,
        ledger: SavedAlerts,
        book: AlertBook,
        checkups: Checkups,
        coverage: Coverage,
        sensitivity: Sensitivity,
    ) -> None:
        self.stream, self._given_rate_hz = stream, given_rate_hz
        self._ledger, self._book, self._checkups = ledger, book, checkups
        self._coverage, self._sensitivity = coverage, sensitivity
        self._channels = ChannelNews(None, lasting=False)
        self._in_checkup = False
        self._spoiled: tuple[int, str] | None = None
        self.rest_s = 0.0

    def use(self, model: Model | None) -> None:
        """From the next window on, with no evidence yet."""
        stream, card, checkups = self.stream, model.card if model else None, self._checkups
        self._model = model
        self.mismatch = mismatch(card, stream.channels, self._given_rate_hz) if card else None
        self.unable: Status | None = self.mismatch or (None if card else WITHOUT_MODEL)
        """Why no window can be judged, whatever the samples."""
        stream.expected = Expected(card is None or card.needs_checkups or bool(card.detector))
        idle_below_g = STILL_FACTOR * self._ledger.rest_g or IDLE_BELOW_G
        self._judge: Judge = MotionOnly(stream.channels, stream.rate_hz, idle_below_g)
        if model and card and not self.unable:
            if card.detector is None:
                self._judge = ClassifierJudge(model, stream.channels, stream.rate_hz)
                self.unable = WITHOUT_BASELINE if card.outdated else None
            elif checkups.detector and checkups.baseline:
                mounting = self._ledger.mounting or checkups.baseline[-1].mounting
                self._judge = DetectorJudge(
                    checkups.detector,
                    card.states,
                    card.detector.print_threshold - self._sensitivity.log_odds,
                    stream.channels,
                    stream.rate_hz,
                    mounting,
                    self._ledger.rest_g or checkups.baseline[-1].rest_g,
                )
                stream.expected = Expected.from_baseline(checkups.baseline, mounting)
            else:
                self.unable = WITHOUT_BASELINE
        stream.windower.length = self._judge.window
        shared = (stream, self._ledger, self._book, self._sensitivity)
        self._alarm = Alarm(model, self._judge, *shared) if model else None
        self.latest = _WAITING

    @property
    def problem(self) -> Status | None:
        channels = self._channels.problem if self._channels.lasting else None
        return self.mismatch or channels or self.unable or self._coverage.lapse

    def feed(self, recording: str, start: int, samples: Samples, now: float) -> list[Event]:
        events: list[Event] = []
        for step in self.stream.add(recording, start, samples, now):
            if isinstance(step, Windows):
                events += self._windows(step)
            elif isinstance(step, Scraps):
                if self._judge.moving(step.samples).any():
                    self._coverage.missed(step.samples.shape[1] / self.stream.rate_hz, BROKEN_UP)
                    events += self._mind_blindness(self.stream.timeline.count)
            elif isinstance(step, Change):
                events += self._checkup(step)
            else:
                events += self._channel_news(step)
        return events

    def finish(self) -> list[Event]:
        return [event for change in self.stream.finish() for event in self._checkup(change)]

    def repaired(self) -> None:
        """Discard the evidence from before now."""
        self._restart()
        self._spoiled = (self.stream.timeline.count, _REPAIRED)

    def _restart(self) -> None:
        self._judge.restart()
        if self._alarm:
            self._alarm.evidence.reset()

    def _windows(self, step: Windows) -> list[Event]:
        stream, length = self.stream, step.samples.shape[1]
        seconds = length / stream.rate_hz
        moving = self._judge.moving(step.samples)
        opinions = self._judge.opinions(step.samples, moving)
        stop = stream.timeline.number_of(step.first)
        events: list[Event] = []
        for row, moves in enumerate(moving.tolist()):
            stop += length
            self.rest_s = 0.0 if moves else self.rest_s + seconds
            opinion = opinions[row] if opinions else None
            if opinion and self._channels.problem:
                opinion = Opinion(opinion.label, None, UNKNOWN)
            if opinion:
                events.append(
                    Verdict(
                        recording=stream.recording,
                        start=step.first + row * length,
                        label=opinion.label,
                        confidence=opinion.confidence,
                        verdict=opinion.verdict,
                    )
                )
            if opinion and opinion.step is not None and self._alarm:
                self._coverage.judged(seconds)
                if self._book.is_raised(BLIND) and not self._coverage.lapse:
                    events += self._book.sensor_problem(BLIND, None, "", self.stream.time_of(stop))
                events += self._alarm.weigh(opinion, opinion.step, stop, hold=self._in_checkup)
                if opinion.step < 0 or self.latest != _NORMAL:
                    self.latest = _NORMAL if opinion.step < 0 else _WAITING
            elif moves or self.mismatch:
                reason = self.unable or self._channels.problem or self._judge.why_unjudged
                assert reason is not None
                self.latest = _WAITING
                self._coverage.missed(seconds, reason)
                events += self._mind_blindness(stop)
            elif self.latest.state == WAITING:
                self.latest = Status(IDLE)
        return events

    def _checkup(self, change: Change) -> list[Event]:
        """While a check-up runs, alerts wait for its result, which is the better evidence."""
        self._in_checkup = change.active
        if (run := change.run) is None:
            return []
        stream, now = self.stream, self.stream.time_of(change.at)
        spoiled = (
            self._spoiled[1] if self._spoiled and self._spoiled[0] > run.first_pattern else None
        )
        if fault := self._channels.fault:
            spoiled = fault.detail
        ranges = stream.timeline.ranges(run.start, run.start + len(run.samples))
        events = self._checkups.take(run, ranges, stream.rate_hz, stream.has_gyro, spoiled, now)
        checkup = events[-1] if events else None
        if isinstance(checkup, Checkup) and checkup.verdict != UNSCORED:
            self._coverage.reset()
            self.use(self._model)
        return [*events]

    def _channel_news(self, news: ChannelNews) -> list[Alert]:
        count = self.stream.timeline.count
        if (before := self._channels).problem or news.problem:
            self._restart()
        if before.fault:
            self._spoiled = (count, before.fault.detail)
        self._channels = news
        if news.problem is None and self._book.state_of(BLIND) in _CHANNEL_PROBLEMS:
            self._coverage.reset()
            return self._book.sensor_problem(BLIND, None, "", self.stream.time_of(count))
        return self._mind_blindness(count)

    def _mind_blindness(self, sample: int) -> list[Alert]:
        """A check-up under way may end the lapse, by giving a baseline or the sensor's axes."""
        problem = self._channels.fault or (None if self._in_checkup else self._coverage.lapse)
        if problem is None or self._book.is_raised(LINK):
            return []
        now = self.stream.time_of(sample)
        return self._book.sensor_problem(BLIND, problem.state, problem.detail, now)
