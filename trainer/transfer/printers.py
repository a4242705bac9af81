"""Another speed or another printer, for a detector. All that it needs is a baseline.

Its features are in the printer's axes and relative to that printer when healthy, so what one rig's
labels teach holds for another as it is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from edge.pipeline import Model
from firmware_protocol.errors import RigwatchError
from firmware_protocol.parts import NORMAL, UNKNOWN
from trainer.monitor import Stretch
from trainer.monitor.cases import Case
from trainer.monitor.checkups import measure_checkups
from trainer.monitor.losses import in_words, loose_in
from trainer.monitor.screening import Screening
from trainer.monitor.stretches import in_order
from trainer.transfer.adaptation import NO_CHECKUP, Adaptation, WindowFormat


def adapt(
    source: Sequence[Stretch], target: Sequence[Stretch], setting: WindowFormat
) -> Adaptation | None:
    """None if neither side has a check-up that could be a baseline."""
    source, target = in_order(source), in_order(target)
    old, new = (
        measure_checkups(side, setting.channels, setting.rate_hz) for side in (source, target)
    )
    old = [each for each in old if each.label == NORMAL]
    if not (old or new):
        return None
    if not (new or setting.same_machine):
        raise RigwatchError(NO_CHECKUP)
    factory = Model.factory()
    # A printer that has a baseline keeps it: nobody has said that it is still healthy.
    if old and setting.same_machine:
        later = 1 + max(stretch.order for stretch in source)
        target = [replace(stretch, order=later + stretch.order) for stretch in target]
        screening, stretches = Screening(factory, old), [*source, *target]
    else:
        screening = Screening(factory, _presumed_healthy(factory, new))
        baseline = screening.baseline
        # The source takes the place of a time before a repair, with a baseline of its own. With
        # none, nothing shows how its sensor sat.
        depth = 1 + max(stretch.repairs_since for stretch in target)
        stretches = [
            replace(s, recording=f"source-{s.order}", repairs_since=depth + s.repairs_since)
            for s in (source if old else ())
        ]
        stretches += [piece for stretch in target for piece in _labelled(stretch, baseline)]
    seeds = []
    for case in new:
        found = screening.suspects(case, screening.answers(case))
        state = found[-1].state if found else NORMAL
        label = case.label or (None if state == UNKNOWN else state)
        seeds += [replace(piece, label=label) for s in target for piece in _within(s, case)]
    return Adaptation(stretches, seeds, None)


def _presumed_healthy(factory: Model, checkups: Sequence[Case]) -> list[Case]:
    """Those that the owner labelled so, or else those that do not look loose by themselves."""
    if labelled := [each for each in checkups if each.label == NORMAL]:
        return labelled
    loose = {
        each: loose_in((each.measurement,), factory, ()) for each in checkups if not each.label
    }
    if healthy := [replace(each, label=NORMAL) for each in loose if not loose[each]]:
        return healthy
    parts = sorted({part for own in loose.values() for part in own})
    raise RigwatchError(
        f"no new check-up looks healthy{f' ({in_words(parts)} looks loose)' * bool(parts)}, so no "
        "model was made; tighten that and record again, or if it is sound, `rigwatch label normal`"
    )


def _within(stretch: Stretch, case: Case) -> Iterator[Stretch]:
    for part in case.ranges:
        first, stop = max(part.start - stretch.start, 0), part.stop - stretch.start
        if part.recording == stretch.recording and first < min(stop, len(stretch.samples)):
            yield stretch.part(first, stop)


def _labelled(stretch: Stretch, healthy: Sequence[Case]) -> Iterator[Stretch]:
    """The stretch in pieces, with `normal` on these check-ups."""
    reached = 0
    for piece in (piece for case in healthy for piece in _within(stretch, case)):
        first = max(piece.start - stretch.start, reached)
        yield stretch.part(reached, first)
        reached = piece.range.stop - stretch.start
        yield replace(stretch.part(first, reached), label=stretch.label or NORMAL)
    yield stretch.part(reached)
