"""The few stretches most worth labelling: unknown, uncertain, and unlike each other.

The work is bounded whatever the store holds: a fixed number of short probes is read, and the
model hears only those that differ most.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge.pipeline import Model, Pipeline
from firmware_protocol.channels import Samples
from firmware_protocol.messages import Range, Verdict
from firmware_protocol.parts import IDLE, NORMAL, UNKNOWN
from trainer.datasets.sampler import SampleFormat
from trainer.monitor import pick_diverse, summarise
from trainer.store.ranges import intersect, length, subtract
from trainer.store.samples import StoredRecording
from trainer.store.workspace import Rig

QUEUE_LENGTH = 6

_STRETCH = 3000
_SHORTEST = 200
_PROBE = 1200
_PROBES = 320
_RECENT_PROBES = 64
_HEARD = 32
_DOUBTFUL = 0.25
"""The share of unknown or doubtful windows from which a stretch is worth asking about."""
_SURE = 0.8

Reason = Literal["alert", "checkup", "unknown", "uncertain", "different"]


class Suggestion(msgspec.Struct, frozen=True, kw_only=True):
    range: Range
    recording: StoredRecording
    reason: Reason
    guess: str | None
    """The state that the model leans to, if it has one."""


def suggestions(rig: Rig) -> list[Suggestion]:
    """The most useful first. Nothing labelled and no still printer is ever among them."""
    recordings = {recording.id: recording for recording in rig.samples.recordings()}
    labelled = [part for ranges in rig.labels.by_state().values() for part in ranges]
    free = subtract(rig.samples.spans(), labelled)
    chosen = _flagged(rig, free, recordings)
    free = subtract(free, [each.range for each in chosen])

    stretches = _spread([part for part in free if length([part]) >= _SHORTEST])
    if not stretches:
        return chosen
    stretches = _comparable(stretches, recordings)
    channels = recordings[stretches[0].recording].channels
    summaries = np.array([summarise(_probe(rig, part), channels) for part in stretches])

    model = _current_model(rig)
    heard: dict[Reason, list[tuple[Suggestion, NDArray[np.float32]]]]
    heard = {"unknown": [], "uncertain": [], "different": []}
    for index in pick_diverse(summaries, _HEARD):
        part = stretches[index]
        if found := _hear(model, part, recordings[part.recording], _probe(rig, part)):
            heard[found.reason].append((found, summaries[index]))
    for place, group in enumerate(groups := [group for group in heard.values() if group]):
        # Each later kind keeps one place, so that the queue is never all of a kind.
        room = QUEUE_LENGTH - len(chosen) - (len(groups) - 1 - place)
        chosen += [group[index][0] for index in pick_diverse([own for _, own in group], room)]
    return chosen


def _flagged(
    rig: Rig, free: list[Range], recordings: dict[str, StoredRecording]
) -> list[Suggestion]:
    """What the rig itself found wrong. It heard every sample, where the probes hear few."""
    cited: list[tuple[float, Reason, str, Sequence[Range]]] = [
        (alert.raised_at, "alert", alert.state, alert.ranges) for alert in rig.journal.alerts(50)
    ]
    cited += [
        (checkup.at, "checkup", checkup.verdict, checkup.parts)
        for checkup in rig.journal.checkups()[-50:]
        if checkup.health is not None and checkup.verdict != NORMAL
    ]
    found: list[Suggestion] = []
    for _, reason, state, ranges in sorted(cited, key=lambda each: -each[0]):
        guess = None if state == UNKNOWN else state
        if len(found) == QUEUE_LENGTH // 2 or any(each.guess == guess for each in found):
            continue
        own = [part for part in free if any(part.recording == r.recording for r in ranges)]
        left = subtract(intersect(ranges, own), [each.range for each in found])
        if left and length([part := max(left, key=lambda r: r.stop - r.start)]) >= _SHORTEST:
            recording = recordings[part.recording]
            found.append(Suggestion(range=part, recording=recording, reason=reason, guess=guess))
    return found


def _spread(free: list[Range]) -> list[Range]:
    """The newest stretches, which the owner remembers best, and others evenly over all time."""
    counts = np.array([max(1, length([part]) // _STRETCH) for part in free], np.int64)
    ends, total = counts.cumsum(), int(counts.sum())
    numbers = np.union1d(
        np.linspace(0, total, min(total, _PROBES - _RECENT_PROBES), endpoint=False, dtype=np.int64),
        np.arange(max(total - _RECENT_PROBES, 0), total),
    )
    stretches = []
    for number, owner in zip(numbers, np.searchsorted(ends, numbers, "right"), strict=True):
        part = free[owner]
        start = part.start + int(number - ends[owner] + counts[owner]) * _STRETCH
        stretches.append(Range(part.recording, start, min(start + _STRETCH, part.stop)))
    return stretches


def _comparable(stretches: list[Range], recordings: dict[str, StoredRecording]) -> list[Range]:
    """Those with the commonest channels and rate, as one model cannot learn from several."""
    owners = [recordings[part.recording] for part in stretches]
    layouts = Counter(SampleFormat(each.channels, each.units, each.rate_hz) for each in owners)
    layout = layouts.most_common()[0][0]
    return [
        part
        for part, owner in zip(stretches, owners, strict=True)
        if owner.channels == layout.channels and layout.fits(owner)
    ]


def _probe(rig: Rig, part: Range) -> Samples:
    start = max(part.start, (part.start + part.stop - _PROBE) // 2)
    return rig.samples.read(Range(part.recording, start, min(start + _PROBE, part.stop)))


def _current_model(rig: Rig) -> Model | None:
    version = rig.models.newest_version()
    return Model(rig.models.file(version)) if version else None


def _hear(
    model: Model | None, part: Range, recording: StoredRecording, samples: Samples
) -> Suggestion | None:
    """None for a printer that stands still."""
    pipeline = Pipeline(model)
    events = pipeline.feed(part.recording, 0, samples, recording.channels, recording.rate_hz, 0.0)
    verdicts = [event for event in events if isinstance(event, Verdict)]
    # The pipeline needs a few seconds to recognise the motion.
    verdicts = verdicts[len(verdicts) // 2 :]
    moving = [each for each in verdicts if each.verdict != IDLE]
    rested = pipeline.rest_s * (recording.rate_hz or 0) > len(samples) / 2
    if rested or 2 * len(moving) < len(verdicts):
        return None
    if not moving:
        return Suggestion(range=part, recording=recording, reason="different", guess=None)
    if np.mean([each.verdict == UNKNOWN for each in moving]) >= _DOUBTFUL:
        return Suggestion(range=part, recording=recording, reason="unknown", guess=None)
    guess = Counter(each.label for each in moving).most_common()[0][0]
    # A hesitant `normal` is no reason to ask: a gentle print may hide a fault, and the model knows.
    hesitant = [(each.confidence or 0) < _SURE and each.label != NORMAL for each in moving]
    doubt = np.mean(np.logical_or(hesitant, [each.label != guess for each in moving]))
    reason: Reason = "uncertain" if doubt >= _DOUBTFUL else "different"
    return Suggestion(range=part, recording=recording, reason=reason, guess=guess)
